"""Shortens long runs of empty rows and columns in a workbook's sheets.

calamine allocates the whole rectangle around a sheet's cells, so one stray cell at AZ1048576 would
take gigabytes.
"""

import io
import re
import struct
import zipfile
from collections.abc import Iterable, Iterator
from typing import BinaryIO

_WIDE_COLUMN = re.compile(rb""" r=["']([A-Z]{2,3})""")
_ROW_NUMBER = re.compile(rb""" r=["'][A-Z]*(\d+)""")
_REFERENCE = re.compile(rb"""(<(?:\w+:)?(?:c|row|mergeCell)\s(?:[^>]*?\s)?r(?:ef)?=["'])([^"']+)""")
_COORDINATE = re.compile(rb"[A-Z]+|\d+")
_ODS_ROW = re.compile(rb"<table:table-row(?=[\s/>])[^>]*?(?:/>|>.*?</table:table-row>)", re.S)
_ODS_ROW_REPEAT = re.compile(rb"""(number-rows-repeated=["'])(\d+)""")
_ODS_COLUMN_REPEAT = re.compile(rb"""number-columns-repeated=["'](\d+)""")
# Record types of [MS-XLSB]. Each record begins with 32-bit row indices, column indices or both.
_XLSB_ROW, _XLSB_CELLS, _XLSB_DIMENSION, _XLSB_MERGE = 0, range(2, 12), 148, 176
_XLSB_HEADER = re.compile(rb"([\x80-\xff]?[\0-\x7f])([\x80-\xff]{0,3}[\0-\x7f])")
_XLSB_BYTES_PER_CELL = 16
# A rectangle may always have this many cells, and this many more for each cell in the file.
_BASE_AREA, _AREA_PER_CELL = 1_000_000, 100


def compact_workbook(file: BinaryIO) -> BinaryIO:
    """`file`, or a copy in which a sparse sheet's runs of empty rows and columns are short."""
    if not zipfile.is_zipfile(file):
        return file
    with zipfile.ZipFile(file) as source:
        compacted = {}
        for name in source.namelist():
            for pattern, compact in _COMPACTORS.items():
                if re.search(pattern, name) and (content := compact(source.read(name))):
                    compacted[name] = content
        if not compacted:
            return file
        with zipfile.ZipFile(copy := io.BytesIO(), "w") as target:
            for name in source.namelist():
                target.writestr(name, compacted.get(name) or source.read(name))
    return copy


def _is_sparse(area: int, cell_count: int) -> bool:
    return area > _BASE_AREA + _AREA_PER_CELL * cell_count


def _check_density(area: int, cell_count: int) -> None:
    if _is_sparse(area, cell_count):
        raise ValueError("a sheet's cells are too scattered to be a table; delete the stray cells")


def _measure_xlsx(xml: bytes) -> tuple[int, int]:
    """The area of the sheet's bounding rectangle, and its cell count."""
    width = max(map(_parse_column, set(_WIDE_COLUMN.findall(xml))), default=26)
    # Rows are stored in ascending order.
    last_row = _ROW_NUMBER.match(xml, xml.rfind(b" r=", 0, xml.rfind(b"sheetData>")))
    height = int(last_row[1]) if last_row else 0
    return width * height, xml.count(b" r=")


def _compact_xlsx(xml: bytes) -> bytes | None:
    if not _is_sparse(*_measure_xlsx(xml)):
        return None
    used = {c for match in _REFERENCE.finditer(xml) for c in _COORDINATE.findall(match[2])}
    rows = _renumber(int(c) for c in used if c.isdigit())
    columns = _renumber(_parse_column(c) for c in used if c.isalpha())
    moved = {
        c: b"%d" % rows[int(c)] if c.isdigit() else _format_column(columns[_parse_column(c)])
        for c in used
    }
    xml = _REFERENCE.sub(lambda m: m[1] + _COORDINATE.sub(lambda c: moved[c[0]], m[2]), xml)
    _check_density(*_measure_xlsx(xml))
    return xml


def _compact_ods(xml: bytes) -> bytes:
    """Shorten only runs of rows: a shorter run of cells would shift values to other columns."""
    height = width = cell_count = 0

    def compact_row(match: re.Match[bytes]) -> bytes:
        nonlocal height, width, cell_count
        row = match[0]
        cells, has_value, _ = row.rpartition(b"value-type=")
        if not has_value:
            return _ODS_ROW_REPEAT.sub(lambda m: m[1] + b"%d" % min(int(m[2]), 2), row)
        height += 1
        width = max(width, sum(map(int, _ODS_COLUMN_REPEAT.findall(cells))))
        cell_count += cells.count(b"<table:table-cell")
        return row

    xml = _ODS_ROW.sub(compact_row, xml)
    _check_density(height * width, cell_count)
    return xml


def _compact_xlsb(content: bytes) -> bytes | None:
    row_offsets, column_offsets = [], []
    for record_type, offset in _iterate_xlsb_records(content):
        if record_type == _XLSB_DIMENSION:
            _, bottom, _, right = struct.unpack_from("<4I", content, offset)
            if not _is_sparse((bottom + 1) * (right + 1), len(content) // _XLSB_BYTES_PER_CELL):
                return None
        elif record_type == _XLSB_ROW:
            row_offsets.append(offset)
        elif record_type in _XLSB_CELLS:
            column_offsets.append(offset)
        elif record_type == _XLSB_MERGE:
            row_offsets += [offset, offset + 4]
            column_offsets += [offset + 8, offset + 12]
    compacted, area = bytearray(content), 1
    for offsets in (row_offsets, column_offsets):
        indices = [struct.unpack_from("<I", content, offset)[0] for offset in offsets]
        renumbered = _renumber(set(indices))
        area *= max(renumbered.values()) + 1
        for offset, index in zip(offsets, indices, strict=True):
            struct.pack_into("<I", compacted, offset, renumbered[index])
    _check_density(area, len(column_offsets))
    return bytes(compacted)


def _iterate_xlsb_records(content: bytes) -> Iterator[tuple[int, int]]:
    """Each record's type and payload offset. The type and size are base-128 varints."""
    offset = 0
    while header := _XLSB_HEADER.match(content, offset):
        record_type, size = (
            sum((byte & 127) << 7 * index for index, byte in enumerate(varint))
            for varint in header.groups()
        )
        if (offset := header.end() + size) <= len(content):
            yield record_type, header.end()


_COMPACTORS = {
    r"sheets/[^/]+\.xml$": _compact_xlsx,
    r"worksheets/(?!binaryIndex)[^/]+\.bin$": _compact_xlsb,
    r"^content\.xml$": _compact_ods,
}


def _renumber(numbers: Iterable[int]) -> dict[int, int]:
    renumbered, previous = {0: 0}, 0
    for number in sorted(numbers):
        renumbered[number] = renumbered[previous] + min(number - previous, 2)
        previous = number
    return renumbered


def _parse_column(letters: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters)))


def _format_column(number: int) -> bytes:
    quotient, remainder = divmod(number - 1, 26)
    return (_format_column(quotient) if quotient else b"") + bytes([65 + remainder])
