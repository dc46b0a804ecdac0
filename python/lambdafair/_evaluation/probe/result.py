"""The result of a probe."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from lambdafair._data.feature_arrays import RowIndices
from lambdafair._data.preprocessing import PreparedTable
from lambdafair._evaluation.distance_summary import distance_as_dict
from lambdafair._evaluation.probe.findings import COUNT_COLUMNS, TOLERANCE, Findings
from lambdafair._evaluation.probe.formatting import describe_probe
from lambdafair._evaluation.score_input import DistanceSource
from lambdafair._utils.text_report import as_json_values

_CLIFF_COLUMNS = ["column", "low", "high", "distance", "gap", "ratio", "n_rows", "row"]


class Probe:
    """The result of `probe`: violations of individual fairness by single-feature changes.

    A neighbour is a row with one feature changed. Its gap is the distance between the two scores,
    its excess is the gap minus the distance between the rows, and its ratio is their quotient.

    Attributes
    ----------
    is_exact : bool
        Whether every neighbour of each perturbed row is accounted for. If False, the counts,
        rates, excesses and ratios are lower bounds.
    is_proven : bool
        Whether the model is certified for this distance and for `monotonic_cst`, so that no
        input at all has a violation.
    sampling_reason : str or None
        Why the model allows no exact result.
    violation_rate : float
        The fraction of the perturbed rows with an excess above `delta`.
    n_violations : int
        The number of those rows.
    per_person : DataFrame
        For each perturbed row, indexed by its position in X, the neighbour with the largest
        excess: its feature, value, distance, gap and excess. If no excess is positive, the
        feature is None and the numbers are 0. With `monotonic_cst`, the reversal_feature,
        reversal_value and reversal_gap of the largest change against a constraint follow.
    monotonicity : DataFrame
        For each column in `monotonic_cst`, its direction, the number of rows whose score
        moves against it for some higher or lower value (n_reversals), the reversal_rate and
        the largest such gap (max_gap).
    max_ratio : float
        The largest ratio found. Above 1, a similar pair would violate. It is infinite if
        the scores depend on a protected column or one of weight 0, since that distance is
        0.
    cliffs : DataFrame
        Each interval with a ratio above 1, steepest first: the column, the endpoints `low`
        and `high`, their distance, the largest score distance (`gap`) and ratio, the number
        of rows affected (`n_rows`), and the position in X of the worst `row`.
    by_column : DataFrame
        Each column's max_ratio and n_cliffs, and the rows that have a violation in it
        (n_violations, violation_rate).
    flips : DataFrame
        For each protected column, the number of rows whose score (n_changed) or decision
        (n_flips) changes with that column alone, the flip_rate, and the largest score
        distance (max_gap).
    untested : tuple of str
        The columns with fewer than two values.
    n_rows : int
        The number of rows that were perturbed.
    cutoff : float or None
        The second class's probability from which `flips` decides that class: as passed, or
        else the model's own, if it is known.
    delta, similarity, distance_from, protected : object
        As in `Audit`.

    Examples
    --------
    >>> import lambdafair as lf
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> y = X[:, 0] > 0
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> result = lf.probe(DecisionTreeClassifier().fit(X, y), X)
    >>> len(result.cliffs)
    1
    """

    def __init__(
        self,
        findings: Findings,
        rows: RowIndices,
        prepared: PreparedTable,
        distance_from: DistanceSource,
        delta: float,
        directions: Mapping[str, int],
        sampling_reason: str | None,
        is_proven: bool,
    ) -> None:
        if findings.features.empty:
            raise ValueError("no column of X has two different values, so there is nothing to try")
        self.is_exact, self.sampling_reason = sampling_reason is None, sampling_reason
        self.is_proven = is_proven
        self.n_rows, self.protected = len(rows), tuple(prepared.protected)
        self.similarity, self.distance_from = prepared.similarity, distance_from
        self.delta, self.cutoff, self.untested = delta, findings.cutoff, findings.untested

        self.per_person = _build_per_person(findings).set_axis(pd.Index(rows, name="row"))
        self.n_violations = int((self.per_person["excess"] > delta + TOLERANCE).sum())
        self.violation_rate = self.n_violations / self.n_rows

        cliffs = findings.cliffs.assign(ratio=lambda table: table["gap"] / table["distance"])
        self.cliffs = cliffs[_CLIFF_COLUMNS].sort_values(
            ["ratio", "gap"], ascending=False, ignore_index=True
        )
        self.by_column = self._build_by_column(findings.features)
        self.max_ratio = float(self.by_column["max_ratio"].max())

        flips = _select_columns(findings.features, self.protected)
        flips["flip_rate"] = flips["n_flips"].where(flips["max_gap"].notna()) / self.n_rows
        self.flips = flips[["n_changed", "n_flips", "flip_rate", "max_gap"]]
        constrained = _select_columns(findings.features, tuple(directions))
        self.monotonicity = constrained.assign(
            direction=list(directions.values()),
            reversal_rate=constrained["n_reversals"] / self.n_rows,
            max_gap=constrained["max_reversal"],
        )[["direction", "n_reversals", "reversal_rate", "max_gap"]]

    def to_dict(self) -> dict[str, Any]:
        """Return the result as JSON values.

        Returns
        -------
        dict
            The attributes by name, with "inf" for an infinite ratio. It omits `per_person` and
            the `row` of each cliff, which would disclose values of individual rows.

        Examples
        --------
        >>> import lambdafair as lf
        >>> import numpy as np
        >>> X = np.random.default_rng(0).normal(size=(200, 2))
        >>> y = X[:, 0] > 0
        >>> from sklearn.tree import DecisionTreeClassifier
        >>> result = lf.probe(DecisionTreeClassifier().fit(X, y), X)
        >>> result.to_dict()["n_rows"]
        200
        """
        tables = {
            "cliffs": self.cliffs.drop(columns="row"),
            "by_column": self.by_column.reset_index(),
            "flips": self.flips.reset_index(),
            "monotonicity": self.monotonicity.reset_index(),
        }
        names = (
            *("is_exact", "sampling_reason", "violation_rate", "n_violations", "n_rows", "delta"),
            *("is_proven", "cutoff", "max_ratio", "untested", "protected", "distance_from"),
        )
        return as_json_values(
            {name: getattr(self, name) for name in names}
            | {"similarity": distance_as_dict(self.similarity)}
            | {name: table.to_dict("records") for name, table in tables.items()}
        )

    def __repr__(self) -> str:
        return describe_probe(self).text()

    def _repr_html_(self) -> str:
        return describe_probe(self).html()

    def _build_by_column(self, features: pd.DataFrame) -> pd.DataFrame:
        table = _select_columns(features, tuple(features.index))
        # A jump smaller than `step` is no cliff, but a row that lies next to it still violates.
        worst = self.per_person[self.per_person["excess"] > 0]
        row_ratios = (worst["gap"] / worst["distance"]).groupby(worst["feature"]).max()
        ratios = table["max_ratio"]
        table = table.assign(
            max_ratio=ratios.where(ratios > 1, row_ratios.reindex(table.index).fillna(ratios)),
            n_cliffs=self.cliffs["column"].value_counts().reindex(table.index, fill_value=0),
            violation_rate=table["n_violations"] / self.n_rows,
        )
        table = table[["max_ratio", "n_cliffs", "n_violations", "violation_rate"]]
        return table.sort_values("max_ratio", ascending=False, kind="stable")


def _build_per_person(findings: Findings) -> pd.DataFrame:
    table = findings.worst.assign(excess=findings.worst["gap"] - findings.worst["distance"])
    if findings.worst_reversals is None:
        return table
    return table.join(findings.worst_reversals.drop(columns="distance").add_prefix("reversal_"))


def _select_columns(features: pd.DataFrame, names: tuple[str, ...]) -> pd.DataFrame:
    """The findings of the columns `names`. An untested column has counts of 0 and NaN maxima."""
    table = features.reindex(pd.Index(names, name="column", dtype=str))
    return table.assign(**table[COUNT_COLUMNS].fillna(0).astype(np.int64))
