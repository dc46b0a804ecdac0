"""Formatting that the report and the command have in common."""

import pandas as pd

from lambdafair._evaluation.audit import Audit
from lambdafair._utils.formatting import format_value


def format_affected_rows(audit: Audit) -> pd.DataFrame:
    """Format the rows of the worst pairs: only the distance's and the protected columns."""
    rows = audit.worst_rows()
    rows = rows[[name for name in rows if name in (*audit.similarity.columns, *audit.protected)]]
    formatted = rows.astype(object).map(lambda value: "" if pd.isna(value) else format_value(value))
    formatted.insert(0, "row", rows.index.get_level_values("row"), allow_duplicates=True)
    return formatted
