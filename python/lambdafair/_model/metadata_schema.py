"""The summaries in a model's `estimator` header value: one dataclass per estimator.

Scoring never reads them, so the core does not validate them. `build_schema` does, at load.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any, Self

import numpy as np

from lambdafair import _core
from lambdafair._model.fitted_model import FittedModel
from lambdafair._model.parity_metadata import ParityMetadata

# A predicate on one JSON value, or the schema of each key of an object.
type Schema = Callable[[Any], bool] | dict[str, "Schema"]
# Format version 1 lacks these keys.
_OPTIONAL_KEYS = ("missing_values", "has_missing_words", "strictness")
_WRONG_PREDICTOR = "its predictor is not of the kind that its class fits"


def check_schema(value: Any, schema: Schema, json_path: str) -> None:
    """Raise an error that names the JSON path at which `value` violates `schema`."""
    if not isinstance(schema, dict):
        if not schema(value):
            raise ValueError(f"{json_path} is not what this kind of model holds")
        return
    check_schema(value, require_type(dict), json_path)
    for key, inner in schema.items():
        if key not in value and key not in _OPTIONAL_KEYS:
            raise ValueError(f"{json_path} lacks {key!r}")
        check_schema(value.get(key), inner, f"{json_path}.{key}")


def require_type(expected_type: type) -> Callable[[Any], bool]:
    return lambda value: type(value) is expected_type


def _require_number(high: float = math.inf) -> Callable[[Any], bool]:
    return lambda value: type(value) in (int, float) and 0 <= value <= high


def _require_integer(high: int = 2**53, low: int = 0) -> Callable[[Any], bool]:
    return lambda value: type(value) is int and low <= value <= high


def _allow_none(check: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda value: value is None or check(value)


def _require_list(check: Callable[[Any], bool], length: int | None = None) -> Callable[[Any], bool]:
    return lambda v: type(v) is list and length in (None, len(v)) and all(map(check, v))


def _is_missing_values(value: Any) -> bool:
    are_codes = _require_list(lambda code: type(code) in (str, int, float))
    if type(value) is dict:
        return all(map(are_codes, value.values()))
    return value is None or are_codes(value)


@dataclass(frozen=True)
class Metadata:
    """A field's key in the file is its name, unless its `metadata` has a "key"."""

    @classmethod
    def read(cls, fitted: FittedModel) -> Self:
        return cls._from_dict(fitted.estimator_record["summaries"])

    @classmethod
    def _from_dict(cls, stored: dict[str, Any]) -> Self:
        return cls(*(stored[f.metadata.get("key", f.name)] for f in fields(cls)))

    @classmethod
    def build_schema(cls, fitted: FittedModel) -> dict[str, Schema]:
        """The schema of the stored summaries. Raises ValueError for a mismatched predictor."""
        distance: Schema = {
            "scale": lambda rule: rule in ("std", "range"),
            "strictness": _allow_none(lambda k: _require_number(1e6)(k) and k >= 1e-6),
            "sources": dict.fromkeys(fitted.feature_types, require_type(str)),
            "missing_values": _is_missing_values,
            "has_missing_words": _allow_none(require_type(bool)),
        }
        return {"distance": distance}


@dataclass(frozen=True)
class TreeMetadata(Metadata):
    gains: list[float]  # The impurity decrease of each feature.

    @classmethod
    def build_schema(cls, fitted: FittedModel) -> dict[str, Schema]:
        return super().build_schema(fitted) | {
            "gains": _require_list(_require_number(), len(fitted.features))
        }


class FairTreeMetadata(TreeMetadata):
    @classmethod
    def build_schema(cls, fitted: FittedModel) -> dict[str, Schema]:
        if not isinstance(fitted.predictor, _core.HardTree):
            raise ValueError(_WRONG_PREDICTOR)
        return super().build_schema(fitted)


@dataclass(frozen=True)
class FCARTMetadata(TreeMetadata):
    distances: list[float]
    counts: list[int]  # Leaf-major, after balancing.
    largest_emd: float | None
    # None for a single leaf.
    fairness: float | None
    fairness_before: float | None
    strict_fairness: float | None

    @classmethod
    def _from_dict(cls, stored: dict[str, Any]) -> Self:
        return super()._from_dict(stored | stored["balancing"])

    @classmethod
    def build_schema(cls, fitted: FittedModel) -> dict[str, Schema]:
        tree = fitted.predictor
        if not isinstance(tree, _core.HardTree) or tree.fairness_counts:
            raise ValueError(_WRONG_PREDICTOR)
        probabilities = tree.probabilities

        def match_probabilities(counts: Any) -> bool:
            if not _require_list(_require_integer(), probabilities.size)(counts):
                return False
            by_leaf = np.reshape(counts, probabilities.shape)
            return np.allclose(by_leaf, probabilities * by_leaf.sum(axis=1, keepdims=True))

        rate = _allow_none(_require_number(1))
        balancing: Schema = {
            "counts": match_probabilities,
            "largest_emd": _allow_none(_require_number()),
            **dict.fromkeys(["fairness", "fairness_before", "strict_fairness"], rate),
        }
        distances = _require_list(_require_number(1), len(probabilities))
        return super().build_schema(fitted) | {"distances": distances, "balancing": balancing}


@dataclass(frozen=True)
class CertifiedTreeMetadata(TreeMetadata):
    sizes: list[int]
    mean_scores: list[float]  # Leaf-major.

    @classmethod
    def build_schema(cls, fitted: FittedModel) -> dict[str, Schema]:
        predictor = fitted.predictor
        if not isinstance(predictor, _core.Certified) or predictor.link == "capped":
            raise ValueError(_WRONG_PREDICTOR)
        if len(predictor.trees) != 1 or predictor.intercept or predictor.terms:
            raise ValueError(_WRONG_PREDICTOR)
        values = predictor.trees[0].values
        sizes, means = (
            _require_list(_require_integer(), len(values)),
            _require_list(_require_number(1), values.size),
        )
        return super().build_schema(fitted) | {"sizes": sizes, "mean_scores": means}


class CertifiedForestMetadata(TreeMetadata):
    @classmethod
    def build_schema(cls, fitted: FittedModel) -> dict[str, Schema]:
        if not isinstance(fitted.predictor, _core.Certified) or fitted.predictor.link == "identity":
            raise ValueError(_WRONG_PREDICTOR)
        if (parity := fitted.estimator_record["summaries"].get("parity")) is not None:
            ParityMetadata.from_json(parity)
        return super().build_schema(fitted)


class ScorecardMetadata(CertifiedForestMetadata):
    @classmethod
    def build_schema(cls, fitted: FittedModel) -> dict[str, Schema]:
        if getattr(fitted.predictor, "trees", ()) or len(fitted.classes) > 2:
            raise ValueError(_WRONG_PREDICTOR)
        return super().build_schema(fitted)


@dataclass(frozen=True)
class NetworkMetadata(Metadata):
    history: list[list[float | None]]
    best_round: int = field(metadata={"key": "kept"})
    min_p_rule: float | None = field(metadata={"key": "goal"})
    is_p_rule_met: bool | None = field(metadata={"key": "met"})
    favourable_index: int | None = field(metadata={"key": "favourable"})
    row_count: int = field(metadata={"key": "people"})
    unknown_counts: list[int] = field(metadata={"key": "unknown"})

    @classmethod
    def build_schema(cls, fitted: FittedModel) -> dict[str, Schema]:
        if not isinstance(fitted.predictor, _core.Network):
            raise ValueError(_WRONG_PREDICTOR)
        n_protected = len(fitted.model.protected_columns)
        # Accuracy and AUC; then per protected column three rates and a weight.
        rate, weight = _allow_none(_require_number(1)), _allow_none(_require_number())
        checks = [rate, rate, *[rate, rate, rate, weight] * n_protected]

        def is_round(row: Any) -> bool:
            has_length = type(row) is list and len(row) == len(checks)
            return has_length and all(check(x) for check, x in zip(checks, row, strict=True))

        summaries = fitted.estimator_record["summaries"]
        return super().build_schema(fitted) | {
            "history": _require_list(is_round),
            "kept": lambda index: _require_integer(len(summaries["history"]) - 1)(index),
            "goal": rate,
            "met": _allow_none(require_type(bool)),
            "favourable": _allow_none(_require_integer(len(fitted.classes) - 1)),
            "people": _require_integer(low=1),
            "unknown": _require_list(_require_integer(), n_protected),
        }
