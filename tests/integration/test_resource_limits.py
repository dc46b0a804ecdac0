"""Full disks, and inputs that exceed the size limits."""

import contextlib
import gc
import os
import sys

import numpy as np
import pandas as pd
import pytest

import lambdafair as lf
from lambdafair._cli import main

resource = pytest.importorskip("resource")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's resource limits")


@contextlib.contextmanager
def resource_limit(kind, limit):
    before = resource.getrlimit(kind)
    resource.setrlimit(kind, (limit, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(kind, before)


@pytest.fixture(scope="module")
def loans():
    return lf.datasets.make_loans(2000)


@pytest.fixture(scope="module")
def model(loans):
    return lf.FairTreeClassifier(protected=loans.protected).fit(loans.X, loans.y)


@pytest.mark.parametrize("kind", ["save", "to_onnx", "report"])
def test_write_full_disk_preserves_existing_file(loans, model, tmp_path, kind):
    write = lf.report(loans.X, model).save if kind == "report" else getattr(model, kind)
    (tmp_path / "out").write_text("old")
    with resource_limit(resource.RLIMIT_FSIZE, 300), pytest.raises(OSError, match="too large"):
        write(tmp_path / "out")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out": "old"}


# XlsxWriter leaves its temporary files for the garbage collector to close.
@pytest.mark.filterwarnings(
    "ignore::pytest.PytestUnraisableExceptionWarning", "ignore::ResourceWarning"
)
@pytest.mark.parametrize("output", ["out.csv", "out.parquet", "out.xlsx", "out.json"])
def test_cli_full_disk_prints_one_error_line(loans, model, tmp_path, capsys, output):
    with contextlib.chdir(tmp_path):
        loans.X.assign(y=loans.y).to_csv("in.csv", index=False)
        model.save("model.json")
        (tmp_path / output).write_text("old")
        fit, predict = "fit --target y --columns income", "predict --model model.json"
        with resource_limit(resource.RLIMIT_FSIZE, 300):
            status = main([*(fit if "json" in output else predict).split(), "in.csv", "-o", output])
    gc.collect()
    assert (status, (tmp_path / output).read_text()) == (2, "old")
    assert len(capsys.readouterr().err.splitlines()) == 1
    assert sorted(os.listdir(tmp_path)) == ["in.csv", "model.json", output]


def broadcast_zeros(*shape):
    return np.broadcast_to(0.0, shape)


def make_unconstrained_tree(**params):
    return lf.FairTreeClassifier(0, n_jobs=2, **params)


def fit_too_many_categories(_):
    X = pd.DataFrame({"code": np.arange(1_000_001)})
    make_unconstrained_tree(similarity=lf.Similarity(categorical="code")).fit(X, X.code % 2)


def fit_too_many_leaves(_):
    X = pd.DataFrame({"a": np.arange(1002**2) // 1002, "b": np.arange(1002**2) % 1002})
    tree = make_unconstrained_tree(
        similarity=lf.Similarity(categorical=["a", "b"]), min_samples_leaf=1
    )
    tree.set_params(categorical_split="multiway").fit(X, (X.a + X.b) % 2)


def load_oversized_file(directory):
    with (directory / "model.json").open("wb") as file:
        file.truncate(8 << 30)
    lf.load(directory / "model.json")


OVERSIZED_INPUTS = {
    "rows": (
        lambda _: make_unconstrained_tree().fit(
            broadcast_zeros(2 * 10**9, 3), broadcast_zeros(2 * 10**9)
        ),
        "limit is 1,000,000,000",
    ),
    "audited rows": (
        lambda _: lf.audit(broadcast_zeros(2 * 10**9, 3), broadcast_zeros(2 * 10**9)),
        "limit",
    ),
    "columns": (
        lambda _: make_unconstrained_tree().fit(broadcast_zeros(9, 10**9), broadcast_zeros(9)),
        "limit is 100,000",
    ),
    "categories": (fit_too_many_categories, "limit is 1000000"),
    "classes": (
        lambda _: make_unconstrained_tree().fit(broadcast_zeros(50_000, 1), np.arange(50_000)),
        "limit is 1000",
    ),
    "leaves": (fit_too_many_leaves, "limit is 1000000 leaves"),
    "file": (load_oversized_file, "512 MiB"),
}


@pytest.mark.parametrize(("call", "message"), OVERSIZED_INPUTS.values(), ids=OVERSIZED_INPUTS)
def test_oversized_input_under_memory_limit_raises_value_error(call, message, tmp_path):
    with open("/proc/self/statm") as sizes:
        in_use = int(sizes.read().split()[0]) * resource.getpagesize()
    with (
        resource_limit(resource.RLIMIT_AS, in_use + (1536 << 20)),
        pytest.raises(ValueError, match=message),
    ):
        call(tmp_path)
