"""Read decisions, known groups and group probabilities, row by row."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lambdafair._data.groups import Groups
from lambdafair.imputation._counts import Counts
from lambdafair.metrics._confusion import Floats
from lambdafair.metrics._inputs import (
    check_same_rows,
    read_decisions,
    require_pos_label,
)
from lambdafair.metrics._memberships import read_memberships, read_optional_groups


@dataclass(frozen=True)
class Records:
    selected: NDArray[np.bool_]
    groups: Groups
    #: Shape (n_unknown, n_groups); NaN in a row without probabilities.
    probabilities: Floats | None = None

    @property
    def counts(self) -> Counts:
        return Counts._from_groups(self.selected, self.groups)


def read_records(
    y_pred: Any, sensitive_features: Any, pos_label: Any, probabilities: Any = None
) -> Records:
    """With `sensitive_features=None`, every group is unknown."""
    require_pos_label(pos_label)
    check_same_rows(
        y_pred=y_pred, sensitive_features=sensitive_features, probabilities=probabilities
    )
    (selected,) = read_decisions(pos_label, y_pred=y_pred)
    groups = read_optional_groups(sensitive_features, len(selected))
    if probabilities is None:
        return Records(selected, groups)

    memberships = read_memberships(probabilities, groups, "probabilities")
    return Records(selected, memberships.groups, memberships.probabilities)
