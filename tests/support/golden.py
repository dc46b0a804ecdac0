"""One small model of each kind. Run this file to write those that are absent, with their scores.

A released golden file is never replaced, since it shows that old models still load.
"""

import json
import warnings
from functools import cache
from pathlib import Path

import lambdafair as lf

GOLDEN_DIRECTORY = Path(__file__).resolve().parents[2] / "rust" / "model" / "tests" / "golden"
LOANS = lf.datasets.make_loans(2000)
_WEIGHTED_SIMILARITY = lf.Similarity(weights={"purpose": 0.3, "prior_default": 0.5})
_FACTORIES = {
    "fair_tree": lambda: lf.FairTreeClassifier(
        0.97, max_depth=5, min_samples_leaf=30, similarity=lf.Similarity("range")
    ),
    "fcart": lambda: lf.published.FCARTClassifier(0.5),
    "certified_tree": lambda: lf.CertifiedTreeClassifier(
        max_leaf_nodes=12, similarity=_WEIGHTED_SIMILARITY
    ),
    "certified_forest": lambda: lf.CertifiedForestClassifier(
        6, max_leaf_nodes=5, similarity=_WEIGHTED_SIMILARITY
    ),
    "adversarial": lambda: lf.AdversarialClassifier(
        0.5, pos_label=1, hidden_layer_sizes=(6, 4), n_rounds=3, learning_rate=0.01
    ),
}
KINDS = list(_FACTORIES)
TREES = [kind for kind in KINDS if kind != "adversarial"]


@cache
def get_fitted_model(kind):
    """Shared by all tests, so it must not be mutated."""
    with warnings.catch_warnings(action="ignore", category=lf.exceptions.FairnessWarning):
        return _FACTORIES[kind]().set_params(protected=LOANS.protected).fit(LOANS.X, LOANS.y)


def to_records(table):
    """Rows of plain Python values, with None for a missing value."""
    return table.astype(object).where(table.notna(), None).to_dict("records")


def make_rows(row_count):
    """New applicants, the last few with missing values, raw variants and an unseen category."""
    rows = to_records(lf.datasets.make_loans(row_count, random_state=1).X)
    rows[-1].update(purpose="boat", housing=" RENT ")
    rows[-2].update(income="41000.5", credit_score="n/a", prior_default="TRUE")
    rows[-3] = dict.fromkeys(rows[-3])
    return rows


def compute_scores(model, rows):
    with warnings.catch_warnings(action="ignore", category=lf.exceptions.UnseenLabelWarning):
        return model.predict_proba(rows).tolist()


def score_with_onnx(model, table, directory):
    """The probabilities that ONNX Runtime gives for a pandas table."""
    import onnxruntime

    model.to_onnx(directory / "model.onnx")
    session = onnxruntime.InferenceSession(directory / "model.onnx")
    inputs = {
        name: table[[name]].to_numpy(float)
        if kind == "numeric"
        else table[[name]].fillna("").to_numpy(object)
        for name, kind in model._fitted.feature_types.items()
    }
    return session.run(["probabilities"], inputs)[0]


if __name__ == "__main__":
    expected_path = GOLDEN_DIRECTORY / "expected.json"
    expected = json.loads(expected_path.read_bytes())
    for kind in KINDS:
        if not (GOLDEN_DIRECTORY / f"{kind}.json").exists():
            get_fitted_model(kind).save(GOLDEN_DIRECTORY / f"{kind}.json")
            expected["scores"][kind] = compute_scores(get_fitted_model(kind), expected["rows"])
    expected_path.write_text(json.dumps(expected) + "\n", encoding="utf-8")
