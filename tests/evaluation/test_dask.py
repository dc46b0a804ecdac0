"""Audits and predictions on Dask give the local result, also when a worker dies."""

import itertools
import os
import signal
from operator import methodcaller

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, WorkerPlugin
from sklearn.model_selection import FixedThresholdClassifier

import lambdafair as lf
from lambdafair._data.feature_arrays import FeatureArrays
from lambdafair._evaluation.audit.distributed import (
    column_tasks,
    dataframe_backend,
    spatial_partition,
)
from support import oracles

pytestmark = pytest.mark.filterwarnings("ignore::lambdafair.exceptions.FewSimilarPairsWarning")


@pytest.fixture(scope="module")
def client():
    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        LocalCluster(
            n_workers=2, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}, **settings
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def make_table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(3000, 2)).round(2), columns=["a", "b"])
    X = X.assign(
        job=np.sort(rng.choice(["Cook", "cook ", "pilot"], 3000)), sex=rng.choice(["f", "m"], 3000)
    )
    return X, rng.random(3000)


def assert_same(found, expected):
    assert found.to_dict(details=True, rows=True) == expected.to_dict(details=True, rows=True)
    assert found.similarity == expected.similarity
    assert found.per_person.equals(expected.per_person)


@pytest.mark.parametrize("seed", range(20))
def test_block_pairs_random_tables_match_oracle(seed):
    rng = np.random.default_rng(seed)
    X, scales, weights = oracles.make_random_table(rng, 400)
    scores = rng.random((400, 1)).round(seed % 3)
    local = lf.audit(X, scores, similarity=lf.Similarity(scales=scales, weights=weights))
    whole = spatial_partition.Block(local._backend.features, scores, np.arange(400))
    parts = spatial_partition.split_chunk(
        whole, spatial_partition.plan_splits(whole.features.take(slice(100)), 7)
    )
    near = spatial_partition.find_near_block_pairs([part.compute_bounding_box() for part in parts])
    distance = oracles.compute_pairwise_distances(X, scales, weights)
    violating = (distance < 1 - 1e-9) & (
        oracles.compute_score_distances(scores[:, 0]) > distance + 1e-9
    )
    for second, first in itertools.combinations(range(len(parts)), 2):
        between = np.ix_(parts[first].positions, parts[second].positions)
        expected = (distance[between] < 1 - 1e-9).sum(), violating[between].sum()
        found = spatial_partition.run_block_query(
            methodcaller("count", 0.0, "probability", 0), None, parts[first], parts[second]
        )
        assert (found[:2] if found and (first, second) in near else (0, 0)) == expected


def test_block_pairs_distant_blocks_are_pruned():
    similarity = lf.audit([[0], [0]], [0, 0], similarity=lf.Similarity(scales={0: 1})).similarity
    line = spatial_partition.Block(
        FeatureArrays(similarity, (np.arange(800) / 10,)), np.zeros((800, 1)), np.arange(800)
    )
    parts = spatial_partition.split_chunk(line, spatial_partition.plan_splits(line.features, 8))
    assert [len(part.features) for part in parts] == [100] * 8
    assert (
        len(
            spatial_partition.find_near_block_pairs([part.compute_bounding_box() for part in parts])
        )
        == 7
    )


@pytest.mark.parametrize("seed", range(4))
def test_audit_dask_table_gives_local_result(seed, monkeypatch):
    monkeypatch.setattr(dataframe_backend, "BLOCK_ROWS", 130)
    rng = np.random.default_rng(seed)
    X, _, weights = oracles.make_random_table(rng, 400)
    scores = rng.dirichlet(np.ones(3), 400) if seed % 2 else rng.integers(2, size=400)
    settings = (), lf.Similarity(weights=weights), 0.05
    found = lf.audit(dd.from_pandas(X, npartitions=3), scores, *settings)
    assert_same(found, lf.audit(X, scores, *settings))


def test_audit_any_score_source_with_empty_partitions_gives_local_result(make_table):
    X, scores = make_table
    model = lf.FairTreeClassifier(min_fairness=0, protected="sex").fit(X, scores > 0.5)
    table = dd.from_pandas(X, npartitions=4)
    table = table[table.job != "Cook"]
    local, lazy = table.compute(), model.predict_proba(table)
    assert lf.audit(table, model).to_dict() == lf.audit(local, model).to_dict()
    expected = lf.audit(local, model.predict_proba(local), "sex").to_dict()
    for X_given, given in [
        (table, lazy),
        (table, lazy[True].to_dask_array()),
        (table.assign(s=lazy[True]), "s"),
    ]:
        assert lf.audit(X_given, given, "sex").to_dict() == expected


def test_audit_dask_validation_uses_whole_column(make_table):
    X, scores = make_table
    table = dd.from_pandas(X.assign(score=scores), npartitions=3)
    for arguments, message in [
        ((table, table.score), "copy of the score"),
        ((table.reset_index(), "score"), "row number"),
        ((table, "score", "sx"), "nearest name"),
        ((table, scores[1:]), "shape"),
        ((table[table.a > 99], "score"), "no rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            lf.audit(*arguments)
    with pytest.raises(TypeError, match="Dask DataFrame"):
        lf.audit(da.zeros((5, 2)), np.zeros(5))
    with pytest.raises(TypeError, match="Client"):
        lf.audit(X, scores, client="localhost")


def test_audit_nondeterministic_partition_order_raises(make_table):
    X, scores = make_table
    column, *_ = column_tasks.split_partition([0], X, scores)
    *_, reordered = column_tasks.split_partition([0], X[::-1], scores[::-1])
    with pytest.raises(RuntimeError, match="came out differently"):
        column_tasks.build_block(None, 0, reordered, column)


def test_predict_dask_table_is_lazy_and_matches_local(make_table, client):
    X, scores = make_table
    model = lf.CertifiedTreeClassifier(protected="sex").fit(X, np.where(X.a > scores, "yes", "no"))
    table = dd.from_pandas(X, npartitions=3)
    expected, lazy = (
        (model.predict(X), model.predict_proba(X)),
        (model.predict(table), model.predict_proba(table)),
    )
    model.fit(X, scores > 0.5)
    decisions, probabilities = dask.compute(*lazy, scheduler=client)
    assert decisions.tolist() == expected[0].tolist()
    assert probabilities.equals(pd.DataFrame(expected[1], X.index, ["no", "yes"]))


def test_audit_in_memory_table_with_client_gives_local_result(make_table, client):
    X, scores = make_table
    assert_same(lf.audit(X, scores, "sex", client=client), lf.audit(X, scores, "sex"))


@pytest.mark.parametrize("is_lazy", [False, True])
def test_audit_killed_worker_gives_local_result(make_table, client, tmp_path, is_lazy):
    marker = tmp_path / "killed"

    class DieOnce(WorkerPlugin):
        """The first worker to start its third search of pairs kills itself."""

        started = 0

        def transition(self, key, start, finish, **_):
            self.started += finish == "executing" and str(key).startswith("run_block_query")
            if self.started == 3 and not marker.exists():
                marker.write_text(str(os.getpid()))
                os.kill(os.getpid(), signal.SIGKILL)

    X, scores = make_table
    client.wait_for_workers(2)
    before = set(client.run(os.getpid).values())
    client.register_plugin(DieOnce(), name="die")
    found = lf.audit(
        dd.from_pandas(X, npartitions=4) if is_lazy else X, scores, "sex", client=client
    )
    client.unregister_worker_plugin("die")
    assert int(marker.read_text()) in before - set(client.run(os.getpid).values())
    expected = lf.audit(X, scores, "sex")
    assert found.to_dict(rows=True) == expected.to_dict(rows=True)
    assert found.per_person.equals(expected.per_person)


def test_audit_permuted_scores_index_raises(make_table):
    X, scores = make_table
    table, shuffled = (
        dd.from_pandas(X, npartitions=3),
        pd.Series(scores).sample(frac=1, random_state=0),
    )
    for given in (shuffled, dd.from_pandas(shuffled, npartitions=3, sort=False)):
        with pytest.raises(ValueError, match="same index in different orders"):
            lf.audit(table, given, "sex")


def test_audit_projected_parquet_gives_local_result(make_table, tmp_path):
    X, scores = make_table
    dd.from_pandas(X.assign(score=scores), npartitions=8).to_parquet(tmp_path)
    table = dd.read_parquet(tmp_path)
    features = table[list(X.columns)]
    assert len(features.to_delayed()) != len(table.score.to_delayed())
    assert_same(lf.audit(features, table.score, "sex"), lf.audit(X, scores, "sex"))


def test_audit_invalid_features_raise_local_error(make_table):
    X, scores = make_table
    table = X.assign(title=np.where(X.sex == "m", "Mr", "Ms"), copy=scores).reset_index()
    errors = []
    for given in (table, dd.from_pandas(table, npartitions=3)):
        with pytest.raises(lf.exceptions.ColumnError) as error:
            lf.audit(given, scores, "sex")
        errors.append(error.value.issues)
    assert errors[0] == errors[1]
    assert [issue.column for issue in errors[0]] == ["index", "title", "copy"]


def test_audit_missing_values_give_local_result(make_table):
    X, scores = make_table
    table = X.assign(a=X.a.mask(X.b > 1, -99), sex=X.sex.mask(X.b < -1, "withheld"))
    similarity = lf.Similarity(missing_values={"a": [-99], "sex": ["withheld"]})
    found = lf.audit(dd.from_pandas(table, npartitions=3), scores, "sex", similarity)
    assert_same(found, lf.audit(table, scores, "sex", similarity))
    assert found.similarity.scales["a"] < 2


def test_audit_threshold_wrapper_gives_local_result(make_table):
    X, scores = make_table
    model = FixedThresholdClassifier(lf.CertifiedTreeClassifier(protected="sex"), threshold=0.8)
    model.fit(X, X.a > scores)
    found, expected = lf.audit(dd.from_pandas(X, npartitions=3), model), lf.audit(X, model)
    assert_same(found, expected)
    assert found.same_decision() == expected.same_decision() != expected.same_decision(0.5)
