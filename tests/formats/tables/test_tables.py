import io
import itertools
from unittest.mock import Mock

import numpy as np
import pytest

from maxpool.formats.tables import lines, problems
from maxpool.formats.tables.reader import read_table
from maxpool.formats.tables.writer import write_table

FLOATS = [[1.5, -2.0, 1234.25], [0.5, 1000.0, -6.125], [7.0, 8.0, 9.75]]
INTEGERS = [[15, -2, 1234], [5, 1000, -6], [7, 8, 9]]
_ = None  # a missing cell


def cells(values):
    return np.ma.masked_where(
        np.isnan(np.ma.getdata(values)) | np.ma.getmask(values), values
    ).tolist()


def saved(table, separator, mark, quote, trailing, above, labels):
    rows = [[str(cell).replace(".", mark) for cell in row] for row in table]
    header = ["a", "größe", "c"]
    if labels:
        names = ["north", "mid west", "süd"] if labels == "names" else ["0", "1", "2"]
        rows = [[name, *row] for name, row in zip(names, rows, strict=True)]
        header = ["place" if labels == "names" else "", *header]
    if above != "nothing" or labels == "index":
        rows.insert(0, header)
    lines = [separator.join(f"{quote}{cell}{quote}" for cell in row) + trailing for row in rows]
    if above == "titles":
        bare = separator * (len(header) - 1)
        lines = ["# exported", "Survey 2024" + bare, bare, "", *lines, bare, "# end"]
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize("table", [FLOATS, INTEGERS], ids=["floats", "integers"])
@pytest.mark.parametrize("separator", [" ", "   ", "\t", ",", ", ", ";", " ; "])
def test_one_table_saved_in_every_way_gives_one_result(read, table, separator):
    ways = itertools.product(
        ".,", ["", '"'], ["", separator], ["nothing", "header", "titles"], [None, "names", "index"]
    )
    for mark, quote, trailing, above, labels in ways:
        if mark in separator and not quote:
            continue
        text = saved(table, separator, mark, quote, trailing, above, labels)
        values, notes = read(text)
        assert cells(values) == table, text
        assert values.dtype == np.array(table).dtype, text
        assert ("labels" in notes) == bool(labels), text
        assert ("header" in notes) == (above != "nothing" or labels == "index"), text


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", "\r\r\n", "\n\n", "\n \n"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_encodings_and_line_ends(read, encoding, end):
    text = saved(FLOATS, ";", ",", "", "", "titles", "names").replace("1234", "1\xa0234")
    values, notes = read(text.replace("\n", end).encode(encoding))
    assert cells(values) == FLOATS
    assert "'Survey 2024;;;'" in notes


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_characters_and_line_ends_that_straddle_reads(read, monkeypatch, encoding):
    monkeypatch.setattr(lines, "_CHUNK_BYTES", 1001)
    rows = [[-i, i] for i in range(1, 30_000)]
    text = "".join(f"−{-a};{b}\r\n" for a, b in rows)
    assert cells(read(text.encode(encoding))[0]) == rows
    with pytest.raises(ValueError, match="line 30000, column 2"):
        read((text + "1;x").encode(encoding))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("+1 1e3 .5 5. 1E-2 −3", [[1, 1000, 0.5, 5, 0.01, -3]]),
        ("inf -Infinity nan", [[np.inf, -np.inf, _]]),
        ("5", [[5]]),
        ("5\n6\n", [[5], [6]]),
        ("1,5\n2,5", [[1, 5], [2, 5]]),
        ("1,234", [[1, 234]]),
        ('"1,5"\n"2,5"', [[1.5], [2.5]]),
        ("1,5;\n2,5;", [[1.5], [2.5]]),
        ("sep=;\n1,5\n2", [[1.5], [2]]),
        ("1,5 2\n3 4", [[1.5, 2], [3, 4]]),
        ("1,2\t\n3,4\t", [[1, 2], [3, 4]]),
        ('"0,234"', [[0.234]]),
        ('"1,234","2,5"', [[1.234, 2.5]]),
        ("1.234 2", [[1.234, 2]]),
        ("\xa01\xa0,\u202f2", [[1, 2]]),
        ("１２,３", [[12, 3]]),
        ("1 2\t3\n4\t5 6", [[1, 2, 3], [4, 5, 6]]),
        ("1\t\t2\n1000\t3", [[1, 2], [1000, 3]]),
        ("1 2\u20283 4", [[1, 2], [3, 4]]),
        ("1,2\n\ufeff3,4\n\x1a", [[1, 2], [3, 4]]),
        ("```csv\n1,2\n```", [[1, 2]]),
        ("1 2 # one, two; 3\n  # 9 9\n3 4#x\n#5 6\n#### end", [[1, 2], [3, 4]]),
        ("1,,3\n,5,\n", [[1, _, 3], [_, 5, _]]),
        ("1\t\t3\n\t5\t\n", [[1, _, 3], [_, 5, _]]),
        (",2\n3,4", [[_, 2], [3, 4]]),
        ("1.5,,3", [[1.5, _, 3]]),
        ("1,2,\n3,4\n5,6,,", [[1, 2], [3, 4], [5, 6]]),
        ("1,2,3\n,,\n", [[1, 2, 3]]),
        ("1\xa02\n3\xa0400", [[1, 2], [3, 400]]),
        ("1\t2\t3\n\t\n4\t5\t6", [[1, 2, 3], [4, 5, 6]]),
        ("1 2\n\t\n3 4", [[1, 2], [3, 4]]),
        ("nan nan\n1 2", [[_, _], [1, 2]]),
        ("nan nan", [[_, _]]),
        ("," * 300 + "1\n5" + "," * 300, [[_] * 300 + [1], [5] + [_] * 300]),
    ],
)
def test_read_without_a_note(read, text, expected):
    values, notes = read(text)
    assert (cells(values), notes) == (expected, "")


@pytest.mark.parametrize(
    ("text", "expected", "note"),
    [
        (",2020,2021\nA,5,6\nB,7,8", [[5, 6], [7, 8]], "labels"),
        (",0,1\n0,5,6\n1,7,8", [[5, 6], [7, 8]], "labels"),
        (",0\n0,5\n1,7", [[5], [7]], "labels"),
        (",0,1,2\n17,5,6,7\n4,7,8,9", [[5, 6, 7], [7, 8, 9]], "labels"),
        (",0.5,1.5\n0,5,6\n1,7,8\n2,9,9", [[5, 6], [7, 8], [9, 9]], "labels"),
        (",a,b\n17,5,6\n4,7,8", [[5, 6], [7, 8]], "labels"),
        ("Unnamed: 0,a\n0,5\n1,7", [[5], [7]], "labels"),
        ("   0  1\n0  5  6\n1  7  8", [[5, 6], [7, 8]], "labels"),
        ('"V1" "V2"\n"1" 5 6\n"2" 7 8', [[5, 6], [7, 8]], "labels"),
        ("My table\n1 5 6\n2 7 8", [[1, 5, 6], [2, 7, 8]], "header"),
        ("a,b\n,m\n5,6", [[5, 6]], "header"),
        ("2024-01-01 12:00 5 6\n2024-01-02 12:00 7 8", [[5, 6], [7, 8]], "labels"),
        ("01.02.2024;5,5\n02.02.2024;6", [[5.5], [6]], "labels"),
        ("Plot #1,5,6\nPlot #2,7,8", [[5, 6], [7, 8]], "labels"),
        ("Row 1\t5\t6\nRow 2\t7\t8", [[5, 6], [7, 8]], "labels"),
        ("EU,5\nNA,6", [[5], [6]], "labels"),
        ('"a, ""b""",5\n"c;d",6', [[5], [6]], "labels"),
        ("name,a,b\nx,,\ny,5,6", [[_, _], [5, 6]], "labels"),
        ("Title,,\ny,5,6", [[5, 6]], "'Title,,'"),
        ('"two\nlines",b\n5,6', [[5, 6]], "above line 3"),
        ("Scene 3 of 4\n5 6 7 8", [[5, 6, 7, 8]], "'Scene 3 of 4'"),
        ("Report 2024\n5,6", [[5, 6]], "'Report 2024'"),
        ("Report; final, 2024\n5 6", [[5, 6]], "Report"),
        ("Matrix 1 4\n5 6 7 8", [[5, 6, 7, 8]], "Matrix"),
        ("Scene 12 band 4\n5 6", [[5, 6]], "Scene"),
        ("name,a,b\n,1,3\nx,5,6", [[1, 3], [5, 6]], "labels"),
        ("Band 1\n5\n6", [[5], [6]], "'Band 1'"),
        ("Heat map, run 7\n\n,a\n0,5\n1,6", [[5], [6]], "labels"),
        ("Data from 2024\n a b\n0 5 6\n1 7 8", [[5, 6], [7, 8]], "labels"),
        ("Data from 2024\n;a\nx;5", [[5]], "labels"),
        ("Band,3,,\n5,6,7,8", [[5, 6, 7, 8]], "Band"),
        ("value\n5\n6", [[5], [6]], "'value'"),
        ("a,b,c\n5,6,\n7,8,", [[5, 6, _], [7, 8, _]], "header"),
        ("1,2\n,\n3,4", [[1, 2], [_, _], [3, 4]], "line 2 has only separators"),
        ("1\t2\n\t\n3\t4", [[1, 2], [_, _], [3, 4]], "line 2 has only separators"),
        (",5\n,6", [[_, 5], [_, 6]], "column 1 is empty"),
        ("#N/A,2\n3,n/a", [[_, 2], [3, _]], "line 1, column 1: '#N/A' is read as a missing"),
        ('"1,234",2.5', [[1234, 2.5]], "'1,234' is read as 1234"),
        ("1.234;2,5;1.000,5", [[1234, 2.5, 1000.5]], "'1.234' is read as 1234"),
        ("1\xa0234 5", [[1234, 5]], "is read as 1234"),
        ("1,234;5", [[1.234, 5]], "decimal fraction"),
    ],
)
def test_read_with_a_note(read, text, expected, note):
    values, notes = read(text)
    assert cells(values) == expected
    assert note in notes


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('"1,234"', "line 1, column 1: '1,234' is ambiguous"),
        ("5\t6\n7\t1,234", "line 2, column 2: '1,234' is ambiguous"),
        ("1,234;1.234", "line 1, column 1: '1,234' is ambiguous"),
        ("1,5;2.5", "line 1, column 2: '2.5' does not fit the decimal comma"),
        ("1.5 2,5", "line 1, column 2: '2,5' does not fit the decimal point"),
        ("1 2 3\n\n4 5", "line 3, column 3: the row '4 5' has 2 cells, but line 1 has 3"),
        ("1,2\n3,4,5", "line 2, column 3: the row '3,4,5' has 3 cells, but line 1 has 2"),
        ("1,2\n3,x", "line 2, column 2: 'x' is not a number"),
        ("x,2\n3,4", "line 1, column 1: 'x' is not a number.*`skip_rows`"),
        ("1,x,y\n3,4,5", "line 1, column 2: 'x'"),
        ("about 1 2\n3 4", "line 2, column 3"),
        ("1,2\nTotal,3", "line 2, column 1: 'Total'"),
        ("a,1,x\nb,3,4", "line 1, column 3: 'x'"),
        ("a,b\n1,2\na,b\n3,4", "line 3, column 1: 'a'"),
        ("#DIV/0!,2\n3,4", "line 1, column 1: '#DIV/0!' is not a number"),
        ("1 2\n#VALUE! 4", "line 2, column 1: '#VALUE!'"),
        ("1,2\n3,####", "line 2, column 2: '####'"),
        ("1,2\n####,4", "line 2, column 1: '####'"),
        ("1 1.#INF", "line 1, column 2: '1.#INF'"),
        ("(1),2\n(3),4", "line 1, column 1"),
        ("1 2\n3;4", "line 2, column 2"),
        ('1,"2\n3,4', "line 1, column 2.*quote that is not closed"),
        ('1,"2"3', "line 1, column 2"),
        ("1 1_000", "line 1, column 2"),
        ("1 0x10", "line 1, column 2"),
        ("1 2²", "line 1, column 2"),
        ("1 1e999", "line 1, column 2: '1e999' is too large"),
        (f"1 {2**64}", "line 1, column 2.*exact"),
        (f"-1 {2**63}", "line 1, column 2.*exact"),
        (f"0.5 {2**53 + 1}", "line 1, column 2.*exact"),
        ("1 " + "9" * 5000, r"line 1, column 2: '9{40}\.\.\.'"),
        ("1 \x1b[2J", r"'\\x1b\[2J'"),
        ("a,b\n", "line 1, column 1: 'a' is not a number"),
        ("NA\nx", "line 1, column 1: the rows hold no numbers"),
        ("", "empty"),
        ("# only this\n,,\n", "empty"),
        (b"1 2\n3 4\n5 6\n\0", "binary"),
        (b"PK\x03\x04abc", "save the table as CSV"),
        ("1 2".encode("utf-16") + b"3", "line 1, column 2"),
    ],
)
def test_refused_with_place_and_cause(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("row", "dtype"),
    [([2**63 - 1, -(2**63)], "int64"), ([2**64 - 1, 0], "uint64"), ([2**62 + 1, _], "int64")],
)
def test_integers_stay_exact(read, row, dtype):
    values, _notes = read(" ".join(map(str, row)).replace("None", "nan"))
    assert (values.tolist(), values.dtype) == ([row], dtype)


def test_skip_rows_counts_every_line_and_keeps_line_numbers(read):
    assert cells(read("# c\n\n7 7 7\n1 2", skip_rows=3)[0]) == [[1, 2]]
    with pytest.raises(ValueError, match="line 3, column 2"):
        read("7 7 7\n1 2\n3 x", skip_rows=1)
    with pytest.raises(ValueError, match="`skip_rows=2` leaves nothing"):
        read("1\n2\n", skip_rows=2)


@pytest.mark.parametrize(
    ("limit", "text", "unit"),
    [
        ("MOST_BYTES", "1 2\n" * 30, "bytes"),
        ("MOST_LINES", "1\n" * 101, "lines"),
        ("MOST_TITLE_LINES", "a\n" * 101 + "1", "lines of titles"),
        ("MOST_LINE_LENGTH", "1 " * 51, "characters"),
        ("MOST_CELLS", "1 2\n" * 51, "cells"),
        ("MOST_CELLS", "1" + "," * 20 + "\n" + ",\n" * 20 + "," * 20 + "1", "cells"),
    ],
)
def test_limits(read, monkeypatch, limit, text, unit):
    read(text)
    monkeypatch.setattr(problems, limit, 100)
    with pytest.raises(ValueError, match=f"limit of 100 {unit}"):
        read(text)


@pytest.mark.parametrize(("unit", "limit"), [(b"1\n", "lines"), (b"1\r", "lines"), (b"1 ", "char")])
def test_endless_input_is_refused(monkeypatch, unit, limit):
    endless = Mock(**{"isatty.return_value": False, "buffer.read": lambda n: unit * (n // 2)})
    monkeypatch.setattr("sys.stdin", endless)
    monkeypatch.setattr(lines, "_CHUNK_BYTES", 64)
    monkeypatch.setattr(problems, "MOST_LINES", 100)
    monkeypatch.setattr(problems, "MOST_LINE_LENGTH", 100)
    with pytest.raises(ValueError, match=f"limit of 100 {limit}"):
        read_table("-", note=print)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_only_character_beyond_ascii_may_come_last(read, encoding):
    values, _notes = read(("1;2\n" * 100_000 + "3;4\xa0567").encode(encoding))
    assert values[-1].tolist() == [3, 4567]


def written(values, suffix=".txt"):
    stream = io.BytesIO()
    write_table(values, stream, suffix)
    return stream.getvalue()


def test_writer_spellings():
    assert written(np.float32([[0.1, 29.847853, np.nan]])) == b"0.1 29.847853 nan\n"
    assert written(np.array([[1.0, -0.0, 1e300]]), ".CSV") == b"1.0,-0.0,1e+300\n"
    assert written(np.ma.masked_equal([[1, 2], [3, 4]], 2), ".tsv") == b"1\tnan\n3\t4\n"
    assert written(np.array([True, False])) == b"1 0\n"


@pytest.mark.parametrize("suffix", [".txt", ".csv", ".tsv"])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int64", "uint64"])
def test_what_is_written_reads_back(tmp_path, suffix, dtype):
    values = np.frombuffer(np.random.default_rng(0).bytes(1600), dtype).reshape(20, -1)
    path = tmp_path / f"table{suffix}"
    path.write_bytes(written(values, suffix))
    np.testing.assert_array_equal(read_table(path, note=pytest.fail).astype(dtype), values)


@pytest.mark.parametrize(
    "text",
    [
        "a,b,note\n1,2,calm\n3,9,gusts",
        'a,b,note,by\n1,2,"calm, dry",Al\n3,9,,Bo',
        "a,b,note\n1,2,\n3,9,gusts",
        "site;a;b;day\nnorth;1,0;2;2024-01-05\nsouth;3;9;2024-01-06",
        ",a,b,note\n0,1,2,calm\n1,3,9,2nd gust",
        "Survey of 2024\na b note\n1 2 calm all day\n3 9 gusts of 40 knots",
        "  a b note\n0 1 2 calm\n1 3 9 gusts",
        "1\t2\tcalm day\n3\t9\tgusts",
    ],
)
def test_words_on_the_right_are_skipped(read, text):
    values, notes = read(text)
    assert values.tolist() == [[1, 2], [3, 9]]
    assert "words to the right" in notes


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2,calm\n3,9,4\n5,6,gusts", "line 1, column 3"),
        ("1,2,calm\n3,9,dry\n5,x,gusts", "line 3, column 2"),
        ("1,calm,2\n3,gusts,9", "line 1, column 2"),
        ("1,5%\n3,9%", "line 1, column 2"),
    ],
)
def test_words_among_numbers_are_not(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)
