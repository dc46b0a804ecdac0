"""Parameter validation."""

import difflib
import math
from collections.abc import Iterable
from numbers import Integral, Real

from lambdafair._utils.messages import Term, compose_message


def check_number(name: str | Term, value: object, low: float, high: float = math.inf) -> float:
    """Return `value` if it is a finite number from `low` to `high`."""
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        if math.isfinite(number) and low <= number <= high:
            return number
    bounds = f"of at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
    raise ValueError(compose_message(t"{name} must be a number {bounds}, not {value!r}"))


def check_cutoff(name: str | Term, value: object) -> float | None:
    """Return `value` if it is None, or a score that differs from 0 and 1 by more than rounding."""
    return None if value is None else check_number(name, value, 1e-6, 1 - 1e-6)


def check_integer(name: str | Term, value: object, low: int, high: int = 2**31) -> int:
    """Return `value` if it is an integer from `low` to `high`."""
    if isinstance(value, Integral) and not isinstance(value, bool) and low <= int(value) <= high:
        return int(value)
    raise ValueError(
        compose_message(t"{name} must be an integer from {low:,} to {high:,}, not {value!r}")
    )


def suggest_closest_name(name: str, candidates: Iterable[str]) -> str:
    """A sentence that suggests the closest of `candidates` to `name`."""
    by_key = {other.casefold(): other for other in candidates}
    nearest = difflib.get_close_matches(name.casefold(), by_key, n=1, cutoff=0)
    return f" The nearest name is {by_key[nearest[0]]!r}." if nearest else ""
