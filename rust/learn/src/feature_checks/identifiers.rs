//! Finds identifiers: features whose values each stand for one row, or one entity's few rows.
//!
//! A repeated identifier resembles a postal code, so it takes two of three kinds of evidence: its
//! name, counts that are more even than independent draws give, and a low separation ratio in
//! another feature or the outcome. A low ratio in most other features is enough by itself.

use super::separation::{Bins, compute_ranks};
use super::{MAX_REPLICATE_RATIO, MIN_IDENTIFIER_VALUES, MIN_ROWS};
use crate::table::{CategoricalColumn, ColumnValues, find_min_max};

/// So many values drawn freely from their range would repeat this often; a row number does not.
const EXPECTED_REPEATS: f64 = 10.0;
/// A row number still fills this much of its range after rows were sampled or filtered.
const MIN_DENSITY: f64 = 0.02;
/// From this density on, amounts in duplicated rows are not underdispersed.
const MIN_REPEATED_DENSITY: f64 = 0.4;
/// Up to this many rows per value, on average, a name or even counts are enough by themselves.
const MAX_SPARSE_REPEATS: f64 = 6.0;
const SCREEN_SIZE: usize = 256;
/// The separation ratios are estimated from this many values, and this many rows of each.
const SAMPLED_VALUES: usize = 128;
const SAMPLED_ROWS_PER_VALUE: usize = 8;
/// A feature with fewer distinct values may be a coarser level of the same hierarchy.
const MIN_REPLICATED_VALUES: usize = 5;
/// A feature with fewer distinct values may be the period of a panel.
const MIN_VARYING_VALUES: usize = 13;
const IDENTIFIER_WORDS: [&str; 8] = ["id", "no", "nr", "num", "number", "key", "ref", "reference"];
/// An area has attributes of its own, so by its values alone it looks like a customer in a panel.
const AREA_WORDS: &str = "area block borough canton cbsa city commune country county district \
    fips geo geoid locality metro msa municipality neighborhood neighbourhood parish plz postal \
    postcode precinct prefecture province region state suburb town township tract village ward \
    zcta zip zipcode zone";

/// `features[index]`, with the columns that it is compared with.
pub(super) struct Candidate<'a> {
    pub name: &'a str,
    pub features: &'a [ColumnValues<'a>],
    pub index: usize,
    pub outcomes: Option<&'a [u32]>,
}

/// How the other numeric features behave among rows that share a value.
#[derive(Default)]
struct Replication {
    /// Features that are nearly constant in those rows.
    replicated_count: usize,
    /// Many-valued features that are not.
    varying_count: usize,
    has_replicated_outcome: bool,
}

impl Replication {
    fn is_majority(&self) -> bool {
        self.replicated_count > self.varying_count.max(1)
    }

    fn is_present(&self) -> bool {
        self.replicated_count > 0 || self.has_replicated_outcome
    }
}

impl Candidate<'_> {
    pub fn find_text_identifier(&self, column: &CategoricalColumn) -> Option<String> {
        let (distinct, present) = (column.names().len(), column.n_present());
        if distinct < MIN_ROWS * 9 / 10 || present < MIN_ROWS {
            return None;
        }
        let is_email = |text: &&String| text.split_once('@').is_some_and(|at| at.1.contains('.'));
        let is_repeated_identifier = || {
            let is_even = is_underdispersed(&column.counts()[1..]);
            let is_named = has_identifier_name(self.name, 0.0);
            if (is_even || is_named) && present as f64 <= MAX_SPARSE_REPEATS * distinct as f64 {
                return true;
            }
            !has_area_name(self.name) && {
                let replication = self.measure_replication(column.codes(), column.counts());
                replication.is_majority()
                    || (is_even && is_named)
                    || ((is_even || is_named) && replication.is_present())
            }
        };
        let is_identifier = distinct * 10 >= present * 9
            || 2 * column.names().iter().filter(is_email).count() > distinct
            || (distinct >= MIN_IDENTIFIER_VALUES && is_repeated_identifier());
        is_identifier.then(|| {
            format!("has {distinct} distinct values in {present} rows, like an identifier")
        })
    }

    pub fn find_integer_identifier(&self, values: &[f64]) -> Option<String> {
        if !may_be_identifier(values) {
            return None;
        }
        let (low, high) = find_min_max(values);
        let span = high - low + 1.0;
        let present = || values.iter().copied().filter(|value| !value.is_nan());
        let count = values.iter().map(|value| usize::from(!value.is_nan())).sum::<usize>() as f64;
        if !span.is_finite() || span.min(count) < MIN_ROWS as f64 {
            return None;
        }
        // By its values alone, a ten-digit account number cannot be told from an amount.
        let is_named = has_identifier_name(self.name, high);
        // Long codes have one width, or are spread evenly like hashes; amounts are skewed.
        let is_long_code = (low >= 1e5 && low.log10().floor() == high.log10().floor())
            || (high >= 1e7 && present().sum::<f64>() >= count * high / 3.0);
        // A narrow range with many rows per value is an age or a count.
        let max_count = if span < 100.0 { MAX_SPARSE_REPEATS * span } else { f64::INFINITY };
        let may_fill_range = (MIN_REPEATED_DENSITY * span..=max_count).contains(&count);
        let is_serial = is_row_number(present(), count, low, span);
        if !(is_serial || is_named || is_long_code || may_fill_range)
            || present().any(|value| value.fract() != 0.0)
        {
            return None;
        }
        if is_serial {
            return Some("looks like a running row number".into());
        }
        let bins = Bins::from_keys(values.iter().map(|v| (!v.is_nan()).then(|| v.to_bits())));
        let distinct = bins.sizes.len() - 1;
        let max_repeats = if distinct < MIN_IDENTIFIER_VALUES { 2.0 } else { MAX_SPARSE_REPEATS };
        let is_sparse = count <= max_repeats * distinct as f64;
        if is_named && is_sparse && distinct >= MIN_ROWS {
            return Some("has the name of an identifier, and integers that seldom repeat".into());
        }
        let is_code = is_long_code && present().any(|value| value % 10.0 != 0.0);
        let fills_range = distinct as f64 >= MIN_REPEATED_DENSITY * span;
        if distinct < MIN_IDENTIFIER_VALUES
            || !(is_named || is_code || fills_range)
            || has_area_name(self.name)
        {
            return None;
        }
        let is_even = is_underdispersed(&bins.sizes[1..]);
        let replication = self.measure_replication(&bins.codes, &bins.sizes);
        let is_identifier = if is_named {
            is_even || replication.is_present()
        } else if fills_range {
            // Amounts this dense would coincide in unrelated rows, and so replicate nothing.
            let is_percentile = low == 0.0 && high.log10().fract() == 0.0;
            replication.is_majority()
                || (is_even
                    && (replication.is_present() || (is_sparse && !is_percentile))
                    && !self.is_design_factor(&bins))
        } else {
            // Repeated rows give an amount even counts too, unless it is too long for an amount.
            let is_unexplained = replication.replicated_count == 0 && replication.varying_count > 0;
            is_even && (is_unexplained || high >= 1e9)
        };
        is_identifier.then(|| {
            format!("has {distinct} distinct integers in {count} rows, like an identifier")
        })
    }

    fn iter_other_features(&self) -> impl Iterator<Item = &ColumnValues<'_>> {
        self.features[..self.index].iter().chain(&self.features[self.index + 1..])
    }

    /// `codes` holds each row's value, from 1, and `counts` the rows per code.
    fn measure_replication(&self, codes: &[u32], counts: &[usize]) -> Replication {
        let rows = sample_repeated_rows(codes, counts);
        let bins = Bins::from_keys(rows.iter().map(|&row| Some(codes[row].into())));
        let mut replication = Replication::default();
        if bins.count_occupied() < MIN_ROWS {
            return replication;
        }
        // A target that is also close in adjacent numbers is a smooth function of a real input.
        let ranges = matches!(self.features[self.index], ColumnValues::Numeric(_)).then(|| {
            let fine = Bins::from_rows(&self.features[self.index], rows.iter().copied());
            Bins::from_codes(fine.codes.iter().map(|code| code.div_ceil(8)).collect(), true)
        });
        let is_replicated = |targets: &[f64]| {
            let ranks = compute_ranks(targets);
            let compute_ratio = |bins: &Bins| bins.measure_separation(&ranks).compute_ratio();
            compute_ratio(&bins) < MAX_REPLICATE_RATIO
                && ranges.as_ref().is_none_or(|ranges| compute_ratio(ranges) > 0.5)
        };
        for feature in self.iter_other_features() {
            let ColumnValues::Numeric(column) = feature else { continue };
            let targets: Vec<_> = rows.iter().map(|&row| column.get(row)).collect();
            let distinct =
                Bins::from_keys(targets.iter().map(|v| Some(v.to_bits()))).sizes.len() - 1;
            if distinct >= MIN_REPLICATED_VALUES && is_replicated(&targets) {
                replication.replicated_count += 1;
            } else if distinct >= MIN_VARYING_VALUES {
                replication.varying_count += 1;
            }
        }
        replication.has_replicated_outcome = self.outcomes.is_some_and(|outcomes| {
            is_replicated(&rows.iter().map(|&row| outcomes[row].into()).collect::<Vec<_>>())
        });
        replication
    }

    /// Whether every value occurs with the same values of each other feature, as in a grid.
    fn is_design_factor(&self, bins: &Bins) -> bool {
        let is_crossed = |feature: &ColumnValues| {
            let mut digests = vec![0_u64; bins.sizes.len()];
            for (row, &code) in bins.codes.iter().enumerate() {
                let digest = &mut digests[code as usize];
                *digest = digest.wrapping_add(feature.get(row).to_bits().rotate_right(32));
            }
            digests[1..].array_windows().all(|[a, b]| a == b)
        };
        self.features.len() > 1 && self.iter_other_features().all(is_crossed)
    }
}

/// Evenly spaced rows of evenly spaced values, among the values that occur more than once.
fn sample_repeated_rows(codes: &[u32], counts: &[usize]) -> Vec<usize> {
    let repeated: Vec<_> = (1..counts.len()).filter(|&code| counts[code] > 1).collect();
    // Per code, the rows to skip before the next sampled one.
    let mut skips = vec![usize::MAX; counts.len()];
    let step = repeated.len().div_ceil(SAMPLED_VALUES).max(1);
    repeated.iter().step_by(step).for_each(|&code| skips[code] = 0);
    let is_sampled = |&row: &usize| {
        let code = codes[row] as usize;
        let is_due = skips[code] == 0;
        skips[code] =
            if is_due { counts[code].div_ceil(SAMPLED_ROWS_PER_VALUE) } else { skips[code] } - 1;
        is_due
    };
    (0..codes.len()).filter(is_sampled).collect()
}

/// Whether the rows per value are more even than independent draws allow.
///
/// Draws from any distribution, such as postal codes, give a Poisson mixture of counts. Its
/// variance is at least its mean, and its factorial moments satisfy F3 F1 >= F2². Only the second
/// bound holds for small counts, whose zeros are not observed.
fn is_underdispersed(counts: &[usize]) -> bool {
    let row_count = counts.iter().sum::<usize>();
    // A value in far more rows than the others is a placeholder, such as "walk-in".
    let max_count = (4 * row_count / counts.len()).max(32);
    let (mut distinct, mut rows, mut pairs, mut triples) = (0.0, 0.0, 0.0, 0.0);
    for count in counts.iter().filter(|&&count| count <= max_count).map(|&count| count as f64) {
        distinct += 1.0;
        rows += count;
        pairs += count * (count - 1.0) / 2.0;
        triples += count * (count - 1.0) * (count - 2.0) / 6.0;
    }
    let mean = rows / distinct;
    let expected: f64 = 2.0 * pairs * pairs / (3.0 * rows);
    2.0 * rows > row_count as f64
        && if mean > MAX_SPARSE_REPEATS {
            (2.0 * pairs + rows) / distinct - mean * mean < 0.4 * mean
        } else {
            expected - triples > (4.0 * expected.sqrt()).max(0.1 * expected)
        }
}

/// A screen on evenly spaced rows: integers, of which at least a sixth are distinct.
fn may_be_identifier(values: &[f64]) -> bool {
    let spaced = values.iter().copied().step_by((values.len() / SCREEN_SIZE).max(1));
    let mut sample: Vec<_> = spaced.filter(|value| !value.is_nan()).collect();
    sample.sort_unstable_by(f64::total_cmp);
    let count = sample.len().min(SCREEN_SIZE);
    sample.dedup();
    count <= 6 * sample.len() && sample.iter().all(|value| value.fract() == 0.0)
}

/// Whether values are dense in their range, yet repeat far less often than random draws would.
fn is_row_number(values: impl Iterator<Item = f64>, count: f64, low: f64, span: f64) -> bool {
    let is_dense = count * count / (2.0 * span) >= EXPECTED_REPEATS && count >= MIN_DENSITY * span;
    if count > 2.0 * span || !is_dense {
        return false;
    }
    // A few rows that a join or an export doubled must not hide it.
    let expected_repeats = count + span * (-count / span).exp_m1();
    let max_repeats = ((expected_repeats - EXPECTED_REPEATS) / 5.0).max(0.0) as usize;
    let mut seen = vec![0_u64; span as usize / 64 + 1];
    let mut repeats = values.map(|value| (value - low) as usize).filter(|offset| {
        let (word, bit) = (&mut seen[offset / 64], 1 << (offset % 64));
        std::mem::replace(word, *word | bit) & bit != 0
    });
    repeats.nth(max_repeats).is_none() && seen.iter().any(|word| word & (word >> 1) != 0)
}

/// `id` before the last word may only qualify a quantity, as in `DAYS_ID_ISSUED`, so it counts
/// only for values of six digits or more.
fn has_identifier_name(name: &str, max_value: f64) -> bool {
    let words = split_words(name);
    let is_named = words.last().is_some_and(|word| IDENTIFIER_WORDS.contains(&word.as_str()))
        || (words.iter().any(|word| word == "id") && max_value >= 1e5);
    is_named && !has_area_name(name)
}

fn has_area_name(name: &str) -> bool {
    split_words(name).iter().any(|word| AREA_WORDS.split_whitespace().any(|area| area == word))
}

/// The lower-case words of a name in snake case, camel case or plain text.
fn split_words(name: &str) -> Vec<String> {
    let (mut spaced, mut after_lowercase) = (String::new(), false);
    for letter in name.chars() {
        if after_lowercase && letter.is_uppercase() {
            spaced.push(' ');
        }
        spaced.push(if letter.is_alphabetic() { letter.to_ascii_lowercase() } else { ' ' });
        after_lowercase = letter.is_lowercase();
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}
