"""`lambdafair fit`."""

from argparse import Namespace
from collections.abc import Sequence
from inspect import signature
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pandas as pd

from lambdafair._cli import inputs
from lambdafair._cli.output import EXIT_SUCCESS, print_output
from lambdafair._cli.parser import ESTIMATOR_PATHS
from lambdafair._data.columns import encode_categories, read_column
from lambdafair._data.label_lookup import get_class_index
from lambdafair._estimators.base import BaseClassifier
from lambdafair._model.decision import describe_decision
from lambdafair._utils.validation import suggest_closest_name

_PARAMETERS = ("min_fairness", "delta", "min_p_rule", "max_depth", "cutoff", "selection_rate")


def run(options: Namespace) -> int:
    inputs.check_not_in_features(options, "--target", [options.target])
    inputs.check_output(options, options.output)
    model = build_estimator(options)
    _, X, y, weights = read_training_data(options, model)
    model.fit(X, y, *([] if weights is None else [weights]))
    # Execution parameters are not saved with the model.
    model.set_params(n_jobs=None, verbose=None).save(options.output)

    if hasattr(model, "summary"):
        print_output(model.summary())
    # The network's summary states its cutoff.
    decision = describe_decision(model._fitted.cutoff, model.classes_.tolist())
    if decision and options.kind != "adversarial":
        print_output(decision)
    if getattr(model, "p_rule_", None) and hasattr(model, "p_rule_summary"):
        print_output(model.p_rule_summary())
    if options.rules:
        print_output(f"\n{model.rules()}\n")
    print_output(f"Saved as {options.output}.")
    return EXIT_SUCCESS


def read_training_data(
    options: Namespace, model: BaseClassifier, extra_columns: Sequence[str] = ()
) -> tuple[Any, Any, Any, Any]:
    """The parsed columns, X, y and any weights. Sets `model.pos_label` from --favourable."""
    columns = list(dict.fromkeys([*options.columns, *options.protected]))
    weight = options.sample_weight
    _, data = inputs.read_input_table(
        options,
        [*columns, options.target, *([weight] if weight else []), *extra_columns],
        categorical_columns=options.categorical,
        missing_values=inputs.get_missing_values(options),
    )
    y = _read_target(data, options.target)
    if options.favourable is not None:
        model.set_params(pos_label=_resolve_class(options.favourable, y))
    weights = read_column(weight, data[weight], "numeric") if weight else None
    return data, data.select(columns), y, weights


def build_estimator(options: Namespace) -> BaseClassifier:
    model = resolve_name(f"lambdafair:{ESTIMATOR_PATHS[options.kind]}")()
    parameters = model.get_params()
    for option, is_supported in [
        ("rules", hasattr(model, "rules")),
        ("sample_weight", "sample_weight" in signature(model.fit).parameters),
        ("favourable", "pos_label" in parameters),
        ("protected", "protected" in parameters),
        *((option, "monotonic_cst" in parameters) for option in ("increasing", "decreasing")),
        ("categorical", "similarity" in parameters or "categorical" in parameters),
        *(
            (option, "similarity" in parameters)
            for option in (
                "scale",
                "scales",
                "weights",
                "strictness",
                "output_metric",
                "missing_values",
            )
        ),
        *((option, option in parameters) for option in _PARAMETERS),
    ]:
        option_value = getattr(options, option)
        if not is_supported and option_value is not False and option_value not in (None, []):
            raise ValueError(
                f"--{option.replace('_', '-')} does not apply to --kind {options.kind}"
            )
    for name, _ in options.set:
        if name not in parameters:
            raise ValueError(
                f"{options.kind} has no parameter {name!r}.{suggest_closest_name(name, parameters)}"
            )

    candidate_params = {
        "protected": options.protected,
        "categorical": options.categorical,
        "monotonic_cst": _build_monotonic_cst(options),
        "similarity": inputs.build_similarity(options),
        **{name: getattr(options, name) for name in _PARAMETERS},
        **inputs.get_execution_params(options),
    }
    selected_params = {
        name: value
        for name, value in candidate_params.items()
        if name in parameters and value is not None
    }
    return model.set_params(**selected_params | dict(options.set))


def _build_monotonic_cst(options: Namespace) -> dict[str, int] | None:
    for name in [*options.increasing, *options.decreasing]:
        if name not in options.columns:
            hint = suggest_closest_name(name, options.columns)
            raise ValueError(
                f"--increasing or --decreasing names {name!r}, not in --columns.{hint}"
            )
        if name in options.increasing and name in options.decreasing:
            raise ValueError(f"column {name!r} is in both --increasing and --decreasing")
    return dict.fromkeys(options.increasing, 1) | dict.fromkeys(options.decreasing, -1) or None


def _read_target(data: Any, name: str) -> Any:
    """The classes, with variants such as "Yes" and "yes " merged; `fit` rejects them."""
    if data[name].type != "string":
        return inputs.read_outcomes(data, name)
    codes, classes = encode_categories(data[name], name)
    return pd.Series(np.array([*classes, None], dtype=object)[codes], name=name)


def _resolve_class(label: str, y: Any) -> Any:
    classes = encode_categories(y, "--target")[1]
    return classes[get_class_index(classes, label, "--favourable")]
