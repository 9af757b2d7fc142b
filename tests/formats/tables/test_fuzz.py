"""Any bytes give a result or a clear message, and the quick path never changes a result."""

import random
import re

import numpy as np
import pytest

from maxpool.formats.tables import cells

PIECES = [
    *'0123456789,,;;  \t\t\n\n\n\r""#.-+e_\'[]−\xa0\u2028\ufeff\x1c٣é',
    *["1,5", "1.5", "1,234", "1.234", '"2"', '"2,5"', "\n\n", "nan", "inf", "NA", "#N/A", "a b"],
    *["9" * 19, "9" * 25, "1e999", "sep=;\n", "0,1,2\n", ",0,1\n", "2 1\n", "[[1]]", "```"],
]
ENCODINGS = ["utf-8"] * 6 + ["utf-16", "utf-16-be", "cp1252"]


def awkward_text(rng):
    if rng.random() < 0.3:
        return "".join(rng.choices(PIECES, k=rng.randrange(12)))
    separator, width = rng.choice([" ", ",", ";", "\t", ", "]), rng.randint(1, 4)
    spellings = rng.choice([["1", "-20"], ["1.5", "2", "1e3"], ["1,5", "2"], ['"1"', '"2.5"']])
    rows = (separator.join(rng.choices(spellings, k=width)) for _ in range(width))
    text = rng.choice(["", "", f"{width} 1\n", "a,b\n"]) + "\n".join(rows)
    for _ in range(rng.randrange(4)):
        at = rng.randrange(len(text) + 1)
        text = text[:at] + rng.choice(PIECES) + text[at + rng.randrange(3) :]
    return text


def awkward_bytes(rng):
    if rng.random() < 0.05:
        return rng.randbytes(rng.randrange(20))
    return awkward_text(rng).encode(rng.choice(ENCODINGS), "replace")


def outcome(read, content):
    try:
        values, _ = read(content)
    except ValueError as error:
        assert re.match(r"(line|column) \d+|the input ", str(error)), content
        return str(error)
    assert values.ndim == 2 and values.size, content
    return values.dtype, repr(np.ma.asarray(values).tolist())


@pytest.mark.parametrize("seed", range(4))
def test_reader(read, monkeypatch, seed):
    rng = random.Random(seed)
    inputs = [awkward_bytes(rng) for _ in range(1500)]
    outcomes = [outcome(read, content) for content in inputs]
    assert 300 < sum(isinstance(result, str) for result in outcomes) < 1200
    monkeypatch.setattr(cells, "_read_clean", lambda *_: None)
    for content, expected in zip(inputs, outcomes, strict=True):
        assert outcome(read, content) == expected, content


@pytest.mark.parametrize("args", ["sum", "sum -k 1", "grid", "argmax -k 1"])
def test_tasks(run, args):
    rng = random.Random(args)
    for _ in range(600):
        content = awkward_bytes(rng)
        status, out, err = run(f"{args} -q", content)
        if status == 0:
            assert out.endswith("\n") and not err, content
        else:
            assert not out, content
            assert re.search(r"Error: (line \d|the |cell \[|no window size)", err), (content, err)
