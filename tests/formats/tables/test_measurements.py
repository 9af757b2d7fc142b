"""Only measurements are pooled: no header of numbers, key or total, and no row is lost."""

import io

import numpy as np
import pytest

_ = None  # a missing cell
WHOLE, DECIMALS = [[5, 2], [3, 4]], [[0.5, 2.5, 1.5], [3.5, 4.5, 0.25]]


@pytest.fixture
def cells(read):
    def cells(text, **options):
        values = read(text, **options)[0]
        return np.ma.masked_where(np.isnan(np.ma.filled(values, 0)), values).tolist()

    return cells


@pytest.mark.parametrize("separator", [",", ";", "\t", " "])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("id,a,b\n17,5,2\n9,3,4", WHOLE),
        ("StationID,a,b\n10384,5,2\n10147,3,4", WHOLE),
        ("Year,jan,feb\n2020,5,2\n2021,3,4", WHOLE),
        ("date,a,b\n20240630,5,2\n20240701,3,4", WHOLE),
        ("year,month,day,a,b\n2020,12,31,5,2\n2021,1,9,3,4", WHOLE),
        ("a,b,year\n5,2,2020\n3,4,2021", WHOLE),
        ("No.,a,b\n1,5,2\n2,3,4", WHOLE),
        ("lat,lon,a,b\n52.5,13.4,5,2\n48.1,11.6,3,4", WHOLE),
        ("# year,a,b\n2020,5,2\n2021,3,4", WHOLE),
        ("year,a,b\n-,mm,mm\n2020,5,2\n2021,3,4", WHOLE),
        ("time,a\n0.5,7\n1.5,3\n2.0,4", [[7], [3], [4]]),
        ("0,1,2\n0.5,2.5,1.5\n3.5,4.5,0.25", DECIMALS),
        ("2000,2005,2020\n0.5,2.5,1.5\n3.5,4.5,0.25", DECIMALS),
        ("farm,2000,2005,2020\nx,0.5,2.5,1.5\ny,3.5,4.5,0.25", DECIMALS),
        ("Title\nsite,400,450\nx,5,2\ny,3,4", WHOLE),
        ("id,2020,2021\n7,5,2\n8,3,4", WHOLE),
        ("site,a,b\nx,5,2\ny,3,4\nTotal:,8,6", WHOLE),
        ("site,a,b,Sum\nx,5,2,7\nSubtotal,5,2,7\ny,3,4,7\nTOTAL,8,6,14", WHOLE),
        ("year,a,b\n2020,5,2\n2021,3,4\nTotal,8,6", WHOLE),
        ("site,a,b,Mean\nx,5,2,3.5\ny,3,4,3.5\nAverage,4,3,3.5", WHOLE),
        ("jan,feb,annual\n5,2,7\n3,4,7", WHOLE),
        ("well,a,b\nnorth,5,2\n#2,3,4", WHOLE),
        ("well,a,b\n#1,5,2\n#2,3,4", WHOLE),
    ],
)
def test_what_is_not_a_measurement_is_skipped(cells, text, expected, separator):
    values = cells(text.replace(",", separator))
    assert repr(values) == repr(expected)  # integers stay integers beside a key with decimals


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("#,a,b\n1,5,2\n2,3,4", WHOLE),
        ("id,name,a,b\n7,x,5,2\n8,y,3,4", WHOLE),
        ("Country Name,Code,1960,1961\nAruba,ABW,,\nChad,TCD,5,2", [[_, _], [5, 2]]),
        (",2020,2021,2022\n10,0.5,2.5,1.5\n20,3.5,4.5,0.25", DECIMALS),
        (",a,b,All\nx,5,2,7\ny,3,4,7\nAll,8,6,14", WHOLE),
        ("what,a,b\n# of visits,5,2\n# remark\nsales,3,4", WHOLE),
        ("day,well,a,b\n2024-01-01,Well #3,5,2\n2024-01-02,Well #4,3,4", WHOLE),
        ("5,2\n#9,9\n3,4", WHOLE),
        (",,\n,1,2\n4,3,9", [[_, _, _], [_, 1, 2], [4, 3, 9]]),
        ("\t\n\t\n5\t2\n\t", [[_, _], [_, _], [5, 2]]),
        ("a;b\n;\n5;2", [[_, _], [5, 2]]),
        (",,\nSurvey,,\n,,\n5,2,1", [[5, 2, 1]]),
        ("Station,Berlin,\n,,\n5,2,1", [[5, 2, 1]]),
        (",\na,b\n5,2", [[5, 2]]),
        ("1 200\t2 300\n900\t4 500", [[1200, 2300], [900, 4500]]),
        ("a;b\n1 200,5;7\n900;1 004 500", [[1200.5, 7], [900, 1004500]]),
        ('"2,050",17\n4,0.5', [[2050, 17], [4, 0.5]]),
        ("1.234;2.500.000\n999;750", [[1234, 2500000], [999, 750]]),
    ],
)
def test_every_row_is_kept_and_thousands_are_read(cells, text, expected):
    assert cells(text) == expected


@pytest.mark.parametrize(
    ("text", "message", "option", "expected"),
    [
        ("0,1\n0.5,2.5", "line 1.*`skip_rows=1`", {"skip_rows": 1}, [[0.5, 2.5]]),
        ("0\n0.5\n2.5", "line 1.*`skip_rows=0`", {"skip_rows": 0}, [[0], [0.5], [2.5]]),
        ("450,550,860\n0.5,0.25,1.5", "`skip_rows=1`", {"skip_rows": 1}, [[0.5, 0.25, 1.5]]),
        ("2019,2020,2021\n5,9,7", "`skip_rows=1`", {"skip_rows": 1}, [[5, 9, 7]]),
        ("farm,1,2,3\nx,5,9,7", "`skip_rows=1`", {"skip_rows": 1}, [[5, 9, 7]]),
        ("Nummer,a\n1,5\n2,9\n3,7", "column 1, 'Nummer'", {"skip_columns": 1}, [[5], [9], [7]]),
        ("1,0.5\n2,9.5\n3,7.5", "`skip_columns=1`", {"skip_columns": 1}, [[0.5], [9.5], [7.5]]),
        ("day,night\n25,9\n22,7", "`skip_columns=0`", {"skip_columns": 0}, [[25, 9], [22, 7]]),
        ("a;b\n1.234;2.500\n999;750", "line 2", {"decimal": ","}, [[1234, 2500], [999, 750]]),
        ("1.234\t999", "`decimal='.'`", {"decimal": "."}, [[1.234, 999]]),
        ("1,234;999", "`decimal='.'`", {"decimal": "."}, [[1234, 999]]),
        ('"1,234"', "`decimal=','`", {"decimal": ","}, [[1.234]]),
    ],
)
def test_an_unclear_table_is_refused_and_an_option_settles_it(
    cells, text, message, option, expected
):
    with pytest.raises(ValueError, match=message):
        cells(text)
    assert cells(text, **option) == expected


@pytest.mark.parametrize(
    "text",
    ["1,200\n2,050", "1 200 2 050", "1,05\n2,50", "a,b\n1,200,2,300", "sales\n1,200\n2,350"],
)
def test_separators_that_may_lie_inside_numbers_are_refused(cells, text):
    with pytest.raises(ValueError, match=r"line \d: .* may be one number or several cells"):
        cells(text)
    separator = "," if "," in text else " "
    assert cells(f"sep={separator}\n{text}")[-1] == [
        int(cell) for cell in text.splitlines()[-1].split(separator)
    ]


def test_sums_under_an_unknown_name_are_refused(cells):
    text = "x,5,2,1\ny,3,4,8\nz,7,1,2\nRazem,15,7,11"
    with pytest.raises(ValueError, match=r"line 4 holds the sums.*`skip_rows=0`"):
        cells(text)
    assert len(cells(text, skip_rows=0)) == 4
    with pytest.raises(ValueError, match=r"column 4 holds the sums.*`skip_columns=0`"):
        cells("p,q,r,Razem\n5,3,7,15\n2,4,1,7\n1,8,2,11")


def test_zero_says_that_the_first_row_or_column_is_data(cells):
    assert cells("id,a\n1,5\n2,3", skip_columns=0) == [[1, 5], [2, 3]]
    assert cells(",a\n0,5\n1,3", skip_columns=0) == [[0, 5], [1, 3]]
    assert cells("0,1,2\n0.5,2.5,1.5", skip_rows=0) == [[0, 1, 2], [0.5, 2.5, 1.5]]
    assert cells("site,2020,2021\nx,5,3", skip_rows=0) == [[2020, 2021], [5, 3]]
    assert cells("7 8 5 2\n9 9 3 4", skip_columns=2) == WHOLE
    assert cells("id,9,4\n7,5,2\n8,3,4", skip_rows=1) == WHOLE  # the skipped line names the key
    with pytest.raises(ValueError, match="hold no numbers"):
        cells("1,2\n3,4", skip_columns=2)


@pytest.mark.parametrize("separator", [",", ";", "\t", " "])
@pytest.mark.parametrize("header", ["", "a b c d", "V1 V2 V3 V4"])
def test_plain_integers_stay_data(cells, rng, separator, header):
    counted = np.arange(24).reshape(6, 4)
    tables = [counted, counted.reshape(4, 6).T, np.add.outer(range(1, 7), range(4)), counted + 2000]
    tables += [np.array([[1, 2, 3, 6], [4, 5, 6, 15], [7, 8, 9, 24], [12, 15, 18, 45]])] * (
        not header
    )
    tables += [rng.integers(0, top, (6, 4)) for top in (2, 10, 1000, 3000) for _ in range(10)]
    for table in tables:
        text = "\n".join([header, *(" ".join(map(str, row)) for row in table)])
        assert cells(text.replace(" ", separator)) == table.tolist(), text


@pytest.mark.parametrize("separator", [",", "\t", " "])
@pytest.mark.parametrize("spelling", ["%.3f", "%g", "%.18e", "%s"])
def test_plain_decimals_stay_data(cells, rng, separator, spelling):
    for table in (
        rng.uniform(1, 999, (9, 5)),
        np.arange(20).reshape(4, 5) / 2,
        np.eye(4).cumsum(1),
    ):
        np.savetxt(text := io.StringIO(), table, spelling, separator)
        np.testing.assert_allclose(cells(text.getvalue()), table, atol=1e-3)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("min,mean,max\n1,2,9\n3,4,8", [[1, 2, 9], [3, 4, 8]]),
        ("site,total\nx,5\ny,3", [[5], [3]]),
        ("year\n2020\n2021", [[2020], [2021]]),
        ("heat index,NO\n31,7\n29,8", [[31, 7], [29, 8]]),
        ("north,1,2,3\nsouth,4,5,6", [[1, 2, 3], [4, 5, 6]]),
        ("1,2.5,3.5\n4,5.5,6.5\n7,8.5,9", [[1, 2.5, 3.5], [4, 5.5, 6.5], [7, 8.5, 9]]),
        ("0.0,1.0,2.0\n0.5,2.5,1.5\n3.5,4.5,0.25", [[0, 1, 2], *DECIMALS]),
        ("1.0,0.5\n2.0,9.5\n3.0,7.5", [[1, 0.5], [2, 9.5], [3, 7.5]]),
        ("Year 2024\n5 2 1", [[5, 2, 1]]),
        ("n,size\n120,1.234\n340,2.500", [[120, 1.234], [340, 2.5]]),
        ("1,200\n3,400", [[1, 200], [3, 400]]),
        ("100 050 007\n020 001 300", [[100, 50, 7], [20, 1, 300]]),
        ("1.234;0.5;999", [[1.234, 0.5, 999]]),
    ],
)
def test_measurements_that_resemble_something_else_stay_data(cells, text, expected):
    assert cells(text) == expected


@pytest.mark.parametrize(
    ("text", "out"),
    [
        ("id,a\n7,5\n9,3\nTotal,1", ""),
        ("id,a\n7,5\n9,3", "[[[9, 1, 0]]]\n"),
        ("0,1,2\n0.5,0.25,0.75", "[[[1.0, 0, 1]]]\n"),
        ("1,200\n2,050", "[[[200, 0, 1]]]\n"),
        (",\n1,2\n#9,9\n3,4", "[[[4, 1, 1]]]\n"),
    ],
)
def test_the_argmax_task_keeps_its_own_rules(run, text, out):
    assert run("argmax -k 2", text).out == out


def test_both_commands_take_the_options(run):
    text, flags = "7;8;9\n1;1.234;999", "--skip-rows 1 --skip-columns 1 --decimal ,"
    assert run(f"pool - -k 1 {flags}", text).out == "1234 999\n"
    assert run(f"peaks - {flags}", text).out == "row,col,value\n0,0,1234\n"
