use std::borrow::Cow;

use lambdafair_model::run_vectorized;
use ndarray::{ArrayBase, ArrayViewMut1, Ix1, ViewRepr, s};

use crate::error::{Error, Result};
use crate::simd::{max, min};

/// `ArrayView1`, written in full because that alias is invariant in its lifetime.
type View<'a, T> = ArrayBase<ViewRepr<&'a T>, Ix1, T>;

/// A numeric column read in place, whatever its stride. NaN is a missing value.
#[derive(Debug, Clone, Copy)]
pub enum NumericColumn<'a> {
    F64(View<'a, f64>),
    F32(View<'a, f32>),
}

impl<'a> From<&'a [f64]> for NumericColumn<'a> {
    fn from(values: &'a [f64]) -> Self {
        Self::F64(values.into())
    }
}

impl<'a> NumericColumn<'a> {
    pub fn n_rows(&self) -> usize {
        match self {
            Self::F64(view) => view.len(),
            Self::F32(view) => view.len(),
        }
    }

    #[inline]
    pub fn get(&self, row: usize) -> f64 {
        match self {
            Self::F64(view) => view[row],
            Self::F32(view) => view[row].into(),
        }
    }

    /// Fills `out` with the values from row `start` on.
    pub fn copy_to(&self, start: usize, out: &mut [f64]) {
        let rows = s![start..start + out.len()];
        let mut out = ArrayViewMut1::from(out);
        match self {
            Self::F64(view) => out.assign(&view.slice(rows)),
            Self::F32(view) => out.zip_mut_with(&view.slice(rows), |to, &from| *to = from.into()),
        }
    }

    /// As `copy_to`; infinity is an error that names the column `name`.
    pub fn copy_finite_to(&self, name: &str, start: usize, out: &mut [f64]) -> Result<()> {
        run_vectorized(
            #[inline(always)]
            || {
                if let Self::F64(view) = self
                    && let Some(values) = view.to_slice()
                {
                    // The copy is memory-bound, so checking in the same pass costs nothing.
                    let copied = out.iter_mut().zip(&values[start..]).map(|(to, &from)| {
                        *to = from;
                        from
                    });
                    return require_finite(name, copied);
                }
                self.copy_to(start, out);
                require_finite(name, out.iter().copied())
            },
        )
    }

    /// The check of `copy_finite_to`, without the copy where possible.
    pub(crate) fn check_finite(&self, name: &str, start: usize, scratch: &mut [f64]) -> Result<()> {
        if let Self::F64(view) = self
            && let Some(values) = view.to_slice()
        {
            return run_vectorized(
                #[inline(always)]
                || require_finite(name, values[start..][..scratch.len()].iter().copied()),
            );
        }
        self.copy_finite_to(name, start, scratch)
    }

    pub fn to_contiguous(&self) -> Cow<'a, [f64]> {
        if let Self::F64(view) = self
            && let Some(values) = view.to_slice()
        {
            return Cow::Borrowed(values);
        }
        let mut values = vec![0.0; self.n_rows()];
        self.copy_to(0, &mut values);
        Cow::Owned(values)
    }
}

#[inline(always)]
pub(crate) fn require_finite(name: &str, values: impl Iterator<Item = f64>) -> Result<()> {
    // No early exit, so that the loop is vectorised.
    if values.fold(false, |any, value| any | (value.abs() == f64::INFINITY)) {
        let problem = "holds infinity; replace it with a number, or with NaN for a missing value";
        return Err(Error::column(name, problem));
    }
    Ok(())
}

/// The minimum and maximum, ignoring NaN.
pub(crate) fn find_min_max(values: &[f64]) -> (f64, f64) {
    // Several running pairs, so that the loop is vectorised.
    let (mut lows, mut highs) = ([f64::INFINITY; 8], [f64::NEG_INFINITY; 8]);
    let mut update = |chunk: &[f64]| {
        for ((low, high), &value) in lows.iter_mut().zip(&mut highs).zip(chunk) {
            (*low, *high) = (min(value, *low), max(value, *high));
        }
    };
    let (chunks, rest) = values.as_chunks::<8>();
    chunks.iter().for_each(|chunk| update(chunk));
    update(rest);
    (lows.into_iter().fold(f64::INFINITY, min), highs.into_iter().fold(f64::NEG_INFINITY, max))
}
