import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pandas as pd
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.tree import DecisionTreeClassifier

from lambdafair import datasets
from lambdafair.datasets import _sources


@pytest.mark.parametrize(
    ("name", "shape", "positives", "favourable"),
    [
        ("adult", (48_842, 13), 11_687, 1),
        ("compas", (6_172, 8), 2_809, 0),
        ("german", (1_000, 20), 300, 0),
        ("crime", (1_994, 100), 993, 0),
    ],
)
def test_loader_public_data_has_expected_shape(request, name, shape, positives, favourable):
    data = request.getfixturevalue(name)
    assert (data.X.shape, data.y.sum(), data.favourable) == (shape, positives, favourable)
    assert set(data.y) == {0, 1}
    assert data.X.index.equals(data.y.index)
    assert set(data.protected) <= set(data.X)
    assert data.X.select_dtypes(exclude=["number", "category"]).empty


def test_load_adult_parses_missing_values_and_categories(adult):
    assert adult.X["workclass"].isna().sum() == 2_799
    assert list(adult.X["sex"].cat.categories) == ["Female", "Male"]


def test_loader_raw_keeps_all_columns(adult, compas, crime):
    assert datasets.load_adult(subset="train", raw=True).X.shape == (32_561, 14)
    assert datasets.load_crime(raw=True).X.shape == (1_994, 127)
    violent = datasets.load_compas(violent=True, raw=True).X
    assert violent.shape == (4_743, 50)
    assert not any(name.startswith("two_year_recid") for name in violent)


def test_make_loans_is_seeded_and_learnable():
    loans = datasets.make_loans()
    assert loans.X.equals(datasets.make_loans().X)
    assert not loans.X.equals(datasets.make_loans(random_state=1).X)
    assert list(loans.X.columns[loans.X.isna().any()]) == ["years_employed", "housing"]
    assert ((loans.X["district"] == "south") == (loans.X["ethnicity"] == "minority")).mean() > 0.85
    tree = DecisionTreeClassifier(max_depth=5, min_samples_leaf=40, random_state=0)
    auc = cross_val_score(tree, pd.get_dummies(loans.X), loans.y, scoring="roc_auc").mean()
    assert 0.77 < auc < 0.85


def test_make_mortgages_is_seeded_with_rare_defaults_and_a_disparity():
    mortgages = datasets.make_mortgages()
    assert mortgages.X.equals(datasets.make_mortgages().X)
    assert not mortgages.X.equals(datasets.make_mortgages(random_state=1).X)
    assert 0.04 < (mortgages.y != mortgages.favourable).mean() < 0.06
    default_rates = mortgages.y.groupby(mortgages.X["ethnicity"]).mean()
    assert default_rates["minority"] > 1.5 * default_rates["majority"]


GERMAN_LIKE = b"1 " * 20 + b"2\n"


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A loopback server that replaces the host of german.data, and an empty cache."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.n_requests += 1
            self.send_response(self.server.status)
            self.send_header(
                "Content-Length", str(len(self.server.body) + self.server.truncated_bytes)
            )
            self.end_headers()
            self.wfile.write(self.server.body)

        def log_message(self, *args):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.body, server.status, server.truncated_bytes = GERMAN_LIKE * 1000, 200, 0
        server.n_requests = 0
        url = f"http://127.0.0.1:{server.server_port}/german.data"
        monkeypatch.setattr(_sources, "GERMAN", replace(_sources.GERMAN, url=url))
        monkeypatch.delenv("LAMBDAFAIR_DATA", raising=False)
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


def test_loader_second_call_reads_cache(server, tmp_path):
    assert datasets.load_german().X.equals(datasets.load_german().X)
    assert server.n_requests == 1
    assert (tmp_path / "lambdafair" / "german.data").read_bytes() == server.body


@pytest.mark.parametrize(
    ("attribute", "value", "cause"),
    [
        ("status", 404, "404"),
        ("truncated_bytes", 10, "IncompleteRead"),
        ("body", GERMAN_LIKE * 999, r"\(999, 21\)"),
        ("body", GERMAN_LIKE * 999 + GERMAN_LIKE[:10], "has missing values"),
        ("body", b"x " * 21 + b"\n" + GERMAN_LIKE * 999, "'duration' does not hold numbers"),
        ("body", b"<html>Sign in to this network</html>", "rows and columns"),
    ],
    ids=["absent", "truncated", "short", "half a row", "text", "web page"],
)
def test_loader_invalid_download_is_not_cached(server, tmp_path, attribute, value, cause):
    setattr(server, attribute, value)
    with pytest.raises(OSError, match=cause) as caught:
        datasets.load_german()
    assert str(tmp_path / "lambdafair" / "german.data") in str(caught.value)
    assert list(tmp_path.iterdir()) == []


def test_loader_data_directory_disables_download(server, tmp_path, monkeypatch):
    monkeypatch.setenv("LAMBDAFAIR_DATA", str(tmp_path))
    with pytest.raises(FileNotFoundError, match=r"Download http.*german\.data and save it as"):
        datasets.load_german()
    (tmp_path / "german.data").write_bytes(GERMAN_LIKE)
    with pytest.raises(ValueError, match="is not the expected file"):
        datasets.load_german()
    assert server.n_requests == 0
