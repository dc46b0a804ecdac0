//! Finds features that determine a protected group, so that no similar pair crosses groups.

use std::ops::Range;

use super::Stage;
use super::separation::{Bins, Moments, Separation};
use crate::table::ColumnValues;

const MAX_CROSSING_RATIO: f64 = 0.05;
/// A fine partition, such as postal codes, may be strongly segregated and still be a real input.
const MAX_FINE_CROSSING_RATIO: f64 = 0.01;
const MAX_COARSE_CATEGORIES: usize = 50;
const MAX_SCREEN_RATIO: f64 = 0.3;
/// With fewer crossings by chance, their absence is no evidence.
const MIN_CHANCE_CROSSINGS: f64 = 15.0;
const MIN_GROUP_FRACTION: f64 = 0.01;
/// The extreme tails of two correlated numbers often hold the same rows.
const MIN_TAIL_FRACTION: f64 = 0.05;
/// A numeric protected column with at most this many values may hold category codes.
const MAX_CODES: usize = 20;

/// The separation of one group from the other rows.
#[derive(Clone, Copy, Default)]
struct Crossings {
    separation: Separation,
    /// How often the group gains or loses the majority from one bin to the next.
    majority_changes: usize,
    had_majority: Option<bool>,
}

impl Crossings {
    fn add_bin(&mut self, member_count: usize, row_count: usize) {
        let has_majority = 2 * member_count > row_count;
        self.majority_changes += usize::from(self.had_majority == Some(!has_majority));
        self.had_majority = Some(has_majority);
        self.separation.add_bin(Moments::from_indicator(member_count, row_count));
    }
}

/// A protected column, or the combination of all of them.
struct Grouping {
    /// `None` for the combination.
    index: Option<usize>,
    bins: Bins,
    /// Each group is a range of codes: one category, or the numbers up to a threshold.
    groups: Vec<Range<usize>>,
}

impl Grouping {
    fn new(index: Option<usize>, bins: Bins, stage: Stage) -> Self {
        let present = bins.sizes[1..].iter().sum::<usize>() as f64;
        let slack = if stage.is_screen() { 0.25 } else { 1.0 };
        let is_large = |size: usize, fraction: f64| size as f64 >= slack * fraction * present;
        let mut groups = Vec::new();
        let mut below = 0;
        for (code, &size) in bins.sizes.iter().enumerate().skip(1) {
            if is_categorical(&bins) && is_large(size, MIN_GROUP_FRACTION) {
                groups.push(code..code + 1);
            }
            below += size;
            if bins.is_ordered && is_large(below.min(present as usize - below), MIN_TAIL_FRACTION) {
                groups.push(1..code + 1);
            }
        }
        Self { index, bins, groups }
    }

    /// Whether `feature` separates some group from the other rows. `rows` are sorted by its bins.
    fn is_determined_by(&self, feature: &Bins, rows: &[u32], stage: Stage) -> bool {
        let mut crossings = vec![Crossings::default(); self.groups.len()];
        let mut counts = vec![0; self.bins.sizes.len()];
        let (mut remaining, mut bin_count) = (rows, 0);
        for &size in &feature.sizes {
            let bin;
            (bin, remaining) = remaining.split_at(size);
            let codes = || bin.iter().map(|&row| self.bins.codes[row as usize] as usize);
            codes().for_each(|code| counts[code] += 1);
            let present = size - counts[0];
            if present > 1 {
                bin_count += 1;
                // Ranges from code 1 come in ascending order, so one running sum serves them all.
                let (mut end, mut below) = (1, 0);
                for (group, crossings) in self.groups.iter().zip(&mut crossings) {
                    let members = if group.start == 1 {
                        below += counts[end..group.end].iter().sum::<usize>();
                        end = group.end;
                        below
                    } else {
                        counts[group.start]
                    };
                    crossings.add_bin(members, present);
                }
            }
            codes().for_each(|code| counts[code] = 0);
        }
        let is_fine = !feature.is_ordered && feature.count_occupied() > MAX_COARSE_CATEGORIES;
        let (max_ratio, min_crossings) = match stage {
            // A sample of a fine partition holds too few close pairs to rule it out.
            Stage::Screen(_) if is_fine && 4 * feature.count_occupied() > rows.len() => {
                return true;
            }
            Stage::Screen(_) => (MAX_SCREEN_RATIO, MIN_CHANCE_CROSSINGS / 4.0),
            Stage::Confirm if is_fine => (MAX_FINE_CROSSING_RATIO, MIN_CHANCE_CROSSINGS),
            Stage::Confirm => (MAX_CROSSING_RATIO, MIN_CHANCE_CROSSINGS),
        };
        // Groups that alternate along a number are still compared across adjacent bins.
        let max_changes = if feature.is_ordered { (bin_count / 4).max(4) } else { usize::MAX };
        crossings.iter().any(|group| {
            group.separation.compute_baseline() >= min_crossings
                && group.separation.compute_ratio() < max_ratio
                && group.majority_changes <= max_changes
        })
    }

    /// For a two-valued feature: a value that occurs in one group only, and that group's code.
    fn find_nested_value(&self, feature: &Bins, stage: Stage) -> Option<(u32, u32)> {
        (1..feature.sizes.len() as u32).find_map(|value| {
            let pairs = feature.codes.iter().zip(&self.bins.codes);
            let mut groups = pairs.filter(|pair| *pair.0 == value && *pair.1 > 0).map(|p| *p.1);
            let group = groups.next()?;
            let fraction = self.bins.sizes[group as usize] as f64 / feature.codes.len() as f64;
            let p_value = fraction.powf(feature.sizes[value as usize] as f64);
            let is_nested = groups.all(|other| other == group);
            (is_nested && (stage.is_screen() || p_value < 1e-3)).then_some((value, group))
        })
    }
}

fn is_categorical(bins: &Bins) -> bool {
    !bins.is_ordered || bins.sizes.len() <= MAX_CODES + 1
}

fn read_bins(values: &ColumnValues, stage: Stage) -> Bins {
    match stage {
        Stage::Screen(rows) => Bins::from_rows(values, rows.iter().copied()),
        Stage::Confirm => Bins::from_rows(values, 0..values.n_rows()),
    }
}

fn read_groupings(protected: &[ColumnValues], stage: Stage) -> Vec<Grouping> {
    let columns: Vec<_> = protected.iter().map(|v| read_bins(v, Stage::Confirm)).collect();
    let combined = (columns.iter().filter(|bins| is_categorical(bins)).count() > 1).then(|| {
        let mut parts = columns.iter().filter(|bins| is_categorical(bins));
        let first = parts.next().expect("two columns are categorical").clone();
        parts.fold(first, |combined, bins| {
            let combine = |(&a, &b)| (a > 0 && b > 0).then(|| u64::from(a) << 32 | u64::from(b));
            Bins::from_keys(combined.codes.iter().zip(&bins.codes).map(combine))
        })
    });
    let singles = columns.into_iter().enumerate().map(|(index, bins)| (Some(index), bins));
    let all = singles.chain(combined.map(|bins| (None, bins)));
    all.map(|(index, bins)| Grouping::new(index, bins, stage)).collect()
}

/// The union of the dummies that lie within one group.
struct DummyUnion {
    grouping_index: usize,
    group: u32,
    features: Vec<usize>,
    codes: Vec<u32>,
}

/// Each feature that determines a group, alone or with the other dummies of one encoding, and the
/// index of the protected column; `None` stands for their combination.
///
/// `protected` holds only the rows of `stage`, and `features` hold all rows.
pub fn find_determined_protected(
    features: &[ColumnValues],
    protected: &[ColumnValues],
    stage: Stage,
) -> Vec<(usize, Option<usize>)> {
    let groupings = read_groupings(protected, stage);
    let (mut found, mut unions) = (Vec::new(), Vec::<DummyUnion>::new());
    for (index, values) in features.iter().enumerate() {
        let bins = read_bins(values, stage);
        let rows = bins.sort_rows();
        if let Some(grouping) = groupings.iter().find(|g| g.is_determined_by(&bins, &rows, stage)) {
            found.push((index, grouping.index));
            continue;
        }
        if bins.count_occupied() != 2 {
            continue;
        }
        for (grouping_index, grouping) in groupings.iter().enumerate() {
            let Some((value, group)) = grouping.find_nested_value(&bins, stage) else { continue };
            let key = (grouping_index, group);
            let position = unions.iter().position(|u| (u.grouping_index, u.group) == key);
            let position = position.unwrap_or_else(|| {
                let codes = vec![0; rows.len()];
                unions.push(DummyUnion { grouping_index, group, features: Vec::new(), codes });
                unions.len() - 1
            });
            let union = &mut unions[position];
            union.features.push(index);
            union.codes.iter_mut().zip(&bins.codes).for_each(|(u, &c)| *u |= u32::from(c == value));
        }
    }
    for union in unions {
        let (grouping, bins) =
            (&groupings[union.grouping_index], Bins::from_codes(union.codes, false));
        if grouping.is_determined_by(&bins, &bins.sort_rows(), stage) {
            found.extend(union.features.into_iter().map(|index| (index, grouping.index)));
        }
    }
    found
}
