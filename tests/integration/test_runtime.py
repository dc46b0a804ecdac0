"""Threads, forks, Ctrl-C and progress."""

import _thread
import multiprocessing
import subprocess
import sys
import threading
import tomllib
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import lambdafair as lf
from lambdafair import _core
from lambdafair._utils import execution


@pytest.fixture(scope="module")
def loans():
    return lf.datasets.make_loans(20_000)


@pytest.fixture(scope="module")
def dense_dataset():
    """So many similar pairs that no pair search finishes within a test."""
    rng = np.random.default_rng(0)
    return rng.random((400_000, 10)), rng.random(400_000)


def fit_and_score(loans):
    model = lf.FairTreeClassifier(protected=loans.protected, n_jobs=2)
    return model.fit(loans.X, loans.y).predict_proba(loans.X)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_fit_in_forked_child_after_threaded_fit_matches(loans):
    expected = fit_and_score(loans)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert np.array_equal(pool.apply_async(fit_and_score, [loans]).get(120), expected)


def test_predict_proba_concurrent_calls_match(loans):
    model = lf.CertifiedTreeClassifier(protected=loans.protected).fit(loans.X, loans.y)
    expected, sizes = model.predict_proba(loans.X), [1, 50, 20_000] * 8
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(lambda size: model.predict_proba(loans.X[:size]), sizes)
        assert all(np.array_equal(scores, expected[: len(scores)]) for scores in results)


WIDE = lf.Similarity(scales=dict.fromkeys(range(10), 3))
LONG_CALLS = {
    "fair tree": lambda X, s: lf.FairTreeClassifier(similarity=WIDE).fit(X, s > 0.5),
    "forest": lambda X, s: lf.CertifiedForestClassifier(n_estimators=10_000).fit(X, s > 0.5),
    "audit": lambda X, s: lf.audit(X, s, similarity=WIDE),
    "repair": lambda X, s: lf.repair(X, s, similarity=WIDE),
}


@pytest.mark.parametrize("call", LONG_CALLS.values(), ids=LONG_CALLS)
def test_long_call_sigint_raises_keyboard_interrupt(dense_dataset, call, monkeypatch):
    """The interrupt comes from another thread, which can only run if the GIL was released."""
    started, polls = threading.Event(), []

    def show(_, stage, done, total):
        polls.append(stage)
        if len(polls) == 8:
            started.set()

    monkeypatch.setattr(execution._Progress, "show", show)
    threading.Thread(
        target=lambda: started.wait() and _thread.interrupt_main(), daemon=True
    ).start()
    with pytest.raises(KeyboardInterrupt):
        call(*dense_dataset)


@pytest.mark.parametrize(
    ("verbose", "is_terminal", "expected"),
    [(None, False, False), (None, True, True), (True, False, True), (False, True, False)],
)
def test_progress_after_delay_needs_terminal_or_verbose(
    dense_dataset, capsys, monkeypatch, verbose, is_terminal, expected
):
    # Each reading of this clock advances it by an hour, so the progress delay has always elapsed.
    monkeypatch.setattr(execution, "time", SimpleNamespace(monotonic=count(step=3600).__next__))
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    X, scores = dense_dataset
    lf.FairTreeClassifier(0, n_jobs=1, verbose=verbose).fit(X, scores > 0.5)
    output = capsys.readouterr().err
    assert "growing" in output if expected else output == ""


def test_probe_verbose_shows_progress(loans, capsys):
    model = lf.FairTreeClassifier(0).fit(loans.X, loans.y)
    lf.probe(model, loans.X, max_rows=5)
    assert capsys.readouterr().err == ""
    lf.probe(model, loans.X, max_rows=5, verbose=True)
    assert "probing" in capsys.readouterr().err


def test_resolve_n_threads_default_is_all_cores_or_omp_num_threads(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert execution.resolve_n_threads(None) == execution.resolve_n_threads(-1) == _core.n_cores()
    monkeypatch.setenv("OMP_NUM_THREADS", "3,2")
    assert (execution.resolve_n_threads(None), execution.resolve_n_threads(5)) == (3, 5)


def test_import_loads_no_heavy_dependency():
    code = "import sys, lambdafair; print({'pandas', 'sklearn', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_public_names_resolve():
    assert all(getattr(lf, name) for name in lf.__all__)


def test_version_equals_cargo_workspace_version():
    manifest = tomllib.loads((Path(__file__).parents[2] / "Cargo.toml").read_text("utf-8"))
    assert lf.__version__ == manifest["workspace"]["package"]["version"]


def test_lower_layers_import_without_sklearn():
    code = """
import importlib, pkgutil, sys
for name in "_utils _data _stats datasets _model _io _onnx metrics plots".split():
    package = importlib.import_module(f"lambdafair.{name}")
    for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)
sys.exit("sklearn" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
