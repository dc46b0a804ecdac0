"""Finds categories that differ only by Unicode form or a trailing period."""

import unicodedata

import pyarrow as pa
import pyarrow.compute as pc

from lambdafair._data.columns import encode_categories
from lambdafair.exceptions import ColumnIssue

# A column with more is free text or an identifier, which the feature checks reject.
_MAX_CATEGORIES = 10_000


def find_near_duplicates(name: str, text: pa.ChunkedArray) -> ColumnIssue | None:
    """Normalization keeps "rent" and "rent." distinct, which would separate similar rows."""
    raw_categories = pc.unique(text)
    if len(raw_categories) > _MAX_CATEGORIES:
        return None
    seen: dict[str, str] = {}
    for category in encode_categories(raw_categories.to_pylist(), name)[1]:
        first_variant = seen.setdefault(
            unicodedata.normalize("NFKC", category).lower().rstrip("."), category
        )
        if first_variant != category:
            message = (
                f"column {name!r} holds both {first_variant!r} and {category!r}. Use one "
                "spelling or, if they differ, name the column in --categorical"
            )
            return ColumnIssue(name, "near_duplicate_labels", message)
    return None
