import warnings

import pytest

import lambdafair as lf
from lambdafair.exceptions import FairnessWarning

MORTGAGES = lf.datasets.make_mortgages(4000)
SETTINGS = {"protected": MORTGAGES.protected, "pos_label": 0, "selection_rate": 0.85}


@pytest.mark.parametrize("estimator", [lf.CertifiedScorecardClassifier, lf.CertifiedTreeClassifier])
def test_fit_with_signs_for_first_class_warns(estimator):
    model = estimator(monotonic_cst={"credit_score": 1, "loan_to_value": -1}, **SETTINGS)
    with pytest.warns(FairnessWarning) as caught:
        model.fit(MORTGAGES.X, MORTGAGES.y)
    assert "opposite direction with 'credit_score', 'loan_to_value'" in str(caught[0].message)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("income_sign", [-1, 1])
def test_fit_with_a_supported_sign_does_not_warn(income_sign):
    signs = {"credit_score": -1, "income": income_sign}
    model = lf.CertifiedScorecardClassifier(monotonic_cst=signs, **SETTINGS)
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.fit(MORTGAGES.X, MORTGAGES.y)
    assert caught == []
