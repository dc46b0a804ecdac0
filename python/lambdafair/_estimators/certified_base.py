"""The base classes of the certified estimators."""

from abc import abstractmethod
from dataclasses import asdict, replace
from typing import Any, Literal, Self, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lambdafair import _core
from lambdafair._data.columns import Column
from lambdafair._data.preprocessing import PreparedTable
from lambdafair._data.similarity import Similarity
from lambdafair._estimators.fit_warnings import is_constant, is_one_decision, warn_if_one_decision
from lambdafair._estimators.monotonicity import read_monotonic_signs, warn_if_signs_reversed
from lambdafair._estimators.parity.inputs import check_min_p_rule, read_parity_features
from lambdafair._estimators.parity.messages import warn_about_parity
from lambdafair._estimators.parity.mixin import ParityMixin
from lambdafair._estimators.parity.verification import verify_parity
from lambdafair._estimators.target import Target
from lambdafair._estimators.tree_base import BaseTreeClassifier
from lambdafair._model.certificate import build_certificate
from lambdafair._utils.execution import create_job
from lambdafair._utils.validation import check_integer

# The grower's parameters, and the maximum tree count, maximum leaf count, learning rate and seed.
type BoostingParams = tuple[_core.GrowerParams, int, int, float, int]

_MAX_LEAVES = 4096
_SAMPLE_ROW_COUNT = 1024
_CONSTANT_ADVICE = "No feature is informative, or the scales and weights allow no difference"


class BaseCertifiedClassifier(BaseTreeClassifier):
    """A classifier whose Lipschitz bound and monotonicity the model crate proves."""

    max_leaf_nodes: int | Literal["auto"]
    monotonic_cst: Any

    @property
    def certificate_(self) -> pd.DataFrame:
        """What is proved of each feature, for every possible input.

        `allowed_change` and `proven_change` are in the unit of `output`, per `scale` of a number
        or per change of category. `direction` is that of the second class's probability.
        """
        return build_certificate(self._fitted, self._certified)

    @property
    def _certified(self) -> _core.Certified:
        return cast("_core.Certified", self._fitted.predictor)

    def _read_monotonic_signs(self, prepared: PreparedTable, target: Target) -> list[int]:
        signs = read_monotonic_signs(
            self.monotonic_cst, prepared.frame, prepared.table, len(target.classes)
        )
        warn_if_signs_reversed(signs, prepared.table, target)
        return signs

    def _resolve_max_leaves(self, auto: float) -> int:
        if self.max_leaf_nodes == "auto":
            return max(2, round(auto))
        return check_integer("max_leaf_nodes", self.max_leaf_nodes, 2, _MAX_LEAVES)

    def _check_decisions(
        self, job: _core.Job, prepared: PreparedTable, stacklevel: int = 4
    ) -> NDArray[np.float64]:
        """Warn if all training rows get one decision; return their scores."""
        scores, _ = self._fitted.model.score(job, prepared.table.columns)
        warn_if_one_decision(
            self.classes_,
            scores,
            constant_advice=_CONSTANT_ADVICE,
            cutoff=self._fitted.cutoff,
            stacklevel=stacklevel,
        )
        return scores


class BaseCertifiedEnsemble(ParityMixin, BaseCertifiedClassifier):
    """An additive model, with or without boosted trees."""

    similarity: Similarity | None
    link: Literal["auto", "logistic"]
    class_weight: Any
    min_p_rule: float | None

    @abstractmethod
    def _build_boosting_params(self, target: Target) -> BoostingParams | None:
        """None fits no trees."""

    def _has_two_decisions_in_sample(self, job: _core.Job, prepared: PreparedTable) -> bool:
        """Usually true, which spares scoring all training rows: a sixth of the fit."""
        columns = [_sample_column(column) for column in prepared.table.columns]
        scores, _ = self._fitted.model.score(job, columns)
        return not (is_constant(scores) or is_one_decision(scores, self._fitted.cutoff))

    def _fit_ensemble(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        group_probabilities: Any,
        *,
        verifies_p_rule: bool = True,
        fit_data: tuple[PreparedTable, Target] | None = None,
    ) -> Self:
        """`verifies_p_rule=False` skips warnings, `p_rule_` and the correction of optimism."""
        if self.link not in ("auto", "logistic"):
            raise ValueError(f"link must be 'auto' or 'logistic', not {self.link!r}")
        if self.min_p_rule is None and group_probabilities is not None:
            raise ValueError("group_probabilities are used only by min_p_rule, which is None")
        with create_job(self.n_jobs, self.verbose) as job:
            # A trade-off validates the data once for all values of `min_p_rule`.
            prepared, target = fit_data or self._validate_fit_data(
                job, X, y, self.similarity, sample_weight, self.class_weight
            )
            parity = None
            if self.min_p_rule is not None:
                min_p_rule = check_min_p_rule(self.min_p_rule, target)
                features = read_parity_features(prepared, target, y, group_probabilities)
                groups = [memberships.to_core() for memberships in features.values()]
                parity = min_p_rule, groups, target.decision, verifies_p_rule
            (predictor, gains), diagnostics = _core.fit_certified_ensemble(
                job,
                prepared.table,
                target.to_core(),
                self._read_monotonic_signs(prepared, target),
                self.link == "auto" and prepared.output == "probability",
                self._build_boosting_params(target),
                parity,
            )
            self._set_fitted_state(prepared, target, predictor, gains=gains)
            if not verifies_p_rule:
                return self
            if parity is None and self._has_two_decisions_in_sample(job, prepared):
                return self
            scores = self._check_decisions(job, prepared, stacklevel=5)
        if parity is not None:
            decisions = self._fitted.decide(scores)
            result = verify_parity(min_p_rule, features, target, scores, decisions, *diagnostics)
            # The cutoff is passed as found, so that a selection rate is not resolved twice.
            decision = replace(target.decision, cutoff=self._fitted.cutoff, selection_rate=None)
            target = replace(target, decision=decision)
            self._set_fitted_state(prepared, target, predictor, gains=gains, parity=asdict(result))
            warn_about_parity(result, self._fitted.pos_label, stacklevel=4)
        return self


def _sample_column(column: Column) -> Column:
    """Evenly spaced rows of an encoded column."""
    values = column.codes if isinstance(column, _core.Labels) else column
    sample = values[:: max(1, len(values) // _SAMPLE_ROW_COUNT)]
    if isinstance(column, _core.Labels):
        return _core.Labels("sample", sample.astype(np.int32) - 1, column.names)
    return sample.astype(np.float64)
