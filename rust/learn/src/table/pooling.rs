//! Pools rare categories, so that a model names no category that occurs in only a few rows.

use std::iter::once;

use lambdafair_model::MISSING_CATEGORY;

use super::CategoricalColumn;

/// A category is rare if it has fewer rows than this, and also under [`MIN_PERCENT`] of all rows.
pub(crate) const MIN_ROW_COUNT: usize = 10;
pub(crate) const MIN_PERCENT: usize = 1;
/// How the pooled category is displayed.
pub const POOLED_NAME: &str = "(rare)";

impl CategoricalColumn {
    /// The column with its rare categories merged into one last category; `None` if it has none.
    pub fn pool_rare(&self) -> Option<Self> {
        let row_count = self.codes.len();
        let is_rare = |count: usize| count < MIN_ROW_COUNT && 100 * count < MIN_PERCENT * row_count;
        let common_count = self.counts[1..].iter().filter(|&&count| !is_rare(count)).count();
        if common_count == self.names.len() {
            return None;
        }
        let mut names = Vec::with_capacity(common_count + 1);
        let assign_code = |(name, &count): (&String, &usize)| {
            if is_rare(count) {
                return common_count as u32 + 1;
            }
            names.push(name.clone());
            names.len() as u32
        };
        let new_codes = self.names.iter().zip(&self.counts[1..]).map(assign_code);
        let new_codes: Vec<_> = once(MISSING_CATEGORY).chain(new_codes).collect();
        names.push(POOLED_NAME.to_owned());
        let mut counts = vec![0; names.len() + 1];
        for (&code, count) in new_codes.iter().zip(&self.counts) {
            counts[code as usize] += count;
        }
        let codes = self.codes.iter().map(|&code| new_codes[code as usize]).collect();
        Some(Self { codes, names, counts, is_pooled: true })
    }

    /// Whether the last of [`names`](Self::names) stands for the rare categories.
    pub fn is_pooled(&self) -> bool {
        self.is_pooled
    }

    /// The names that a model may store: all but that of the pooled category.
    pub fn unpooled_names(&self) -> &[String] {
        &self.names[..self.names.len() - usize::from(self.is_pooled)]
    }
}
