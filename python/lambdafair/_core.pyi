import os
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Final, Literal, final

import numpy as np
from numpy.typing import NDArray

__all__ = [
    "MAX_COLUMNS",
    "MAX_ROWS",
    "NETWORK_CLIP_LIMIT",
    "CategoricalFeature",
    "CategoricalInput",
    "CategoryConstraint",
    "CategorySplit",
    "Certified",
    "CompiledEnsemble",
    "Ensemble",
    "FairnessCounts",
    "GrowerParams",
    "HardTree",
    "IntervalConstraint",
    "Job",
    "Labels",
    "Model",
    "Network",
    "Node",
    "NumericFeature",
    "NumericInput",
    "Predictor",
    "RampGate",
    "RowScorer",
    "SoftTree",
    "StepGate",
    "Table",
    "Term",
    "ThresholdSplit",
    "Tree",
    "balance_counts",
    "balance_fcart",
    "balance_tree",
    "bin_pairs",
    "compute_margin",
    "count_pairs",
    "count_per_person",
    "decide",
    "distance_terms",
    "encode_labels",
    "estimate_group_rates",
    "estimate_p_rule",
    "evaluate_terms",
    "explain",
    "factorize_arrow",
    "factorize_objects",
    "find_determined_protected",
    "find_reasons",
    "find_score_copies",
    "find_value_issues",
    "fit_certified_ensemble",
    "fit_certified_tree",
    "grow_tree",
    "label_key",
    "list_read_features",
    "n_cores",
    "prove_feature_bounds",
    "repair_scores",
    "resolve_cutoff",
    "stable_decisions",
    "train_network",
    "worst_pairs",
]

type _Column = NDArray[np.floating[Any]] | Labels
type _ScoredColumn = (
    _Column | NDArray[np.int64] | tuple[NDArray[np.integer[Any]], Sequence[str | float]]
)
type _Target = tuple[NDArray[np.uint32], int, NDArray[np.float64] | None]
type _Unseen = list[tuple[str, int]]
# (table, scores, delta, split_row)
type _PairQuery = tuple[Table, NDArray[np.float64], float, str, int | None]
# (position, position, distance, score_distance)
type _Pairs = list[tuple[int, int, float, float]]
type _Matrix = NDArray[np.float64]

@final
class Job:
    @property
    def n_threads(self) -> int: ...
    def __new__(
        cls, n_threads: int, on_progress: Callable[[str, int, int], None] | None
    ) -> Job: ...

MAX_COLUMNS: int
MAX_ROWS: int
NETWORK_CLIP_LIMIT: float

def find_value_issues(
    features: Sequence[_Column],
    checked: Sequence[tuple[int, str]],
    outcomes: NDArray[np.uint32] | None,
) -> list[tuple[int, str, str]]: ...
def find_determined_protected(
    features: Sequence[_Column], protected: Sequence[_Column], sample: NDArray[np.uintp] | None
) -> list[tuple[int, int | None]]: ...
def find_score_copies(
    features: Sequence[_Column],
    checked: Sequence[int],
    scores: NDArray[np.float64],
    order: NDArray[np.uintp],
    is_sample: bool,
    is_only_feature: bool,
) -> list[int]: ...
def n_cores() -> int: ...
def factorize_arrow(
    chunks: Sequence[tuple[NDArray[np.int64], NDArray[np.uint8], NDArray[np.uint8] | None, int]],
) -> tuple[NDArray[np.int32], list[str]]: ...
def factorize_objects(
    values: NDArray[np.object_],
) -> tuple[NDArray[np.int32], list[str]] | None: ...
def label_key(label: str) -> str: ...

@final
class Labels:
    MISSING_WORDS: ClassVar[list[str]]
    POOLED_NAME: ClassVar[str]
    def __new__(
        cls, name: str, indices: NDArray[np.int32], raw_categories: Sequence[str | float]
    ) -> Labels: ...
    @property
    def codes(self) -> NDArray[np.uint32]: ...
    @property
    def names(self) -> list[str]: ...
    def look_like_numbers(self) -> bool: ...
    def parse_names(self) -> list[float | None]: ...
    def pool_rare(self) -> Labels: ...

@final
class Table:
    def __new__(
        cls,
        job: Job,
        columns: Sequence[_Column],
        column_specs: Sequence[tuple[str, float | None]],
        scale: str,
        strictness: float,
    ) -> Table: ...
    @property
    def columns(self) -> Sequence[_Column]: ...
    @property
    def features(self) -> list[NumericFeature | CategoricalFeature]: ...
    def prepare_for_fit(self, missing_values: Sequence[Sequence[str]]) -> Table: ...
    def replace_scales(self, scales: dict[str, float]) -> Table: ...

@final
class Predictor:
    @staticmethod
    def from_json(text: str) -> Predictor: ...

@final
class Model:
    classes: Final[list[Any]]
    input_names: Final[list[str]]
    has_input_names: Final[bool]
    protected_columns: Final[list[str]]
    output: Final[Literal["probability", "log_odds"]]
    cutoff: Final[tuple[int, float] | None]  # A class index and its probability.
    favourable_index: Final[int | None]
    features: Final[list[NumericFeature | CategoricalFeature]]
    predictor: Final[HardTree | Certified | Network]  # Built on each access.
    def __new__(cls, header_json: str, table: Table, predictor: Predictor) -> Model: ...
    @staticmethod
    def load(path: str | os.PathLike[str]) -> Model: ...
    @staticmethod
    def from_json(text: str) -> Model: ...
    def to_json(self) -> str: ...
    def estimator_json(self) -> str: ...
    def with_decision_rule(
        self, cutoff: tuple[int, float] | None, favourable_index: int | None
    ) -> Model: ...
    def decide_row(self, probabilities: Sequence[float]) -> int: ...
    def score(
        self, job: Job, columns: Sequence[_ScoredColumn]
    ) -> tuple[NDArray[np.float64], _Unseen]: ...
    def apply(self, job: Job, columns: Sequence[_Column]) -> tuple[NDArray[np.uint32], _Unseen]: ...
    def leaf_regions(self) -> list[list[IntervalConstraint | CategoryConstraint]]: ...

def decide(
    probabilities: NDArray[np.float64], cutoff: tuple[int, float] | None
) -> NDArray[np.intp]: ...
def resolve_cutoff(settings: Any, scores: NDArray[np.float64]) -> tuple[int, float] | None: ...

# Read-only views of a fitted model. `column` is an index into `Model.features`.
@final
class NumericFeature:
    name: Final[str]
    missing_values: Final[list[str]]
    scale: Final[float]
    has_missing: Final[bool]

@final
class CategoricalFeature:
    name: Final[str]
    missing_values: Final[list[str]]
    weight: Final[float]
    categories: Final[tuple[str, ...]]  # Code 0 is missing, and category i has code i + 1.

@final
class ThresholdSplit:
    column: Final[int]
    threshold: Final[float]  # Values up to and including it take branch 0.
    missing_above: Final[bool]

@final
class CategorySplit:
    column: Final[int]
    branches: Final[list[list[int]]]  # The codes of each branch.
    default_branch: Final[int]  # The branch of every unlisted code.

@final
class IntervalConstraint:
    column: Final[int]
    above: Final[float]
    up_to: Final[float]
    missing: Final[bool]  # Whether a missing value satisfies it.

@final
class CategoryConstraint:
    column: Final[int]
    codes: Final[list[int]]
    inverted: Final[bool]

@final
class RampGate:
    start: Final[float]  # The second child's weight rises from 0 at `start` to 1 at `end`.
    end: Final[float]

@final
class StepGate:
    low: Final[float]  # The second child's weight if the split selects branch 0.
    high: Final[float]

@final
class Node:
    depth: Final[int]
    parent: Final[int]  # An index into `Tree.nodes`; 0 for the root.
    branch_index: Final[int]  # Among the parent's children.
    constraint: Final[IntervalConstraint | CategoryConstraint | None]  # Of that branch.
    split: Final[ThresholdSplit | CategorySplit | None]
    gate: Final[RampGate | StepGate | None]
    children: Final[range]
    leaf_index: Final[int | None]

@final
class Tree:
    nodes: Final[tuple[Node, ...]]  # In breadth-first order.
    preorder: Final[tuple[Node, ...]]
    depth: Final[int]

@final
class FairnessCounts:
    min_fairness: Final[float]
    delta: Final[float]
    similar_pairs: Final[int]
    violations_before: Final[int]
    violations: Final[int]
    unfair_pairs: Final[list[tuple[int, int, float, int]]]  # (leaf, leaf, distance, violations)

@final
class HardTree:
    tree: Final[Tree]
    probabilities: Final[_Matrix]  # (n_leaves, n_classes)
    probabilities_before: Final[_Matrix]
    sizes: Final[list[int]]
    weights: Final[list[float]]
    fairness_counts: Final[FairnessCounts | None]

@final
class SoftTree:
    tree: Final[Tree]
    values: Final[_Matrix]  # (n_leaves, n_classes)

@final
class Certified:
    link: Final[Literal["identity", "softmax", "capped"]]
    link_slope: Final[float | None]
    trees: Final[tuple[SoftTree, ...]]
    intercept: Final[list[float]]  # Empty, or one per class.
    terms: Final[tuple[Term, ...]]
    monotonic: Final[list[int]]  # Empty, or one sign per feature.
    min_probability: Final[float]

@final
class Term:
    column: Final[int]
    class_index: Final[int]
    knots: Final[list[float]]  # Empty for a categorical feature.
    values: Final[list[float]]  # That of a missing value, then one per knot or further code.

@final
class NumericInput:
    center: Final[float]
    scale: Final[float]
    weights: Final[list[float]]
    missing: Final[list[float]]

@final
class CategoricalInput:
    vectors: Final[_Matrix]  # (n_vectors, n_units)
    vector_of_code: Final[list[int]]

@final
class Network:
    inputs: Final[tuple[NumericInput | CategoricalInput, ...]]
    biases: Final[list[float]]
    layers: Final[tuple[tuple[_Matrix, NDArray[np.float64]], ...]]  # (weights, biases)

@final
class RowScorer:
    def __new__(
        cls, model: Model, classes: Sequence[Any], coerce: Callable[[str, Any], Any]
    ) -> RowScorer: ...
    def score(self, row: dict[Any, Any]) -> tuple[dict[Any, float], _Unseen] | None: ...

def explain(
    model: Model, position: int | None, job: Job, columns: Sequence[_Column]
) -> tuple[tuple[list[float], NDArray[np.float64], NDArray[np.float64]], _Unseen]: ...

@final
class GrowerParams:
    def __new__(
        cls,
        max_depth: int | None,
        min_samples_leaf: int,
        criterion: str,
        max_bins: int | None,
        categorical_split: str,
    ) -> GrowerParams: ...
    def with_min_chi2(self, min_chi2: float) -> GrowerParams: ...
    def with_stability(
        self, radius: float, weight: float, cutoff: float | None
    ) -> GrowerParams: ...

def grow_tree(
    job: Job, table: Table, target: _Target, params: GrowerParams
) -> tuple[Predictor, list[float]]: ...
def balance_tree(
    job: Job, table: Table, tree: Predictor, constraints: Sequence[tuple[float, float]], output: str
) -> list[Predictor]: ...
def fit_certified_tree(
    job: Job,
    table: Table,
    target: _Target,
    growth: tuple[GrowerParams, int],
    monotonic: list[int],
    is_log_odds: bool,
) -> tuple[tuple[Predictor, list[float]], list[int], list[float]]: ...
def fit_certified_ensemble(
    job: Job,
    table: Table,
    target: _Target,
    monotonic: Sequence[int],
    may_cap_link: bool,
    boosting: tuple[GrowerParams, int, int, float, int] | None,
    parity: tuple[float, Sequence[_Memberships], Any, bool] | None,
) -> tuple[tuple[Predictor, list[float]], list[NDArray[np.float64]]]: ...

type _Memberships = NDArray[np.float64] | tuple[NDArray[np.int32], int]

def estimate_group_rates(
    memberships: _Memberships, values: NDArray[np.float64], weights: NDArray[np.float64]
) -> tuple[list[float], list[float], list[list[float]], list[float]]: ...
def estimate_p_rule(
    memberships: _Memberships, decisions: NDArray[np.float64], favourable_index: int | None
) -> tuple[float, float]: ...
def prove_feature_bounds(model: Model) -> list[tuple[float, bool, bool]]: ...
def compute_margin(model: Model, probability: float) -> float: ...
def evaluate_terms(
    model: Model, job: Job, columns: Sequence[_Column]
) -> tuple[_Matrix, _Unseen]: ...
def balance_fcart(
    job: Job, table: Table, tree: Predictor, min_fairness: float, delta: float
) -> tuple[Predictor, list[float], dict[str, Any]]: ...
def find_reasons(
    model: Model,
    class_index: int,
    reason_codes: Sequence[tuple[str, str]],
    max_count: int,
    adverse_only: bool,
    job: Job,
    columns: Sequence[_Column],
) -> tuple[list[tuple[str, str, str, str]], NDArray[np.intp], NDArray[np.float64]]: ...
def repair_scores(
    job: Job,
    table: Table,
    scores: NDArray[np.float64],
    width: int,
    constraint: tuple[float, float],
    output: str,
) -> tuple[NDArray[np.float64], int]: ...
def encode_labels(model: Model, name: str, labels: Sequence[str]) -> list[int]: ...
def list_read_features(model: Model) -> list[str]: ...

@final
class Ensemble:
    def __new__(
        cls,
        trees: Sequence[Any],
        intercepts: Sequence[float],
        link: str,
        missing_intervals: Sequence[Sequence[tuple[float, float]]],
    ) -> Ensemble: ...
    @staticmethod
    def from_model(model: Model) -> Ensemble: ...
    def list_split_values(self) -> list[tuple[NDArray[np.float64], NDArray[np.uint32]]]: ...
    def compile(
        self, candidates: Sequence[NDArray[np.float64]], columns: Sequence[NDArray[np.uint32]]
    ) -> CompiledEnsemble: ...

@final
class CompiledEnsemble:
    def predict(self, job: Job) -> NDArray[np.float64]: ...
    # Per row, the worst neighbour and then the worst reversal: (feature, candidate, distance, gap).
    # Per feature: `COUNT_COLUMNS` and `MAXIMUM_COLUMNS` of the probe.
    # Per cliff: (feature, low, high, n_rows, row, distance, gap).
    def probe(
        self,
        job: Job,
        features: Sequence[tuple[Any, int]],
        output: str,
        delta: float,
        cutoff: float | None,
    ) -> list[NDArray[np.float64]]: ...
    def verify_stability(
        self,
        job: Job,
        spans: Sequence[Sequence[NDArray[np.uint32]]],
        decisions: NDArray[np.uint32],
        cutoff: float | None,
        tolerance: float,
    ) -> NDArray[np.int32]: ...

def stable_decisions(
    model: Model, job: Job, columns: Sequence[_Column], radius: float, cutoff: float | None
) -> tuple[NDArray[np.int32], _Unseen]: ...
def balance_counts(
    job: Job, counts: Sequence[int], distances: Sequence[float], min_fairness: float, delta: float
) -> dict[str, Any]: ...
def train_network(
    job: Job,
    table: Table,
    target: _Target,
    groups: Sequence[tuple[NDArray[np.int32], int, float]],
    training: dict[str, Any],
    decision: Any,
) -> tuple[Predictor, list[list[float]], int, bool | None]: ...
def count_pairs(
    job: Job, query: _PairQuery, n_worst: int, positions: NDArray[np.int64]
) -> tuple[int, int, _Pairs]: ...
def worst_pairs(candidates: _Pairs, n_worst: int) -> _Pairs: ...
def count_per_person(job: Job, query: _PairQuery) -> NDArray[np.uint32]: ...
def bin_pairs(job: Job, query: _PairQuery, bins: tuple[int, int]) -> NDArray[np.uint64]: ...
def distance_terms(
    job: Job, table: Table, first: NDArray[np.uintp], second: NDArray[np.uintp]
) -> NDArray[np.float64]: ...
