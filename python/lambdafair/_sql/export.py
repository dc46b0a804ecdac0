"""A fitted model as one SELECT that reads raw columns."""

from collections.abc import Iterable, Sequence
from typing import Any

from lambdafair import _core
from lambdafair._model.fitted_model import FittedModel
from lambdafair._sql.certified import convert_certified
from lambdafair._sql.dialects import DIALECTS, Dialect
from lambdafair._sql.hard_tree import convert_hard_tree
from lambdafair._sql.inputs import IS_VALID, add_input_stages
from lambdafair._sql.query import Query, build_case


def build_query(
    fitted: FittedModel, table: str | Sequence[str], dialect_name: str, keep_columns: Sequence[str]
) -> str:
    """The text of the query; `BaseClassifier.to_sql` documents the parameters."""
    if dialect_name not in DIALECTS:
        raise ValueError(f"dialect must be one of {list(DIALECTS)}, not {dialect_name!r}")
    dialect = DIALECTS[dialect_name]
    table_path, kept_names = _read_names("table", table), _read_names("keep_columns", keep_columns)
    if not table_path:
        raise ValueError("table must hold at least one name")
    output_names = ["prediction", *(f"probability_{label}" for label in fitted.classes)]
    _check_distinct(dialect, dict.fromkeys([*fitted.feature_types, *kept_names]))
    for name in output_names:
        _check_distinct(dialect, [*kept_names, name])

    query = Query(dialect, ".".join(map(dialect.quote_identifier, table_path)))
    kept = {f"kept{index}": name for index, name in enumerate(kept_names)}
    add_input_stages(query, fitted.features, kept)
    match fitted.predictor:
        case _core.HardTree() as tree:
            probabilities = convert_hard_tree(query, tree)
        case _core.Certified() as certified:
            probabilities = convert_certified(query, certified, len(fitted.classes))
        case _:
            raise ValueError("a neural network cannot be exported to SQL; export it to ONNX")
    aliases = [f"p{index}" for index in range(len(probabilities))]
    query.add_stage(dict(zip(aliases, probabilities, strict=True)))
    outputs = [_build_prediction(dialect, fitted, aliases), *aliases]
    values = [*kept, *(f"CASE WHEN {IS_VALID} THEN {output} END" for output in outputs)]
    names = map(dialect.quote_identifier, [*kept_names, *output_names])
    return query.build_select(map("{} AS {}".format, values, names, strict=True))


def _build_prediction(dialect: Dialect, fitted: FittedModel, probabilities: Sequence[str]) -> str:
    labels = [_quote_label(dialect, label) for label in fitted.classes.tolist()]
    if len(labels) == 1:
        return labels[0]
    if (cutoff := fitted.cutoff) is not None:
        index = cutoff.class_index
        is_reached = f"{probabilities[index]} >= {dialect.quote_number(cutoff.probability)}"
        return build_case([(is_reached, labels[index])], labels[1 - index])
    clauses = "".join(map(" WHEN {} THEN {}".format, probabilities, labels, strict=True))
    return f"CASE {dialect.build_greatest(probabilities)}{clauses} END"


def _quote_label(dialect: Dialect, label: Any) -> str:
    match label:
        case str():
            return dialect.quote_text(label)
        case float():
            return dialect.quote_number(label)
        case _:
            return str(label).upper()


def _read_names(parameter: str, value: Any) -> list[str]:
    names = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"{parameter} must be a string or a sequence of strings, not {value!r}")
    return names


def _check_distinct(dialect: Dialect, names: Iterable[str]) -> None:
    seen: dict[bytes, str] = {}
    for name in names:
        if (key := dialect.fold_identifier(name)) in seen:
            raise ValueError(
                f"columns {seen[key]!r} and {name!r} have the same name in {dialect.name}; "
                "rename one"
            )
        seen[key] = name
