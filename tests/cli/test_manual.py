"""The manual's examples print what it says they do."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"
MANUAL = "".join((DOCS / page).read_text("utf-8") for page in ("command-line.md", "tables.md"))
EXAMPLES = re.findall(r"(?s)```console\n\$ (.*?)\n(.*?)```", MANUAL)


@pytest.mark.skipif(os.name != "posix", reason="needs a POSIX shell")
@pytest.mark.parametrize(("command", "printed"), EXAMPLES, ids=range(len(EXAMPLES)))
def test_example(command, printed):
    command = command.replace("maxpool", f"{shlex.quote(sys.executable)} -m maxpool")
    done = subprocess.run(command, shell=True, capture_output=True, text=True)
    assert done.stderr + done.stdout == printed
