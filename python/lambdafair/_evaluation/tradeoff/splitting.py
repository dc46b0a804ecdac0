"""The training rows and the test rows of a trade-off."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import train_test_split
from sklearn.utils import _safe_indexing

from lambdafair._data.alignment import check_row_order
from lambdafair._data.frame import read_frame
from lambdafair._data.label_lookup import find_labels
from lambdafair._estimators.parity.inputs import list_probability_tables
from lambdafair._estimators.target import read_target
from lambdafair._evaluation.model_introspection import is_model
from lambdafair._utils.messages import Term, Y, compose_message
from lambdafair._utils.validation import check_cutoff
from lambdafair.metrics._inputs import check_same_rows, read_columns

type TestInput = tuple[Any, Any] | tuple[Any, Any, Any] | float

_TEST = Term("test", "--test-fraction")


@dataclass(frozen=True)
class Dataset:
    X: Any
    y: Any
    sample_weight: Any = None
    group_probabilities: Any = None


@dataclass(frozen=True)
class Split:
    training: Dataset
    test: Dataset
    # None, a fitted model, or a score per test row.
    incumbent: Any
    # Whether the test rows were drawn from X.
    is_held_out: bool


def split_dataset(dataset: Dataset, test: TestInput, incumbent: Any = None) -> Split:
    if not isinstance(test, tuple | list):
        return _hold_out_rows(dataset, test, incumbent)
    names = ["X_test", "y_test"]
    if dataset.group_probabilities is not None:
        names.append("group_probabilities_test")
    if len(test) != len(names):
        raise ValueError(f"test must be ({', '.join(names)}), but has length {len(test)}")
    X_test, y_test, *probabilities = test
    check_row_order(X_test=X_test, y_test=y_test)
    _check_incumbent_rows(incumbent, X_test=X_test, y_test=y_test)
    return Split(dataset, Dataset(X_test, y_test, None, *probabilities), incumbent, False)


def encode_test_target(classes: list[Any], y: Any, row_count: int) -> NDArray[np.intp]:
    """Each test row's index in the training `classes`."""
    target = read_target(y, row_count)
    indices = find_labels(classes, target.classes)
    if -1 in indices:
        unknown_class = target.classes[indices.index(-1)]
        raise ValueError(
            f"the test outcomes hold {unknown_class!r}, which the training ones do not"
        )
    return np.array(indices)[target.codes]


def _check_incumbent_rows(incumbent: Any, **arguments: Any) -> None:
    if incumbent is None or is_model(incumbent):
        return
    (X_name, X), (y_name, y) = arguments.items()
    check_same_rows(**{y_name: y}, incumbent=incumbent)
    check_row_order(**{X_name: X}, incumbent=incumbent)


def _hold_out_rows(dataset: Dataset, fraction: float, incumbent: Any) -> Split:
    check_cutoff(_TEST, fraction)
    frame, y, weights = read_frame(dataset.X), dataset.y, dataset.sample_weight
    check_row_order(X=frame.source, y=y, sample_weight=weights)
    target = read_target(y, frame.n_rows, weights)
    _check_incumbent_rows(incumbent, X=frame.source, y=y)
    tables = {}
    for name, table in list_probability_tables(dataset.group_probabilities).items():
        check_same_rows(y=y, group_probabilities=table)
        check_row_order(X=frame.source, group_probabilities=table)
        columns = read_columns(table, name="group_probabilities")
        tables[name] = {label: np.asarray(values) for label, values in columns}
    if 1 in (counts := np.bincount(target.codes).tolist()):
        label = target.classes[counts.index(1)]
        raise ValueError(
            compose_message(t"class {label!r} of {Y} has one row, so none can be held out")
        )

    # As in `fit`, rows of weight 0 are dropped.
    rows = np.arange(frame.n_rows) if target.rows is None else target.rows
    parts = train_test_split(
        np.arange(len(rows)), test_size=float(fraction), stratify=target.codes, random_state=0
    )
    training_indices, test_indices = map(np.sort, parts)

    def select_rows(indices: NDArray[np.intp]) -> Dataset:
        selected = rows[indices]
        probabilities = {
            name: {label: values[selected] for label, values in table.items()}
            for name, table in tables.items()
        }
        return Dataset(
            _safe_indexing(frame.source, selected),
            _safe_indexing(y, selected),
            None if target.weights is None else target.weights[indices],
            probabilities or None,
        )

    if incumbent is not None and not is_model(incumbent):
        incumbent = _safe_indexing(incumbent, rows[test_indices])
    return Split(select_rows(training_indices), select_rows(test_indices), incumbent, True)
