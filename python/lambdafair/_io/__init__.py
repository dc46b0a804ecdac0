"""Readers and writers for CSV, Parquet and Excel files."""

from lambdafair._utils.optional_dependencies import import_extra

import_extra("pyarrow", extra="files", purpose="Reading a file")

from lambdafair._io.formats import check_writable, read_table, write_table  # noqa: E402
from lambdafair._io.table import FileTable, ReadOptions  # noqa: E402

__all__ = ["FileTable", "ReadOptions", "check_writable", "read_table", "write_table"]
