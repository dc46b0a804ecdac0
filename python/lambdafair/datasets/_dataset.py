"""The return type of the loaders."""

from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """A feature table with a binary target and protected columns.

    Attributes
    ----------
    X : pandas.DataFrame of shape (n_rows, n_columns)
        The features, including the protected columns. Text has the category dtype.
    y : pandas.Series of shape (n_rows,)
        The target, 0 or 1.
    protected : tuple of str
        The names of the protected columns of `X`.
    favourable : int
        The favourable value of `y`; pass it as `pos_label` to the group metrics.
    description : str
        A description of the data, and its source.

    Examples
    --------
    >>> import lambdafair as lf
    >>> lf.datasets.make_loans(100)
    Dataset(100 rows, 11 columns, y='repaid', protected=('sex', 'ethnicity'), favourable=1)
    """

    X: pd.DataFrame
    y: pd.Series
    protected: tuple[str, ...]
    favourable: int
    description: str

    def __repr__(self) -> str:
        n_rows, n_columns = self.X.shape
        return (
            f"Dataset({n_rows:,} rows, {n_columns} columns, y={self.y.name!r}, "
            f"protected={self.protected}, favourable={self.favourable})"
        )
