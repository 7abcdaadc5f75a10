//! Reading JSON without losing what `serde_json` would: a long integer's digits, or a repeated key.

use serde::de::{DeserializeOwned, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use std::collections::HashSet;
use std::fmt;

/// Parses JSON, in which an integer of more than 64 bits becomes text so as to keep its digits.
pub fn exact_json<T: DeserializeOwned>(written: &[u8]) -> serde_json::Result<T> {
    const SAFE_DIGITS: usize = 18;
    if written.split(|byte| !byte.is_ascii_digit()).all(|digits| digits.len() <= SAFE_DIGITS) {
        return serde_json::from_slice(written);
    }
    let (mut quoted, mut in_text, mut is_escaped) = (Vec::new(), false, false);
    let is_numeric = |byte: &u8| byte.is_ascii_digit() || b"+-.eE".contains(byte);
    for piece in written.chunk_by(|a, b| is_numeric(a) && is_numeric(b)) {
        let quote: &[u8] = if !in_text && is_long_integer(piece) { b"\"" } else { b"" };
        quoted.extend([quote, piece, quote].into_iter().flatten());
        in_text ^= piece == b"\"" && !is_escaped;
        is_escaped = piece == b"\\" && !is_escaped;
    }
    serde_json::from_slice(&quoted)
}

fn is_long_integer(piece: &[u8]) -> bool {
    let digits = piece.strip_prefix(b"-").unwrap_or(piece);
    let fits = |text: &str| text.parse::<i64>().is_ok() || text.parse::<u64>().is_ok();
    matches!(digits, [b'1'..=b'9', ..])
        && digits.iter().all(u8::is_ascii_digit)
        && !str::from_utf8(piece).is_ok_and(fits)
}

/// The first key that a JSON object has for the second time.
pub fn repeated_key(object: &[u8]) -> Option<String> {
    let (fields, mut seen) = (fields_of(str::from_utf8(object).ok()?).ok()?, HashSet::new());
    fields.iter().map(|(key, _)| key).find(|key| !seen.insert(*key)).cloned()
}

/// An object's fields in order, with repeated names and each value's spelling.
struct Written<'a>(Vec<(String, &'a RawValue)>);

impl<'a> Visitor<'a> for Written<'a> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(mut self, mut map: M) -> Result<Self, M::Error> {
        while let Some(field) = map.next_entry()? {
            self.0.push(field);
        }
        Ok(self)
    }
}

pub fn fields_of(object: &str) -> serde_json::Result<Vec<(String, &RawValue)>> {
    let mut reader = serde_json::Deserializer::from_str(object);
    let Written(fields) = reader.deserialize_map(Written(Vec::new()))?;
    reader.end().map(|()| fields)
}
