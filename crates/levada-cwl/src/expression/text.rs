//! How a value reads within text or on a command line.

use serde_json::{Number, Value};

/// Text as it is, and all else as JSON with sorted keys.
pub fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| json(value), String::from)
}

/// JSON for people and for callers, some of whom compare large numbers by their digits.
pub fn as_indented_json(value: &Value) -> String {
    let block = |open, parts: Vec<String>, close| {
        format!("{open}\n  {}\n{close}", parts.join(",\n").replace('\n', "\n  "))
    };
    let field = |(name, value): (&String, _)| {
        format!("{}: {}", Value::from(name.as_str()), as_indented_json(value))
    };
    match value {
        Value::Array(items) if !items.is_empty() => {
            block('[', items.iter().map(as_indented_json).collect(), ']')
        }
        Value::Object(fields) if !fields.is_empty() => {
            block('{', fields.iter().map(field).collect(), '}')
        }
        other => json(other),
    }
}

fn json(value: &Value) -> String {
    match value {
        Value::Number(number) => decimal(number),
        Value::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(json)).join(", ")),
        Value::Object(fields) => {
            let mut fields = Vec::from_iter(fields);
            fields.sort_by_key(|(name, _)| *name);
            let field = |(name, value): (&String, _)| {
                format!("{}: {}", Value::from(name.as_str()), json(value))
            };
            format!("{{{}}}", Vec::from_iter(fields.into_iter().map(field)).join(", "))
        }
        other => other.to_string(),
    }
}

/// Never with an exponent.
fn decimal(number: &Number) -> String {
    match (number.to_string(), number.as_f64()) {
        (text, Some(float)) if text.contains('e') => float.to_string(),
        (text, _) => text,
    }
}
