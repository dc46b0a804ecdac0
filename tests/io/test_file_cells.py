"""How a file's cells are read as numbers, and how they are written back."""

import csv
import datetime
import uuid

import openpyxl
import pyarrow as pa
import pyarrow.parquet
import pytest
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH

from lambdafair._io import ReadOptions, read_table, write_table
from lambdafair.exceptions import ColumnError


def read_columns(directory, columns, separator=",", used=None, **settings):
    with (path := directory / "input.csv").open("w", newline="", encoding="utf-8") as file:
        rows = zip(*columns.values(), range(10), strict=False)
        csv.writer(file, delimiter=separator).writerows([[*columns, "row"], *rows])
    return read_table(path, ReadOptions(used or list(columns), read_all_columns=True, **settings))


def read_output(path, index):
    if path.suffix == ".parquet":
        return pyarrow.parquet.read_table(path).column(index).to_pylist()
    if path.suffix == ".xlsx":
        return [row[index] for row in openpyxl.load_workbook(path).active.values][1:]
    with path.open(newline="", encoding="utf-8") as file:
        return [row[index] for row in csv.reader(file)][1:]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["13.50%", " 7%", "-0.07 %", ""], [0.135, 0.07, -0.0007, None]),
        (["13,5 %", "7 %"], [0.135, 0.07]),
        (["$1,200.50", "-$3", "$-4", "($5)"], [1200.5, -3, -4, -5]),
        (["$79,965", "($61,200)", "$950"], [79_965, -61_200, 950]),
        (["£1,200", "£3"], [1200, 3]),
        (["1.200,50\xa0€", "3 €"], [1200.5, 3]),
        (["R$ 100,00", "R$ 7,50"], [100, 7.5]),
        (["CHF 1'200", "CHF 3"], [1200, 3]),
        (["Exempt", "exempt", "-9", "5%"], [None, None, None, 0.05]),
        (["5%", "flat", "tiered"], ["5%", "flat", "tiered"]),
        (["5%", "n/a", "n/a"], ["5e-2", "n/a", "n/a"]),
        (["$5", "€5"], ["$5", "€5"]),
        (["5%", "0.05"], ["5%", "0.05"]),
        (["5%", "5%", "1.2.3%"], ["5e-2", "5e-2", "1.2.3%"]),
    ],
)
def test_read_table_one_unit_gives_numbers(tmp_path, cells, expected):
    data = read_columns(tmp_path, {"a": cells}, missing_values={"a": ["Exempt", "-9"]})[1]
    assert data["a"].to_pylist() == expected


@pytest.mark.parametrize(
    ("cells", "separator", "scales"),
    [
        (["79.965", "61.200"], "\t", {}),
        (["79.965", "61.200"], "|", {}),
        (["79.965 €", "61.200 €"], ";", {}),
        (["950", "61.200"], ",", {}),
        (["79.965", "61.200"], ",", {"a": 20_000}),
    ],
)
def test_read_table_ambiguous_points_raise(tmp_path, cells, separator, scales):
    with pytest.raises(ColumnError, match="two ways"):
        read_columns(tmp_path, {"a": cells}, separator, scales=scales)
    data = read_columns(tmp_path, {"a": cells}, separator, scales=scales, decimal=",")[1]
    assert data["a"][1].as_py() == 61_200


@pytest.mark.parametrize(("separator", "other"), [(",", "x"), ("\t", "0.5")])
def test_read_table_rates_with_three_decimals_are_accepted(tmp_path, separator, other):
    columns = {"a": ["3.125", "4.250"], "b": [other, other]}
    assert read_columns(tmp_path, columns, separator, ["a"])[1]["a"].to_pylist() == [3.125, 4.25]


def test_read_table_workbook_numbers_ignore_the_decimal_mark_of_text(tmp_path):
    book = openpyxl.Workbook()
    for cell in ["a", 1.234, "0,5", 2.5]:
        book.active.append([cell])
    book.save(tmp_path / "input.xlsx")
    data = read_table(tmp_path / "input.xlsx", ReadOptions(["a"]))[1]
    assert data["a"].to_pylist() == [1.234, 0.5, 2.5]


def test_read_table_one_error_names_every_invalid_column(tmp_path):
    columns = {"a": ["1,200", "3", "4"], "b": ["1", "2", "x"], "c": ["own", "own.", "own"]}
    with pytest.raises(ColumnError) as error:
        read_columns(tmp_path, columns)
    assert [issue.column for issue in error.value.issues] == ["a", "b", "c"]


@pytest.mark.parametrize(("other", "expected"), [("x", "0.5"), ("1,25", "0,5")])
def test_write_table_decimal_comma_requires_evidence(tmp_path, other, expected):
    table = read_columns(tmp_path, {"a": ["1"], "b": [other]}, ";", ["a"])[0]
    write_table(table.with_columns({"new": [0.5]}), tmp_path / "output.csv")
    assert (tmp_path / "output.csv").read_text().split(";")[-1].strip() == expected


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".xlsx"])
@pytest.mark.parametrize(
    "cells",
    [
        ["250.10", "250.1"],
        ["250.10", "401.90"],
        ["250.0", "250"],
        ["007", "7"],
        ["-0", "0"],
        ["0.12345678901234567891", "0.5"],
        ["0.30000000000000004", "0.5"],
        ["9007199254740993", "1"],
        ["1e-400", "1e5"],
    ],
)
def test_write_table_text_cells_keep_their_text(tmp_path, cells, suffix):
    table = read_columns(tmp_path, {"a": ["1", "2"], "b": cells}, used=["a"])[0]
    write_table(table, path := tmp_path / f"output{suffix}")
    assert list(map(str, read_output(path, 1))) == cells


@pytest.mark.parametrize("suffix", [".parquet", ".xlsx"])
def test_write_table_quantities_become_numbers(tmp_path, suffix):
    table = read_columns(tmp_path, {"a": ["1.50", "2.00"], "b": ["5.0", "0.25"]}, used=["a"])[0]
    write_table(table, path := tmp_path / f"output{suffix}")
    assert read_output(path, 0) + read_output(path, 1) == [1.5, 2, 5, 0.25]


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pa.array([b"\xff\x00"]), "0xff00"),
        (pa.array([b"abc"]), "abc"),
        (pa.array([datetime.date(1899, 12, 31)]), "1899-12-31"),
        (pa.array([datetime.datetime(1850, 1, 2, 3)]), "1850-01-02 03:00:00"),
        (pa.array([0], pa.timestamp("s", "+02:00")), "1970-01-01 02:00:00"),
        (pa.array([10**18 + 1], pa.timestamp("ns")), "2001-09-09 01:46:40.000000001"),
        (pa.array([uuid.UUID(int=1).bytes], pa.uuid()), str(uuid.UUID(int=1))),
        (pa.array([2**64 - 1], pa.uint64()), str(2**64 - 1)),
        (pa.array([0.1 + 0.2]), "0.30000000000000004"),
    ],
)
def test_write_table_parquet_cells_are_lossless(tmp_path, column, expected, suffix):
    pyarrow.parquet.write_table(pa.table({"a": [1], "b": column}), tmp_path / "input.parquet")
    table = read_table(tmp_path / "input.parquet", ReadOptions(["a"], read_all_columns=True))[0]
    write_table(table, path := tmp_path / f"output{suffix}")
    assert str(read_output(path, 1)[0]).startswith(expected)


@pytest.mark.parametrize("epoch", [WINDOWS_EPOCH, MAC_EPOCH])
def test_read_table_workbook_dates_before_1900_are_kept(tmp_path, epoch):
    cells = [datetime.date(1850, 1, 2), datetime.datetime(1899, 6, 1, 9, 30), datetime.time(0, 30)]
    book = openpyxl.Workbook()
    book.epoch = epoch
    for cell in ["b", *cells]:
        book.active.append(["a" if cell == "b" else 1, cell])
    book.save(tmp_path / "input.xlsx")
    assert read_table(tmp_path / "input.xlsx", ReadOptions(["a"]))[0].columns[1] == cells


@pytest.mark.parametrize(("cell", "other"), [("1,200 $", "x"), ("€1,200", "x"), ("$1,200", "0,5")])
def test_read_table_ambiguous_amount_is_quoted_with_its_unit(tmp_path, cell, other):
    with pytest.raises(ColumnError, match="two ways") as error:
        read_columns(tmp_path, {"a": [cell], "b": [other]}, ";", ["a"])
    assert repr(cell) in str(error.value)


def test_read_table_percentages_must_match_model_scale(tmp_path):
    columns = {"a": ["79%", "n/a", "61%"]}
    with pytest.raises(ColumnError, match=r"holds percentages.*20,000"):
        read_columns(tmp_path, columns, scales={"a": 20_000})
    assert read_columns(tmp_path, columns, scales={"a": 0.8})[1].num_rows == 3
