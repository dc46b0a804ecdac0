"""Features that would hide unfairness raise by name, and ordinary features are accepted."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit, logit

import lambdafair as lf
from lambdafair._utils.messages import get_command_wording
from lambdafair.exceptions import ColumnError

pytestmark = pytest.mark.filterwarnings("ignore::lambdafair.exceptions.FairnessWarning")

ROW_COUNT = 3000
PROTECTED = ["sex", "race", "age"]


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "income": rng.normal(50_000, 15_000, ROW_COUNT).round(),
            "credit": rng.normal(680, 60, ROW_COUNT).round(),
            "sex": rng.choice(["f", "m"], ROW_COUNT),
            "race": rng.choice(list("abcd"), ROW_COUNT, p=[0.6, 0.2, 0.15, 0.05]),
            "age": rng.integers(18, 80, ROW_COUNT),
        }
    )


@pytest.fixture
def scores(table):
    return expit((table.credit - 680) / 60 + (table.income - 50_000) / 20_000 - 1).to_numpy()


def find_issues(table, scores=None, protected=PROTECTED, **similarity):
    """The code of each rejected column."""
    if scores is None:
        scores = np.random.default_rng(2).random(len(table))
    try:
        lf.audit(table, scores, protected, lf.Similarity(**similarity), n_worst=0)
    except ColumnError as error:
        return {issue.column: issue.code for issue in error.issues}
    return {}


def shuffle_some(values, rng, fraction):
    values = np.array(values)
    rows = rng.choice(len(values), int(fraction * len(values)), replace=False)
    values[rows] = rng.choice(values, len(rows))
    return values


@pytest.mark.parametrize("repeats", [(1, 1), (1, 2), (2, 2), (3, 3), (5, 5), (2, 5), (1, 5)])
@pytest.mark.parametrize(
    "encode",
    [
        lambda keys: [f"c{key}" for key in keys],
        lambda keys: keys + 70_001,
        lambda keys: 10**9 + keys * 7_919_113 % (8 * 10**9),
    ],
    ids=["text", "serial", "account"],
)
def test_audit_repeated_identifier_raises(table, rng, repeats, encode):
    counts = rng.integers(*repeats, ROW_COUNT, endpoint=True)
    values = encode(rng.permutation(np.repeat(np.arange(ROW_COUNT), counts)[:ROW_COUNT]))
    # Distinct ten-digit numbers may be amounts.
    is_amount = repeats == (1, 1) and not isinstance(values, list) and values.min() >= 10**9
    assert find_issues(table.assign(extra=values)) == ({} if is_amount else {"extra": "identifier"})


@pytest.mark.parametrize("bounds", [(10**5, 10**6), (0, 2**40)])
def test_audit_repeated_random_integer_identifier_raises(table, rng, bounds):
    values = np.repeat(rng.integers(*bounds, ROW_COUNT // 3), 3)
    assert find_issues(table.assign(extra=values)) == {"extra": "identifier"}


def test_audit_identifier_with_placeholder_raises(table):
    values = [f"c{row // 2}" if row > 500 else "walk-in" for row in range(ROW_COUNT)]
    assert find_issues(table.assign(extra=values)) == {"extra": "identifier"}


def test_audit_identifier_in_resampled_rows_raises(table):
    resampled = table.assign(customer=[f"c{row}" for row in range(ROW_COUNT)])
    resampled = resampled.sample(frac=1, replace=True, random_state=0)
    assert find_issues(resampled.drop(columns=PROTECTED), protected=()) == {
        "customer": "identifier"
    }


@pytest.mark.parametrize("copy_count", [2, 3, 5])
def test_audit_amounts_in_duplicated_rows_accepted(table, copy_count):
    assert find_issues(pd.concat([table[:1000]] * copy_count, ignore_index=True)) == {}
    assert find_issues(pd.concat([table, table[:600]], ignore_index=True)) == {}


@pytest.mark.parametrize("code_count", [100, 1000, 2000, 5000])
@pytest.mark.parametrize("segregation", [0.5, 0.95])
def test_audit_postal_codes_accepted(table, rng, code_count, segregation):
    codes = rng.integers(0, code_count, ROW_COUNT)
    race = np.where((codes % 2 == 0) == (rng.random(ROW_COUNT) < segregation), "a", "b")
    assert find_issues(table.assign(race=race, postal=[f"Z{code:04}" for code in codes])) == {}


@pytest.mark.parametrize("row_count", [100, 1000, ROW_COUNT])
def test_audit_day_count_named_id_accepted(table, rng, row_count):
    days = rng.integers(0, 7000, ROW_COUNT)
    assert find_issues(table.assign(DAYS_ID_ISSUED=days, DAYS_ID_PUBLISH=-days)[:row_count]) == {}


def make_panel(table, rng, counts):
    """Rows of customers with a constant credit score and a nearly constant income."""
    keys = np.repeat(np.arange(len(counts)), counts)
    panel = table.iloc[keys, :2].reset_index(drop=True)
    return panel.assign(income=panel.income + rng.normal(0, 1000, len(keys)).round()), keys


@pytest.mark.parametrize("mean_count", [1, 3, 8, 50])
@pytest.mark.parametrize("is_even", [False, True])
@pytest.mark.parametrize("is_text", [False, True])
def test_audit_panel_identifier_raises(table, rng, mean_count, is_even, is_text):
    counts = 1 + (np.full(200, mean_count) if is_even else rng.poisson(mean_count, 200))
    panel, keys = make_panel(table, rng, counts)
    panel = panel.assign(extra=[f"c{key}" for key in keys] if is_text else keys)
    assert find_issues(panel, protected=()) == {"extra": "identifier"}


def test_audit_identifier_with_one_score_per_value_raises(table, rng):
    keys = rng.integers(0, 200, ROW_COUNT)
    table = table.assign(extra=[f"c{key}" for key in keys])
    assert find_issues(table, rng.random(200)[keys]) == {"extra": "score_copy"}


@pytest.mark.parametrize(("template", "is_even"), [("c{}@example.com", False), ("c{}", True)])
def test_fit_identifier_with_one_outcome_per_value_raises(table, rng, template, is_even):
    keys = np.arange(ROW_COUNT) // 12 if is_even else rng.integers(0, 250, ROW_COUNT)
    table = table.assign(extra=[template.format(key) for key in keys])
    with pytest.raises(ColumnError, match=r"'extra'.*identifier"):
        lf.FairTreeClassifier(protected=PROTECTED).fit(table, (rng.random(250) < 0.5)[keys])


@pytest.mark.parametrize("tract_count", [100, 1000])
@pytest.mark.parametrize(("name", "attribute_count"), [("extra", 2), ("tract_id", 7)])
def test_audit_tracts_with_attributes_accepted(table, rng, tract_count, name, attribute_count):
    keys = rng.integers(0, tract_count, ROW_COUNT)
    attributes = pd.DataFrame(rng.integers(10**5, 10**6, (tract_count, attribute_count))[keys])
    table = table.join(attributes.add_prefix("level")).assign(**{name: [f"T{k}" for k in keys]})
    assert find_issues(table) == {}


@pytest.mark.parametrize("bounds", [(10**5, 9 * 10**5), (0, 400), (0, 1000)])
def test_audit_amounts_in_matched_pairs_accepted(table, rng, bounds):
    half = table[:500].assign(price=rng.integers(*bounds, 500))
    assert find_issues(pd.concat([half.assign(sex="f"), half.assign(sex="m")])) == {}


def test_audit_factorial_design_and_percentile_accepted(table, rng):
    grid = pd.MultiIndex.from_product([range(600, 800), ["f", "m"], [3e4, 6e4]])
    grid = grid.to_frame(index=False, name=["credit", "sex", "income"])
    assert find_issues(grid, protected="sex") == {}
    assert find_issues(table.assign(extra=(rng.permutation(ROW_COUNT) / 3).round())) == {}


RECODINGS = {
    "title": lambda t, rng: np.where(t.sex == "m", "Mr", rng.choice(["Ms", "Mrs"], len(t))),
    "dummy": lambda t, rng: t.sex == "m",
    "code": lambda t, rng: np.where(t.sex == "m", 1, 2),
    "mistyped code": lambda t, rng: shuffle_some(np.where(t.sex == "m", 1, 2), rng, 0.01),
    "missingness": lambda t, rng: np.where(t.sex == "m", np.nan, rng.normal(size=len(t))),
    "first name": lambda t, rng: t.sex + rng.integers(0, 300, len(t)).astype(str),
    "small group": lambda t, rng: (t.race == "d").astype(int),
    "race code": lambda t, rng: t.race.map({"a": 3, "b": 1, "c": 99, "d": 2}),
    "intersection": lambda t, rng: (t.race == "a") & (t.sex == "f"),
    "birth year": lambda t, rng: 2026 - t.age - rng.integers(0, 2, len(t)),
    "days": lambda t, rng: -365 * t.age - rng.integers(0, 365, len(t)),
    "age band": lambda t, rng: np.where(t.age >= 62, "senior", "adult"),
}


@pytest.mark.parametrize("row_count", [400, ROW_COUNT])
@pytest.mark.parametrize("recode", RECODINGS.values(), ids=RECODINGS)
def test_audit_feature_that_determines_protected_raises(table, rng, recode, row_count):
    table = table.assign(extra=recode(table, rng))[:row_count]
    assert find_issues(table) == {"extra": "determines_protected"}
    assert find_issues(table, weights={"extra": 0}) == {}
    assert find_issues(table, protected=[*PROTECTED, "extra"]) == {}


def test_audit_dummies_that_jointly_determine_protected_raise(table):
    dummies = pd.get_dummies(table, columns=["race"])
    assert set(find_issues(dummies, protected=["sex", "race_b"])) == {"race_a", "race_c", "race_d"}


def test_audit_categorical_recoding_raises_until_weighted(table):
    table = table.assign(code=np.where(table.sex == "m", 1, 2))
    assert find_issues(table, categorical="code") == {"code": "determines_protected"}
    assert find_issues(table, categorical="code", weights={"code": 1}) == {}


def test_audit_correlated_features_accepted(table, rng):
    table = table.assign(
        height=rng.normal(np.where(table.sex == "m", 178, 164), 7),
        experience=(table.age - 18 - rng.integers(0, 10, ROW_COUNT)).clip(0),
        occupation=shuffle_some(table.sex, rng, 0.2),
        maternity_leave=(table.sex == "f") & (rng.random(ROW_COUNT) < 0.2),
    )
    assert find_issues(table) == {}


def test_audit_rare_protected_group_accepted(table):
    is_rare = np.arange(ROW_COUNT) < 4
    assert find_issues(table.assign(race=np.where(is_rare, "b", "a"), branch=is_rare)) == {}


@pytest.mark.parametrize("row_count", [2, 5, 12, 20, 30, 60])
def test_audit_tiny_random_tables_accepted(table, rng, row_count):
    table = table.assign(flag=rng.random(ROW_COUNT) < 0.2, job=rng.choice(list("abcde"), ROW_COUNT))
    for seed in range(20):
        assert find_issues(table.sample(row_count, random_state=seed)) == {}


def test_fit_protected_dates_and_zero_weights_raise_only_for_recoding(table):
    born = pd.Timestamp("2026-01-01") - pd.to_timedelta(table.age * 365, "D")
    model, weights = lf.CertifiedTreeClassifier(protected="born"), np.arange(ROW_COUNT) % 3
    with pytest.raises(ColumnError) as caught:
        model.fit(table.assign(born=born), table.credit > 680, sample_weight=weights)
    assert [issue.column for issue in caught.value.issues] == ["age"]


def test_audit_polars_recoding_raises(table):
    assert find_issues(pl.from_pandas(table.assign(extra=table.sex))) == {
        "extra": "determines_protected"
    }


SCORE_COPIES = {
    "points": lambda s, rng: (300 + 550 * s).round(),
    "log-odds": lambda s, rng: -logit(s),
    "percent": lambda s, rng: (100 * s).round(),
    "deciles": lambda s, rng: pd.qcut(s, 10, labels=False),
    "grades": lambda s, rng: np.array(list("DAEBC"))[np.digitize(s, [0.055, 0.125, 0.333, 0.61])],
    "decision": lambda s, rng: s > 0.437,
    "rare decision": lambda s, rng: s > np.quantile(s, 0.99),
    "noisy points": lambda s, rng: (300 + 550 * s + rng.normal(0, 10, len(s))).round(),
    "noisy grades": lambda s, rng: np.array(list("DAEBC"))[
        np.digitize(s + rng.normal(0, 0.02, len(s)), [0.1, 0.25, 0.45, 0.7])
    ],
    "overrides": lambda s, rng: shuffle_some((1000 * s).round(), rng, 0.01),
}


@pytest.mark.parametrize("decimals", [2, 3, 15])
@pytest.mark.parametrize("copy", SCORE_COPIES.values(), ids=SCORE_COPIES)
def test_audit_copy_of_rounded_score_raises(table, scores, rng, copy, decimals):
    table = table.assign(extra=copy(scores, rng))
    assert find_issues(table, scores.round(decimals)) == {"extra": "score_copy"}


def test_audit_real_inputs_that_drive_score_accepted(table, rng):
    table = table.assign(rare=rng.random(ROW_COUNT) < 0.01)
    for scores in [
        expit((table.credit - 680) / 60 + (table.income - 50_000) / 200_000),
        expit((table.credit - 680) / 60 + 0.15 * (table.sex == "m")),
        expit(-(((table.credit - 680) / 60) ** 2)),
        ((table.credit - 600) / 170).clip(0, 1),
        expit(table.credit // 20 - 34),
        0.2 + 0.3 * np.digitize(table.credit, [620, 700]),
        0.2 + 0.6 * (table.sex == "m") + (table.credit - 680) / 2000,
        np.where(table.rare, 0.9, 0.4 * rng.random(ROW_COUNT)),
    ]:
        assert find_issues(table, scores) == {}


QUANTITY_FORMATS = [
    "{0} months", "{0}m", "R$ {0},00", "USD {0}", "{0} EUR", "{0}.5 kg", "{0}-{1}", "{0} to {1}",
    "${0}k-${1}k", "{0} yrs {1} mon", "approx. {0}.5", "{0}+ years", "Age {0}", "P{0}M", "{0}K",
]  # fmt: skip
DATE_FORMATS = ["%b-%Y", "%b-%y", "%Y-%m", "%m/%Y", "%B %Y", "%d/%m/%Y", "%Y-%m-%dT%H:%M", "%d%b%Y"]
CODE_FORMATS = [
    "A{0}", "term_{0}", "district {0}", "{0}xx", "{0}th", "SW{0} {1}AA", "{0:03}-{1}7", "{1}45-{0}",
]  # fmt: skip


@pytest.mark.parametrize("template", QUANTITY_FORMATS + CODE_FORMATS)
def test_audit_text_with_digits_raises_only_for_quantities(table, rng, template):
    labels = [template.format(value, value + 4) for value in range(10, 200, 5)]
    table = table.assign(extra=rng.choice([*labels, "unknown"], ROW_COUNT))
    expected = {"extra": "quantity_as_text"} if template in QUANTITY_FORMATS else {}
    assert find_issues(table) == expected
    assert find_issues(table, categorical="extra") == {}


@pytest.mark.parametrize("template", DATE_FORMATS)
def test_audit_dates_as_text_raise(table, rng, template):
    labels = pd.date_range("2010", periods=40, freq="MS").strftime(template)
    assert find_issues(table.assign(extra=rng.choice(labels, ROW_COUNT))) == {
        "extra": "date_as_text"
    }


@pytest.mark.parametrize(
    "labels",
    [
        ["36 months", "60 months"],
        ["< 1 year", "1 year", *(f"{years} years" for years in range(2, 10)), "10+ years"],
        ["18-24", "25-34", "35-44", "45+"],
        [f"{major}-{minor}" for major in (11, 13, 15) for minor in range(2011, 2081, 10)],
        [f"{number} AB" for number in range(1011, 1080)],
        [f"{number} {'ABCD'[number % 4]}K" for number in range(1011, 1080)],
        [f"{number}{letter}" for number in range(1, 9) for letter in "ABC"],
        ["Marketing 1", "Marketing 2", "Junior 1"],
        [f"{1000 + 7 * index} {chr(65 + index % 26)}{chr(65 + index % 7)}" for index in range(300)],
    ],
)
def test_audit_bands_and_codes_accepted(table, rng, labels):
    assert find_issues(table.assign(extra=rng.choice(labels, ROW_COUNT))) == {}


def test_entry_points_several_bad_features_raise_one_error(table, scores, rng):
    table = table.assign(
        line=np.arange(ROW_COUNT),
        title=table.sex.map({"f": "Ms", "m": "Mr"}),
        tenure=[f"{months} months" for months in rng.integers(2, 90, ROW_COUNT)],
        points=(550 * scores).round(),
    )
    for function in (lf.audit, lf.repair):
        with pytest.raises(ColumnError) as caught:
            function(table, scores, PROTECTED)
        assert [i.column for i in caught.value.issues] == ["line", "title", "tenure", "points"]
        assert "Similarity" in str(caught.value)
        assert "Similarity" not in get_command_wording(caught.value)
    with pytest.raises(ColumnError) as caught:
        lf.CertifiedTreeClassifier(protected=PROTECTED).fit(table, scores > 0.5)
    assert [issue.column for issue in caught.value.issues] == ["line", "title", "tenure"]


def test_audit_frozen_distance_accepts_any_batch(table, scores, rng):
    table = table.assign(job=rng.choice(["f", "m"], ROW_COUNT))
    model = lf.CertifiedTreeClassifier(protected=PROTECTED).fit(table, scores > 0.5)
    assert lf.audit(table.assign(job=table.sex, income=np.arange(ROW_COUNT)), model).fairness == 1


@pytest.mark.parametrize("name", ["adult", "compas", "german", "crime"])
@pytest.mark.usefixtures("data_dir")
def test_audit_public_data_accepted(name):
    dataset = getattr(lf.datasets, f"load_{name}")()
    assert find_issues(dataset.X, protected=dataset.protected) == {}
