//! The one rule for reading text as a category or as a number.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;

use crate::value::Value;

/// The tokens that pandas' readers turn into NaN by default, in lower case. A new model lists them
/// among the [`missing_values`](crate::Column::missing_values) of each categorical column, so that
/// a row's score does not depend on the reader.
pub const MISSING_TOKENS: [&str; 14] = [
    "#n/a", "#n/a n/a", "#na", "-1.#ind", "-1.#qnan", "-nan", "1.#ind", "1.#qnan", "<na>", "n/a",
    "na", "nan", "none", "null",
];

/// Further tokens for a missing value, in a numeric column only.
const MISSING_NUMBERS: [&str; 5] = ["", "-", ".", "?", "missing"];

/// The key by which categories are compared. An empty key is a missing value.
///
/// Letter case, spacing and Unicode composition are ignored, and `3.0` is `3`.
///
/// ```
/// use lambdafair_model::text::normalize_category;
/// assert_eq!(normalize_category(" Self  Employed"), normalize_category("self employed"));
/// ```
pub fn normalize_category(text: &str) -> Cow<'_, str> {
    let mut rewritten = String::new();
    normalize_category_into(text, &mut rewritten).map_or(Cow::Owned(rewritten), Cow::Borrowed)
}

/// The key, if it is a part of the text. If not, it is left in `rewritten`, which for ASCII text
/// is all the memory that is needed.
pub(crate) fn normalize_category_into<'a>(
    text: &'a str,
    rewritten: &mut String,
) -> Option<&'a str> {
    let text = strip_zero_decimals(text.trim());
    if text.bytes().all(|byte| byte.is_ascii_graphic() && !byte.is_ascii_uppercase()) {
        return Some(text);
    }
    rewritten.clear();
    text.split_whitespace().for_each(|word| rewritten.extend([word, " "]));
    rewritten.pop();
    if rewritten.is_ascii() {
        rewritten.make_ascii_lowercase();
    } else {
        *rewritten = rewritten.to_lowercase().nfc().collect();
    }
    None
}

/// A number as the text of a category.
pub fn format_number_category(number: f64) -> String {
    Value::Number(number).to_string()
}

/// A plainly written finite number; NaN for a token for "no value"; `None` for anything else.
pub fn parse_number(text: &str) -> Option<f64> {
    let text = text.trim();
    match text.parse::<f64>() {
        Ok(number) if number.is_finite() => Some(number),
        _ => {
            let mut tokens = MISSING_NUMBERS.iter().chain(&MISSING_TOKENS);
            tokens.any(|word| word.eq_ignore_ascii_case(text)).then_some(f64::NAN)
        }
    }
}

fn strip_zero_decimals(text: &str) -> &str {
    let Some((whole, decimals)) = text.split_once('.') else { return text };
    let digits = whole.strip_prefix('-').unwrap_or(whole);
    let is_whole = !digits.is_empty()
        && digits.bytes().all(|byte| byte.is_ascii_digit())
        && decimals.bytes().all(|byte| byte == b'0');
    if is_whole { whole } else { text }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn normalize_category_equivalent_texts_give_equal_keys() {
        for (a, b) in [("male ", "Male"), ("3.00", "3"), ("Cafe\u{301}", "café"), ("\u{a0}", "")] {
            assert_eq!(normalize_category(a), normalize_category(b));
        }
        for (a, b) in [("3.10", "3.1"), ("007", "7"), ("a b", "ab")] {
            assert_ne!(normalize_category(a), normalize_category(b));
        }
    }

    #[test]
    fn parse_number_accepts_only_finite_decimals() {
        assert_eq!(parse_number(" -1.5e2 "), Some(-150.0));
        assert!(parse_number("N/A").is_some_and(f64::is_nan));
        assert_eq!(parse_number("1,200"), None);
        assert_eq!(parse_number("inf"), None);
    }
}
