"""The format stays readable, and a file that is not a sound model is refused with the cause."""

import copy
import json
import os
import pickle
import struct
import sys
from functools import reduce
from operator import getitem

import pytest

import lambdafair as lf
from support.golden import GOLDEN_DIRECTORY, KINDS, LOANS, compute_scores, get_fitted_model

EXPECTED = json.loads((GOLDEN_DIRECTORY / "expected.json").read_bytes())
FAIRNESS_COUNTS = "predictor.tree.promise"


def golden(kind):
    return json.loads((GOLDEN_DIRECTORY / f"{kind}.json").read_bytes())


def changed(saved, keys, value):
    """A copy with one value replaced, and without the checksum that would give it away."""
    saved = copy.deepcopy(saved)
    reduce(getitem, keys[:-1], saved)[keys[-1]] = value
    return {key: part for key, part in saved.items() if key != "checksum"}


def state(model):
    """Everything that a fitted model tells without being given rows."""
    names = [name for name in dir(type(model)) if name.endswith("_") and name[0] != "_"]
    reports = ["summary", "rules", "leaf_table", "get_n_leaves", "__repr__"]
    told = [getattr(model, name, None) for name in names]
    return repr(told + [getattr(model, name)() for name in reports if hasattr(model, name)])


@pytest.fixture
def load(tmp_path):
    def from_content(content):
        path = tmp_path / "model.json"
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return lf.load(path)

    return from_content


@pytest.mark.parametrize("kind", KINDS)
def test_load_golden_file_matches_scores(kind):
    assert (
        compute_scores(lf.load(GOLDEN_DIRECTORY / f"{kind}.json"), EXPECTED["rows"])
        == EXPECTED["scores"][kind]
    )


@pytest.mark.parametrize("kind", KINDS)
def test_save_load_round_trip_preserves_state(kind, tmp_path):
    model = get_fitted_model(kind)
    model.save(tmp_path / "first.json")
    pickled = pickle.dumps(model)
    assert (tmp_path / "first.json").read_bytes() in pickled
    for again in [lf.load(tmp_path / "first.json"), pickle.loads(pickled)]:
        assert type(again) is type(model)
        assert compute_scores(again, LOANS.X) == compute_scores(model, LOANS.X)
        assert state(again) == state(model)
        again.save(tmp_path / "second.json")
        assert (tmp_path / "second.json").read_bytes() == (tmp_path / "first.json").read_bytes()


@pytest.mark.parametrize("kind", KINDS)
def test_save_omits_protected_values_and_rows(kind):
    if hasattr(get_fitted_model(kind), "explain"):
        get_fitted_model(kind).explain(LOANS.X)
    pickled = pickle.dumps(get_fitted_model(kind))
    assert b"female" not in pickled
    assert b"minority" not in pickled
    assert len(pickled) < LOANS.X.size


def documented_digest(value):
    def mix(state, word):
        product = (((state << 5 | state >> 59) ^ word) * 0x9E3779B97F4A7C15) % 2**64
        return product ^ product >> 32

    match value:
        case None:
            return mix(1, 0)
        case bool():
            return mix(2, value)
        case int() | float():
            return mix(3, *struct.unpack("Q", struct.pack("d", value + 0.0)))
        case str():
            return reduce(mix, value.encode(), 4)
        case list():
            return reduce(mix, map(documented_digest, value), 5)
    return mix(6, sum(mix(*map(documented_digest, entry)) for entry in value.items()) % 2**64)


def test_checksum_matches_documented_algorithm():
    saved = golden("fair_tree")
    assert saved.pop("checksum") == f"{documented_digest(saved):016x}"


def test_load_reformatted_file_gives_same_model(load):
    text = json.dumps(golden("fair_tree"), indent=2, sort_keys=True).replace(".0,\n", ",\n")
    model = load(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert compute_scores(model, EXPECTED["rows"]) == EXPECTED["scores"]["fair_tree"]


@pytest.mark.parametrize(("key", "value"), [("missing_values", ["-9"]), ("pooled", False)])
def test_load_version_2_key_in_version_1_file_raises(load, key, value):
    saved = changed(golden("fair_tree"), ["schema", 0, key], value)
    with pytest.raises(ValueError, match=f"not of format version 1: unknown field `{key}`"):
        load(saved)
    assert load(saved | {"version": 2}).classes_.tolist() == [0, 1]


@pytest.mark.parametrize("kind", KINDS)
def test_save_version_1_model_changes_only_the_version(kind, tmp_path):
    lf.load(GOLDEN_DIRECTORY / f"{kind}.json").save(tmp_path / "model.json")
    saved = json.loads((tmp_path / "model.json").read_bytes())
    assert saved == golden(kind) | {"version": 2, "checksum": saved["checksum"]}


def test_load_edited_file_fails_checksum(load):
    saved = golden("fair_tree")
    saved["schema"][0]["kind"]["numeric"]["scale"] /= 2
    with pytest.raises(ValueError, match=r"model\.json.*damaged or was edited"):
        load(saved)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "EOF"),
        (b'{"version":1,"header":{"cla', "EOF"),
        (b"income,age\n1,2\n", "not a valid lambdafair model"),
        (pickle.dumps([1]), "not a valid lambdafair model"),
        (b'{"learner":{}}', "missing field `version`"),
        (b'{"version":3,"anything":"else"}', "version 3, and this release reads 1 to 2"),
        (b'{"version":1,"header":{"estimator":' + b"[" * 9999 + b"]" * 9999 + b"}}", "recursion"),
    ],
    ids=["empty", "cut", "table", "pickle", "foreign", "newer", "deep"],
)
def test_load_invalid_content_raises(load, content, words):
    with pytest.raises(ValueError, match=words):
        load(content)


def test_load_oversized_file_raises(tmp_path):
    path = tmp_path / "model.json"
    path.touch()
    os.truncate(path, (512 << 20) + 1)
    with pytest.raises(ValueError, match="limit of 512 MiB"):
        lf.load(path)


def test_load_unreadable_path_error_names_path(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.json"):
        lf.load(tmp_path / "absent.json")
    with pytest.raises(OSError, match="cannot read"):
        lf.load(tmp_path)


INVALID_EDITS = [
    ("fair_tree", "header.classes", [1, 1.0], "class is repeated"),
    ("fair_tree", "header.classes", [0, "1"], "mix text"),
    ("fair_tree", "header.classes", [0, 1, 2], "lacks its probabilities"),
    ("fair_tree", "header.inputs.-1", "sex", "share a name"),
    ("fair_tree", "header.protected.0", "income", "reads a protected"),
    ("fair_tree", "header.protected.0", "age", "not an input"),
    ("fair_tree", "header.estimator", None, "estimator is not"),
    ("fair_tree", "header.estimator.class", "AdversarialClassifier", "not of the kind"),
    ("fair_tree", "header.estimator.class", "CertifiedTreeClassifier", "not of the kind"),
    ("fair_tree", "header.estimator.parameters.predict", 1, "parameters are not valid"),
    ("fair_tree", "header.estimator.parameters.similarity", {"eval": "1"}, "unknown kind"),
    ("fair_tree", "header.estimator.summaries.gains", [1], r"summaries\.gains"),
    ("fair_tree", "header.estimator.summaries.distance.sources", {}, "lacks 'income'"),
    ("fair_tree", "schema.0.kind.numeric.scale", 0, "scale"),
    ("fair_tree", "predictor.tree.tree.0.column", 99, "does not match its column"),
    ("fair_tree", "predictor.tree.tree.0", None, "no parent"),
    ("fair_tree", "predictor.tree.probabilities.0", 2, "add up to 1"),
    ("fair_tree", "predictor.tree.probabilities.0", float("nan"), "expected value"),
    ("fair_tree", "predictor.tree.sizes.0", 2**64 - 1, "row limit"),
    ("fair_tree", f"{FAIRNESS_COUNTS}.min_fairness", 0.999, "below its min_fairness"),
    ("fair_tree", f"{FAIRNESS_COUNTS}.min_fairness", -1, "outside"),
    ("fair_tree", f"{FAIRNESS_COUNTS}.delta", -0.1, "delta"),
    ("fair_tree", f"{FAIRNESS_COUNTS}.similar_pairs", 10**9, "than there are pairs"),
    ("fair_tree", f"{FAIRNESS_COUNTS}.violations_before", 10**9, "than are similar"),
    ("fair_tree", f"{FAIRNESS_COUNTS}.violations", 0, "do not add up"),
    ("fair_tree", f"{FAIRNESS_COUNTS}.unfair_pairs.0.leaves.1", 999, "agree with its leaves"),
    ("fair_tree", f"{FAIRNESS_COUNTS}.unfair_pairs.0.distance", 0.999, "agree with its leaves"),
    ("fcart", "header.estimator.summaries.balancing.fairness", 1.5, "balancing.fairness"),
    ("fcart", "header.estimator.summaries.balancing.counts.0", 10**6, "balancing.counts"),
    ("certified_tree", "schema.2.kind.numeric.scale", 1e4, "not certified.*credit_score"),
    ("certified_forest", "schema.2.kind.numeric.scale", 1e4, "not certified.*credit_score"),
    ("certified_tree", "predictor.certified.trees.0.weights.0", -1, "lacks its weight"),
    ("certified_tree", "header.estimator.summaries.sizes", [], "summaries.sizes"),
    ("certified_tree", "header.estimator.class", "CertifiedForestClassifier", "not of the kind"),
    ("fair_tree", "header.estimator.class", "FCARTClassifier", "not of the kind"),
    ("adversarial", "header.estimator.summaries.kept", 99, "summaries.kept"),
    ("adversarial", "header.estimator.summaries.history.0.2", 1.5, "summaries.history"),
    ("adversarial", "predictor.network.biases", [0], "not a valid"),
]


@pytest.mark.parametrize(("kind", "place", "value", "words"), INVALID_EDITS)
def test_load_inconsistent_file_error_names_cause(load, kind, place, value, words):
    keys = [int(key) if key.lstrip("-").isdigit() else key for key in place.split(".")]
    with pytest.raises(ValueError, match=words):
        load(changed(golden(kind), keys, value))


@pytest.mark.parametrize("name", ["this", "this.s", "load", "datasets.load_adult", "Classifier"])
def test_load_unknown_class_raises(load, name):
    with pytest.raises(ValueError, match="is not one of"):
        load(changed(golden("fair_tree"), ["header", "estimator", "class"], name))
    assert "this" not in sys.modules


def enumerate_paths(value, keys=()):
    """Every place in a JSON value, with one item standing for each list."""
    inner = value.items() if isinstance(value, dict) else ()
    for key, part in enumerate(value[:1]) if isinstance(value, list) else inner:
        yield (*keys, key)
        yield from enumerate_paths(part, (*keys, key))


@pytest.mark.parametrize("kind", KINDS)
def test_load_mutated_header_raises_or_works(load, kind):
    saved, refused = golden(kind), 0
    for keys in enumerate_paths(saved["header"], ["header"]):
        for value in [None, -1, [[]], {}]:
            try:
                model = load(changed(saved, keys, value))
            except ValueError:
                refused += 1
            else:
                assert state(model)
    assert refused > 50
