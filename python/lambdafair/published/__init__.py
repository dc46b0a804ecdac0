"""Methods exactly as their authors published them, for reproduction and comparison."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lambdafair.published._imputation import ImputationEquations, UnreachableTargetError

if TYPE_CHECKING:
    from lambdafair.published._fcart import FCARTClassifier, UnreachableFairnessError

__all__ = [
    "FCARTClassifier",
    "ImputationEquations",
    "UnreachableFairnessError",
    "UnreachableTargetError",
]


def __getattr__(name: str) -> Any:
    # The tree is imported on first use, because it needs scikit-learn and the equations do not.
    if name in __all__:
        return getattr(import_module(f"{__name__}._fcart"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
