import csv
import datetime
import gzip
import io
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pyarrow.parquet
import pytest

from lambdafair._io import ReadOptions, read_table, write_table

HEADER = ["id", "income", "debt_ratio", "housing"]
ROWS = [
    ["007", "55000", "0.3", "rent"],
    ["12345678901234567890", "1200", "0.125", "own"],
    ["011", "", "0.52", "café"],
    ["012", "900", "0.41", ""],
    ["013", "31000", "0.2", "own"],
    ["014", "47500", "0.35", "rent"],
    ["015", "38000", "0.44", "rent"],
]
REQUIRED_COLUMNS = HEADER[1:]
EXPECTED = {
    "income": [55000, 1200, None, 900, 31000, 47500, 38000],
    "debt_ratio": [0.3, 0.125, 0.52, 0.41, 0.2, 0.35, 0.44],
    "housing": ["rent", "own", "café", None, "own", "rent", "rent"],
}


def format_csv(rows=ROWS, header=HEADER, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows([header, *rows])
    return text.getvalue()


def build_sheet(rows=ROWS):
    numbers = [[r[0], *(float(x) if x else None for x in r[1:3]), r[3] or None] for r in rows]
    return [HEADER, *numbers]


def format_numeric_cells(format_number):
    return [[r[0], *(format_number(float(x)) if x else "" for x in r[1:3]), r[3]] for r in ROWS]


def make_number_formatter(thousands, decimal_mark):
    return lambda x: f"{x:,g}".translate({ord(","): thousands, ord("."): decimal_mark})


@pytest.fixture
def read(tmp_path):
    def read(content, required_columns=REQUIRED_COLUMNS, **options):
        if isinstance(content, dict):
            path, book = tmp_path / "in.xlsx", openpyxl.Workbook()
            for name, rows in content.items():
                sheet = book.create_sheet(name)
                for row in rows:
                    sheet.append(row)
            book.save(path)
        elif isinstance(content, pa.Table):
            pyarrow.parquet.write_table(content, path := tmp_path / "in.parquet")
        else:
            path = tmp_path / "in.CSV"
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, ReadOptions(required_columns, **options))

    return read


FILE_VARIANTS = {
    "plain": format_csv(),
    "windows": "\ufeff" + format_csv(lineterminator="\r\n"),
    "old mac": format_csv(lineterminator="\r"),
    "mixed line ends": format_csv().replace("\n", "\r\n", 3),
    "no last line end": format_csv().rstrip(),
    "semicolons": format_csv(delimiter=";"),
    "tabs": format_csv(delimiter="\t"),
    "quoted": format_csv(quoting=csv.QUOTE_ALL),
    "title": 'Loans "Q3",,,\n,,,\n' + format_csv(),
    "export details": "# Exported: today\nsep=,\n" + format_csv(),
    "code fence": f"```csv\n{format_csv()}```\n",
    "empty rows": format_csv().replace("\n012", "\n\n  \n,,,\n012") + ",,,\n\n",
    "trailing separator": format_csv().replace("\n", ",\n"),
    "a column twice": format_csv([[*row, row[1]] for row in ROWS], [*HEADER, "income"]),
    "unnormalized header": format_csv(header=["ID", "Income ", "Debt Ratio", " HOUSING"]),
    "units": format_csv([["", "$", "-", ""], *ROWS]),
    "totals": format_csv([*ROWS, ["Total", "173600", "2.345", ""]]),
    "totals without a label": format_csv([*ROWS, ["", "173600", "2.345", ""]]),
    "thousands commas": format_csv(format_numeric_cells(make_number_formatter(",", "."))),
    "decimal commas": format_csv(
        format_numeric_cells(make_number_formatter("", ",")), delimiter=";"
    ),
    "thousands points": format_csv(
        format_numeric_cells(make_number_formatter(".", ",")), delimiter=";"
    ),
    "thousands spaces": format_csv(
        format_numeric_cells(make_number_formatter("\xa0", ",")), delimiter=";"
    ),
    "spaces around numbers": format_csv(format_numeric_cells(" {:g} ".format)),
    "workbook": {"loans": build_sheet()},
    "workbook of text": {"loans": [HEADER, *ROWS]},
    "workbook with notes": {"notes": [["income is yearly"]], "loans": build_sheet()},
    "workbook with margins": {
        "loans": [
            ["Loans"],
            [],
            *([None, *row] for row in build_sheet()),
            [],
            [None, "Sum", 173600],
        ]
    },
    "parquet": pa.table(EXPECTED),
}


@pytest.mark.parametrize("form", FILE_VARIANTS)
def test_read_table_file_variant_returns_expected_values(read, form):
    table, data = read(FILE_VARIANTS[form])
    assert data.to_pydict() == EXPECTED
    assert len(table.columns[0]) == len(ROWS)
    assert bool(table.notes) == (form.startswith(("units", "totals")) or "margins" in form)


@pytest.mark.parametrize("last", [["016", "", "", ""], ["Total Oil", "10", "0.1", "own"]])
def test_read_table_atypical_last_record_is_kept(read, last):
    assert read(format_csv([*ROWS, last]))[1].num_rows == len(ROWS) + 1


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_read_table_non_utf8_requires_encoding(read, encoding):
    with pytest.raises(ValueError, match="--encoding"):
        read(format_csv().encode(encoding))
    assert read(format_csv().encode(encoding), encoding=encoding)[1].to_pydict() == EXPECTED


@pytest.mark.parametrize(
    ("text", "decimal_mark"), [('a,b\n"1,200",x\n900,y\n', "."), ("a;b\n1.200;x\n900;y\n", ",")]
)
def test_read_table_ambiguous_number_requires_decimal_separator(read, text, decimal_mark):
    with pytest.raises(ValueError, match=r"'1.200' in column 'a' can be read in two ways"):
        read(text, ["a", "b"])
    assert read(text, ["a", "b"], decimal=decimal_mark)[1]["a"].to_pylist() == [1200, 900]


def test_read_table_late_decimal_separator_is_detected(read):
    integer_rows = "a;b\n" + "7;x\n" * 12_000
    assert read(f"{integer_rows}1.200;x\n0,5;x\n", ["a", "b"])[1]["a"][-2:].to_pylist() == [
        1200,
        0.5,
    ]
    with pytest.raises(ValueError, match="two ways"):
        read(f"{integer_rows}1,200;x\n", ["a", "b"])


def test_read_table_gzip_is_decompressed(tmp_path):
    (path := tmp_path / "in.csv.gz").write_bytes(gzip.compress(format_csv().encode()))
    assert read_table(path, ReadOptions(REQUIRED_COLUMNS))[1].to_pydict() == EXPECTED


def test_read_table_categorical_column_stays_text(read):
    data = read("code;x\n007;0,5\n7;1\n1.10;2\n", ["code", "x"], categorical_columns=["code"])[1]
    assert data.to_pydict() == {"code": ["007", "7", "1.10"], "x": [0.5, 1, 2]}


def test_read_table_uncomputed_formulas_add_note(read):
    table = read({"s": [["a", "b"], [1, "=A2"], [2, "=A3"]]}, ["a", "b"])[0]
    assert table.notes == ["column 'b' has no values"]


def test_read_table_error_cell_is_not_missing(read):
    data = read({"s": [["a"], [1.5], ["#DIV/0!"], [2]]}, ["a"])[1]
    assert data["a"].to_pylist() == ["1.5", "#DIV/0!", "2"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the file is empty"),
        (format_csv([]), "no rows below the header"),
        (
            format_csv().replace("income", "incme"),
            "no column 'income'. The nearest name is 'incme'",
        ),
        (
            format_csv(header=["income", *REQUIRED_COLUMNS]),
            "more than one column is named 'income'",
        ),
        (
            "Title\n" + format_csv([*ROWS[:2], ["1", "2"]]),
            "row 5 has 2 cells, but the header has 4",
        ),
        (format_csv([["1", "1,5", "0.5", "own"]]), "has a decimal point, but '1,5'"),
        (format_csv().replace("own", "Own.", 1), "holds both 'own' and 'Own.'"),
        (format_csv().replace("own", "ｏｗｎ", 1), "holds both 'own' and 'ｏｗｎ'"),
        (format_csv().replace("own", '"own', 1), "quote"),
        ({"May": build_sheet(), "June": build_sheet()}, "'May' and 'June' both hold these columns"),
    ],
)
def test_read_table_invalid_file_raises_with_cause(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_read_table_named_sheet_is_selected(read):
    book = {"May": build_sheet(ROWS[:2]), "June": build_sheet()}
    assert read(book, sheet="June")[1].to_pydict() == EXPECTED


@pytest.mark.parametrize("form", ["plain", "semicolons", "decimal commas", "trailing separator"])
def test_write_table_csv_round_trips(read, tmp_path, form):
    table = read(FILE_VARIANTS[form], read_all_columns=True)[0]
    write_table(table.with_columns({"new": [0.5] * len(ROWS)}), tmp_path / "out.csv")
    added = ["new"] + ["0,5" if form == "decimal commas" else "0.5"] * len(ROWS)
    lines = map(table.separator.join, zip(FILE_VARIANTS[form].splitlines(), added, strict=True))
    assert (tmp_path / "out.csv").read_text(encoding="utf-8").splitlines() == list(lines)


@pytest.mark.parametrize("source", ["plain", "thousands spaces", "workbook"])
@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".parquet"])
def test_write_table_any_format_preserves_ids_and_numbers(read, tmp_path, source, suffix):
    write_table(read(FILE_VARIANTS[source], read_all_columns=True)[0], tmp_path / f"out{suffix}")
    data = read_table(tmp_path / f"out{suffix}", ReadOptions(HEADER, categorical_columns=["id"]))[1]
    assert data.to_pydict() == {"id": [row[0] for row in ROWS], **EXPECTED}


def test_write_table_multiple_batches_preserve_order(read, tmp_path):
    text = "a\n" + "".join(f"{row}\n" for row in range(50_000))
    write_table(read(text, ["a"], read_all_columns=True)[0], tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == text


def test_write_table_workbook_preserves_cell_types(read, tmp_path):
    day = datetime.datetime(2024, 3, 17)
    rows = [("a", "b", "c"), (1, "x", day), (2.5, 7, day.replace(hour=9)), (3, True, None)]
    write_table(read({"s": rows}, ["a"], read_all_columns=True)[0], tmp_path / "out.xlsx")
    assert list(openpyxl.load_workbook(tmp_path / "out.xlsx").active.values) == rows


def test_write_table_parquet_types_are_preserved_or_exact_text(read, tmp_path):
    source = pa.table(
        {"a": [1.5], "id": [2**62 + 1], "price": [Decimal("1.10")], "tags": [["x", "y"]]}
    )
    table = read(source, ["a"], read_all_columns=True)[0]
    for suffix in (".parquet", ".xlsx", ".csv"):
        write_table(table, tmp_path / f"out{suffix}")
    assert pyarrow.parquet.read_table(tmp_path / "out.parquet") == source
    cells = list(openpyxl.load_workbook(tmp_path / "out.xlsx").active.values)[1]
    assert cells == (1.5, str(2**62 + 1), 1.1, "['x', 'y']")
    assert f'"{2**62 + 1}"' in (tmp_path / "out.csv").read_text().replace(",", '"')


def test_write_table_formulas_are_escaped(read, tmp_path):
    formulas = ["=1+1", "@SUM(A1)", "-2+3", " =A1", "+A1"]
    non_formulas = ["-5", "-", "+44 20 7946", "-1.5e-3", 'a "b",\nc', "a=b"]
    table = read(
        format_csv([[1, c] for c in formulas + non_formulas], ["a", "=b"]),
        ["a"],
        read_all_columns=True,
    )[0]
    assert write_table(table, tmp_path / "out.csv") == len(formulas) + 1
    with (tmp_path / "out.csv").open(newline="") as file:
        cells = [row[1] for row in csv.reader(file)]
    assert cells == ["'=b", *(f"'{cell}" for cell in formulas), *non_formulas]

    write_table(table, tmp_path / "out.xlsx")
    cells = openpyxl.load_workbook(tmp_path / "out.xlsx").active["B"]
    assert [cell.value for cell in cells] == ["=b", *formulas, *non_formulas]
    assert {cell.data_type for cell in cells} == {"s"}


def test_write_table_failure_preserves_existing_file(read, tmp_path):
    (old := tmp_path / "out.xlsx").write_text("old")
    with pytest.raises(ValueError, match="too long for Excel"):
        write_table(read(f"a,b\n1,{'x' * 40_000}\n", ["a"], read_all_columns=True)[0], old)
    assert old.read_text() == "old"
