//! Mistakes in names, params, inputs, settings and conditions.

use super::not_among;
use crate::diagnostics::{Diagnostic, Span};
use crate::limits;
use crate::node::{Kind, Node, Word};
use levada_model::Key;
use levada_model::expr::Mention;
use serde_json::Value;

/// Whether this is `{sample}` without quotes, which YAML reads as a mapping.
pub fn looks_like_capture(node: &Node) -> bool {
    matches!(node.fields(), [only] if node.span.text() == format!("{{{}}}", only.key.text))
}

fn described(node: &Node) -> String {
    match &node.kind {
        _ if node.is_null() => "nothing".into(),
        Kind::Scalar { text, .. } if text.trim().is_empty() => "empty text".into(),
        Kind::Scalar { text, .. } if text.len() > 60 || text.contains('\n') => "other text".into(),
        Kind::Scalar { text, .. } => format!("`{text}`"),
        Kind::List(_) => "a list".into(),
        Kind::Mapping(_) => "a mapping".into(),
    }
}

pub fn expected(node: &Node, what: &str) -> Diagnostic {
    let mistake =
        Diagnostic::new(&node.span, format!("expected {what}, but found {}", described(node)));
    if looks_like_capture(node) {
        return mistake.help(format!("if it is text, put it in quotes: \"{}\"", node.span.text()));
    }
    mistake
}

/// For a pattern, size or duration, whose parser words the mistake.
pub fn invalid(at: &Span, why: String) -> Diagnostic {
    Diagnostic::new(at, why)
}

pub fn unknown_choice(word: &Word, what: &str, known: &[&str]) -> Diagnostic {
    let message = format!("no {what} `{}`", word.text);
    not_among(Some(&word.span), message, &word.text, "there are", known)
}

pub fn listed_twice(word: &Word) -> Diagnostic {
    Diagnostic::new(&word.span, format!("`{}` is listed twice", word.text)).help("remove one")
}

pub fn bad_name(name: &Word) -> Diagnostic {
    let mistake = Diagnostic::new(&name.span, format!("`{}` cannot be a name", name.text));
    if let Some((name, value)) = name.text.split_once(':') {
        return mistake.help(format!("put a space after the colon: `{name}: {value}`"));
    }
    let mut fixed = name.text.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    if !fixed.starts_with(|c: char| c.is_ascii_lowercase()) {
        fixed.insert(0, 'x');
    }
    mistake.help(format!("names have lower-case letters, digits and `_`, like `{fixed}`"))
}

pub fn name_too_long(name: &Word) -> Diagnostic {
    let limit = limits::NAME_BYTES;
    Diagnostic::new(&name.span, format!("this name is longer than the limit of {limit} characters"))
}

pub fn reserved_name(name: &Word) -> Diagnostic {
    Diagnostic::new(&name.span, format!("the name `{}` is reserved", name.text))
        .help("every step is given `key`, `meta`, `cpus` and `params`; choose another name")
}

pub fn name_taken(name: &Word, by: &str) -> Diagnostic {
    Diagnostic::new(&name.span, format!("`{}` is already the name of {by}", name.text))
        .help("rename one of them")
}

pub fn path_outside(path: &Word, folder: &str) -> Diagnostic {
    Diagnostic::new(&path.span, format!("`{}` is not inside {folder}", path.text))
        .help("write a relative path without `..`")
}

pub fn unknown_param(at: Option<&Span>, name: &str, known: &[&str]) -> Diagnostic {
    not_among(at, format!("no param `{name}`"), name, "`params:` declares", known)
}

pub fn param_type(given: &Node, name: &str, default: &Value) -> Diagnostic {
    let kind = match default {
        Value::Bool(_) => "`true` or `false`",
        Value::Number(number) if number.is_f64() => "a number",
        Value::Number(_) => "a whole number",
        Value::Array(_) => "a list",
        Value::Object(_) => "a mapping",
        Value::String(_) | Value::Null => "text",
    };
    let message = format!("the param `{name}` takes {kind}, not {}", described(given));
    let has_digits =
        given.written().is_some_and(|text| text.contains(|c: char| c.is_ascii_digit()));
    Diagnostic::new(&given.span, message).help(match (default.as_i64(), given.to_value()) {
        (Some(n), Value::Number(number)) => match number.as_f64() {
            Some(whole) if whole.fract() == 0.0 && whole.abs() < 1e15 => {
                format!("write `{whole}`; to allow fractions, make its default `{n}.0`")
            }
            _ => format!("to allow fractions, make its default `{n}.0`"),
        },
        (_, Value::String(_)) if default.is_number() && has_digits => format!(
            "write a plain decimal number that fits in 64 bits; for any text, make its default \"{default}\""
        ),
        (_, Value::Null) => "give it a value, or leave it out to keep its default".into(),
        _ => "a param has the type of its default".into(),
    })
}

pub fn param_not_given(at: &Span, name: &str, is_inner: bool) -> Diagnostic {
    Diagnostic::new(at, format!("the param `{name}` has no value")).help(if is_inner {
        format!(
            "give it a default, or add `params: {{{name}: …}}` to the step that calls this file"
        )
    } else {
        format!("give it a default, or run with `-p {name}=VALUE`")
    })
}

pub fn unknown_input(name: &str, known: &[&str]) -> Diagnostic {
    not_among(
        None,
        format!("no input `{name}` for `-i` to replace"),
        name,
        "the workflow has",
        known,
    )
}

pub fn input_not_given(at: &Span, name: &str) -> Diagnostic {
    Diagnostic::new(at, format!("the input `{name}` names no files"))
        .help(format!("write a path or a pattern here, or run with `-i {name}=PATTERN`"))
}

pub fn input_is_list(node: &Node) -> Diagnostic {
    expected(node, "a path or a pattern").help(
        "for a sweep, write `{values: […]}`; for several patterns, make an input of each and merge \
         them in a step",
    )
}

pub fn no_bucket(at: &Span) -> Diagnostic {
    Diagnostic::new(at, "`s3://` must be followed by the name of one bucket")
        .help("wildcards come after it, like `s3://bucket/raw/*.fits`")
}

pub fn unknown_scheme(at: &Span, scheme: &str) -> Diagnostic {
    Diagnostic::new(at, format!("an input cannot come from `{scheme}://`"))
        .help("give a path or an `s3://` URL, or download it in a step")
}

pub fn values_replaced(node: &Node, name: &str) -> Diagnostic {
    Diagnostic::new(&node.span, format!("`{name}` has no path for `-i` to replace"))
        .help("write `values: params.NAME`, and set that list with `-p`")
}

pub fn param_as_path(at: &Span, input: &str) -> Diagnostic {
    Diagnostic::new(at, "an input's path cannot come from a param")
        .help(format!("write the usual path here, and give another with `-i {input}=PATH`"))
}

pub fn count_too_large(at: &Span) -> Diagnostic {
    Diagnostic::new(at, format!("a `count` goes up to {}", crate::limits::COUNT))
        .help("for more, `cross` two counts, or read the numbers with `lines`")
}

pub fn no_values(at: &Span) -> Diagnostic {
    Diagnostic::new(at, "the list of values is empty").help("add `optional: true` if it may be")
}

pub fn value_is_no_key(at: &Span) -> Diagnostic {
    Diagnostic::new(at, "this value cannot be a key").help(format!(
        "a value is keyed by its text, which must have 1 to {} bytes",
        Key::MAX_BYTES
    ))
}

pub fn too_little_memory(word: &Word) -> Diagnostic {
    Diagnostic::new(&word.span, format!("`{}` is less than a mebibyte of memory", word.text))
        .help("give the unit, like `512M` or `4G`")
}

pub fn zero_timeout(at: &Span) -> Diagnostic {
    Diagnostic::new(at, "no step can finish in no time").help("for no limit, write `timeout: null`")
}

pub fn retry_on_without_retries(at: &Span) -> Diagnostic {
    Diagnostic::new(at, "`retry_on` does nothing without `retries`")
        .help("say how many further attempts there may be, like `retries: 2`")
}

pub fn bad_exit_code(code: &Word) -> Diagnostic {
    Diagnostic::new(&code.span, format!("no command fails with the exit code {}", code.text))
        .help("write a code from 1 to 255, or `signal` for a command that was killed")
}

pub fn unknown_cause(word: &Word) -> Diagnostic {
    let message = format!("`retry_on` has no cause `{}`", word.text);
    let known = crate::settings::CAUSES.map(|(name, _)| name);
    not_among(Some(&word.span), message, &word.text, "it takes a list of exit codes,", &known)
}

pub fn check_is_false(at: &Span) -> Diagnostic {
    Diagnostic::new(at, "the command `false` accepts no output")
        .help("for no check, write `check: null`")
}

pub fn bad_variable(name: &Word) -> Diagnostic {
    // The text is left out of the message: it may hold a secret's value.
    Diagnostic::new(&name.span, "this cannot be the name of a variable")
        .help("names have letters, digits and `_`; to set a value, write `env: {NAME: value}`")
}

pub fn bad_condition(at: &Span, problem: &str) -> Diagnostic {
    Diagnostic::new(at, format!("cannot read this condition: {problem}"))
}

pub fn unknown_in_condition(at: &Span, name: &str, inputs: &[&str], params: &[&str]) -> Diagnostic {
    let message = format!("this condition cannot see `{name}`");
    if params.contains(&name) {
        return Diagnostic::new(at, format!("{message}; did you mean `params.{name}`?"));
    }
    let intro = format!("write `meta.{name}` for a field, or `'{name}'` for text; it can see");
    not_among(Some(at), message, name, &intro, &[&["key", "meta", "params"], inputs].concat())
}

pub fn unknown_input_field(at: &Span, field: &str) -> Diagnostic {
    let intro = format!("write `.meta.{field}` for a field of its meta; an input has");
    not_among(Some(at), format!("an input has no `{field}`"), field, &intro, &Mention::INPUT_FIELDS)
}
