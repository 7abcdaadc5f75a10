//! Mistakes within one step.

use crate::diagnostics::{Diagnostic, Span};
use crate::node::{Node, Word};
use std::ops::Range;

pub fn no_action(step: &Word) -> Diagnostic {
    Diagnostic::new(&step.span, format!("the step `{}` does nothing", step.text))
        .help("give it `run`, `python`, `filter`, `workflow`, `cwl`, `ask` or `wait`")
}

pub fn two_actions(first: &Word, second: &Word) -> Diagnostic {
    let message = format!("a step cannot have both `{}` and `{}`", first.text, second.text);
    Diagnostic::new(&second.span, message).help("make two steps of it")
}

pub fn not_for_action(key: &Word, action: &str) -> Diagnostic {
    let help = match key.text.as_str() {
        "params" => "declare params at the top of the file; every step can use them",
        "default" => "only `ask` and `wait` have one",
        "until" => "close the loop with a step that reads this one",
        "out" => "its streams are the `outputs:` of the inner workflow",
        _ => "set it in the inner workflow",
    };
    Diagnostic::new(&key.span, format!("a `{action}` step cannot have `{}`", key.text)).help(help)
}

pub fn binding_without_name(keyword: &Word, value: &Node) -> Diagnostic {
    let stream = value.written().unwrap_or("STREAM");
    let example = match keyword.text.as_str() {
        "lookup" => format!("other: {{in: {stream}, key: FIELD}}"),
        "all" | "group" => format!("items: {stream}"),
        _ => format!("item: {stream}"),
    };
    let message = format!("`{}` needs a name for each stream that it takes", keyword.text);
    Diagnostic::new(&value.span, message).help(format!(
        "write `{}: {{{example}}}`; the command or function gets it by that name",
        keyword.text
    ))
}

pub fn binding_without_stream(name: &Word) -> Diagnostic {
    Diagnostic::new(&name.span, format!("`{}` names no stream", name.text))
        .help(format!("write `{0}: STREAM`, or `{0}: {{in: STREAM}}`", name.text))
}

pub fn lookup_without_key(name: &Word) -> Diagnostic {
    Diagnostic::new(&name.span, "a lookup needs the meta field that holds the key to look up")
        .help(format!("write `{}: {{in: STREAM, key: FIELD}}`", name.text))
}

pub fn cross_mixed(keyword: &Word) -> Diagnostic {
    Diagnostic::new(
        &keyword.span,
        format!("a step cannot have both `cross` and `{}`", keyword.text),
    )
    .help("move these streams under `cross`, or take them by `with`, `all` or `lookup`")
}

pub fn group_without_by(at: &Span) -> Diagnostic {
    Diagnostic::new(at, "`group` needs the meta field to group by")
        .help("add `by: FIELD` to the step, or use `all` for one collection of everything")
}

pub fn by_without_group(at: &Span) -> Diagnostic {
    Diagnostic::new(at, "`by` has nothing to divide here")
        .help("it goes with `group`, or with `each` on a stateful filter")
}

pub fn max_rounds_without_until(at: &Span) -> Diagnostic {
    Diagnostic::new(at, "`max_rounds` has no loop to limit here")
        .help("move it to the step that has `until`")
}

pub fn unknown_placeholder(at: &Span) -> Diagnostic {
    Diagnostic::new(at, "only `{key}` and `{ext}` are replaced in a path")
}

pub fn template_in_command(
    command: &Word,
    field: Range<usize>,
    given: &dyn Fn(&str) -> bool,
) -> Diagnostic {
    let written = &command.text[field.clone()];
    let name = written.trim_matches(['{', '}']);
    let fix = match name.split_once('.').unwrap_or((name, "")) {
        (name, "") if given(name) || name == "key" => format!("write `\"${name}\"`"),
        ("input" | "params", name) if given(name) => format!("write `\"${name}\"`"),
        ("wildcards", field) if !field.is_empty() => format!("write `\"$meta_{field}\"`"),
        ("threads", _) => "write `$cpus`".into(),
        ("output", _) => "write to a file of any name, and give that name in `out:`".into(),
        _ => "inputs and params are variables, like `\"$image\"`".into(),
    };
    Diagnostic::new(&command.span_of(field), format!("`{written}` is not replaced in a command"))
        .help(format!("{fix}; to keep the braces as text, put them in quotes"))
}

pub fn unclosed_quote(at: &Span) -> Diagnostic {
    Diagnostic::new(at, "a quote in this command is not closed")
        .help("close it, or write the program and its arguments as a list")
}

pub fn out_is_list(at: &Span) -> Diagnostic {
    Diagnostic::new(at, "each output of a command needs a name")
        .help("write `out: {image: a.png, table: b.csv}`, or one pattern that matches them all")
}

pub fn variable_in_out(at: &Span) -> Diagnostic {
    Diagnostic::new(at, "variables are not replaced in `out`")
        .help("write to a fixed name: each activation has its own directory, and keeps its key")
}

pub fn filter_out_is_path(at: &Span) -> Diagnostic {
    Diagnostic::new(at, "a filter returns its documents, so `out` has no files to collect")
        .help("to declare named streams, write `out: [a, b]`; to choose an extension, `ext:`")
}
