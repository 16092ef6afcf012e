"""The reader gives the right values for ordinary files and a clear refusal for the rest."""

from pathlib import Path

import polars as pl
import pytest

from mosaic_client.tables import read_table
from mosaic_shared.errors import DataError, SettingsError
from mosaic_shared.study.settings import Reading

CLEAN = "id,age,sex\n007,61.5,Male\n7,,féminin\nNA,-3,\n"
DEFAULT = Reading()


@pytest.fixture
def read(tmp_path):
    def read(content, reading=DEFAULT, **options):
        path = tmp_path / "données [1]*.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, reading, **options)

    return read


def column(*cells, separator=","):
    rows = (f'{index}{separator}"{cell}"\n' for index, cell in enumerate(cells))
    return f"id{separator}x\n" + "".join(rows)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " ,\xa0"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("61.5", '"61,5"'),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Export of March,,\n\n" + CLEAN,
        CLEAN.replace("\n", "\n\n,,\n \n,NA,\n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\n", ",\n").replace("sex,", "sex"),
        CLEAN.replace("sex", "sex,,"),
        CLEAN.replace("id", " ID ").replace(",,", ",n/a,").replace("-3", "−3e0"),
        '"age","","id","sex"\n"61.5",,"007", "Male"\n"",,7,féminin\n-3,,NA,null\n',
    ],
)
def test_ordinary_forms_give_the_clean_result(read, content):
    table = read(content)
    assert table.ids.to_list() == ["007", "7", "NA"]
    assert table.cells.schema == {"age": pl.Float64, "sex": pl.String}
    assert table.cells.rows() == [(61.5, "Male"), (None, "féminin"), (-3.0, None)]


def test_rows_are_numbered_as_a_spreadsheet_shows_them(read):
    table = read('sep=,\nid,x\na,"two\nlines, ""quoted"""\n\nb,one\n')
    assert table.rows.to_list() == [2, 4]
    assert table.cells["x"][0] == 'two\nlines, "quoted"'
    assert str(table.error("x", 1, "wrong.")) == f"{table.path}, row 4, column 'x': wrong."


def test_tables_without_rows_or_columns(read):
    table = read("id,a,b\n", text=["b"])
    assert (len(table.ids), table.ids.dtype) == (0, pl.String)
    assert table.cells.schema == {"a": pl.Float64, "b": pl.String}
    assert read("id\n1\n2\n").cells.shape == (2, 0)


def test_declared_types(read):
    content = "id,Zip,code,empty,x\na,01,1,,2\nb,02,NA,,3\n"
    table = read(content, Reading(categorical=("zip",)), text=["code"])
    assert table.cells.rows() == [("01", "1", None, 2.0), ("02", None, None, 3.0)]
    assert table.cells["empty"].dtype == pl.Float64
    assert set(read(content, all_text=True).cells.dtypes) == {pl.String}
    with pytest.raises(DataError, match="row 2, column 'x': this cell is text"):
        read(column("low", "high"), numbers=["x"])


def test_numbers_parses_a_text_column_by_the_same_rules(read):
    table = read("id;y;z\na;1,5;1\nb;1,234;dead\nc;NA;0\n", all_text=True)
    assert table.numbers("y").to_list() == [1.5, 1.234, None]
    with pytest.raises(DataError, match="row 3, column 'z'"):
        table.numbers("z")
    assert read(column("1,5"), text=["x"]).numbers("x").to_list() == [1.5]


def test_missing_spellings(read):
    table = read(column("1", "UNKNOWN", "-999", "-999.0"), Reading(missing=("unknown", "-999")))
    assert table.cells["x"].to_list() == [1.0, None, None, None]


@pytest.mark.parametrize(
    "cells",
    [
        ("0", "1", "2+", "unknown", "unknown"),
        ("<40", "40-49", "50-59"),
        ("1st", "2nd", "3rd"),
        ("3a", "3b", "T1"),
        ("Inf", "Inf", "Ant"),
        ("+", "-", "-"),
    ],
)
def test_categories_stay_text(read, cells):
    assert tuple(read(column(*cells)).cells["x"]) == cells


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (column(1, 2, "secret"), "row 4, column 'x'.*reading.missing.*reading.categorical"),
        (column(*range(11), *["secret"] * 30), "row 13.*text among numbers"),
        (column(0, "?", "?"), "row 3.*text among numbers"),
        (column(1, "inf"), "row 3.*infinite"),
        (column("1e999"), "infinite"),
        (column("1,234", "12"), "row 2.*ambiguous"),
        (column("1,23,4.5"), "unit"),
        (column("250.000", "12", separator=";"), "ambiguous"),
        (column("1,5", "1.234"), "row 3.*ambiguous"),
        (column("1,5", "2.5"), "mixes decimal"),
        *[(column(cell), "unit") for cell in ("12%", "5 mg", "5mg", "$3", "120/80")],
        *[(column(cell), "date") for cell in ("2020-02-31", "31/1/20", "2020-03", "12:30")],
        ("", "empty"),
        ("\ufeff \n", "empty"),
        ("secret,age\n1,2\n", "no 'id' column"),
        ("id,x\nsecret,1\nb,2\n secret,3\n", "row 4.*also in row 2"),
        ("id,x\na,1\n,2\n", "row 3.*id is empty"),
        ("id,x\na,u\nid,x\n", "row 3.*repeats the header"),
        ("id,x\na,1\nTotal,1\n", "row 3.*summary"),
        (column(1, "#DIV/0!"), "row 3.*text among numbers"),
        ("id,Age,age\n", "columns 2 and 3"),
        ("id,,x\na,,1\nb,secret,1\n", "row 3: column 2 has a value but no name"),
        ("id,x,\na,1,2\n", "column 3 has a value but no name"),
        ("id,x\na,1\nb,1,5\n", "row 3:.*has 3"),
        ("id,x,y\na,1,2\nb,1,5,\n", "row 3:.*has 4"),
        ("id,x,y\na,1,2\nb,1\n", "row 3:.*has 2"),
        ('id,x\na,1\nb,"secret\nc,2\n', "row 3: a quote"),
        ('id,"x\na,1\n', "row 1: a quote"),
        (CLEAN.encode("cp1252"), "reading.encoding=cp1252"),
        ("id,x\n".encode("utf-16-le"), "reading.encoding=utf-16"),
        (b"PK\x03\x04\x00", "Excel"),
        (bytes(range(256)), "binary"),
    ],
)
def test_refusals_name_the_file_and_cause_but_no_value(read, content, message):
    with pytest.raises(DataError) as caught:
        read(content)
    _, name, rest = str(caught.value).partition("données [1]*.csv")
    assert name
    assert "secret" not in rest
    assert pl.Series([rest]).str.contains(message).item(), rest


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_encoding_setting(read, encoding):
    assert read(CLEAN.encode(encoding), Reading(encoding=encoding)).cells["sex"][1] == "féminin"


def test_unknown_encoding(read):
    with pytest.raises(SettingsError, match="not a text encoding"):
        read(CLEAN, Reading(encoding="western"))


@pytest.mark.parametrize("name", ["absent.csv", "."])
def test_unreadable_file(tmp_path: Path, name):
    with pytest.raises(DataError, match="cannot be read"):
        read_table(tmp_path / name, DEFAULT)


def test_header_longer_than_the_longest_cell_allowed(read):
    names = [f"gene_{index}_{'x' * 100}" for index in range(1500)]
    table = read(";".join(["id", *names]) + "\na" + ";1,5" * len(names))
    assert table.cells.row(0) == (1.5,) * len(names)
