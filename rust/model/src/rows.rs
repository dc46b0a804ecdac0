/// A borrowed batch of encoded rows, in either memory order.
///
/// A numeric value is stored as is, with NaN for a missing one. A category is stored as its
/// [code](crate::Schema::code).
#[derive(Debug, Clone, Copy)]
pub struct Rows<'a> {
    values: &'a [f64],
    len: usize,
    row_stride: usize,
    column_stride: usize,
}

impl<'a> Rows<'a> {
    /// Rows of `width` values, one after the other.
    pub fn row_major(values: &'a [f64], width: usize) -> Self {
        let len = values.len().checked_div(width).unwrap_or(0);
        Self { values, len, row_stride: width, column_stride: 1 }
    }

    /// Columns of `len` values, one after the other.
    pub fn column_major(values: &'a [f64], len: usize) -> Self {
        Self { values, len, row_stride: 1, column_stride: len }
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The rows from `start` on.
    #[inline(always)]
    pub(crate) fn skip(self, start: usize) -> Self {
        Self { values: &self.values[start * self.row_stride..], len: self.len - start, ..self }
    }

    /// Whether each column's values are contiguous.
    pub(crate) fn is_column_major(&self) -> bool {
        self.row_stride == 1
    }

    /// [`get`](Self::get) for such rows, which spares a multiplication.
    #[inline(always)]
    pub(crate) fn get_column_major(&self, row: usize, column: usize) -> f64 {
        self.values[row + column * self.column_stride]
    }

    /// Fills `out` with one column's values, from row `start` on.
    #[inline(always)]
    pub(crate) fn copy_column(&self, column: usize, start: usize, out: &mut [f64]) {
        if self.is_column_major() {
            out.copy_from_slice(&self.values[start + column * self.column_stride..][..out.len()]);
        } else {
            (start..).zip(out).for_each(|(row, value)| *value = self.get(row, column));
        }
    }

    /// A whole column of such rows.
    pub(crate) fn get_column(&self, column: usize) -> &'a [f64] {
        &self.values[column * self.column_stride..][..self.len]
    }

    /// One encoded value.
    #[inline(always)]
    pub fn get(&self, row: usize, column: usize) -> f64 {
        self.values[row * self.row_stride + column * self.column_stride]
    }
}
