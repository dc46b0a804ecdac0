"""A summary of paragraphs and tables, rendered as text or HTML."""

import html
import json
import textwrap
from dataclasses import dataclass
from typing import Any

import pandas as pd

_WIDTH = 100


@dataclass(frozen=True)
class TextReport:
    """A headline, then paragraphs and tables."""

    headline: str
    parts: list[str | pd.DataFrame]

    def text(self) -> str:
        blocks = [
            textwrap.fill(part, _WIDTH) if isinstance(part, str) else _format_table(part)
            for part in self.parts
        ]
        return "\n".join([self.headline, *blocks])

    def html(self) -> str:
        blocks = [
            f"<p>{html.escape(part)}</p>"
            if isinstance(part, str)
            else part.to_html(index=False, escape=True, border=0)
            for part in self.parts
        ]
        return f"<div><p><strong>{html.escape(self.headline)}</strong></p>{''.join(blocks)}</div>"


def as_json_values(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become None and "inf"."""
    return json.loads(json.dumps(value), parse_constant={"Infinity": "inf"}.get)


def _format_table(table: pd.DataFrame) -> str:
    # Control characters in a name would be interpreted by the terminal.
    rows = [[repr(str(cell))[1:-1] for cell in row] for row in [table.columns, *table.to_numpy()]]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  " + "  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows
    )
