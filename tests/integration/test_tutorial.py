"""The tutorial's commands give the results of its Python code."""

import json
import re
import shlex
from pathlib import Path
from string import Template

import numpy as np
import pandas as pd

import lambdafair as lf
from lambdafair._cli.entry_point import main

PAGE = (Path(__file__).resolve().parents[2] / "docs" / "tutorial.md").read_text("utf-8")


def extract_blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)


def parse_commands(script):
    variables = dict(re.findall(r'^(\w+)="([^"]*)"', script, re.MULTILINE))
    lines = re.findall(r"^lambdafair (.*)", script, re.MULTILINE)
    return [shlex.split(Template(line).substitute(variables), comments=True) for line in lines]


def test_tutorial_commands_equal_python(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(extract_blocks("python")), names)
    X, X_new, model, incumbent = (names[name] for name in ("X", "X_new", "model", "incumbent"))
    scores = incumbent.predict_proba(X[names["features"]])[:, 1]
    X.assign(default=names["y"], score=scores).to_csv("past.csv", index=False)
    X_new.assign(default=names["y_new"]).to_csv("new.csv", index=False)
    incumbent.booster_.save_model("incumbent.txt")
    Path("codes.json").write_text(json.dumps(names["codes"]))
    capsys.readouterr()

    statuses, outputs = {}, {}
    for arguments in parse_commands(extract_blocks("sh")[-1]):
        statuses[arguments[0]] = main(arguments)
        outputs[arguments[0]] = capsys.readouterr().out
    assert statuses == {"probe": 1, "tradeoff": 0, "fit": 0, "predict": 0, "audit": 0, "export": 0}
    assert f"{names['cliffs'].n_violations:,} of {len(X):,} rows" in outputs["probe"]
    assert outputs["tradeoff"].partition("* Pareto")[0] == str(names["result"]).split("* Pareto")[0]
    np.testing.assert_array_equal(
        lf.load("scorecard.json").predict_proba(X_new), model.predict_proba(X_new)
    )
    assert Path("score.sql").read_text().strip() == model.to_sql("new", dialect="sqlite")
    impact_ratio = names["report"].groups["ethnicity"]["impact_ratio"].min()
    printed_percent = re.search(r"\n  minority .* ([\d.]+)% \(", outputs["audit"])[1]
    assert abs(float(printed_percent) - 100 * impact_ratio) < 0.1

    decisions = pd.read_csv("decisions.csv").set_axis(X_new.index)
    np.testing.assert_array_equal(decisions["prediction"], model.predict(X_new))
    first_reasons = names["reasons"].query("rank == 1")
    assert decisions["reason_1"].dropna().to_dict() == first_reasons["text"].to_dict()
    assert decisions["reason_code_1"].dropna().to_dict() == first_reasons["code"].to_dict()
