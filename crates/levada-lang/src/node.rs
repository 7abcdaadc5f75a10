//! A YAML tree that remembers where each value stands and how it was written.

use crate::diagnostics::{Diagnostics, Result, Span};
use crate::{errors, limits};
use serde_json::{Number, Value};
use std::ops::Range;
use std::rc::Rc;

#[derive(Clone, Debug)]
pub struct Node {
    pub span: Span,
    pub kind: Kind,
    /// How many values it holds with aliases expanded; long text counts as several.
    pub weight: usize,
}

#[derive(Clone, Debug)]
pub enum Kind {
    /// Only `plain` text, which had no quotes, can be a number, a Boolean or null.
    Scalar {
        text: Rc<str>,
        plain: bool,
    },
    List(Rc<[Node]>),
    Mapping(Rc<[Entry]>),
}

/// Text from the file, with its place.
#[derive(Clone, Debug)]
pub struct Word {
    pub text: String,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub key: Word,
    pub value: Node,
}

impl Node {
    pub fn scalar(span: Span, text: &str, plain: bool) -> Self {
        Self { span, kind: Kind::Scalar { text: text.into(), plain }, weight: 1 + text.len() / 32 }
    }

    pub fn is_null(&self) -> bool {
        matches!(&self.kind, Kind::Scalar { text, plain: true } if is_null(text))
    }

    pub fn to_value(&self) -> Value {
        match &self.kind {
            Kind::Scalar { text, plain: true } => plain_value(text),
            Kind::Scalar { text, .. } => Value::from(&**text),
            Kind::List(items) => items.iter().map(Node::to_value).collect(),
            Kind::Mapping(entries) => {
                entries.iter().map(|entry| (&*entry.key.text, entry.value.to_value())).collect()
            }
        }
    }

    /// A scalar as it was written, whatever it looks like.
    pub fn written(&self) -> Option<&str> {
        match &self.kind {
            Kind::Scalar { text, .. } if !self.is_null() => Some(text),
            _ => None,
        }
    }

    /// Text that is not blank.
    pub fn word(&self, expected: &str) -> Result<Word> {
        let text = self.written().filter(|text| !text.trim().is_empty());
        let text = text.ok_or_else(|| errors::expected(self, expected))?;
        Ok(Word { text: text.into(), span: self.span.clone() })
    }

    /// A list of texts, or one alone.
    pub fn words(&self, expected: &str) -> Result<Vec<Word>> {
        match &self.kind {
            Kind::List(items) => items.iter().map(|item| item.word(expected)).collect(),
            _ if self.is_null() => Ok(Vec::new()),
            _ => Ok(vec![self.word(expected)?]),
        }
    }

    pub fn boolean(&self) -> Result<bool> {
        self.written().and_then(boolean).ok_or_else(|| errors::expected(self, "`true` or `false`"))
    }

    pub fn count(&self, least: u32) -> Result<u32> {
        let count = self.written().and_then(|text| text.parse().ok()).filter(|&n| n >= least);
        count.ok_or_else(|| errors::expected(self, &format!("a whole number, {least} or more")))
    }

    /// A mapping's entries; an empty value has none.
    pub fn entries(&self, expected: &str) -> Result<&[Entry]> {
        match &self.kind {
            Kind::Mapping(entries) => Ok(entries),
            _ if self.is_null() => Ok(&[]),
            _ => Err(errors::expected(self, expected)),
        }
    }

    /// A mapping's entries; anything else has none.
    pub fn fields(&self) -> &[Entry] {
        if let Kind::Mapping(entries) = &self.kind { entries } else { &[] }
    }

    pub fn is_mapping(&self) -> bool {
        matches!(self.kind, Kind::Mapping(_))
    }

    pub fn entry(&self, key: &str) -> Option<&Entry> {
        self.fields().iter().find(|entry| entry.key.text == key)
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entry(key).map(|entry| &entry.value)
    }

    /// The value under `key`, unless it is absent or wrong.
    pub fn read<'a, T>(
        &'a self,
        key: &str,
        report: &mut Diagnostics,
        read: impl FnOnce(&'a Node) -> Result<T>,
    ) -> Option<T> {
        report.ok(read(self.get(key)?))
    }

    /// The entries of the mapping under `key`.
    pub fn section(&self, key: &str, expected: &str, report: &mut Diagnostics) -> &[Entry] {
        self.read(key, report, |node| node.entries(expected)).unwrap_or_default()
    }

    /// Reports each key of a mapping that is not `known`, and says whether all were.
    pub fn check_keys(&self, owner: &str, known: &[&str], report: &mut Diagnostics) -> bool {
        let mut all_known = true;
        for Entry { key, .. } in self.fields() {
            if !known.contains(&key.text.as_str()) {
                report.add(errors::unknown_key(key, owner, known));
                all_known = false;
            }
        }
        all_known
    }
}

impl Word {
    /// Where a part of the text stands, as nearly as quoting and folding allow.
    pub fn span_of(&self, part: Range<usize>) -> Span {
        let source = self.span.text();
        let exact = source.find(self.text.trim_end()).map(|start| start + part.start);
        let start = exact.or_else(|| source.find(&self.text[part.clone()]));
        match start.filter(|&start| source.get(start..start + part.len()).is_some()) {
            Some(start) => {
                let start = self.span.range.start + start;
                self.span.at(start..start + part.len())
            }
            None => self.span.clone(),
        }
    }

    /// The names of inputs, steps, params and bindings are lower-case identifiers.
    pub fn check_name(&self) -> Result<()> {
        let lower_case = !self.text.contains(|c: char| c.is_ascii_uppercase());
        if self.text.len() > limits::NAME_BYTES {
            Err(errors::name_too_long(self))
        } else if is_identifier(&self.text) && lower_case {
            Ok(())
        } else {
            Err(errors::bad_name(self))
        }
    }

    /// A relative path that stays inside `folder`, without `.` parts or doubled slashes.
    pub fn path_inside(&self, folder: &str) -> Result<String> {
        let parts: Vec<_> =
            self.text.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        if self.text.starts_with('/') || parts.is_empty() || parts.contains(&"..") {
            return Err(errors::path_outside(self, folder));
        }
        Ok(parts.join("/") + if self.text.ends_with('/') { "/" } else { "" })
    }

    /// The same, for a path that may hold `{key}` and `{ext}`.
    pub fn template_inside(&self, folder: &str) -> Result<String> {
        let shortest = levada_model::Key::default().fill(&self.text, "key", "");
        if shortest.contains(['{', '}']) {
            return Err(errors::unknown_placeholder(&self.span));
        } else if shortest.split('/').any(|part| part == "..") {
            return Err(errors::path_outside(self, folder));
        }
        self.path_inside(folder)
    }

    /// Checks that the text, or what it became, is a pattern of files.
    pub fn check_pattern(&self, pattern: &str) -> Result<()> {
        levada_inputs::check_pattern(pattern).map_err(|why| errors::invalid(&self.span, why))
    }
}

pub fn is_identifier(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn is_null(text: &str) -> bool {
    matches!(text, "" | "~" | "null" | "Null" | "NULL")
}

pub fn boolean(text: &str) -> Option<bool> {
    match text {
        "true" | "True" | "TRUE" => Some(true),
        "false" | "False" | "FALSE" => Some(false),
        _ => None,
    }
}

/// Narrower than YAML's rules: what a number would not keep (`08`, `0x1F`, thirty digits) is text.
fn plain_value(text: &str) -> Value {
    if is_null(text) {
        return Value::Null;
    }
    let typed = boolean(text).map(Value::from).or_else(|| number(text).map(Value::from));
    typed.unwrap_or_else(|| text.into())
}

fn number(text: &str) -> Option<Number> {
    let digits = text.strip_prefix(['-', '+']).unwrap_or(text).as_bytes();
    if matches!(digits, [b'0', b'0'..=b'9', ..]) {
        None
    } else if digits.iter().all(u8::is_ascii_digit) {
        Number::from_i128(text.parse().ok()?)
    } else {
        float(text)
    }
}

/// The nearest number, unless that is infinite, or zero for a text that is not.
pub fn float(text: &str) -> Option<Number> {
    let number: f64 = text.parse().ok()?;
    let vanishes =
        number == 0.0 && text.split(['e', 'E']).next()?.contains(|c| matches!(c, '1'..='9'));
    Number::from_f64(number).filter(|_| !vanishes)
}

#[cfg(test)]
mod tests {
    use super::plain_value;
    use serde_json::json;

    #[test]
    fn only_plain_numbers_are_numbers() {
        let texts = ["08", "no", "2024-01-02", "0x1F", "1_000", "inf", "nan", "1e999", "-", "1:30"];
        for text in texts.into_iter().chain(["1e-999", ".inf", "123456789012345678901234567890"]) {
            assert_eq!(plain_value(text), json!(text));
        }
        let values = ["0", "-3", "0.10", ".5", "1e-6", "True", "~"].map(plain_value);
        assert_eq!(json!(values), json!([0, -3, 0.1, 0.5, 1e-6, true, null]));
    }
}
