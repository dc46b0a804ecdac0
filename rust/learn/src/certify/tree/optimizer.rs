//! Moves a tree's gates and leaves together, by Adam on the loss plus a Lipschitz penalty.
//!
//! Widening every ramp of a steep segment would blur a thousand rows for the sake of a leaf of
//! twenty. Under the penalty, each parameter yields according to its effect on the loss.

use lambdafair_model::{Gate, Link, Node, SoftTree};

use super::TreeProblem;
use super::calibration::Calibration;
use super::gate_parameters::GateParameters;
use super::leaf_least_squares::{compute_node_values, project_onto_simplex};
use super::lipschitz_gradient::compute_lipschitz_gradient;
use super::loss_gradient::{Gradient, compute_loss_gradient};
use super::monotonic::LeafOrder;
use crate::adam::Adam;
use crate::error::Result;

const MOMENTUM: f64 = 0.7;
/// The penalty starts at this bound, since the optimum exceeds it slightly.
const PENALTY_THRESHOLD: f64 = 0.97;
/// The penalty's weight in the first step and the last: the loss leads first, and then the bound.
const PENALTY_WEIGHTS: [f64; 2] = [0.02, 1.0];
/// The ridge penalty on a gate's offsets, as a fraction of that on the leaves.
const GATE_REGULARIZATION_FACTOR: f64 = 0.3;
/// The units of a gate's offsets: of its pivot's logit, and of its width's logarithm.
const GATE_UNITS: [f64; 2] = [4.0, 1.0];
/// The unit of a leaf value's offset under the softmax link.
const LOG_ODDS_UNIT: f64 = 8.0;
/// A typical row's hessian under the softmax link, relative to that under the identity link.
const LOG_ODDS_HESSIAN: f64 = 0.05;
const STEPS_PER_CALIBRATION: usize = 16;
/// Keeps the gradients that extreme scales give within single precision.
const MAX_GRADIENT: f64 = 1e6;

#[derive(Debug, Clone, Copy)]
pub struct Schedule {
    pub step_count: usize,
    /// That of the first step, in the offsets' units. It decays linearly to 0.
    pub learning_rate: f64,
}

pub struct TreeOptimizer<'a> {
    problem: &'a TreeProblem<'a>,
    initial_tree: &'a SoftTree,
    initial_gates: Vec<Option<GateParameters>>,
    leaf_order: LeafOrder,
    /// The unit of a leaf value's offset.
    leaf_unit: f64,
    /// From the initial tree: one per leaf value, and then two per node for its gate.
    offsets: Vec<f32>,
    /// Per leaf, the sum of its squared gradients.
    squared_gradients: Vec<f64>,
}

impl<'a> TreeOptimizer<'a> {
    pub fn new(problem: &'a TreeProblem<'a>, initial_tree: &'a SoftTree) -> Self {
        let node_count = initial_tree.gates().len();
        let gates = (0..node_count).map(|node| {
            let is_soft = initial_tree.gates()[node] != Some(Gate::HARD);
            GateParameters::from_node(initial_tree, node).filter(|_| is_soft)
        });
        let leaf_unit = match problem.link {
            // A rare class needs finer steps.
            Link::Identity => (2.0 * problem.compute_impurity()).clamp(1e-4, 1.0).sqrt(),
            _ => LOG_ODDS_UNIT,
        };
        Self {
            problem,
            initial_tree,
            initial_gates: gates.collect(),
            leaf_order: LeafOrder::new(initial_tree.tree(), &problem.params.monotonic),
            leaf_unit,
            offsets: vec![0.0; initial_tree.values().len() + 2 * node_count],
            squared_gradients: vec![f64::MIN_POSITIVE; initial_tree.tree().n_leaves()],
        }
    }

    /// `calibration` is that of the initial tree. The result satisfies the monotonic constraints.
    pub fn run(mut self, schedule: Schedule, mut calibration: Calibration) -> Result<SoftTree> {
        let (problem, mut tree) = (self.problem, self.initial_tree.clone());
        let TreeProblem { table, link, batches, monitor, .. } = *problem;
        let mut adam = Adam::new(self.offsets.len(), schedule.learning_rate, MOMENTUM, 0.0);
        for (step, batch) in batches.iter().cycle().take(schedule.step_count).enumerate() {
            if step > 0 && step % STEPS_PER_CALIBRATION == 0 {
                calibration = Calibration::measure(&tree, problem)?;
            }
            let progress = step as f64 / schedule.step_count as f64;
            let [first, last] = PENALTY_WEIGHTS;
            let penalty = first * libm::pow(last / first, progress);
            let (by_loss, by_bound) = rayon::join(
                || compute_loss_gradient(&tree, link, &calibration, batch, monitor),
                || compute_lipschitz_gradient(&tree, table.schema, link, PENALTY_THRESHOLD),
            );
            let mut gradient = by_loss?;
            gradient.add_scaled(&by_bound, penalty);
            self.add_leaf_prior(&mut gradient, &tree);
            let gradient = self.convert_gradient(&gradient);
            adam.learning_rate = (schedule.learning_rate * (1.0 - progress)) as f32;
            adam.step(&mut self.offsets, &gradient);
            tree = self.build_tree()?;
        }
        Ok(tree)
    }

    /// Adds the gradient of a ridge penalty on each leaf's difference from its parent.
    fn add_leaf_prior(&self, gradient: &mut Gradient, tree: &SoftTree) {
        let (nodes, n, values) = (tree.tree().nodes(), tree.n_classes(), compute_node_values(tree));
        let hessian = if self.problem.link == Link::Identity { 1.0 } else { LOG_ODDS_HESSIAN };
        let strength =
            hessian * self.problem.l2_regularization / self.problem.table.n_rows() as f64;
        for (parent, node) in nodes.iter().enumerate() {
            let Node::Branch(_, children) = node else { continue };
            for child in children.clone() {
                let Node::Leaf(leaf) = nodes[child] else { continue };
                for class in 0..n {
                    let difference = values[child * n + class] - values[parent * n + class];
                    gradient.values[leaf * n + class] += strength * difference;
                }
            }
        }
    }

    /// The gradient by the offsets, with that of their prior.
    fn convert_gradient(&mut self, gradient: &Gradient) -> Vec<f32> {
        let (n_classes, mut result) = (self.initial_tree.n_classes(), Vec::new());
        for (leaf, sum) in gradient.values.chunks(n_classes).zip(&mut self.squared_gradients) {
            // A leaf's values keep their sum.
            let mean = leaf.iter().sum::<f64>() / n_classes as f64;
            result.extend(leaf.iter().map(|value| value - mean));
            *sum += (leaf[0] - mean).powi(2).min(MAX_GRADIENT);
        }
        let strength = GATE_REGULARIZATION_FACTOR * self.problem.l2_regularization
            / self.problem.table.n_rows() as f64;
        for (node, &by_gate) in gradient.gates.iter().enumerate() {
            let by_offsets = self.get_gate(node).map_or([0.0; 2], |g| g.convert_gradient(by_gate));
            let offsets = self.get_gate_offsets(node);
            result.push(by_offsets[0] + strength * offsets[0] / GATE_UNITS[0].powi(2));
            result.push(by_offsets[1] + strength * offsets[1]);
        }
        result.iter().map(|value| value.clamp(-MAX_GRADIENT, MAX_GRADIENT) as f32).collect()
    }

    fn get_gate_offsets(&self, node: usize) -> [f64; 2] {
        let offsets = &self.offsets[self.initial_tree.values().len() + 2 * node..];
        [0, 1].map(|index| GATE_UNITS[index] * f64::from(offsets[index]))
    }

    fn get_gate(&self, node: usize) -> Option<GateParameters> {
        Some(self.initial_gates[node]?.apply_offsets(self.get_gate_offsets(node)))
    }

    /// The tree at the offsets, which are first projected onto the leaves' constraints.
    fn build_tree(&mut self) -> Result<SoftTree> {
        let (initial, n_classes) = (self.initial_tree.values(), self.initial_tree.n_classes());
        let moved = initial.iter().zip(&self.offsets);
        let mut values = Vec::from_iter(moved.map(|(v, &o)| v + self.leaf_unit * f64::from(o)));
        let is_identity = self.problem.link == Link::Identity;
        if n_classes == 2 {
            // Adam divides each step by the root of this sum, so the projection must weigh by it.
            let weights = Vec::from_iter(self.squared_gradients.iter().map(|sum| sum.sqrt()));
            let mut margins = Vec::from_iter(values.chunks(2).map(|leaf| leaf[1] - leaf[0]));
            self.leaf_order.project(&mut margins, &weights);
            let mean = if is_identity { 0.5 } else { 0.0 };
            values = margins.iter().flat_map(|m| [mean - m / 2.0, mean + m / 2.0]).collect();
        }
        if is_identity {
            values.chunks_mut(n_classes).for_each(project_onto_simplex);
        }
        for (index, offset) in self.offsets[..values.len()].iter_mut().enumerate() {
            *offset = ((values[index] - initial[index]) / self.leaf_unit) as f32;
        }
        let gates = self.initial_tree.gates().iter().enumerate().map(|(node, &initial)| {
            let moved = self.get_gate(node).filter(|_| self.get_gate_offsets(node) != [0.0; 2]);
            moved.map(GateParameters::build_gate).or(initial)
        });
        Ok(SoftTree::new(self.initial_tree.tree().clone(), gates.collect(), values)?)
    }
}
