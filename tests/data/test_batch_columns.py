"""Columns that are scored in place, against the scorer of single rows."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import lambdafair as lf
from lambdafair._data.columns import as_vector, factorize
from lambdafair.exceptions import ColumnError, UnseenLabelWarning

# Around the length of a cached key, with common prefixes, and with NUL bytes.
WORDS = ["", "a", "a\0", "é" * 9, *("x" * length for length in range(29, 35)), None]
WORDS += [f"{'w' * 28}{number}" for number in range(1500)]
CONVERTERS = {
    "str": lambda words: pd.Series(words, dtype="str"),
    "python_string": lambda words: pd.Series(words, dtype="string[python]"),
    "arrow_dtype": lambda words: pd.Series(words, dtype=pd.ArrowDtype(pa.string())),
    "object": lambda words: pd.Series(words, dtype=object),
    "strided": lambda words: np.array(words, dtype=object).repeat(2)[::2],
    "sliced_arrow": lambda words: pa.chunked_array([["z", None, "z", *words[:9]], words[9:]])[3:],
    "arrow_dictionary": lambda words: pa.chunked_array(
        [pa.array(part, pa.string()).dictionary_encode() for part in (words[:9], words[9:])]
    ),
    "polars": lambda words: pl.Series(words, dtype=pl.String),
    "polars_categorical": lambda words: pl.Series(words, dtype=pl.Categorical),
    "polars_enum": lambda words: pl.Series(words, dtype=pl.Enum(sorted(set(WORDS) - {None}))),
}


@pytest.mark.parametrize("converter", CONVERTERS)
def test_factorize_text_round_trips(converter):
    rng = np.random.default_rng(0)
    words = [WORDS[index] for index in rng.integers(rng.choice([11, len(WORDS)], 5000))]
    indices, distinct = factorize("word", as_vector("word", CONVERTERS[converter](words)))
    assert [None if index < 0 else distinct[index] for index in indices] == words
    assert len(set(distinct)) == len(distinct)


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "rate": np.where(rng.random(5000) < 0.1, np.nan, rng.normal(size=5000)),
            "debt": rng.choice([-(2**31) - 1, -3, 0, 2**31, 2**40], 5000),
            "age": rng.integers(18, 70, 5000),
            "job": pd.Categorical(rng.choice(np.array(["cook", "clerk", "vet", None]), 5000)),
            "town": pd.Categorical([f"t{code}" for code in rng.integers(200, size=5000)]),
        }
    )
    return X, rng.integers(2, size=5000) + 2 * (X.age > 44) + (X.age > 44) * (
        rng.random(5000) < 0.1
    )


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("max_depth", [1, 6, 14])
def test_predict_proba_large_batch_equals_single_rows(table, max_depth, class_count):
    X, y = table
    model = lf.FairTreeClassifier(0, max_depth=max_depth, min_samples_leaf=2)
    model.fit(X, y * class_count // 5)
    expected = [list(model.predict_proba_one(row).values()) for row in X.to_dict("records")]
    for batch in X, X.astype({"job": "str", "town": object}), pl.from_pandas(X), pa.table(X):
        assert model.predict_proba(batch).tolist() == expected
    assert model.predict_proba(X[::-2]).tolist() == expected[::-2]


def test_predict_proba_unseen_category_counts_its_rows(table):
    X, _ = table
    model = lf.FairTreeClassifier(0).fit(X, X.job == "cook")
    jobs = pd.Categorical(
        ["pilot", "Pilot ", "COOK", "n/a"], ["pilot", "Pilot ", "COOK", "n/a", "x"]
    )
    with pytest.warns(UnseenLabelWarning, match="'job' in 2 of") as caught:
        assert model.predict_proba(X[:4].assign(job=jobs))[2, 1] == 1
    assert caught[0].filename == __file__


def test_predict_proba_infinity_in_unread_column_raises(table):
    X, _ = table
    model = lf.FairTreeClassifier(0).fit(X, X.job == "cook")
    with pytest.raises(ColumnError, match="'rate' holds infinity"):
        model.predict_proba(X.assign(rate=np.inf))


OUT_OF_MEMORY_SCRIPT = """
import resource
import numpy as np
import lambdafair as lf

X = np.random.default_rng(0).normal(size=(200, 2))
model = lf.FairTreeClassifier(0, n_jobs=1).fit(X, X[:, 0] > 0)
scorecard = lf.CertifiedScorecardClassifier(n_jobs=1).fit(X, X[:, 0] > 0)
rows = np.broadcast_to(X[0], (500_000_000, 2))
with open("/proc/self/statm") as file:
    limit = int(file.read().split()[0]) * resource.getpagesize() + 2**28
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
for call in model.predict_proba, model.apply, model.explain, scorecard.predict_proba:
    try:
        call(rows)
    except MemoryError:
        print("MemoryError")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS and /proc")
def test_output_too_large_raises_memory_error():
    command = [sys.executable, "-c", OUT_OF_MEMORY_SCRIPT]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.stdout.split() == ["MemoryError"] * 4, result.stderr
