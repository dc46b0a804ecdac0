"""Formatting of numbers and user text for plots, reports and the command."""

import math
import re

from lambdafair._utils.messages import Term

POS_LABEL_EQUALS = Term("pos_label=", "--favourable ")


def escape_control_characters(text: str) -> str:
    """Escape control characters, so that no terminal or renderer interprets them."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ufffe\uffff]", lambda match: ascii(match[0])[1:-1], text)


def format_rounded_down(fraction: float, decimals: int) -> float:
    """Round `fraction` down, so that it never appears to reach 1 or a target that it misses."""
    factor: int = 10**decimals
    # The tolerance prevents 0.29, whose float is slightly smaller, from becoming 0.2899.
    return min(math.floor(fraction * factor + 1e-9), factor - (fraction < 1)) / factor


def format_percent(fraction: float, decimals: int = 2) -> str:
    """`fraction` as a percentage, rounded down."""
    return (
        "undefined"
        if math.isnan(fraction)
        else f"{format_rounded_down(fraction, decimals + 2):.{decimals}%}"
    )


def format_percent_up(fraction: float, decimals: int = 2) -> str:
    """`fraction` as a percentage, rounded up, so that a rate of violations is never understated."""
    return f"{1 - format_rounded_down(1 - fraction, decimals + 2):.{decimals}%}"


def format_number(value: float) -> str:
    """`value` with four significant digits, or all its integer digits if there are more."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def format_value(value: object) -> str:
    """One value of a user's table, in full."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    return str(value)
