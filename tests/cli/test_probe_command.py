import json

import lightgbm
import numpy as np
import pytest

import lambdafair as lf
from lambdafair._cli.entry_point import main
from support import ensembles

POLICY = ["--protected", "sex,age", "--scales", "wide=1.5,narrow=0.8,count=9"]
POLICY += ["--categorical", "job", "--weights", "job=0.05", "--missing-values", "count=-7,-8"]


@pytest.fixture
def run_probe(tmp_path, capsys):
    def run(model, X, *options, filename="model.txt"):
        path, table = tmp_path / filename, tmp_path / "table.csv"
        saved = getattr(model, "booster_", model)
        (saved.save if hasattr(saved, "save") else saved.save_model)(path)
        X.to_csv(table, index=False)
        status = main(["probe", str(table), "--model", str(path), *options])
        return status, capsys.readouterr()

    return run


@pytest.mark.parametrize(
    ("name", "filename"),
    [
        ("lightgbm", "model.txt"),
        ("lightgbm_integer_categories", "model.txt"),
        ("xgboost", "model.json"),
        ("xgboost_stopped", "model.ubj"),
    ],
)
def test_probe_command_on_model_file_equals_python(run_probe, name, filename):
    model, X = ensembles.fit_case(name, 2)
    X = X.astype({"narrow": float})
    expected = lf.probe(model, X, ensembles.PROTECTED, ensembles.make_similarity(), delta=0.1)
    table = X[X.columns[::-1]].assign(id=np.arange(len(X)))
    status, output = run_probe(model, table, *POLICY, "--delta=0.1", "--json", filename=filename)
    result = json.loads(output.out)
    assert (status, result["status"], result["is_exact"]) == (1, "fail", True)
    assert result["n_violations"] == expected.n_violations
    counts = {row["column"]: row["n_violations"] for row in result["by_column"]}
    assert counts == expected.by_column["n_violations"].to_dict()


def test_probe_command_status_follows_min_fairness_and_monotonic(run_probe):
    model, X = ensembles.fit_case("lightgbm", 2)
    status, output = run_probe(model, X, *POLICY, "--delta=1")
    assert (status, output.out.split()[0]) == (0, "PASS")
    assert run_probe(model, X, *POLICY, "--min-fairness=0")[0] == 0
    status, output = run_probe(model, X, *POLICY, "--delta=1", "--monotonic=wide=-1")
    assert status == 1
    assert "against --monotonic with 'wide'" in output.out


def test_probe_command_on_sampled_model_passes_only_if_certified(run_probe):
    X, y = ensembles.make_table(np.random.default_rng(0), 2, **ensembles.DENSE)
    linear = lightgbm.LGBMClassifier(n_estimators=2, linear_tree=True, **ensembles.LIGHTGBM)
    status, output = run_probe(linear.fit(X, y), X, "--delta=1", "--max-rows=20")
    assert (status, output.out.split()[0]) == (1, "INCONCLUSIVE")
    certified = lf.CertifiedTreeClassifier(protected="sex").fit(X, y)
    assert run_probe(certified, X, "--max-rows=20", filename="model.json")[0] == 0


def test_probe_command_matches_names_with_spaces_and_positions(run_probe):
    X, y = ensembles.make_table(np.random.default_rng(0), 2, **ensembles.DENSE)
    X = X.rename(columns={"wide": "debt ratio"})
    named, unnamed = (ensembles.train_lightgbm(table, y) for table in (X, X.to_numpy()))
    columns = ",".join(X).replace(" ", "_")
    _, expected = run_probe(named, X, "--json")
    assert "debt_ratio" in expected.out
    assert run_probe(unnamed, X, "--json", "--columns", columns)[1].out == expected.out
    for model, table, message in [
        (unnamed, X, "list its 6 features in order"),
        (named, X.drop(columns="debt ratio"), "'debt_ratio'"),
        (named, X.assign(job="cook"), "columns with text are ['job']"),
    ]:
        status, output = run_probe(model, table)
        assert status == 2
        assert message in output.err


def test_probe_command_on_truncated_model_reports_error(tmp_path, capsys):
    model, _ = ensembles.fit_case("lightgbm", 2)
    path = tmp_path / "model.txt"
    path.write_text(model.booster_.model_to_string()[:1500])
    assert main(["probe", "table.csv", "--model", str(path)]) == 2
    assert "incomplete" in capsys.readouterr().err


def test_probe_command_with_monotonic_passes_only_for_proven_direction(run_probe):
    loans = lf.datasets.make_loans(500)
    X = loans.X[["income", "credit_score"]]
    model = lf.CertifiedScorecardClassifier(monotonic_cst={"credit_score": 1}).fit(X, loans.y)
    status, output = run_probe(model, X, "--max-rows=20", "--monotonic=credit_score=1")
    assert (status, output.out.split()[0]) == (0, "PASS")
    assert "lower bounds" not in output.out
    assert run_probe(model, X, "--max-rows=20", "--monotonic=credit_score=-1")[0] == 1
    assert not lf.probe(model, X, monotonic_cst={"credit_score": -1}, max_rows=20).is_proven
    assert not lf.probe(model, X, similarity=lf.Similarity(strictness=9), max_rows=20).is_proven


def test_probe_command_reads_placeholder_in_numeric_column_as_missing(run_probe):
    loans = lf.datasets.make_loans(500)
    X = loans.X[["years_employed", "credit_score", "purpose"]]
    model = lightgbm.LGBMClassifier(n_estimators=5, verbose=-1).fit(X, loans.y)
    _, expected = run_probe(model, X, "--json")
    with_placeholders = X.astype({"years_employed": object}).fillna({"years_employed": "n/a"})
    assert json.loads(expected.out)["is_exact"]
    assert run_probe(model, with_placeholders, "--json")[1].out == expected.out
