"""What the exact and the sampled search both return."""

from dataclasses import dataclass

import pandas as pd

# A score distance or an excess up to this is a rounding error.
TOLERANCE = 1e-9
COUNT_COLUMNS = ["n_changed", "n_flips", "n_violations", "n_reversals"]
MAXIMUM_COLUMNS = ["max_ratio", "max_gap", "max_reversal"]
CLIFF_COLUMNS = ["column", "low", "high", "n_rows", "row", "distance", "gap"]


@dataclass(frozen=True)
class Findings:
    # `COUNT_COLUMNS` and `MAXIMUM_COLUMNS`, indexed by each column that was tested.
    features: pd.DataFrame
    cliffs: pd.DataFrame
    # Per row, the feature, value, distance and gap of the neighbour with the largest excess.
    worst: pd.DataFrame
    # The same for the largest change against a monotonic constraint; None without constraints.
    worst_reversals: pd.DataFrame | None
    untested: tuple[str, ...]
    cutoff: float | None
