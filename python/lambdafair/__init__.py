"""Individual fairness: classifiers with a certified Lipschitz bound, and audits of any model."""

from importlib import import_module
from typing import Any

from lambdafair._utils.pickle_migration import register_module_aliases

register_module_aliases()

# Names are imported on first use, because pandas and scikit-learn take a second to load.
_SUBMODULES = ["datasets", "exceptions", "imputation", "metrics", "plots", "published"]
_LAZY_IMPORTS = {
    "AdversarialClassifier": "_estimators.adversarial",
    "Audit": "_evaluation.audit",
    "Explanation": "_model.explanation",
    "CertifiedForestClassifier": "_estimators.certified_forest",
    "CertifiedScorecardClassifier": "_estimators.certified_scorecard",
    "CertifiedTradeoff": "_evaluation.tradeoff",
    "CertifiedTreeClassifier": "_estimators.certified_tree",
    "FairTreeClassifier": "_estimators.fair_tree",
    "FairnessCheck": "_evaluation.audit.fairness_check",
    "FairnessScorer": "_evaluation.audit",
    "FrozenSimilarity": "_data.similarity",
    "Probe": "_evaluation.probe",
    "Report": "_report",
    "Similarity": "_data.similarity",
    "Tradeoff": "_evaluation.tradeoff",
    "repair": "_evaluation.repair",
    "report": "_report",
    "stability": "_evaluation.stability",
    "tradeoff": "_evaluation.tradeoff",
    "audit": "_evaluation.audit",
    "load": "_estimators.persistence",
    "probe": "_evaluation.probe",
}

__all__ = [*_LAZY_IMPORTS, *_SUBMODULES]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name in _SUBMODULES:
        return import_module(f"{__name__}.{name}")
    if name in _LAZY_IMPORTS:
        return getattr(import_module(f"{__name__}.{_LAZY_IMPORTS[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
