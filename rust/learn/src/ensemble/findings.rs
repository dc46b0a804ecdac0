//! The results of a probe. Merging them is commutative, so they do not depend on the thread count.

use foldhash::HashMap;

/// A row with one feature changed.
#[derive(Debug, Clone, Copy)]
pub struct Neighbor {
    pub feature: u32,
    pub candidate: u32,
    pub distance: f64,
    /// The distance between its score and the row's.
    pub gap: f64,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct RowFindings {
    /// The neighbor with the largest `gap - distance`, if that is positive.
    pub worst: Option<Neighbor>,
    /// The neighbor whose score moves furthest against a monotonic constraint.
    pub worst_reversal: Option<Neighbor>,
}

/// Each count is a number of rows.
#[derive(Debug, Clone, Copy, Default)]
pub struct FeatureFindings {
    /// Of gap to distance, over steps and changes of category.
    pub max_ratio: f64,
    pub max_gap: f64,
    pub changed_count: usize,
    pub flip_count: usize,
    pub violation_count: usize,
    pub reversal_count: usize,
    pub max_reversal: f64,
}

/// Two candidates whose scores differ by more than their distance.
#[derive(Debug, Clone, Copy)]
pub struct Cliff {
    pub distance: f64,
    pub row_count: usize,
    /// The largest gap, and the first row that has it.
    pub gap: f64,
    pub row: usize,
}

#[derive(Debug, Clone)]
pub struct Findings {
    pub features: Vec<FeatureFindings>,
    /// By feature, lower candidate and higher candidate.
    pub cliffs: HashMap<[u32; 3], Cliff>,
}

impl FeatureFindings {
    pub(super) fn merge(&mut self, other: &Self) {
        self.max_ratio = self.max_ratio.max(other.max_ratio);
        self.max_gap = self.max_gap.max(other.max_gap);
        self.changed_count += other.changed_count;
        self.flip_count += other.flip_count;
        self.violation_count += other.violation_count;
        self.reversal_count += other.reversal_count;
        self.max_reversal = self.max_reversal.max(other.max_reversal);
    }
}

impl Findings {
    pub(super) fn new(n_features: usize) -> Self {
        Self { features: vec![FeatureFindings::default(); n_features], cliffs: HashMap::default() }
    }

    #[inline]
    pub(super) fn add_cliff(&mut self, key: [u32; 3], cliff: Cliff) {
        let total = self.cliffs.entry(key).or_insert(Cliff { row_count: 0, ..cliff });
        total.row_count += cliff.row_count;
        if (cliff.gap, total.row) > (total.gap, cliff.row) {
            (total.gap, total.row) = (cliff.gap, cliff.row);
        }
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.features.iter_mut().zip(&other.features).for_each(|(total, part)| total.merge(part));
        other.cliffs.into_iter().for_each(|(key, cliff)| self.add_cliff(key, cliff));
    }
}
