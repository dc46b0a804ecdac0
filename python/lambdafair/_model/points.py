"""A scorecard's shape functions, as points."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from lambdafair import _core
from lambdafair._model.fitted_model import FittedModel
from lambdafair._utils.validation import check_number

BASE_FEATURE = "(base)"
MISSING_CATEGORY, OTHER_CATEGORY = "(missing)", "(other)"


@dataclass(frozen=True)
class PointsScale:
    """points = base + factor × the sum of the features' terms."""

    base: float
    factor: float

    @classmethod
    def create(
        cls,
        fitted: FittedModel,
        predictor: _core.Certified,
        class_index: int,
        pdo: float,
        base_points: float,
        base_odds: float,
    ) -> Self:
        """`base_points` stand for odds of `base_odds` on the class at `class_index`."""
        odds = check_number("base_odds", base_odds, 1e-9, 1e9)
        factor = check_number("pdo", pdo, 1e-9) / math.log(2)
        # Every link is symmetric, so the first class's margin is the negative of the second's.
        anchor = _core.compute_margin(fitted.model, odds / (1 + odds))
        signed_factor = factor if class_index else -factor
        intercept = predictor.intercept[-1] - predictor.intercept[0]
        offset = check_number("base_points", base_points, -1e15, 1e15) - factor * anchor
        return cls(offset + signed_factor * intercept, signed_factor)


def describe_link(predictor: _core.Certified) -> str:
    return f"capped, slope {predictor.link_slope:g}" if predictor.link == "capped" else "logistic"


def build_points_table(
    fitted: FittedModel, predictor: _core.Certified, scale: PointsScale
) -> pd.DataFrame:
    rows: list[tuple[str, float, str | None, float]] = [(BASE_FEATURE, np.nan, None, scale.base)]
    for term in predictor.terms:
        feature = fitted.features[term.column]
        # Adding 0 turns -0 into 0.
        missing, *points = (scale.factor * value + 0.0 for value in term.values)
        if isinstance(feature, _core.NumericFeature):
            rows += [(feature.name, k, None, p) for k, p in zip(term.knots, points, strict=True)]
        else:
            categories = zip([*feature.categories, OTHER_CATEGORY], points, strict=True)
            rows += [(feature.name, np.nan, category, p) for category, p in categories]
        rows.append((feature.name, np.nan, MISSING_CATEGORY, missing))
    table = pd.DataFrame(rows, columns=["feature", "knot", "category", "points"])
    return table.assign(link=describe_link(predictor))
