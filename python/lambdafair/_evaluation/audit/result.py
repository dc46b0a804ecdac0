"""The result of an audit."""

import json
from functools import cached_property
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lambdafair import _core
from lambdafair._data.feature_arrays import compute_distance_terms
from lambdafair._data.groups import MIN_DISCLOSED_SIZE, Groups
from lambdafair._evaluation.audit import fairness_check, formatting, pair_counts, statistics
from lambdafair._evaluation.audit.backend import (
    AuditBackend,
    Scores,
    ScoreTransform,
    replace_scores,
)
from lambdafair._evaluation.distance_summary import distance_as_dict
from lambdafair._stats.decisions import threshold_scores
from lambdafair._stats.pair_fairness import compute_fairness, get_low_coverage_warning
from lambdafair._utils.execution import create_job
from lambdafair._utils.text_report import as_json_values
from lambdafair._utils.validation import check_integer, check_number

_MAX_BINS = 1000
_SUMMARY_ATTRIBUTES = (
    "coverage",
    "violation_rate",
    "fairness",
    "fairness_all_pairs",
    "n_rows",
    "n_similar_pairs",
    "n_violations",
    "caution",
    "delta",
    "protected",
    "distance_from",
)


class PairHistogram(NamedTuple):
    """Counts of similar pairs by distance bin and score distance bin.

    An edge belongs to the bin above it.
    """

    pairs: NDArray[np.int64]
    violations: NDArray[np.int64]
    distance_edges: NDArray[np.float64]
    gap_edges: NDArray[np.float64]


class Audit:
    """The result of `audit`: individual fairness over all pairs of rows.

    Rows are identified by their position in X, from 0. The attributes below are computed by
    `audit`; the properties and methods are computed on first use.

    Attributes
    ----------
    fairness : float
        The fraction of similar pairs that do not violate; NaN if no pair is similar.
    fairness_all_pairs : float
        The fraction of all pairs that do not violate. It is near 1 for any scores.
    n_rows, n_similar_pairs, n_violations : int
        The numbers of rows, of similar pairs, and of similar pairs that violate.
    caution : str or None
        Why `fairness` is unreliable, if there are under 100 similar pairs or too few to
        involve a tenth of the rows.
    similarity : FrozenSimilarity
        The features, scales and weights of the distance.
    distance_from : {"model", "frozen", "table"}
        Whether the distance is the model's, a frozen one that was passed, or estimated from
        X.
    is_certified : bool
        Whether the scores are a certified model's own, under its own policy.
    protected : tuple of str
        The protected columns.
    delta : float
        The tolerance δ.

    Examples
    --------
    >>> import lambdafair as lf
    >>> import pandas as pd
    >>> X = pd.DataFrame({"income": range(100), "sex": ["f", "m"] * 50})
    >>> scores = [0.2] * 50 + [0.8] * 50
    >>> similarity = lf.Similarity(scales={"income": 20})
    >>> result = lf.audit(X, scores, "sex", similarity)
    >>> round(result.fairness, 3)
    0.961
    """

    def __init__(self, backend: AuditBackend, delta: float, n_worst: int) -> None:
        self._backend = backend
        self.n_rows, self.delta = backend.n_rows, delta
        self.similarity, self.distance_from = backend.similarity, backend.distance_from
        self.protected, self.is_certified = backend.protected, backend.is_certified
        parts = backend.run_query(methodcaller("count", delta, self.similarity.output, n_worst))
        self.n_similar_pairs = sum(part[0] for part in parts)
        self.n_violations = sum(part[1] for part in parts)
        self.fairness = compute_fairness(self.n_violations, self.n_similar_pairs)
        self.fairness_all_pairs = compute_fairness(
            self.n_violations, self.n_rows * (self.n_rows - 1) // 2
        )
        self.caution = get_low_coverage_warning(self.n_similar_pairs, self.n_rows)
        self._worst_pairs = _core.worst_pairs([pair for part in parts for pair in part[2]], n_worst)
        self._worst_indices = np.array(
            [pair[:2] for pair in self._worst_pairs], dtype=np.int64
        ).ravel()
        self._fetch_worst_rows = backend.retain_rows(self._worst_indices)

    def check_fairness(self, min_fairness: float) -> fairness_check.FairnessCheck:
        """Decide whether the scores are shown to meet a minimum fairness.

        Parameters
        ----------
        min_fairness : float
            The required fraction of similar pairs that do not violate, from 0 to 1.

        Returns
        -------
        FairnessCheck
            Its `status` is "fail" below the minimum. Otherwise it is "inconclusive" if coverage
            is too low, if shuffled scores do about as well, or if similar pairs almost never
            cross the groups of a protected feature; and else "pass". `reasons` gives each cause
            and its remedy. A certified model under its own policy is exempt from the first two
            checks.

        Examples
        --------
        >>> import lambdafair as lf
        >>> import pandas as pd
        >>> X = pd.DataFrame({"income": range(100), "sex": ["f", "m"] * 50})
        >>> scores = [0.2] * 50 + [0.8] * 50
        >>> similarity = lf.Similarity(scales={"income": 20})
        >>> result = lf.audit(X, scores, "sex", similarity)
        >>> result.check_fairness(0.99).status
        'fail'
        """
        return fairness_check.check_fairness(self, check_number("min_fairness", min_fairness, 0, 1))

    @property
    def coverage(self) -> float:
        """The fraction of rows that have at least one similar row."""
        return int(np.count_nonzero(self._row_counts[:, 0])) / self.n_rows

    @property
    def violation_rate(self) -> float:
        """The fraction of rows that are in at least one violation."""
        return int(np.count_nonzero(self._row_counts[:, 1])) / self.n_rows

    @cached_property
    def worst_pairs(self) -> pd.DataFrame:
        """The disjoint violations whose score distance most exceeds their distance.

        The columns are row_a, row_b, distance, gap (the score distance), excess, and adds_<column>
        for each feature's distance term. Of rows with equal features and scores, only the first
        appears.
        """
        names, rows = self.similarity.columns, np.arange(len(self._worst_indices))
        terms = np.empty((0, len(names)))
        if self._worst_pairs:
            with create_job(1, False) as job:
                table = self._backend.take_features(self._worst_indices).table(job)
                terms = compute_distance_terms(job, table, rows[::2], rows[1::2])
        distance, score_distance = np.reshape([pair[2:] for pair in self._worst_pairs], (-1, 2)).T
        return pd.DataFrame(
            {"row_a": self._worst_indices[::2], "row_b": self._worst_indices[1::2]}
            | {"distance": distance, "gap": score_distance, "excess": score_distance - distance}
            | {f"adds_{name}": column for name, column in zip(names, terms.T, strict=True)}
        )

    def worst_rows(self) -> pd.DataFrame:
        """Return the two rows of X for each of `worst_pairs`.

        Returns
        -------
        DataFrame of shape (2 * n_pairs, n_columns)
            Personal data, indexed by pair and row position.

        Examples
        --------
        >>> import lambdafair as lf
        >>> import pandas as pd
        >>> X = pd.DataFrame({"income": range(100), "sex": ["f", "m"] * 50})
        >>> scores = [0.2] * 50 + [0.8] * 50
        >>> similarity = lf.Similarity(scales={"income": 20})
        >>> result = lf.audit(X, scores, "sex", similarity)
        >>> result.worst_rows()["income"].head(2).tolist()
        [49, 50]
        """
        levels = [np.arange(len(self._worst_indices)) // 2, self._worst_indices]
        return self._fetch_worst_rows().set_axis(
            pd.MultiIndex.from_arrays(levels, names=["pair", "row"])
        )

    @property
    def scores(self) -> NDArray[np.float64]:
        """The audited scores, of shape (n_rows,) for two classes and else (n_rows, n_classes)."""
        scores = self._backend.scores()
        return (scores[:, 0] if scores.shape[1] == 1 else scores).copy()

    @cached_property
    def per_person(self) -> pd.DataFrame:
        """The counts n_similar and n_violations of each row.

        With two classes, n_scored_lower counts the violations in which the row has the lower score.
        """
        names = ["n_similar", "n_violations", "n_scored_lower"]
        table = pd.DataFrame(self._row_counts, columns=names)
        has_direction = self._backend.scores().shape[1] == 1
        return (table if has_direction else table.iloc[:, :2]).rename_axis("row")

    @cached_property
    def per_group(self) -> pd.DataFrame:
        """The sums of `per_person` over each protected group.

        A pair counts once for each of its rows. Further columns are n_people, n_affected (rows in
        any violation) and fairness.
        """
        return statistics.compute_per_group(self.per_person, self._groups)

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """Compute a jackknife confidence interval for the fairness in the population.

        Parameters
        ----------
        level : float, default=0.95
            The confidence level, from 0.5 to 0.9999.

        Returns
        -------
        tuple of float
            The lower and upper limits; NaN if no pair is similar.

        Examples
        --------
        >>> import lambdafair as lf
        >>> import pandas as pd
        >>> X = pd.DataFrame({"income": range(100), "sex": ["f", "m"] * 50})
        >>> scores = [0.2] * 50 + [0.8] * 50
        >>> similarity = lf.Similarity(scales={"income": 20})
        >>> result = lf.audit(X, scores, "sex", similarity)
        >>> [round(limit, 2) for limit in result.interval()]
        [0.91, 0.98]
        """
        return statistics.compute_jackknife_interval(
            self.per_person, check_number("level", level, 0.5, 0.9999)
        )

    @property
    def fairness_shuffled(self) -> float:
        """The fairness of a seeded random permutation of the scores, as a baseline."""
        return compute_fairness(self._shuffled_violation_count, self.n_similar_pairs)

    def same_decision(self, cutoff: float | None = None) -> float:
        """Compute the fraction of similar pairs that get the same decision.

        Parameters
        ----------
        cutoff : float, default=None
            The probability of the second of two classes at or above which that class is chosen.
            If None, the model's `predict` decides, or else the most probable class.

        Returns
        -------
        float
            The fraction; NaN if no pair is similar.

        Examples
        --------
        >>> import lambdafair as lf
        >>> import pandas as pd
        >>> X = pd.DataFrame({"income": range(100), "sex": ["f", "m"] * 50})
        >>> scores = [0.2] * 50 + [0.8] * 50
        >>> similarity = lf.Similarity(scales={"income": 20})
        >>> result = lf.audit(X, scores, "sex", similarity)
        >>> round(result.same_decision(0.5), 3)
        0.889
        """
        if cutoff is not None:
            cutoff = check_number("cutoff", cutoff, 0, 1)
        score_transform = replace_scores(self._compute_decisions(cutoff))
        return compute_fairness(self._count_violations(score_transform, 0.0), self.n_similar_pairs)

    def histogram(self, distance_bins: int = 50, gap_bins: int = 50) -> PairHistogram:
        """Count the similar pairs by distance and by score distance.

        Parameters
        ----------
        distance_bins : int, default=50
            The number of equal bins of the distance, from 1 to 1,000.
        gap_bins : int, default=50
            The number of equal bins of the score distance, from 1 to 1,000.

        Returns
        -------
        PairHistogram
            A named tuple of `pairs` and `violations`, each of shape (distance_bins, gap_bins),
            and of `distance_edges` and `gap_edges`. An edge belongs to the bin above it.

        Examples
        --------
        >>> import lambdafair as lf
        >>> import pandas as pd
        >>> X = pd.DataFrame({"income": range(100), "sex": ["f", "m"] * 50})
        >>> scores = [0.2] * 50 + [0.8] * 50
        >>> similarity = lf.Similarity(scales={"income": 20})
        >>> result = lf.audit(X, scores, "sex", similarity)
        >>> result.histogram(2, 2).pairs.tolist()
        [[810, 45], [710, 145]]
        """
        bins = (
            check_integer("distance_bins", distance_bins, 1, _MAX_BINS),
            check_integer("gap_bins", gap_bins, 1, _MAX_BINS),
        )
        parts = self._backend.run_query(
            methodcaller("histogram", self.delta, self.similarity.output, bins)
        )
        counts = np.array(parts, dtype=np.int64).sum(axis=0)
        edges = [np.arange(n + 1) / n for n in bins]
        return PairHistogram(counts[..., 0], counts[..., 1], *edges)

    def by_distance(self, n_bands: int = 10) -> pd.DataFrame:
        """Compute the counts and the fairness in each bin of the distance.

        Parameters
        ----------
        n_bands : int, default=10
            The number of equal bins, from 1 to 1,000.

        Returns
        -------
        DataFrame of shape (n_bands, 5)
            The columns distance_from, distance_to, n_similar_pairs, n_violations and fairness.

        Examples
        --------
        >>> import lambdafair as lf
        >>> import pandas as pd
        >>> X = pd.DataFrame({"income": range(100), "sex": ["f", "m"] * 50})
        >>> scores = [0.2] * 50 + [0.8] * 50
        >>> similarity = lf.Similarity(scales={"income": 20})
        >>> result = lf.audit(X, scores, "sex", similarity)
        >>> result.by_distance(2)["n_violations"].tolist()
        [45, 21]
        """
        bands = self.histogram(check_integer("n_bands", n_bands, 1, _MAX_BINS), 1)
        similar, violations = bands.pairs[:, 0], bands.violations[:, 0]
        return pd.DataFrame(
            {
                "distance_from": bands.distance_edges[:-1],
                "distance_to": bands.distance_edges[1:],
                "n_similar_pairs": similar,
                "n_violations": violations,
                "fairness": list(map(compute_fairness, violations, similar, strict=True)),
            }
        )

    @cached_property
    def separating_columns(self) -> pd.Series:
        """Each feature's mean term in the distance to the nearest row, in descending order.

        It is estimated on a seeded sample of up to 2,000 rows.
        """
        return statistics.find_separating_columns(self._backend)

    def to_dict(self, details: bool = False, rows: bool = False) -> dict[str, Any]:
        """Return the metrics as JSON values.

        Parameters
        ----------
        details : bool, default=False
            Whether to add the interval, `fairness_shuffled`, `by_distance` and `per_group`. A
            group of under 10 rows has only its size.
        rows : bool, default=False
            Whether to add `worst_rows`, which is personal data.

        Returns
        -------
        dict
            The metrics by name, with None for an undefined one.

        Examples
        --------
        >>> import lambdafair as lf
        >>> import pandas as pd
        >>> X = pd.DataFrame({"income": range(100), "sex": ["f", "m"] * 50})
        >>> scores = [0.2] * 50 + [0.8] * 50
        >>> similarity = lf.Similarity(scales={"income": 20})
        >>> result = lf.audit(X, scores, "sex", similarity)
        >>> result.to_dict()["n_violations"]
        66
        """
        result = {name: getattr(self, name) for name in _SUMMARY_ATTRIBUTES}
        result["similarity"] = distance_as_dict(self.similarity)
        tables = {"worst_pairs": self.worst_pairs}
        if self.caution:
            result["separating_columns"] = self.separating_columns.to_dict()
        if details:
            result |= {"interval": self.interval(), "fairness_shuffled": self.fairness_shuffled}
            groups = self.per_group.astype(object)
            groups.loc[groups["n_people"] < MIN_DISCLOSED_SIZE, groups.columns[1:]] = None
            tables |= {"by_distance": self.by_distance(), "per_group": groups.reset_index()}
        result |= {name: table.to_dict("records") for name, table in tables.items()}
        if rows:
            records = self.worst_rows().to_json(
                orient="records", date_format="iso", double_precision=15
            )
            row_values = json.loads(records)
            result["worst_rows"] = list(zip(row_values[::2], row_values[1::2], strict=True))
        return as_json_values(result)

    def __repr__(self) -> str:
        return formatting.describe_audit(self).text()

    def _repr_html_(self) -> str:
        return formatting.describe_audit(self).html()

    @cached_property
    def _groups(self) -> dict[str, Groups]:
        backend = self._backend
        return {name: statistics.read_protected_groups(backend, name) for name in self.protected}

    @cached_property
    def _row_counts(self) -> NDArray[np.int64]:
        return pair_counts.count_per_row(self._backend, self.delta, self.similarity.output)

    @cached_property
    def _shuffled_violation_count(self) -> int:
        return self._count_violations(_shuffle_scores, self.delta)

    @cached_property
    def _stretched_violation_counts(self) -> tuple[int, int]:
        """Of the real and of the shuffled scores, once stretched to span a distance of 1."""
        stretched, spread = statistics.stretch_scores(
            self._backend.scores(), self.similarity.output
        )
        delta = self.delta / spread
        return (
            self._count_violations(replace_scores(stretched), delta),
            self._count_violations(replace_scores(_shuffle_scores(stretched)), delta),
        )

    @cached_property
    def _dense_region_counts(self) -> pair_counts.DenseRegionCounts:
        similar_counts = self._row_counts[:, 0]
        return pair_counts.count_dense_regions(self._backend, similar_counts, self._groups.values())

    @cached_property
    def _cross_group_counts(self) -> dict[str, pair_counts.CrossGroupCounts]:
        return {
            name: pair_counts.count_cross_group_pairs(self._backend, groups)
            for name, groups in self._groups.items()
        }

    def _compute_decisions(self, cutoff: float | None) -> Scores:
        """The decisions as 0/1 scores: at `cutoff`, or else the model's own."""
        decisions = self._backend.decisions() if cutoff is None else None
        return threshold_scores(self._backend.scores(), cutoff) if decisions is None else decisions

    def _count_violations(self, score_transform: ScoreTransform, delta: float) -> int:
        parts = self._backend.run_query(
            methodcaller("count", delta, self.similarity.output, 0), score_transform
        )
        return sum(part[1] for part in parts)


def _shuffle_scores(scores: Scores) -> Scores:
    return scores[np.random.default_rng(0).permutation(len(scores))]
