"""The distance between rows, under which individual fairness is defined."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal

from lambdafair import _core
from lambdafair._data.frame import ColumnRef, ColumnRefs, Frame, as_refs
from lambdafair._data.missing_values import Code, MissingValues, check_missing_values, select_codes
from lambdafair._utils.messages import Term
from lambdafair._utils.validation import check_number

_STRICTNESS = Term("strictness", "--strictness")


@dataclass(frozen=True)
class Similarity:
    """The task-specific distance of individual fairness.

    The distance d between two rows is a sum over features, each of which adds at most 1. Rows are
    similar if d < 1. The Lipschitz condition then requires the distance between their class
    probabilities, as `output` defines it, to be at most d. Columns are given by name or position.

    Parameters
    ----------
    scale : {"std", "range"}, default="std"
        The scale of numeric features that are not in `scales`: their standard deviation, without
        far outliers and clipped at the 1st and 99th percentiles, or their range, which is much
        stricter.
    scales : mapping of column to float, default=None
        The difference that may change the outcome completely, in the feature's units. A numeric
        feature adds ``min(1, |x - y| / scale)``, or 1 if exactly one value is missing.
    weights : mapping of column to float, default=None
        What different categories add, from 0 to 1; ``min(1, 1 / strictness)`` for a feature that is
        not listed. A column of any type with weight 0 adds nothing, and no model reads it.
    categorical : column or list of columns, default=()
        Numeric columns whose values are categories, such as postal codes.
    strictness : float, default=1.0
        Multiplies each estimated scale and divides each default weight; given `scales` and
        `weights` are unchanged. At 20, one standard deviation may move a probability by 0.05.
    output : {"probability", "log_odds"}, default="probability"
        The distance between two outputs: their total variation distance, or
        ``min(1, |logit(p) - logit(q)| / 4)``, which is stricter for probabilities near 0 and 1.
        With more classes, the numerator is the range over the classes of ``log(p / q)``.
        Probabilities are clipped to [1e-6, 1 - 1e-6] before the logarithm.
    missing_values : mapping of column to list, or list, default=None
        Codes that stand for a missing value, such as ``{"months": [-7, -9], "rate": ["Exempt"]}``.
        A list applies to every column. They are missing in scales, splits, pairs and protected
        groups, and wherever the fitted model is scored.

    Examples
    --------
    A difference of 2,000 in income may move a probability by 0.05:

    >>> import lambdafair as lf
    >>> similarity = lf.Similarity(scales={"income": 40_000}, weights={"purpose": 0.2})
    >>> 2_000 / similarity.scales["income"]
    0.05
    """

    __module__ = "lambdafair"

    scale: Literal["std", "range"] = "std"
    scales: Mapping[Any, float] | None = None
    weights: Mapping[Any, float] | None = None
    categorical: ColumnRefs = ()
    strictness: float = 1.0
    output: Literal["probability", "log_odds"] = "probability"
    missing_values: MissingValues = None

    def __post_init__(self) -> None:
        if self.scale not in ("std", "range"):
            raise ValueError(f"scale must be 'std' or 'range', not {self.scale!r}")
        if self.output not in ("probability", "log_odds"):
            raise ValueError(f"output must be 'probability' or 'log_odds', not {self.output!r}")
        strictness = check_number(_STRICTNESS, self.strictness, 1e-6, 1e6)
        object.__setattr__(self, "strictness", strictness)
        scales = _check_number_mapping("scales", self.scales, float("inf"))
        for column, scale in (scales or {}).items():
            if scale == 0:
                raise ValueError(f"scales[{column!r}] must be above 0")
        # Copies, so that later changes to the caller's objects cannot reach a model.
        object.__setattr__(self, "scales", scales)
        object.__setattr__(self, "weights", _check_number_mapping("weights", self.weights, 1))
        object.__setattr__(self, "categorical", tuple(as_refs(self.categorical)))
        object.__setattr__(self, "missing_values", check_missing_values(self.missing_values))


@dataclass(frozen=True)
class FrozenSimilarity(Similarity):
    """A `Similarity` with every scale and weight fixed.

    Fitted models and audits hold one. On a new table it estimates nothing, and ignores every
    column that is not in `columns`.

    Attributes
    ----------
    scale : {"std", "range"}
        The rule that gave the estimated scales.
    scales : dict of str to float
        The scale of each numeric feature.
    weights : dict of str to float
        The weight of each categorical feature.
    categorical : tuple of str
        The categorical features.
    strictness : float
        The factor that `scales` and `weights` already include. It is never applied again.
    output : {"probability", "log_odds"}
        The distance between two outputs.
    missing_values : dict of str to list, list or None
        The codes that stand for a missing value.
    columns : tuple of str
        The features in the distance, in order.
    inputs : tuple of str
        All columns of the table that it was estimated on.
    sources : dict of str to str
        The source of each feature's scale or weight: "given", "std", "range" or "default".
    has_missing_words : bool
        Whether a category such as "n/a" is a missing value. False for a model of format version 1.

    Examples
    --------
    >>> import lambdafair as lf
    >>> X = {"income": [20, 40, 60, 80] * 25, "job": ["cook", "clerk"] * 50}
    >>> similarity = lf.Similarity(scales={"income": 50}, missing_values=[-9])
    >>> frozen = lf.audit(X, [0.5] * 100, similarity=similarity).similarity
    >>> frozen.scales, frozen.weights
    ({'income': 50.0}, {'job': 1.0})
    """

    __module__ = "lambdafair"

    columns: tuple[str, ...] = ()
    inputs: tuple[str, ...] = field(default=(), repr=False)
    sources: Mapping[str, str] = field(default_factory=dict, repr=False)
    has_missing_words: bool = field(default=False, repr=False)

    @classmethod
    def from_schema(
        cls,
        features: Sequence[_core.NumericFeature | _core.CategoricalFeature],
        inputs: list[str],
        origin: Mapping[str, Any],
    ) -> FrozenSimilarity:
        """Build the distance of a model's schema.

        Parameters
        ----------
        features : sequence
            The typed features of the schema, each with its scale or weight.
        inputs : list of str
            All columns of the training table.
        origin : mapping
            The attributes that a schema lacks: "scale", "sources", and optionally
            "strictness", "output", "missing_values" and "has_missing_words".

        Returns
        -------
        FrozenSimilarity
            The distance over `features`.

        Examples
        --------
        >>> import lambdafair as lf
        >>> lf.FrozenSimilarity.from_schema([], ["sex"], {"scale": "std", "sources": {}}).inputs
        ('sex',)
        """
        scales = {f.name: f.scale for f in features if isinstance(f, _core.NumericFeature)}
        weights = {f.name: f.weight for f in features if isinstance(f, _core.CategoricalFeature)}
        sources = {feature.name: origin["sources"][feature.name] for feature in features}
        return cls(
            scale=origin["scale"],
            scales=scales,
            weights=weights,
            categorical=tuple(weights),
            strictness=origin.get("strictness") or 1.0,
            output=origin.get("output", "probability"),
            missing_values=origin.get("missing_values"),
            columns=tuple(sources),
            inputs=tuple(inputs),
            sources=sources,
            has_missing_words=origin.get("has_missing_words", False),
        )

    def get_missing_values(self, name: str) -> Sequence[Code]:
        """Get the missing-value codes of one column.

        Parameters
        ----------
        name : str
            The column, which may be a protected one.

        Returns
        -------
        sequence of str, int or float
            The codes; empty if the column has none.

        Examples
        --------
        >>> import lambdafair as lf
        >>> X = {"income": [20, 40, 60, 80] * 25, "job": ["cook", "clerk"] * 50}
        >>> similarity = lf.Similarity(scales={"income": 50}, missing_values=[-9])
        >>> frozen = lf.audit(X, [0.5] * 100, similarity=similarity).similarity
        >>> frozen.get_missing_values("income")
        [-9]
        """
        return select_codes(self.missing_values, name)

    def describe(self) -> dict[str, str]:
        """Describe what each feature adds to the distance.

        Returns
        -------
        dict of str to str
            A phrase for each feature in `columns`.

        Examples
        --------
        >>> import lambdafair as lf
        >>> X = {"income": [20, 40, 60, 80] * 25, "job": ["cook", "clerk"] * 50}
        >>> similarity = lf.Similarity(scales={"income": 50}, missing_values=[-9])
        >>> frozen = lf.audit(X, [0.5] * 100, similarity=similarity).similarity
        >>> frozen.describe()["income"]
        'a difference of 50 adds 1 (given)'
        """
        origins = {"std": "its clipped standard deviation", "range": "its range"}
        suffix = "" if self.strictness == 1 else f", at strictness {self.strictness:g}"
        scales, weights = self.scales or {}, self.weights or {}
        return {
            name: (
                f"a difference of {scales[name]:,.6g} adds 1"
                if name in scales
                else f"another label adds {weights[name]:g}"
            )
            + f" ({origins.get(source, source)}{'' if source == 'given' else suffix})"
            for name, source in self.sources.items()
        }

    def __str__(self) -> str:
        lines = [f"{name}: {text}" for name, text in self.describe().items()]
        return "\n".join([*lines, *describe_output(self)])


def describe_output(similarity: Similarity) -> list[str]:
    """A sentence on the output metric, unless it is the default."""
    if similarity.output == "probability":
        return []
    return ["The gap between two scores is a quarter of their difference in log-odds, at most 1."]


def resolve_similarity(similarity: Similarity | None) -> Similarity:
    if not isinstance(similarity, Similarity | None):
        raise TypeError(f"similarity must be a lambdafair.Similarity, not {similarity!r}")
    return similarity or Similarity()


def replace_similarity_fields(
    similarity: Similarity | None, changes: Mapping[str, Any]
) -> Similarity:
    """A copy of `similarity` with `changes`, each of which must take effect."""
    similarity, names = resolve_similarity(similarity), [f.name for f in fields(Similarity)]
    if isinstance(similarity, FrozenSimilarity):
        raise ValueError(
            f"cannot set {min(changes)!r} of a FrozenSimilarity, whose scales and weights are "
            "fixed; use a Similarity"
        )
    if unknown := changes.keys() - names:
        raise ValueError(f"similarity has no field {min(unknown)!r}; its fields are {names}")
    return replace(similarity, **changes)


def exclude_columns(names: Iterable[str], similarity: Similarity | None) -> Similarity:
    """The same distance without these columns."""
    similarity = resolve_similarity(similarity)
    return replace(similarity, weights={**(similarity.weights or {}), **dict.fromkeys(names, 0)})


def resolve_missing_values(frame: Frame, similarity: Similarity) -> MissingValues:
    """`similarity.missing_values`, with each column position replaced by its name."""
    missing_values = similarity.missing_values
    # A frozen distance holds names already, and `frame` may lack its protected columns.
    if isinstance(similarity, FrozenSimilarity) or not isinstance(missing_values, Mapping):
        return missing_values
    return {
        frame.resolve_column(column, "missing_values"): codes
        for column, codes in missing_values.items()
    }


def find_unconfigured_columns(frame: Frame, similarity: Similarity) -> list[str]:
    """The columns that are in none of `scales`, `weights` and `categorical`."""
    parameters = ("scales", "weights", "categorical")
    named = {
        name for key in parameters for name in frame.resolve_columns(getattr(similarity, key), key)
    }
    return [name for name in frame.names if name not in named]


def _check_number_mapping(name: str, mapping: Any, high: float) -> dict[ColumnRef, float] | None:
    if mapping is None:
        return None
    if not hasattr(mapping, "items"):
        raise TypeError(f"{name} must map columns to numbers, not be {mapping!r}")
    return {key: check_number(f"{name}[{key!r}]", value, 0, high) for key, value in mapping.items()}
