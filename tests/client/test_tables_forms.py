"""Other formats and spellings give the clean CSV's values, and each conversion is noted."""

import csv
import gzip
import io
import random
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xlsxwriter

from mosaic_client.tables import delimited, header, limits, read_header, read_table, table_name
from mosaic_client.tables.formats import opened
from mosaic_shared.errors import DataError
from mosaic_shared.study.settings import Reading

DEFAULT = Reading()
CLEAN = (
    "id,p,dose,stage,smoker,ward,seen\n"
    "7,1.25e-12,0.1,1,true,a b,2024-01-31\n"
    "123456789012,,2.5,2,false,,\n"
)
JANUARY_31 = (date(2024, 1, 31) - date(1970, 1, 1)).days
ROWS = [(1.25e-12, 0.1, 1.0, "true", "a b", JANUARY_31), (None, 2.5, 2.0, "false", None, None)]
TYPED = pl.DataFrame(
    {
        "id": [7.0, 123456789012.0],
        "p": [1.25e-12, None],
        "dose": [Decimal("0.10"), Decimal("2.50")],
        "stage": [1.0, 2.0],
        "smoker": [True, False],
        "ward": pl.Series(["a b", None], dtype=pl.Categorical),
        "seen": [date(2024, 1, 31), None],
    }
)


@pytest.fixture
def save(tmp_path):
    def save(content, name="labs.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def read_column(save):
    def read_column(cells, reading=DEFAULT, **options):
        rows = "".join(f'{index},"{cell}"\n' for index, cell in enumerate(cells))
        return read_table(save(f"id,x\n{rows}"), reading, **options)

    return read_column


def parquet(frame):
    buffer = io.BytesIO()
    frame.write_parquet(buffer)
    return buffer.getvalue()


def workbook(*sheets):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"default_date_format": "dd/mm/yy"}) as book:
        for rows in sheets:
            sheet = book.add_worksheet()
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return buffer.getvalue()


FILES = {
    "labs.csv": CLEAN,
    "labs.TSV": CLEAN.replace(",", "\t"),
    "labs.csv.gz": gzip.compress(CLEAN.encode()),
    "labs.parquet": parquet(TYPED.with_columns(pl.col("p").fill_null(float("nan")))),
    "l[a]bs*.parquet": parquet(TYPED.cast({"id": pl.Int64, "dose": pl.Float32})),
    "labs.xlsx": workbook([], [[], ["Export", "March"], [], TYPED.columns, *TYPED.rows()]),
}


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_clean_result(save, name):
    path = save(FILES[name], name)
    table = read_table(path, DEFAULT)
    assert table.ids.to_list() == ["7", "123456789012"]
    assert table.cells.rows() == ROWS
    assert table.rows.to_list() == ([5, 6] if name.endswith("xlsx") else [2, 3])
    assert read_header(path, DEFAULT) == table.cells.columns == TYPED.columns[1:]
    text = read_table(path, DEFAULT, all_text=True)
    assert text.cells["dose", "stage"].rows() == [("0.1", "1"), ("2.5", "2")]
    for days, were_dates in (text.times("seen"), table.times("seen")):
        assert (days.to_list(), were_dates) == ([JANUARY_31, None], True)
    assert text.times("dose")[1] is table.times("dose")[1] is False


def test_table_name():
    names = ["Labs.CSV", "a.b.csv.gz", "x.xlsx", "~$x.xlsx", "._x.csv", "x.txt", "x.gz"]
    assert [table_name(Path(name)) for name in names] == ["labs", "a.b", "x", *[None] * 4]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.xlsx", workbook([["id"], [1]], [["id"], [2]]), "several sheets"),
        ("a.xlsx", workbook([]), "empty"),
        ("a.xls", CLEAN, "not a whole workbook"),
        ("a.parquet", parquet(TYPED)[:-20], "not a whole Parquet"),
        ("a.parquet", parquet(pl.DataFrame({"id": [1], "x": [[1]]})), "column 'x'.*List"),
        ("a.parquet", parquet(pl.DataFrame({"id": [1], "x": [np.inf]})), "infinite"),
        ("a.parquet", parquet(pl.DataFrame({"id": [1.2e17]})), "rounded this id"),
        ("a.csv.gz", FILES["labs.csv.gz"][:-9], "not a whole gzip"),
        ("a.csv.gz", CLEAN, "not a whole gzip"),
        ("a.csv", "id,x\n1.23457E+15,1\n", "rounded this id"),
        ("a.csv", "mrn,state\n1,ID\n2,WA\n", "no 'id' column.*reading.id"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(save, name, content, message):
    with pytest.raises(DataError, match=message):
        read_table(save(content, name), DEFAULT)


@pytest.mark.parametrize(
    ("limit", "value", "name", "content"),
    [
        ("MAX_BYTES", 10, "a.csv", CLEAN),
        ("MAX_BYTES", 9000, "a.csv.gz", gzip.compress(b"id\n" + b"\n" * 10_000)),
        ("MAX_BYTES", 9000, "a.xlsx", FILES["labs.xlsx"]),
        ("MAX_COLUMNS", 3, "a.csv", CLEAN),
        ("MAX_CELLS", 10, "a.parquet", FILES["labs.parquet"]),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_limits(save, monkeypatch, limit, value, name, content):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(DataError, match="over the limit"):
        read_table(save(content, name), DEFAULT)


def test_other_names(save):
    reading = Reading(id=("MRN",), rename={"alter  (J)": "age"})
    table = read_table(save("mrn, Alter\xa0(j) \n007,61\n"), reading)
    assert (table.ids[0], table.cells.to_dicts()) == ("007", [{"age": 61.0}])
    assert read_header(save("mrn,ID\n"), reading) == ["mrn"]
    with pytest.raises(DataError, match=r"columns 2 and 3.*reading\.rename"):
        read_header(save("id,Alter (J),Age\n"), reading)


@pytest.mark.parametrize(
    "title",
    ["Export,March,2024\n", "Site,North\n\n", '"Two\nlines",\nBy; us\n', '"Final" export\n'],
)
def test_titles_are_skipped_with_a_note(save, title):
    table = read_table(save(f"{title}id,x\na,1\n"), DEFAULT)
    assert table.cells.rows() == [(1.0,)]
    assert "above it was skipped" in table.notes[0]


def test_row_numbers_from_r_are_skipped_with_a_note(save):
    table = read_table(save('"","id","x"\n"1","a",5\n"2","b",NA\n'), DEFAULT)
    assert table.cells.rows() == [(5.0,), (None,)]
    assert "first column" in table.notes[0]


def test_lab_values_are_read_as_their_limit(read_column):
    table = read_column(["<0.5", "1.5", ">= 100", "≤3", "NA"])
    assert table.cells["x"].to_list() == [0.5, 1.5, 100, 3, None]
    assert table.notes == (
        f"{table.path}: values with a < or > sign were read as their limit in 'x'.",
    )
    assert read_column(["<0,5", "2"]).cells["x"].to_list() == [0.5, 2]
    assert read_column(["<0.5"], numbers=["x"]).cells["x"].to_list() == [0.5]
    with pytest.raises(DataError, match="row 2"):  # a censored outcome is not its limit
        read_column([">30", "2"], all_text=True).numbers("x")


@pytest.mark.parametrize("cells", [["<40", "40-65", ">65"], ["<65", ">=65"]])
def test_bands_stay_levels(read_column, cells):
    assert read_column(cells).cells["x"].to_list() == cells


def test_spaces_in_levels(read_column):
    table = read_column([" day  case", "day\xa0case\xa0", "day case"])
    assert set(table.cells["x"]) == {"day case"}
    assert "spaces" in table.notes[0]


@pytest.mark.parametrize(
    ("cells", "order", "hours"),
    [
        (["2024-02-01", "2024/2/1", "1 Feb 2024", "February 1, 2024", "01FEB2024"], None, 0),
        (["2024-02-01T06:00:00Z", "2024-02-01 07:30+01:30", "2024-02-01 1:00 AM -0500"], None, 6),
        (["01/02/2024 6:00 pm", "1.2.2024 18:00:00.000"], "dmy", 18),
        (["02/01/2024 12:00 AM"], "mdy", 0),
    ],
)
def test_dates(read_column, cells, order, hours):
    table = read_column(cells, Reading(dates=order))
    assert table.cells["x"].to_list() == [JANUARY_31 + 1 + hours / 24] * len(cells)
    assert "days since 1970" in table.notes[0]


def test_other_cells_decide_the_order_of_a_date(read_column):
    for cells in (["01/02/2024", "31/01/2024"], ["02/01/2024", "01/31/2024"]):
        assert read_column(cells).cells["x"].to_list() == [JANUARY_31 + 1, JANUARY_31]
    with pytest.raises(DataError, match=r"row 3.*ambiguous.*reading\.dates"):
        read_column(["01/01/2024", "01/02/2024"])
    with pytest.raises(DataError, match="another order"):
        read_column(["31/01/2024", "01/31/2024"])
    with pytest.raises(DataError, match="another order"):
        read_column(["31/01/2024"], Reading(dates="mdy"))


def test_typed_times_are_in_utc(save):
    time = pl.Series([datetime(2024, 1, 31, 18, tzinfo=UTC)]).dt.convert_time_zone("Asia/Tokyo")
    path = save(parquet(pl.DataFrame({"id": [1], "time": time})), "a.parquet")
    assert read_table(path, DEFAULT).times("time")[0][0] == JANUARY_31 + 0.75


def test_every_bad_column_is_listed_unless_excluded(save):
    names = [f"x{index}" for index in range(25)]
    path = save(f"id,ok,{','.join(names)}\na,1{',5 mg' * 25}\n")
    with pytest.raises(DataError) as caught:
        read_table(path, DEFAULT)
    lines = str(caught.value).splitlines()
    assert (len(lines), "'x19'" in lines[19], "5 more" in lines[20]) == (21, True, True)
    assert read_table(path, DEFAULT, columns=lambda name: name == "ok").cells.rows() == [(1.0,)]


def test_take_and_select(save):
    table = read_table(save("id,x,y\na,1,u\nb,2,v\nc,3,w\n"), DEFAULT)
    for which in ([0, 2], np.array([True, False, True]), pl.Series([True, None, True])):
        part = table.take(which).select(["y"])
        assert (list(part.ids), list(part.rows)) == (["a", "c"], [2, 4])
        assert part.cells.rows() == [("u",), ("w",)]
    assert table.take([]).cells.shape == (0, 2)
    assert table.select([]).take([1]).cells.shape == (1, 0)


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("separator", ",;\t|")
def test_free_text_survives_across_blocks(save, monkeypatch, separator, quoting):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 300)
    pick = random.Random(0).choices
    notes = ["a" + "".join(pick('b  ",;\t|\né', k=n % 9)) + "z" for n in range(200)]
    notes[150] = 'long, "long"\n' * 20_000 + "end"
    buffer = io.StringIO()
    writer = csv.writer(buffer, delimiter=separator, quoting=quoting)
    writer.writerows([("id", "note", "n"), *((n // 2, note, n) for n, note in enumerate(notes))])
    table = read_table(save(buffer.getvalue()), DEFAULT, text=["note"], repeated_ids=True)
    assert table.cells.rows() == [(note, n) for n, note in enumerate(notes)]
    assert table.rows.to_list() == list(range(2, 202))


@pytest.fixture
def short_blocks(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 1)
    monkeypatch.setattr(delimited, "CHARACTERS_A_COLUMN", 0)
    monkeypatch.setattr(header, "MAX_HEADER_ROW", 1)


def test_rows_keep_their_numbers_across_blocks(save, short_blocks):
    text = 'id,x,\na,1\n\n\n\xa0,,\n,NA\né,2,\n"b\nc",3\n , \nd,4'
    table = read_table(save(text), DEFAULT)
    assert list(table.ids) == ["a", "é", "b\nc", "d"]
    assert (list(table.rows), list(table.cells["x"])) == ([2, 7, 8, 10], [1, 2, 3, 4])
    with pytest.raises(DataError, match="row 11: a quote is unbalanced"):
        read_table(save(f'{text}\ne,"5'), DEFAULT)


@pytest.mark.parametrize("start", ["x^", "\ufeff"])
def test_a_block_may_begin_like_another_kind_of_file(save, short_blocks, start):
    table = read_table(save("id,x\n" + "".join(f"{start}{n},{n}\n" for n in range(5))), DEFAULT)
    assert table.cells["x"].to_list() == [0, 1, 2, 3, 4]


def test_only_a_whole_cell_is_a_plain_number(save):
    numbers = {"+1": 1, "1e5": 1e5, "1.": 1, ".5": 0.5, " 2": 2, "2 ": 2, "": None, "nan": None}
    words = ["0x10", "1_0", "1e", "1\n2", "1,2,3"]
    cells = [*numbers, *words]
    names, row = ",".join(f"c{n}" for n in range(len(cells))), '","'.join(cells)
    with opened(save(f'id,{names}\na,"{row}"\n'), DEFAULT) as source:
        plain = source.body([]).plain(range(1, 1 + len(cells)), DEFAULT.missing)
    found = {cells[at - 1]: values[0] for at, values in plain.items()}
    assert found.items() <= numbers.items()
    assert numbers.keys() - found.keys() <= {" 2", "2 "}  # these may be left to be read as text


def test_a_late_cell_changes_its_whole_column(save, short_blocks):
    table = read_table(save("id,x,y\na,1,5\nb,2,NA\nc,3,7\nd,<4,8\ne,5,9\n"), DEFAULT)
    assert table.cells.rows() == [(1, 5), (2, None), (3, 7), (4, 8), (5, 9)]


@pytest.mark.parametrize(
    "cells",
    [
        ["1,200.5", "2,000", "7"],
        ["1.200,5", "2.000", "7"],
        ["1\u202f200,5", "2 000", "7"],
        ["1'200.5", "2'000", "7"],
    ],
)
def test_thousands_separators_that_the_column_proves(read_column, cells):
    table = read_column(cells)
    assert table.cells["x"].to_list() == [1200.5, 2000, 7]
    assert any("thousands" in note for note in table.notes)
    assert read_column(cells, all_text=True).numbers("x").to_list() == [1200.5, 2000, 7]


def test_full_width_and_decomposed_letters(read_column):
    assert read_column(["\uff14\uff12", "7"]).cells["x"].to_list() == [42, 7]
    assert set(read_column(["\uff4d\xe9", "me\u0301"]).cells["x"]) == {"m\xe9"}


def test_ids_saved_as_floats(save):
    table = read_table(save("id\n7.0\n10.0\n"), DEFAULT)
    assert (table.ids.to_list(), len(table.notes)) == (["7", "10"], 1)
    assert read_table(save("id\n7.0\n7.1\n"), DEFAULT).ids.to_list() == ["7.0", "7.1"]


def test_formula_errors_in_a_workbook_are_noted(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["id", "x"])
        sheet.write(1, 0, "a")
        sheet.write_formula(1, 1, "=1/0", None, "#DIV/0!")
    table = read_table(tmp_path / "a.xlsx", DEFAULT)
    assert table.cells.rows() == [(None,)]
    assert "formula error" in table.notes[0]


def test_parquet_with_the_id_last_an_empty_row_a_missing_code_and_junk(save):
    frame = pl.DataFrame({"x": [-999, None, 2], "junk": [[1], [], [2]], "id": [1, None, 2]})
    path = save(parquet(frame), "a.parquet")
    table = read_table(path, Reading(missing=("-999",)), columns=lambda name: name != "junk")
    assert (list(table.ids), list(table.rows)) == (["1", "2"], [2, 4])
    assert table.cells.rows() == [(None,), (2.0,)]
