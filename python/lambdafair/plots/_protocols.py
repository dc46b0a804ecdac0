"""What the plots read from estimators and results, whose classes are in higher layers."""

from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    from numpy.typing import NDArray

    from lambdafair import _core
    from lambdafair._data.similarity import FrozenSimilarity
    from lambdafair._model.fitted_model import FittedModel
    from lambdafair._model.metadata_schema import CertifiedTreeMetadata


class _Tree(Protocol):
    @property
    def classes_(self) -> NDArray[Any]: ...
    @property
    def _fitted(self) -> FittedModel: ...


@runtime_checkable
class HardTree(_Tree, Protocol):
    def apply(self, X: Any) -> NDArray[np.intp]: ...
    @property
    def _hard_tree(self) -> _core.HardTree: ...


@runtime_checkable
class SoftTree(_Tree, Protocol):
    @property
    def _soft_tree(self) -> _core.SoftTree: ...
    @property
    def _metadata(self) -> CertifiedTreeMetadata: ...
    def _get_mean_scores(self) -> NDArray[np.float64]: ...


class TradeoffResult(Protocol):
    @property
    def table(self) -> pd.DataFrame: ...


@runtime_checkable
class CertifiedTradeoffResult(TradeoffResult, Protocol):
    @property
    def protected(self) -> tuple[str, ...]: ...
    @property
    def test_row_count(self) -> int: ...


def get_p_rule_columns(feature: str) -> tuple[str, str, str]:
    """The columns of a trade-off's table that hold a p%-rule and its interval."""
    return f"p_rule[{feature}]", f"p_rule_low[{feature}]", f"p_rule_high[{feature}]"


class AuditResult(Protocol):
    @property
    def similarity(self) -> FrozenSimilarity: ...
    @property
    def delta(self) -> float: ...
    @property
    def n_similar_pairs(self) -> int: ...
    @property
    def n_violations(self) -> int: ...
    @property
    def fairness(self) -> float: ...
    @property
    def caution(self) -> str | None: ...
    @property
    def scores(self) -> NDArray[np.float64]: ...
    def histogram(self, distance_bins: int, gap_bins: int, /) -> Any: ...
