"""The summary and warning messages of a fitted AdversarialClassifier."""

from typing import TYPE_CHECKING

from lambdafair._estimators.parity.inputs import MIN_P_RULE
from lambdafair._estimators.parity.messages import (
    describe_auc_loss,
    format_p_rules,
    format_unknown_groups,
)
from lambdafair._model.decision import describe_decision
from lambdafair._utils.messages import compose_message

if TYPE_CHECKING:
    from lambdafair._estimators.adversarial import AdversarialClassifier


def format_summary(model: AdversarialClassifier) -> str:
    metadata, best = model._metadata, model.history_.loc[model.best_round_]
    lines = [
        f"A network fitted on {metadata.row_count:,} people. It is round {model.best_round_} "
        f"of {len(metadata.history) - 1}, with accuracy {best['accuracy']:.3f} and AUC "
        f"{best['auc']:.3f}. All metrics are {_describe_evaluation_set(model)}.",
        describe_decision(model._fitted.cutoff, model.classes_.tolist()),
        format_p_rule_status(model),
        format_auc_loss_warning(model),
        format_unknown_groups(model.n_unknown_),
    ]
    return "\n".join(filter(None, lines))


def _describe_evaluation_set(model: AdversarialClassifier) -> str:
    cross_fitted = model._fitted.estimator_record["parameters"].get("cv") is not None
    return "estimates for new people" if cross_fitted else "for the training rows"


def format_p_rule_status(model: AdversarialClassifier) -> str:
    metadata, bounds = model._metadata, model._get_best_round_metrics("p_rule_low")
    min_p_rule, pos_index = metadata.min_p_rule, metadata.favourable_index
    pos_label = None if pos_index is None else model.classes_.tolist()[pos_index]
    details = format_p_rules(
        {n: (p_rule, bounds[n]) for n, p_rule in model.p_rule_.items()}, pos_label
    )
    if min_p_rule is None:
        return details
    if metadata.is_p_rule_met:
        return f"It meets min_p_rule={min_p_rule:g} with a margin for new people. {details}"
    return compose_message(
        t"No round met {MIN_P_RULE}={min_p_rule:g} with a margin for new people, so the nearest "
        t"was kept. {details} A bound far below its estimate means that a group is too "
        t"small: merge it or add rows. Otherwise raise n_rounds or adversary_weights."
    )


def format_auc_loss_warning(model: AdversarialClassifier) -> str:
    loss = describe_auc_loss(*model.history_["auc"].iloc[[0, model.best_round_]])
    return loss and f"{loss} Merge small groups, or lower min_p_rule or adversary_weights."
