"""Models and edge-case rows for the tests of the SQL and ONNX exports."""

import json
import unicodedata
import warnings
from functools import cache

import numpy as np
import pandas as pd

import lambdafair as lf

FACTORIES = {
    "subsets": lambda: lf.FairTreeClassifier(0, min_samples_leaf=1, max_bins=None),
    "multiway": lambda: lf.FairTreeClassifier(0, min_samples_leaf=1, categorical_split="multiway"),
    "certified": lambda: lf.CertifiedTreeClassifier(min_samples_leaf=5, max_leaf_nodes=30),
    "forest": lambda: lf.CertifiedForestClassifier(40, min_samples_leaf=5, max_leaf_nodes=12),
    "scorecard": lf.CertifiedScorecardClassifier,
    "logistic": lambda: lf.CertifiedScorecardClassifier(link="logistic"),
    "network": lambda: lf.AdversarialClassifier(n_rounds=2, hidden_layer_sizes=(9, 4)),
}
# Each kind with each class count that it supports.
CASES = [(kind, 2) for kind in FACTORIES] + [
    (kind, 3) for kind in ["subsets", "multiway", "certified", "forest"]
]
CATEGORIES = [
    *["Self Employed", "selfemployed", "3", "-12", "3.10", "007", "a.b", "a+b", "(x|y)*", "[^"],
    *["Café", "cafe", "Straße", "strasse", "ſ", "s", "İzmir", "izmir", "ızmir", "µ", "μ", "ǆ", "k"],
    *["ΟΔΟΣ", "οδοσ", "Σοφία", "Việt", "Ångström", "서울", "東京", "Москва", "🙂 ok"],
    *["\\d", "a\x00b", "é\x00b", "\u0301a", "o'brien", "\\'", '"', "100%s", ":name", "$1", "a;--"],
]  # fmt: skip


def fit_model(kind, X, y, **parameters):
    X = X.assign(group=np.random.default_rng(0).integers(0, 2, len(X)))
    with warnings.catch_warnings(action="ignore", category=lf.exceptions.FairnessWarning):
        return FACTORIES[kind]().set_params(protected="group", **parameters).fit(X, y)


def make_dataset(n_rows, seed):
    """Missing values and categories that matter, and numbers that differ only past float32."""
    rng = np.random.default_rng(seed)
    towns = [f"Town {n}" for n in range(20)] * 9 + [f"Hamlet {n}" for n in range(50)] + [None] * 9
    X = pd.DataFrame(
        {
            "town": rng.choice(towns, n_rows),
            "close": 1 + rng.integers(0, 8, n_rows) * 1e-12,
            "sparse": np.where(rng.random(n_rows) < 0.3, np.nan, rng.normal(size=n_rows)),
            "flag": rng.random(n_rows) < 0.5,
            "age": rng.integers(18, 80, n_rows),
            "count": rng.integers(0, 4, n_rows),
        }
    )
    signal = X["sparse"].fillna(3 * X.flag - 1) + (X.close > 1 + 3.5e-12) + X.age / 40
    signal += X.town.fillna("0").str[-1].astype(int) % 3 * (X["count"] > 0) * 1.5
    return X, signal + rng.normal(size=n_rows) / 2


@cache
def get_edge_case_model(kind, n_classes):
    """Shared by all tests, so it must not be mutated."""
    X, signal = make_dataset(900, 0)
    y = pd.qcut(signal, n_classes, labels=["low", "it's 5%", "top"][:n_classes])
    codes = {"sparse": [-9, 0.5, "Exempt"], "town": ["Withheld"]}
    if kind == "network":
        return fit_model(kind, X, y, missing_values=codes)
    similarity = lf.Similarity(missing_values=codes, weights={"flag": 0.3})
    return fit_model(kind, X, y, similarity=similarity)


def find_breakpoints(value):
    """The thresholds, ramp ends and knots in a model's JSON."""
    if isinstance(value, dict):
        for key, item in value.items():
            is_breakpoint = key in ("at", "from", "to", "knots")
            yield from np.ravel(item) if is_breakpoint else find_breakpoints(item)
    elif isinstance(value, list):
        for item in value:
            yield from find_breakpoints(item)


def make_edge_case_rows(model, n_rows):
    """Breakpoints and adjacent doubles, extreme numbers, missing-value codes, unseen categories."""
    predictor = json.loads(model._fitted.model.to_json())["predictor"]
    breakpoints = np.unique([0.0, *find_breakpoints(predictor)])
    with np.errstate(over="ignore"):
        edges = np.concatenate([np.nextafter(breakpoints, end) for end in (-np.inf, np.inf)])
    extremes = [-9, 0.5, 5e-324, -5e-324, 1e300, np.finfo(float).max, np.finfo(float).min] * 5
    edges = np.concatenate([breakpoints, edges[np.isfinite(edges)], extremes])
    X, rng = make_dataset(n_rows, 1)[0], np.random.default_rng(2)
    choices = dict.fromkeys(["close", "sparse", "age", "count"], edges)
    choices["town"] = ["nowhere", " TOWN  7", "town 13\t", "  ", "WITHHELD", "N/A"]
    choices["flag"] = ["TRUE", "maybe"]
    for name, values in choices.items():
        column = X[name].astype(str if name in ("town", "flag") else float)
        column = column.mask(rng.random(n_rows) < 0.4, rng.choice(values, n_rows))
        X[name] = column.mask(rng.random(n_rows) < 0.1)
    return X


def fit_cutoff_model(kind, label):
    """A model and its rows. A hard tree gives some rows exactly the cutoff."""
    X = pd.DataFrame({"age": np.repeat([20, 40, 60], 40)})
    y = np.where(np.tile(np.arange(40), 3) < np.repeat([2, 10, 38], 40), "bad", "good")
    cutoff = {label: 0.25 if label == "bad" else 0.75}
    return fit_model(kind, X, y, cutoff=cutoff, pos_label="good"), X


@cache
def get_category_model():
    """Each category has its own positive rate, so a score shows which one was matched."""
    count = len(CATEGORIES) + 1
    X = pd.DataFrame({"text": np.repeat(np.array([*CATEGORIES, None], dtype=object), count + 1)})
    y = np.tile(np.arange(count + 1), count) <= np.repeat(np.arange(count), count + 1)
    model = fit_model("multiway", X, y)
    assert model.get_n_leaves() >= count
    return model


def make_spellings():
    """Texts that match each of `CATEGORIES`, and texts that narrowly do not."""
    texts = ["\u212a", "STRAẞE", "ǅ"]
    for category in CATEGORIES:
        cased = [
            category,
            category.lower(),
            category.upper(),
            category.title(),
            category.swapcase(),
        ]
        for text in {unicodedata.normalize(form, c) for c in cased for form in ("NFC", "NFD")}:
            texts += [text, f" {text}\n", f"\u3000{text}\xa0", text.replace(" ", " \t  "), text[1:]]
            texts += [text + end for end in (".", ".00", "0", ".01", " .0", "x", "\u200b", "\x1f")]
    return sorted(texts)


PARTLY_COMPOSED_SPELLINGS = ["\u212bngström", "Viê\u0323t", "Vie\u0302\u0323t", "서우\u11af"]
