//! Typed columns, and the schema inferred from them.

mod categorical;
mod numeric;
mod pooling;
mod scale;

use lambdafair_model::limits::{MAX_CLASSES, MAX_COLUMNS, MAX_ROWS};
use lambdafair_model::{Column, ColumnType, Schema};
use rayon::prelude::*;

pub use categorical::CategoricalColumn;
pub use numeric::NumericColumn;
pub(crate) use numeric::find_min_max;
use numeric::require_finite;
pub use pooling::POOLED_NAME;
pub(crate) use pooling::{MIN_PERCENT, MIN_ROW_COUNT};
pub use scale::ScaleRule;

use crate::error::{Error, Result, require};
use crate::progress::ProgressMonitor;

/// The borrowed values of one column.
#[derive(Debug, Clone, Copy)]
pub enum ColumnValues<'a> {
    Numeric(NumericColumn<'a>),
    Categorical(&'a CategoricalColumn),
}

impl ColumnValues<'_> {
    pub fn n_rows(&self) -> usize {
        match self {
            Self::Numeric(column) => column.n_rows(),
            Self::Categorical(column) => column.codes().len(),
        }
    }

    /// One value: a number, NaN for a missing one, or the code of a category.
    #[inline]
    pub fn get(&self, row: usize) -> f64 {
        match self {
            Self::Numeric(column) => column.get(row),
            Self::Categorical(column) => column.codes()[row].into(),
        }
    }
}

/// The user's settings for a column.
#[derive(Debug, Clone)]
pub struct ColumnSpec {
    pub name: String,
    /// The scale of a numeric column, or the weight of a categorical one.
    pub scale_or_weight: Option<f64>,
}

/// Columns with the schema that [`infer_schema`] gave for them.
#[derive(Debug, Clone, Copy)]
pub struct Table<'a> {
    pub schema: &'a Schema,
    pub columns: &'a [ColumnValues<'a>],
}

impl Table<'_> {
    pub fn n_rows(&self) -> usize {
        self.columns[0].n_rows()
    }
}

/// The outcome of each row.
#[derive(Debug, Clone, Copy)]
pub struct Target<'a> {
    pub classes: &'a [u32],
    pub n_classes: usize,
    /// Positive row weights, if they are not all 1.
    pub weights: Option<&'a [f64]>,
}

impl Target<'_> {
    pub fn weight(&self, row: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[row])
    }

    pub fn check(&self, n_rows: usize) -> Result<()> {
        require(self.classes.len() == n_rows, "X and y differ in length")?;
        let message = format!("y has {} classes; the limit is {MAX_CLASSES}", self.n_classes);
        require(self.n_classes <= MAX_CLASSES, &message)?;
        let max_class = self.classes.iter().copied().max().unwrap_or(0);
        require((max_class as usize) < self.n_classes, "a class is out of range")?;
        let are_valid = |weights: &[f64]| {
            weights.len() == n_rows && weights.iter().all(|w| (1e-100..=1e100).contains(w))
        };
        require(self.weights.is_none_or(are_valid), "weights must be 0 or between 1e-100 and 1e100")
    }
}

/// Checks the columns, and fixes a scale or weight for each. `strictness` multiplies the estimated
/// scales and divides the default weights.
pub fn infer_schema(
    declared: &[ColumnSpec],
    columns: &[ColumnValues],
    rule: ScaleRule,
    strictness: f64,
    monitor: &ProgressMonitor,
) -> Result<Schema> {
    let n_rows = get_common_length(columns)?;
    require(n_rows > 0 && declared.len() == columns.len(), "the table has no rows")?;
    monitor.begin_stage("reading columns", columns.len());
    let inferred: Vec<_> = (declared, columns)
        .into_par_iter()
        .map(|(declared, values)| {
            monitor.advance(1)?;
            Ok(Column::new(&declared.name, infer_column_type(declared, values, rule, strictness)?))
        })
        .collect();
    // Collected in two steps so that the leftmost error is the one reported.
    Ok(inferred.into_iter().collect::<Result<Vec<_>>>()?.try_into()?)
}

/// The number of rows, which all columns must share.
pub(crate) fn get_common_length(columns: &[ColumnValues]) -> Result<usize> {
    require(!columns.is_empty(), "the table has no columns")?;
    let n_rows = columns[0].n_rows();
    if n_rows > MAX_ROWS || columns.len() > MAX_COLUMNS {
        let limits = format!("the limits are {MAX_ROWS} rows and {MAX_COLUMNS} columns");
        return Err(Error::Input(format!("the table is too large: {limits}")));
    }
    require(columns.iter().all(|c| c.n_rows() == n_rows), "the columns differ in length")?;
    Ok(n_rows)
}

fn infer_column_type(
    declared: &ColumnSpec,
    values: &ColumnValues,
    rule: ScaleRule,
    strictness: f64,
) -> Result<ColumnType> {
    let name = &declared.name;
    match values {
        ColumnValues::Categorical(column) => {
            let weight = declared.scale_or_weight.unwrap_or(strictness.recip().min(1.0));
            Ok(ColumnType::Categorical { weight, categories: column.names().to_vec() })
        }
        ColumnValues::Numeric(column) => {
            let mut present = column.to_contiguous().into_owned();
            require_finite(name, present.iter().copied())?;
            if present.iter().fold(false, |any, value| any | value.is_nan()) {
                present.retain(|value| !value.is_nan());
            }
            let has_missing = present.len() < column.n_rows();
            let scale = declared
                .scale_or_weight
                .unwrap_or_else(|| strictness * rule.estimate(&mut present));
            if !(scale.is_normal() && scale > 0.0) {
                return Err(Error::column(name, "has a scale too large or too small to work with"));
            }
            Ok(ColumnType::Numeric { scale, has_missing })
        }
    }
}
