//! `types:`: turns a cell into a number or a Boolean, and never guesses.

use levada_model::plan::ColumnType;
use levada_model::value_text;
use serde_json::{Number, Value};
use std::borrow::Cow;

/// Completes a sentence that starts with the value.
type Problem = &'static str;

pub fn convert(value: &Value, to: ColumnType) -> Result<Value, Problem> {
    let text = value_text(value);
    match (to, text.trim()) {
        (ColumnType::Text, _) if !value.is_null() => Ok(text.into()),
        // R writes `NA` for a missing value.
        (ColumnType::Text, _) | (_, "" | "NA") => Ok(Value::Null),
        (ColumnType::Int, text) => int(text).map(Value::from),
        (ColumnType::Float, text) => float(text).map(Value::Number),
        (ColumnType::Boolean, text) => boolean(text).map(Value::Bool),
    }
}

/// What a `float` column has shown so far. Among decimal commas, `1.000` may be a thousand.
#[derive(Default)]
pub struct Marks {
    has_comma: bool,
    has_doubtful_point: bool,
}

impl Marks {
    pub fn note(&mut self, cell: &Value) -> Result<(), Problem> {
        let text = cell.as_str().unwrap_or_default().trim();
        self.has_comma |= text.contains(',');
        self.has_doubtful_point |= may_group_thousands(text, '.');
        match self.has_comma && self.has_doubtful_point {
            true => Err("makes a column with both decimal commas and a number like 1.234, whose \
                         point could mark thousands; use one decimal mark, and none for thousands"),
            false => Ok(()),
        }
    }
}

fn boolean(text: &str) -> Result<bool, Problem> {
    match &*text.to_ascii_lowercase() {
        "true" | "t" | "yes" | "y" | "1" => Ok(true),
        "false" | "f" | "no" | "n" | "0" => Ok(false),
        _ => Err("is not a Boolean; write true or false, or leave the cell empty"),
    }
}

fn int(text: &str) -> Result<i64, Problem> {
    /// Below this, a float holds every whole number exactly.
    const EXACT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
    if let Ok(whole) = text.parse() {
        return Ok(whole);
    }
    if may_group_thousands(text, '.') {
        return Err("has a point that could mark decimals or thousands; write digits alone");
    }
    match float(text)?.as_f64() {
        Some(number) if number.abs() >= EXACT => Err("is too large for `int`; leave it as text"),
        Some(number) if number.fract() == 0.0 => Ok(number as i64),
        _ => Err("is not a whole number; correct it, or make the column `float`"),
    }
}

fn float(text: &str) -> Result<Number, Problem> {
    if may_group_thousands(text, ',') {
        return Err("has a comma that could mark decimals or thousands; write it as 1.234 or 1234");
    }
    // A decimal comma, and the minus sign of typeset text.
    let plain = match text.contains([',', '−']) {
        true => Cow::Owned(text.replace(',', ".").replace('−', "-")),
        false => Cow::Borrowed(text),
    };
    plain.parse().ok().and_then(Number::from_f64).ok_or(
        "is not a finite number; write it like 1234.5, with no unit or thousands separator, \
         or leave the cell empty",
    )
}

fn may_group_thousands(text: &str, mark: char) -> bool {
    text.trim_start_matches(['-', '+', '−']).split_once(mark).is_some_and(|(before, after)| {
        (1..=3).contains(&before.len())
            && !before.starts_with('0')
            && after.len() == 3
            && before.bytes().chain(after.bytes()).all(|byte| byte.is_ascii_digit())
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use ColumnType::{Boolean, Float, Int, Text};
    use serde_json::json;

    #[test]
    fn clear_spellings_convert() {
        for (text, to, expected) in [
            ("08", Int, json!(8)),
            ("12.0", Int, json!(12)),
            ("1e5", Int, json!(100_000)),
            ("9007199254740993", Int, json!(9_007_199_254_740_993_i64)),
            ("3", Float, json!(3.0)),
            ("−0,125", Float, json!(-0.125)),
            ("1.234", Float, json!(1.234)),
            ("No", Boolean, json!(false)),
            ("", Float, json!(null)),
            ("08", Text, json!("08")),
        ] {
            assert_eq!(convert(&text.into(), to), Ok(expected), "{text}");
        }
    }

    #[test]
    fn unclear_ones_do_not() {
        let floats = ["1,234", "1,234.5", "1.234,5", "1 234", "NaN", "inf", "1e999", "5 mg"];
        for text in floats {
            assert!(convert(&text.into(), Float).is_err(), "{text}");
        }
        for text in ["1.000", "1,000", "0.5", "99999999999999999999"] {
            assert!(convert(&text.into(), Int).is_err(), "{text}");
        }
    }
}
