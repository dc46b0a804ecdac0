"""Which rows of a file are records: footers, units, merged cells and stray cells."""

import csv
import io
import struct
import zipfile

import numpy as np
import openpyxl
import pytest
import python_calamine
import xlsxwriter

from lambdafair._io import ReadOptions, read_table
from lambdafair._io.sparse_sheets import compact_workbook

HEADER = ["id", "income", "housing", "rating", "phone"]
FEATURES = ["income", "housing"]
ID_FORMATS = {"number": int, "code": "L-{:04d}".format, "name": lambda n: f"Ann {chr(65 + n)}ox"}
FILE_FORMATS = ["padded", "unpadded", "workbook"]


def make_rows(id_format, row_count=12):
    rng = np.random.default_rng(row_count)
    return [
        [ID_FORMATS[id_format](row), int(income), ["rent", "own"][row % 2], "good", "555 0100"]
        for row, income in enumerate(rng.integers(20_000, 90_000, row_count))
    ]


def read_rows(directory, rows, form="padded", header=HEADER, **settings):
    if form == "workbook":
        book, path = openpyxl.Workbook(), directory / "input.xlsx"
        for row in [header, *rows]:
            book.active.append(row)
        book.save(path)
    else:
        width = len(header) if form == "padded" else 0
        with (path := directory / "input.csv").open("w", newline="") as file:
            csv.writer(file).writerows(
                [*row, *[""] * (width - len(row))] for row in [header, *rows]
            )
    return read_table(path, ReadOptions(FEATURES, **settings))


FOOTERS = {
    "notes": lambda _: [[], ["Lent under plan 1: 1234"], ["Lent under plan 2: 0"]],
    "attached note": lambda _: [["Source: loan book"]],
    "footnote": lambda _: [["* provisional"]],
    "sentence": lambda _: [[], ["All figures are provisional"]],
    "label and value": lambda incomes: [[], ["Rows exported:", len(incomes)]],
    "total": lambda incomes: [["Total", sum(incomes)]],
    "sum without a label": lambda incomes: [[None, sum(incomes)]],
    "total with a category": lambda incomes: [["Total own", sum(incomes), "own"]],
    "standard deviation": lambda incomes: [["Std dev", round(np.std(incomes, ddof=1), 1)]],
    "total and unverified statistics": lambda incomes: [["Total", sum(incomes)], ["Max", 7]],
    "statistics and a note": lambda incomes: [
        ["Grand total", sum(incomes)],
        ["Average", round(np.mean(incomes))],
        [],
        ["Exported: 2024-03-01"],
    ],
}


@pytest.mark.parametrize("form", FILE_FORMATS)
@pytest.mark.parametrize("id_format", ID_FORMATS)
@pytest.mark.parametrize("footer", FOOTERS)
def test_read_table_footer_is_excluded_with_note(tmp_path, footer, id_format, form):
    rows = make_rows(id_format)
    incomes = [row[1] for row in rows]
    table, data = read_rows(tmp_path, rows + FOOTERS[footer](incomes), form)
    assert data["income"].to_pylist() == incomes
    assert "notes or totals" in table.notes[0]


@pytest.mark.parametrize("row_count", [2, 3, 300])
def test_read_table_total_of_any_row_count_is_excluded(tmp_path, row_count):
    rows = make_rows("code", row_count)
    total = ["Total", sum(row[1] for row in rows)]
    assert read_rows(tmp_path, [*rows, total])[1].num_rows == row_count


@pytest.mark.parametrize("form", ["padded", "workbook"])
@pytest.mark.parametrize("id_format", ID_FORMATS)
def test_read_table_last_record_with_missing_cells_is_kept(tmp_path, id_format, form):
    *rows, last = make_rows(id_format)
    last[2:4] = "boat", "average"
    for mask in range(16):
        cells = [last[0], *(cell if mask >> bit & 1 else None for bit, cell in enumerate(last[1:]))]
        table, data = read_rows(tmp_path, [*rows, cells], form)
        assert (data.num_rows, table.notes) == (len(rows) + 1, []), cells


@pytest.mark.parametrize("label", ["average", "Total Oil", "Mean Machine Ltd"])
def test_read_table_record_named_like_a_statistic_is_kept(tmp_path, label):
    assert read_rows(tmp_path, [*make_rows("name"), [label, 42_000]])[1].num_rows == 13


def test_read_table_small_number_equal_to_the_mean_is_kept(tmp_path):
    rows = [["Ann Fox", 30], ["Bo Li", 40], ["Cy Max", 35]]
    assert read_rows(tmp_path, rows)[1].num_rows == 3


def test_read_table_record_after_an_empty_row_is_kept(tmp_path):
    assert read_rows(tmp_path, [*make_rows("name"), [], ["Bo Li", 42_000]])[1].num_rows == 13


@pytest.mark.parametrize("first", [["n/a", "n/a"], ["unknown", "Exempt"]])
def test_read_table_first_record_without_digits_is_kept(tmp_path, first):
    assert read_rows(tmp_path, [first, *make_rows("number")])[1].num_rows == 13


@pytest.mark.parametrize(
    ("last", "form", "message"),
    [
        ([["Jo van der Berg"]], "padded", "could be a record, a note or a total"),
        ([["Total", 17]], "padded", "could be a record, a note or a total"),
        ([["Bo Li", 42_000, "rent"]], "unpadded", "row 14 has 3 cells"),
        ([["Subtotal", 17], *make_rows("name")], "padded", "is a subtotal"),
        ([["A note: in the middle"], *make_rows("name")], "unpadded", "row 14 has 1 cells"),
    ],
)
def test_read_table_ambiguous_row_raises(tmp_path, last, form, message):
    with pytest.raises(ValueError, match=message):
        read_rows(tmp_path, make_rows("name") + last, form)


def test_read_table_merged_cells_fill_records_but_not_titles_or_notes(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "input.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.merge_range("B2:D2", "Loans")
        sheet.merge_range("B3:B4", "income")
        sheet.merge_range("C3:C4", "housing")
        sheet.write_column("D3", ["Contact", "city"])
        sheet.write_column("B5", [1, 2, 3, 4])
        sheet.merge_range("C5:C7", "rent")
        sheet.merge_range("C8:D8", "abroad")
        sheet.merge_range("B10:D11", "Source: loan book")
    table, data = read_table(path, ReadOptions(FEATURES))
    assert data.to_pydict() == {"income": [1, 2, 3, 4], "housing": ["rent"] * 3 + ["abroad"]}
    assert table.names == ["income", "housing", "city"]


@pytest.mark.parametrize("stray", ["AZ1048576", "XFD1048576", "H900000"])
def test_read_table_stray_cell_in_xlsx_is_compacted(tmp_path, stray):
    with xlsxwriter.Workbook(path := tmp_path / "input.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row("A1", FEATURES)
        sheet.write_column("A2", [1, 2])
        sheet.merge_range("B2:B3", 'r="B9"')
        sheet.write(stray, "x")
    with path.open("rb") as file:
        compacted = io.BytesIO(compact_workbook(file).getvalue())
    sheet = python_calamine.load_workbook(compacted).get_sheet_by_index(0, load_merged_cells=False)
    assert (sheet.height, sheet.width) == (5, 4)
    table, data = read_table(path, ReadOptions(FEATURES))
    assert data.to_pydict() == {"income": [1, 2], "housing": ['r="B9"'] * 2}
    assert (table.names, table.notes) == (FEATURES, ["cells outside the table are left out: 1"])


@pytest.mark.parametrize("id_format", ["number", "code"])
def test_read_table_unknown_label_below_total_is_excluded(tmp_path, id_format):
    rows = make_rows(id_format)
    footer = [["Total", sum(row[1] for row in rows)], ["Approved", 12]]
    assert read_rows(tmp_path, rows + footer)[1].num_rows == len(rows)


@pytest.mark.parametrize("last", [["Approved", 12], ["Bo Li", 42_000, "own", "good", "555 0100"]])
def test_read_table_possible_record_below_total_raises(tmp_path, last):
    rows = make_rows("name")
    with pytest.raises(ValueError, match="follows the summary row 'Total'"):
        read_rows(tmp_path, [*rows, ["Total", sum(row[1] for row in rows)], last])


def test_read_table_record_equal_to_mean_is_never_dropped(tmp_path):
    mean = round(np.mean([row[1] for row in make_rows("name")]))
    for name in ["Max Power", "Max"]:
        assert read_rows(tmp_path, [*make_rows("name"), [name, mean]])[1].num_rows == 13
    for id_format, name in [("number", "TEMP"), ("name", "Mean Machine")]:
        with pytest.raises(ValueError, match="could be a record"):
            read_rows(tmp_path, [*make_rows(id_format), [name, mean]])


def write_ods(path, rows):
    """In `rows` and in each row, an integer is the length of a run of empty rows or cells."""

    def format_cell(cell):
        if isinstance(cell, int):
            return f'<table:table-cell table:number-columns-repeated="{cell}"/>'
        return f'<table:table-cell office:value-type="string" office:string-value="{cell}"/>'

    def format_row(row):
        count, cells = (row, [1024]) if isinstance(row, int) else (1, row)
        content = "".join(map(format_cell, cells))
        return f'<table:table-row table:number-rows-repeated="{count}">{content}</table:table-row>'

    table = f'<table:table table:name="s">{"".join(map(format_row, rows))}</table:table>'
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", f"<office:spreadsheet>{table}</office:spreadsheet>")


def write_xlsb(path, rows):
    """`rows` maps row indices to mappings from column indices to text."""

    def encode_record(record_type, payload=b""):
        varint = [record_type] if record_type < 128 else [record_type & 127 | 128, record_type >> 7]
        return bytes([*varint, len(payload)]) + payload

    def encode_text(text):
        return struct.pack("<I", len(text)) + text.encode("utf-16-le")

    dimension = struct.pack("<4I", 0, max(rows), 0, max(map(max, rows.values())))
    sheet = encode_record(129) + encode_record(148, dimension) + encode_record(145)
    for row, cells in rows.items():
        sheet += encode_record(0, struct.pack("<I13x", row))
        for column, text in cells.items():
            sheet += encode_record(6, struct.pack("<I4x", column) + encode_text(text))
    book = encode_record(156, struct.pack("<2I", 0, 1) + encode_text("rId1") + encode_text("s"))
    relationship = '<Relationships><Relationship Id="rId1" Type="{}" Target="{}"/></Relationships>'
    prefix = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    with zipfile.ZipFile(path, "w") as archive:
        for name, kind, target in [
            ("_rels/.rels", "officeDocument", "xl/workbook.bin"),
            ("xl/_rels/workbook.bin.rels", "worksheet", "worksheets/sheet1.bin"),
        ]:
            archive.writestr(name, relationship.format(f"{prefix}/{kind}", target))
        archive.writestr("xl/workbook.bin", book + encode_record(144) + encode_record(132))
        archive.writestr(
            "xl/worksheets/sheet1.bin", sheet + encode_record(146) + encode_record(130)
        )


@pytest.mark.parametrize("suffix", [".ods", ".xlsb"])
def test_read_table_stray_cell_in_ods_or_xlsb_is_compacted(tmp_path, suffix):
    path = tmp_path / f"input{suffix}"
    if suffix == ".ods":
        header = ["income", "a", "b", "c", "housing"]
        write_ods(path, [header, ["1", 3, "own"], 1_048_000, [51, "x"]])
    else:
        rows = {0: {0: "income", 4: "housing"}, 1: {0: "1", 4: "own"}, 1_048_575: {51: "x"}}
        write_xlsb(path, rows)
    with path.open("rb") as file:
        compacted = io.BytesIO(compact_workbook(file).getvalue())
    sheet = python_calamine.load_workbook(compacted).get_sheet_by_index(0, load_merged_cells=False)
    assert sheet.height <= 5
    table, data = read_table(path, ReadOptions(FEATURES))
    assert data.to_pydict() == {"income": [1], "housing": ["own"]}
    assert table.notes == ["cells outside the table are left out: 1"]


def test_read_table_oversized_ods_extent_raises(tmp_path):
    write_ods(path := tmp_path / "input.ods", [FEATURES, *[["1", "own"]] * 200, [16_000, "x"]])
    with pytest.raises(ValueError, match="too scattered"):
        read_table(path, ReadOptions(FEATURES))
