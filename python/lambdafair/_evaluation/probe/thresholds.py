"""Whether the rates of a probe exceed what a minimum fairness allows."""

from lambdafair._evaluation.probe.result import Probe
from lambdafair._utils.formatting import format_percent, format_percent_up


def list_exceeded_limits(result: Probe, min_fairness: float) -> list[str]:
    """One sentence for each rate of `result` that is above 1 - `min_fairness`."""
    rates = {"have a violating neighbour one feature away": result.violation_rate} | {
        f"have a score that moves against --monotonic with {name!r}": rate
        for name, rate in result.monotonicity["reversal_rate"].items()
    }
    return [
        f"{format_probe_rate(result, rate).capitalize()} of the probed rows {finding}; the limit "
        f"is {format_percent(1 - min_fairness)}."
        for finding, rate in rates.items()
        if rate > 1 - min_fairness + 1e-12
    ]


def format_probe_rate(result: Probe, rate: float) -> str:
    """An exact rate is rounded up. A sampled rate is labelled as a lower bound."""
    if result.is_exact:
        return format_percent_up(rate)
    return f"at least {format_percent(rate)}" if rate else "none found"
