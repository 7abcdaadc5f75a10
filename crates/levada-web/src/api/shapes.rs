//! For the OpenAPI description, the JSON of types that other crates define.
#![expect(dead_code)]

use serde_json::Value;
use std::collections::BTreeMap;
use utoipa::ToSchema;

#[derive(ToSchema)]
pub struct Version {
    name: String,
    version: u32,
    digest: String,
    /// Microseconds since 1970.
    published: u64,
    by: String,
    /// With their defaults; null for those that a start must give.
    params: BTreeMap<String, Value>,
    inputs: Vec<String>,
}

/// Times are in RFC 3339.
#[derive(ToSchema)]
pub struct Task {
    id: i64,
    step: String,
    key: String,
    role: Option<String>,
    /// The name of the event that it awaits.
    event: Option<String>,
    run: u32,
    workflow: String,
    round: u32,
    /// `open`, `answered`, `expired` or `withdrawn`.
    state: String,
    /// The same in words.
    standing: String,
    assignee: Option<String>,
    prompt: String,
    form: Vec<FormField>,
    meta: BTreeMap<String, Value>,
    documents: Vec<TaskDocument>,
    opened: String,
    deadline: Option<String>,
    answer: Option<BTreeMap<String, Value>>,
    answered_by: Option<String>,
    answered_at: Option<String>,
}

#[derive(ToSchema)]
pub struct FormField {
    name: String,
    /// `boolean`, `number`, `choice`, `text` or `file`.
    r#type: String,
    required: bool,
    min: Option<f64>,
    max: Option<f64>,
    options: Option<Vec<Value>>,
}

#[derive(ToSchema)]
pub struct TaskDocument {
    /// That of its binding.
    name: String,
    key: String,
    extension: String,
    size: u64,
    is_directory: bool,
}

#[derive(ToSchema)]
pub struct Signalled {
    /// To how many activations; to none if it is kept for later, or is ignored as repeated or late.
    delivered: u64,
    is_repeated: bool,
    is_late: bool,
}
