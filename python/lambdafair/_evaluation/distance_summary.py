"""The distance metric of a result, as text and as JSON values."""

from typing import Any

import pandas as pd

from lambdafair._data.similarity import FrozenSimilarity, describe_output

_MAX_COLUMNS = 25
_DISTANCE_FROM = {
    "model": "the model's own, frozen at fit",
    "frozen": "frozen, as passed",
    "table": "set on this table",
}


def describe_distance(similarity: FrozenSimilarity, source: str) -> list[str | pd.DataFrame]:
    descriptions = list(similarity.describe().items())
    parts = [
        f"Distance ({_DISTANCE_FROM[source]}):",
        pd.DataFrame(descriptions[:_MAX_COLUMNS], columns=["column", "what it adds"]),
    ]
    if len(descriptions) > _MAX_COLUMNS:
        parts.append(f"... and {len(descriptions) - _MAX_COLUMNS:,} more, listed in `similarity`.")
    return [*parts, *describe_output(similarity)]


def distance_as_dict(similarity: FrozenSimilarity) -> dict[str, Any]:
    names = ("columns", "scales", "weights", "sources", "strictness", "output")
    return {name: getattr(similarity, name) for name in names}
