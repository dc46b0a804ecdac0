"""The base class of all classifiers: input validation, fitted state and scoring."""

import inspect
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from lambdafair import _core
from lambdafair._data.alignment import check_row_order
from lambdafair._data.dask import is_dask, predict_partitions
from lambdafair._data.frame import ColumnRefs, read_frame
from lambdafair._data.label_lookup import is_recoding
from lambdafair._data.preprocessing import PreparedTable, prepare_table
from lambdafair._data.similarity import Similarity
from lambdafair._estimators.decision_settings import find_rate_cutoff, read_decision_settings
from lambdafair._estimators.target import Target, read_target
from lambdafair._model.decision import CutoffLike, is_number_ambiguous
from lambdafair._model.fitted_model import FittedModel, RowCall, warn_unseen_categories
from lambdafair._model.parameter_codec import encode_parameters
from lambdafair._sql.export import build_query
from lambdafair._utils.atomic_write import atomic_write
from lambdafair._utils.execution import create_job
from lambdafair._utils.optional_dependencies import import_extra

T = TypeVar("T")


class BaseClassifier(ClassifierMixin, BaseEstimator):
    """A scikit-learn classifier that scores through the `lambdafair-model` crate."""

    protected: ColumnRefs
    n_jobs: int | None
    verbose: bool | int | None
    # The defaults of an estimator without these parameters.
    cutoff: CutoffLike = None
    selection_rate: float | None = None
    pos_label: Any = None

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Predict the probability of each class.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            A DataFrame, an array or a list of dicts. Named columns are matched by name.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            In the order of `classes_`. A Dask DataFrame gives a lazy DataFrame.

        Examples
        --------
        >>> import lambdafair as lf
        >>> X, y = [{"income": 5}, {"income": 35}] * 20, [0, 1] * 20
        >>> model = lf.FairTreeClassifier(min_fairness=0).fit(X, y)
        >>> model.predict_proba([{"income": 35}])
        array([[0., 1.]])
        """
        if is_dask(X):
            return predict_partitions(self, "predict_proba", X)
        return self._fitted.score_table(X, type(self).__name__, self.n_jobs, self.verbose)

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict each row's class by `cutoff_`.

        Without a cutoff it is the most probable class; a tie goes to the first in `classes_`.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            A DataFrame, an array or a list of dicts. Named columns are matched by name.

        Returns
        -------
        ndarray of shape (n_rows,)
            The class labels. A Dask DataFrame gives a lazy Series.

        Examples
        --------
        >>> import lambdafair as lf
        >>> X, y = [{"income": 5}, {"income": 35}] * 20, [0, 1] * 20
        >>> model = lf.FairTreeClassifier(min_fairness=0).fit(X, y)
        >>> model.predict([{"income": 5}, {"income": 35}])
        array([0, 1])
        """
        if is_dask(X):
            return predict_partitions(self, "predict", X)
        scores = self.predict_proba(X)
        return self.classes_.take(self._fitted.decide(scores))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute the mean accuracy of `predict`.

        Raises ValueError if the pandas index of one argument is a permutation of another's.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            A DataFrame, an array or a list of dicts. Named columns are matched by name.
        y : array-like of shape (n_rows,)
            The class labels.
        sample_weight : array-like of shape (n_rows,), default=None
            Non-negative row weights.

        Returns
        -------
        float
            The weighted fraction of correct predictions.

        Examples
        --------
        >>> import lambdafair as lf
        >>> X, y = [{"income": 5}, {"income": 35}] * 20, [0, 1] * 20
        >>> model = lf.FairTreeClassifier(min_fairness=0).fit(X, y)
        >>> model.score(X, y)
        1.0
        """
        check_row_order(X=X, y=y, sample_weight=sample_weight)
        return float(super().score(X, y, sample_weight))

    def predict_proba_one(self, row: Mapping[Any, Any]) -> dict[Any, float]:
        """Predict the class probabilities of one row, without building a table.

        Parameters
        ----------
        row : mapping
            Values by column name. A missing value is None or NaN.

        Returns
        -------
        dict
            The probability of each class, bit for bit as from `predict_proba`.

        Examples
        --------
        >>> import lambdafair as lf
        >>> X, y = [{"income": 5}, {"income": 35}] * 20, [0, 1] * 20
        >>> model = lf.FairTreeClassifier(min_fairness=0).fit(X, y)
        >>> model.predict_proba_one({"income": 35})
        {0: 0.0, 1: 1.0}
        """
        if type(row) is not dict:
            row = _to_dict(row)
        result = self._fitted.row_scorer.score(row)
        if result is None:
            return dict(
                zip(self.classes_.tolist(), self.predict_proba([row])[0].tolist(), strict=True)
            )
        if result[1]:
            warn_unseen_categories(result[1], stacklevel=3)
        return result[0]

    def predict_one(self, row: Mapping[Any, Any]) -> Any:
        """Predict the class of one row.

        Parameters
        ----------
        row : mapping
            Values by column name. A missing value is None or NaN.

        Returns
        -------
        object
            The class label, as from `predict`.

        Examples
        --------
        >>> import lambdafair as lf
        >>> X, y = [{"income": 5}, {"income": 35}] * 20, [0, 1] * 20
        >>> model = lf.FairTreeClassifier(min_fairness=0).fit(X, y)
        >>> model.predict_one({"income": 35})
        1
        """
        scores = self.predict_proba_one(row)
        return list(scores)[self._fitted.model.decide_row(list(scores.values()))]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model atomically as JSON, for `lambdafair.load` or the Rust crate.

        The file holds the parameters of the fit, and no training rows.

        Parameters
        ----------
        path : str or path-like
            The file to write or replace.

        Examples
        --------
        >>> import lambdafair as lf
        >>> X, y = [{"income": 5}, {"income": 35}] * 20, [0, 1] * 20
        >>> model = lf.FairTreeClassifier(min_fairness=0).fit(X, y)
        >>> model.save("model.json")
        """
        text = self._fitted.model.to_json()
        with atomic_write(path) as temporary_path:
            temporary_path.write_text(text, encoding="utf-8")

    def to_onnx(self, path: str | os.PathLike[str]) -> None:
        """Write the model atomically as ONNX.

        Each feature is an input of shape (n_rows, 1): doubles with NaN for a missing value, or
        strings with "" for one. The outputs are `label` and `probabilities`.

        Parameters
        ----------
        path : str or path-like
            The file to write or replace.

        Examples
        --------
        >>> import lambdafair as lf
        >>> X, y = [{"income": 5}, {"income": 35}] * 20, [0, 1] * 20
        >>> model = lf.FairTreeClassifier(min_fairness=0).fit(X, y)
        >>> model.to_onnx("model.onnx")
        """
        export = import_extra("lambdafair._onnx.export", extra="onnx", purpose="to_onnx")
        content = export.serialize_model(self._fitted)
        with atomic_write(path) as temporary_path:
            temporary_path.write_bytes(content)

    def to_sql(
        self, table: str | Sequence[str], dialect: str, *, keep_columns: Sequence[str] = ()
    ) -> str:
        """Build one SELECT that scores every row of a database table.

        Its columns are `keep_columns`, `prediction` and `probability_<class>` for each class.
        Every model but a neural network can be exported.

        Parameters
        ----------
        table : str or sequence of str
            The name of a table or view, or its parts, such as `("schema", "table")`.
        dialect : {"duckdb", "postgresql", "sqlite"}
            The database that will run the query.
        keep_columns : sequence of str, default=()
            Columns of the table to return too, such as its key. SQL does not guarantee row order.

        Returns
        -------
        str
            The query, without a final semicolon.

        Examples
        --------
        >>> import duckdb
        >>> import lambdafair as lf
        >>> X, y = [{"income": 5}, {"income": 35}] * 20, [0, 1] * 20
        >>> model = lf.FairTreeClassifier(min_fairness=0).fit(X, y)
        >>> connection = duckdb.connect().execute("CREATE TABLE loans AS SELECT 7 id, 35 income")
        >>> connection.execute(model.to_sql("loans", "duckdb", keep_columns=["id"])).fetchall()
        [(7, 1, 0.0, 1.0)]
        """
        return build_query(self._fitted, table, dialect, keep_columns)

    @property
    def classes_(self) -> NDArray[Any]:
        """The sorted class labels, of shape (n_classes,)."""
        return self._fitted.classes

    @property
    def cutoff_(self) -> CutoffLike:
        """The cutoff that `predict` applies, in a form that the `cutoff` parameter accepts.

        A number is for the second class. It is `{class: probability}` if it is for the first, or
        if a number would be ambiguous. None decides the most probable class.
        """
        cutoff, classes = self._fitted.cutoff, self.classes_.tolist()
        if cutoff is None:
            return None
        if cutoff.class_index == 0 or is_number_ambiguous(classes, self._fitted.pos_label):
            return {classes[cutoff.class_index]: cutoff.probability}
        return cutoff.probability

    @property
    def n_features_in_(self) -> int:
        """The number of columns of the training table."""
        return len(self._fitted.input_names)

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The column names of the training table, of shape (n_features_in_,), if it had any."""
        if not self._fitted.model.has_input_names:
            raise AttributeError("the model was fitted on a table without column names")
        return np.array(self._fitted.input_names, dtype=object)

    @property
    def protected_(self) -> tuple[str, ...]:
        """The names of the protected columns."""
        return tuple(self._fitted.model.protected_columns)

    def __getstate__(self) -> dict[str, Any]:
        """Store the model as its JSON text, so that a pickle names no private class."""
        state = dict(super().__getstate__())
        if "_state" in state:
            state["_model_json"] = state.pop("_state").model.to_json()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        """As in `load`, a parameter that is newer than the pickle gets its default."""
        parameters = inspect.signature(self._get_library_class()).parameters.values()
        state = {p.name: p.default for p in parameters} | state
        if "_model_json" in state:
            state["_state"] = FittedModel(_core.Model.from_json(state.pop("_model_json")))
        super().__setstate__(state)

    def __sklearn_is_fitted__(self) -> bool:
        return "_state" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @property
    def _fitted(self) -> FittedModel:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first")
        return self._state

    def _validate_fit_data(
        self,
        job: _core.Job,
        X: Any,
        y: Any,
        similarity: Similarity | None,
        sample_weight: Any = None,
        class_weight: Any = None,
    ) -> tuple[PreparedTable, Target]:
        frame = read_frame(X)
        check_row_order(X=frame.source, y=y, sample_weight=sample_weight)
        target = read_target(y, frame.n_rows, sample_weight, class_weight)
        decision = read_decision_settings(self, target.classes, target.sample_weights)
        target = replace(target, decision=decision)
        prepared = prepare_table(
            job, frame, self.protected, similarity, target.rows, outcomes=target.codes
        )
        name = str(getattr(y, "name", None))
        if name in prepared.origin["sources"] and is_recoding(name, frame.column(name), y):
            raise ValueError(
                f"column {name!r} is the outcome y itself. The model would only read it off, and "
                "look both accurate and fair. Drop it from X"
            )
        return prepared.prepare_for_fit(), target

    def _set_fitted_state(
        self, prepared: PreparedTable, target: Target, predictor: _core.Predictor, **summaries: Any
    ) -> None:
        """Store the model. `summaries` are JSON values, described in `metadata_schema`."""
        header = {
            "classes": target.classes,
            "inputs": prepared.frame.names,
            "named": prepared.frame.named,
            "protected": prepared.protected,
            "output": prepared.output,
            "estimator": {
                **self._serialize_parameters(prepared),
                "summaries": {"distance": prepared.origin, **summaries},
            },
        }
        model = _core.Model(json.dumps(header), prepared.table, predictor)
        settings, cutoff = target.decision, target.decision.cutoff
        if settings.selection_rate is not None:
            with create_job(self.n_jobs, self.verbose) as job:
                scores, _ = model.score(job, prepared.table.columns)
            cutoff = find_rate_cutoff(settings, scores)
        self._state = FittedModel(model.with_decision_rule(cutoff, settings.favourable_index))

    @classmethod
    def _get_library_class(cls) -> type:
        return next(c for c in cls.__mro__ if c.__module__.partition(".")[0] == "lambdafair")

    def _serialize_parameters(self, prepared: PreparedTable) -> dict[str, Any]:
        """The class and parameters to save. A user's subclass is saved as the class it extends."""
        library_class = self._get_library_class()
        names = inspect.signature(library_class).parameters
        parameters = {name: getattr(self, name) for name in names if hasattr(self, name)}
        if isinstance(self.protected, Iterator):
            parameters["protected"] = prepared.protected
        signs: Any = parameters.get("monotonic_cst")
        if hasattr(signs, "items"):
            # A Series would be saved as a list, without the column names in its index.
            parameters["monotonic_cst"] = dict(signs.items())
        return {"class": library_class.__name__, "parameters": encode_parameters(parameters)}

    def _run_on_table(self, X: Any, call: RowCall[T]) -> T:
        return self._fitted.run_on_table(X, call, type(self).__name__, self.n_jobs, self.verbose)


def _to_dict(row: Any) -> dict[Any, Any]:
    if getattr(row, "ndim", 1) != 1:
        raise TypeError("row must be one row, not a table; predict_proba takes tables")
    if not hasattr(row, "keys"):
        raise TypeError(f"row must map column names to values, not be a {type(row).__name__}")
    values = dict(row)
    if len(values) < len(row.keys()):
        raise ValueError("the row has more than one column of the same name")
    return values
