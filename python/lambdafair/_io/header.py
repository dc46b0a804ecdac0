"""Finds the header, as the row that holds the columns that the user named."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence

from lambdafair._utils.validation import suggest_closest_name
from lambdafair.exceptions import ColumnError, ColumnIssue

# Titles and export details may fill this many rows above the header.
MAX_HEADER_SEARCH_ROWS = 50


def normalize_name(name: str) -> str:
    """Map variants such as "Credit Score " and "credit_score" to one key."""
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


def find_best_header[T](
    candidates: Iterable[tuple[T, list[str]]], required_columns: Collection[str]
) -> T:
    """The location of the first (location, row) candidate with all `required_columns`."""
    keys = {normalize_name(name) for name in required_columns}
    rows = [(location, row) for location, row in candidates if any(map(str.strip, row))]
    if not rows:
        raise ValueError("the file is empty")

    def rank_row(row: list[str]) -> tuple[int, bool]:
        # A title of one cell may equal a column's name.
        return len(keys.intersection(map(normalize_name, row))), sum(map(bool, row)) > 1

    # Ties go to the first row. If no row has a required name, the widest supplies suggestions.
    location, header = max(rows, key=lambda row: rank_row(row[1]))
    present = set(map(normalize_name, header))
    if not keys & present:
        header = max((row for _, row in rows), key=lambda row: sum(map(bool, row)))
    if absent := [
        name for name in dict.fromkeys(required_columns) if normalize_name(name) not in present
    ]:
        other_names = [name for name in header if name and normalize_name(name) not in keys]
        raise ColumnError(
            [
                ColumnIssue(
                    name,
                    "absent",
                    f"there is no column {name!r}.{suggest_closest_name(name, other_names)}",
                )
                for name in absent
            ]
        )
    return location


def find_column_indices(
    header: Sequence[str], names: Iterable[str], columns: Sequence[object] = ()
) -> dict[str, int]:
    """The index in `header` of each of `names` that is present.

    An exact match has priority. A name may repeat only if its `columns` are equal, as after a join.
    """
    by_key: dict[str, list[int]] = {}
    for index, name in enumerate(header):
        by_key.setdefault(normalize_name(name), []).append(index)
    indices: dict[str, int] = {}
    for name in dict.fromkeys(names):
        candidates = by_key.get(normalize_name(name), [])
        matches = [index for index in candidates if header[index] == name] or candidates
        if any(not columns or columns[index] != columns[matches[0]] for index in matches[1:]):
            raise ValueError(f"more than one column is named {name!r}; rename or drop one")
        if matches and matches[0] in indices.values():
            raise ValueError(f"column {header[matches[0]]!r} is named in two spellings; use one")
        if matches:
            indices[name] = matches[0]
    return indices
