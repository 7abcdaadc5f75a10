//! Mistakes in how steps, loops, inner workflows and outputs connect.

use super::{listed, not_among};
use crate::diagnostics::{Diagnostic, Span};
use crate::limits;
use crate::node::Word;

pub fn unknown_stream(name: &Word, known: &[&str]) -> Diagnostic {
    let message = format!("no stream `{}`", name.text);
    if name.text.contains(['/', '*']) {
        return Diagnostic::new(&name.span, message)
            .help("give these files a name under `inputs:`, and write that name here");
    }
    not_among(Some(&name.span), message, &name.text, "the streams to choose from:", known)
}

pub fn only_named_streams(step: &Word, streams: &[&str]) -> Diagnostic {
    Diagnostic::new(&step.span, format!("`{}` has only named streams", step.text))
        .help(format!("the streams to choose from: {}", listed(streams)))
}

pub fn cycle_without_until(at: &Span, steps: &[&str]) -> Diagnostic {
    Diagnostic::new(at, format!("the cycle through {} has no `until`", listed(steps)))
        .help("for a loop, give its last step `until: CONDITION`; otherwise break the cycle")
}

pub fn second_until(at: &Span, first: &Word) -> Diagnostic {
    Diagnostic::new(at, format!("`{}` already closes this loop", first.text))
        .help("keep one `until`; for a loop within a loop, call an inner workflow")
}

pub fn until_without_cycle(at: &Span, step: &str) -> Diagnostic {
    Diagnostic::new(at, format!("`{step}` has `until`, but nothing feeds back from it"))
        .help(format!("where the loop begins, take `[START, {step}]` in place of `START`"))
}

pub fn cycle_cannot_start(closer: &Word, steps: &[&str]) -> Diagnostic {
    Diagnostic::new(&closer.span, format!("the loop through {} cannot start", listed(steps))).help(format!(
        "wherever a step takes the round before, write `[START, {}]`, with the stream for round 1 first",
        closer.text
    ))
}

pub fn workflow_calls_itself(file: &Word) -> Diagnostic {
    Diagnostic::new(&file.span, format!("`{}` would call itself without end", file.text))
        .help("to repeat steps, write a loop with `until`")
}

pub fn workflows_too_deep(at: &Span) -> Diagnostic {
    Diagnostic::new(
        at,
        format!("inner workflows nest deeper than the limit of {}", limits::INNER_DEPTH),
    )
}

pub fn not_an_inner_input(name: &Word, file: &str, inputs: &[&str]) -> Diagnostic {
    let message = format!("`{file}` has no input `{}`", name.text);
    not_among(Some(&name.span), message, &name.text, "its `inputs:` declares", inputs)
}

pub fn outputs_are_list(at: &Span) -> Diagnostic {
    Diagnostic::new(at, "each output needs a name").help("write `outputs: {NAME: STREAM}`")
}

pub fn output_within_output(name: &Word, other: &str) -> Diagnostic {
    Diagnostic::new(&name.span, format!("`{}` lies inside the output `{other}`", name.text))
        .help("rename one of them")
}

pub fn extension_without_name(at: &Span) -> Diagnostic {
    Diagnostic::new(at, "`{ext}` must end a name, in a path that has `{key}`")
        .help("write it like `\"{key}/calls{ext}\"`")
}

pub fn outputs_share_port(name: &Word, port: &str) -> Diagnostic {
    Diagnostic::new(&name.span, format!("two outputs would be the calling step's stream `{port}`"))
        .help("give them names that differ in more than the extension")
}
