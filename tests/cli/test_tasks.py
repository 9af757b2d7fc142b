import json

import numpy as np
import pytest

from maxpool import max_pool_with_argmax, pooled_sum


def slow_argmax(grid, k, stride):
    def winner(top, left):
        cells = ([grid[r][c], r, c] for r in range(top, top + k) for c in range(left, left + k))
        return max(cells, key=lambda cell: cell[0])

    tops, lefts = (range(0, side - k + 1, stride) for side in (len(grid), len(grid[0])))
    return [[winner(top, left) for left in lefts] for top in tops if lefts]


def as_text(rows):
    return "".join(" ".join(map(str, row)) + "\n" for row in rows)


def test_published_examples(run, shared):
    cases = json.loads(shared("cases/tasks.json").read_text())
    assert cases
    for case in cases:
        assert run(case["args"], case["stdin"])[:2] == (0, case["stdout"]), case


@pytest.mark.parametrize("seed", range(25))
def test_all_three_agree_with_plain_loops(run, seed):
    rng = np.random.default_rng(seed)
    k, stride = rng.integers(1, 5, 2).tolist()
    grid = rng.integers(-3, 4, rng.integers(1, 9, 2)).tolist()
    expected = slow_argmax(grid, k, stride)
    assert repr(max_pool_with_argmax(grid, k, stride)) == repr(expected)
    for text in (json.dumps(grid), as_text(grid)):
        assert run(f"argmax -k {k} -s {stride}", text).out == json.dumps(expected) + "\n"

    matrix = rng.integers(-999, 1000, k * rng.integers(1, 5, 2)).tolist()
    total = sum(cell[0] for row in slow_argmax(matrix, k, k) for cell in row)
    assert repr(pooled_sum(matrix, k)) == repr(total)
    assert run("sum", f"{as_text(matrix)}\n{k}\n").out == f"{total}\n"

    floats = rng.choice([0.0, -0.0, -0.004, -1.005, -999999.995], (3 * k, 3 * k)).tolist()
    lines = [[f"{cell[0]:.2f}" for cell in row] for row in slow_argmax(floats, k, k)]
    assert run("grid", f"{3 * k} {k}\n{as_text(floats)}") == (0, as_text(lines), "")


@pytest.mark.parametrize(
    ("matrix", "k", "expected"),
    [
        ([[999, -999]], 1, 0),
        ([[2.0, 3]], 1, 5),
        (np.full((2, 400), 100, np.int8), 1, 80_000),
        (np.full((2, 400), 999, np.float16), 1, 799_200),
        (((1, 2), (3, 4)), np.int64(2), 4),
        *[
            ([[1, value]], 1, None)
            for value in (1000, -1000, 0.5, np.nan, np.inf, 10**30, "1", None)
        ],
        *[([[1, 2], [3, 4]], k, None) for k in (0, -2, 3, 4, 10**30)],
        *[(matrix, 1, None) for matrix in ([], [[]], [[1, 2], [3]], [1, 2], [[[1]]])],
        (np.ma.masked_equal([[1, 2]], 2), 1, None),
    ],
)
def test_pooled_sum(matrix, k, expected):
    assert pooled_sum(matrix, k) == expected


@pytest.mark.parametrize(
    ("args", "text", "total"),
    [
        ("", "1 2\n3 4\n\n\n2\n\n", 4),
        ("", "1 2\n\n3 4\n\n1", 10),
        ("", "7\n8\n\n1", 15),
        ("", "1,2\r\n3,4\r\n,\r\n2,\r\n,\r\n".encode("utf-16"), 4),
        ("", '"1,0";−2\n+3;4e1\n\n# size\n"2,0"', 40),
        ("-k 1", "1 2\n3 4\n\n2", 10),
        ("-k 1", "1 2\n3 4\n\nK", 10),
        ("-k 1", "1 2\n\n3 4", 10),
        ("-k 1", "7\n# not a blank line\n8", 15),
    ],
)
def test_sum(run, args, text, total):
    assert run(f"sum {args}", text) == (0, f"{total}\n", "")


@pytest.mark.parametrize(
    ("args", "text", "reason"),
    [
        ("", "1 2\n3 4\n\n0", "below 1"),
        ("-k -1", "1 2\n3 4", "below 1"),
        ("", "1 2\n3 4\n\n1.5", "not a whole number"),
        ("", "1 2\n3 4\n\n" + "9" * 5000, "out of range"),
        ("", "1 2\n\n2", "does not divide"),
        ("", "\n2\n", "empty"),
        ("", "", "empty"),
        ("", "1 2\n3\n\n1", "line 2"),
        ("", "1,,3\n\n1", "empty cell"),
        ("", "1 -1000\n\n1", "row 1, column 2"),
        ("", "a b\n1 2\n\n1", "'a' is not a number"),
        *[("-k 1", f"1 {cell}", "line 1, column 2") for cell in ("2.5", "nan", "inf", "1e-400")],
        *[("-k 1", f"1 {cell}", "line 1, column 2") for cell in ("9" * 30, "1." + "0" * 20 + "1")],
    ],
)
def test_sum_is_none_with_a_reason(run, args, text, reason):
    status, out, err = run(f"sum {args}", text)
    assert (status, out) == (0, "NONE\n")
    assert reason in err
    assert run(f"sum -q {args}", text) == (0, "NONE\n", "")


@pytest.mark.parametrize(
    ("text", "out"),
    [
        ("2 2\n-0 0\n0 0", "-0.00\n"),
        ("2 2\n-1 0\n-0 -0", "0.00\n"),
        ("2 1\nnan inf\n-inf 1e22", "nan inf\n-inf 10000000000000000000000.00\n"),
        (f"1 1\n{2**70}", f"{2**70}.00\n"),
        ("# grid\n2;1;\n1,5;−2;\n\n,25;1e1;\n;;\n", "1.50 -2.00\n0.25 10.00\n"),
        ("2 2\n1,2\n3,4", "4.00\n"),
        ("1;1\n1,5", "1.50\n"),
        ("1 1\n1,5", "1.50\n"),
    ],
)
def test_grid(run, text, out):
    assert run("grid", text) == (0, out, "")


@pytest.mark.parametrize(
    ("args", "text", "out"),
    [
        ("-k 1x2", "[[1, 2, 3, 3]]", "[[[2, 0, 1], [3, 0, 2]]]"),
        ("-k 2", "[[1], [2]]", "[]"),
        ("-k 1", "[]", "[]"),
        ("-k 1", "[[]]", "[]"),
        (f"-k {10**30}", "[[1]]", "[]"),
        (f"-k 1 -s {10**30}", "[[1, 2]]", "[[[1, 0, 0]]]"),
        ("-k 1x2", f"[[{2**64 - 2}, {2**64 - 1}]]", f"[[[{2**64 - 1}, 0, 1]]]"),
        ("-k 1x2", f"{2**62} {2**62 + 1}", f"[[[{2**62 + 1}, 0, 1]]]"),
        ("-k 1x2", "[\n [0.1,\n −2]\n]".encode("utf-16"), "[[[0.1, 0, 0]]]"),
        ("-k 1x2", "1 nan", "[[[NaN, 0, 1]]]"),
        ("-k 1x2", "[[1, NaN]]", "[[[NaN, 0, 1]]]"),
        ("-k 1x2", "[metres]\n;a;b\nx;1,5;2,5", "[[[2.5, 0, 1]]]"),
    ],
)
def test_argmax(run, args, text, out):
    assert run(f"argmax {args}", text)[:2] == (0, out + "\n")


@pytest.mark.parametrize(
    ("args", "text", "status", "message"),
    [
        ("sum", "1 2\n3 4\n", 2, "-k"),
        ("sum", "1 2\n3 4\n2\n", 2, "-k"),
        ("sum", "1 2\n3 4\n\ntwo\n", 1, "line 4: the window size 'two'"),
        ("sum -k 1", '"1,234"', 1, "ambiguous"),
        ("grid", "", 1, "empty"),
        *[
            ("grid", f"{line}\n1 2\n3 4", 1, "line 1: expected 'N F'")
            for line in ("2", "2 0", "2 1.5", "N F", "2 1 1")
        ],
        ("grid", "3 2\n", 1, "F = 2 does not divide N = 3"),
        ("grid", f"{10**12} 2\n1 2", 1, "limit of 400,000,000 cells"),
        ("grid", "2 1\n1 2", 1, "2 rows of 2"),
        ("grid", "2 1\n1 2\n3 4\n5 6", 1, "2 rows of 2"),
        ("grid", "2 1\n1 2\n3", 1, "line 3, column 2"),
        ("grid", "2 1\n1,2\n3,", 1, "line 3, column 2: an empty cell"),
        ("grid", "2 1\n1 2\n3 1e999", 1, "line 3, column 2"),
        ("argmax", "[[1]]", 2, "-k"),
        ("argmax -k 0", "[[1]]", 2, "at least 1"),
        ("argmax -k 1x1x1", "[[1]]", 2, "two axes"),
        ("argmax -k 1", "1,,3", 1, "line 1, column 2: an empty cell"),
        ("argmax -k 1", "1,2\n,\n3,4", 1, "line 2, column 1: an empty cell"),
        ("argmax -k 1", "[[1, null]]", 1, "cell [0][1] is empty"),
        ("argmax -k 1", "[[1, true]]", 1, "cell [0][1] is true"),
        ("argmax -k 1", '[["1"]]', 1, "the text '1'"),
        ("argmax -k 1", "[[1, 2], [3]]", 1, "ragged"),
        ("argmax -k 1", "[1, 2]", 1, "list of rows"),
        ("argmax -k 1", '{"a": 1}', 1, "list of rows"),
        ("argmax -k 1", "\n[[1,\n 2}", 1, "line 3, column 3: not valid JSON"),
        ("argmax -k 1", "// note\n[[1, 2]]", 1, "line 1, column 1: not valid JSON"),
        ("argmax -k 1", "[[[1]]]", 1, "2 levels"),
        pytest.param("argmax -k 1", "[" * 1_000_000, 1, "2 levels", id="deep"),
        ("argmax -k 1", "[[1e999]]", 1, "too large"),
        ("argmax -k 1", f"[[{2**64}]]", 1, "64-bit"),
        pytest.param("argmax -k 1", f"[[{'9' * 5000}]]", 1, "64", id="long"),
    ],
)
def test_refusals(run, args, text, status, message):
    outcome = run(args, text)
    assert outcome[:2] == (status, "")
    assert message in outcome.err


def test_argmax_function_returns_plain_exact_numbers():
    assert repr(max_pool_with_argmax([[np.int8(1), True]], 1, 1)) == "[[[1, 0, 0], [1, 0, 1]]]"
    assert max_pool_with_argmax([[2**63 + 1, 2**63], [0, 0]], 2, 1) == [[[2**63 + 1, 0, 0]]]
    assert max_pool_with_argmax([[-(2**63)] * 2] * 2, 2, 1) == [[[-(2**63), 0, 0]]]


@pytest.mark.parametrize(
    ("grid", "k", "stride", "error", "message"),
    [
        ([[1]], 0, 1, ValueError, "k must be at least 1"),
        ([[1]], 1, 0, ValueError, "stride must be at least 1"),
        ([[1]], 1.0, 1, TypeError, "k must be an int"),
        ([[1], [1, 2]], 1, 1, ValueError, "ragged"),
        ([["1"]], 1, 1, TypeError, "not str"),
        ([1], 1, 1, TypeError, "list of rows"),
        ([[0, 2**64]], 1, 1, ValueError, r"cell \[0\]\[1\]"),
        ([[-1, 2**63]], 1, 1, ValueError, "exact"),
        ([[0.5, 2**53 + 1]], 1, 1, ValueError, "exact"),
    ],
)
def test_argmax_function_refusals(grid, k, stride, error, message):
    with pytest.raises(error, match=message):
        max_pool_with_argmax(grid, k, stride)
