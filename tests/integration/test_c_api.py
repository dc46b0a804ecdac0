"""The C and Java examples, built against the C library and compared with Python."""

import json
import os
import re
import shutil
import subprocess
import warnings
from pathlib import Path

import numpy as np
import pytest

import lambdafair as lf
from support.golden import KINDS, LOANS, get_fitted_model, make_rows
from support.tools import skip_or_fail

ROOT = Path(__file__).resolve().parents[2]
MIN_JAVA_VERSION = 22
REASON_CODES = {"income": "R1", "debt_ratio": "R1", "housing": "R2"}
SIMILARITY = lf.Similarity(strictness=5, missing_values={"years_employed": [-7, "Exempt"]})
FACTORIES = {
    "scorecard with a cutoff": lambda: lf.CertifiedScorecardClassifier(
        similarity=SIMILARITY, cutoff={0: 0.2}, pos_label=1
    ),
    "scorecard with favourable class 0": lambda: lf.CertifiedScorecardClassifier(
        similarity=SIMILARITY, link="logistic", pos_label=0
    ),
    "forest with three classes": lambda: lf.CertifiedForestClassifier(similarity=SIMILARITY),
}


def find_program(name, path=None):
    return shutil.which(name, path=path) or skip_or_fail(f"{name} is not installed")


@pytest.fixture(scope="module")
def library_directory():
    command = [find_program("cargo"), "build", "--locked", "-p", "lambdafair-capi"]
    output = subprocess.check_output([*command, "--message-format=json"], cwd=ROOT)
    names = [name for line in output.splitlines() for name in json.loads(line).get("filenames", [])]
    return next(Path(name).parent for name in names if name.endswith("liblambdafair.a"))


@pytest.fixture(scope="module")
def c_command(library_directory, tmp_path_factory):
    executable = tmp_path_factory.mktemp("c") / "score"
    command = [find_program("cc"), "-std=c11", "-Wall", "-Wextra", "-Werror", "-pedantic"]
    command += ["-I", ROOT / "rust/capi/include", ROOT / "examples/c/score.c"]
    command += [library_directory / "liblambdafair.a", "-lm", "-lpthread", "-ldl"]
    subprocess.run([*command, "-o", executable], check=True)
    return [executable]


@pytest.fixture(scope="module")
def java_command(library_directory, tmp_path_factory):
    java_home = os.environ.get("JAVA_HOME")
    compiler = find_program("javac", java_home and Path(java_home, "bin"))
    version = subprocess.run([compiler, "-version"], capture_output=True, text=True).stdout
    if not (match := re.search(r"\d+", version)) or int(match[0]) < MIN_JAVA_VERSION:
        skip_or_fail(f"the Java example needs JDK {MIN_JAVA_VERSION} or later; set JAVA_HOME")
    directory, sources = tmp_path_factory.mktemp("java"), (ROOT / "examples/java").glob("*.java")
    command = [compiler, "-Xlint:all,-restricted", "-Werror", "-d", directory, *sources]
    subprocess.run(command, check=True)
    options = ["--enable-native-access=ALL-UNNAMED", f"-Djava.library.path={library_directory}"]
    return [Path(compiler).with_name("java"), *options, "-cp", directory, "Score"]


def collect_breakpoints(node, column=None):
    """Every `(column index, number)` at which a saved predictor jumps or bends."""
    if isinstance(node, list):
        return [point for child in node for point in collect_breakpoints(child, column)]
    if not isinstance(node, dict):
        return []
    column = node.get("column", column)
    numbers = [*node.get("knots", []), *([node["at"]] if "at" in node else [])]
    points = [(column, number) for number in numbers if abs(number) < 1e300]
    if "gates" in node:
        for split, gate in zip(node["tree"], node["gates"], strict=True):
            points += [(split["column"], end) for end in (gate or {}).get("ramp", {}).values()]
    return points + collect_breakpoints(list(node.values()), column)


def make_edge_rows(model_path):
    """Rows with missing values, declared codes, unseen categories, and values on breakpoints."""
    saved, rows = json.loads(model_path.read_bytes()), make_rows(60)
    if "Exempt" in json.dumps(saved["schema"]):
        rows += [{**rows[0], "years_employed": code} for code in (-7, "Exempt")]
    for index, (column, number) in enumerate(collect_breakpoints(saved["predictor"])[:200]):
        for value in (number, np.nextafter(number, np.inf).item()):
            rows.append({**rows[index % 50], saved["schema"][column]["name"]: value})
    return rows


def compute_expected_lines(model, rows):
    """Per row: the decision, the probabilities, and the reasons."""
    decisions = model.predict(rows).tolist()
    favourable = model.classes_[-1] if model.pos_label is None else model.pos_label
    texts = [[] for _ in rows]
    if hasattr(model, "explain"):
        reasons = model.explain(rows, favourable).reasons(favourable, reason_codes=REASON_CODES)
        for index, code, text in reasons[["code", "text"]].itertuples():
            if decisions[index] != favourable:
                texts[index].append(f"{code}: {text}")
        assert any(texts)
    return list(zip(map(str, decisions), model.predict_proba(rows).tolist(), texts, strict=True))


def write_case(kind, directory):
    """The examples' arguments, and the lines that they must print."""
    with warnings.catch_warnings(action="ignore"):
        if kind in KINDS:
            model = get_fitted_model(kind)
        else:
            y = LOANS.y
            if "three" in kind:
                y = np.where(LOANS.X.credit_score > 720, "prime", np.where(y, "fair", "bad"))
            model = FACTORIES[kind]().set_params(protected=LOANS.protected).fit(LOANS.X, y)
        model.save(directory / "model.json")
        rows = make_edge_rows(directory / "model.json")
        expected = compute_expected_lines(model, rows)
    lines = [rows[0], *(["" if v is None else str(v) for v in row.values()] for row in rows)]
    (directory / "rows.tsv").write_text("".join("\t".join(line) + "\n" for line in lines))
    return [directory / "model.json", directory / "rows.tsv"], expected


@pytest.fixture(scope="module", params=[*KINDS, *FACTORIES])
def case(request, tmp_path_factory):
    return write_case(request.param, tmp_path_factory.mktemp("case"))


def run_example(command, case):
    arguments, expected = case
    pairs = [f"{feature}={code}" for feature, code in REASON_CODES.items()]
    output = subprocess.check_output([*command, *arguments, *pairs], text=True)
    end = 1 + len(expected[0][1])
    lines = [line.split("\t") for line in output.splitlines()]
    return [(cells[0], [float(cell) for cell in cells[1:end]], cells[end:]) for cells in lines]


@pytest.mark.parametrize("language", ["c", "java"])
def test_example_output_equals_python_bitwise(request, language, case):
    assert run_example(request.getfixturevalue(f"{language}_command"), case) == case[1]


def test_c_example_under_valgrind_has_no_leak_or_memory_error(c_command, tmp_path):
    checker = [find_program("valgrind"), "-q", "--leak-check=full", "--error-exitcode=9"]
    case = write_case("certified_forest", tmp_path)
    assert run_example([*checker, *c_command], case) == case[1]


@pytest.mark.parametrize("language", ["c", "java"])
def test_example_time_option_prints_four_timings(request, language, tmp_path):
    command = [*request.getfixturevalue(f"{language}_command"), *write_case("fcart", tmp_path)[0]]
    output = subprocess.check_output([*command, "--time"], text=True)
    timings = dict(line.split("\t") for line in output.splitlines())
    assert list(timings) == ["named_row", "named_batch", "encoded_row", "encoded_batch"]
    assert float(timings["named_row"]) > 0


@pytest.mark.parametrize("language", ["c", "java"])
def test_example_corrupt_model_prints_library_error(request, language, tmp_path):
    arguments, _ = write_case("fair_tree", tmp_path)
    arguments[0].write_bytes(arguments[0].read_bytes()[:-100])
    command = [*request.getfixturevalue(f"{language}_command"), *arguments]
    completed = subprocess.run(command, capture_output=True, text=True)
    assert completed.returncode == 1
    assert "not a valid lambdafair model" in completed.stderr
