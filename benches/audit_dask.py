"""`audit` on two one-thread Dask workers beside two local threads.

The target, at most 1.5 times the local time, is for a job of 30 seconds or more: pass --full.
"""

import sys
import time
from collections.abc import Callable

import dask.dataframe as dd
import pandas as pd
from distributed import Client, LocalCluster, get_task_stream

import lambdafair as lf
from harness import format_duration, print_row, print_table
from lambdafair._evaluation.audit.distributed.spatial_partition import run_block_query
from tables import make_gaussian_scores

N_PARTITIONS = 16


def make_partition(index: int, n_rows: int) -> pd.DataFrame:
    X, scores = make_gaussian_scores(n_rows // N_PARTITIONS, 6, seed=index)
    return X.assign(score=scores)


def time_audit(call: Callable[[], lf.Audit]) -> tuple[float, dict[str, object]]:
    start = time.perf_counter()
    actual = call().to_dict()
    return time.perf_counter() - start, actual


def time_distributed_audit(
    call: Callable[[], lf.Audit],
) -> tuple[float, dict[str, object], list[float]]:
    """Also the time of each task that searched pairs."""
    with get_task_stream() as stream:
        elapsed, actual = time_audit(call)
    queries = [task for task in stream.data if run_block_query.__name__ in task["key"]]
    spans = [span for task in queries for span in task["startstops"]]
    return elapsed, actual, [s["stop"] - s["start"] for s in spans if s["action"] == "compute"]


def compare(n_rows: int) -> None:
    lazy = dd.from_map(make_partition, range(N_PARTITIONS), n_rows=n_rows)
    table = lazy.compute()
    local, expected = time_audit(lambda: lf.audit(table, "score", n_jobs=2, verbose=False))
    print(f"{n_rows:,} x 6 Gaussian, {expected['n_similar_pairs']:,} similar pairs")
    header = ["input", "Dask", "2 local threads", "ratio", "block tasks", "mean task", "longest"]
    print_table(header)
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        # Warm up, so that the workers' imports are not timed.
        lf.audit(dd.from_map(make_partition, range(4), n_rows=100_000), "score")
        for name, call in {
            "Dask DataFrame": lambda: lf.audit(lazy, "score"),
            "pandas, with client=": lambda: lf.audit(table, "score", client=client),
        }.items():
            elapsed, actual, tasks = time_distributed_audit(call)
            assert actual == expected, "the results differ"
            costs = map(format_duration, [sum(tasks) / len(tasks), max(tasks)])
            ratio = f"{elapsed / local:.2f}x"
            print_row(
                name, format_duration(elapsed), format_duration(local), ratio, len(tasks), *costs
            )


if __name__ == "__main__":
    compare(6_400_000 if "--full" in sys.argv else 1_000_000)
