//! The columns that a model reads, and what each adds to the distance between two rows.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result, require};
use crate::limits::{MAX_CATEGORIES, MAX_COLUMNS};
use crate::text::{normalize_category, normalize_category_into, parse_number};

/// The code of a missing category. Known categories follow from 1, and an unseen one comes last.
pub const MISSING_CATEGORY: u32 = 0;

/// One input of a model.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Column {
    /// The name in the user's table.
    pub name: String,
    /// What the column holds.
    pub kind: ColumnType,
    /// Values that are read as missing. They match as categories do, and in a numeric column also
    /// by their number.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub missing_values: Vec<String>,
    /// Whether training had categories that the column does not list. They share the
    /// [unseen code](Schema::unseen_code), so no category of this column is reported as unseen.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub pooled: bool,
}

impl Column {
    /// A column without missing-value codes or pooled categories.
    pub fn new(name: impl Into<String>, kind: ColumnType) -> Self {
        Self { name: name.into(), kind, missing_values: Vec::new(), pooled: false }
    }

    /// The listed categories; none for a numeric column.
    pub fn categories(&self) -> &[String] {
        match &self.kind {
            ColumnType::Numeric { .. } => &[],
            ColumnType::Categorical { categories, .. } => categories,
        }
    }
}

/// What a column holds, and its part in the distance.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum ColumnType {
    /// Adds `min(1, |x - y| / scale)`, or 1 if just one value is missing.
    Numeric {
        /// The difference that may change the outcome completely.
        scale: f64,
        /// Whether any training value was missing.
        #[serde(rename = "has_gaps")]
        has_missing: bool,
    },
    /// Adds `weight` if the categories differ.
    Categorical {
        /// Above 0 and at most 1.
        weight: f64,
        /// The training categories; category `i` has code `i + 1`.
        #[serde(rename = "labels")]
        categories: Vec<String>,
    },
}

/// Columns in the order of an encoded row. Protected and ignored columns are never among them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Vec<Column>", into = "Vec<Column>")]
pub struct Schema {
    columns: Vec<Column>,
    positions: HashMap<String, usize>,
    /// Per column, the code of each category's key and of each missing value's.
    codes: Vec<HashMap<String, u32>>,
    /// The same by raw training category, which most rows match without normalisation.
    raw_codes: Vec<HashMap<String, u32>>,
    /// Per column, those of its `missing_values` that are numbers.
    missing_numbers: Vec<Vec<f64>>,
}

impl Schema {
    /// The columns, in order.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// The index of the column `name` in an encoded row.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.positions.get(name).copied()
    }

    /// The code of `category` in `column`, after normalisation.
    pub fn code(&self, column: usize, category: &str) -> u32 {
        self.code_with(column, category, &mut String::new())
    }

    #[inline]
    pub(crate) fn code_with(&self, column: usize, category: &str, scratch: &mut String) -> u32 {
        if let Some(&code) = self.raw_codes[column].get(category) {
            return code;
        }
        match normalize_category_into(category, scratch).unwrap_or(scratch) {
            "" => MISSING_CATEGORY,
            key => self.codes[column].get(key).copied().unwrap_or(self.unseen_code(column)),
        }
    }

    /// The code that all unlisted categories share; also the column's highest code.
    pub fn unseen_code(&self, column: usize) -> u32 {
        self.columns[column].categories().len() as u32 + 1
    }

    /// Whether `code` stands for a category that is known to be absent from training.
    pub fn is_unseen(&self, column: usize, code: f64) -> bool {
        let Column { kind, pooled, .. } = &self.columns[column];
        matches!(kind, ColumnType::Categorical { .. })
            && !pooled
            && code == f64::from(self.unseen_code(column))
    }

    /// Whether `number` is one of the column's [`missing_values`](Column::missing_values).
    #[inline]
    pub fn is_missing_number(&self, column: usize, number: f64) -> bool {
        self.missing_numbers[column].contains(&number)
    }
}

impl TryFrom<Vec<Column>> for Schema {
    type Error = Error;

    fn try_from(columns: Vec<Column>) -> Result<Self> {
        require((1..=MAX_COLUMNS).contains(&columns.len()), "no columns, or too many")?;
        let positions: HashMap<_, _> = columns.iter().map(|c| c.name.clone()).zip(0..).collect();
        require(positions.len() == columns.len(), "two columns share a name")?;
        let codes = columns.iter().map(build_codes).collect::<Result<_>>()?;
        let build_raw_codes =
            |column: &Column| column.categories().iter().cloned().zip(1..).collect();
        let parse_missing_values = |column: &Column| {
            let numbers = column.missing_values.iter().filter_map(|text| parse_number(text));
            numbers.filter(|number| !number.is_nan()).collect()
        };
        let missing_numbers = columns.iter().map(parse_missing_values).collect();
        let raw_codes = columns.iter().map(build_raw_codes).collect();
        Ok(Self { columns, positions, codes, raw_codes, missing_numbers })
    }
}

impl From<Schema> for Vec<Column> {
    fn from(schema: Schema) -> Self {
        schema.columns
    }
}

fn build_codes(column: &Column) -> Result<HashMap<String, u32>> {
    let is_categorical = matches!(column.kind, ColumnType::Categorical { .. });
    require(is_categorical || !column.pooled, "a numeric column is pooled")?;
    require(column.missing_values.len() <= MAX_CATEGORIES, "a column has too many missing values")?;
    let mut codes = build_category_codes(&column.kind)?;
    for text in &column.missing_values {
        let code = *codes.entry(normalize_category(text).into_owned()).or_insert(MISSING_CATEGORY);
        require(code == MISSING_CATEGORY, "a category is also a missing value")?;
    }
    Ok(codes)
}

fn build_category_codes(kind: &ColumnType) -> Result<HashMap<String, u32>> {
    match kind {
        ColumnType::Numeric { scale, .. } => {
            require(scale.is_normal() && *scale > 0.0, "a scale is not a positive number")?;
            Ok(HashMap::default())
        }
        ColumnType::Categorical { weight, categories } => {
            require(*weight > 0.0 && *weight <= 1.0, "a weight is outside (0, 1]")?;
            require(categories.len() <= MAX_CATEGORIES, "a column has too many categories")?;
            let codes: HashMap<_, _> = categories
                .iter()
                .map(|category| normalize_category(category).into_owned())
                .zip(1..)
                .collect();
            let distinct = codes.len() == categories.len() && !codes.contains_key("");
            require(distinct, "a category is blank or repeated")?;
            Ok(codes)
        }
    }
}
