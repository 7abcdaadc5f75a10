//! What a step does: `run`, `python`, `filter`, `workflow`, `cwl`, `ask` or `wait`.

use crate::diagnostics::{Diagnostics, Result};
use crate::node::{Entry, Node, Word};
use crate::question::{self, QuestionDraft};
use crate::templates::template_field;
use crate::{errors, keys, out};
use levada_model::plan::{Action, Collect};
use std::path::Path;

pub enum ActionDraft {
    Command {
        text: String,
        out: Vec<Collect>,
    },
    /// Without declared `ports`, it has each named stream that something reads.
    Filter {
        action: Action,
        ports: Option<Vec<String>>,
    },
    Workflow {
        file: Word,
        params: Option<Node>,
    },
    Cwl {
        file: Word,
        params: Option<Node>,
    },
    Question(QuestionDraft),
}

/// `given` says whether a name is that of one of the step's inputs or params.
pub fn read(
    step: &Node,
    dir: &Path,
    given: &dyn Fn(&str) -> bool,
    report: &mut Diagnostics,
) -> Option<ActionDraft> {
    let entries = step.fields();
    let mut actions = entries.iter().filter(|entry| keys::ACTIONS.contains(&&*entry.key.text));
    let action @ Entry { key: kind, value } = actions.next()?;
    if let Some(second) = actions.next() {
        report.add(errors::two_actions(kind, &second.key));
    }
    let misplaced: &[&str] = match kind.text.as_str() {
        "ask" | "wait" => return question::read(step, action, report).map(ActionDraft::Question),
        "workflow" => &["out", "ext", "files", "until", "default"],
        "cwl" => &["out", "ext", "files", "until", "check", "pip", "default"],
        _ => &["params", "default"],
    };
    for entry in misplaced.iter().filter_map(|key| step.entry(key)) {
        report.add(errors::not_for_action(&entry.key, &kind.text));
    }
    match kind.text.as_str() {
        "run" => {
            let text = report.ok(command(value, given)).unwrap_or_default();
            let out = out::of_command(step.get("out"), report)?;
            Some(ActionDraft::Command { text, out })
        }
        "workflow" => Some(ActionDraft::Workflow {
            file: report.ok(value.word("a workflow file"))?,
            params: step.get("params").cloned(),
        }),
        "cwl" => Some(ActionDraft::Cwl {
            file: report.ok(value.word("a CWL document"))?,
            params: step.get("params").cloned(),
        }),
        kind => {
            let ports = step.read("out", report, out::of_filter);
            let action = if kind == "python" { python(value, dir) } else { program(value, dir) };
            Some(ActionDraft::Filter { action: report.ok(action)?, ports })
        }
    }
}

fn command(node: &Node, given: &dyn Fn(&str) -> bool) -> Result<String> {
    let word = node.word("a command (put it in quotes if it starts with `[` or `{`)")?;
    match template_field(&word.text, given) {
        Some(field) => Err(errors::template_in_command(&word, field, given)),
        None => Ok(word.text),
    }
}

fn python(node: &Node, dir: &Path) -> Result<Action> {
    let expected = "a file and a function or class, like `filters.py:mask`";
    let word = node.word(expected)?;
    let is_name =
        |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_');
    let parts = word.text.trim().rsplit_once(':').filter(|(_, name)| is_name(name));
    let (file, name) = parts.ok_or_else(|| errors::expected(node, expected))?;
    if !dir.join(file).is_file() {
        return Err(errors::missing_file(&word.span_of(0..file.len()), dir, file));
    }
    Ok(Action::Python { file: file.into(), name: name.into() })
}

fn program(node: &Node, dir: &Path) -> Result<Action> {
    let expected = "a program and its arguments";
    let command = match node.written() {
        Some(text) => shlex::split(text).ok_or_else(|| errors::unclosed_quote(&node.span))?,
        None => node.words(expected)?.into_iter().map(|word| word.text).collect(),
    };
    let program = command.first().ok_or_else(|| errors::expected(node, expected))?;
    if program.contains('/') && !dir.join(program).is_file() {
        return Err(errors::missing_file(&node.span, dir, program));
    }
    Ok(Action::Filter { command })
}
