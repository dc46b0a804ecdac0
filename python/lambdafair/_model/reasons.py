"""Reasons for adverse decisions. The model crate ranks, groups and words them."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lambdafair import _core
from lambdafair._data.columns import Column
from lambdafair._data.label_lookup import get_class_index
from lambdafair._model.fitted_model import FittedModel


class Reasons(NamedTuple):
    # The distinct reasons, as `code`, `column`, `direction` and `text`.
    wordings: pd.DataFrame
    # By row and rank, an index into `wordings`; -1 after a row's last reason.
    indices: NDArray[np.intp]
    contributions: NDArray[np.float64]


def resolve_favourable_class(fitted: FittedModel, label: Any, parameter: str) -> int:
    """The index of the class `label`; with None, of the model's own favourable class."""
    if label is not None:
        return get_class_index(fitted.classes.tolist(), label, parameter)
    class_index = fitted.model.favourable_index
    if class_index is None:
        raise ValueError(
            f"the model has no favourable class, so reasons need {parameter}: "
            f"one of {fitted.classes.tolist()[:20]}"
        )
    return class_index


def find_reasons(
    fitted: FittedModel,
    X: Any,
    class_index: int,
    max_count: int,
    reason_codes: Iterable[tuple[Any, Any]],
    *,
    adverse_only: bool,
    n_jobs: int | None,
    verbose: bool | int | None,
) -> Reasons:
    """Find each row's reasons; with `adverse_only`, none where the class is the decision."""
    pairs = []
    for feature, code in reason_codes:
        if isinstance(code, bool) or not isinstance(code, str | int | np.integer):
            raise ValueError(f"the reason code of {feature!r} is {code!r}, not text or an integer")
        pairs.append((str(feature), str(code)))
    max_count = min(max_count, len(fitted.feature_types))

    def call_core(job: _core.Job, columns: Sequence[Column]) -> tuple[Reasons, list[Any]]:
        wordings, indices, contributions = _core.find_reasons(
            fitted.model, class_index, pairs, max_count, adverse_only, job, columns
        )
        table = pd.DataFrame(wordings, columns=["code", "column", "direction", "text"], dtype=str)
        # Every caller has scored these rows, and so has warned of their unseen categories.
        return Reasons(table, indices, contributions), []

    return fitted.run_on_table(X, call_core, "the model", n_jobs, verbose)
