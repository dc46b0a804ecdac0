"""Pickles written by a released version open whole. They are never regenerated."""

import json
import pickle
import pickletools
import subprocess
import sys
from pathlib import Path

import pytest
from sklearn.base import clone

import lambdafair as lf
from support.golden import GOLDEN_DIRECTORY, LOANS, compute_scores

DIRECTORY = Path(__file__).parents[1] / "golden_pickles" / "v1"
EXPECTED_SCORES = json.loads((DIRECTORY / "scores.json").read_bytes())
V2_DIRECTORY = DIRECTORY.with_name("v2")
EXPECTED_V2 = json.loads((V2_DIRECTORY / "expected.json").read_bytes())
ROWS = json.loads((GOLDEN_DIRECTORY / "expected.json").read_bytes())["rows"]

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def load_pickle(name):
    return pickle.loads((DIRECTORY / f"{name}.pickle").read_bytes())


@pytest.mark.parametrize("name", EXPECTED_SCORES)
def test_v1_pickle_scores_keep_their_bits(name, tmp_path):
    model = load_pickle(name)
    model.save(tmp_path / "model.json")
    for copy in (model, pickle.loads(pickle.dumps(model)), lf.load(tmp_path / "model.json")):
        assert compute_scores(copy, ROWS) == EXPECTED_SCORES[name]


@pytest.mark.filterwarnings("ignore::lambdafair.exceptions.UnseenLabelWarning")
@pytest.mark.parametrize("name", EXPECTED_V2)
def test_v2_pickle_keeps_scores_and_decisions(name, tmp_path):
    model = pickle.loads((V2_DIRECTORY / f"{name}.pickle").read_bytes())
    model.save(tmp_path / "model.json")
    for copy in (model, lf.load(tmp_path / "model.json")):
        assert compute_scores(copy, ROWS) == EXPECTED_V2[name]["scores"]
        assert copy.predict(ROWS).tolist() == EXPECTED_V2[name]["decisions"]


@pytest.mark.filterwarnings("ignore::lambdafair.exceptions.FairnessWarning")
@pytest.mark.parametrize("name", [*EXPECTED_SCORES, "unfitted"])
def test_v1_pickle_parameters_fit_again(name):
    model = load_pickle(name)
    refitted = clone(model).fit(LOANS.X, LOANS.y)
    assert repr(refitted) == repr(model)
    assert refitted.protected_ == ("sex", "ethnicity")


@pytest.mark.parametrize("name", [*EXPECTED_SCORES, "unfitted"])
def test_new_pickle_names_only_public_paths(name):
    model = load_pickle(name)
    # Protocol 2 writes each class as one GLOBAL opcode, "module name".
    opcodes = list(pickletools.genops(pickle.dumps(model, protocol=2)))
    paths = [argument for opcode, argument, _ in opcodes if opcode.name == "GLOBAL"]
    modules = {path.split()[0] for path in paths if path.startswith("lambdafair")}
    assert modules
    assert modules <= {"lambdafair", "lambdafair.published"}
    if name != "unfitted":
        assert model._fitted.model.to_json() in [argument for _, argument, _ in opcodes]


@pytest.mark.parametrize(
    ("module", "name"), [("_audit", "FairnessScorer"), ("_tradeoff", "Tradeoff")]
)
def test_v1_class_path_resolves_to_public_class(module, name):
    assert pickle.loads(f"clambdafair.{module}\n{name}\n.".encode()) is getattr(lf, name)
    assert getattr(lf, name).__module__ == "lambdafair"


def test_v1_pickle_without_prior_import_loads():
    code = "import pickle, sys; print(type(pickle.load(sys.stdin.buffer)).__name__)"
    content = (DIRECTORY / "adversarial.pickle").read_bytes()
    output = subprocess.check_output([sys.executable, "-c", code], input=content)
    assert output.strip() == b"AdversarialClassifier"
