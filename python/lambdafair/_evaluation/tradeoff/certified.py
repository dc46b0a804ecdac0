"""Fits a certified model for every combination of `strictness` and `min_p_rule`."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import product

from sklearn.base import clone

from lambdafair._data.similarity import FrozenSimilarity, resolve_similarity
from lambdafair._estimators.certified_base import BaseCertifiedClassifier, BaseCertifiedEnsemble
from lambdafair._estimators.fit_warnings import RARE_CLASS_ADVICE
from lambdafair._estimators.parity.inputs import MIN_P_RULE
from lambdafair._evaluation.tradeoff.measurement import build_table, read_test_set
from lambdafair._evaluation.tradeoff.result import CertifiedTradeoff, Policy
from lambdafair._evaluation.tradeoff.splitting import Dataset, Split
from lambdafair._utils.execution import create_job, track_progress
from lambdafair._utils.messages import Term, compose_message
from lambdafair._utils.validation import check_number
from lambdafair.exceptions import ConstantModelWarning, OneDecisionWarning, PRuleNotMetWarning

_DEFAULT_STRICTNESS = (1, 5, 20)
_STRICTNESS = Term("strictness", "--strictness")


def build_policy_grid(
    estimator: BaseCertifiedClassifier,
    strictness: float | Iterable[float] | None,
    min_p_rule: float | Iterable[float | None] | None,
) -> list[Policy]:
    """The validated combinations, from the weakest constraints to the strongest."""
    similarity = resolve_similarity(estimator.get_params()["similarity"])
    if strictness is None:
        strictness = _DEFAULT_STRICTNESS if min_p_rule is None else similarity.strictness
    if min_p_rule is None:
        min_p_rule = estimator.get_params().get("min_p_rule")
    levels = {replace(similarity, strictness=k).strictness for k in _to_list(strictness)}
    rules = {
        None if rule is None else check_number(MIN_P_RULE, rule, 0, 1)
        for rule in _to_list(min_p_rule)
    }
    for name, values in [(_STRICTNESS, levels), (MIN_P_RULE, rules)]:
        if not values:
            raise ValueError(compose_message(t"{name} needs at least one value"))
    if isinstance(similarity, FrozenSimilarity) and levels != {similarity.strictness}:
        raise ValueError(
            "strictness cannot change a FrozenSimilarity, whose scales are fixed. Give the "
            "estimator a Similarity"
        )
    if rules != {None} and not isinstance(estimator, BaseCertifiedEnsemble):
        raise ValueError(
            compose_message(t"{MIN_P_RULE} needs a certified forest or scorecard, not a tree")
        )
    return list(product(sorted(levels), sorted(rules, key=lambda r: -1 if r is None else r)))


def compute_policy_tradeoff(
    estimator: BaseCertifiedClassifier, grid: list[Policy], split: Split, cross_validate: bool
) -> CertifiedTradeoff:
    fits = _fit_policies(estimator, grid, split.training, cross_validate)
    first = next(fits)
    # The first model gives the classes and the columns, so bad input raises before other fits.
    notes = _check_given_scales(first, grid)
    has_p_rule = any(rule is not None for _, rule in grid)
    test = read_test_set(first, split, has_p_rule)
    models = dict(zip(grid, [first, *fits], strict=True))
    table, incumbent_notes = build_table(models, test)
    notes += incumbent_notes
    if has_p_rule and not cross_validate:
        notes.append(
            "Models with a rule are not cross-validated; a plain fit may reach a higher p%-rule "
            "at a lower AUC."
        )
    if count := table["one_decision"].iloc[: len(models)].sum():
        message = compose_message(
            t"{count} of {len(models)} models give all or nearly all test rows the same decision, "
            t"so they have no p%-rule and are not on the Pareto front. {RARE_CLASS_ADVICE}"
        )
        warnings.warn(message, OneDecisionWarning, stacklevel=3)
    return CertifiedTradeoff(
        table, models, tuple(test.features), len(test.codes), (*test.notes, *notes)
    )


def _to_list[T](argument: T | Iterable[T]) -> list[T]:
    is_scalar = isinstance(argument, str) or not isinstance(argument, Iterable)
    return [argument] if is_scalar else list(argument)  # type: ignore[list-item, arg-type]


def _fit_policies(
    estimator: BaseCertifiedClassifier, grid: list[Policy], training: Dataset, cross_validate: bool
) -> Iterator[BaseCertifiedClassifier]:
    """Yield a model per policy. Consecutive models of equal strictness share the validated data."""
    X, y, weights = training.X, training.y, training.sample_weight
    similarity = resolve_similarity(estimator.get_params()["similarity"])
    fit_data, previous_strictness = None, None
    for strictness, min_p_rule in track_progress(grid, "trade-off", estimator.verbose):
        model = clone(estimator).set_params(similarity=replace(similarity, strictness=strictness))
        with warnings.catch_warnings():
            # The table reports these for the test rows.
            for category in (ConstantModelWarning, OneDecisionWarning, PRuleNotMetWarning):
                warnings.simplefilter("ignore", category)
            if isinstance(model, BaseCertifiedEnsemble):
                if strictness != previous_strictness:
                    with create_job(model.n_jobs, model.verbose) as job:
                        fit_data = model._validate_fit_data(
                            job, X, y, model.similarity, weights, model.class_weight
                        )
                probabilities = None if min_p_rule is None else training.group_probabilities
                model.set_params(min_p_rule=min_p_rule)._fit_ensemble(
                    X, y, weights, probabilities, verifies_p_rule=cross_validate, fit_data=fit_data
                )
            else:
                model.fit(X, y, weights)
        previous_strictness = strictness
        yield model


def _check_given_scales(model: BaseCertifiedClassifier, grid: list[Policy]) -> list[str]:
    """Return a note on the features that `strictness` does not change; raise if that is all."""
    sources = model.similarity_.sources
    given = [name for name, source in sources.items() if source == "given"]
    if not given or len({strictness for strictness, _ in grid}) == 1:
        return []
    if len(given) == len(sources):
        raise ValueError(
            compose_message(
                t"{_STRICTNESS} changes only estimated scales and default weights, but every "
                t"feature's is given. Omit some, or give {_STRICTNESS} one value"
            )
        )
    return [f"Strictness does not change the given scale or weight of {', '.join(given)}."]
