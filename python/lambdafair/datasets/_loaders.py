"""Adult, COMPAS, German Credit, and Communities and Crime."""

from typing import Literal

import pandas as pd

from lambdafair.datasets import _sources
from lambdafair.datasets._dataset import Dataset
from lambdafair.datasets._download import read_data_file


def load_adult(*, subset: Literal["all", "train", "test"] = "all", raw: bool = False) -> Dataset:
    """Load Adult, a sample of the 1994 US census.

    The data is read from the directory `LAMBDAFAIR_DATA` if that is set, or downloaded and cached.

    Parameters
    ----------
    subset : {"all", "train", "test"}, default="all"
        "train" reads only adult.data, and "test" only adult.test.
    raw : bool, default=False
        Whether to keep the census weight `fnlwgt`.

    Returns
    -------
    Dataset
        By default `X` has shape (48842, 13). `y` is 1 for an income above $50,000.

    Examples
    --------
    >>> import lambdafair as lf
    >>> lf.datasets.load_adult().X.shape  # doctest: +SKIP
    (48842, 13)
    """
    train, test = _sources.ADULT_TRAIN, _sources.ADULT_TEST
    files = {"all": (train, test), "train": (train,), "test": (test,)}
    if subset not in files:
        raise ValueError(f"subset must be 'all', 'train' or 'test', not {subset!r}")
    table = pd.concat([read_data_file(file) for file in files[subset]], ignore_index=True)
    # The test file's labels end in a dot.
    y = table.pop("income").str.startswith(">50K")
    return Dataset(
        X=_prepare_features(table if raw else table.drop(columns="fnlwgt")),
        y=_prepare_target(y, "income_over_50k"),
        protected=("race", "sex"),
        favourable=1,
        description="Adult (Becker and Kohavi, UCI Machine Learning Repository): people from the "
        "1994 US census. y is 1 for an income above $50,000.",
    )


def load_compas(*, violent: bool = False, raw: bool = False) -> Dataset:
    """Load COMPAS, ProPublica's records of defendants in Broward County.

    The data is read from the directory `LAMBDAFAIR_DATA` if that is set, or downloaded and cached.

    Parameters
    ----------
    violent : bool, default=False
        Whether to read the file on violent recidivism.
    raw : bool, default=False
        Whether to keep every row and column, including names and columns recorded after the
        outcome. Otherwise the rows are defendants screened within 30 days of arrest whose case
        was found, and the columns are eight that were known at screening.

    Returns
    -------
    Dataset
        By default `X` has shape (6172, 8). `y` is 1 for a new charge within two years.

    Examples
    --------
    >>> import lambdafair as lf
    >>> lf.datasets.load_compas().X.shape  # doctest: +SKIP
    (6172, 8)
    """
    table = read_data_file(_sources.COMPAS_VIOLENT if violent else _sources.COMPAS)
    # The files repeat some columns, the label among them; pandas calls the repeats "name.1".
    table = table.loc[:, ~table.columns.str.endswith(".1")]
    if not raw:
        table = table[table["days_b_screening_arrest"].between(-30, 30) & (table["is_recid"] != -1)]
    return Dataset(
        X=_prepare_features(
            table.drop(columns="two_year_recid") if raw else table[[*_sources.COMPAS_INPUTS]]
        ),
        y=_prepare_target(table["two_year_recid"], "two_year_recid"),
        protected=("race", "sex"),
        favourable=0,
        description="COMPAS (ProPublica): defendants in Broward County, Florida. "
        f"y is 1 for {'violent ' if violent else ''}recidivism within two years.",
    )


def load_german() -> Dataset:
    """Load German Credit, the records of 1,000 borrowers.

    The data is read from the directory `LAMBDAFAIR_DATA` if that is set, or downloaded and cached.

    Returns
    -------
    Dataset
        `X` has shape (1000, 20), and `y` is 1 for a bad credit risk. Categories keep UCI's
        codes, such as "A11". The protected column `personal_status` encodes sex.

    Examples
    --------
    >>> import lambdafair as lf
    >>> lf.datasets.load_german().X.shape  # doctest: +SKIP
    (1000, 20)
    """
    table = read_data_file(_sources.GERMAN)
    y = table.pop("credit_risk") == 2
    return Dataset(
        X=_prepare_features(table),
        y=_prepare_target(y, "bad_credit"),
        protected=("personal_status",),
        favourable=0,
        description="Statlog German Credit (Hofmann, UCI Machine Learning Repository): borrowers "
        "at a German bank. y is 1 for a bad credit risk.",
    )


def load_crime(*, raw: bool = False) -> Dataset:
    """Load Communities and Crime, the statistics of 1,994 US communities.

    The data is read from the directory `LAMBDAFAIR_DATA` if that is set, or downloaded and cached.

    Parameters
    ----------
    raw : bool, default=False
        Whether to keep the five identifier columns and the 22 that are mostly missing.

    Returns
    -------
    Dataset
        By default `X` has shape (1994, 100). `y` is 1 if `ViolentCrimesPerPop` exceeds 0.15.

    Examples
    --------
    >>> import lambdafair as lf
    >>> lf.datasets.load_crime().X.shape  # doctest: +SKIP
    (1994, 100)
    """
    table = read_data_file(_sources.CRIME)
    y = table.pop("ViolentCrimesPerPop") > 0.15
    if not raw:
        # A threshold, so that one missing value in a mirror's copy cannot change the columns.
        table = table.drop(columns=[*_sources.CRIME_IDENTIFIERS])
        table = table.dropna(axis="columns", thresh=len(table) // 2)
    return Dataset(
        X=_prepare_features(table),
        y=_prepare_target(y, "high_crime"),
        protected=("racepctblack",),
        favourable=0,
        description="Communities and Crime (Redmond, UCI Machine Learning Repository): US "
        "communities, every column scaled to [0, 1]. y is 1 where ViolentCrimesPerPop is above "
        "0.15.",
    )


def _prepare_features(table: pd.DataFrame) -> pd.DataFrame:
    text = table.select_dtypes(exclude="number").columns
    return table.astype(dict.fromkeys(text, "category")).reset_index(drop=True)


def _prepare_target(values: pd.Series, name: str) -> pd.Series:
    return pd.Series(values.to_numpy(dtype="int64"), name=name)
