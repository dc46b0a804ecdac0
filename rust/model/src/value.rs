//! One cell of a raw row, and how it becomes an encoded value.

use std::borrow::Cow;
use std::fmt::{self, Write};

use crate::error::{Error, Result};
use crate::schema::{ColumnType, MISSING_CATEGORY, Schema};
use crate::text::parse_number;

/// A value as a caller holds it. It is read by the rules of the Python package's tables.
///
/// | value | in a numeric column | in a categorical column |
/// |---|---|---|
/// | missing, NaN, blank text, one of the column's [`missing_values`](crate::Column::missing_values) | missing | missing |
/// | number | itself; infinity is an error | the category that spells it, so `3.0` is `"3"` |
/// | text | read by [`parse_number`], or an error | matched by [`normalize_category`](crate::text::normalize_category) |
/// | boolean | an error | the category `"true"` or `"false"` |
#[derive(Debug, Clone, PartialEq)]
pub enum Value<'a> {
    /// No value.
    Missing,
    /// A number; NaN is a missing one.
    Number(f64),
    /// An integer, which keeps every digit when it is a category.
    Integer(i64),
    /// A boolean.
    Bool(bool),
    /// A category, or a number written out.
    Text(Cow<'a, str>),
}

macro_rules! conversions {
    ($($variant:ident: $($source:ty),*;)*) => {$($(
        impl<'a> From<$source> for Value<'a> {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )*)*};
}

conversions! {
    Number: f64, f32;
    Integer: i64, i32, u32;
    Bool: bool;
    Text: &'a str, &'a String, String;
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Missing, Into::into)
    }
}

impl<'a> From<&'a Value<'_>> for Value<'a> {
    fn from(value: &'a Value) -> Self {
        match value {
            Value::Missing => Self::Missing,
            Value::Number(number) => Self::Number(*number),
            Value::Integer(number) => Self::Integer(*number),
            Value::Bool(flag) => Self::Bool(*flag),
            Value::Text(text) => Self::Text(Cow::Borrowed(text)),
        }
    }
}

impl<'a> Value<'a> {
    /// A JSON value, with null for a missing one. An array or an object gives `None`.
    pub fn from_json(json: &'a serde_json::Value) -> Option<Self> {
        use serde_json::Value as Json;
        match json {
            Json::Null => Some(Self::Missing),
            Json::Bool(flag) => Some(Self::Bool(*flag)),
            Json::Number(number) if number.is_f64() => number.as_f64().map(Self::Number),
            Json::Number(number) => {
                Some(number.as_i64().map_or_else(|| number.to_string().into(), Self::Integer))
            }
            Json::String(text) => Some(text.into()),
            Json::Array(_) | Json::Object(_) => None,
        }
    }
}

/// The value as the text of a category; a missing one is blank.
impl fmt::Display for Value<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Missing => Ok(()),
            Self::Number(number) if number.is_nan() => Ok(()),
            // Adding zero turns -0 into 0.
            Self::Number(number) => (number + 0.0).fmt(formatter),
            Self::Integer(number) => number.fmt(formatter),
            Self::Bool(flag) => flag.fmt(formatter),
            Self::Text(text) => text.fmt(formatter),
        }
    }
}

/// Encodes values, reusing its string buffers.
#[derive(Debug, Clone, Default)]
pub(crate) struct Encoder {
    raw_category: String,
    key: String,
}

impl Encoder {
    #[inline]
    pub fn encode(&mut self, schema: &Schema, position: usize, value: &Value) -> Result<f64> {
        let column = &schema.columns()[position];
        match column.kind {
            ColumnType::Numeric { .. } => match to_number(value) {
                Some(number) if schema.is_missing_number(position, number) => Ok(f64::NAN),
                Some(number) => Ok(number),
                None if self.code(schema, position, value) == MISSING_CATEGORY => Ok(f64::NAN),
                None => Err(Error::NotANumber {
                    column: column.name.clone(),
                    found: value.to_string().chars().take(MAX_QUOTED_CHARACTERS).collect(),
                }),
            },
            ColumnType::Categorical { .. } => Ok(self.code(schema, position, value).into()),
        }
    }

    fn code(&mut self, schema: &Schema, position: usize, value: &Value) -> u32 {
        let category = match value {
            Value::Text(text) => text,
            _ => {
                self.raw_category.clear();
                write!(self.raw_category, "{value}").expect("a String takes any text");
                self.raw_category.as_str()
            }
        };
        schema.code_with(position, category, &mut self.key)
    }
}

/// How much of a bad value an error repeats.
const MAX_QUOTED_CHARACTERS: usize = 60;

#[inline]
fn to_number(value: &Value) -> Option<f64> {
    match value {
        Value::Missing => Some(f64::NAN),
        Value::Number(number) => (!number.is_infinite()).then_some(*number),
        Value::Integer(number) => Some(*number as f64),
        Value::Bool(_) => None,
        Value::Text(text) => parse_number(text),
    }
}
