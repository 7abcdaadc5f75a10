//! The keys that each mapping of a workflow file takes.

pub const SECTIONS: &[&str] = &["name", "params", "inputs", "steps", "outputs"];
pub const TAKES: &[&str] = &["each", "first", "cross", "group", "all", "with", "lookup"];
pub const ACTIONS: &[&str] = &["run", "python", "filter", "workflow", "cwl", "ask", "wait"];
pub const STEP_ONLY: &[&str] = &["by", "when", "until", "out", "ext", "params", "default"];
/// For a step, or at the top of the file for all of them.
pub const SETTINGS: &[&str] = &[
    "cpus",
    "memory",
    "gpus",
    "timeout",
    "retries",
    "retry_on",
    "retry_delay",
    "check",
    "allow_failures",
    "cache",
    "env",
    "secrets",
    "pip",
    "conda",
    "container",
    "files",
    "modules",
    "site",
    "unmatched",
    "max_rounds",
    "keep",
    "checkpoint",
];
/// Those of the settings that `ask` and `wait` take.
pub const QUESTION_SETTINGS: &[&str] =
    &["timeout", "allow_failures", "cache", "unmatched", "max_rounds"];

pub const ASK: &[&str] = &["role", "prompt", "form", "assign"];
pub const FIELD: &[&str] = &["type", "required", "min", "max", "options", "choice"];
pub const WAIT: &[&str] = &["event", "key"];

pub const BINDING: &[&str] = &["in", "as", "optional"];
pub const LOOKUP: &[&str] = &["in", "key", "as", "optional"];

/// The first key of each names the form. `files` comes last, as `rows` takes that key too.
pub const INPUT_FORMS: &[&[&str]] = &[
    &["rows", "key", "files", "types", "sheet", "optional"],
    &["lines", "optional"],
    &["values", "optional"],
    &["count", "optional"],
    &["dataset", "where", "optional"],
    &["path", "optional"],
    &["pattern", "optional"],
    &["files", "optional"],
];

pub const OUT_FILE: &[&str] = &["file", "optional"];
pub const OUT_ROWS: &[&str] = &["rows", "key", "types", "sheet", "optional"];

/// Every step is given these, so no param or binding can have their names.
pub const RESERVED: &[&str] = &["key", "meta", "cpus", "params"];

pub fn workflow() -> Vec<&'static str> {
    [SECTIONS, SETTINGS].concat()
}

pub fn step() -> Vec<&'static str> {
    [TAKES, ACTIONS, STEP_ONLY, SETTINGS].concat()
}
