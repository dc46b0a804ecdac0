"""The example service, on loopback, against Python."""

import json
import shutil
import subprocess
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

import pytest

import lambdafair as lf
from support.golden import (
    GOLDEN_DIRECTORY,
    KINDS,
    TREES,
    compute_scores,
    get_fitted_model,
    make_rows,
)

ROOT = Path(__file__).resolve().parents[2]
ROWS = make_rows(100)
ROW = ROWS[0]


@pytest.fixture(scope="module")
def executable():
    manifest = ROOT / "examples" / "service" / "Cargo.toml"
    if not shutil.which("cargo") or not manifest.exists():
        pytest.skip("the service needs cargo and a checkout")
    command = ["cargo", "build", "--message-format=json-render-diagnostics", "--manifest-path"]
    built = subprocess.run([*command, manifest], stdout=subprocess.PIPE, check=True)
    executables = (json.loads(line).get("executable") for line in built.stdout.splitlines())
    return next(filter(None, executables))


@contextmanager
def run_service(executable, path):
    with subprocess.Popen([executable, path, "127.0.0.1:0"], stdout=subprocess.PIPE) as process:
        try:
            port = int(process.stdout.readline().rpartition(b":")[2])

            def send_request(path, body=None, content_type="application/json"):
                text = body if isinstance(body, bytes | None) else json.dumps(body)
                method, headers = "GET" if body is None else "POST", {"Content-Type": content_type}
                with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
                    connection.request(method, path, text, headers)
                    response = connection.getresponse()
                    return response.status, json.load(response)

            yield send_request
        finally:
            process.kill()


@pytest.fixture(scope="module")
def send_request(executable):
    with run_service(executable, GOLDEN_DIRECTORY / "fair_tree.json") as send_request:
        yield send_request


@pytest.mark.parametrize("kind", KINDS)
def test_service_scores_equal_python_bitwise(executable, kind, tmp_path):
    model = get_fitted_model(kind)
    model.save(tmp_path / "model.json")
    with run_service(executable, tmp_path / "model.json") as send_request:
        status, batch = send_request("/score-batch", ROWS)
        assert status == 200
        assert [response_body["probabilities"] for response_body in batch] == compute_scores(
            model, ROWS
        )
        assert [response_body["class"] for response_body in batch[:-1]] == model.predict(
            ROWS[:-1]
        ).tolist()
        schema = json.loads((tmp_path / "model.json").read_bytes())["schema"]
        (purpose,) = (column for column in schema if column["name"] == "purpose")
        unseen = [] if purpose.get("pooled") else ["purpose"]
        assert [response_body["unseen"] for response_body in batch[-2:]] == [[], unseen]
        assert [send_request("/score", row)[1] for row in ROWS[-5:]] == batch[-5:]

        status, response_body = send_request("/explain", {"row": ROW, "label": 1})
        assert status == (200 if kind in TREES else 422)
        if kind in TREES:
            expected = model.explain(ROW)
            effects = {entry["column"]: entry["effect"] for entry in response_body["contributions"]}
            assert effects == expected.contributions.iloc[0].to_dict()
            assert (response_body["base"], response_body["score"]) == (
                expected.base[0],
                expected.scores[0],
            )


@pytest.mark.filterwarnings("ignore::lambdafair.exceptions.UnseenLabelWarning")
@pytest.mark.parametrize("kind", TREES)
def test_service_reasons_equal_python_for_adverse_rows(executable, kind, tmp_path):
    model, codes = get_fitted_model(kind), {"income": "R1", "debt_ratio": "R1"}
    model.save(tmp_path / "model.json")
    request = {"favourable": 1, "max_count": 3, "reason_codes": codes}
    with run_service(executable, tmp_path / "model.json") as send_request:
        responses = [send_request("/reasons", {"row": row, **request})[1] for row in ROWS]
    reasons = model.explain(ROWS).reasons(1, 3, reason_codes=codes)
    reasons = reasons[model.predict(ROWS)[reasons.index] != 1].assign(row=lambda table: table.index)
    expected = reasons.rename(columns={"contribution": "effect"}).drop(columns=["rank", "value"])
    actual = [
        {**reason, "row": row} for row, body in enumerate(responses) for reason in body["reasons"]
    ]
    assert actual
    assert actual == expected.to_dict("records")


def test_service_numeric_categories_match_python(executable, tmp_path):
    labels = [3, 2.5, "true", 2**53 + 1, 2**63 + 1, "Self employed", None]
    model = lf.FairTreeClassifier(0, min_samples_leaf=1, similarity=lf.Similarity(categorical="x"))
    model.fit([{"x": label} for label in labels * 5], list(range(len(labels))) * 5)
    model.save(tmp_path / "model.json")
    values = [3.0, "3.00", 2.5, True, 2**53 + 1, 2**63 + 1, " self  EMPLOYED", ""]
    with run_service(executable, tmp_path / "model.json") as send_request:
        responses = send_request("/score-batch", [{"x": value} for value in values])[1]
    assert [response_body["class"] for response_body in responses] == [0, 0, 1, 2, 3, 4, 5, 6]
    assert [model.predict_one({"x": value}) for value in values] == [0, 0, 1, 2, 3, 4, 5, 6]


def test_service_model_endpoint_returns_schema(send_request):
    status, response_body = send_request("/model")
    assert (status, response_body["classes"], response_body["columns"][0]["name"]) == (
        200,
        [0, 1],
        "income",
    )


BAD_REQUESTS = {
    "truncated": ("/score", b'{"income": 1', 400, "EOF"),
    "invalid UTF-8": ("/score", b"\xff\xfe", 400, "JSON"),
    "NaN": ("/score", b'{"income": NaN}', 400, "income"),
    "overflow": ("/score", b'{"income": 1e999}', 400, "out of range"),
    "deep": ("/score", b'{"notes": ' + b"[" * 5000, 400, "recursion limit"),
    "repeated": ("/score", b'{"income": 1, "income": 2}', 422, "more than one column"),
    "list": ("/score", [ROW], 422, "an object"),
    "absent": ("/score", {}, 422, 'lacks "income"'),
    "comma": ("/score", {**ROW, "income": "1,200"}, 422, '"income" should hold numbers'),
    "boolean": ("/score", {**ROW, "income": True}, 422, '"income" should hold numbers'),
    "nested": ("/score", {**ROW, "housing": ["rent"]}, 422, '"housing" holds more than one'),
    "in a batch": ("/score-batch", [ROW, {}], 422, "row 1: "),
    "nested in a batch": ("/score-batch", [ROW, {"income": {}}], 422, "row 1: "),
    "oversized": ("/score-batch", b" " * (2 << 20) + b"[]", 413, "limit"),
    "no class": ("/explain", {"row": ROW, "label": "yes"}, 422, "the classes are [0,1]"),
    "no label": ("/explain", {"row": ROW}, 422, "label"),
    "no favourable class": ("/reasons", {"row": ROW}, 422, "favourable is required"),
    "misspelt feature": (
        "/reasons",
        {"row": ROW, "favourable": 1, "reason_codes": {"incme": "R1"}},
        422,
        '"incme" in the reason codes',
    ),
    "no endpoint": ("/predict", ROW, 404, "endpoint"),
}


@pytest.mark.parametrize("case", BAD_REQUESTS)
def test_service_invalid_request_returns_4xx_and_keeps_serving(send_request, case):
    path, body, status, message = BAD_REQUESTS[case]
    response_body = send_request(path, body)
    assert response_body[0] == status
    assert message in response_body[1]["error"]
    assert send_request("/score", {**ROW, "notes": {"any": ["thing"]}})[0] == 200


def test_service_non_json_content_type_returns_415(send_request):
    assert send_request("/score", ROW, "text/csv")[0] == 415


def test_service_corrupt_model_exits_at_startup(executable, tmp_path):
    path = tmp_path / "model.json"
    path.write_bytes((GOLDEN_DIRECTORY / "fair_tree.json").read_bytes()[:-100])
    completed = subprocess.run([executable, path, "127.0.0.1:0"], capture_output=True, timeout=30)
    assert completed.returncode == 1
    assert b"not a valid lambdafair model" in completed.stderr
