//! `ask:` and `wait:`, with their `timeout` and `default`.

use crate::diagnostics::{Diagnostic, Diagnostics, Result};
use crate::node::{Entry, Node, Word};
use crate::{binding, errors, keys, parse_duration};
use levada_model::plan::Settings;
use levada_model::question::{Field, Fields, Form, Kind, Policy, Question, Respondent};
use serde_json::Value;
use std::time::Duration;

pub const POLICIES: [(&str, Policy); 4] = [
    ("claim", Policy::Claim),
    ("least_busy", Policy::LeastBusy),
    ("round_robin", Policy::RoundRobin),
    ("random", Policy::Random),
];
pub const KINDS: [&str; 5] = ["boolean", "number", "choice", "text", "file"];

pub struct QuestionDraft {
    pub question: Question,
    /// What `wait` gives in place of an event's name.
    timer: Option<Duration>,
    has_own_timeout: bool,
}

impl QuestionDraft {
    /// What the top of the file sets is meant for steps that workers run. Its `timeout` above all is
    /// no deadline for people.
    pub fn settings(&self, inherited: &Settings) -> Settings {
        let timeout = self.timer.or(inherited.timeout.filter(|_| self.has_own_timeout));
        let Settings { allow_failures, cache, .. } = *inherited;
        Settings { timeout, allow_failures, cache, ..Settings::default() }
    }
}

pub fn read(step: &Node, action: &Entry, report: &mut Diagnostics) -> Option<QuestionDraft> {
    let is_for_workers = |key: &str| {
        ["out", "ext", "params"].contains(&key)
            || keys::SETTINGS.contains(&key) && !keys::QUESTION_SETTINGS.contains(&key)
    };
    for Entry { key, .. } in step.fields().iter().filter(|entry| is_for_workers(&entry.key.text)) {
        let message = format!("`{}` does not go with `{}`", key.text, action.key.text);
        let help = "nothing is executed here; the answer is this step's document";
        report.add(Diagnostic::new(&key.span, message).help(help));
    }
    let (to, timer) = match action.key.text.as_str() {
        "ask" => (person(&action.value, report)?, None),
        _ => event_or_timer(&action.value, report)?,
    };
    let timeout = step.entry("timeout").filter(|entry| !entry.value.is_null());
    let default = match (step.entry("default"), timeout, timer) {
        (_, Some(Entry { key, .. }), Some(_)) => {
            let message = "a timer cannot have a `timeout`";
            report.add(Diagnostic::new(&key.span, message).help("`wait` already gives its time"));
            return None;
        }
        (Some(Entry { key, .. }), None, None) => {
            let help = "say when it applies, as in `timeout: 3d`";
            report.add(Diagnostic::new(&key.span, "`default` needs a `timeout`").help(help));
            return None;
        }
        (Some(default), ..) => Some(report.ok(default_answer(&default.value, &to))?),
        (None, ..) => timer.map(|_| Fields::new()),
    };
    let question = Question { to, default };
    Some(QuestionDraft { question, timer, has_own_timeout: timeout.is_some() })
}

fn default_answer(node: &Node, to: &Respondent) -> Result<Fields> {
    node.entries("the fields of an answer, like `{accept: false}`")?;
    let fields = node.to_value().as_object().cloned().unwrap_or_default();
    let Respondent::Person { form, .. } = to else { return Ok(fields) };
    if let Some(file) = form.files().find(|file| fields.contains_key(&file.name)) {
        return Err(errors::invalid(
            &node.span,
            format!("the file `{}` has no default", file.name),
        ));
    }
    let mut form = form.clone();
    form.0.iter_mut().for_each(|field| field.required &= field.kind != Kind::File);
    form.fill(&fields).map_err(|why| errors::invalid(&node.span, why))
}

fn person(node: &Node, report: &mut Diagnostics) -> Option<Respondent> {
    report.ok(node.entries("a task, like `{role: editor, prompt: …, form: {accept: boolean}}`"))?;
    let is_known = node.check_keys("`ask`", keys::ASK, report);
    let Some(role) = node.get("role") else {
        let help = "say who may answer, as in `role: pathologist`";
        if is_known {
            report.add(Diagnostic::new(&node.span, "`ask` needs a `role`").help(help));
        }
        return None;
    };
    let prompt = node.read("prompt", report, |node| node.word("what the person is asked"));
    let assign = node.read("assign", report, policy).unwrap_or_default();
    let entries = node.section("form", "fields with their types, like `{accept: boolean}`", report);
    let fields: Vec<_> = entries.iter().map(|entry| field(entry, report)).collect();
    Some(Respondent::Person {
        role: report.ok(name(role, "a role"))?,
        prompt: prompt.map(|word| word.text).unwrap_or_default(),
        form: Form(fields.into_iter().collect::<Option<_>>()?),
        assign,
    })
}

fn name(node: &Node, expected: &str) -> Result<String> {
    let word = node.word(expected)?;
    word.check_name().map(|()| word.text)
}

fn policy(node: &Node) -> Result<Policy> {
    let word = node.word("a policy, like `round_robin`")?;
    let spelt = word.text.to_lowercase().replace([' ', '-'], "_");
    let known = POLICIES.iter().find(|(name, _)| *name == spelt).map(|&(_, policy)| policy);
    known.ok_or_else(|| errors::unknown_choice(&word, "policy", &POLICIES.map(|(name, _)| name)))
}

/// `boolean`, `[low, high]`, or `{type: number, min: 0, required: false}`.
fn field(Entry { key, value }: &Entry, report: &mut Diagnostics) -> Option<Field> {
    report.ok(key.check_name())?;
    if value.is_mapping() && !value.check_keys("a field", keys::FIELD, report) {
        return None;
    }
    let kind = report.ok(kind(value))?;
    let is_required_by_default = !matches!(kind, Kind::Text | Kind::File);
    let required = value.read("required", report, Node::boolean).unwrap_or(is_required_by_default);
    Some(Field { name: key.text.clone(), kind, required })
}

fn kind(node: &Node) -> Result<Kind> {
    let options = node.get("options").or(node.get("choice"));
    let word: Word = match (node.get("type"), options) {
        _ if node.to_value().is_array() => return choice(node),
        (None, Some(options)) => return choice(options),
        (named, _) => named.unwrap_or(node).word("a type, like `boolean`, or a list of choices")?,
    };
    let bound = |key| {
        let number =
            |bound: &Node| bound.to_value().as_f64().ok_or(errors::expected(bound, "a number"));
        node.get(key).map(number).transpose()
    };
    let (min, max) = (bound("min")?, bound("max")?);
    let wrong = |why: &str| Err(errors::invalid(&node.span, why.into()));
    match (word.text.as_str(), options) {
        ("number", None) if min.zip(max).is_some_and(|(min, max)| min > max) => {
            wrong("`min` is above `max`")
        }
        ("number", None) => Ok(Kind::Number { min, max }),
        _ if min.or(max).is_some() => wrong("only a number has `min` and `max`"),
        ("choice", Some(options)) => choice(options),
        ("choice", None) => wrong("a choice needs its options: write a list, like `[low, high]`"),
        (_, Some(_)) => wrong("only a choice has `options`"),
        ("boolean", _) => Ok(Kind::Boolean),
        ("text", _) => Ok(Kind::Text),
        ("file", _) => Ok(Kind::File),
        _ => Err(errors::unknown_choice(&word, "type", &KINDS)),
    }
}

fn choice(node: &Node) -> Result<Kind> {
    let is_plain = |option: &Value| option.is_string() || option.is_number() || option.is_boolean();
    match node.to_value() {
        Value::Array(options) if !options.is_empty() && options.iter().all(is_plain) => {
            Ok(Kind::Choice { options })
        }
        _ => Err(errors::expected(node, "a list of choices, like `[low, high]`")),
    }
}

fn event_or_timer(node: &Node, report: &mut Diagnostics) -> Option<(Respondent, Option<Duration>)> {
    let expected = "an event's name, or a time like `3d`";
    if node.is_mapping() && !node.check_keys("`wait`", keys::WAIT, report) {
        return None;
    }
    let event = node.get("event").unwrap_or(node);
    let word = report.ok(event.word(expected))?;
    if !node.is_mapping() && word.text.starts_with(|c: char| c.is_ascii_digit()) {
        let time = parse_duration(&word.text).map_err(|why| errors::invalid(&word.span, why));
        return Some((Respondent::Clock, Some(report.ok(time)?)));
    }
    let key_field = node.read("key", report, binding::meta_field);
    Some((Respondent::Event { name: report.ok(name(event, expected))?, key_field }, None))
}
