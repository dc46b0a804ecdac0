"""The errors and warnings of lambdafair, so that each can be caught or filtered."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from lambdafair._utils.messages import join_messages

__all__ = [
    "ColumnError",
    "ColumnIssue",
    "ConstantModelWarning",
    "FairnessWarning",
    "FewSimilarPairsWarning",
    "OneDecisionWarning",
    "PRuleNotMetWarning",
    "SmallGroupWarning",
    "UndefinedMetricWarning",
    "UnknownGroupWarning",
    "UnseenLabelWarning",
]


class ColumnIssue(NamedTuple):
    """The reason why one column cannot be used.

    Attributes
    ----------
    column : str
        The column name.
    code : str
        A machine-readable identifier of the cause.
    message : str
        The cause and how to correct it.

    Examples
    --------
    >>> import lambdafair as lf
    >>> lf.exceptions.ColumnIssue("id", "identifier", "'id' is an identifier").code
    'identifier'
    """

    column: str
    code: str
    message: str


class ColumnError(ValueError):
    """One or more columns cannot be used.

    Parameters
    ----------
    issues : sequence of ColumnIssue
        One entry for each invalid column.

    Attributes
    ----------
    issues : tuple of ColumnIssue
        One entry for each invalid column.

    Examples
    --------
    >>> import lambdafair as lf
    >>> loans = lf.datasets.make_loans(500)
    >>> X = loans.X.assign(email=[f"user{row}@example.com" for row in range(500)])
    >>> try:
    ...     lf.FairTreeClassifier().fit(X, loans.y)
    ... except lf.exceptions.ColumnError as error:
    ...     print([issue.column for issue in error.issues])
    ['email']
    """

    def __init__(self, issues: Sequence[ColumnIssue]) -> None:
        super().__init__(join_messages("\n", [issue.message for issue in issues]))
        self.issues = tuple(issues)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.issues,)


class FairnessWarning(UserWarning):
    """The base of all lambdafair warnings."""


class FewSimilarPairsWarning(FairnessWarning):
    """Too few pairs of rows are similar for a reliable individual fairness rate."""


class ConstantModelWarning(FairnessWarning):
    """A fitted model gives every row the same scores."""


class OneDecisionWarning(FairnessWarning):
    """All or nearly all rows get the same decision."""


class UnseenLabelWarning(FairnessWarning):
    """A table holds categories that were absent from the training data."""


class UndefinedMetricWarning(FairnessWarning):
    """A group metric is undefined for these rows, and is NaN."""


class UnknownGroupWarning(FairnessWarning):
    """Some rows have no known group, and are excluded from a group metric."""


class SmallGroupWarning(FairnessWarning):
    """A group of under 30 rows determines a group metric."""


class PRuleNotMetWarning(FairnessWarning):
    """A fitted model's p%-rule has a lower confidence bound below `min_p_rule`."""
