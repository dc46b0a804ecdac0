"""Inputs common to the commands: the file, the model, the distance and the scores."""

from argparse import Namespace
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from lambdafair import _core
from lambdafair._cli.output import print_diagnostic
from lambdafair._data.columns import read_column
from lambdafair._data.similarity import Similarity
from lambdafair._io import FileTable, ReadOptions, check_writable, read_table, write_table
from lambdafair._model.fitted_model import FittedModel
from lambdafair._utils.validation import suggest_closest_name

if TYPE_CHECKING:
    from lambdafair._estimators.base import BaseClassifier

_DISTANCE_OPTIONS = (
    "columns",
    "categorical",
    "scale",
    "scales",
    "weights",
    "strictness",
    "output_metric",
    "missing_values",
)


def get_execution_params(options: Namespace) -> dict[str, Any]:
    return {"n_jobs": options.jobs, "verbose": False if options.quiet else None}


def read_input_table(
    options: Namespace, required_columns: Collection[str], **overrides: Any
) -> tuple[FileTable, Any]:
    """The file's cells, and the parsed columns. `overrides` are fields of `ReadOptions`."""
    read_options = ReadOptions(
        required_columns,
        n_jobs=options.jobs,
        sheet=options.sheet,
        encoding=options.encoding,
        decimal=options.decimal,
        **overrides,
    )
    table, data = read_table(options.file, read_options)
    for note in table.notes:
        print_diagnostic("note", note)
    return table, data


def write_output_table(options: Namespace, table: FileTable, new_columns: dict[str, Any]) -> None:
    table = table.with_columns(
        {options.prefix + name: values for name, values in new_columns.items()}
    )
    if escaped_count := write_table(table, options.output):
        print_diagnostic(
            "note", f"{escaped_count:,} cells that a spreadsheet would run now begin with '"
        )


def check_output(options: Namespace, path: Path | None, is_table: bool = False) -> None:
    """Raise ValueError if `path` cannot be written or would replace an input."""
    if path is None:
        return
    if is_table:
        check_writable(path)
    if not path.parent.is_dir():
        raise ValueError(f"cannot write {path}: there is no directory {path.parent}")
    for source in filter(None, map(vars(options).get, ["file", "model", "reason_codes"])):
        if path.is_file() and source.exists() and path.samefile(source):
            raise ValueError(f"the output would replace the input {source}; name another file")


def load_model(options: Namespace) -> BaseClassifier:
    # Imported here, so that commands without an estimator do not load scikit-learn.
    from lambdafair._estimators.persistence import load

    model = load(options.model)
    check_has_column_names(model._fitted, options.model)
    return model.set_params(**get_execution_params(options))


def check_has_column_names(fitted: FittedModel, path: Path) -> None:
    if not fitted.model.has_input_names:
        raise ValueError(f"{path} was fitted without column names, so no file can be matched to it")


def get_categorical_columns(fitted: FittedModel) -> list[str]:
    return [name for name, kind in fitted.feature_types.items() if kind == "categorical"]


def get_model_hints(fitted: FittedModel) -> dict[str, Any]:
    """The fields of `ReadOptions` that a saved model determines."""
    scales = {f.name: f.scale for f in fitted.features if isinstance(f, _core.NumericFeature)}
    return {"scales": scales, "missing_values": fitted.missing_values}


def get_missing_values(options: Namespace) -> dict[str, list[str]]:
    """The codes in --missing-values of each feature and protected column that has any."""
    codes = {
        name: [code for column, code in options.missing_values if column in (None, name)]
        for name in [*options.columns, *options.protected]
    }
    return {name: codes[name] for name in codes if codes[name]}


def build_similarity(options: Namespace) -> Similarity:
    scales, weights = dict(options.scales), dict(options.weights)
    for option, names in [
        ("--scales", scales),
        ("--weights", weights),
        ("--categorical", options.categorical),
        ("--missing-values", [column for column, _ in options.missing_values if column]),
    ]:
        for name in names:
            if name not in options.columns + options.protected:
                hint = suggest_closest_name(name, options.columns)
                raise ValueError(f"{option} names {name!r}, which is not in --columns.{hint}")
    return Similarity(
        options.scale or "std",
        scales or None,
        weights or None,
        options.categorical,
        strictness=1.0 if options.strictness is None else options.strictness,
        output=options.output_metric or "probability",
        missing_values=get_missing_values(options) or None,
    )


def check_not_in_features(options: Namespace, option: str, names: Collection[str | None]) -> None:
    """An outcome among the features would inflate the measured fairness."""
    for name in names:
        if name in options.columns:
            raise ValueError(f"{name!r} is the {option}, so it cannot also be in --columns")


def read_outcomes(data: Any, name: str) -> Any:
    """A column of classes. Integral floats are converted to integers."""
    column = data[name]
    if column.null_count == 0 and column.type == "double":
        numbers = column.to_numpy()
        if (np.abs(numbers) < 2**53).all() and (numbers == numbers.round()).all():
            return numbers.astype(np.int64)
    return column


@dataclass(frozen=True)
class AuditInputs:
    """The arguments of `audit` and `repair`, and the file that they came from."""

    table: FileTable
    data: Any
    X: Any
    # An array, or the model.
    scores: Any
    protected: list[str]
    similarity: Similarity | None


def read_audit_inputs(
    options: Namespace, extra_columns: Collection[str] = (), read_all_columns: bool = False
) -> AuditInputs:
    if not (options.score or options.model):
        raise ValueError("name the scores, with --score COLUMN or --model MODEL.json")
    check_not_in_features(options, "--score", options.score)
    model = load_model(options) if options.model else None
    columns, categorical_columns, similarity = _resolve_distance(options, model)
    optional_columns = list(model.protected_) if model else []
    if model and not options.score:
        columns, categorical_columns = (
            [*columns, *model._fitted.feature_types],
            [*categorical_columns, *get_categorical_columns(model._fitted)],
        )

    required_columns = [*columns, *options.protected, *options.score, *extra_columns]
    hints = get_model_hints(model._fitted) if model else {}
    hints["missing_values"] = hints.get("missing_values", {}) | get_missing_values(options)
    table, data = read_input_table(
        options,
        required_columns,
        optional_columns=optional_columns,
        categorical_columns=categorical_columns,
        read_all_columns=read_all_columns,
        **hints,
    )
    protected = [
        n for n in dict.fromkeys([*options.protected, *optional_columns]) if n in data.column_names
    ]
    X = data.select(list(dict.fromkeys([*columns, *protected])))
    scores = read_score_columns(data, options.score) if options.score else model
    return AuditInputs(table, data, X, scores, protected, similarity)


def _resolve_distance(
    options: Namespace, model: BaseClassifier | None
) -> tuple[list[str], list[str], Similarity | None]:
    """The distance's columns, its categorical columns, and the similarity (None: the model's)."""
    if frozen := getattr(model, "similarity_", None):
        for option in _DISTANCE_OPTIONS:
            if getattr(options, option) not in (None, []):
                flag = f"--{option.replace('_', '-')}"
                raise ValueError(f"{flag} cannot change the distance that --model was saved with")
        return list(frozen.columns), list(frozen.categorical), frozen if options.score else None
    if not options.columns:
        raise ValueError(
            "name the columns that make two people similar, with --columns a,b,c. They are never "
            "guessed, since an ID or a decision among them would inflate the measured fairness"
        )
    similarity = build_similarity(options)
    if model and not options.score:
        # The model reads these, but the user excluded them from the distance.
        zero_weights = {
            name: 0.0 for name in model._fitted.feature_types if name not in options.columns
        }
        similarity = replace(similarity, weights={**zero_weights, **(similarity.weights or {})})
    return options.columns, options.categorical, similarity


def read_score_columns(data: Any, names: list[str]) -> NDArray[np.float64]:
    columns = [np.asarray(read_column(name, data[name], "numeric"), np.float64) for name in names]
    return columns[0] if len(columns) == 1 else np.column_stack(columns)
