//! One entry of `steps:`, before its streams are resolved.

use crate::action::{self, ActionDraft};
use crate::binding::{self, BindingDraft};
use crate::diagnostics::{Diagnostics, Span};
use crate::node::{Entry, Node, Word};
use crate::params::ParamTable;
use crate::settings::Options;
use crate::{condition, errors, keys, out};
use levada_model::GroupBy;
use levada_model::expr::Expr;
use std::path::Path;

pub struct StepDraft {
    pub name: Word,
    pub bindings: Vec<BindingDraft>,
    pub by: Option<GroupBy>,
    pub when: Option<Expr>,
    /// Where `until` stands, even if its condition is wrong.
    pub closes_loop: Option<Span>,
    pub until: Option<Expr>,
    /// `None` after a mistake.
    pub action: Option<ActionDraft>,
    pub extension: Option<String>,
    pub options: Options,
}

pub fn read(
    Entry { key: name, value: node }: &Entry,
    dir: &Path,
    params: &ParamTable,
    defaults: &Options,
    report: &mut Diagnostics,
) -> StepDraft {
    report.ok(name.check_name());
    let is_readable = report.ok(node.entries("a step, like `{run: …}`")).is_some()
        && node.check_keys("a step", &keys::step(), report);
    // An unknown key is likely to be the missing one, misspelt.
    if is_readable {
        check_combination(name, node, report);
    }
    let bindings = binding::read_all(node, params, report);
    let inputs: Vec<_> = bindings.iter().map(|binding| binding.name.text.as_str()).collect();
    let condition = |node| condition::read(node, &inputs, params);
    let given = |name: &str| inputs.contains(&name) || params.get(name).is_some();
    StepDraft {
        name: name.clone(),
        by: node.read("by", report, binding::group_by),
        when: node.read("when", report, condition),
        closes_loop: node.entry("until").map(|entry| entry.key.span.clone()),
        until: node.read("until", report, condition),
        action: action::read(node, dir, &given, report),
        extension: node.read("ext", report, out::extension),
        options: defaults.with(node, dir, report),
        bindings,
    }
}

/// Reports keys that lack the keys which they go with.
fn check_combination(name: &Word, node: &Node, report: &mut Diagnostics) {
    let has_any = |keys: &[&str]| keys.iter().any(|key| node.get(key).is_some());
    let key = |key| node.entry(key).map(|entry| &entry.key.span);
    if !has_any(keys::ACTIONS) {
        report.add(errors::no_action(name));
    }
    let may_be_stateful = has_any(&["each"]) && has_any(&["python", "filter"]);
    match (key("group"), key("by")) {
        (Some(group), None) => report.add(errors::group_without_by(group)),
        (None, Some(by)) if !may_be_stateful => report.add(errors::by_without_group(by)),
        _ => {}
    }
    if let (Some(max_rounds), None) = (key("max_rounds"), key("until")) {
        report.add(errors::max_rounds_without_until(max_rounds));
    }
}
