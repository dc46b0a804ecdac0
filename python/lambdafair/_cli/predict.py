"""`lambdafair predict`."""

import json
from argparse import Namespace
from pathlib import Path
from typing import Any

from lambdafair import _core
from lambdafair._cli import inputs
from lambdafair._cli.output import EXIT_SUCCESS
from lambdafair._model.fitted_model import FittedModel
from lambdafair._model.reasons import Reasons, find_reasons, resolve_favourable_class
from lambdafair._utils.validation import check_integer


def run(options: Namespace) -> int:
    inputs.check_output(options, options.output, is_table=True)
    if options.reasons is None and (options.favourable is not None or options.reason_codes):
        raise ValueError("--favourable and --reason-codes apply only with --reasons")
    reason_codes = _read_reason_codes(options.reason_codes) if options.reason_codes else ()
    try:
        # Not `lambdafair.load`: importing scikit-learn takes longer than scoring a million rows.
        fitted = FittedModel(_core.Model.load(options.model))
    except ValueError as error:
        raise ValueError(f"cannot load {options.model}: {error}") from None
    inputs.check_has_column_names(fitted, options.model)
    if options.reasons is not None:
        check_integer("--reasons", options.reasons, 1)
        class_index = resolve_favourable_class(fitted, options.favourable, "--favourable")
    categorical_columns = inputs.get_categorical_columns(fitted)
    hints = inputs.get_model_hints(fitted)
    table, X = inputs.read_input_table(
        options,
        list(fitted.feature_types),
        categorical_columns=categorical_columns,
        read_all_columns=True,
        **hints,
    )
    scores = fitted.run_on_table(
        X, fitted.model.score, "the model", **inputs.get_execution_params(options)
    )
    new_columns = {
        f"probability_{label}": s for label, s in zip(fitted.classes, scores.T, strict=True)
    }
    if options.reasons is not None:
        reasons = find_reasons(
            fitted,
            X,
            class_index,
            options.reasons,
            reason_codes,
            adverse_only=True,
            **inputs.get_execution_params(options),
        )
        new_columns |= _build_reason_columns(reasons, has_codes=bool(options.reason_codes))
    inputs.write_output_table(
        options, table, {"prediction": fitted.classes[fitted.decide(scores)], **new_columns}
    )
    return EXIT_SUCCESS


def _read_reason_codes(path: Path) -> tuple[tuple[str, Any], ...]:
    try:
        # Pairs rather than a dict, which would silently drop a repeated feature.
        pairs = json.loads(path.read_bytes(), object_pairs_hook=tuple)
    except ValueError as error:
        raise ValueError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(pairs, tuple):
        raise ValueError(f'{path} must hold a JSON object such as {{"income": "R01"}}')
    return pairs


def _build_reason_columns(reasons: Reasons, has_codes: bool) -> dict[str, Any]:
    fields = {"reason_code": "code", "reason": "text"} if has_codes else {"reason": "text"}
    return {
        f"{prefix}_{rank}": reasons.wordings[field].array.take(indices, allow_fill=True)
        for rank, indices in enumerate(reasons.indices.T, 1)
        for prefix, field in fields.items()
    }
