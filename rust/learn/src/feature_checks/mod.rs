//! Finds features that would hide unfairness by separating rows that should be compared.
//!
//! [`separation`] holds the measure: how much rows that are close in a feature differ in another
//! column, relative to random rows.

mod identifiers;
mod protected;
mod quantities;
mod score_copies;
mod separation;

pub use protected::find_determined_protected;
pub use score_copies::is_score_copy;

use crate::table::ColumnValues;

/// In fewer rows, an ordinary feature often looks like an identifier or a copy by chance.
const MIN_ROWS: usize = 20;
/// A feature with fewer values is more likely a real input or a balanced design.
const MIN_IDENTIFIER_VALUES: usize = 60;
/// Below this separation ratio, rows that share a value are replicates in the target.
const MAX_REPLICATE_RATIO: f64 = 0.1;

/// The rows that a check reads.
#[derive(Debug, Clone, Copy)]
pub enum Stage<'a> {
    /// A sample, with loose limits: it only rules features out.
    Screen(&'a [usize]),
    /// All rows.
    Confirm,
}

impl Stage<'_> {
    fn is_screen(self) -> bool {
        matches!(self, Self::Screen(_))
    }
}

/// What is wrong with the values of a feature, with the evidence as text.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ValueIssue {
    Identifier(String),
    Date(String),
    Quantity(String),
}

/// Checks `features[index]` for an identifier, and for dates or quantities held as text.
///
/// `outcomes` holds each row's class in a fit.
pub fn find_value_issue(
    name: &str,
    features: &[ColumnValues],
    index: usize,
    outcomes: Option<&[u32]>,
) -> Option<ValueIssue> {
    let candidate = identifiers::Candidate { name, features, index, outcomes };
    match &features[index] {
        ColumnValues::Categorical(column) => quantities::find_quantities(column.names())
            .or_else(|| candidate.find_text_identifier(column).map(ValueIssue::Identifier)),
        ColumnValues::Numeric(column) => {
            candidate.find_integer_identifier(&column.to_contiguous()).map(ValueIssue::Identifier)
        }
    }
}
