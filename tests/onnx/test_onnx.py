import json
import sys

import numpy as np
import pandas as pd
import pytest

import lambdafair as lf
from support import exports, golden
from support.exports import FACTORIES, fit_model, make_dataset

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

pytestmark = pytest.mark.filterwarnings("ignore::lambdafair.exceptions.FairnessWarning")


class Exported:
    def __init__(self, model, directory):
        self.model, self.path = model, directory / "model.onnx"
        model.to_onnx(self.path)
        onnx.checker.check_model(self.path, full_check=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        self.session = onnxruntime.InferenceSession(self.path, options)

    def run(self, X):
        feed = {}
        for column in self.session.get_inputs():
            values = X[column.name]
            if column.type == "tensor(string)":
                values = np.array(["" if pd.isna(v) else str(v) for v in values], dtype=object)
            else:
                values = values.to_numpy(dtype=np.float64, na_value=np.nan)
            feed[column.name] = values.reshape(-1, 1)
        return self.session.run(None, feed)

    def assert_parity(self, X):
        labels, scores = self.run(X)
        np.testing.assert_allclose(scores, self.model.predict_proba(X), rtol=0, atol=1e-12)
        np.testing.assert_array_equal(labels, self.model.predict(X))


@pytest.mark.parametrize(("kind", "n_classes"), exports.CASES)
def test_onnx_edge_values_match_python(kind, n_classes, tmp_path):
    model = exports.get_edge_case_model(kind, n_classes)
    exported = Exported(model, tmp_path)
    X = exports.make_edge_case_rows(model, 6001)
    exported.assert_parity(X)
    for start in range(30):
        exported.assert_parity(X[start : start + 1])
    exported.assert_parity(make_dataset(900, 0)[0].dropna())
    assert exported.run(X[:0])[1].shape == (0, len(model.classes_))


@pytest.mark.parametrize("kind", ["subsets", "certified", "scorecard", "network"])
@pytest.mark.parametrize("label", ["bad", "good"])
def test_onnx_cutoff_is_inclusive_and_matches_python(kind, label, tmp_path):
    model, X = exports.fit_cutoff_model(kind, label)
    Exported(model, tmp_path).assert_parity(X)


@pytest.mark.parametrize("kind", golden.KINDS)
def test_onnx_golden_model_matches_python(kind, tmp_path):
    model = lf.load(golden.GOLDEN_DIRECTORY / f"{kind}.json")
    Exported(model, tmp_path).assert_parity(golden.LOANS.X)


@pytest.mark.parametrize("kind", golden.KINDS)
def test_onnx_loaded_model_matches_python(kind, tmp_path):
    golden.get_fitted_model(kind).save(tmp_path / "model.json")
    exported = Exported(lf.load(tmp_path / "model.json"), tmp_path)
    exported.assert_parity(lf.datasets.make_loans(500, random_state=3).X)
    names = [column.name for column in exported.session.get_inputs()]
    assert names == [name for name in golden.LOANS.X if name not in golden.LOANS.protected]
    classes = exported.session.get_modelmeta().custom_metadata_map["classes"]
    assert json.loads(classes) == exported.model.classes_.tolist()


@pytest.mark.parametrize("kind", FACTORIES)
@pytest.mark.parametrize("column", ["town", "sparse"])
@pytest.mark.parametrize("n_classes", [1, 2])
def test_onnx_one_column_one_class_matches_python(kind, column, n_classes, tmp_path):
    X, signal = make_dataset(100, 4)
    y = (signal > 3) % n_classes
    Exported(fit_model(kind, X[[column]], y), tmp_path).assert_parity(X[[column]])


def test_onnx_categories_are_normalized(tmp_path):
    texts = exports.make_spellings() + exports.PARTLY_COMPOSED_SPELLINGS
    Exported(exports.get_category_model(), tmp_path).assert_parity(pd.DataFrame({"text": texts}))


def test_onnx_many_categories_match_python(tmp_path):
    names = [f"Postal district {n}" for n in range(1500)]
    X = pd.DataFrame({"district": np.repeat(names, 10)})
    model = fit_model("network", X, np.arange(len(X)) // 10 % 3 == 0)
    assert len(model._fitted.features[0].categories) == len(names)
    exported = Exported(model, tmp_path)
    exported.assert_parity(pd.DataFrame({"district": [name.upper() for name in names] + ["?"]}))


def test_onnx_column_name_collision_is_resolved(tmp_path):
    X, signal = make_dataset(200, 5)
    X.columns = ["label", "probabilities", "v0", "result", "c1", "sums"]
    exported = Exported(fit_model("subsets", X, signal > 3), tmp_path)
    exported.assert_parity(X)
    assert [output.name for output in exported.session.get_outputs()] == [
        "label_",
        "probabilities_",
    ]


@pytest.mark.parametrize("kind", ["subsets", "certified", "network"])
@pytest.mark.parametrize("infinity", [np.inf, -np.inf])
def test_onnx_infinite_input_raises(kind, infinity, tmp_path):
    X, signal = make_dataset(100, 6)
    exported = Exported(fit_model(kind, X, signal > 3), tmp_path)
    X.loc[7, "sparse"] = infinity
    with pytest.raises(Exception, match="a number is infinite"):
        exported.run(X)


@pytest.mark.parametrize(
    ("column", "message"), [({"": [1, 5]}, "need names"), ({"x": ["a" * 1001, "b"]}, "'x'.*1,001")]
)
def test_onnx_failed_export_keeps_existing_file(column, message, tmp_path):
    model = fit_model("network", pd.concat([pd.DataFrame(column)] * 5), [0, 1] * 5)
    (tmp_path / "model.onnx").write_text("old")
    with pytest.raises(ValueError, match=message):
        model.to_onnx(tmp_path / "model.onnx")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_onnx_missing_dependency_error_names_extra(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.delitem(sys.modules, "lambdafair._onnx.export", raising=False)
    with pytest.raises(ModuleNotFoundError, match=r"lambdafair\[onnx\]"):
        golden.get_fitted_model("fair_tree").to_onnx(tmp_path / "model.onnx")
