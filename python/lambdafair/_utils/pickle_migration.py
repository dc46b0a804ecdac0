"""Resolves the private module paths that pickles from version 0.1.0 contain."""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

# For each former module, the current location of its pickled classes, under `lambdafair`.
_MOVED_CLASSES = {
    "_adversarial": {},
    "_adversarial.estimator": {"AdversarialClassifier": ":AdversarialClassifier"},
    "_audit": {"FairnessScorer": ":FairnessScorer"},
    "_certified": {
        "CertifiedForestClassifier": ":CertifiedForestClassifier",
        "CertifiedTreeClassifier": ":CertifiedTreeClassifier",
    },
    "_fair_tree": {"FairTreeClassifier": ":FairTreeClassifier"},
    "_fitted": {"Fitted": "._model.fitted_model:FittedModel"},
    "_similarity": {"FrozenSimilarity": ":FrozenSimilarity", "Similarity": ":Similarity"},
    "_tradeoff": {"Tradeoff": ":Tradeoff"},
}


class _ModuleAlias(ModuleType):
    """Imports a class only when a pickle refers to it."""

    def __getattr__(self, name: str) -> Any:
        location = _MOVED_CLASSES[self.__name__.removeprefix("lambdafair.")].get(name)
        if location is None:
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        module_name, class_name = f"lambdafair{location}".split(":")
        return getattr(import_module(module_name), class_name)


def register_module_aliases() -> None:
    """`pickle.loads` imports a module by name: its parent package first, which calls this."""
    for name in _MOVED_CLASSES:
        sys.modules[f"lambdafair.{name}"] = _ModuleAlias(f"lambdafair.{name}")
