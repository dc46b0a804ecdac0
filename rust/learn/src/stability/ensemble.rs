//! Bounds on the margin of a decision, for an ensemble of hard trees.
//!
//! Letting every tree take its worst reachable leaf gives a lower bound. It is attained when the
//! paths to those leaves are compatible; otherwise the box is cut where they conflict most.

use foldhash::HashMap;
use ndarray::ArrayView1;

use super::StabilityStatus;
use super::search::{Division, Relaxation, search_boxes};
use crate::ensemble::{Child, CompiledEnsemble, EnsembleLink};
use crate::error::{Result, require};
use crate::progress::ProgressMonitor;

/// The first and last candidate of one feature in a box.
type Span = [u32; 2];

/// Per feature, each row's first and last candidate.
pub type SpanColumns<'a> = [[ArrayView1<'a, u32>; 2]];

/// The stability of each row's class in `decisions` within its box.
///
/// `tolerance` bounds the difference between the ensemble's probabilities and the original
/// model's. A margin within it proves nothing.
pub fn verify_ensemble_stability(
    ensemble: &CompiledEnsemble,
    spans: &SpanColumns,
    decisions: &[u32],
    cutoff: Option<f64>,
    tolerance: f64,
    monitor: &ProgressMonitor,
) -> Result<Vec<StabilityStatus>> {
    let n_classes = ensemble.n_classes();
    require(
        spans.len() == ensemble.candidate_counts.len()
            && spans.iter().flatten().all(|column| column.len() == ensemble.n_rows())
            && decisions.len() == ensemble.n_rows()
            && decisions.iter().all(|&class| (class as usize) < n_classes),
        "the boxes and decisions do not match the table",
    )?;
    // The outputs between which the decision is uncertain.
    let [low, high] = [-tolerance, tolerance].map(|offset| {
        let score = cutoff.unwrap_or(0.5) + offset;
        match ensemble.link {
            _ if n_classes > 2 => 4.0 * offset,
            EnsembleLink::Identity => score,
            _ => (score.max(0.0) / (1.0 - score).max(0.0)).ln(),
        }
    });
    let mut statuses = vec![StabilityStatus::Undecided; ensemble.n_rows()];
    ensemble.map_chunks(&mut statuses, "verifying", monitor, |rows, statuses| {
        let mut relaxation = LeafRelaxation::default();
        for (row, status) in rows.zip(statuses).take_while(|_| monitor.check_cancelled().is_ok()) {
            let region: Vec<_> = spans.iter().map(|[low, high]| [low[row], high[row]]).collect();
            let decision = decisions[row] as usize;
            let band = if n_classes == 2 && decision == 0 { [-high, -low] } else { [low, high] };
            *status = StabilityStatus::Stable(decision);
            for rival in (0..n_classes).filter(|&class| class != decision) {
                relaxation.restrict(ensemble, &region, |values| match values {
                    [value] if decision == 0 => -value,
                    [value] => *value,
                    _ => values[decision] - values[rival],
                });
                if relaxation.roots.is_empty() {
                    // Every tree is constant in the box, so even a tie is broken the same way.
                    continue;
                }
                match search_boxes(&mut relaxation, region.clone(), band, decision) {
                    StabilityStatus::Stable(_) => {}
                    other => *status = other,
                }
                if *status == StabilityStatus::Unstable {
                    break;
                }
            }
        }
    })?;
    Ok(statuses)
}

/// A split that divides the box. Its children are indices into `LeafRelaxation::margins`.
struct Branch {
    feature: u32,
    cut: u32,
    children: [u32; 2],
    index: u32,
}

/// A condition on the path to a tree's worst leaf.
struct PathCondition {
    feature: u32,
    cut: u32,
    is_above: bool,
    /// By how much the tree's bound rises if the condition fails.
    regret: f64,
}

#[derive(Default)]
struct LeafRelaxation {
    /// The margin of the intercept and of the trees that are constant in the box.
    constant: f64,
    roots: Vec<u32>,
    /// Children come before their parents.
    branches: Vec<Branch>,
    /// Per reachable node, the lower bound on its margin.
    margins: Vec<f64>,
    /// Per reachable node, its index in `branches`, unless it is a leaf.
    branch_indices: Vec<Option<u32>>,
    /// The reachable splits of the current tree, which may have several parents.
    visited: HashMap<Child, u32>,
    pending: Vec<(Child, bool)>,
    completed: Vec<u32>,
    conditions: Vec<PathCondition>,
}

impl LeafRelaxation {
    /// Keeps the part of `ensemble` that `region` reaches.
    fn restrict(
        &mut self,
        ensemble: &CompiledEnsemble,
        region: &[Span],
        compute_margin: impl Fn(&[f64]) -> f64,
    ) {
        self.constant = compute_margin(&ensemble.intercepts);
        self.roots.clear();
        self.branches.clear();
        self.margins.clear();
        self.branch_indices.clear();
        let skip_decided = |mut node: Child| {
            while !node.is_leaf() {
                let split = ensemble.get_split(node);
                let [low, high] = region[split.feature as usize];
                if (low < split.cut) & (split.cut <= high) {
                    break;
                }
                node = split.select_child(low);
            }
            node
        };
        for &root in &ensemble.roots {
            let root = skip_decided(root);
            if root.is_leaf() {
                self.constant += compute_margin(ensemble.get_values(root));
                continue;
            }
            self.visited.clear();
            self.pending.push((root, false));
            while let Some((node, has_children)) = self.pending.pop() {
                let index = self.margins.len() as u32;
                if node.is_leaf() {
                    self.margins.push(compute_margin(ensemble.get_values(node)));
                    self.branch_indices.push(None);
                    self.completed.push(index);
                } else if has_children {
                    let (split, start) = (ensemble.get_split(node), self.completed.len() - 2);
                    let children = [self.completed[start + 1], self.completed[start]];
                    self.margins.push(0.0);
                    self.branch_indices.push(Some(self.branches.len() as u32));
                    let (feature, cut) = (split.feature, split.cut);
                    self.branches.push(Branch { feature, cut, children, index });
                    self.visited.insert(node, index);
                    self.completed.truncate(start);
                    self.completed.push(index);
                } else if let Some(&index) = self.visited.get(&node) {
                    self.completed.push(index);
                } else {
                    let [left, right] = ensemble.get_split(node).children.map(skip_decided);
                    self.pending.extend([(node, true), (left, false), (right, false)]);
                }
            }
            self.roots.extend(self.completed.pop());
        }
    }

    /// Lists the conditions of the last bound, by feature and cut.
    fn collect_conditions(&mut self, region: &[Span]) {
        self.conditions.clear();
        for &root in &self.roots {
            let mut node = root;
            while let Some(index) = self.branch_indices[node as usize] {
                let Branch { feature, cut, children, .. } = self.branches[index as usize];
                let [low, high] = region[feature as usize];
                let [left, right] = children.map(|child| self.margins[child as usize]);
                let is_above = low >= cut || (high >= cut && right < left);
                if low < cut && cut <= high {
                    // A tie still counts, since its path may conflict with another.
                    let regret = (left - right).abs().max(1e-12);
                    self.conditions.push(PathCondition { feature, cut, is_above, regret });
                }
                node = children[usize::from(is_above)];
            }
        }
        self.conditions.sort_unstable_by_key(|c| u64::from(c.feature) << 32 | u64::from(c.cut));
    }
}

impl Relaxation for LeafRelaxation {
    type Span = Span;

    fn compute_lower_bound(&mut self, region: &[Span]) -> f64 {
        for branch in &self.branches {
            let [low, high] = region[branch.feature as usize];
            let [first, last] = [low, high]
                .map(|end| self.margins[branch.children[usize::from(end >= branch.cut)] as usize]);
            self.margins[branch.index as usize] = if first < last { first } else { last };
        }
        self.constant + self.roots.iter().map(|&root| self.margins[root as usize]).sum::<f64>()
    }

    fn propose(&mut self, region: &[Span]) -> (Vec<Span>, Option<Division<Span>>) {
        self.collect_conditions(region);
        let mut point: Vec<_> = region.iter().map(|span| [span[0]; 2]).collect();
        let (mut best_conflict, mut division) = (0.0, None);
        for conditions in self.conditions.chunk_by(|a, b| a.feature == b.feature) {
            let feature = conditions[0].feature as usize;
            let sum_regrets = |conditions: &[PathCondition], is_above: bool| {
                let selected = conditions.iter().filter(|c| c.is_above == is_above);
                selected.map(|c| c.regret).sum::<f64>()
            };
            // The regrets of the conditions that fail below and above the current cut.
            let (mut below, mut above) = (sum_regrets(conditions, true), 0.0);
            let mut least_regret = below;
            for at_cut in conditions.chunk_by(|a, b| a.cut == b.cut) {
                let (cut, [low, high]) = (at_cut[0].cut, region[feature]);
                above += sum_regrets(at_cut, false);
                if below * above > best_conflict {
                    best_conflict = below * above;
                    division = Some((feature, [[low, cut - 1], [cut, high]]));
                }
                below -= sum_regrets(at_cut, true);
                if below + above < least_regret {
                    (least_regret, point[feature]) = (below + above, [cut; 2]);
                }
            }
        }
        (point, division)
    }
}
