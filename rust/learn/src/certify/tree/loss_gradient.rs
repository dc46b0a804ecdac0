//! The gradient of the training loss by a tree's leaves and gates.

use lambdafair_model::certified::Lanes;
use lambdafair_model::{Gate, Link, Node, SoftTree};

use super::calibration::Calibration;
use crate::certify::leaf_statistics::apply_link;
use crate::certify::row_blocks::{RowBlock, RowBlocks, ZEROS, build_lanes, dot};
use crate::error::Result;
use crate::progress::ProgressMonitor;

/// A child with less of a row than this may owe it to rounding alone.
const MIN_MASS: f64 = 1e-12;
/// Under the identity link, an error is divided by the score plus this times the class's mean score.
/// At 0 that is the log loss, whose gradient is unbounded; at infinity, the squared error.
pub const SCORE_OFFSET: f64 = 0.5;

pub struct Gradient {
    /// Per leaf and class.
    pub values: Vec<f64>,
    /// Per node: by a shift of its gate's right weights, and by the logarithm of its width, with
    /// the point of right weight 0 held fixed.
    pub gates: Vec<[f64; 2]>,
}

impl Gradient {
    pub fn add_scaled(&mut self, other: &Self, factor: f64) {
        let own = self.values.iter_mut().chain(self.gates.as_flattened_mut());
        let terms = other.values.iter().chain(other.gates.as_flattened());
        own.zip(terms).for_each(|(own, term)| *own += factor * term);
    }
}

/// The gradient of the log loss, as a mean over these rows; see [`SCORE_OFFSET`] and [`Calibration`].
pub fn compute_loss_gradient(
    tree: &SoftTree,
    link: Link,
    calibration: &Calibration,
    blocks: &RowBlocks,
    monitor: &ProgressMonitor,
) -> Result<Gradient> {
    let n_values = tree.values().len();
    let mut sums = blocks.sum(
        n_values + 2 * tree.gates().len(),
        monitor,
        #[inline(always)]
        |index, pass: &mut Pass, totals| {
            let (by_value, by_gate) = totals.split_at_mut(n_values);
            pass.run_forward(tree, blocks.get(index));
            pass.convert_outputs_to_errors(link, calibration, blocks.get(index));
            pass.run_backward(tree, by_value, by_gate.as_chunks_mut().0);
        },
    )?;
    sums.iter_mut().for_each(|sum| *sum /= blocks.n_rows() as f64);
    let gates = sums.split_off(n_values).as_chunks().0.to_vec();
    Ok(Gradient { values: sums, gates })
}

/// The forward and backward pass of one block of rows.
#[derive(Default)]
struct Pass {
    stack: Vec<Lanes>,
    /// Per class, the raw output, and then the weighted loss's derivative by it.
    errors: Vec<Lanes>,
    /// Per leaf, the mass that reaches it, if any does.
    masses: Vec<Option<Lanes>>,
    /// Per node that is reached, its mass, and its leaves' part of the output times the errors.
    subtrees: Vec<Option<[Lanes; 2]>>,
}

impl Pass {
    #[inline(always)]
    fn run_forward(&mut self, tree: &SoftTree, block: RowBlock) {
        let (Self { stack, errors, masses, .. }, n) = (self, tree.n_classes());
        masses.resize(tree.tree().n_leaves(), None);
        errors.clear();
        errors.resize(n, ZEROS);
        tree.visit_leaf_masses(
            block.columns,
            stack,
            #[inline(always)]
            |leaf, mass| {
                if !mass.is_zero() {
                    masses[leaf] = Some(*mass);
                    for (class, error) in errors.iter_mut().enumerate() {
                        error.add_scaled(mass, tree.values()[leaf * n + class]);
                    }
                }
            },
        );
    }

    #[inline(always)]
    fn convert_outputs_to_errors(
        &mut self,
        link: Link,
        calibration: &Calibration,
        block: RowBlock,
    ) {
        apply_link(link, &mut self.errors);
        for (class, error) in self.errors.iter_mut().enumerate() {
            let indicators = block.get_indicators(class);
            let offset = SCORE_OFFSET * calibration.mean_scores[class].max(1e-9);
            *error = build_lanes(|lane| {
                let score = error.0[lane];
                let factor = match link {
                    Link::Identity => (offset + offset / SCORE_OFFSET) / (offset + score),
                    _ => 1.0,
                };
                let difference = calibration.rescale_score(class, score) - indicators.0[lane];
                block.weights.0[lane] * factor * difference
            });
        }
    }

    /// Adds the block's gradient to the totals, and clears `masses`.
    #[inline(always)]
    fn run_backward(&mut self, tree: &SoftTree, by_value: &mut [f64], by_gate: &mut [[f64; 2]]) {
        let (nodes, n) = (tree.tree().nodes(), tree.n_classes());
        self.subtrees.resize(nodes.len(), None);
        for node in (0..nodes.len()).rev() {
            let (above, further) = self.subtrees.split_at_mut(node + 1);
            let own = &mut above[node];
            match &nodes[node] {
                Node::Leaf(leaf) => {
                    let Some(mass) = &self.masses[*leaf] else {
                        *own = None;
                        continue;
                    };
                    let mut projection = ZEROS;
                    for (class, error) in self.errors.iter().enumerate() {
                        by_value[leaf * n + class] += dot(mass, error);
                        projection.add_scaled(error, tree.values()[leaf * n + class]);
                    }
                    *own = Some([*mass, build_lanes(|lane| mass.0[lane] * projection.0[lane])]);
                    self.masses[*leaf] = None;
                }
                Node::Branch(_, children) => match &further[children.start - node - 1..][..2] {
                    [Some(a), Some(b)] => {
                        if tree.gates()[node] != Some(Gate::HARD) {
                            let ([shift, width], totals) =
                                (compute_gate_gradient(a, b), &mut by_gate[node]);
                            *totals = [totals[0] + shift, totals[1] + width];
                        }
                        *own = Some([sum(&a[0], &b[0]), sum(&a[1], &b[1])]);
                    }
                    [Some(only), _] | [_, Some(only)] => *own = Some(*only),
                    _ => *own = None,
                },
            }
        }
    }
}

#[inline(always)]
fn sum(a: &Lanes, b: &Lanes) -> Lanes {
    build_lanes(|lane| a.0[lane] + b.0[lane])
}

/// A gate's entry of [`Gradient::gates`], from the rows that reach both children. Their masses there
/// give their right weights.
#[inline(always)]
fn compute_gate_gradient([mass_a, sum_a]: &[Lanes; 2], [mass_b, sum_b]: &[Lanes; 2]) -> [f64; 2] {
    let jump = build_lanes(|lane| {
        let (a, b) = (mass_a.0[lane], mass_b.0[lane]);
        let jump = (sum_b.0[lane] * a - sum_a.0[lane] * b) / (a * b);
        if (a > MIN_MASS) & (b > MIN_MASS) { jump } else { 0.0 }
    });
    let (left, right) = (dot(&jump, mass_a), dot(&jump, mass_b));
    [left + right, -right]
}
