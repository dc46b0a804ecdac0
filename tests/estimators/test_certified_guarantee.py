"""D <= d and monotonicity: searches for a counterexample, and the loader's proof against them."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq
from scipy.special import expit, softmax

import lambdafair as lf
from support.oracles import (
    TOLERANCE,
    compute_pairwise_distances,
    compute_score_distances,
    make_random_table,
    make_random_target,
)

pytestmark = pytest.mark.filterwarnings("ignore::lambdafair.exceptions.FairnessWarning")

LABELS = [None, "red", "green", "blue", "teal", "pink", "never seen"]
KINDS = [lf.CertifiedTreeClassifier, lf.CertifiedForestClassifier, lf.CertifiedScorecardClassifier]
OUTPUTS = ["probability", "log_odds"]


def random_fit(kind, seed, output="probability", *, is_monotonic=False):
    rng = np.random.default_rng(seed)
    X, scales, weights = make_random_table(rng, 600)
    scales = {name: scale * rng.choice([1, 1, 4]) for name, scale in scales.items()}
    params = {"similarity": lf.Similarity(scales=scales, weights=weights, output=output)}
    if kind is not lf.CertifiedScorecardClassifier:
        params["min_samples_leaf"] = 2
        params["categorical_split"] = str(rng.choice(["subsets", "multiway"]))
    if kind is lf.FairTreeClassifier:
        params["min_fairness"] = 1
    elif kind is not lf.CertifiedScorecardClassifier:
        params["max_leaf_nodes"] = int(rng.choice([3, 12, 40]))
    if kind is lf.CertifiedForestClassifier:
        params |= {"n_estimators": 12, "learning_rate": rng.choice([0.2, 1])}
    if is_monotonic:
        params["monotonic_cst"] = {name: int(rng.choice([-1, 1])) for name in scales}
    is_binary = is_monotonic or kind is lf.CertifiedScorecardClassifier
    y = make_random_target(rng, X, 2 if is_binary else rng.choice([2, 2, 3, 10]))
    # An interaction, without which a forest has no trees.
    is_flipped = pd.factorize(X.iloc[:, -1], sort=True)[0] > 0.5 * X.iloc[:, -1].nunique()
    y = np.where(is_flipped & (X["a"] > 0), y.max() - y, y)
    if seed % 3 == 2 and y.max() == 1:
        y &= rng.random(len(y)) < 0.4  # A rarer class, which a capped link fits better.
    return rng, X, scales, weights, kind(**params).fit(X, y, rng.choice([0.2, 1, 5], len(X)))


def save_as_dict(model, path):
    """Without its checksum, so that only the proof stands between an edit and a model."""
    model.save(path)
    file = json.loads(path.read_text(encoding="utf-8"))
    del file["checksum"]
    return file


def get_trees(file):
    (predictor,) = file["predictor"].values()
    return predictor.get("trees", [predictor])


def get_terms(file):
    return file["predictor"].get("certified", {}).get("terms", [])


def get_breakpoints(file, name):
    """The thresholds, ramp ends and knots on one column."""
    breakpoints = [0.0]
    for tree in get_trees(file):
        for node, split in enumerate(tree["tree"]):
            if split and file["schema"][split["column"]]["name"] == name:
                breakpoints.append(split["rule"]["threshold"]["at"])
                if "gates" in tree:
                    breakpoints += tree["gates"][node].get("ramp", {}).values()
    for term in get_terms(file):
        if file["schema"][term["column"]]["name"] == name:
            breakpoints += term["shape"]["numeric"]["knots"]
    return np.array([value for value in breakpoints if abs(value) < 1e300])


def compute_output_distances(scores, output):
    if output == "probability":
        return compute_score_distances(scores)
    logs = np.log(np.clip(scores, 1e-6, 1 - 1e-6))
    return np.minimum(1, np.ptp(logs[:, None] - logs, axis=2) / 4)


def find_max_violation(model, file, rng, scales, weights):
    """The largest D - d in clusters of rows around the model's breakpoints."""
    n_clusters, size = 40, 40
    columns = {}
    for name in [*scales, *weights]:
        if name in scales:
            values = rng.choice(get_breakpoints(file, name), (n_clusters, size))
            offsets = rng.choice([0, 1e-12, 1e-4, 0.02, 0.3], values.shape) * scales[name]
            near = np.where(rng.random(values.shape) < 0.5, values[:, :1], values)
            values = near + offsets * rng.choice([-1, 1], values.shape)
            values[rng.random(values.shape) < 0.05] = np.nan
        else:
            values = rng.choice(np.array(LABELS, dtype=object), (n_clusters, size))
        # In most clusters a column holds still, so that it adds no distance.
        columns[name] = np.where(rng.random((n_clusters, 1)) < 0.5, values[:, :1], values).ravel()
    rows = pd.DataFrame(columns)
    scores = model.predict_proba(rows)
    assert scores.min() >= 0
    np.testing.assert_allclose(scores.sum(axis=1), 1, atol=1e-12)
    parts = [slice(start, start + 5 * size) for start in range(0, len(rows), 5 * size)]
    return max(
        (
            compute_output_distances(scores[p], model.similarity_.output)
            - compute_pairwise_distances(rows[p], scales, weights)
        ).max()
        for p in parts
    )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("output", OUTPUTS)
@pytest.mark.parametrize("seed", range(12))
def test_lipschitz_bound_holds_for_all_pairs(kind, output, seed, tmp_path):
    rng, _, scales, weights, model = random_fit(kind, seed, output, is_monotonic=seed % 4 == 3)
    file = save_as_dict(model, tmp_path / "model.json")
    assert find_max_violation(model, file, rng, scales, weights) <= TOLERANCE


def test_random_fits_cover_every_link():
    links = {random_fit(kind, seed)[-1]._certified.link for kind in KINDS for seed in range(12)}
    assert links == {"identity", "softmax", "capped"}
    assert sum(bool(random_fit(KINDS[1], seed)[-1]._certified.trees) for seed in range(12)) > 3


@pytest.mark.parametrize("seed", range(3))
def test_capped_link_with_trees_follows_formula_and_bound(seed, tmp_path):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(12_000, 3)), columns=list("abc"))
    X["p"] = rng.choice(LABELS[1:4], len(X))
    y = 2 * X.a + X.b * np.where(X.p == "red", 1, -1) + rng.logistic(size=len(X)) > 4
    scales, weights = {"a": 8, "b": 4, "c": 4}, {"p": 1}
    model = KINDS[1](similarity=lf.Similarity(scales=scales)).fit(X, y)
    assert model._certified.link == "capped"
    assert model._certified.trees
    file = save_as_dict(model, tmp_path / "model.json")
    expected = compute_reference_scores(file, X[:500])
    np.testing.assert_allclose(model.predict_proba(X[:500]), expected, atol=1e-12)
    assert find_max_violation(model, file, rng, scales, weights) <= TOLERANCE


def find_max_reversal(model, file, rng, X, name, sign):
    """The furthest that a score falls below an earlier one, along the column's direction."""
    breakpoints = np.unique(get_breakpoints(file, name))
    grid = np.unique([breakpoints, breakpoints + 1e-9, breakpoints - 1e-9])[::sign]
    contexts = X.apply(lambda column: rng.permutation(column.to_numpy()))[:60]
    rows = contexts.loc[contexts.index.repeat(len(grid))].assign(**{name: np.tile(grid, 60)})
    scores = model.predict_proba(rows)[:, 1].reshape(60, -1)
    return (np.maximum.accumulate(scores, axis=1) - scores).max()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(12))
def test_monotonic_cst_holds_in_every_context(kind, seed, tmp_path):
    rng, X, _, _, model = random_fit(kind, seed, OUTPUTS[seed % 2], is_monotonic=True)
    file = save_as_dict(model, tmp_path / "model.json")
    for name, sign in model.monotonic_cst.items():
        assert find_max_reversal(model, file, rng, X, name, sign) <= TOLERANCE
        direction = "increasing" if sign == 1 else "decreasing"
        assert model.certificate_.direction[name] in (direction, "constant")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("sign", [1, -1])
def test_load_false_monotonic_claim_raises(kind, sign, tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=900)})
    model, path = kind().fit(X, X.x.abs() < 0.7), tmp_path / "model.json"
    file = save_as_dict(model, path)
    assert find_max_reversal(model, file, rng, X, "x", sign) > 0.1
    assert model.certificate_.direction["x"] == "none"
    file["predictor"]["certified"]["monotonic"] = [sign]
    path.write_text(json.dumps(file), encoding="utf-8")
    with pytest.raises(ValueError, match='not certified: column "x" is declared monotonic'):
        lf.load(path)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("output", OUTPUTS)
@pytest.mark.parametrize("seed", range(4))
def test_certificate_proven_change_bounds_observed_change(kind, output, seed, tmp_path):
    rng, X, scales, _, model = random_fit(kind, seed, output)
    file, certificate = save_as_dict(model, tmp_path / "model.json"), model.certificate_
    assert (certificate.proven_change <= certificate.allowed_change + TOLERANCE).all()
    for name, scale in scales.items():
        rows = X.assign(**{name: rng.choice(get_breakpoints(file, name), len(X))})
        before = model.predict_proba(rows)
        after = model.predict_proba(rows.assign(**{name: rows[name] + scale / 100}))
        if output == "probability":
            change = np.abs(after - before).sum(axis=1) / 2
        else:
            change = np.ptp(np.log(after / before), axis=1)
        assert 100 * change.max() <= certificate.proven_change[name] + 1e-6


@pytest.mark.parametrize("seed", range(5))
def test_violation_search_hard_tree_finds_violation(seed, tmp_path):
    rng, _, scales, weights, model = random_fit(lf.FairTreeClassifier, seed)
    assert model.n_violations_ == 0
    file = save_as_dict(model, tmp_path / "model.json")
    assert find_max_violation(model, file, rng, scales, weights) > 1000 * TOLERANCE


def encode_categories(column, values):
    known = column["kind"]["categorical"]["labels"]
    return values.map(lambda v: known.index(v) + 1 if v in known else -1).where(values.notna(), 0)


def compute_reference_scores(file, X):
    """The documented formula, read from the file."""

    def compute_gate_weights(split, gate):
        column = file["schema"][split["column"]]
        values = X[column["name"]]
        if rule := split["rule"].get("labels"):
            listed = encode_categories(column, values).isin(rule["branches"][1 - rule["otherwise"]])
            second = listed != rule["otherwise"]
        else:
            rule = split["rule"]["threshold"]
            second = np.where(values.isna(), rule["missing_above"], values > rule["at"])
        if ramp := gate.get("ramp"):
            along = np.interp(values, [ramp["from"], ramp["to"]], [0, 1])
            return np.where(values.isna(), second, along)
        return np.where(second, gate["step"]["high"], gate["step"]["low"])

    def evaluate_tree(tree, node, leaves):
        if not tree["tree"][node]:
            return np.tile(next(leaves), (len(X), 1))
        first = 1 + 2 * sum(map(bool, tree["tree"][:node]))
        weight = compute_gate_weights(tree["tree"][node], tree["gates"][node])[:, None]
        return (1 - weight) * evaluate_tree(tree, first, leaves) + weight * evaluate_tree(
            tree, first + 1, leaves
        )

    n_classes = len(file["header"]["classes"])
    predictor = file["predictor"]["certified"]
    sums = np.zeros((len(X), n_classes)) + predictor.get("intercept", 0)
    for tree in get_trees(file):
        sums += evaluate_tree(tree, 0, iter(np.reshape(tree["values"], (-1, n_classes))))
    for term in get_terms(file):
        column = file["schema"][term["column"]]
        values = X[column["name"]]
        if shape := term["shape"].get("numeric"):
            present = np.interp(values, shape["knots"], shape["values"])
            sums[:, term["class"]] += np.where(values.isna(), shape["missing"], present)
        else:
            codes = encode_categories(column, values)
            sums[:, term["class"]] += np.take(term["shape"]["categorical"]["values"], codes)
    if predictor["link"] == "identity":
        return sums
    if predictor["link"] == "softmax":
        return softmax(sums, axis=1)
    slope, margins = predictor["link"]["capped"]["slope"], sums[:, 1] - sums[:, 0]
    knee_log_odds = brentq(lambda z: expit(z) * expit(-z) - slope, 0, 50, xtol=1e-15)
    knee = (expit(knee_log_odds) - 0.5) / slope
    tails = expit(margins - np.sign(margins) * (knee - knee_log_odds))
    second = np.where(np.abs(margins) < knee, 0.5 + slope * margins, tails)
    return np.column_stack([1 - second, second])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(6))
def test_scores_follow_the_documented_formula(kind, seed, tmp_path):
    _, X, _, weights, model = random_fit(kind, seed)
    for name in weights:
        X.loc[::7, name] = "never seen"
    expected = compute_reference_scores(save_as_dict(model, tmp_path / "model.json"), X)
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-12)


@pytest.mark.parametrize("kind", KINDS)
def test_scores_many_categories_follow_formula(kind, tmp_path):
    rng = np.random.default_rng(0)
    codes = rng.integers(90, size=2000)
    X = pd.DataFrame({"town": [f"town {code}" for code in codes]})
    model = kind(similarity=lf.Similarity(weights={"town": 0.5})).fit(X, codes % 2)
    scores = model.predict_proba(X)
    np.testing.assert_allclose(
        scores[:200], compute_reference_scores(save_as_dict(model, tmp_path / "m"), X[:200])
    )
    assert 0.3 < np.ptp(scores[:, 1]) <= 0.5


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(8))
def test_lipschitz_bound_strictest_loadable_distance_holds(kind, seed, tmp_path):
    """With values shuffled and ramps moved, so that the proof cannot rely on the trainer."""
    rng, _, scales, weights, model = random_fit(kind, seed, OUTPUTS[seed % 2])
    path = tmp_path / "model.json"
    file = save_as_dict(model, path)
    for term in get_terms(file):
        (shape,) = term["shape"].values()
        rng.shuffle(shape["values"])
    for tree in get_trees(file):
        leaves = np.reshape(tree["values"], (-1, len(model.classes_)))
        tree["values"] = rng.permutation(leaves).ravel().tolist()
        for ramp in (gate["ramp"] for gate in tree["gates"] if gate and "ramp" in gate):
            ramp["to"] = ramp["from"] + (ramp["to"] - ramp["from"]) * rng.uniform(0.3, 2)

    def load_with(name, setting):
        (column,) = (c for c in file["schema"] if c["name"] == name)
        (content,) = column["kind"].values()
        content["scale" if name in scales else "weight"] = setting
        (scales if name in scales else weights)[name] = setting
        path.write_text(json.dumps(file), encoding="utf-8")
        try:
            return lf.load(path)
        except ValueError as error:
            if "not certified" not in str(error):
                raise
            return None

    limits = dict.fromkeys(scales, (1e-6, 1e3)) | dict.fromkeys(weights, (1.0, 1e-3))
    for name, (loose, _) in limits.items():
        load_with(name, loose)
    for name, (loose, strict) in limits.items():
        for _ in range(10):
            middle = (loose * strict) ** 0.5
            loose, strict = (middle, strict) if load_with(name, middle) else (loose, middle)
        tightest = load_with(name, loose)
    assert find_max_violation(tightest, file, rng, scales, weights) <= TOLERANCE


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("edit", ["ramp", "scale", "weight"])
def test_load_lipschitz_violation_raises(kind, edit, tmp_path):
    X = pd.DataFrame({"x": np.linspace(0, 9, 400) ** 2, "p": ["a", "b"] * 200})
    model = kind().fit(X, (X.x > 40) & (X.p == "a"))
    path = tmp_path / "model.json"
    file = save_as_dict(model, path)
    if edit == "scale":
        file["schema"][0]["kind"]["numeric"]["scale"] *= 3
    elif edit == "weight":
        file["schema"][1]["kind"]["categorical"]["weight"] = 0.5
    elif get_terms(file):
        shape = get_terms(file)[0]["shape"]["numeric"]
        shape["knots"][1] = shape["knots"][0] + 0.01
        shape["values"][1] = shape["values"][0] + 1
    else:
        ramp = next(g["ramp"] for g in get_trees(file)[0]["gates"] if g and "ramp" in g)
        ramp["to"] = ramp["from"] + 0.01
    path.write_text(json.dumps(file), encoding="utf-8")
    with pytest.raises(ValueError, match=f'not certified: column "{"xp"[edit == "weight"]}"'):
        lf.load(path)


@pytest.mark.parametrize("kind", KINDS[1:])
@pytest.mark.parametrize("edit", ["output", "slope"])
def test_load_capped_link_with_stronger_claim_raises(kind, edit, tmp_path):
    X = pd.DataFrame({"x": np.random.default_rng(0).normal(size=2000)})
    path = tmp_path / "model.json"
    file = save_as_dict(kind(similarity=lf.Similarity(strictness=20)).fit(X, X.x > 1.5), path)
    file["predictor"]["certified"]["link"]["capped"]["slope"] *= 1.1 if edit == "slope" else 1
    file["header"]["output"] = "log_odds" if edit == "output" else "probability"
    path.write_text(json.dumps(file), encoding="utf-8")
    with pytest.raises(ValueError, match='not certified: column "x"'):
        lf.load(path)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("unit", "offset", "scale"),
    [(1, 0, 1e300), (1, 0, 1e-300), (1e306, 0, 1e307), (1e-305, 0, 1), (256, 1e18, 1), (1, 0, 1e9)],
)
def test_lipschitz_bound_extreme_scales_holds(kind, unit, offset, scale):
    steps = np.random.default_rng(0).integers(-40, 40, 300)
    X = pd.DataFrame({"x": offset + unit * steps.astype(float)})
    model = kind(similarity=lf.Similarity(scales={"x": scale})).fit(X, steps % 30 > 12)
    with np.errstate(over="ignore", under="ignore"):
        allowed = compute_pairwise_distances(X, {"x": scale}, {})
    assert (compute_score_distances(model.predict_proba(X)) <= allowed + TOLERANCE).all()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("weight", [1e-300, 1e-15, 1e-9, 0.999])
def test_lipschitz_bound_extreme_weights_holds(kind, weight):
    X = pd.DataFrame({"p": list("abc") * 100})
    model = kind(similarity=lf.Similarity(weights={"p": weight})).fit(X, X.p == "a")
    assert np.ptp(model.predict_proba(X)[:, 1]) <= weight + TOLERANCE
