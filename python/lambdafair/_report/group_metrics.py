"""Selection rates and error rates by protected group."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lambdafair._data.columns import encode_categories
from lambdafair._data.label_lookup import find_labels
from lambdafair._evaluation.audit import Audit
from lambdafair._evaluation.model_introspection import get_classes, is_model, unwrap_estimator
from lambdafair._model.decision import Cutoff, CutoffLike, format_cutoff, read_cutoff
from lambdafair._report.group_tables import REFERENCE, build_group_tables
from lambdafair._utils.formatting import POS_LABEL_EQUALS
from lambdafair._utils.messages import (
    CUTOFF,
    POS_LABEL,
    POS_OUTCOME,
    Y_PRED,
    Y_TRUE,
    compose_message,
)

if TYPE_CHECKING:
    from lambdafair.metrics._memberships import Memberships

_ARRAY_SCORES_HINT = compose_message(
    t"; 1 is a high score. Name the favourable label of {Y_TRUE} in {POS_OUTCOME}"
)
ONE_DECISION_ADVICE = compose_message(
    t"Everybody gets one decision, so there is no impact ratio. Give the score at which "
    t"decisions are really made in {CUTOFF}, or the decisions themselves in {Y_PRED}."
)


@dataclass(frozen=True)
class Decisions:
    """How scores become decisions, and what those are compared with."""

    # None for a single column of scores.
    classes: Any = None
    cutoff: CutoffLike = None
    pos_label: Any = None
    y_pred: Any = None
    y_true: Any = None
    pos_outcome: Any = None
    reference: Any = None
    # The cutoff that is saved with a lambdafair model.
    model_cutoff: Cutoff | None = None
    # False if nothing but the model's own `pos_label` asks for group tables.
    requires_groups: bool = True
    # False for a second model, if `y_pred` holds the decisions of the first.
    has_decisions: bool = True

    @classmethod
    def create(cls, scores: Any, pos_label: Any, **settings: Any) -> Self:
        """A lambdafair model supplies its cutoff and its `pos_label`."""
        model = unwrap_estimator(scores)
        if model is not None and pos_label is None:
            pos_label = model._fitted.pos_label
            settings["requires_groups"] = any(
                settings.get(name) is not None for name in ("y_pred", "y_true", "reference")
            )
        # A wrapper or a subclass may decide by a rule of its own.
        if (
            model is not None
            and model is scores
            and model.predict.__module__.startswith("lambdafair.")
        ):
            settings["model_cutoff"] = model._fitted.cutoff
        return cls(_get_score_classes(scores), pos_label=pos_label, **settings)

    def apply_to(self, scores: Any) -> Decisions:
        """The same settings for a second model. `y_pred` holds the first model's decisions only."""
        if self.y_pred is None and self.classes is not None and not is_model(scores):
            # Bare scores are probabilities of the first model's classes, decided at its cutoff.
            return replace(self, cutoff=self.get_named_cutoff(self.model_cutoff), reference=None)
        if self.y_pred is None:
            settings = {"y_true": self.y_true, "pos_outcome": self.pos_outcome}
            other = Decisions.create(scores, self.pos_label, cutoff=self.cutoff, **settings)
            return replace(other, requires_groups=False)
        return replace(self, classes=_get_score_classes(scores), has_decisions=False)

    def __post_init__(self) -> None:
        self._read_cutoff()
        if self.pos_label is None and not (self.y_pred is None and self.y_true is None):
            raise ValueError(
                compose_message(t"decisions and outcomes need {POS_LABEL}, the favourable label")
            )
        if self.pos_label is None and self.reference is not None:
            raise ValueError(
                compose_message(t"{REFERENCE} needs {POS_LABEL}, the favourable label")
            )
        if self.pos_outcome is not None and self.y_true is None:
            raise ValueError(
                compose_message(t"{POS_OUTCOME} is a label of {Y_TRUE}, which is not given")
            )

    @property
    def has_cutoff(self) -> bool:
        return self.cutoff is not None or self.model_cutoff is not None

    def format_cutoff(self, audit: Audit) -> str:
        cutoff = self._read_cutoff() or self.model_cutoff
        if self.classes is not None and cutoff is not None:
            return format_cutoff(cutoff, np.asarray(self.classes).tolist())
        if cutoff is not None and cutoff.class_index == 0:
            return f"0 for a score of {cutoff.second_class_threshold:g} or less"
        if (threshold := self.resolve_cutoff(audit)) is not None:
            return f"1 for a score of {threshold:g} or more"
        has_own_rule = audit._backend.decisions() is not None
        return "the model's own prediction" if has_own_rule else "the most probable outcome"

    def resolve_cutoff(self, audit: Audit) -> float | None:
        """The lowest score of the second class that decides it.

        None stands for the model's own `predict`, or else the most probable class.
        """
        if (cutoff := self._read_cutoff()) is not None:
            return cutoff.min_second_class_score
        is_one_score = self.classes is None and audit.scores.ndim == 1
        return 0.5 if is_one_score and audit._backend.decisions() is None else None

    def get_named_cutoff(self, default: Cutoff | None = None) -> CutoffLike:
        """`cutoff` with the class that it applies to, so that it needs no `pos_label`."""
        if self.classes is None or (cutoff := self._read_cutoff() or default) is None:
            return self.cutoff
        class_index, probability = cutoff
        return {np.asarray(self.classes).tolist()[class_index]: probability}

    def read_scored_outcomes(
        self, audit: Audit
    ) -> tuple[NDArray[np.float64], NDArray[np.bool_]] | None:
        """Each row's probability of the favourable outcome, and whether it had that outcome.

        None without `y_true`, or if no favourable label is a class of the scores.
        """
        if self.y_true is None:
            return None
        scores = audit.scores
        scores = np.column_stack([1 - scores, scores]) if scores.ndim == 1 else scores
        classes = np.arange(scores.shape[1]) if self.classes is None else np.asarray(self.classes)
        labels = [self.pos_label]
        if self.y_pred is not None and self.pos_outcome is not None:
            # `pos_label` is then a label of `y_pred`, which need not be coded like the classes.
            labels.insert(0, self.pos_outcome)
        indices = [find_labels(classes.tolist(), [label])[0] for label in labels]
        if not (indices := [index for index in indices if index >= 0]):
            return None
        _, outcomes = self._read_favourable(self._get_decisions(audit))
        return None if outcomes is None else (scores[:, indices[0]], outcomes)

    def _get_decisions(self, audit: Audit) -> Any:
        return self._derive_decisions(audit) if self.y_pred is None else self.y_pred

    def _read_cutoff(self) -> Cutoff | None:
        if self.cutoff is None:
            return None
        classes = [0, 1] if self.classes is None else np.asarray(self.classes).tolist()
        # With `y_pred`, `pos_label` is one of its labels, and the cutoff does not select rows.
        return read_cutoff(self.cutoff, classes, self.pos_label if self.y_pred is None else None)

    def build_tables(
        self, audit: Audit, features: Mapping[str, Memberships]
    ) -> dict[str, pd.DataFrame]:
        """`metrics.group_table` for each of `features`, and for all known groups together."""
        if self.pos_label is None or not self.has_decisions:
            return {}
        if not features and self.requires_groups:
            raise ValueError(
                compose_message(t"{POS_LABEL} requires groups, but no column is protected")
            )
        if not features:
            return {}
        selected, truth = self._read_favourable(self._get_decisions(audit))
        return build_group_tables(features, selected, truth, self.pos_label, self.reference)

    def _read_favourable(self, y_pred: Any) -> tuple[NDArray[np.bool_], NDArray[np.bool_] | None]:
        """Whether each row's decision is favourable, and its outcome if `y_true` is given."""
        # Imported late, since the command's plain audit needs no SciPy.
        from lambdafair.metrics._inputs import read_columns, read_decisions

        if self.y_true is None:
            return read_decisions(self.pos_label, y_pred=y_pred)[0], None
        positive_label = self.pos_label if self.pos_outcome is None else self.pos_outcome
        _, labels = encode_categories(read_columns(self.y_true, name="y_true")[0][1], "y_true")
        if len(labels) == 2 and find_labels(labels, [positive_label]) == [-1]:
            raise ValueError(
                compose_message(
                    t"{positive_label!r} is not among the labels of {Y_TRUE}, {labels}. "
                    t"Name the favourable one in {POS_OUTCOME}"
                )
            )
        if self.pos_outcome is None:
            selected, truth = read_decisions(positive_label, y_pred=y_pred, y_true=self.y_true)
        else:
            (selected,) = read_decisions(self.pos_label, y_pred=y_pred)
            (truth,) = read_decisions(positive_label, y_true=self.y_true)
        return selected, truth

    def _derive_decisions(self, audit: Audit) -> Any:
        decisions = audit._compute_decisions(self.resolve_cutoff(audit))
        n_classes = max(2, decisions.shape[1])
        class_indices = (
            decisions[:, 0].astype(np.intp) if n_classes == 2 else decisions.argmax(axis=1)
        )
        classes = np.arange(n_classes) if self.classes is None else np.asarray(self.classes)
        if find_labels(classes.tolist(), [self.pos_label]) == [-1]:
            hint = _ARRAY_SCORES_HINT if self.classes is None and n_classes == 2 else ""
            raise ValueError(
                compose_message(
                    t"{POS_LABEL_EQUALS}{self.pos_label!r} is not among the decisions "
                    t"{classes.tolist()}{hint}"
                )
            )
        return classes[class_indices]


def read_protected_features(
    audit: Audit, X: Any, group_probabilities: Any
) -> dict[str, Memberships]:
    """The protected columns, then the features that only `group_probabilities` describes."""
    from lambdafair.metrics._inputs import check_same_rows
    from lambdafair.metrics._memberships import (
        Memberships,
        create_unknown_groups,
        read_memberships,
    )

    features = {name: Memberships(groups) for name, groups in audit._groups.items()}
    if group_probabilities is None:
        return features
    # Imported late, since it loads scikit-learn.
    from lambdafair._estimators.parity.inputs import list_probability_tables

    for name, table in list_probability_tables(group_probabilities).items():
        rows = X if isinstance(X, pd.DataFrame) else range(audit.n_rows)
        check_same_rows(X=rows, group_probabilities=table)
        groups = audit._groups.get(name) or create_unknown_groups(audit.n_rows)
        features[name] = read_memberships(table, groups, "group_probabilities")
    return features


def _get_score_classes(scores: Any) -> Any:
    """A model's classes, or 0, 1 and so on for the columns of an array; None for one column."""
    if is_model(scores):
        return get_classes(scores)
    shape = np.shape(scores)
    return np.arange(shape[1]) if len(shape) == 2 and shape[1] > 1 else None
