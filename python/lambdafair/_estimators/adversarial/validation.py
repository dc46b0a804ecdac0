"""Validates the hyperparameters and encodes the protected attributes for the core."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from lambdafair._data.preprocessing import PreparedTable
from lambdafair._estimators.parity.inputs import read_training_groups
from lambdafair._estimators.target import Target
from lambdafair._utils.messages import Y, compose_message
from lambdafair._utils.validation import check_integer, check_number

if TYPE_CHECKING:
    from lambdafair._estimators.adversarial import AdversarialClassifier

_MAX_FOLDS = 20
_MAX_LAYERS = 16
_MAX_UNITS = 1024
_MAX_BATCH_ROWS = 65_536
_MAX_ROUNDS = 100_000


def build_training_params(model: AdversarialClassifier, target: Target) -> dict[str, Any]:
    if len(target.classes) > 2:
        raise ValueError(
            compose_message(
                t"Only binary classification is supported, but {Y} has {len(target.classes)} "
                t"classes. Merge them into a favourable and an unfavourable one"
            )
        )
    min_p_rule, batch_size, cv, n_rows = (
        model.min_p_rule,
        model.batch_size,
        model.cv,
        len(target.codes),
    )
    if cv is None and min_p_rule is not None:
        raise ValueError("min_p_rule is checked on held-out folds, so cv must not be None")
    if batch_size == "auto":
        batch_size = min(max(n_rows // 30, 8), 512)
    epochs = _check_integers("pretrain_epochs", model.pretrain_epochs, 0, _MAX_ROUNDS)
    if len(epochs) != 2:
        raise ValueError("pretrain_epochs must be a pair: the classifier's and the adversary's")
    if not isinstance(model.balance_groups, bool | np.bool_):
        raise ValueError(f"balance_groups must be True or False, not {model.balance_groups!r}")
    return {
        "min_p_rule": None if min_p_rule is None else check_number("min_p_rule", min_p_rule, 0, 1),
        "hidden": _check_layer_sizes("hidden_layer_sizes", model.hidden_layer_sizes),
        "adversary_hidden": _check_layer_sizes(
            "adversary_layer_sizes", model.adversary_layer_sizes
        ),
        "dropout": check_number("dropout", model.dropout, 0, 0.95),
        "learning_rate": check_number("learning_rate", model.learning_rate, 1e-9, 1),
        "adversary_learning_rate": check_number(
            "adversary_learning_rate", model.adversary_learning_rate, 1e-9, 1
        ),
        "momentum": check_number("momentum", model.momentum, 0, 0.999),
        "weight_decay": check_number("weight_decay", model.weight_decay, 0, 1e3),
        "batch_size": check_integer("batch_size", batch_size, 1, _MAX_BATCH_ROWS),
        "schedule": str(model.schedule),
        "pretrain_epochs": tuple(epochs),
        "n_rounds": check_integer("n_rounds", model.n_rounds, 0, _MAX_ROUNDS),
        "balance_groups": bool(model.balance_groups),
        "n_folds": 1 if cv is None else min(check_integer("cv", cv, 2, _MAX_FOLDS), n_rows),
        "seed": int(check_random_state(model.random_state).randint(2**31 - 1)),
    }


def encode_protected_attributes(
    model: AdversarialClassifier, prepared: PreparedTable, target: Target
) -> list[tuple[NDArray[np.int32], int, float]]:
    if not prepared.protected:
        raise ValueError("AdversarialClassifier needs a column of groups; name it in `protected`")
    weights, attributes = _resolve_adversary_weights(model.adversary_weights, prepared), []
    for name in prepared.protected:
        codes = read_training_groups(name, prepared, target).codes
        attributes.append((codes.astype(np.int32), int(codes.max()) + 1, weights[name]))
    return attributes


def _resolve_adversary_weights(parameter: Any, prepared: PreparedTable) -> dict[str, float]:
    if not isinstance(parameter, Mapping):
        return dict.fromkeys(
            prepared.protected, check_number("adversary_weights", parameter, 0, 1e6)
        )
    weights = dict.fromkeys(prepared.protected, 1.0)
    for column, weight in parameter.items():
        name = prepared.frame.resolve_column(column, "adversary_weights")
        if name not in weights:
            raise ValueError(f"adversary_weights names {name!r}, which is not protected")
        weights[name] = check_number(f"adversary_weights[{column!r}]", weight, 0, 1e6)
    return weights


def _check_integers(name: str, parameter: Any, low: int, high: int) -> list[int]:
    values = parameter if isinstance(parameter, Iterable) else [parameter]
    return [check_integer(f"each of {name}", value, low, high) for value in values]


def _check_layer_sizes(name: str, parameter: Any) -> list[int]:
    sizes = _check_integers(name, parameter, 1, _MAX_UNITS)
    if len(sizes) > _MAX_LAYERS:
        raise ValueError(f"{name} has {len(sizes)} layers; the limit is {_MAX_LAYERS}")
    return sizes
