"""Turn a model file back into its estimator."""

import os
from pkgutil import resolve_name
from typing import Any

from lambdafair import _core
from lambdafair._estimators.base import BaseClassifier
from lambdafair._model import metadata_schema
from lambdafair._model.fitted_model import FittedModel
from lambdafair._model.metadata_schema import check_schema, require_type
from lambdafair._model.parameter_codec import decode_parameters

# The only classes that a file can name: each one's public module, and its metadata.
_ESTIMATORS: dict[str, tuple[str, type[metadata_schema.Metadata]]] = {
    "AdversarialClassifier": ("lambdafair", metadata_schema.NetworkMetadata),
    "CertifiedForestClassifier": ("lambdafair", metadata_schema.CertifiedForestMetadata),
    "CertifiedScorecardClassifier": ("lambdafair", metadata_schema.ScorecardMetadata),
    "CertifiedTreeClassifier": ("lambdafair", metadata_schema.CertifiedTreeMetadata),
    "FCARTClassifier": ("lambdafair.published", metadata_schema.FCARTMetadata),
    "FairTreeClassifier": ("lambdafair", metadata_schema.FairTreeMetadata),
}


def load(path: str | os.PathLike[str]) -> Any:
    """Load the fitted estimator that `save` wrote. It gives the same scores, bit for bit.

    The file is validated in full, and nothing in it is executed. A file that is damaged, from a
    newer release or over 512 MiB raises ValueError.

    Parameters
    ----------
    path : str or path-like
        The model file.

    Returns
    -------
    estimator
        A fitted instance of the saved class.

    Examples
    --------
    >>> import lambdafair as lf
    >>> X, y = [{"income": 5}, {"income": 35}] * 20, [0, 1] * 20
    >>> model = lf.FairTreeClassifier(min_fairness=0).fit(X, y)
    >>> model.save("model.json")
    >>> lf.load("model.json").predict_one({"income": 35})
    1
    """
    try:
        return _build_estimator(FittedModel(_core.Model.load(path)))
    except ValueError as error:
        raise ValueError(f"cannot load {os.fspath(path)}: {error}") from None


def _build_estimator(fitted: FittedModel) -> BaseClassifier:
    saved = fitted.estimator_record
    check_schema(
        saved, {"class": require_type(str), "parameters": {}, "summaries": {}}, "estimator"
    )
    if saved["class"] not in _ESTIMATORS:
        raise ValueError(f"its class {saved['class']!r:.60} is not one of {list(_ESTIMATORS)}")
    module_name, metadata_class = _ESTIMATORS[saved["class"]]
    check_schema(saved["summaries"], metadata_class.build_schema(fitted), "estimator.summaries")
    estimator_class = resolve_name(f"{module_name}:{saved['class']}")
    try:
        estimator = estimator_class(**decode_parameters(saved["parameters"]))
    except (TypeError, ValueError) as error:
        raise ValueError(f"its parameters are not valid: {error}") from None
    estimator._state = fitted
    return estimator
