//! Keeps secrets out of keys, meta and names of files, which the journal records.

use crate::environment::users_variable;
use levada_model::Place;
use levada_model::plan::Step;
use levada_model::record::{Attempt, Failure, Output};
use serde_json::Value;

/// Fails each attempt that has an output with the value of one of the step's secrets.
pub fn refuse_in_meta(step: &Step, attempts: &mut [Attempt]) {
    for name in &step.settings.secrets {
        let value = users_variable(step, name).and_then(|value| value.into_string().ok());
        let value = value.as_deref().map(str::trim);
        let Some(secret) = value.filter(|secret| !secret.is_empty()) else { continue };
        let reveals = |output: &Output| {
            output.own_key.as_str().contains(secret)
                || output.extension.contains(secret)
                || fields_hold(output.own_meta.iter(), secret)
                || matches!(&output.content.place, Place::Tree(entries)
                    if entries.iter().any(|entry| entry.path.contains(secret)))
        };
        for attempt in attempts.iter_mut().filter(|it| it.result.iter().flatten().any(reveals)) {
            attempt.result = Err(Failure::invalid(format!(
                "an output's meta, key or file name holds the value of the secret `{name}`, \
                 which would be recorded; leave it out"
            )));
        }
    }
}

fn fields_hold<'a>(mut fields: impl Iterator<Item = (&'a String, &'a Value)>, text: &str) -> bool {
    fields.any(|(name, value)| name.contains(text) || holds(value, text))
}

fn holds(value: &Value, text: &str) -> bool {
    match value {
        Value::Array(items) => items.iter().any(|item| holds(item, text)),
        Value::Object(fields) => fields_hold(fields.iter(), text),
        other => levada_model::value_text(other).contains(text),
    }
}
