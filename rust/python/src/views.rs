//! Read-only Python views of a fitted model's parts. `_core.pyi` documents their fields.

use lambdafair_model::{self as model, ColumnType, Constraint, Gate, Input, Link, Rule, Shape};
use numpy::{PyArrayMethods, ToPyArray};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyRange, PyTuple};

/// Stored as a Python object, so that a getter copies nothing.
type Object = Py<PyAny>;

macro_rules! views {
    ($($name:ident { $($field:ident: $type:ty),* $(,)? })*) => {$(
        #[pyclass(frozen, get_all, module = "lambdafair._core")]
        pub struct $name { $($field: $type),* }
    )*};
}

views! {
    NumericFeature { name: String, missing_values: Vec<String>, scale: f64, has_missing: bool }
    CategoricalFeature { name: String, missing_values: Vec<String>, weight: f64, categories: Object }
    ThresholdSplit { column: usize, threshold: f64, missing_above: bool }
    CategorySplit { column: usize, branches: Vec<Vec<u32>>, default_branch: usize }
    IntervalConstraint { column: usize, above: f64, up_to: f64, missing: bool }
    CategoryConstraint { column: usize, codes: Vec<u32>, inverted: bool }
    RampGate { start: f64, end: f64 }
    StepGate { low: f64, high: f64 }
    Node {
        depth: usize, parent: usize, branch_index: usize, constraint: Option<Object>,
        split: Option<Object>, gate: Option<Object>, children: Object, leaf_index: Option<usize>,
    }
    Tree { nodes: Object, preorder: Object, depth: usize }
    FairnessCounts {
        min_fairness: f64, delta: f64, similar_pairs: u64, violations_before: u64, violations: u64,
        unfair_pairs: Vec<(u32, u32, f64, u64)>,
    }
    HardTree {
        tree: Py<Tree>, probabilities: Object, probabilities_before: Object, sizes: Vec<u64>,
        weights: Vec<f64>, fairness_counts: Option<Py<FairnessCounts>>,
    }
    SoftTree { tree: Py<Tree>, values: Object }
    Term { column: usize, class_index: usize, knots: Vec<f64>, values: Vec<f64> }
    Certified {
        link: &'static str, link_slope: f64, trees: Object, intercept: Vec<f64>, terms: Object,
        monotonic: Vec<i8>, min_probability: f64,
    }
    NumericInput { center: f64, scale: f64, weights: Vec<f64>, missing: Vec<f64> }
    CategoricalInput { vectors: Object, vector_of_code: Vec<u32> }
    Network { inputs: Object, biases: Vec<f64>, layers: Object }
}

pub fn view_features(py: Python, schema: &model::Schema) -> PyResult<Vec<Object>> {
    let view = |model::Column { name, kind, missing_values, .. }| match kind {
        ColumnType::Numeric { scale, has_missing } => {
            NumericFeature { name, missing_values, scale, has_missing }.into_py_any(py)
        }
        ColumnType::Categorical { weight, categories } => {
            let categories = PyTuple::new(py, categories)?.into();
            CategoricalFeature { name, missing_values, weight, categories }.into_py_any(py)
        }
    };
    schema.columns().iter().cloned().map(view).collect()
}

pub fn view_predictor(py: Python, model: &model::Model) -> PyResult<Object> {
    match model.predictor() {
        model::Predictor::Tree(tree) => view_hard_tree(py, tree, model.n_classes()),
        model::Predictor::Certified(certified) => view_certified(py, certified),
        model::Predictor::Network(network) => view_network(py, network),
    }
}

pub fn view_constraint(py: Python, column: usize, constraint: Constraint) -> PyResult<Object> {
    match constraint {
        Constraint::Interval { above, up_to, missing } => {
            IntervalConstraint { column, above, up_to, missing }.into_py_any(py)
        }
        Constraint::Categories { codes, inverted } => {
            CategoryConstraint { column, codes, inverted }.into_py_any(py)
        }
    }
}

fn view_hard_tree(py: Python, hard: &model::HardTree, n_classes: usize) -> PyResult<Object> {
    let view_counts = |counts: &model::FairnessCounts| FairnessCounts {
        min_fairness: counts.min_fairness,
        delta: counts.delta,
        similar_pairs: counts.similar_pairs,
        violations_before: counts.violations_before,
        violations: counts.violations,
        unfair_pairs: (counts.unfair_pairs.iter())
            .map(|pair| (pair.leaves[0], pair.leaves[1], pair.distance, pair.violations))
            .collect(),
    };
    let counts = hard.fairness_counts.as_ref().map(view_counts);
    let view = HardTree {
        tree: view_tree(py, &hard.tree, &[])?,
        probabilities: to_matrix(py, &hard.probabilities, n_classes)?,
        probabilities_before: to_matrix(py, &hard.probabilities_before, n_classes)?,
        sizes: hard.sizes.clone(),
        weights: hard.weights.clone(),
        fairness_counts: counts.map(|counts| Py::new(py, counts)).transpose()?,
    };
    view.into_py_any(py)
}

fn view_certified(py: Python, certified: &model::Certified) -> PyResult<Object> {
    let (link, link_slope) = match certified.link {
        Link::Identity => ("identity", 1.0),
        Link::Softmax => ("softmax", 0.25),
        Link::Capped { slope } => ("capped", slope),
    };
    let terms = certified.terms.iter().cloned().map(|model::Term { column, class, shape }| {
        let (knots, values) = match shape {
            Shape::Numeric { knots, values, missing } => (knots, [vec![missing], values].concat()),
            Shape::Categorical { values } => (Vec::new(), values),
        };
        Term { column, class_index: class, knots, values }.into_py_any(py)
    });
    let trees = certified.trees.iter().map(|soft| {
        let values = to_matrix(py, soft.values(), soft.n_classes())?;
        SoftTree { tree: view_tree(py, soft.tree(), soft.gates())?, values }.into_py_any(py)
    });
    let view = Certified {
        link,
        link_slope,
        trees: to_tuple(py, trees)?,
        intercept: certified.intercept.clone(),
        terms: to_tuple(py, terms)?,
        monotonic: certified.monotonic.clone(),
        min_probability: certified.min_probability.unwrap_or(0.0),
    };
    view.into_py_any(py)
}

fn view_network(py: Python, network: &model::Network) -> PyResult<Object> {
    let inputs = network.inputs.iter().cloned().map(|input| match input {
        Input::Numeric { center, scale, weights, missing } => {
            NumericInput { center, scale, weights, missing }.into_py_any(py)
        }
        Input::Categorical { vectors, vector_of_code } => {
            let vectors = to_matrix(py, &vectors, network.biases.len())?;
            CategoricalInput { vectors, vector_of_code }.into_py_any(py)
        }
    });
    let layers = network.layers.iter().map(|model::Layer { weights, biases }| {
        (to_matrix(py, weights, biases.len())?, biases.to_pyarray(py)).into_py_any(py)
    });
    let (inputs, layers) = (to_tuple(py, inputs)?, to_tuple(py, layers)?);
    Network { inputs, biases: network.biases.clone(), layers }.into_py_any(py)
}

/// `gates` is empty for a hard tree.
fn view_tree(py: Python, tree: &model::Tree, gates: &[Option<Gate>]) -> PyResult<Py<Tree>> {
    let (mut nodes, mut preorder) = (vec![py.None().into_bound(py); tree.nodes().len()], vec![]);
    let mut pending = vec![(0, 0, 0, 0, None)];
    while let Some((index, depth, parent, branch_index, constraint)) = pending.pop() {
        let (split, children, leaf_index) = match &tree.nodes()[index] {
            model::Node::Leaf(leaf_index) => (None, 0..0, Some(*leaf_index)),
            model::Node::Branch(split, children) => {
                for (branch, child) in children.clone().enumerate().rev() {
                    let constraint = Constraint::from_branch(&split.rule, branch);
                    let constraint = view_constraint(py, split.column, constraint)?;
                    pending.push((child, depth + 1, index, branch, Some(constraint)));
                }
                (Some(view_split(py, split)?), children.clone(), None)
            }
        };
        let gate = gates.get(index).copied().flatten().map(|gate| match gate {
            Gate::Ramp { from, to } => RampGate { start: from, end: to }.into_py_any(py),
            Gate::Step { low, high } => StepGate { low, high }.into_py_any(py),
        });
        let gate = gate.transpose()?;
        let children = PyRange::new(py, children.start as isize, children.end as isize)?.into();
        nodes[index] =
            Node { depth, parent, branch_index, constraint, split, gate, children, leaf_index }
                .into_bound_py_any(py)?;
        preorder.push(nodes[index].clone());
    }
    let (nodes, preorder) = (PyTuple::new(py, nodes)?.into(), PyTuple::new(py, preorder)?.into());
    Py::new(py, Tree { nodes, preorder, depth: tree.depth() })
}

fn view_split(py: Python, split: &model::Split) -> PyResult<Object> {
    let column = split.column;
    match split.rule.clone() {
        Rule::Threshold { at, missing_above } => {
            ThresholdSplit { column, threshold: at, missing_above }.into_py_any(py)
        }
        Rule::Categories { branches, otherwise } => {
            CategorySplit { column, branches, default_branch: otherwise }.into_py_any(py)
        }
    }
}

/// Read-only, because every reader of the view gets the same array.
fn to_matrix(py: Python, values: &[f64], width: usize) -> PyResult<Object> {
    let matrix = values.to_pyarray(py).reshape([values.len() / width, width])?;
    matrix.readwrite().make_nonwriteable();
    matrix.into_py_any(py)
}

fn to_tuple(py: Python, items: impl Iterator<Item = PyResult<Object>>) -> PyResult<Object> {
    Ok(PyTuple::new(py, items.collect::<PyResult<Vec<_>>>()?)?.into())
}
