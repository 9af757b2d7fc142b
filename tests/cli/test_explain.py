"""`--explain` shows the working of the three text tasks, and changes no result."""

import numpy as np
import pytest


@pytest.mark.parametrize(
    ("args", "text", "shown"),
    [
        ("sum", "1 2\n-3 4\n\n1\n", "is 1 + 2 + -3 + 4 = 4."),
        ("sum -k 2", "1 2 3\n4 5 6\n7 8 9", "No window covers row 2.\nNo window covers column 2."),
        ("sum -k 3", "1 2\n3 4", "No window fits"),
        ("sum -k 0", "1 2\n3 4", "below 1"),
        ("sum -k 1", "1 2\n3", "has 1 cell"),
        ("sum", "", "empty"),
        ("grid", "2 2\n1.5 nan\n0 -3", "max(1.5, nan, 0.0, -3.0) = nan at row 0, column 1"),
        ("argmax -k 2 -s 1", "[[5, 1, 5], [2, 5, 0]]", "columns 1-2: max(1, 5, 5, 0) = 5 at row 0"),
        ("argmax -k 1x2 -s 3", "1 2 3 4 5 6 7", "No window covers column 2, columns 5-6."),
        ("argmax -k 1", "[]", "No window fits"),
        (f"argmax -k {10**30}", "1", "No window fits"),
        (f"argmax -k 1 -s {10**30}", f"{2**64 - 1} 2", f"= {2**64 - 1} at row 0, column 0"),
    ],
)
def test_the_working_goes_to_standard_error(run, args, text, shown):
    plain, explained = run(args, text), run(f"{args} --explain", text)
    assert (explained.status, explained.out) == (0, plain.out)
    assert shown in explained.err and "max(" not in plain.err


def test_a_large_input_shows_only_its_first_windows(run):
    text = "\n".join(" ".join(map(str, row)) for row in np.arange(90_000).reshape(300, 300))
    lines = run("argmax -k 5 -s 7 --explain", text).err.splitlines()
    assert len(lines) < 60 and max(map(len, lines)) < 200
    assert "[1204]" in lines[7] and "Only 4 of the 1,849 windows are listed." in lines
