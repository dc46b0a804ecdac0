"""Constructor parameters as JSON values, and back."""

import dataclasses
import math
from collections.abc import Collection, Mapping, Set
from contextlib import suppress
from numbers import Integral, Real
from typing import Any

import numpy as np

from lambdafair._data.similarity import FrozenSimilarity, Similarity

# These are machine-specific and never change a model, so they are not saved.
_RUNTIME_PARAMETERS = ("n_jobs", "verbose")
# Many JSON readers round larger integers.
_MAX_EXACT_INTEGER = 2**53


class _NotSerializableError(Exception):
    """A value such as a random generator, which a file cannot hold."""


def encode_parameters(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters that are plain data. The others load as their defaults."""
    encoded = {}
    for name, value in parameters.items():
        if name not in _RUNTIME_PARAMETERS:
            with suppress(_NotSerializableError):
                encoded[name] = _encode(value)
    return encoded


def decode_parameters(encoded: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _decode(value) for name, value in encoded.items()}


def _encode(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, Integral):
        return int(value) if abs(int(value)) <= _MAX_EXACT_INTEGER else {"integer": str(value)}
    if isinstance(value, Real):
        return float(value) if math.isfinite(value) else {"float": str(value)}
    if isinstance(value, Similarity):
        frozen = isinstance(value, FrozenSimilarity)
        fields = dataclasses.fields(FrozenSimilarity if frozen else Similarity)
        content = {field.name: _encode(getattr(value, field.name)) for field in fields}
        return {"frozen_similarity" if frozen else "similarity": content}
    if isinstance(value, Mapping):
        return {"mapping": [[_encode(key), _encode(item)] for key, item in value.items()]}
    if isinstance(value, Collection):
        items = [_encode(x) for x in (sorted(value, key=str) if isinstance(value, Set) else value)]
        return {"tuple": items} if isinstance(value, tuple) else items
    raise _NotSerializableError


def _decode(value: Any) -> Any:
    match value:
        case list():
            return [_decode(item) for item in value]
        case {"integer": str(text)}:
            return int(text)
        case {"float": str(text)}:
            return float(text)
        case {"tuple": list(items)}:
            return tuple(map(_decode, items))
        case {"mapping": list(pairs)}:
            return {_decode(key): _decode(item) for key, item in pairs}
        case {"similarity": dict(fields)}:
            return Similarity(**decode_parameters(fields))
        case {"frozen_similarity": dict(fields)}:
            return FrozenSimilarity(**decode_parameters(fields))
        case dict():
            raise ValueError("a parameter is of an unknown kind")
    return value
