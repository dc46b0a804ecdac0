"""Everything that a report measures about one model, and the status that follows from it."""

import warnings
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from lambdafair._data.frame import read_frame
from lambdafair._evaluation.audit import Audit, audit
from lambdafair._evaluation.audit.fairness_check import FairnessCheck
from lambdafair._evaluation.model_introspection import is_model
from lambdafair._evaluation.probe import Probe, probe
from lambdafair._evaluation.probe.thresholds import list_exceeded_limits
from lambdafair._report.group_metrics import Decisions
from lambdafair._report.performance import Performance, measure_performance
from lambdafair._utils.messages import get_command_wording
from lambdafair.exceptions import FewSimilarPairsWarning

if TYPE_CHECKING:
    from lambdafair.metrics._memberships import Memberships


@dataclass(frozen=True)
class Assessment:
    audit: Audit
    # None for scores without a model.
    model: Any
    decisions: Decisions
    groups: dict[str, pd.DataFrame]
    performance: Performance | None
    probe: Probe | None
    # Why a model has no probe.
    probe_error: str | None
    check: FairnessCheck | None


@dataclass(frozen=True)
class Assessor:
    """The table and the settings that the models of one report have in common."""

    X: Any
    features: dict[str, Memberships]
    min_fairness: float | None
    # `n_jobs` and `verbose`.
    execution_params: dict[str, Any]

    def assess_scores(self, result: Audit, scores: Any, decisions: Decisions) -> Assessment:
        model = scores if is_model(scores) else None
        groups = decisions.build_tables(result, self.features)
        outcomes = decisions.read_scored_outcomes(result)
        performance = None if outcomes is None else measure_performance(*outcomes, self.features)
        findings, error = (None, None) if model is None else self._probe(result, model, decisions)
        check = None
        if self.min_fairness is not None:
            check = _apply_probe(result.check_fairness(self.min_fairness), findings, error)
        return Assessment(result, model, decisions, groups, performance, findings, error, check)

    def assess_comparison(self, first: Assessment, scores: Any) -> Assessment:
        """Assess a second model under the distance and the protected columns of `first`."""
        policy = first.audit
        if isinstance(scores, str):
            frame = read_frame(self.X)
            scores = frame.column(frame.resolve_column(scores, "compare_with"))
        with warnings.catch_warnings():
            # The pairs are the same, so the first audit has warned.
            warnings.simplefilter("ignore", FewSimilarPairsWarning)
            settings = policy.protected, policy.similarity, policy.delta
            result = audit(self.X, scores, *settings, **self.execution_params)
        if protected := set(policy.similarity.columns) - set(result.similarity.columns):
            raise ValueError(
                f"the second model protects {min(protected)!r}, which counts in the first model's "
                "distance; protect it for both, so that they are compared on the same pairs"
            )
        return self.assess_scores(result, scores, first.decisions.apply_to(scores))

    def _probe(
        self, result: Audit, model: Any, decisions: Decisions
    ) -> tuple[Probe | None, str | None]:
        protected, similarity = result.protected, result.similarity
        options: dict[str, Any] = {"delta": result.delta, "cutoff": decisions.get_named_cutoff()}
        options |= self.execution_params
        try:
            return probe(model, self.X, protected, similarity, **options), None
        except ValueError as error:
            # The other sections still hold. `_apply_probe` keeps such a model from passing.
            return None, get_command_wording(error).rstrip(".")


def _apply_probe(check: FairnessCheck, findings: Probe | None, error: str | None) -> FairnessCheck:
    """Combine the status of the pairs with the probe, which can only lower it."""
    if findings is not None and (reasons := list_exceeded_limits(findings, check.min_fairness)):
        pair_reasons = check.reasons if check.status == "fail" else []
        advice = "Smooth the model where its score jumps, or fit a certified model."
        return replace(check, status="fail", reasons=[f"{reasons[0]} {advice}", *pair_reasons])
    if error is not None and not check._audit.is_certified:
        reasons = [*check.reasons, f"The model could not be probed: {error}."]
        return replace(
            check, status="fail" if check.status == "fail" else "inconclusive", reasons=reasons
        )
    return check
