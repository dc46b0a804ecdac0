"""Synthetic mortgages with a rare outcome."""

import numpy as np
import pandas as pd
from scipy.special import expit

from lambdafair._utils.validation import check_integer
from lambdafair.datasets._dataset import Dataset

_DESCRIPTION = (
    "Synthetic mortgages; y is 1 for a default, which about 5% are. Neither sex nor ethnicity "
    "enters the outcome directly, but ethnicity shifts every numeric feature. branch is a planted "
    "proxy for ethnicity, with no effect of its own."
)


def make_mortgages(n_rows: int = 20_000, *, random_state: int | None = 0) -> Dataset:
    """Generate synthetic mortgages with about 5% defaults and a disparity between groups.

    `sex` and `ethnicity` are protected, and `branch` is a proxy for `ethnicity`.
    `credit_score` has missing values.

    Parameters
    ----------
    n_rows : int, default=20000
        The number of mortgages.
    random_state : int or None, default=0
        The random seed. None gives different rows on each call.

    Returns
    -------
    Dataset
        `X` has shape (n_rows, 9), and `y` is 1 for a default, so the favourable class is 0.

    Examples
    --------
    >>> import lambdafair as lf
    >>> mortgages = lf.datasets.make_mortgages(200)
    >>> mortgages.X.shape, mortgages.favourable
    ((200, 9), 0)
    """
    n_rows = check_integer("n_rows", n_rows, 1)
    rng = np.random.default_rng(random_state)
    is_female, is_minority = rng.random(n_rows) < 0.45, rng.random(n_rows) < 0.25
    latent_wealth = rng.normal(0.25 - 1.0 * is_minority)
    income = 70_000 * np.exp(rng.normal(0.3 * latent_wealth - 0.1 * is_female, 0.25))
    credit_score = rng.normal(710 + 40 * latent_wealth, 30).clip(300, 850).round()
    loan_to_value = rng.normal(76 - 5 * latent_wealth, 11).clip(20, 100).round()
    debt_to_income = rng.normal(35 - 2 * latent_wealth, 8).clip(5, 65).round()
    late_payments = rng.poisson(np.exp(-1.3 - 0.4 * latent_wealth))
    employment = rng.choice(3, n_rows, p=[0.75, 0.15, 0.1])
    is_east = rng.random(n_rows) < np.where(is_minority, 0.7, 0.15)
    branch = np.where(is_east, 2, rng.integers(2, size=n_rows))
    has_no_score = rng.random(n_rows) < 0.04

    log_odds = (
        -4.25
        - 0.009 * (credit_score - 710)
        - 0.5 * np.log(income / 70_000)
        + 0.06 * np.maximum(loan_to_value - 78, 0)
        + 0.04 * (debt_to_income - 35)
        + 0.5 * ((debt_to_income > 43) & (loan_to_value > 80))
        + 0.5 * np.minimum(late_payments, 3)
        + np.array([0.0, 0.5, 0.8])[employment]
    )
    from_codes = pd.Categorical.from_codes
    columns = {
        "income": income.round(-2),
        "credit_score": np.where(has_no_score, np.nan, credit_score),
        "loan_to_value": loan_to_value,
        "debt_to_income": debt_to_income,
        "late_payments": late_payments,
        "employment": from_codes(employment, ["salaried", "self-employed", "temporary"]),
        "branch": from_codes(branch, ["north", "west", "east"]),
        "sex": from_codes(is_female.astype(np.int8), ["male", "female"]),
        "ethnicity": from_codes(is_minority.astype(np.int8), ["majority", "minority"]),
    }
    return Dataset(
        X=pd.DataFrame(columns),
        y=pd.Series(rng.binomial(1, expit(log_odds)), name="default"),
        protected=("sex", "ethnicity"),
        favourable=0,
        description=_DESCRIPTION,
    )
