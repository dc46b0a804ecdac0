//! A column to score, borrowed in the form in which table libraries hold it.

use std::iter::once;

use foldhash::HashMap;
use lambdafair_model::text::normalize_category;
use lambdafair_model::{MISSING_CATEGORY, Schema, run_vectorized};

use crate::error::Result;
use crate::table::{ColumnValues, MIN_PERCENT, MIN_ROW_COUNT, NumericColumn};

#[derive(Debug, Clone, Copy)]
pub enum BatchColumn<'a> {
    Numeric(NumericColumn<'a>),
    Integer(&'a [i64]),
    /// Each row's index in the raw categories. A negative index is a missing value, and one past
    /// the end is an unlisted category.
    Dictionary(Indices<'a>, &'a [String]),
}

#[derive(Debug, Clone, Copy)]
pub enum Indices<'a> {
    I8(&'a [i8]),
    I16(&'a [i16]),
    I32(&'a [i32]),
    /// The index plus 1, as in a [`CategoricalColumn`](crate::table::CategoricalColumn).
    Codes(&'a [u32]),
}

/// Evaluates `$body` with `$slice` as the indices, and `$to_code` as a function from one of them to
/// the index plus 1.
macro_rules! with_indices {
    ($indices:expr, |$slice:ident, $to_code:ident| $body:expr) => {
        match $indices {
            Indices::I8($slice) => with_indices!(@signed i8, $to_code, $body),
            Indices::I16($slice) => with_indices!(@signed i16, $to_code, $body),
            Indices::I32($slice) => with_indices!(@signed i32, $to_code, $body),
            Indices::Codes($slice) => {
                let $to_code = |code: u32| code as usize;
                $body
            }
        }
    };
    (@signed $type:ty, $to_code:ident, $body:expr) => {{
        let $to_code = |index: $type| (index as isize + 1) as usize;
        $body
    }};
}

impl<'a> From<ColumnValues<'a>> for BatchColumn<'a> {
    fn from(values: ColumnValues<'a>) -> Self {
        match values {
            ColumnValues::Numeric(numeric) => Self::Numeric(numeric),
            ColumnValues::Categorical(column) => {
                Self::Dictionary(Indices::Codes(column.codes()), column.unpooled_names())
            }
        }
    }
}

impl BatchColumn<'_> {
    pub(crate) fn n_rows(&self) -> usize {
        match *self {
            Self::Numeric(numeric) => numeric.n_rows(),
            Self::Integer(values) => values.len(),
            Self::Dictionary(indices, _) => with_indices!(indices, |slice, _to_code| slice.len()),
        }
    }

    /// The codes of `schema`'s column `index` for a missing value, each raw category, and an
    /// unlisted category. Empty for a numeric column.
    pub(crate) fn build_recoding(&self, schema: &Schema, index: usize) -> Vec<f64> {
        let Self::Dictionary(_, categories) = self else { return Vec::new() };
        let codes = categories.iter().map(|category| schema.code(index, category));
        let codes = once(MISSING_CATEGORY).chain(codes).chain([schema.unseen_code(index)]);
        codes.map(f64::from).collect()
    }

    /// Fills `out` with the encoded values from row `start` on. Errors name the column `name`.
    pub(crate) fn encode(
        &self,
        name: &str,
        recoding: &[f64],
        start: usize,
        out: &mut [f64],
    ) -> Result<()> {
        match *self {
            Self::Numeric(numeric) => numeric.copy_finite_to(name, start, out)?,
            Self::Integer(values) => convert_integers(&values[start..][..out.len()], out),
            Self::Dictionary(indices, _) => with_indices!(indices, |slice, to_code| {
                for (to, &index) in out.iter_mut().zip(&slice[start..]) {
                    *to = *recoding.get(to_code(index)).unwrap_or(&MISSING_CATEGORY.into());
                }
            }),
        }
        Ok(())
    }

    /// The rows whose category `schema`'s column `index` is known not to have had in training.
    ///
    /// A pooled column does not list its rare categories, so there an unlisted category counts
    /// only if it is not rare in this batch.
    pub(crate) fn count_unseen(&self, schema: &Schema, index: usize, recoding: &[f64]) -> usize {
        let Self::Dictionary(indices, categories) = *self else { return 0 };
        let column = &schema.columns()[index];
        let unlisted_code = f64::from(schema.unseen_code(index));
        let is_unlisted = |code: &usize| recoding[*code] == unlisted_code;
        let unlisted: Vec<_> = (1..=categories.len()).filter(is_unlisted).collect();
        if unlisted.is_empty() || (column.pooled && column.categories().is_empty()) {
            return 0;
        }
        let mut raw_counts = vec![0; recoding.len()];
        with_indices!(indices, |slice, to_code| {
            slice.iter().for_each(|&index| raw_counts[to_code(index).min(recoding.len() - 1)] += 1)
        });
        let mut counts = HashMap::<_, usize>::default();
        for code in unlisted {
            *counts.entry(normalize_category(&categories[code - 1])).or_default() +=
                raw_counts[code];
        }
        let min_count = MIN_ROW_COUNT.max((MIN_PERCENT * self.n_rows()).div_ceil(100));
        counts.into_values().filter(|&count| !column.pooled || count >= min_count).sum()
    }
}

/// AVX2 converts only 32-bit integers, so those that fit are converted as such.
fn convert_integers(values: &[i64], out: &mut [f64]) {
    run_vectorized(
        #[inline(always)]
        || {
            let mut overflow = 0;
            for (to, &from) in out.iter_mut().zip(values) {
                *to = f64::from(from as i32);
                overflow |= from.wrapping_sub(i32::MIN.into()) >> 32;
            }
            if overflow != 0 {
                out.iter_mut().zip(values).for_each(|(to, &from)| *to = from as f64);
            }
        },
    );
}
