"""Recovers dates before 1900, whose negative serial numbers calamine reads as 00:00."""

import datetime
import io
import re
import zipfile
from typing import Any, BinaryIO

_STYLES, _WORKBOOK = "xl/styles.xml", "xl/workbook.xml"


def restore_early_dates(rows: list[list[Any]], source: BinaryIO, name: str, calamine: Any) -> None:
    """In `rows`, from the sheet `name`, replace each time whose serial number is negative."""
    if not any(datetime.time in map(type, row) for row in rows) or not zipfile.is_zipfile(source):
        return
    with zipfile.ZipFile(source) as archive:
        if not {_STYLES, _WORKBOOK} <= set(archive.namelist()):
            return
        is_1904 = re.search(rb"date1904=.(1|true)", archive.read(_WORKBOOK))
        # Without its styles, a workbook holds serial numbers in place of dates.
        with zipfile.ZipFile(unstyled := io.BytesIO(), "w") as target:
            for part in set(archive.namelist()) - {_STYLES}:
                target.writestr(part, archive.read(part))
    unstyled.seek(0)
    with calamine.load_workbook(unstyled) as book:
        serials = book.get_sheet_by_name(name, load_merged_cells=False).to_python()
    epoch = datetime.datetime(1904, 1, 1) if is_1904 else datetime.datetime(1899, 12, 30)
    for row, serial_row in zip(rows, serials, strict=True):
        for index, serial in enumerate(serial_row):
            if type(row[index]) is datetime.time and isinstance(serial, float) and serial < 0:
                timestamp = epoch + datetime.timedelta(milliseconds=round(serial * 86_400_000))
                row[index] = timestamp.date() if serial.is_integer() else timestamp
