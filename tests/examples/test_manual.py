"""Run every example of the README and the manual, and follow every link between their pages.

Each page runs from top to bottom, in its own copy of the demo's folder and in one Python namespace.
A `console` or `pycon` block has to print what it shows. An `sh` or `python` block has to succeed.
"""

import doctest
import io
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from servers import Server

from maxpool.cli import main
from maxpool.formats import registry

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"(?ms)^```(.*?)\n(.*?)^```$")
# A block is left out if its fence has one of these words after the language, as in "```sh install".
# The `demo` fixture runs the commands of the `setup` block in jobs.md, once for all pages.
NOT_RUN = {"synopsis", "install", "cluster", "benchmark", "gpu", "setup"}
# A pipeline's stages are separated by bars outside quotes. A comment may follow the last one.
STAGE = re.compile(r"""(?:'[^']*'|"[^"]*"|#.*|[^|])+""")


def name_of(page):
    return page.name


def shell(command, given="", folder=None):
    command = re.sub("^python ", lambda _: f"{shlex.quote(sys.executable)} ", command)
    return subprocess.run(
        command, shell=True, input=given, cwd=folder, capture_output=True, encoding="utf-8"
    )


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    clone = tmp_path_factory.mktemp("clone")
    shutil.copytree(ROOT / "examples", clone / "examples")
    setup = dict(FENCE.findall((ROOT / "docs/jobs.md").read_text("utf-8")))["sh setup"]
    done = shell(f"set -e\n{setup.replace('python', shlex.quote(sys.executable))}", folder=clone)
    assert done.returncode == 0, done.stderr
    return clone / "demo"


@pytest.fixture
def terminal(capfd, monkeypatch):
    """Run a pipeline, and return what a terminal would show. `maxpool` runs in this process."""

    def run_maxpool(stage, given):
        _, *words, _ = shell(rf"printf '%s\0' {stage}").stdout.split("\0")
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(given.encode()), "utf-8"))
        capfd.readouterr()
        with pytest.raises(SystemExit) as stop:
            main(words)
        return subprocess.CompletedProcess(stage, stop.value.code, *capfd.readouterr())

    def run(line, should_fail=False):
        messages, piped, has_failed = "", "", False
        for stage in map(str.strip, STAGE.findall(line)):
            done = (run_maxpool if stage.startswith("maxpool ") else shell)(stage, piped)
            messages, piped = messages + done.stderr, done.stdout
            has_failed |= done.returncode != 0
        assert has_failed == should_fail, f"{line}\n{messages}"
        return messages + piped

    return run


def run_session(text, names, page):
    session = doctest.DocTestParser().get_doctest(text, {}, page.name, None, None)
    session.globs, report = names, []
    doctest.DocTestRunner(verbose=False).run(session, out=report.append, clear_globs=False)
    assert session.examples and not report, "".join(report)


@pytest.mark.skipif(os.name != "posix", reason="needs a POSIX shell")
@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_examples_run(page, demo, terminal, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(demo, tmp_path / "demo"))
    blocks = FENCE.findall(page.read_text("utf-8"))
    for library in ("h5py", "skimage", "torch", "xarray"):
        if any(library in text for _, text in blocks):
            pytest.importorskip(library)
    names = {}
    for fence, text in blocks:
        if fence == "text" or NOT_RUN.intersection(fence.split()):  # `text` is a diagram.
            continue
        if fence == "pycon":
            run_session(text, names, page)
        elif fence == "python":
            exec(text, names)
        elif fence == "sh":
            for line in text.replace("\\\n", "").splitlines():
                terminal(line)
        elif fence == "console":
            before, *steps = re.split(r"(?m)^\$ ", text.replace("\\\n", ""))
            assert not before
            for line, _, shown in (step.partition("\n") for step in steps):
                assert terminal(line, should_fail="Error: " in shown) == shown, line
        else:
            pytest.fail(f"This block has no language that can be run, and no mark:\n{text}")
    if "maxpool.torch.enable()" in "".join(text for _, text in blocks):
        sys.modules["maxpool.torch"].disable()  # The other tests expect PyTorch's own kernels.


def prose_of(page):
    return FENCE.sub("", page.read_text("utf-8"))


def anchors_of(page):
    """Return the anchors that GitHub gives to the headings of a page."""
    headings = re.findall(r"(?m)^#+ (.*)", prose_of(page))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name_of)
def test_the_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose_of(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors_of(target), link


def test_the_reader_in_the_architecture_page_reads_a_file_and_a_url(run, monkeypatch, tmp_path):
    blocks = FENCE.findall((ROOT / "docs/architecture.md").read_text("utf-8"))
    module = {"__name__": "maxpool.formats.raw", "__package__": "maxpool.formats"}
    exec(next(code for _, code in blocks if "def open_raw" in code), module)
    row = registry.Format((".raw",), module["open_raw"])
    monkeypatch.setattr(registry, "FORMATS", [row, *registry.FORMATS])
    (tmp_path / "a.raw").write_bytes(bytes([255, *[0] * 204, 7, *[0] * 9794]))
    with Server(tmp_path) as server:
        for name in (tmp_path / "a.raw", f"{server.url}/a.raw"):
            assert run("peaks", name).out == "row,col,value\n2,5,7\n"
