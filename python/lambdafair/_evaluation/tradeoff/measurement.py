"""Measures certified models and an incumbent on the test rows."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lambdafair._data.columns import mask_missing_values
from lambdafair._data.frame import read_frame
from lambdafair._data.groups import MIN_GROUP_SIZE, Groups, bin_numeric_groups, read_group_column
from lambdafair._data.label_lookup import find_labels
from lambdafair._estimators.certified_base import BaseCertifiedClassifier
from lambdafair._estimators.decision_settings import RATE_TOLERANCE
from lambdafair._estimators.parity.inputs import list_probability_tables
from lambdafair._evaluation.model_introspection import is_model
from lambdafair._evaluation.tradeoff.incumbent import Incumbent, read_incumbent
from lambdafair._evaluation.tradeoff.result import Policy
from lambdafair._evaluation.tradeoff.splitting import Dataset, Split, encode_test_target
from lambdafair._stats.ranking import compute_auc
from lambdafair.metrics._confusion import Floats
from lambdafair.metrics._inputs import check_same_rows
from lambdafair.metrics._intervals import compute_p_rule_interval
from lambdafair.metrics._memberships import Memberships, create_unknown_groups, read_memberships
from lambdafair.plots._protocols import get_p_rule_columns

# Nearly one decision meets any p%-rule. So the rows without the most frequent decision must exceed
# this fraction of their expected count.
_MIN_MINORITY_FRACTION = 0.1


@dataclass(frozen=True)
class TestSet:
    X: Any
    codes: NDArray[np.intp]
    class_count: int
    favourable_index: int | None
    features: dict[str, Memberships]
    incumbent: Incumbent | None
    # Whether some group of the training rows has no test row.
    lacks_group: bool
    notes: list[str]

    @property
    def selected_index(self) -> int:
        """The class whose selection rate is reported."""
        return self.class_count - 1 if self.favourable_index is None else self.favourable_index


def read_test_set(model: BaseCertifiedClassifier, split: Split, has_p_rule: bool) -> TestSet:
    classes, pos_label = model.classes_.tolist(), model._fitted.pos_label
    frame = read_frame(split.test.X)
    codes = encode_test_target(classes, split.test.y, frame.n_rows)
    if np.ptp(codes) == 0:
        raise ValueError(f"every test row has the class {classes[codes[0]]!r}, so AUC is undefined")
    training_count = read_frame(split.training.X).n_rows
    notes = [
        f"The test rows were held out at random; the models are fitted on the other "
        f"{training_count:,}."
        if split.is_held_out
        else f"The models are fitted on {training_count:,} training rows."
    ]

    features, lacks_group = {}, False
    tables = list_probability_tables(split.test.group_probabilities)
    if set(tables) != set(list_probability_tables(split.training.group_probabilities)):
        raise ValueError("group_probabilities must name the same features for X and for X_test")
    for name in dict.fromkeys([*model.protected_, *tables]):
        groups = _read_groups(model, split.test, name)
        if name in tables:
            check_same_rows(y_test=split.test.y, group_probabilities=tables[name])
            features[name] = read_memberships(tables[name], groups, "group_probabilities")
        # `min_p_rule` compares distinct values, so it must not be measured on quartiles.
        elif not has_p_rule and (binned := bin_numeric_groups(groups)) is not groups:
            features[name] = Memberships(binned)
            notes.append(f"The groups of {name} are its quartiles.")
        else:
            features[name] = Memberships(groups)
            training_labels = _read_groups(model, split.training, name).labels
            if absent_count := find_labels(groups.labels, training_labels).count(-1):
                lacks_group = True
                notes.append(f"{absent_count} group(s) of {name} have no test row.")
        if small_count := np.count_nonzero(features[name].count_rows() < MIN_GROUP_SIZE):
            notes.append(
                f"{small_count} group(s) of {name} have under {MIN_GROUP_SIZE} test rows, so its "
                "p%-rule is imprecise."
            )

    incumbent = None
    if split.incumbent is not None:
        incumbent = read_incumbent(split.incumbent, frame, classes, codes)
        if split.is_held_out and is_model(split.incumbent):
            notes.append("If the incumbent was trained on X, its metrics are in-sample.")
    index = None if pos_label is None else find_labels(classes, [pos_label])[0]
    return TestSet(frame, codes, len(classes), index, features, incumbent, lacks_group, notes)


def build_table(
    models: dict[Policy, BaseCertifiedClassifier], test: TestSet
) -> tuple[pd.DataFrame, list[str]]:
    """Return `CertifiedTradeoff.table`, and any note on the incumbent's selection rate."""
    first = next(iter(models.values()))
    scores = [model.predict_proba(test.X) for model in models.values()]
    decisions = [model._fitted.decide(s) for model, s in zip(models.values(), scores, strict=True)]
    expected_minority = max(map(_compute_minority_fraction, decisions))
    if first.cutoff is None and first.selection_rate is None:
        expected_minority = max(expected_minority, _compute_minority_fraction(test.codes))
    min_minority = _MIN_MINORITY_FRACTION * expected_minority

    rows: list[dict[str, Any]] = [
        {"model": "certified", "strictness": strictness, "min_p_rule": min_p_rule}
        | _measure_scores(probabilities, test.codes)
        | _measure_decisions(class_indices, test, min_minority)
        for (strictness, min_p_rule), probabilities, class_indices in zip(
            models, scores, decisions, strict=True
        )
    ]
    notes = []
    if test.incumbent is not None:
        reference = next((row for row in rows if not row["one_decision"]), rows[0])
        rate = first.selection_rate or reference["selection_rate"]
        rows.append(
            {"model": "incumbent", "strictness": None, "min_p_rule": None}
            | _measure_incumbent_scores(test.incumbent, test.codes)
            | _measure_decisions(
                test.incumbent.decide(test.selected_index, rate), test, min_minority
            )
        )
        if abs(rows[-1]["selection_rate"] - rate) > max(RATE_TOLERANCE, 1 / len(test.codes)):
            notes.append(
                f"The incumbent cannot select {rate:.1%}, since rows with equal scores share a "
                "decision, so its p%-rule is at another rate."
            )
    table = pd.DataFrame(rows).astype({"strictness": float, "min_p_rule": float})
    table["p_rule_status"] = [_compute_rule_status(row, test) for row in rows]
    table["one_decision"] = table.pop("one_decision")
    table["pareto"] = _find_pareto_front(table, list(test.features))
    return table, notes


def _read_groups(model: BaseCertifiedClassifier, dataset: Dataset, name: str) -> Groups:
    frame = read_frame(dataset.X)
    if name not in model.protected_:
        return create_unknown_groups(frame.n_rows)
    frame = frame.align_columns(model._fitted.input_names, [name], "tradeoff")
    codes = model.similarity_.get_missing_values(name)
    return read_group_column(name, mask_missing_values(name, frame.column(name), codes))


def _compute_minority_fraction(class_indices: NDArray[np.intp]) -> float:
    return float(1 - np.bincount(class_indices).max() / len(class_indices))


def _compute_log_loss(probabilities: Floats, codes: NDArray[np.intp]) -> float:
    likelihoods = probabilities[np.arange(len(codes)), codes]
    return float(-np.log(likelihoods.clip(np.finfo(np.float64).eps)).mean())


def _measure_scores(probabilities: Floats, codes: NDArray[np.intp]) -> dict[str, Any]:
    """With over two classes, AUC is the mean of each class against the rest."""
    indices = [1] if probabilities.shape[1] == 2 else np.unique(codes).tolist()
    auc = np.mean([compute_auc(probabilities[:, index], codes == index) for index in indices])
    return {"auc": float(auc), "log_loss": _compute_log_loss(probabilities, codes)}


def _measure_incumbent_scores(incumbent: Incumbent, codes: NDArray[np.intp]) -> dict[str, Any]:
    metrics = _measure_scores(np.column_stack([1 - incumbent.scores, incumbent.scores]), codes)
    return metrics if incumbent.is_probability else metrics | {"log_loss": math.nan}


def _measure_decisions(
    decisions: NDArray[np.intp], test: TestSet, min_minority: float
) -> dict[str, Any]:
    is_one_decision = _compute_minority_fraction(decisions) <= min_minority
    row: dict[str, Any] = {
        "accuracy": float(np.mean(decisions == test.codes)),
        "selection_rate": float(np.mean(decisions == test.selected_index)),
        "one_decision": is_one_decision,
    }
    # As for `min_p_rule`, without a favourable class the p%-rule is the lowest of any decision.
    indices = np.unique(decisions) if test.favourable_index is None else [test.favourable_index]
    for name, memberships in test.features.items():
        interval = [math.nan] * 3
        if not is_one_decision and len(memberships.groups.labels) > 1:
            estimates = [memberships.estimate_rates(decisions == index) for index in indices]
            interval = np.min([compute_p_rule_interval(e) for e in estimates], axis=0).tolist()
        row |= dict(zip(get_p_rule_columns(name), interval, strict=True))
    return row


def _compute_rule_status(row: dict[str, Any], test: TestSet) -> str | None:
    if (min_p_rule := row["min_p_rule"]) is None:
        return None
    intervals = [[row[column] for column in get_p_rule_columns(name)] for name in test.features]
    if row["one_decision"] or any(p_rule < min_p_rule for p_rule, _, _ in intervals):
        return "not met"
    is_met = not test.lacks_group and all(low >= min_p_rule for _, low, _ in intervals)
    return "met" if is_met else "inconclusive"


def _find_pareto_front(table: pd.DataFrame, features: list[str]) -> NDArray[np.bool_]:
    """Whether no other row is as good in AUC, strictness and lowest p%-rule, and better in one.

    The incumbent has no certificate, so it counts as strictness 0.
    """
    p_rules = table[[get_p_rule_columns(name)[0] for name in features]].dropna(axis=1, how="all")
    objectives = table[["auc", "strictness"]].assign(p_rule=p_rules.min(axis=1, skipna=False))
    values = objectives.astype(float).fillna(0).to_numpy()
    is_eligible = ~table["one_decision"].to_numpy()
    differences = values[is_eligible, None] - values
    is_dominated = ((differences >= 0).all(axis=2) & (differences > 0).any(axis=2)).any(axis=0)
    return is_eligible & ~is_dominated
