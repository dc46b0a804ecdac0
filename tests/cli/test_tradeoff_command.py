import io
import json

import pandas as pd
import pytest

import lambdafair as lf
from lambdafair._cli.entry_point import main

LOANS = lf.datasets.make_loans(1200)
X = LOANS.X[["income", "credit_score", "sex"]]
POINTS = X["credit_score"].fillna(600)
OPTIONS = [
    "--target",
    "repaid",
    "--columns",
    "income,credit_score",
    "--protected",
    "sex",
    "--kind",
    "certified-scorecard",
    "--favourable",
    "1",
    "--selection-rate",
    "0.7",
    "--strictness",
    "1,5",
    "--min-p-rule",
    "none,0.9",
    "--incumbent",
    "old",
]


@pytest.fixture
def run_tradeoff(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X.assign(repaid=LOANS.y, old=POINTS).to_csv("loans.csv", index=False)
    return lambda *options: (
        main(["tradeoff", "loans.csv", *OPTIONS, *options]),
        capsys.readouterr(),
    )


def test_tradeoff_command_outputs_equal_python(run_tradeoff, tmp_path):
    model = lf.CertifiedScorecardClassifier("sex", selection_rate=0.7, pos_label=1)
    expected = lf.tradeoff(
        model, X, LOANS.y, strictness=[1, 5], min_p_rule=[None, 0.9], incumbent=POINTS
    )
    status, output = run_tradeoff("--plot", "plot.svg", "-o", "table.parquet")
    assert (status, output.out) == (0, f"{expected}\n")
    assert "Pareto front" in (tmp_path / "plot.svg").read_text()
    assert json.loads(run_tradeoff("--json")[1].out) == expected.to_dict()
    for table in [
        pd.read_csv(io.StringIO(run_tradeoff("--csv")[1].out)),
        pd.read_parquet("table.parquet"),
    ]:
        pd.testing.assert_frame_equal(table, expected.table)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--plot", "plot.txt"], "name a .png, .svg or .pdf file"),
        (["-o", "loans.csv"], "would replace the input"),
        (["--incumbent", "income"], "cannot also be in --columns"),
        (["--kind", "certified-tree"], "--min-p-rule needs a certified forest or scorecard"),
        (["--strictness", "0"], "--strictness must be a number"),
        (["--test-fraction", "1"], "--test-fraction must be a number"),
    ],
)
def test_tradeoff_command_invalid_option_exits_with_2(run_tradeoff, options, message):
    status, output = run_tradeoff(*options)
    assert status == 2
    assert message in output.err
