"""The constants of the capped link, for the exports."""

import math
from typing import NamedTuple


class Knee(NamedTuple):
    """Where the link's linear part ends; mirrors `Knee` in the model crate."""

    # The absolute margin there.
    margin: float
    # The absolute margin less the absolute log-odds, anywhere in the tails.
    tail_offset: float


def compute_knee(slope: float) -> Knee:
    width = math.sqrt(1 - 4 * slope)
    margin = width / (2 * slope)
    return Knee(margin, margin - math.log((1 + width) / (2 * slope) - 1))
