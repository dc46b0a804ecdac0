"""What the load-time proof shows of each feature, in the user's units."""

import numpy as np
import pandas as pd

from lambdafair import _core
from lambdafair._model.fitted_model import FittedModel

_DIRECTIONS = {
    (True, True): "constant",
    (True, False): "increasing",
    (False, True): "decreasing",
    (False, False): "none",
}
# D is a quarter of the difference in log-odds.
_UNITS_PER_DISTANCE = {"probability": 1.0, "log_odds": 4.0}


def build_certificate(fitted: FittedModel, predictor: _core.Certified) -> pd.DataFrame:
    output = fitted.model.output
    signs = predictor.monotonic or [0] * len(fitted.features)
    bounds, rows = _core.prove_feature_bounds(fitted.model), []
    for feature, (lipschitz, *directions), sign in zip(fitted.features, bounds, signs, strict=True):
        is_numeric = isinstance(feature, _core.NumericFeature)
        distance = 1.0 if isinstance(feature, _core.NumericFeature) else feature.weight
        allowed = _UNITS_PER_DISTANCE[output] * distance
        proven = allowed * lipschitz
        if output == "probability":
            # A probability cannot change by more than 1, whatever the gates and leaves would allow.
            proven = min(proven, allowed)
        elif not is_numeric and distance >= 1:
            allowed = np.inf  # Such rows are not similar.
        rows.append(
            {
                "type": "numeric" if is_numeric else "categorical",
                "scale": getattr(feature, "scale", np.nan),
                "output": output,
                "allowed_change": allowed,
                "proven_change": proven,
                "direction": _DIRECTIONS[directions[0], directions[1]],
                "monotonic_cst": sign,
            }
        )
    return pd.DataFrame(rows, pd.Index(list(fitted.feature_types), name="feature"))
