//! Reasons for an adverse decision: ranked, grouped by reason code, and worded.

use foldhash::HashMap;

use super::direction::{Direction, DirectionFinder};
use super::wording::format_reason;
use super::{Explainer, rank_reasons};
use crate::error::{Error, Result};
use crate::model::Model;
use crate::rows::Rows;
use crate::schema::{ColumnType, MISSING_CATEGORY};

/// One reason why a row's probability of the favourable class is not higher.
#[derive(Debug, Clone, PartialEq)]
pub struct Reason<'a> {
    /// The reason code. A column without one is its own code.
    pub code: &'a str,
    /// Of the code's columns, the one that lowered the probability most.
    pub column: &'a str,
    /// The summed effect of the code's columns on the probability; negative.
    pub effect: f64,
    /// What `text` says about the value of `column`.
    pub direction: Direction,
    /// Such as "income of 26,100 is low". A number is rounded to four significant digits or to an
    /// integer, or less where rounding would take it across one of the model's breakpoints.
    pub text: String,
}

/// A mapping from one model's columns to reason codes. The default is empty, and suits any model.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ReasonCodes {
    /// Each column's name, and the index of its code.
    columns: Vec<(String, usize)>,
    codes: Vec<String>,
}

impl ReasonCodes {
    /// Builds the mapping from `(column, code)` pairs. Several columns may share a code, and a
    /// column that is not listed has its name as its code.
    ///
    /// # Errors
    /// If a column was not in the training table or is listed twice, or a code is blank.
    pub fn new(
        model: &Model,
        pairs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Result<Self> {
        let inputs = model.header().inputs.iter();
        let mut assigned: HashMap<_, _> = inputs.map(|name| (name.as_str(), None)).collect();
        for (column, code) in pairs {
            let (column, code) = (column.as_ref(), code.as_ref());
            let cause = match assigned.get_mut(column) {
                None => "is not a column of the training table",
                Some(Some(_)) => "has more than one code",
                Some(_) if code.trim().is_empty() => "has a blank code",
                Some(entry) => {
                    *entry = Some(code.to_owned());
                    continue;
                }
            };
            return Err(Error::ReasonCodes { column: column.to_owned(), cause });
        }
        let (mut mapping, mut code_indices) = (Self::default(), HashMap::default());
        for column in model.schema().columns() {
            let code = assigned.get(column.name.as_str()).and_then(Option::as_ref);
            let code = code.unwrap_or(&column.name);
            let index = *code_indices.entry(code).or_insert_with(|| {
                mapping.codes.push(code.clone());
                mapping.codes.len() - 1
            });
            mapping.columns.push((column.name.clone(), index));
        }
        Ok(mapping)
    }

    fn check(&self, model: &Model) -> Result<()> {
        let names = model.schema().columns().iter().map(|column| &column.name);
        let is_match = self.columns.is_empty() || names.eq(self.columns.iter().map(|c| &c.0));
        is_match.ok_or(Error::ReasonCodesMismatch)
    }

    fn get_code_index(&self, column: usize) -> usize {
        self.columns.get(column).map_or(column, |(_, index)| *index)
    }
}

impl<'m> Explainer<'m> {
    /// For each row, up to `max_count` reasons why its probability of `class` is not higher.
    ///
    /// The effects of the columns that share a code are added, and [`rank_reasons`] selects among
    /// the sums. The row's decision plays no part.
    ///
    /// # Errors
    /// If there is no such class, or `codes` was built for a model with other columns.
    ///
    /// # Panics
    /// If the rows are narrower than the schema.
    pub fn find_reasons(
        &self,
        rows: Rows,
        class: usize,
        codes: &'m ReasonCodes,
        max_count: usize,
    ) -> Result<Vec<Vec<Reason<'m>>>> {
        (class < self.model.n_classes()).ok_or(Error::NoSuchClass { class })?;
        codes.check(self.model)?;
        let (schema, usage) = (self.model.schema(), &self.state.column_usage);
        let width = schema.columns().len();
        let mut effects = vec![0.0; rows.len() * width];
        self.explain_encoded(rows, &vec![class; rows.len()], &mut effects);
        let mut finder = DirectionFinder::new(self.model, usage, class);
        // Per code, the summed effect and the column with the lowest effect.
        let (mut sums, mut main_columns) = (vec![0.0; width], vec![None; width]);
        let find_row_reasons = |(row, effects): (usize, &[f64])| {
            sums.fill(0.0);
            main_columns.fill(None);
            for (column, &effect) in effects.iter().enumerate() {
                let code_index = codes.get_code_index(column);
                sums[code_index] += effect;
                if effect < main_columns[code_index].map_or(0.0, |main: usize| effects[main]) {
                    main_columns[code_index] = Some(column);
                }
            }
            finder.set_row((0..width).map(|column| rows.get(row, column)));
            let build_reason = |code_index: usize| {
                let column = main_columns[code_index]?;
                let (name, value) = (&schema.columns()[column].name, rows.get(row, column));
                let direction = match schema.columns()[column].kind {
                    _ if value.is_nan() => Direction::Missing,
                    ColumnType::Numeric { .. } => finder.find_direction(column),
                    _ if value as u32 == MISSING_CATEGORY => Direction::Missing,
                    ColumnType::Categorical { .. } => Direction::Category,
                };
                let text =
                    format_reason(schema, column, value, direction, &usage[column].breakpoints);
                let code = codes.codes.get(code_index).unwrap_or(name);
                Some(Reason { code, column: name, effect: sums[code_index], direction, text })
            };
            rank_reasons(&sums).into_iter().take(max_count).filter_map(build_reason).collect()
        };
        Ok(effects.chunks(width).enumerate().map(find_row_reasons).collect())
    }
}
