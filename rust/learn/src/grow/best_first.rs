//! Best-first (leaf-wise) growth: always applies the split of highest gain, up to `max_leaves`.

use std::collections::VecDeque;

use lambdafair_model::{Split, Tree};
use rayon::prelude::*;

use super::{Grower, GrownTree, NodeEvaluation, Sample, SplitSearch, build_hard_tree};
use crate::error::Result;

/// The limits on one tree.
#[derive(Debug, Clone, Copy)]
pub struct BestFirstParams<'a> {
    pub max_leaves: usize,
    /// The χ² that a split needs below the first levels. A random split has a mean of 1.
    pub min_chi2: f64,
    /// The number of unblocked columns that each node samples.
    pub columns_per_node: usize,
    pub seed: u64,
    /// Per column, whether the threshold after each bin is blocked. An empty or absent list blocks
    /// nothing, and a list of only `true` excludes the column.
    pub blocked_bins: &'a [Vec<bool>],
}

impl BestFirstParams<'_> {
    pub fn new(max_leaves: usize, min_chi2: f64) -> Self {
        Self { max_leaves, min_chi2, columns_per_node: usize::MAX, seed: 0, blocked_bins: &[] }
    }
}

struct CandidateNode {
    evaluation: NodeEvaluation,
    depth: usize,
    /// Seeds its children, so that their draws do not depend on when they are made.
    random: fastrand::Rng,
    /// Its children, if they were evaluated speculatively.
    precomputed_children: Vec<CandidateNode>,
    /// The indices of its children among the candidates, once it is split.
    children: Vec<usize>,
}

/// Evaluates the candidate nodes of one tree.
struct NodeExpander<'a> {
    grower: &'a Grower<'a>,
    /// With all unblocked columns.
    search: SplitSearch<'a>,
    params: BestFirstParams<'a>,
    root_null_gain: f64,
}

impl Grower<'_> {
    /// Grows a tree on `samples`, whose classes and weights may differ from the target's.
    pub fn grow_best_first(
        &self,
        samples: &[Sample],
        n_classes: usize,
        params: BestFirstParams,
    ) -> Result<GrownTree> {
        let is_unblocked = |column: &usize| {
            params
                .blocked_bins
                .get(*column)
                .is_none_or(|bins| bins.is_empty() || bins.contains(&false))
        };
        let columns = &Vec::from_iter((0..self.columns.len()).filter(is_unblocked));
        let weighted = samples.iter().any(|sample| sample.weight != 1.0);
        let search = SplitSearch {
            columns,
            blocked_bins: params.blocked_bins,
            n_classes,
            weighted,
            penalty: None,
        };
        let mut expander = NodeExpander { grower: self, search, params, root_null_gain: 0.0 };
        let root = expander.build_candidate(samples, 0, fastrand::Rng::with_seed(params.seed))?;
        expander.root_null_gain = root.evaluation.null_gain;

        let (mut candidates, mut remaining_leaves) =
            (vec![root], params.max_leaves.saturating_sub(1));
        while let Some(best) = find_best_candidate(&candidates, remaining_leaves) {
            if candidates[best].precomputed_children.is_empty() {
                expander.expand_top_candidates(&mut candidates, remaining_leaves)?;
            }
            let precomputed_children = std::mem::take(&mut candidates[best].precomputed_children);
            remaining_leaves -= precomputed_children.len() - 1;
            candidates[best].children =
                (candidates.len()..candidates.len() + precomputed_children.len()).collect();
            candidates.extend(precomputed_children);
        }

        let (mut splits, mut node_sums) = (Vec::new(), Vec::new());
        let mut gains = vec![0.0; self.columns.len()];
        let mut pending = VecDeque::from([0]);
        while let Some(index) = pending.pop_front() {
            let CandidateNode { evaluation, children, .. } = &mut candidates[index];
            pending.extend(children.iter());
            node_sums.push(std::mem::take(&mut evaluation.class_weight_sums));
            let applied = evaluation.split.take().filter(|_| !children.is_empty());
            splits.push(applied.map(|(column, best)| {
                gains[column] += (best.gain + best.selection_bias).max(0.0);
                Split { column, rule: best.rule }
            }));
        }
        Ok(GrownTree { tree: build_hard_tree(Tree::try_from(splits)?, &node_sums), gains })
    }

    /// The lowest and highest training value in each bin of a numeric column, in ascending order.
    pub fn bin_ranges(&self, column: usize) -> &[[f64; 2]] {
        &self.columns[column].bin_ranges[1..]
    }
}

impl NodeExpander<'_> {
    fn build_candidate(
        &self,
        samples: &[Sample],
        depth: usize,
        mut random: fastrand::Rng,
    ) -> Result<CandidateNode> {
        let mut columns = self.search.columns.to_vec();
        if self.params.columns_per_node < columns.len() {
            random.shuffle(&mut columns);
            columns.truncate(self.params.columns_per_node);
        }
        let search = SplitSearch { columns: &columns, ..self.search };
        let mut evaluation = self.grower.evaluate_node(samples, depth, search);
        if evaluation.compute_excess_gain(self.params.min_chi2, depth, self.root_null_gain) < 0.0 {
            evaluation.children.clear();
        }
        self.grower.monitor.check_cancelled()?;
        Ok(CandidateNode {
            evaluation,
            depth,
            random,
            precomputed_children: Vec::new(),
            children: Vec::new(),
        })
    }

    /// Evaluates, in parallel, the children of the best candidate and of its likely successors.
    fn expand_top_candidates(
        &self,
        candidates: &mut [CandidateNode],
        remaining_leaves: usize,
    ) -> Result<()> {
        let unexpanded =
            candidates.iter_mut().filter(|candidate| candidate.precomputed_children.is_empty());
        let mut top_candidates: Vec<_> = unexpanded
            .filter_map(|candidate| {
                Some((candidate.get_pending_gain(remaining_leaves)?, candidate))
            })
            .collect();
        top_candidates.sort_by(|a, b| b.0.total_cmp(&a.0));
        // The other leaves may go to their descendants, which would waste the work.
        top_candidates.truncate(remaining_leaves.div_ceil(3));
        top_candidates.into_par_iter().with_max_len(1).try_for_each(|(_, candidate)| {
            let groups = std::mem::take(&mut candidate.evaluation.children).into_iter();
            let seeded: Vec<_> = groups.map(|group| (group, candidate.random.fork())).collect();
            let child = |(group, random): (Vec<_>, _)| {
                self.build_candidate(&group, candidate.depth + 1, random)
            };
            candidate.precomputed_children =
                seeded.into_par_iter().map(child).collect::<Result<_>>()?;
            Ok(())
        })
    }
}

impl CandidateNode {
    /// The gain of its split, if that is not yet applied and adds at most `remaining_leaves`.
    fn get_pending_gain(&self, remaining_leaves: usize) -> Option<f64> {
        let n_children = self.evaluation.children.len().max(self.precomputed_children.len());
        let (_, best) = self.evaluation.split.as_ref()?;
        (2..=remaining_leaves + 1).contains(&n_children).then_some(best.gain)
    }
}

/// The first split of highest gain that fits in `remaining_leaves`.
fn find_best_candidate(candidates: &[CandidateNode], remaining_leaves: usize) -> Option<usize> {
    let gains = candidates.iter().enumerate().filter_map(|(index, candidate)| {
        Some((index, candidate.get_pending_gain(remaining_leaves)?))
    });
    gains.reduce(|a, b| if b.1.total_cmp(&a.1).is_gt() { b } else { a }).map(|(index, _)| index)
}
