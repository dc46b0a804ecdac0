//! The text of a reason.

use super::Direction;
use crate::schema::Schema;

/// Digits that are kept at least. Those before the decimal point are always kept.
const MIN_SIGNIFICANT_DIGITS: i32 = 4;
/// Numbers outside this range of magnitudes are written with an exponent.
const PLAIN_MAGNITUDES: std::ops::Range<f64> = 1e-6..1e15;

/// A phrase such as "income of 26,100 is low", from the encoded `value` of `column`.
pub(super) fn format_reason(
    schema: &Schema,
    column: usize,
    value: f64,
    direction: Direction,
    breakpoints: &[f64],
) -> String {
    let name = schema.columns()[column].name.as_str();
    let format_value = || {
        let get_interval = |number: f64| breakpoints.partition_point(|&point| point < number);
        format_number(round_number(value, |rounded| {
            get_interval(rounded) == get_interval(value)
                && !schema.is_missing_number(column, rounded)
        }))
    };
    match direction {
        Direction::Low | Direction::High => {
            [name, " of ", &format_value(), " is ", direction.as_str()].concat()
        }
        Direction::Neutral => [name, " is ", &format_value()].concat(),
        Direction::Missing => [name, " is missing"].concat(),
        Direction::Category => {
            let category = match schema.columns()[column].categories().get(value as usize - 1) {
                Some(category) => category,
                None if schema.is_unseen(column, value) => "an unknown category",
                None => "an uncommon category",
            };
            [name, " is ", category].concat()
        }
    }
}

/// `value` with the fewest decimals for which `is_equivalent` holds.
fn round_number(value: f64, is_equivalent: impl Fn(f64) -> bool) -> f64 {
    if value.fract() == 0.0 {
        return value;
    }
    let first = (MIN_SIGNIFICANT_DIGITS - 1 - libm::log10(value.abs()).floor() as i32).max(0);
    // Up to here a power of ten is exact, so the quotient prints with no further digits.
    let scales = (first..=22).map(|decimals| 10u128.pow(decimals as u32) as f64);
    scales
        .take_while(|scale| value.abs() * scale < 1e15)
        .map(|scale| (value * scale).round() / scale)
        .find(|&rounded| is_equivalent(rounded))
        .unwrap_or(value)
}

/// The shortest text that reads back as `value`, with commas between thousands.
fn format_number(value: f64) -> String {
    if value != 0.0 && !PLAIN_MAGNITUDES.contains(&value.abs()) {
        return format!("{value:e}");
    }
    // Adding zero turns -0 into 0.
    let mut text = (value + 0.0).to_string();
    let mut index = text.find('.').unwrap_or(text.len());
    while index > 3 + usize::from(value < 0.0) {
        index -= 3;
        text.insert(index, ',');
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_number_rounded_values_keep_four_digits_and_the_integer_part() {
        for (value, expected) in [
            (26_100.37, "26,100"),
            (-123_456.0, "-123,456"),
            (1_234_567.8, "1,234,568"),
            (999.96, "1,000"),
            (0.1 + 0.2, "0.3"),
            (0.000_123_456, "0.0001235"),
            (-0.0, "0"),
            (1.234_56e-9, "1.235e-9"),
            (1e300, "1e300"),
            (5e-324, "5e-324"),
        ] {
            assert_eq!(format_number(round_number(value, |_| true)), expected);
        }
    }

    #[test]
    fn round_number_near_threshold_keeps_its_side() {
        assert_eq!(round_number(0.430_004_2, |rounded| rounded > 0.43), 0.430_004);
        let value = 0.43f64.next_up();
        assert_eq!(round_number(value, |rounded| rounded > 0.43), value);
    }
}
