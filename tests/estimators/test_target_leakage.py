"""Columns that come after the decision must not make a model look fair."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression

import lambdafair as lf

INPUTS = ["income", "debt"]


@pytest.fixture(scope="module")
def book():
    rng = np.random.default_rng(0)
    income, debt, noise = rng.normal(size=(3, 400))
    columns = {"income": income, "debt": debt, "sex": rng.choice(["f", "m"], 400)}
    outcome = np.where(3 * (income - debt) + noise > 0, "Paid back", "Charged off")
    return pd.DataFrame(columns | {"outcome": outcome})


@pytest.fixture(scope="module")
def model(book):
    return LogisticRegression(alpha=0.01).fit(book[INPUTS], book.outcome)


def counts(audit):
    return audit.n_similar_pairs, audit.n_violations


def test_audit_excludes_non_feature_columns(book, model):
    export = book.assign(applied=pd.Timestamp("2020-01-01"), line=range(400))
    clean = lf.audit(book[INPUTS], model)
    assert clean.n_violations > 0
    assert counts(lf.audit(export, model, "sex")) == counts(clean)
    assert (lf.repair(export, model, "sex") == lf.repair(book[INPUTS], model)).all()
    assert lf.probe(model, export, "sex", max_rows=5).similarity.columns == tuple(INPUTS)


def test_audit_includes_explicit_non_feature_column(book, model):
    named = lf.audit(book, model, "sex", lf.Similarity(weights={"outcome": 1}))
    assert named.similarity.columns == (*INPUTS, "outcome")


def test_audit_network_uses_model_features(book):
    export = book.assign(branch=np.arange(400) % 3)
    network = lf.AdversarialClassifier(None, protected="sex", categorical="branch", n_rounds=1)
    network.fit(export.drop(columns="outcome"), book.outcome)
    distance = lf.audit(export, network).similarity
    assert (distance.columns, distance.categorical) == ((*INPUTS, "branch"), ("branch",))


@pytest.mark.parametrize("role", ["y_pred", "y_true"])
def test_report_excludes_target_from_distance(book, model, role):
    scores, X = model.predict_proba(book[INPUTS]), book.assign(outcome=book.outcome == "Paid back")
    for table, given in [(pl.from_pandas(X), "outcome"), (book, X.outcome.to_numpy())]:
        report = lf.report(table, scores, "sex", pos_label=1, **{role: given})
        assert counts(report.audit) == counts(lf.audit(book[INPUTS], scores))


@pytest.mark.parametrize("kind", [lf.FairTreeClassifier, lf.AdversarialClassifier])
def test_fit_target_among_features_raises(book, kind):
    for y in (book.outcome, book.outcome == "Paid back", pl.from_pandas(book.outcome)):
        with pytest.raises(ValueError, match="'outcome' is the outcome y itself"):
            kind(protected="sex").fit(book, y)


def test_class_lookup_is_normalized(book):
    def fit(label):
        return lf.CertifiedTreeClassifier(class_weight={label: 3}).fit(book[INPUTS], book.outcome)

    tree = fit("paid back ")
    assert tree.rules() == fit("Paid back").rules()
    explained = tree.explain(book.head(), label="PAID BACK")
    assert explained.reasons(pos_label="paid back").equals(explained.reasons("Paid back"))
