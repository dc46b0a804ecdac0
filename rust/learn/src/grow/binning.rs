//! Quantile binning: each column as small integer codes in value order. Bin 0 is "missing".

use foldhash::HashSet;
use lambdafair_model::Rule;

use crate::table::ColumnValues;

/// Values sampled to place the edges of a column with more distinct values than bins.
const SAMPLES_PER_BIN: usize = 64;
/// Binary searches that advance together, so that the processor overlaps their loads.
const SEARCH_BATCH_SIZE: usize = 8;

pub enum BinCodes {
    Narrow(Vec<u8>),
    Wide(Vec<u32>),
}

pub struct BinnedColumn {
    pub codes: BinCodes,
    pub n_bins: usize,
    /// The lowest and highest value in each bin; empty for categories.
    pub bin_ranges: Vec<[f64; 2]>,
}

impl BinnedColumn {
    pub fn new(values: &ColumnValues, max_bins: Option<usize>) -> Self {
        match values {
            ColumnValues::Categorical(categorical) => {
                let n_bins = categorical.names().len() + 1;
                let codes =
                    BinCodes::collect(n_bins, categorical.codes().iter().map(|&c| c as usize));
                Self { codes, n_bins, bin_ranges: Vec::new() }
            }
            ColumnValues::Numeric(numeric) => {
                let values = numeric.to_contiguous();
                let bin_limit = max_bins.unwrap_or(usize::MAX);
                let edges = find_distinct_values(&values, bin_limit)
                    .unwrap_or_else(|| compute_quantile_edges(&values, bin_limit));
                Self::from_edges(&values, &edges)
            }
        }
    }

    /// `edges` are the lowest value of each bin, except that bin 1 takes all lower ones too.
    fn from_edges(values: &[f64], edges: &[f64]) -> Self {
        let n_bins = edges.len().max(1) + 1;
        let mut inner = edges.get(1..).unwrap_or_default().to_vec();
        inner.resize((inner.len() + 1).next_power_of_two(), f64::INFINITY);
        let mut bin_ranges = vec![[f64::INFINITY, f64::NEG_INFINITY]; n_bins];
        let mut codes = BinCodes::collect(n_bins, std::iter::empty());
        for chunk in values.chunks(SEARCH_BATCH_SIZE) {
            let mut lanes = [f64::NAN; SEARCH_BATCH_SIZE];
            lanes[..chunk.len()].copy_from_slice(chunk);
            let bins = chunk.iter().zip(search_edges(&inner, &lanes)).map(|(&value, passed)| {
                let bin = passed + usize::from(!value.is_nan());
                let [low, high] = &mut bin_ranges[bin];
                if value < *low {
                    *low = value;
                }
                if value > *high {
                    *high = value;
                }
                bin
            });
            codes.extend(bins);
        }
        Self { codes, n_bins, bin_ranges }
    }

    pub fn is_numeric(&self) -> bool {
        !self.bin_ranges.is_empty()
    }

    #[inline]
    pub fn bin(&self, row: u32) -> usize {
        self.codes.get(row)
    }

    /// A threshold between two bins, or above every number if there is no upper bin.
    pub fn threshold(&self, lower: u32, upper: Option<u32>) -> f64 {
        upper.map_or(Rule::MISSING_ONLY_THRESHOLD, |upper| {
            round_number_between(
                self.bin_ranges[lower as usize][1],
                self.bin_ranges[upper as usize][0],
            )
        })
    }

    /// A value that takes the same branch as the training values of this bin.
    pub fn representative(&self, bin: usize) -> f64 {
        match self.bin_ranges.get(bin) {
            None => bin as f64,
            Some(_) if bin == 0 => f64::NAN,
            Some([low, _]) => *low,
        }
    }
}

impl BinCodes {
    #[inline]
    pub fn get(&self, row: u32) -> usize {
        match self {
            Self::Narrow(codes) => codes[row as usize].into(),
            Self::Wide(codes) => codes[row as usize] as usize,
        }
    }

    fn collect(n_bins: usize, bins: impl Iterator<Item = usize>) -> Self {
        let mut codes =
            if n_bins <= 256 { Self::Narrow(Vec::new()) } else { Self::Wide(Vec::new()) };
        codes.extend(bins);
        codes
    }

    #[inline]
    fn extend(&mut self, bins: impl Iterator<Item = usize>) {
        match self {
            Self::Narrow(codes) => codes.extend(bins.map(|bin| bin as u8)),
            Self::Wide(codes) => codes.extend(bins.map(|bin| bin as u32)),
        }
    }
}

/// Branchless binary search: the number of edges at or below each value, or 0 for NaN. The length
/// of `edges` is a power of two.
#[inline]
fn search_edges(edges: &[f64], values: &[f64; SEARCH_BATCH_SIZE]) -> [usize; SEARCH_BATCH_SIZE] {
    let (mut passed, mut step) = ([0; SEARCH_BATCH_SIZE], edges.len() / 2);
    while step > 0 {
        for (passed, &value) in passed.iter_mut().zip(values) {
            let reaches = edges[*passed + step - 1] <= value;
            *passed = std::hint::select_unpredictable(reaches, *passed + step, *passed);
        }
        step /= 2;
    }
    passed
}

fn find_distinct_values(values: &[f64], bin_limit: usize) -> Option<Vec<f64>> {
    let mut seen = HashSet::default();
    for value in values.iter().filter(|value| !value.is_nan()) {
        // Adding zero turns -0 into 0.
        if seen.insert((value + 0.0).to_bits()) && seen.len() > bin_limit {
            return None;
        }
    }
    let mut distinct: Vec<_> = seen.into_iter().map(f64::from_bits).collect();
    distinct.sort_unstable_by(f64::total_cmp);
    Some(distinct)
}

/// Edges that give bins of about equal size, where a very common value uses up only one bin.
fn compute_quantile_edges(values: &[f64], bin_limit: usize) -> Vec<f64> {
    let mut random = fastrand::Rng::with_seed(0);
    let n_present = values.iter().filter(|value| !value.is_nan()).count();
    let stride = (n_present / bin_limit.saturating_mul(SAMPLES_PER_BIN)).max(1);
    let sample = values.chunks(stride).map(|chunk| chunk[random.usize(..chunk.len())]);
    let mut sample: Vec<_> = sample.filter(|value| !value.is_nan()).collect();
    sample.sort_unstable_by(f64::total_cmp);

    let runs: Vec<_> = sample.chunk_by(|a, b| a == b).collect();
    let edges_for = |size: usize| {
        let mut filled = size;
        runs.iter().filter_map(move |run| {
            let starts_bin = filled + run.len() > size;
            filled = run.len() + if starts_bin { 0 } else { filled };
            starts_bin.then_some(run[0])
        })
    };
    let (mut too_small, mut size) = (0, sample.len());
    while too_small + 1 < size {
        let middle = too_small.midpoint(size);
        if edges_for(middle).count() <= bin_limit { size = middle } else { too_small = middle }
    }
    edges_for(size).collect()
}

/// The number with the fewest digits near the middle of `low..high`, so that rules can be printed
/// in full and still be read.
fn round_number_between(low: f64, high: f64) -> f64 {
    let (middle, tolerance) = (low.midpoint(high), high / 8.0 - low / 8.0);
    let coarsest = tolerance.log10().clamp(-300.0, 300.0) as i32 + 2;
    let rounded = (coarsest - 3..=coarsest).rev().map(|exponent| {
        let power = 10f64.powi(exponent.abs());
        if exponent < 0 {
            (middle * power).round() / power
        } else {
            (middle / power).round() * power
        }
    });
    let mut near =
        rounded.chain([middle]).filter(|candidate| (candidate - middle).abs() <= tolerance);
    near.find(|candidate| (low..high).contains(candidate)).unwrap_or(low) + 0.0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn round_number_between_is_short_and_in_range() {
        assert_eq!(round_number_between(37.0, 38.0), 37.5);
        assert_eq!(round_number_between(5013.0, 5178.0), 5100.0);
        assert_eq!(round_number_between(0.1, 0.2), 0.15);
        for (low, high) in [(1.0, 1f64.next_up()), (-f64::MAX, f64::MAX), (0.0, 5e-324)] {
            assert!((low..high).contains(&round_number_between(low, high)));
        }
    }

    #[test]
    fn quantile_edges_with_frequent_value_use_all_bins() {
        let values: Vec<_> = (0..1000).map(|i| if i < 900 { 0.0 } else { f64::from(i) }).collect();
        assert_eq!(compute_quantile_edges(&values, 11).len(), 11);
    }
}
