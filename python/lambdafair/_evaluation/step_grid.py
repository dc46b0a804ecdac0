"""The round numbers between which a probe measures ratios."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class StepGrid:
    """The multiples of `width`, so that rows which meet one cliff report one location."""

    width: float
    decimal_places: int

    @classmethod
    def from_limit(cls, limit: float, is_whole: bool) -> StepGrid:
        """The width is the largest of 1, 2 or 5 times a power of ten up to `limit`."""
        limit = max(limit, 1.0) if is_whole else limit
        power = math.floor(math.log10(limit))
        leading = max((digit for digit in (2, 5) if digit * 10.0**power <= limit), default=1)
        return cls(leading * 10.0**power, max(0, -power))

    def get_values(self, indices: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.round(indices * self.width, self.decimal_places)
