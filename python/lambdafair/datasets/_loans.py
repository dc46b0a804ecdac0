"""Synthetic loan applicants."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit

from lambdafair.datasets._dataset import Dataset

_DESCRIPTION = (
    "Synthetic loan applicants; y is 1 if the loan was repaid. Neither sex nor ethnicity enters "
    "the outcome directly, but both shift income, and ethnicity shifts the credit score. "
    "district is a planted proxy for ethnicity, with no effect of its own."
)


def make_loans(n_rows: int = 5000, *, random_state: int | None = 0) -> Dataset:
    """Generate synthetic loan applicants with mixed types, missing values and a proxy feature.

    `sex` and `ethnicity` are protected, and `district` is a proxy for `ethnicity`.
    `years_employed` and `housing` have missing values.

    Parameters
    ----------
    n_rows : int, default=5000
        The number of applicants.
    random_state : int or None, default=0
        The random seed. None gives different rows on each call.

    Returns
    -------
    Dataset
        `X` has shape (n_rows, 11), and `y` is 1 for a repaid loan.

    Examples
    --------
    >>> import lambdafair as lf
    >>> loans = lf.datasets.make_loans(200)
    >>> loans.X.shape, loans.protected
    ((200, 11), ('sex', 'ethnicity'))
    """
    if n_rows < 1:
        raise ValueError(f"n_rows must be at least 1, not {n_rows}")
    rng = np.random.default_rng(random_state)

    def sample_normal(standard_deviation: float = 1.0) -> NDArray[np.float64]:
        return rng.normal(0.0, standard_deviation, n_rows)

    def sample_bernoulli(probability: float | NDArray[np.float64]) -> NDArray[np.bool_]:
        return rng.random(n_rows) < probability

    female, minority = sample_bernoulli(0.48), sample_bernoulli(0.3)
    # One latent factor correlates the columns.
    latent_wealth = sample_normal() - 0.45 * minority
    income = 52_000 * np.exp(0.42 * latent_wealth - 0.12 * female + sample_normal(0.15))
    loan_amount = np.clip(0.25 * income * np.exp(sample_normal(0.3)), 1_000, 80_000)
    credit_score = np.clip(690 + 52 * latent_wealth + sample_normal(30), 300, 850)
    debt_ratio = expit(-0.8 - 0.4 * latent_wealth + sample_normal(0.35))
    years_employed = np.minimum(5 * np.exp(0.45 * latent_wealth + sample_normal(0.45)), 45)
    housing = np.digitize(latent_wealth + sample_normal(0.5), [-0.2, 1.4])
    purpose = rng.choice(4, n_rows, p=[0.62, 0.22, 0.1, 0.06])
    district = np.where(sample_bernoulli(np.where(minority, 0.8, 0.1)), 2, sample_bernoulli(0.3))
    prior_default = sample_bernoulli(expit(-2.4 - 0.9 * latent_wealth))

    log_odds = (
        1.25
        + 0.013 * (credit_score - 680)
        - 3.0 * (debt_ratio - 0.33)
        - 4.5 * (loan_amount / income - 0.27)
        + 0.4 * np.log(income / 50_000)
        - 0.7 * (years_employed < 2.5)
        - 1.3 * prior_default
        + np.array([0.0, 0.3, 0.1, -0.8])[purpose]
    )
    repaid = sample_bernoulli(expit(log_odds))

    from_codes = pd.Categorical.from_codes
    applicants = {
        "income": income.round(-2),
        "loan_amount": loan_amount.round(-2),
        "credit_score": credit_score.round().astype(np.int64),
        "debt_ratio": debt_ratio.round(2),
        "years_employed": np.where(sample_bernoulli(0.06), np.nan, years_employed.round()),
        "housing": from_codes(
            np.where(sample_bernoulli(0.04), -1, housing), ["rent", "mortgage", "own"]
        ),
        "purpose": from_codes(purpose, ["consolidation", "car", "renovation", "business"]),
        "district": from_codes(district, ["north", "centre", "south"]),
        "prior_default": prior_default,
        "sex": from_codes(female.astype(np.int8), ["male", "female"]),
        "ethnicity": from_codes(minority.astype(np.int8), ["majority", "minority"]),
    }
    return Dataset(
        X=pd.DataFrame(applicants),
        y=pd.Series(repaid.astype(np.int64), name="repaid"),
        protected=("sex", "ethnicity"),
        favourable=1,
        description=_DESCRIPTION,
    )
