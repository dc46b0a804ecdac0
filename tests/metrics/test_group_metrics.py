import fairlearn.metrics as fairlearn
import numpy as np
import pandas as pd
import polars as pl
import pytest

from lambdafair import metrics
from lambdafair.exceptions import UndefinedMetricWarning, UnknownGroupWarning
from lambdafair.metrics import p_rule

NAMES = [
    f"{measure}_{by}"
    for measure in ("demographic_parity", "equal_opportunity", "equalized_odds")
    for by in ("difference", "ratio")
]
# Selection rates 1/4 and 3/4; rejection rates 3/4 and 1/4.
DECISIONS = [1, 0, 0, 0, 1, 1, 1, 0]
SEX = ["female"] * 4 + ["male"] * 4


def make_random_data(seed, n_rows=400):
    rng = np.random.default_rng(seed)
    groups = pd.DataFrame({"race": rng.choice([*"abc"], n_rows), "sex": rng.integers(0, 2, n_rows)})
    y_true = rng.integers(0, 2, n_rows)
    y_pred = (rng.random(n_rows) < 0.3 + 0.25 * y_true + 0.15 * groups["sex"].to_numpy()).astype(
        int
    )
    return y_true, y_pred, groups, rng.random(n_rows)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("method", ["between_groups", "to_overall"])
@pytest.mark.parametrize("seed", range(4))
def test_metric_equals_fairlearn(name, method, seed):
    y_true, y_pred, groups, weights = make_random_data(seed)
    options = {
        "sensitive_features": groups if seed % 2 else groups["race"],
        "sample_weight": weights if seed // 2 else None,
        "method": method,
    }
    if name.startswith("equalized_odds") and seed in (1, 2):
        options["agg"] = "mean"
    expected = getattr(fairlearn, name)(y_true, y_pred, **options)
    assert getattr(metrics, name)(y_true, y_pred, **options) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("name", NAMES)
def test_metric_is_invariant_to_label_encoding(name):
    y_true, y_pred, groups, _ = make_random_data(0)
    metric = getattr(metrics, name)
    expected = metric(y_true, y_pred, sensitive_features=groups)
    labels = np.array(["Denied", "Approved"])
    for coded_true, coded_pred, pos_label in [
        (labels[y_true], labels[y_pred], "approved"),
        (1 - y_true, 1 - y_pred, 0),
        (y_true.astype(float), y_pred.astype(bool), None),
        (y_true.astype(bool), y_pred, True),
        (2 * y_true - 1, 2 * y_pred - 1, None),
    ]:
        actual = metric(coded_true, coded_pred, sensitive_features=groups, pos_label=pos_label)
        assert actual == expected


def test_metric_missing_or_unknown_pos_label_raises():
    decisions = [1, 0, 0, 0, 1, 1, 0, 0]
    assert p_rule(decisions, sensitive_features=SEX, pos_label=1) == 0.5
    assert p_rule(decisions, sensitive_features=SEX, pos_label=0) == pytest.approx(2 / 3)
    with pytest.raises(TypeError, match="pos_label"):
        p_rule(decisions, sensitive_features=SEX)
    for coded in (["yes", "no"] * 4, [1, 2] * 4):
        with pytest.raises(ValueError, match="set pos_label to the favourable label"):
            metrics.demographic_parity_ratio(None, coded, sensitive_features=SEX)
    with pytest.raises(ValueError, match="'aproved' is not among"):
        p_rule(["approved", "denied"] * 4, sensitive_features=SEX, pos_label="aproved")
    for y_true in (["yes", "no"] * 4, ["yes"] * 8):
        with pytest.raises(ValueError, match="not among the labels of y_true"):
            metrics.equal_opportunity_ratio(y_true, decisions, sensitive_features=SEX, pos_label=1)


@pytest.mark.parametrize(
    "container",
    [
        list,
        tuple,
        np.array,
        pl.Series,
        pd.Series,
        pd.Categorical,
        lambda values: pd.Series(values).convert_dtypes(),
        lambda values: pd.Series(values).convert_dtypes(dtype_backend="pyarrow"),
        lambda values: np.array(values)[:, None],
        lambda values: pd.DataFrame({"column": values}),
        lambda values: pl.DataFrame({"column": values}),
    ],
)
def test_p_rule_is_invariant_to_container_type(container):
    actual = p_rule(container(DECISIONS), sensitive_features=container(SEX), pos_label=1)
    assert actual == pytest.approx(1 / 3)


def test_p_rule_exact_four_fifths_is_not_rounded_down():
    for selected in range(4, 80, 4):
        decisions = np.r_[np.arange(100) < selected, np.arange(100) < selected * 5 // 4]
        assert p_rule(decisions, sensitive_features=np.repeat([0, 1], 100), pos_label=1) == 0.8


def test_p_rule_normalizes_raw_categories():
    sex = ["female", "Female", " FEMALE", "female", "male ", "Male", "male", "Male"]
    assert p_rule(DECISIONS, sensitive_features=sex, pos_label=1) == pytest.approx(1 / 3)


def test_p_rule_ignores_unused_categories_and_zero_weights():
    sex = pd.Categorical([*SEX, "x"], categories=["male", "unused", "x", "female"])
    actual = p_rule(
        [*DECISIONS, 1], sensitive_features=sex, pos_label=1, sample_weight=[1] * 8 + [0]
    )
    assert actual == pytest.approx(1 / 3)


@pytest.mark.parametrize(
    "scores",
    [
        np.linspace(0, 1, 40),
        [0, 0.5, 1, 1] * 10,
        ["0.25", "0.75"] * 20,
        np.eye(2)[[0, 1] * 20],
        np.arange(40),
    ],
)
def test_p_rule_scores_as_y_pred_raise_value_error(scores):
    with pytest.raises(ValueError, match="pass decisions"):
        p_rule(scores, sensitive_features=SEX * 5, pos_label=1)


@pytest.mark.parametrize(
    ("decisions", "groups", "reason"),
    [
        (DECISIONS, ["male"] * 8, "'male' is the only group"),
        ([0] * 8, SEX, "no row was selected"),
        (DECISIONS, [*SEX[:-1], "other"], "'other' has only one person"),
    ],
)
def test_p_rule_undefined_warns_with_reason(decisions, groups, reason):
    with pytest.warns(UndefinedMetricWarning, match=reason):
        assert np.isnan(p_rule(decisions, sensitive_features=groups, pos_label=1))


def test_equalized_odds_group_without_positives_is_nan():
    with pytest.warns(UndefinedMetricWarning, match="'female' has nobody whose y_true"):
        difference = metrics.equalized_odds_difference(
            [0] * 6 + [1] * 2, DECISIONS, sensitive_features=SEX
        )
    assert np.isnan(difference)


def test_p_rule_unknown_groups_warn_with_count():
    with pytest.warns(UnknownGroupWarning, match="2 of 10 rows") as caught:
        actual = p_rule([*DECISIONS, 1, 1], sensitive_features=[*SEX, None, np.nan], pos_label=1)
    assert actual == pytest.approx(1 / 3)
    assert caught[0].filename == __file__


def test_p_rule_misaligned_series_raise_value_error():
    decisions, sex = pd.Series(DECISIONS), pd.Series(SEX)
    with pytest.raises(ValueError, match="different orders"):
        p_rule(decisions, sensitive_features=sex.sample(frac=1, random_state=0), pos_label=1)
    held_out = sex.set_axis(range(20, 4, -2))
    assert p_rule(decisions, sensitive_features=held_out, pos_label=1) == pytest.approx(1 / 3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sensitive_features": SEX[1:]}, "8 rows but sensitive_features has 7"),
        ({"sensitive_features": "sex"}, "a value or a row per sample"),
        ({"sensitive_features": None}, "a value or a row per sample"),
        ({"y_pred": [], "sensitive_features": []}, "no rows"),
        ({"y_pred": [*DECISIONS[1:], None]}, "y_pred is missing for 1 of 8"),
        ({"sample_weight": [-1] + [1] * 7}, "sample_weight must"),
        ({"sample_weight": [np.nan] + [1] * 7}, "sample_weight must"),
        ({"pos_label": [1]}, "expected one label"),
        ({"y_pred": [0, 1] * 999 + [0.5], "sensitive_features": [0] * 1999}, "pass decisions"),
        ({"pos_label": None}, "favourable decision"),
        (
            {"y_pred": DECISIONS * 5, "sensitive_features": {"fraction": np.linspace(0, 1, 40)}},
            "'fraction' is continuous",
        ),
    ],
)
def test_p_rule_invalid_input_raises_value_error(change, message):
    with pytest.raises(ValueError, match=message):
        p_rule(**{"y_pred": DECISIONS, "sensitive_features": SEX, "pos_label": 1} | change)
