//! Finds dates and quantities held as text. As categories, 14 months and 15 months would be as
//! far apart as 14 and 140.

use foldhash::{HashMap, HashMapExt, HashSet};

use super::ValueIssue;

/// Up to this many quantities, such as loan terms or age bands, work as categories.
const MAX_BANDS: usize = 12;
const MAX_EXAMINED_CATEGORIES: usize = 256;
/// A column of quantities has few formats, such as "# month" and "# months". Postal codes that
/// start with digits have many.
const MAX_FORMATS: usize = 4;
const MULTIPLIERS: [&str; 5] = ["K", "M", "MM", "B", "BN"];
const MONTHS: &str =
    "january february march april may june july august september october november december";
const CURRENCY_SIGNS: &str = "$€£¥₹₩₽₺₪₦₱฿₫";
const CURRENCY_CODES: &str =
    "aed aud brl cad chf cny czk dkk eur gbp hkd inr jpy kr mxn nok nzd pln rp rs sek sgd usd zar";

pub(super) fn find_quantities(names: &[String]) -> Option<ValueIssue> {
    let step = names.len().div_ceil(MAX_EXAMINED_CATEGORIES).max(1);
    let examined = || names.iter().step_by(step);
    let with_digits = || examined().filter(|name| name.bytes().any(|byte| byte.is_ascii_digit()));
    let half = examined().count() / 2;

    let dates: Vec<_> = with_digits().filter(|name| is_date(name, names.len())).collect();
    if dates.len() > half && !with_digits().any(|name| has_invalid_month(name)) {
        return Some(ValueIssue::Date(dates[0].clone()));
    }
    if names.len() <= MAX_BANDS {
        return None;
    }
    let mut by_format = HashMap::<String, Vec<&String>>::new();
    // Postal codes such as "1011 AB" and grades such as "3C" end in letters that are no unit.
    let suffixes: HashSet<_> = with_digits().filter_map(|name| get_letter_suffix(name)).collect();
    let has_code_suffixes = suffixes.len() > 1 && !suffixes.iter().all(|s| MULTIPLIERS.contains(s));
    let is_code = |name: &str| {
        get_letter_suffix(name).is_some_and(|suffix| {
            has_code_suffixes || (suffix.len() == 2 && with_digits().all(|n| is_postal_code(n)))
        })
    };
    for name in with_digits().filter(|name| !is_code(name)) {
        if let Some(format) = parse_quantity_format(name) {
            by_format.entry(format).or_default().push(name);
        }
    }
    let mut formats: Vec<_> = by_format.into_values().collect();
    formats.sort_unstable_by(|a, b| b.len().cmp(&a.len()).then_with(|| a.cmp(b)));
    let count: usize = formats.iter().take(MAX_FORMATS).map(Vec::len).sum();
    (count > half.max(MAX_BANDS)).then(|| ValueIssue::Quantity(formats[0][0].clone()))
}

/// The one or two capital letters that follow an integer, if that is all of `text`.
fn get_letter_suffix(text: &str) -> Option<&str> {
    let suffix = text.trim_start_matches(|c: char| c.is_ascii_digit()).trim_start();
    let is_short = suffix.len() < text.len() && matches!(suffix.len(), 1 | 2);
    (is_short && suffix.bytes().all(|byte| byte.is_ascii_uppercase())).then_some(suffix)
}

/// Whether `text` has the form of a Dutch postal code.
fn is_postal_code(text: &str) -> bool {
    text.bytes().take_while(u8::is_ascii_digit).count() == 4 && get_letter_suffix(text).is_some()
}

/// Whether `text` is like "13-2051": a month and a year in form, but with no such month.
fn has_invalid_month(text: &str) -> bool {
    text.split_once(['-', '/', '.']).is_some_and(|(month, year)| {
        let is_year = year.len() == 4 && year.parse::<u16>().is_ok();
        is_year && month.parse::<u8>().is_ok_and(|month| !(1..=12).contains(&month))
    })
}

/// Whether text opens with a date, in any usual order and format.
fn is_date(text: &str, category_count: usize) -> bool {
    let text = text.to_lowercase();
    let classify = |token: &str| match token.parse::<u16>() {
        Ok(1800..2200) => 'y',
        Ok(..100) if token.len() <= 2 => 'n',
        _ if token.len() >= 3 && MONTHS.split(' ').any(|month| month.starts_with(token)) => 'm',
        _ if token == "q" => 'q',
        _ => '?',
    };
    let tokens = text.split(['-', '/', '.', ',', ' ', '\'', '_']).flat_map(split_at_digits);
    let is_ordinal_suffix = |token: &&str| ["st", "nd", "rd", "th"].contains(token);
    let shape: String = tokens.filter(|t| !is_ordinal_suffix(t)).take(3).map(classify).collect();
    match shape.as_str() {
        "ynn" | "nny" | "nmy" | "mny" | "ymn" | "nmn" | "my" | "ym" | "mn" | "nm" => true,
        "nnn" => true,
        // A few of these may be cohorts or codes.
        "yn" | "ny" | "yqn" | "qny" => category_count > MAX_BANDS,
        _ => false,
    }
}

/// Runs of digits, and the runs between them.
fn split_at_digits(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let is_digit = text.chars().next()?.is_ascii_digit();
        let end = text.find(|c: char| c.is_ascii_digit() != is_digit).unwrap_or(text.len());
        let token;
        (token, text) = text.split_at(end);
        Some(token)
    })
}

/// The text around the numbers of a quantity or a range; `None` for a code or a name.
fn parse_quantity_format(text: &str) -> Option<String> {
    let text = text.to_lowercase();
    // `affixes` holds the text before, between and after `numbers`, which are the integer parts.
    let (mut affixes, mut numbers, mut has_separator) = (vec![""], Vec::new(), false);
    for token in split_at_digits(&text) {
        let last = affixes.last_mut()?;
        if !token.starts_with(|c: char| c.is_ascii_digit()) {
            *last = token;
        } else if !numbers.is_empty() && [".", ",", "'", "’", "\u{a0}", "\u{202f}"].contains(last)
        {
            (*last, has_separator) = ("", true);
        } else {
            numbers.push(token);
            affixes.push("");
        }
    }
    let (prefix, first) = (affixes[0], numbers.first()?);
    let has_currency = prefix.contains(|c| CURRENCY_SIGNS.contains(c))
        || CURRENCY_CODES.split(' ').any(|code| code == prefix.trim_end_matches([' ', '.']));
    let unit = affixes[1].trim();
    // "Age 20", and an ISO 8601 duration such as "P14M".
    let is_duration = ["age", "aged"].contains(&prefix.trim())
        || (prefix == "p" && ["y", "m", "w", "d"].contains(&unit));
    let is_quantity = if has_currency || is_duration {
        true
    } else if prefix.contains(|c: char| c.is_alphabetic() || c == '#') {
        has_separator && prefix.ends_with(' ')
    } else if let [low, high] = numbers[..]
        && ["-", "–", "—", "to", ".."].contains(&unit)
    {
        let (low, high) = (low.parse::<f64>().ok()?, high.parse::<f64>().ok()?);
        (low..=2.0 * low + 10.0).contains(&high)
    } else {
        let word = unit.split(' ').next()?;
        let is_ordinal = ["st", "nd", "rd", "th"].contains(&word);
        let is_masked = word.chars().all(|c| "x*-_/".contains(c));
        let is_padded = first.len() > 2 && first.starts_with('0');
        !(is_ordinal || is_masked || is_padded)
    };
    is_quantity.then(|| affixes.join("#"))
}
