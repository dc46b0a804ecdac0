import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import lambdafair as lf
from lambdafair._cli import main
from support import exports, golden
from support.exports import fit_model, make_dataset

pytestmark = pytest.mark.filterwarnings("ignore::lambdafair.exceptions.FairnessWarning")

CASES = [case for case in exports.CASES if case[0] != "network"]
SQL_TYPES = {"f": "DOUBLE PRECISION", "i": "BIGINT", "b": "BOOLEAN", "O": "TEXT"}


def run_model(database, model, X, table="rows", nan_as_null=True):
    """The query's columns but `id`, in the order of X."""
    columns = {}
    for name, values in X.items():
        cells = values.astype(object)
        if nan_as_null or values.dtype.kind != "f":
            cells = cells.where(values.notna(), None)
        columns[name] = SQL_TYPES[values.dtype.kind], cells.tolist()
    database.create_table(table, columns)
    names, rows = database.run_query(model.to_sql(table, database.dialect, keep_columns=["id"]))
    return pd.DataFrame(rows, columns=names).sort_values("id").drop(columns="id")


def assert_parity(database, model, X, **options):
    result = run_model(database, model, X, **options)
    assert list(result) == ["prediction", *(f"probability_{c}" for c in model.classes_)]
    tolerance = 1e-12 if isinstance(model._fitted.predictor, lf._core.Certified) else 0
    np.testing.assert_allclose(result.iloc[:, 1:], model.predict_proba(X), rtol=0, atol=tolerance)
    assert result["prediction"].tolist() == model.predict(X).tolist()


@pytest.mark.parametrize(("kind", "n_classes"), CASES)
def test_sql_edge_values_match_python(database, kind, n_classes):
    model = exports.get_edge_case_model(kind, n_classes)
    X = exports.make_edge_case_rows(model, 2000)
    assert_parity(database, model, X, nan_as_null=n_classes == 2)


@pytest.mark.parametrize("kind", golden.TREES)
def test_sql_golden_model_on_native_types_matches_python(database, kind):
    model = lf.load(golden.GOLDEN_DIRECTORY / f"{kind}.json")
    assert_parity(database, model, golden.LOANS.X[:300])


@pytest.mark.parametrize("kind", ["subsets", "certified", "scorecard"])
def test_sql_cutoff_is_inclusive_and_matches_python(database, kind):
    for label in ["bad", "good"]:
        assert_parity(database, *exports.fit_cutoff_model(kind, label))


@pytest.mark.parametrize("kind", ["subsets", "certified", "forest"])
@pytest.mark.parametrize("classes", [[7], [False, True], [-1.0, 2.0], ["a\\'\n", 'b"%s:x']])
def test_sql_class_labels_keep_their_values(database, kind, classes):
    X, signal = make_dataset(100, 4)
    model = fit_model(kind, X[["age"]], np.take(classes, signal > 3, mode="clip"))
    assert_parity(database, model, X[["age"]])


def test_sql_categories_are_normalized(database):
    texts = exports.make_spellings()
    if database.dialect != "sqlite":
        texts += exports.PARTLY_COMPOSED_SPELLINGS
    if database.dialect == "postgresql":
        texts = [text for text in texts if "\0" not in text]
    assert_parity(database, exports.get_category_model(), pd.DataFrame({"text": texts}))


@pytest.mark.parametrize("values", [[0, 1, 30], [0.0, 30.0, 0.1, np.nan], [True, False]])
def test_sql_non_text_categories_match_python(database, values):
    X = pd.DataFrame({"code": values * 30})
    similarity = lf.Similarity(categorical=["code"])
    model = fit_model("multiway", X, X.index % len(values), similarity=similarity)
    assert_parity(database, model, X)


def test_sql_many_categories_match_python(database):
    names = [f"District {n}" for n in range(1200)]
    X = pd.DataFrame({"district": np.repeat(names, 10)})
    model = fit_model("subsets", X, X.index // 10 % 3 == 0, max_depth=2)
    assert len(model._fitted.features[0].categories) == len(names)
    assert_parity(database, model, pd.DataFrame({"district": [*map(str.upper, names), "?"]}))


def test_sql_deep_tree_matches_python(database):
    X = pd.DataFrame({"x": np.arange(1100)})
    model = fit_model(
        "subsets", X, X.x % 2, max_depth=None, similarity=lf.Similarity(scales={"x": 1})
    )
    assert model.get_depth() > 1000
    assert_parity(database, model, X)


def test_sql_forest_of_100_trees_matches_python(database):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(3000, 6))).add_prefix("c")
    y = X.c0 * X.c1 + X.c2 * X.c3 * X.c4 > 0
    model = fit_model("forest", X, y, n_estimators=100, learning_rate=0.05, max_leaf_nodes=24)
    assert len(model._fitted.predictor.trees) == 100
    assert_parity(database, model, X[:200])


def test_sql_special_names_stay_identifiers(database):
    X, signal = make_dataset(200, 5)
    X.columns = ['a"; DROP TABLE t; --', "x0", "select", "is_valid", "50%s :é\\ 'b'", "prediction"]
    assert_parity(database, fit_model("scorecard", X, signal > 3), X, table='t."; --')


def test_sql_absent_column_raises(database):
    database.create_table("rows", {"other": ("TEXT", ["a"])})
    with pytest.raises(Exception, match="text"):
        database.run_query(exports.get_category_model().to_sql("rows", database.dialect))


@pytest.mark.parametrize("kind", ["subsets", "forest"])
def test_sql_infinite_input_gives_null_row(database, kind):
    X = make_dataset(4, 6)[0].assign(sparse=[np.inf, 1.0, -np.inf, np.nan])
    result = run_model(database, exports.get_edge_case_model(kind, 2), X)
    assert result.isna().sum(axis=1).tolist() == [3, 0, 3, 0]


def test_sql_numbers_as_text_match_python(database):
    texts = ["1.5", " -2e-1 ", "-9", "-9.0", " EXEMPT", "", "n/a", "?", "-", ".", "Missing", None]
    X = make_dataset(len(texts), 7)[0].assign(sparse=texts)
    assert_parity(database, exports.get_edge_case_model("scorecard", 2), X)


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_sqlite_malformed_number_gives_null_row(database):
    X = make_dataset(3, 7)[0].assign(sparse=["1,200", "abc", "12"])
    result = run_model(database, exports.get_edge_case_model("scorecard", 2), X)
    assert result.isna().sum(axis=1).tolist() == [3, 3, 0]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"dialect": "mysql"}, ValueError, "dialect must be one of"),
        ({"table": "a\0"}, ValueError, "NUL"),
        ({"table": ""}, ValueError, "empty"),
        ({"table": []}, ValueError, "at least one"),
        ({"table": None}, TypeError, "table must be a string"),
        ({"keep_columns": ["AGE"]}, ValueError, "'age' and 'AGE'"),
        ({"keep_columns": "Prediction"}, ValueError, "'Prediction' and 'prediction'"),
    ],
)
def test_to_sql_invalid_argument_raises(arguments, error, message):
    with pytest.raises(error, match=message):
        exports.get_edge_case_model("subsets", 2).to_sql(
            **{"table": "rows", "dialect": "sqlite"} | arguments
        )


def test_to_sql_network_raises():
    with pytest.raises(ValueError, match="ONNX"):
        golden.get_fitted_model("adversarial").to_sql("rows", "duckdb")


def test_export_command_sql_matches_predict_command(tmp_path, capsys):
    model = str(golden.GOLDEN_DIRECTORY / "certified_forest.json")
    X = golden.LOANS.X[:50]
    X.to_csv(tmp_path / "in.csv", index=False)
    assert main(["predict", f"{tmp_path}/in.csv", "--model", model, "-o", f"{tmp_path}/p.csv"]) == 0
    command = ["export", "--model", model, "--dialect=sqlite", "--schema=main", "--table=loans"]
    assert main([*command, "-o", f"{tmp_path}/model.sql"]) == main(command) == 0
    query = (tmp_path / "model.sql").read_text(encoding="utf-8")
    assert capsys.readouterr().out == query
    with closing(sqlite3.connect(":memory:")) as connection:
        X.to_sql("loans", connection)
        result = pd.read_sql(query, connection)
    expected = pd.read_csv(tmp_path / "p.csv").drop(columns=list(X))
    pd.testing.assert_frame_equal(result, expected, rtol=0, atol=1e-12)


def test_export_command_onnx_matches_method(tmp_path):
    model = golden.GOLDEN_DIRECTORY / "fair_tree.json"
    assert main(["export", "--model", str(model), "-o", f"{tmp_path}/command.onnx"]) == 0
    lf.load(model).to_onnx(tmp_path / "method.onnx")
    assert (tmp_path / "command.onnx").read_bytes() == (tmp_path / "method.onnx").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--table=t"], "needs --table and --dialect"),
        (["--table=t", "-o", "m.onnx"], "only to SQL"),
    ],
)
def test_export_command_invalid_options_exit_with_error(arguments, message, capsys):
    assert main(["export", "--model=model.json", *arguments]) == 2
    assert message in capsys.readouterr().err
