"""Tables that several benchmarks use."""

import numpy as np
import pandas as pd


def make_gaussian_table(
    n_rows: int, n_columns: int, seed: int = 0
) -> tuple[pd.DataFrame, np.ndarray]:
    """Independent normal columns, and a noisy outcome that depends on all of them."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(n_rows, n_columns))
    signal = values @ rng.normal(size=n_columns) / np.sqrt(n_columns) + np.sin(2 * values[:, 0])
    return pd.DataFrame(values).add_prefix("c"), (signal > rng.normal(size=n_rows) / 2).astype(int)


def make_gaussian_scores(
    n_rows: int, n_columns: int, seed: int = 0
) -> tuple[pd.DataFrame, np.ndarray]:
    """Independent normal columns, and noisy probabilities, so that some pairs violate."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(n_rows, n_columns))
    signal = values.sum(axis=1) + rng.normal(size=n_rows)
    return pd.DataFrame(values).add_prefix("c"), 1 / (1 + np.exp(-signal))


def encode_categories(X: pd.DataFrame) -> pd.DataFrame:
    """Categories as integer codes, for peers that take no text."""
    categorical = X.select_dtypes(exclude="number")
    return X.assign(**{name: pd.factorize(categorical[name], sort=True)[0] for name in categorical})
