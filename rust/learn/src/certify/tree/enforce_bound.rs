//! Brings a tree within the Lipschitz bound, regardless of the loss.

use lambdafair_model::certified::NodeBounds;
use lambdafair_model::{Certified, Link, Node, Schema, SoftTree};

use super::TreeProblem;
use super::gate_parameters::GateParameters;
use crate::certify::MAX_LIPSCHITZ;
use crate::error::Result;

const MAX_ROUNDS: usize = 40;

/// The bound on a subtree's D / d, as the certificate computes it under `link`.
pub fn compute_node_bound(bounds: &NodeBounds, node: usize, link: Link, n_classes: usize) -> f64 {
    match link {
        Link::Identity => bounds.lipschitz_bound(node),
        _ => link.max_output_distance((0..n_classes).map(|class| bounds.slope(node, class))),
    }
}

/// Widens each gate of a subtree that is too steep, until none is.
pub fn widen_gates(mut tree: SoftTree, problem: &TreeProblem) -> Result<SoftTree> {
    for _ in 0..MAX_ROUNDS {
        problem.monitor.check_cancelled()?;
        let factors = compute_width_factors(&tree, problem.table.schema, problem.link);
        let gates = Vec::from_iter(factors.into_iter().enumerate().map(|(node, factor)| {
            let parameters = GateParameters::from_node(&tree, node).filter(|_| factor > 1.0);
            parameters.map(|gate| gate.scale_width(factor).build_gate()).or(tree.gates()[node])
        }));
        if gates == tree.gates() {
            break;
        }
        tree = SoftTree::new(tree.tree().clone(), gates, tree.values().to_vec())?;
    }
    Ok(tree)
}

/// Per node, the factor by which to widen its gate.
fn compute_width_factors(tree: &SoftTree, schema: &Schema, link: Link) -> Vec<f64> {
    let (nodes, n_classes) = (tree.tree().nodes(), tree.n_classes());
    let (mut factors, mut inherited_bounds) = (vec![1f64; nodes.len()], vec![0f64; nodes.len()]);
    tree.visit_segments(schema, link, |_, bounds| {
        if compute_node_bound(bounds, 0, link, n_classes) <= MAX_LIPSCHITZ {
            return;
        }
        for (index, node) in nodes.iter().enumerate() {
            let Node::Branch(_, children) = node else { continue };
            let mut bound = inherited_bounds[index];
            if bounds.gate_bounds(index).slope[1] > 0.0 {
                bound = bound.max(compute_node_bound(bounds, index, link, n_classes));
                if bound > MAX_LIPSCHITZ {
                    // The square root, since widening the gates below may be enough.
                    factors[index] = factors[index].max(bound.sqrt() * 1.01);
                }
            }
            inherited_bounds[children.clone()].fill(bound);
        }
    });
    factors
}

/// The fallback for scales beyond the range of floats: if the bound exceeds 1, shrinks all leaves
/// toward their mean until it is `target_bound`.
pub fn shrink_leaves_to_bound(model: &mut Certified, schema: &Schema, target_bound: f64) {
    let bound = model.compute_lipschitz_bounds(schema).into_iter().fold(0.0, f64::max);
    if bound > 1.0 {
        let tree = &mut model.trees[0];
        let (n, n_leaves) = (tree.n_classes(), tree.tree().n_leaves());
        for class in 0..n {
            let mean = tree.values()[class..].iter().step_by(n).sum::<f64>() / n_leaves as f64;
            for value in tree.values_mut()[class..].iter_mut().step_by(n) {
                *value = mean + target_bound / bound * (*value - mean);
            }
        }
    }
}
