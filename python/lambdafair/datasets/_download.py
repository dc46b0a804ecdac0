"""Find, download and check the data files of the loaders."""

import io
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.request import urlopen

import pandas as pd

from lambdafair._utils.atomic_write import atomic_write

_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class DataFile:
    """A published table. Mirrors differ in their bytes, so it is validated by shape and columns."""

    url: str
    shape: tuple[int, int]
    target: str
    numeric: tuple[str, ...]
    text: tuple[str, ...] = ()
    #: The column names, for a file without a header.
    names: tuple[str, ...] | None = None
    csv_options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    def parse(self, content: bytes) -> pd.DataFrame:
        """The table in `content`, or a ValueError that says how it differs from this file."""
        header = None if self.names else 0
        table = pd.read_csv(io.BytesIO(content), header=header, **self.csv_options)
        if table.shape != self.shape:
            raise ValueError(f"its rows and columns number {table.shape}, not {self.shape}")
        if self.names:
            table.columns = list(self.names)
        for column in (self.target, *self.numeric, *self.text):
            if column not in table:
                raise ValueError(f"it has no column {column!r}")
        for column in self.numeric:
            if not pd.api.types.is_numeric_dtype(table[column]):
                raise ValueError(f"its column {column!r} does not hold numbers")
        if table[self.target].isna().any():
            raise ValueError(f"its column {self.target!r} has missing values")
        return table


def read_data_file(file: DataFile) -> pd.DataFrame:
    """Read `file` from LAMBDAFAIR_DATA if set, or else from the cache, downloading if needed."""
    directory = os.environ.get("LAMBDAFAIR_DATA")
    path = (Path(directory).expanduser() if directory else _get_cache_directory()) / file.name
    instructions = f"Download {file.url} and save it as {path}"
    if path.exists():
        try:
            return file.parse(path.read_bytes())
        except ValueError as error:
            raise ValueError(f"{path} is not the expected file: {error}. {instructions}") from error
    if directory:
        raise FileNotFoundError(f"LAMBDAFAIR_DATA is set, and holds no {file.name}. {instructions}")

    try:
        with urlopen(file.url, timeout=_TIMEOUT_SECONDS) as response:
            content = response.read()
        table = file.parse(content)
    except (OSError, HTTPException, ValueError) as error:
        if isinstance(error, HTTPError):
            error.close()  # It holds the connection.
        raise OSError(f"Could not fetch {file.name}: {error}. {instructions}") from error
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as temporary_path:
        temporary_path.write_bytes(content)
    return table


def _get_cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lambdafair"
