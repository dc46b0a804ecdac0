//! The score of one row as a step function of each feature.
//!
//! At each node on the row's path, the other branch is reachable by changing only that node's
//! feature. Descending it yields ranges of candidates with their change in leaf value, which a
//! difference array sums over the trees.

use std::mem::take;

use super::compiled::{Child, CompiledEnsemble, add_values};

/// A half-open range of candidates.
pub(super) type Window = [u32; 2];

/// A step function over one feature's candidates.
#[derive(Default)]
pub(super) struct Steps {
    /// The first candidate of each constant segment, and then the end of the last.
    pub starts: Vec<u32>,
    /// The class probabilities of each segment.
    pub scores: Vec<f64>,
}

pub(super) struct Sweep<'a> {
    ensemble: &'a CompiledEnsemble,
    /// The row's candidate in each feature.
    pub candidates: Vec<u32>,
    /// The row's summed leaf values.
    pub outputs: Vec<f64>,
    /// Per feature, the candidates to evaluate. They include the row's own.
    pub windows: Vec<Window>,
    /// Per feature, the part of its window that still follows the row's path in the current tree.
    on_path: Vec<Window>,
    /// Per feature, its first slot in `differences`; a multiple of 64.
    offsets: Vec<usize>,
    differences: Vec<f64>,
    /// One bit per slot, set if the slot is in use. Scanning them replaces a sort.
    occupied: Vec<u64>,
    /// The subtrees left to descend, each with the feature and candidates that reach it.
    pending: Vec<(Child, u32, Window)>,
    path_features: Vec<usize>,
    running_outputs: Vec<f64>,
}

impl<'a> Sweep<'a> {
    pub fn new(ensemble: &'a CompiledEnsemble) -> Self {
        let (mut offsets, mut slot_count) = (Vec::new(), 0);
        for count in &ensemble.candidate_counts {
            offsets.push(slot_count);
            slot_count += (count + 1).next_multiple_of(64);
        }
        Self {
            ensemble,
            candidates: Vec::new(),
            outputs: ensemble.intercepts.clone(),
            windows: vec![[0; 2]; offsets.len()],
            on_path: Vec::new(),
            offsets,
            differences: vec![0.0; slot_count * ensemble.intercepts.len()],
            occupied: vec![0; slot_count / 64],
            pending: Vec::new(),
            path_features: Vec::new(),
            running_outputs: ensemble.intercepts.clone(),
        }
    }

    /// Walks every tree for the current `candidates` and `windows`.
    pub fn accumulate_trees(&mut self) {
        let ensemble = self.ensemble;
        self.outputs.copy_from_slice(&ensemble.intercepts);
        self.on_path.clone_from(&self.windows);
        for &root in &ensemble.roots {
            let own_values = ensemble.get_values(self.walk_path(root));
            add_values(&mut self.outputs, own_values);
            while let Some((node, feature, window)) = self.pending.pop() {
                let (leaf, window) = self.descend(node, feature, window);
                self.add_range(feature as usize, window, ensemble.get_values(leaf), own_values);
            }
        }
    }

    /// Writes the step function of `feature`, and clears its part of the difference array.
    /// Returns false, with `steps` unspecified, if the score is constant in the window.
    pub fn take_steps(&mut self, feature: usize, steps: &mut Steps) -> bool {
        let (offset, [low, high]) = (self.offsets[feature], self.windows[feature]);
        let (n_outputs, n_classes) = (self.outputs.len(), self.ensemble.n_classes());
        steps.starts.clear();
        let words = (offset + low as usize) / 64..=(offset + high as usize) / 64;
        for (word, occupied) in words.clone().zip(&mut self.occupied[words]) {
            let mut bits = take(occupied);
            while bits != 0 {
                steps.starts.push((word * 64 - offset) as u32 + bits.trailing_zeros());
                bits &= bits - 1;
            }
        }
        let (Some(&first), Some(&last)) = (steps.starts.first(), steps.starts.last()) else {
            return false;
        };
        if first != low {
            steps.starts.insert(0, low);
        }
        if last != high {
            steps.starts.push(high);
        }
        steps.scores.resize(steps.starts.len() * n_classes, 0.0);
        self.running_outputs.copy_from_slice(&self.outputs);
        for (&start, scores) in steps.starts.iter().zip(steps.scores.chunks_mut(n_classes)) {
            let differences = &mut self.differences[(offset + start as usize) * n_outputs..];
            for (output, difference) in self.running_outputs.iter_mut().zip(differences) {
                *output += take(difference);
            }
            self.ensemble.apply_link(&self.running_outputs, scores);
        }
        true
    }

    /// Returns the row's leaf, and queues each branch not taken that a window reaches.
    #[inline]
    fn walk_path(&mut self, mut node: Child) -> Child {
        while !node.is_leaf() {
            let split = self.ensemble.get_split(node);
            let feature = split.feature as usize;
            let [low, high] = self.on_path[feature];
            let branch = usize::from(self.candidates[feature] >= split.cut);
            if (low < split.cut) & (split.cut < high) {
                let halves = [[low, split.cut], [split.cut, high]];
                self.on_path[feature] = halves[branch];
                self.path_features.push(feature);
                self.pending.push((split.children[1 - branch], split.feature, halves[1 - branch]));
            }
            node = split.children[branch];
        }
        for feature in self.path_features.drain(..) {
            self.on_path[feature] = self.windows[feature];
        }
        node
    }

    /// Follows the lowest candidates of `window` to a leaf, and queues the others.
    #[inline]
    fn descend(&mut self, mut node: Child, feature: u32, window: Window) -> (Child, Window) {
        let [low, mut high] = window;
        let own_candidate = std::mem::replace(&mut self.candidates[feature as usize], low);
        while !node.is_leaf() {
            let split = self.ensemble.get_split(node);
            if (split.feature == feature) & (low < split.cut) & (split.cut < high) {
                self.pending.push((split.children[1], feature, [split.cut, high]));
                high = split.cut;
            }
            node = split.select_child(self.candidates[split.feature as usize]);
        }
        self.candidates[feature as usize] = own_candidate;
        (node, [low, high])
    }

    #[inline]
    fn add_range(&mut self, feature: usize, window: Window, values: &[f64], own_values: &[f64]) {
        let offset = self.offsets[feature];
        let (start, end) = (offset + window[0] as usize, offset + window[1] as usize);
        self.occupied[start / 64] |= 1 << (start % 64);
        self.occupied[end / 64] |= 1 << (end % 64);
        for (output, (value, own_value)) in values.iter().zip(own_values).enumerate() {
            self.differences[start * values.len() + output] += value - own_value;
            self.differences[end * values.len() + output] -= value - own_value;
        }
    }
}
