//! The named values that travel with a document.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use serde_json::Value;
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

/// Fields in name order. Cheap to clone, and free when empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Meta(Option<Arc<Fields>>);

/// A map's smallest node would take ten times the memory of the usual one or two fields.
#[derive(Debug, PartialEq, Eq)]
struct Fields(Box<[(String, Value)]>);

impl Meta {
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// The field of that name, or else the one that a column with that heading becomes.
    pub fn get(&self, field: &str) -> Option<&Value> {
        let fields = &self.0.as_ref()?.0;
        let find = |field: &str| fields.binary_search_by(|(name, _)| name.as_str().cmp(field)).ok();
        Some(&fields[find(field).or_else(|| find(&column_name(field)))?].1)
    }

    /// The field of that name, or else the first that has it once every character that a
    /// variable's name cannot hold is replaced by `_`.
    pub fn get_as_variable(&self, name: &str) -> Option<&Value> {
        let plain = |c: char| if c.is_ascii_alphanumeric() { c } else { '_' };
        let respelt = || self.iter().find(|(field, _)| field.chars().map(plain).eq(name.chars()));
        self.get(name).or_else(|| respelt().map(|(_, value)| value))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.0.iter().flat_map(|fields| &fields.0).map(|(name, value)| (name, value))
    }

    /// These fields, with those of `added` on top.
    pub fn with(&self, added: &Meta) -> Meta {
        match (self.is_empty(), added.is_empty()) {
            (_, true) => self.clone(),
            (true, _) => added.clone(),
            _ => self.iter().chain(added.iter()).map(|(k, v)| (k.clone(), v.clone())).collect(),
        }
    }

    /// The fields on which no two of `metas` disagree.
    pub fn agreed<'a>(metas: impl IntoIterator<Item = &'a Meta>) -> Meta {
        let mut agreement = Agreement::default();
        metas.into_iter().for_each(|meta| agreement.add(meta));
        agreement.into_meta()
    }

    pub fn to_value(&self) -> Value {
        Value::Object(self.iter().map(|(k, v)| (k.clone(), v.clone())).collect())
    }
}

/// [`Meta::agreed`], for metas that come one at a time.
#[derive(Default)]
pub struct Agreement {
    first: Meta,
    /// Filled once a second meta differs. A disputed field has no value.
    fields: BTreeMap<String, Option<Value>>,
}

impl Agreement {
    pub fn add(&mut self, meta: &Meta) {
        if self.first.is_empty() {
            self.first = meta.clone();
        }
        if meta.is_empty() || *meta == self.first {
            return;
        }
        let unheard = self.fields.is_empty().then_some(&self.first);
        for (name, value) in unheard.into_iter().chain([meta]).flat_map(Meta::iter) {
            match self.fields.get_mut(name) {
                Some(known) => _ = known.take_if(|known| known != value),
                None => _ = self.fields.insert(name.clone(), Some(value.clone())),
            }
        }
    }

    pub fn into_meta(self) -> Meta {
        match self.fields.is_empty() {
            true => self.first,
            false => self.fields.into_iter().filter_map(|(name, it)| Some((name, it?))).collect(),
        }
    }
}

/// The name that a column goes by in meta: trimmed, and in lower case.
pub fn column_name(written: &str) -> String {
    written.trim().to_lowercase()
}

/// A value as a key, a variable or a cell shows it: text without quotes, null as nothing.
pub fn value_text(value: &Value) -> Cow<'_, str> {
    match value {
        Value::String(text) => text.into(),
        Value::Null => "".into(),
        other => other.to_string().into(),
    }
}

impl FromIterator<(String, Value)> for Meta {
    fn from_iter<I: IntoIterator<Item = (String, Value)>>(fields: I) -> Self {
        let fields: BTreeMap<_, _> = fields.into_iter().collect();
        Self((!fields.is_empty()).then(|| Arc::new(Fields(fields.into_iter().collect()))))
    }
}

// Binary formats cannot describe a JSON value, so there the fields are one JSON text.
impl Serialize for Meta {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_map(self.iter())
        } else if self.is_empty() {
            serializer.serialize_str("")
        } else {
            serializer.serialize_str(&serde_json::to_string(self).map_err(ser::Error::custom)?)
        }
    }
}

impl<'de> Deserialize<'de> for Meta {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let fields: BTreeMap<String, Value> = if deserializer.is_human_readable() {
            Deserialize::deserialize(deserializer)?
        } else {
            match <&str>::deserialize(deserializer)? {
                "" => return Ok(Meta::default()),
                text => serde_json::from_str(text).map_err(de::Error::custom)?,
            }
        };
        Ok(fields.into_iter().collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn meta(value: Value) -> Meta {
        serde_json::from_value(value).unwrap()
    }

    #[test]
    fn a_disputed_field_stays_out() {
        let metas = [json!({"a": 1, "b": 1}), json!({"a": 2, "c": 3}), json!({"a": 1})].map(meta);
        assert_eq!(Meta::agreed(&metas), meta(json!({"b": 1, "c": 3})));
    }

    #[test]
    fn survives_a_binary_format() {
        for before in [json!({}), json!({"id": "08", "x": [0.1, null]})].map(meta) {
            let bytes = postcard::to_stdvec(&before).unwrap();
            assert_eq!(postcard::from_bytes::<Meta>(&bytes).unwrap(), before);
        }
    }
}
