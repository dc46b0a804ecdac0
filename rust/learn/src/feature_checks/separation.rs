//! The separation ratio: the mean squared difference in a target between two rows that are close
//! in a feature, divided by that between two random rows. It is 1 for a target that is independent
//! of the feature, and 0 for one that the feature determines.
//!
//! The target is membership of a protected group, or the rank of a score, an outcome or another
//! feature.

use foldhash::{HashMap, HashMapExt};

use crate::table::ColumnValues;

/// A numeric column with more distinct values is cut at quantiles.
const MAX_BINS: usize = 128;
const MIN_BIN_ROWS: usize = 4;

/// The bin of each row. Rows in one bin are close: they share a category, or a narrow range.
#[derive(Debug, Clone)]
pub(super) struct Bins {
    /// 0 is a missing value.
    pub codes: Vec<u32>,
    /// Rows per code.
    pub sizes: Vec<usize>,
    /// Whether the codes follow the order of numbers.
    pub is_ordered: bool,
}

impl Bins {
    pub fn from_codes(codes: Vec<u32>, is_ordered: bool) -> Self {
        let mut sizes = vec![0; codes.iter().max().map_or(1, |&code| code as usize + 1)];
        codes.iter().for_each(|&code| sizes[code as usize] += 1);
        Self { codes, sizes, is_ordered }
    }

    /// One bin for each distinct key; `None` is a missing value.
    pub fn from_keys(keys: impl Iterator<Item = Option<u64>>) -> Self {
        let mut code_of = HashMap::new();
        let mut encode = |key| {
            let next = code_of.len() as u32 + 1;
            *code_of.entry(key).or_insert(next)
        };
        Self::from_codes(keys.map(|key| key.map_or(0, &mut encode)).collect(), false)
    }

    /// Equal values always share a bin, so the order of the rows does not matter.
    pub fn from_numbers(values: &[f64]) -> Self {
        let mut sorted: Vec<_> = values.iter().copied().filter(|value| !value.is_nan()).collect();
        sorted.sort_unstable_by(f64::total_cmp);
        let bin_count = (sorted.len() / MIN_BIN_ROWS).clamp(1, MAX_BINS);
        let runs = || sorted.chunk_by(|a, b| a == b);
        let bin_rows = if runs().nth(bin_count).is_some() { sorted.len() / bin_count } else { 1 };
        let (mut starts, mut filled) = (Vec::new(), bin_rows);
        for run in runs() {
            if filled >= bin_rows || run.len() >= bin_rows {
                starts.push(run[0]);
                filled = 0;
            }
            filled += run.len();
        }
        // NaN fails every comparison, and so gets code 0.
        let encode = |value: &f64| starts.partition_point(|start| start <= value) as u32;
        Self::from_codes(values.iter().map(encode).collect(), true)
    }

    /// The bins of `rows` of a column.
    pub fn from_rows(values: &ColumnValues, rows: impl Iterator<Item = usize>) -> Self {
        match values {
            ColumnValues::Numeric(column) => {
                Self::from_numbers(&rows.map(|row| column.get(row)).collect::<Vec<_>>())
            }
            ColumnValues::Categorical(column) => {
                Self::from_codes(rows.map(|row| column.codes()[row]).collect(), false)
            }
        }
    }

    /// The separation of `targets`, one for each row. Rows with a missing value are skipped.
    pub fn measure_separation(&self, targets: &[f64]) -> Separation {
        let mut bins = vec![Moments::default(); self.sizes.len()];
        for (&code, &target) in self.codes.iter().zip(targets).filter(|pair| !pair.1.is_nan()) {
            bins[code as usize] += Moments { count: 1.0, sum: target, squares: target * target };
        }
        let mut separation = Separation::default();
        bins[1..].iter().filter(|bin| bin.count > 1.0).for_each(|&bin| separation.add_bin(bin));
        separation
    }

    pub fn count_occupied(&self) -> usize {
        self.sizes.iter().filter(|&&size| size > 0).count()
    }

    /// Row indices, sorted by bin.
    pub fn sort_rows(&self) -> Vec<u32> {
        let mut offsets = Vec::with_capacity(self.sizes.len());
        self.sizes.iter().fold(0, |offset, size| {
            offsets.push(offset);
            offset + size
        });
        let mut rows = vec![0; self.codes.len()];
        for (row, &code) in self.codes.iter().enumerate() {
            rows[offsets[code as usize]] = row as u32;
            offsets[code as usize] += 1;
        }
        rows
    }
}

/// The midrank of each value, so that outliers have no leverage. NaN stays NaN.
pub(super) fn compute_ranks(values: &[f64]) -> Vec<f64> {
    let mut order: Vec<_> = (0..values.len()).filter(|&row| !values[row].is_nan()).collect();
    order.sort_unstable_by(|&a, &b| values[a].total_cmp(&values[b]));
    let (mut ranks, mut start) = (vec![f64::NAN; values.len()], 0.0);
    for tied in order.chunk_by(|&a, &b| values[a] == values[b]) {
        tied.iter().for_each(|&row| ranks[row] = start + tied.len() as f64 / 2.0);
        start += tied.len() as f64;
    }
    ranks
}

/// The count, sum and sum of squares of a target in some rows.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Moments {
    pub count: f64,
    pub sum: f64,
    pub squares: f64,
}

impl Moments {
    /// For a target that is 1 in `member_count` of `row_count` rows, and otherwise 0.
    pub fn from_indicator(member_count: usize, row_count: usize) -> Self {
        Self { count: row_count as f64, sum: member_count as f64, squares: member_count as f64 }
    }

    /// The sum over rows of the expected squared difference from a random other row.
    fn sum_squared_differences(self) -> f64 {
        2.0 * (self.count * self.squares - self.sum * self.sum) / (self.count - 1.0).max(1.0)
    }
}

impl std::ops::AddAssign for Moments {
    fn add_assign(&mut self, other: Self) {
        self.count += other.count;
        self.sum += other.sum;
        self.squares += other.squares;
    }
}

/// Accumulates the separation ratio, one bin at a time.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Separation {
    within_bins: f64,
    total: Moments,
    /// The bins of at least two rows.
    pub bin_count: usize,
}

impl Separation {
    /// `bin` has at least two rows.
    pub fn add_bin(&mut self, bin: Moments) {
        self.within_bins += bin.sum_squared_differences();
        self.total += bin;
        self.bin_count += 1;
    }

    /// The ratio's denominator. For a group, the number of random pairs that cross its boundary.
    pub fn compute_baseline(&self) -> f64 {
        self.total.sum_squared_differences()
    }

    /// NaN for a constant target.
    pub fn compute_ratio(&self) -> f64 {
        self.within_bins / self.compute_baseline()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn separation_ratio_random_bins_matches_all_pairs() {
        let mut rng = fastrand::Rng::with_seed(0);
        let rows: Vec<_> = (0..200).map(|_| (rng.u32(1..7), rng.f64())).collect();
        let (codes, targets): (Vec<_>, Vec<_>) = rows.iter().copied().unzip();
        let actual = Bins::from_codes(codes, false).measure_separation(&targets).compute_ratio();
        let sum_over_pairs = |is_binned: bool| -> f64 {
            let compute_mean_square = |row: &(u32, f64)| {
                let peers = || rows.iter().filter(|other| !is_binned || other.0 == row.0);
                let sum: f64 = peers().map(|other| (other.1 - row.1).powi(2)).sum();
                sum / (peers().count() - 1) as f64
            };
            rows.iter().map(compute_mean_square).sum()
        };
        assert!((actual - sum_over_pairs(true) / sum_over_pairs(false)).abs() < 1e-12);
    }
}
