"""Saved and pickled models come back whole, and hold nobody's row."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import lambdafair as lf

LOANS = lf.datasets.make_loans(1500)


def fitted(kind=lf.FairTreeClassifier, **parameters):
    return kind(**{"protected": LOANS.protected, **parameters}).fit(LOANS.X, LOANS.y)


@pytest.fixture
def reloaded(tmp_path):
    def through_a_file(model):
        model.save(tmp_path / "model.json")
        return lf.load(tmp_path / "model.json")

    return through_a_file


def test_load_restores_parameters(reloaded):
    similarity = lf.Similarity("range", {"income": 20_000, 1: 5e3}, {"district": 0.5})
    model = fitted(similarity=similarity, class_weight={0: 2.0, 1: 1}, random_state=2**100)
    loaded = reloaded(model)
    assert loaded.get_params() == model.get_params()
    assert clone(loaded).fit(LOANS.X, LOANS.y).rules() == model.rules()


def test_load_restores_frozen_similarity(reloaded):
    frozen = fitted().similarity_
    assert reloaded(fitted(similarity=frozen)).similarity == frozen


@pytest.mark.parametrize("collection", [list, set, iter, np.array, pd.Index, pd.Series])
def test_load_restores_protected_columns(reloaded, collection):
    loaded = reloaded(fitted(protected=collection(["ethnicity", "sex"]), max_depth=np.int8(3)))
    assert (loaded.protected, loaded.max_depth) == (["ethnicity", "sex"], 3)


def test_save_omits_generators_and_runtime_parameters(reloaded):
    loaded = reloaded(fitted(random_state=np.random.RandomState(0), n_jobs=1, verbose=False))
    assert (loaded.random_state, loaded.n_jobs, loaded.verbose) == (None, None, None)


def test_save_stores_fit_time_parameters(reloaded):
    model = fitted(min_fairness=0.9).set_params(min_fairness=1.0)
    assert reloaded(model).min_fairness == 0.9
    assert pickle.loads(pickle.dumps(model)).min_fairness == 1.0


def test_load_subclass_returns_base_class(reloaded):
    class Shallow(lf.FairTreeClassifier):
        def __init__(self, protected=(), team="risk"):
            super().__init__(protected=protected, max_depth=2)
            self.team = team

    loaded = reloaded(fitted(Shallow))
    assert (type(loaded), loaded.max_depth) == (lf.FairTreeClassifier, 2)


@pytest.mark.parametrize("classes", [[False, True], [-1, 7], [0.0, 1.0], ["não", "sim"]])
def test_load_preserves_class_dtype(reloaded, classes):
    y = np.array(classes)[LOANS.y]
    loaded = reloaded(lf.FairTreeClassifier(protected=LOANS.protected).fit(LOANS.X, y))
    assert loaded.classes_.dtype == y.dtype
    assert loaded.classes_.tolist() == classes


def test_save_writes_version_first(tmp_path):
    fitted().save(tmp_path / "model.json")
    assert next(iter(json.loads((tmp_path / "model.json").read_bytes()))) == "version"


def test_save_unfitted_keeps_existing_file(tmp_path):
    path = tmp_path / "model.json"
    path.write_text("old")
    with pytest.raises(NotFittedError):
        lf.FairTreeClassifier().save(path)
    assert path.read_text() == "old"


def test_load_with_series_parameter_keeps_its_index(reloaded):
    model = fitted(lf.CertifiedScorecardClassifier, monotonic_cst=pd.Series({"debt_ratio": -1}))
    refitted = clone(reloaded(model)).fit(LOANS.X, LOANS.y)
    assert refitted.monotonic_cst == {"debt_ratio": -1}
    np.testing.assert_array_equal(refitted.predict_proba(LOANS.X), model.predict_proba(LOANS.X))
