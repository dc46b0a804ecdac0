"""Shapley values of each row's score."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lambdafair import _core
from lambdafair._data.columns import Column
from lambdafair._model.export_text import format_threshold
from lambdafair._model.fitted_model import FittedModel
from lambdafair._model.reasons import find_reasons, resolve_favourable_class
from lambdafair._utils.validation import check_integer

_PRINTED_ROWS = 5


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """Shapley values of each row's probability of one class.

    ``base + contributions.sum(axis=1)`` is ``scores``. Rows keep the index of a pandas table.

    Attributes
    ----------
    labels : Series of shape (n_rows,)
        The class whose probability is explained.
    base : Series of shape (n_rows,)
        That probability when no feature is known.
    scores : Series of shape (n_rows,)
        That probability, as from `predict_proba`.
    contributions : DataFrame of shape (n_rows, n_features)
        Each feature's signed contribution to it.
    values : DataFrame of shape (n_rows, n_features)
        The feature values, as the model read them.
    classes : list
        All classes of the model.

    Examples
    --------
    >>> import lambdafair as lf
    >>> X, y = [{"income": 5}, {"income": 35}] * 20, [0, 1] * 20
    >>> model = lf.FairTreeClassifier(min_fairness=0).fit(X, y)
    >>> model.explain({"income": 35})
    row 0: P(1) = 1.000, from a base of 0.500
      +0.500  income is 35
    """

    labels: pd.Series
    base: pd.Series
    scores: pd.Series
    contributions: pd.DataFrame
    values: pd.DataFrame
    classes: list[Any]
    _fitted: FittedModel
    _n_threads: int

    def top(self, n: int = 4) -> pd.DataFrame:
        """List each row's features with the largest absolute contributions.

        Parameters
        ----------
        n : int, default=4
            The maximum number of features per row.

        Returns
        -------
        DataFrame
            Up to `n` rows per explained row, under its index: `rank`, `column`, `value`,
            `contribution` and `text`.

        Examples
        --------
        >>> import lambdafair as lf
        >>> X, y = [{"income": 5}, {"income": 35}] * 20, [0, 1] * 20
        >>> model = lf.FairTreeClassifier(min_fairness=0).fit(X, y)
        >>> model.explain({"income": 35}).top().text.tolist()
        ['income is 35']
        """
        effects = self.contributions.to_numpy()
        order = np.argsort(-np.abs(effects), axis=1, kind="stable")[:, : check_integer("n", n, 1)]
        rows, ranks = np.nonzero(np.take_along_axis(effects, order, axis=1))
        columns = order[rows, ranks]
        table = self._build_table(rows, ranks, columns, effects[rows, columns])
        texts = np.empty(len(rows), dtype=object)
        for name, selected, values in self._select_values(rows, columns):
            indices, distinct = pd.factorize(values, use_na_sentinel=False)
            formatted = [_format_feature_value(name, value) for value in distinct]
            texts[selected] = np.array(formatted, dtype=object)[indices]
        return table.assign(text=texts)

    def reasons(
        self,
        pos_label: Any = None,
        n: int = 4,
        *,
        reason_codes: Mapping[str, str | int] | None = None,
    ) -> pd.DataFrame:
        """List the reasons that most lowered each row's probability of `pos_label`.

        A feature that raised it is never listed, nor one whose contribution is at most a hundredth
        of the main reason's. A number is called low only if, with the row's other values fixed, a
        higher one would raise the probability and no lower one would; likewise for high.

        Parameters
        ----------
        pos_label : class, default=None
            The favourable class. None is the model's own, and an error if it has none.
        n : int, default=4
            The maximum number of reasons per row.
        reason_codes : mapping of str to str or int, default=None
            The reason code of each feature. Features that share a code are one reason, whose
            contribution is their sum and whose `column` is the one that lowered the probability
            most. A feature that is not listed has its name as its code.

        Returns
        -------
        DataFrame
            Up to `n` rows per explained row, under its index: `rank`, `column`, `value`,
            `contribution`, `text` and `direction` ("low", "high", "neutral", "missing" or
            "category"). With `reason_codes`, also `code`, as text.

        Examples
        --------
        >>> import lambdafair as lf
        >>> X, y = [{"income": 5}, {"income": 35}] * 20, [0, 1] * 20
        >>> model = lf.FairTreeClassifier(min_fairness=0).fit(X, y)
        >>> reasons = model.explain({"income": 5}).reasons(1, reason_codes={"income": "R01"})
        >>> reasons[["code", "text"]].to_numpy().tolist()
        [['R01', 'income of 5 is low']]
        """
        class_index = resolve_favourable_class(self._fitted, pos_label, "pos_label")
        label = self.classes[class_index]
        if len(self.classes) > 2 and (self.labels != label).any():
            raise ValueError(f"other classes were explained; call explain(X, label={label!r})")
        if not isinstance(reason_codes, Mapping | pd.Series | None):
            raise TypeError(f"reason_codes must map features to codes, not be {reason_codes!r}")
        found = find_reasons(
            self._fitted,
            # A model that was fitted without names matches all of its inputs by position.
            self.values.reindex(columns=self._fitted.input_names),
            class_index,
            check_integer("n", n, 1),
            () if reason_codes is None else reason_codes.items(),
            adverse_only=False,
            n_jobs=self._n_threads,
            verbose=False,
        )
        rows, ranks = np.nonzero(found.indices >= 0)
        indices = found.indices[rows, ranks]
        columns = self.values.columns.get_indexer(found.wordings["column"])[indices]
        table = self._build_table(rows, ranks, columns, found.contributions[rows, ranks])
        names = ["text", "direction", *([] if reason_codes is None else ["code"])]
        return table.assign(**{name: found.wordings[name].array.take(indices) for name in names})

    def _select_values(
        self, rows: NDArray[np.intp], columns: NDArray[np.intp]
    ) -> Iterator[tuple[str, NDArray[np.intp], pd.Series]]:
        """Per feature: its name, the indices of its cells among those given, and their values."""
        for index, (name, column) in enumerate(self.values.items()):
            selected = np.flatnonzero(columns == index)
            yield name, selected, column.iloc[rows[selected]]

    def _build_table(
        self,
        rows: NDArray[np.intp],
        ranks: NDArray[np.intp],
        columns: NDArray[np.intp],
        contributions: NDArray[np.float64],
    ) -> pd.DataFrame:
        cells = np.empty(len(rows), dtype=object)
        for _, selected, values in self._select_values(rows, columns):
            cells[selected] = values.to_numpy(dtype=object)
        table = {
            "rank": ranks + 1,
            "column": self.values.columns[columns],
            "value": cells,
            "contribution": contributions,
        }
        return pd.DataFrame(table).set_axis(self.values.index[rows])

    def __len__(self) -> int:
        return len(self.scores)

    def __repr__(self) -> str:
        lines = []
        for row, name in enumerate(self.scores.index[:_PRINTED_ROWS]):
            label, score, base = (part.iloc[row] for part in (self.labels, self.scores, self.base))
            lines.append(f"row {name}: P({label}) = {score:.3f}, from a base of {base:.3f}")
            effects, values = self.contributions.iloc[row], self.values.iloc[row]
            largest = effects[effects != 0].abs().nlargest(4).index
            lines += [
                f"  {effects[c]:+.3f}  {_format_feature_value(c, values[c])}" for c in largest
            ]
            if (others := effects.drop(largest)).any():
                lines.append(f"  {others.sum():+.3f}  all other columns")
        if len(self) > _PRINTED_ROWS:
            lines.append(f"... and {len(self) - _PRINTED_ROWS:,} more rows")
        return "\n".join(lines)


def compute_explanation(
    fitted: FittedModel,
    position: int | None,
    index: pd.Index | None,
    job: _core.Job,
    columns: Sequence[Column],
) -> tuple[Explanation, list[tuple[str, int]]]:
    """Explain the class at index `position`; with None, each row's predicted class."""
    (bases, scores, effects), unseen = _core.explain(fitted.model, position, job, columns)
    values = _copy_to_dataframe(dict(zip(fitted.feature_types, columns, strict=True)), index)
    selected = scores.argmax(axis=1) if position is None else np.full(len(scores), position)
    explanation = Explanation(
        labels=pd.Series(fitted.classes[selected], values.index, name="label"),
        base=pd.Series(np.take(bases, selected), values.index, name="base"),
        scores=pd.Series(scores[np.arange(len(scores)), selected], values.index, name="score"),
        contributions=pd.DataFrame(effects, values.index, values.columns, copy=False),
        values=values,
        classes=fitted.classes.tolist(),
        _fitted=fitted,
        _n_threads=job.n_threads,
    )
    return explanation, unseen


def _copy_to_dataframe(columns: Mapping[str, Column], index: pd.Index | None) -> pd.DataFrame:
    """A copy of the columns, so that later changes to the caller's table cannot reach it."""
    values = {
        name: pd.Categorical.from_codes(column.codes.astype(np.int32) - 1, column.names)
        if isinstance(column, _core.Labels)
        else column
        for name, column in columns.items()
    }
    return pd.DataFrame(values, index=index, copy=True)


def _format_feature_value(name: str, value: Any) -> str:
    if not isinstance(value, str):
        value = "missing" if math.isnan(value) else format_threshold(float(value))
    return f"{name} is {value}"
