"""The tables of the comparison, in training, validation and test partitions."""

from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestNeighbors

import lambdafair as lf
from baselines import measures
from baselines.pfr import assign_deciles

PROTECTED = "is_privileged"
_FOLD_COUNT = 5


@dataclass
class Partition:
    """Rows in random order. `features` encodes `table`; both end in the protected column."""

    table: pd.DataFrame
    features: np.ndarray
    labels: np.ndarray
    logistic_scores: np.ndarray

    def take_rows(self, row_count: int) -> Partition:
        rows = slice(row_count)
        return Partition(
            self.table[rows], self.features[rows], self.labels[rows], self.logistic_scores[rows]
        )

    def flip_groups(self) -> Partition:
        table = self.table.assign(**{PROTECTED: ~self.is_privileged})
        features = np.column_stack([self.features[:, :-1], ~self.is_privileged])
        return replace(self, table=table, features=features)

    @cached_property
    def is_privileged(self) -> np.ndarray:
        return self.features[:, -1] == 1

    @cached_property
    def deciles(self) -> np.ndarray:
        return assign_deciles(self.logistic_scores, self.is_privileged)

    @cached_property
    def neighbour_indices(self) -> np.ndarray:
        index = NearestNeighbors(n_neighbors=measures.NEIGHBOUR_COUNT).fit(self.features[:, :-1])
        return index.kneighbors(return_distance=False)


def fit_logistic(features: np.ndarray, labels: np.ndarray, **params: object) -> LogisticRegression:
    return LogisticRegression(solver="newton-cholesky", **params).fit(features, labels)


@cache
def load_table(name: str) -> tuple[pd.DataFrame, np.ndarray]:
    """The unprotected columns and `PROTECTED`, and whether each outcome is favourable."""
    if name == "COMPAS":
        data = lf.datasets.load_compas()
        is_privileged = data.X["race"] == "Caucasian"
    elif name == "German":
        data = lf.datasets.load_german()
        is_privileged = ~data.X["personal_status"].isin(["A92", "A95"])
    else:
        data = lf.datasets.load_adult()
        is_privileged = data.X["sex"] == "Male"
    table = data.X.drop(columns=list(data.protected)).assign(**{PROTECTED: is_privileged})
    if name == "spouse":
        table = table.dropna().drop(columns=["education", "native_country", "relationship"])
    return table, (data.y[table.index] == data.favourable).to_numpy()


@cache
def load_split(name: str, fold: int) -> tuple[Partition, Partition, Partition]:
    """The training, validation and test rows: `fold` is the test fifth, and the next validates."""
    table, labels = load_table(name)
    folds = np.array_split(np.random.default_rng(0).permutation(len(table)), _FOLD_COUNT)
    test, validation, *training_folds = folds[fold:] + folds[:fold]
    training = np.concatenate(training_folds)

    numeric = table.select_dtypes("number")
    standardized = (numeric - numeric.iloc[training].mean()) / numeric.iloc[training].std()
    one_hot = pd.get_dummies(table.select_dtypes("category"))
    features = pd.concat([standardized, one_hot, table[PROTECTED]], axis=1).to_numpy(np.float32)
    ranker = fit_logistic(features[training, :-1], labels[training])
    scores = ranker.decision_function(features[:, :-1])
    return tuple(
        Partition(table.iloc[rows], features[rows], labels[rows], scores[rows])
        for rows in (training, validation, test)
    )
