import io
import json
import os
import re
import subprocess
import sys
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

import lambdafair as lf
from lambdafair._cli import main
from lambdafair._cli.parser import ESTIMATOR_PATHS

COLUMNS = ["income", "credit_score", "years_employed", "housing"]
PROTECTED = ["sex", "ethnicity"]
DISTANCE = f"--columns {','.join(COLUMNS)} --protected sex,ethnicity"
AUDIT = f"audit loans.csv --score score {DISTANCE}"
FIT = f"fit loans.csv --target repaid {DISTANCE} -o model.json"


class CommandResult(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(scope="module")
def loans():
    data = lf.datasets.make_loans(600)
    noise = np.random.default_rng(0).normal(0, 0.2, 600)
    score = ((data.X["credit_score"] - 450) / 400 + noise).clip(0, 1).round(3)
    ids = [f"{7 * row:06d}" for row in range(600)]
    return data.X.assign(repaid=data.y, score=score, id=ids)


@pytest.fixture
def run_command(loans, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    loans.to_csv("loans.csv", index=False)

    def run_command(command):
        try:
            status = main(command.split())
        except SystemExit as system_exit:
            status = system_exit.code
        return CommandResult(status, *capfd.readouterr())

    return run_command


def run_in_subprocess(code):
    environment = os.environ | {"PYTHONPATH": str(Path(lf.__file__).parents[1]), "PYTHONUTF8": "1"}
    command = [sys.executable, "-c", f"import runpy, sys\n{code}"]
    return subprocess.check_output(command, env=environment, encoding="utf-8")


def test_demo_without_extras_finds_cliffs_and_removes_violations():
    out = run_in_subprocess(
        "extras = 'pyarrow matplotlib jinja2 python_calamine xlsxwriter treelite'.split()\n"
        # Not None in sys.modules, which scikit-learn would take for the imported pyarrow.
        "from importlib.machinery import PathFinder\n"
        "find = PathFinder.find_spec\n"
        "PathFinder.find_spec = lambda name, *rest: None if name in extras else find(name, *rest)\n"
        "sys.argv[1:] = ['demo']\n"
        "runpy.run_module('lambdafair', run_name='__main__')"
    )
    assert "Exact: every value" in out
    assert "Cliffs, where the score jumps" in out
    assert re.search(r"violating pairs +[1-9][\d,]+ +0\n", out)
    # The policy binds: a proven change reaches the allowed one.
    assert re.search(r"prior_default +0.150 +0.150\n", out)
    incumbent_auc, certified_auc = map(float, re.search(r"AUC +(\S+) +(\S+)", out).groups())
    assert certified_auc > incumbent_auc - 0.01 > 0.75


def test_audit_and_predict_skip_slow_imports(run_command):
    run_command(FIT)
    out = run_in_subprocess(
        f"from lambdafair._cli import main\nmain({AUDIT.split()} + ['--favourable', '1'])\n"
        "main('predict loans.csv --model model.json -o out.csv'.split())\n"
        "print({'sklearn', 'matplotlib', 'scipy.stats'} & set(sys.modules))"
    )
    assert out.endswith("set()\n")


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_audit_json_matches_python_api(run_command, loans, suffix):
    getattr(loans, f"to_{suffix.replace('xlsx', 'excel')}")(f"loans.{suffix}", index=False)
    options = "--scales income=30000 --weights housing=0.25 --delta 0.02 --json --details"
    result = run_command(f"{AUDIT.replace('csv', suffix)} {options}")
    similarity = lf.Similarity(scales={"income": 30_000}, weights={"housing": 0.25})
    expected = lf.audit(loans[COLUMNS + PROTECTED], loans["score"], PROTECTED, similarity, 0.02)
    assert (result.status, result.err) == (0, "")
    assert json.loads(result.out) == expected.to_dict(details=True)


def test_audit_cutoff_determines_group_rates(run_command, loans):
    groups = json.loads(
        run_command(f"{AUDIT} --favourable 0 --cutoff 0.6 --target repaid --json").out
    )
    groups = groups["groups"]
    assert list(groups) == ["sex", "ethnicity", "sex and ethnicity"]
    for row in groups["sex"]:
        group_rows = loans[loans["sex"] == row["group"]]
        assert row["selection_rate"] == pytest.approx((group_rows["score"] < 0.6).mean())
        is_misclassified = (group_rows["score"] >= 0.6) != group_rows["repaid"]
        assert row["error_rate"] == pytest.approx(is_misclassified.mean())
    assert "female, minority" in run_command(f"{AUDIT} --favourable 1").out


def test_audit_text_target_requires_favourable_outcome(run_command, loans):
    command = f"{AUDIT} --favourable 1 --target repaid --json"
    expected = json.loads(run_command(command).out)["groups"]
    loans.assign(repaid=loans["repaid"].map({1: "Paid", 0: "lost"})).to_csv("loans.csv")
    assert json.loads(run_command(f"{command} --favourable-outcome paid").out)["groups"] == expected
    assert "--favourable-outcome" in run_command(command).err
    assert "--favourable-outcome" in run_command(command.replace("able 1", "able paid")).err


def test_audit_decision_column_determines_selection_rates(run_command, loans):
    loans.assign(decision=np.where(loans["sex"] == "male", "Yes", "no")).to_csv("loans.csv")
    groups = json.loads(run_command(f"{AUDIT} --decision decision --favourable yes --json").out)[
        "groups"
    ]
    assert {row["group"]: row["selection_rate"] for row in groups["sex"]} == {
        "female": 0,
        "male": 1,
    }


def test_audit_min_fairness_determines_exit_status(run_command):
    fairness = json.loads(run_command(f"{AUDIT} --json").out)["fairness"]
    assert run_command(f"{AUDIT} --min-fairness {fairness!r}").status == 0
    result = run_command(f"{AUDIT} --min-fairness {fairness + 1e-9!r} --json")
    assert (result.status, json.loads(result.out)["passed"]) == (1, False)


@pytest.mark.parametrize(("scale", "reason"), [(1, "undefined"), (5, "too few")])
def test_audit_too_few_pairs_exits_with_1(run_command, scale, reason):
    pd.DataFrame({"x": np.arange(30) * 3.0, "p": 0.5}).to_csv("few.csv")
    result = run_command(f"audit few.csv --score p --columns x --scales x={scale} --min-fairness 0")
    assert result.status == 1
    assert reason in result.out.splitlines()[1]


def test_audit_row_values_require_show_rows(run_command, loans):
    first = json.loads(run_command(f"{AUDIT} --json").out)["worst_pairs"][0]["row_a"]
    income = re.compile(rf"\b{loans['income'][first]:.0f}\b")
    for options in ["", "--json", "--show-rows", "--show-rows --json"]:
        out = run_command(f"{AUDIT} {options}").out
        assert bool(income.search(out)) == ("--show-rows" in options)
        assert f'"{loans["id"][first]}"' not in out


def test_audit_report_option_writes_html(run_command):
    assert run_command(f"{AUDIT} --report page.html --title Q3 --min-fairness 1").status == 1
    page = Path("page.html").read_text(encoding="utf-8")
    assert "<h1>Q3</h1>" in page
    assert "100% is not met" in page


@pytest.mark.filterwarnings("ignore::lambdafair.exceptions.FairnessWarning")
@pytest.mark.parametrize("kind", ESTIMATOR_PATHS)
def test_fit_and_predict_match_python_api(run_command, loans, kind):
    option, parameters = {
        "adversarial": ("--set n_rounds=3 --favourable 1", {"n_rounds": 3, "pos_label": 1}),
        "certified-forest": ("--set n_estimators=5", {"n_estimators": 5}),
        "certified-scorecard": ("--favourable 1", {"pos_label": 1}),
        "fcart": ("--min-fairness 0.3", {"min_fairness": 0.3}),
    }.get(kind, ("--max-depth 3 --rules", {"max_depth": 3}))
    assert run_command(f"{FIT} --kind {kind} {option}").status == 0
    model = attrgetter(ESTIMATOR_PATHS[kind])(lf)(protected=PROTECTED, **parameters)
    model.fit(loans[COLUMNS + PROTECTED], loans["repaid"])

    result = run_command("predict loans.csv --model model.json")
    out = pd.read_csv(io.StringIO(result.out), dtype={"id": str})
    assert out["id"].tolist() == loans["id"].tolist()
    assert out["prediction"].tolist() == model.predict(loans).tolist()
    np.testing.assert_allclose(out.iloc[:, -2:], model.predict_proba(loans), rtol=0, atol=1e-15)
    options = "" if hasattr(model, "similarity_") else "--columns income,housing"
    assert (
        run_command(f"audit loans.csv --model model.json {options} --report page.html").status == 0
    )


def test_audit_saved_model_provides_distance(run_command, loans):
    run_command(f"{FIT} --scale range --sample-weight loan_amount")
    model, batch = lf.load("model.json"), loans[:200]
    batch.drop(columns="sex").to_csv("batch.csv")
    for option, scores in [("", model), ("--score score", batch["score"])]:
        metrics = json.loads(run_command(f"audit batch.csv --model model.json --json {option}").out)
        expected = lf.audit(batch, scores, similarity=model.similarity_)
        assert (metrics["fairness"], metrics["protected"]) == (expected.fairness, ["ethnicity"])
    assert (
        "cannot change the distance"
        in run_command("audit batch.csv --model model.json --scale std").err
    )


def test_predict_numeric_categories_keep_leading_zeros(run_command):
    pd.DataFrame({"zip": ["01", "1"] * 50, "y": ["a", "b"] * 50}).to_csv("zip.csv", index=False)
    run_command("fit zip.csv --columns zip --categorical zip --target y -o model.json")
    out = pd.read_csv(io.StringIO(run_command("predict zip.csv --model model.json").out))
    assert out["prediction"].tolist() == out["y"].tolist()


@pytest.mark.parametrize("output", ["fair.csv", "fair.parquet"])
def test_repair_output_passes_audit(run_command, output):
    assert run_command(f"repair loans.csv --score score {DISTANCE} -o {output}").status == 0
    assert run_command(f"audit {output} --score score {DISTANCE} --min-fairness 1").status == 1
    assert (
        run_command(f"audit {output} --score repaired_score {DISTANCE} --min-fairness 1").status
        == 0
    )


def test_repair_multiclass_output_passes_audit(run_command):
    run_command(f"{FIT.replace('repaid', 'purpose')} --min-fairness 0 --scale range")
    assert run_command("repair loans.csv --model model.json -o fair.csv").status == 0
    names = ",".join(f"repaired_probability_{label}" for label in lf.load("model.json").classes_)
    assert run_command("audit fair.csv --model model.json --min-fairness 1").status == 1
    assert (
        run_command(f"audit fair.csv --model model.json --score {names} --min-fairness 1").status
        == 0
    )


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("audit loans.csv --score score", "--columns a,b,c"),
        (f"audit loans.csv {DISTANCE}", "--score COLUMN"),
        (f"{AUDIT} --columns score", "cannot also be in --columns"),
        (f"{AUDIT} --columns incme", "no column 'incme'"),
        (f"{AUDIT} --scales incme=5", "nearest name is 'income'"),
        (f"{AUDIT} --scales income", "income=20000"),
        (f"{AUDIT} --min-fairness 99", "from 0 to 1"),
        (f"{AUDIT} --favourable yes", "--favourable 'yes' is not among the decisions"),
        (f"{AUDIT} --target repaid", "needs --favourable"),
        (f"{AUDIT} --report loans.csv", "would replace the input"),
        (f"{AUDIT} --report nowhere/page.html", "no directory"),
        (f"audit loans.csv --score loan_amount {DISTANCE}", "probabilities from 0 to 1"),
        (f"audit loans.csv --score purpose {DISTANCE}", "should hold numbers"),
        (f"audit absent.csv --score score {DISTANCE}", "absent.csv: No such file"),
        (f"{FIT} --columns repaid", "cannot also be in --columns"),
        (f"{FIT} --kind certified-tree --delta 0", "--delta does not apply"),
        (f"{AUDIT} --delta -1", "--delta: '-1' is not a number from 0 to 1"),
        (f"{FIT} --delta 3", "--delta: '3' is not a number from 0 to 1"),
        (f"{FIT} --max-depth -1", "--max-depth: '-1' is not an integer from 1"),
        (f"{FIT} --set max_deep=3", "nearest name is 'max_depth'"),
        ("predict loans.csv --model loans.csv", "loans.csv: "),
        (f"repair loans.csv --score score {DISTANCE} -o out.xls", ".xlsx"),
    ],
)
def test_main_invalid_arguments_print_one_line_and_write_nothing(run_command, command, message):
    result = run_command(command)
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert message in result.err
    assert os.listdir() == ["loans.csv"]


def test_predict_existing_column_requires_prefix(run_command):
    run_command(FIT)
    run_command("predict loans.csv --model model.json -o once.csv")
    assert (
        "already has a column 'prediction'"
        in run_command("predict once.csv --model model.json").err
    )
    assert "new_prediction" in run_command("predict once.csv --model model.json --prefix new_").out


def test_fit_rules_escape_control_characters(run_command):
    pd.DataFrame({"job": ["\x1b[2Jx", "z"] * 50, "y": [0, 1] * 50}).to_csv("jobs.csv")
    out = run_command("fit jobs.csv --columns job --target y -o model.json --rules").out
    assert "\x1b" not in out
    assert "job is" in out


class Panic(BaseException):
    """Like PyO3's PanicException, which `except Exception` misses."""


@pytest.mark.parametrize("error", [KeyError("x"), RuntimeError("x"), Panic("x")])
def test_main_unexpected_error_exits_with_2(run_command, monkeypatch, error):
    monkeypatch.setattr("lambdafair._cli.inputs.read_table", Mock(side_effect=error))
    result = run_command(AUDIT)
    assert result.status == 2
    assert type(error).__name__ in result.err


def test_main_invalid_columns_keep_their_names_on_separate_lines(run_command):
    names = ["n_jobs", "y_true", "min_fairness"]
    cells = [*map(str, range(30)), "Exempt"]
    pd.DataFrame(dict.fromkeys(names, cells) | {"p": 0.5}).to_csv("bad.csv")
    lines = run_command(f"audit bad.csv --score p --columns {','.join(names)}").err.splitlines()
    assert [re.search(r"column ['\"](\w+)", line)[1] for line in lines] == names


@pytest.mark.parametrize("codes", ["-9,Exempt", "income=-9,Exempt"])
def test_main_missing_values_equal_empty_cells(run_command, loans, codes):
    income = loans["income"].where(loans.index % 3 == 0)
    missing_codes = pd.Series(np.resize(["Exempt", "-9"], len(loans)))
    coded = income.map("${:,.2f}".format, na_action="ignore").fillna(missing_codes)
    results = []
    for column, option in [(income, ""), (coded, f"--missing-values {codes}")]:
        loans.assign(income=column).to_csv("loans.csv", index=False)
        assert run_command(f"{FIT} {option}").status == 0
        scores = pd.read_csv(io.StringIO(run_command("predict loans.csv --model model.json").out))
        audits = f"{AUDIT} {option}", "audit loans.csv --model model.json"
        counts = [json.loads(run_command(f"{audit} --json").out)["fairness"] for audit in audits]
        results.append((scores["probability_1"].tolist(), counts))
    assert results[0] == results[1]


@pytest.mark.filterwarnings("ignore::lambdafair.exceptions.FairnessWarning")
def test_predict_reasons_match_python_for_rows_below_cutoff(run_command, loans):
    model = lf.CertifiedScorecardClassifier(cutoff=0.8, pos_label=1)
    model.fit(loans[COLUMNS], loans.repaid).save("model.json")
    codes = {"income": "R1", "years_employed": "R1"}
    Path("codes.json").write_text(json.dumps(codes))
    result = run_command(
        "predict loans.csv --model model.json --reasons 2 --reason-codes codes.json"
    )
    table = pd.read_csv(io.StringIO(result.out))
    is_adverse = table.probability_1 < 0.8
    assert (table.prediction == 0).equals(is_adverse)
    assert (is_adverse & (table.probability_1 > 0.5)).any()
    reasons = model.explain(loans[is_adverse]).reasons(n=2, reason_codes=codes)
    assert list(table)[-4:] == ["reason_code_1", "reason_1", "reason_code_2", "reason_2"]
    for rank, expected in reasons.groupby("rank"):
        assert table[f"reason_{rank}"].dropna().to_dict() == expected.text.to_dict()
        assert table[f"reason_code_{rank}"].dropna().to_dict() == expected.code.to_dict()
    result = run_command("predict loans.csv --model model.json --reasons --favourable 0")
    table = pd.read_csv(io.StringIO(result.out))
    assert list(table)[-4:] == [f"reason_{rank}" for rank in range(1, 5)]
    assert table.reason_1[is_adverse].isna().all()
    assert table.reason_1[~is_adverse].notna().any()


@pytest.mark.parametrize(
    ("arguments", "codes", "message"),
    [
        ("--reasons", "", "need --favourable"),
        ("--reasons 0 --favourable 1", "", "--reasons must"),
        ("--favourable 1", "", "only with --reasons"),
        ("--reasons --favourable yes", "", "--favourable is 'yes'"),
        ("--reasons --favourable 1", '{"incme": "R1"}', '"incme" in the reason codes'),
        ("--reasons --favourable 1", '{"income": 1, "income": 2}', "more than one code"),
        ("--reasons --favourable 1", "income,R1", "not valid JSON: Expecting value: line 1"),
        ("--reasons --favourable 1", "[1]", "must hold a JSON object"),
    ],
)
def test_predict_invalid_reason_options_exit_with_error(run_command, arguments, codes, message):
    run_command(FIT)
    if codes:
        Path("codes.json").write_text(codes)
        arguments += " --reason-codes codes.json"
    result = run_command(f"predict loans.csv --model model.json {arguments}")
    assert (result.status, result.out) == (2, "")
    assert message in result.err
