//! A categorical column, in which raw categories that normalise equally are merged.

use std::cmp::Reverse;

use lambdafair_model::MISSING_CATEGORY;
use lambdafair_model::limits::MAX_CATEGORIES;
use lambdafair_model::text::{normalize_category, parse_number};

use crate::error::{Error, Result};

/// Codes follow the sorted categories from 1, so that neither row order nor the order of a
/// category's levels shows in a model.
#[derive(Debug, Clone, PartialEq)]
pub struct CategoricalColumn {
    pub(super) codes: Vec<u32>,
    /// The most frequent raw form of each category.
    pub(super) names: Vec<String>,
    /// Rows per code.
    pub(super) counts: Vec<usize>,
    pub(super) is_pooled: bool,
}

impl CategoricalColumn {
    /// Each index selects a raw category; any other, such as -1, is a missing value.
    pub fn new(name: &str, indices: &[i32], raw_categories: &[String]) -> Result<Self> {
        let clamp_index = |index: i32| (index as u32 as usize).min(raw_categories.len());
        let mut raw_counts = vec![0; raw_categories.len() + 1];
        indices.iter().for_each(|&index| raw_counts[clamp_index(index)] += 1);

        let mut used: Vec<_> = (raw_categories.iter().enumerate())
            .map(|(index, text)| {
                (normalize_category(text), Reverse(raw_counts[index]), text.trim(), index)
            })
            .filter(|(key, raw_counts, ..)| !key.is_empty() && raw_counts.0 > 0)
            .collect();
        used.sort_unstable();

        let mut code_of = vec![MISSING_CATEGORY; raw_categories.len() + 1];
        let (mut names, mut counts) = (Vec::new(), vec![0]);
        for variants in used.chunk_by(|a, b| a.0 == b.0) {
            names.push(variants[0].2.to_owned());
            counts.push(variants.iter().map(|raw| raw.1.0).sum());
            variants.iter().for_each(|raw| code_of[raw.3] = names.len() as u32);
        }
        if names.len() > MAX_CATEGORIES {
            let problem = format!("has {} categories; the limit is {MAX_CATEGORIES}", names.len());
            return Err(Error::column(name, problem));
        }
        counts[0] = indices.len() - counts.iter().sum::<usize>();
        let codes = indices.iter().map(|&index| code_of[clamp_index(index)]).collect();
        Ok(Self { codes, names, counts, is_pooled: false })
    }

    pub fn codes(&self) -> &[u32] {
        &self.codes
    }

    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// Rows per code, from the missing value on.
    pub fn counts(&self) -> &[usize] {
        &self.counts
    }

    pub fn n_present(&self) -> usize {
        self.codes.len() - self.counts[MISSING_CATEGORY as usize]
    }

    /// Whether most rows hold a formatted number, such as `12`, `1,200` or `$5`.
    pub fn is_mostly_numeric(&self) -> bool {
        let (mut numeric_count, mut text_count) = (0, 0);
        for (text, count) in self.names.iter().zip(&self.counts[1..]) {
            match parse_number(text) {
                Some(number) if number.is_nan() => {}
                None if !is_formatted_number(text) => text_count += count,
                _ => numeric_count += count,
            }
        }
        numeric_count > text_count
    }
}

fn is_formatted_number(text: &str) -> bool {
    let inner = text.trim_matches(|c: char| c.is_whitespace() || "+-−()%$€£¥₹".contains(c));
    inner.contains(|c: char| c.is_ascii_digit())
        && inner.chars().all(|c| c.is_ascii_digit() || c.is_whitespace() || ",.'’".contains(c))
}
