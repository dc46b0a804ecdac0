"""Row counts by group and decision, the input of the imputation functions."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lambdafair._data.groups import MIN_GROUP_SIZE, Groups
from lambdafair._data.label_lookup import find_labels
from lambdafair.metrics._confusion import (
    Floats,
    GroupConfusion,
    compute_confusion,
    compute_group_confusion,
    divide,
)
from lambdafair.metrics._inputs import require_pos_label

#: A number for each group: by label, or in the order of `Counts.groups`.
PerGroup = Mapping[Any, float] | Sequence[float] | Floats


@dataclass(frozen=True, kw_only=True)
class Counts:
    """Row counts by group and decision. A selected row has the favourable decision.

    Parameters
    ----------
    known : sequence of int of shape (n_groups,)
        The number of rows known to be in each group.
    known_selected : sequence of int of shape (n_groups,)
        The number of selected rows among `known`.
    unknown : int
        The number of rows of unknown group.
    unknown_selected : int
        The number of selected rows among `unknown`.
    groups : sequence of str of shape (n_groups,), default=()
        The group labels. If empty, "0", "1" and so on.

    Attributes
    ----------
    rates : ndarray of shape (n_groups,)
        The selection rate of each group over its known rows.

    Examples
    --------
    >>> import lambdafair as lf
    >>> counts = lf.imputation.Counts(
    ...     known=(2400, 5600), known_selected=(720, 2800), unknown=2000, unknown_selected=880
    ... )
    >>> counts.rates
    array([0.3, 0.5])
    """

    known: Sequence[int]
    known_selected: Sequence[int]
    unknown: int
    unknown_selected: int
    groups: Sequence[str] = ()

    def __post_init__(self) -> None:
        try:
            fields: dict[str, Any] = {
                "known": tuple(map(operator.index, _require_sequence(self.known))),
                "known_selected": tuple(
                    map(operator.index, _require_sequence(self.known_selected))
                ),
                "unknown": operator.index(self.unknown),
                "unknown_selected": operator.index(self.unknown_selected),
            }
        except TypeError as error:
            raise TypeError(
                "known and known_selected must list one integer per group, and "
                "unknown and unknown_selected must be integers"
            ) from error
        fields["groups"] = tuple(
            map(str, self.groups if len(self.groups) else range(len(self.known)))
        )
        for name, value in fields.items():
            object.__setattr__(self, name, value)

        if not len(self.known) == len(self.known_selected) == len(self.groups):
            raise ValueError("known, known_selected and groups must have the same length")
        if len(self.groups) < 2:
            raise ValueError(f"the p%-rule needs at least two groups, and found {self.groups}")
        for group, selected, total in (
            *zip(self.groups, self.known_selected, self.known, strict=True),
            ("unknown", self.unknown_selected, self.unknown),
        ):
            if not 0 <= selected <= total:
                raise ValueError(f"group {group!r} cannot have {selected} selected out of {total}")

    @classmethod
    def from_decisions(cls, y_pred: Any, *, sensitive_features: Any, pos_label: Any) -> Self:
        """Count decisions by a protected attribute that has missing values.

        Parameters
        ----------
        y_pred : array-like of shape (n_samples,)
            Predicted labels, not probabilities.
        sensitive_features : array-like of shape (n_samples,)
            The group of each row, or a missing value if it is unknown.
        pos_label : int, bool or str
            The favourable label.

        Returns
        -------
        Counts
            The counts of the known groups and of the unknown rows.

        Examples
        --------
        >>> import lambdafair as lf
        >>> sex = ["F", "F", "M", "M", None]
        >>> counts = lf.imputation.Counts.from_decisions(
        ...     [1, 0, 1, 1, 0], sensitive_features=sex, pos_label=1
        ... )
        >>> counts.known_selected, counts.unknown
        ((1, 2), 1)
        """
        require_pos_label(pos_label)
        return cls._from_confusion(compute_confusion(y_pred, sensitive_features, pos_label))

    @classmethod
    def _from_groups(cls, selected: NDArray[np.bool_], groups: Groups) -> Self:
        return cls._from_confusion(compute_group_confusion(groups, selected))

    @classmethod
    def _from_confusion(cls, confusion: GroupConfusion) -> Self:
        *known, unknown = confusion.counts
        *known_selected, unknown_selected = confusion.n_selected
        return cls(
            known=known,
            known_selected=known_selected,
            unknown=unknown,
            unknown_selected=unknown_selected,
            groups=confusion.labels,
        )

    @property
    def rates(self) -> Floats:
        """Each group's selection rate over its known rows; NaN with fewer than two."""
        known = np.array(self.known, dtype=float)
        return np.where(known > 1, divide(np.array(self.known_selected, float), known), np.nan)


def _require_sequence(values: Sequence[int]) -> Sequence[int]:
    if isinstance(values, Mapping):
        raise TypeError("a dict would be read as its keys")
    return values


def require_counts(counts: object) -> None:
    if not isinstance(counts, Counts):
        raise TypeError("counts must be a Counts; see Counts.from_decisions")


def describe_small_groups(groups: Sequence[str], sizes: Iterable[float]) -> tuple[str, ...]:
    """A note, if a group's rate is based on fewer than MIN_GROUP_SIZE rows."""
    small = [group for group, size in zip(groups, sizes, strict=True) if size < MIN_GROUP_SIZE]
    note = f"the rates of {small} rest on under {MIN_GROUP_SIZE} people, and can set the p%-rule"
    return (note,) if small else ()


def compute_min_max_ratio(rates: Floats) -> float:
    """The p%-rule of these rates; NaN if one is, or if all are 0."""
    return float(divide(rates.min(), rates.max()))


def read_group_values(groups: Sequence[str], values: PerGroup, name: str) -> Floats:
    """One fraction in [0, 1] for each group, in the order of `groups`."""
    if isinstance(values, Mapping | pd.Series):
        by_label = dict(values)
        indices = find_labels(groups, list(by_label))
        if sorted(indices) != list(range(len(groups))):
            raise ValueError(f"{name} must name each of the groups {groups}, not {list(by_label)}")
        values = np.array(list(by_label.values()))[np.argsort(indices)]
    fractions = np.asarray(values, dtype=float)
    if fractions.shape != (len(groups),) or not ((fractions >= 0) & (fractions <= 1)).all():
        raise ValueError(f"{name} must give a value in [0, 1] for each of {groups}, not {values}")
    return fractions


def read_group_fractions(groups: Sequence[str], values: PerGroup, name: str) -> Floats:
    """Like `read_group_values`, for fractions that sum to 1."""
    fractions = read_group_values(groups, values, name)
    if abs(fractions.sum() - 1) > 1e-6:
        raise ValueError(f"{name} must sum to 1, not {fractions.sum():g}")
    return fractions
