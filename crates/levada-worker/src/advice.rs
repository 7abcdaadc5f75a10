//! Warnings and hints about values that do not reach a step.

use crate::command::{Command, META_FILE, leading_name};
use crate::filter::Filters;
use levada_model::expr::{Expr, Mention};
use levada_model::plan::{Action, Collected, Mode, Source, Step};
use levada_model::record::Failure;
use levada_model::{Identity, Plan};
use std::collections::BTreeSet;

/// `commands` has those of `run:` and of `check:`.
pub fn warnings<'a>(
    plan: &Plan,
    identities: &[Identity],
    commands: impl Iterator<Item = &'a Command>,
    filters: &Filters,
) -> Vec<String> {
    let mut warnings = Vec::new();
    let mut used = used_params(plan, identities);
    for command in commands {
        for (script, name) in command.withheld_from_scripts() {
            warnings.push(format!(
                "{script} reads `{name}`, which step `{}` does not give it; \
                 add `env: [{name}]` to the step",
                command.step_name()
            ));
            used.insert(name);
        }
    }
    warnings.extend(plan.steps.iter().filter_map(|step| forgotten_out(plan, step)));
    let declared = plan.steps.iter().flat_map(|step| step.params.keys()).chain(plan.params.keys());
    for name in BTreeSet::from_iter(declared.filter(|name| !used.contains(*name))) {
        let meant = plan.step_ids().find_map(|id| {
            let argument = closest(name, filters.defaulted(id).iter().map(String::as_str))?;
            let step = &plan[id].name;
            Some(format!("; did you mean `{argument}`, which step `{step}` leaves at its default?"))
        });
        warnings.push(format!("nothing uses the param `{name}`{}", meant.unwrap_or_default()));
    }
    warnings
}

/// For a command whose document is its standard output, but which ends by sending that to a file.
fn forgotten_out(plan: &Plan, step: &Step) -> Option<String> {
    let Action::Command { text, out } = &step.action else { return None };
    let ([only], &[stream]) = (&out[..], &step.streams[..]) else { return None };
    let (before, file) = text.trim().rsplit_once(" >")?;
    let file = file.trim_start();
    let is_name =
        file != META_FILE && file.chars().all(|c| c.is_alphanumeric() || "._-".contains(c));
    let is_one_pipeline = !before.contains(['\n', ';', '&', '#']) && !before.contains("||");
    let is_used = || {
        plan.outputs.iter().any(|output| output.stream == stream)
            || plan.steps.iter().flat_map(|it| &it.bindings).any(|it| it.reads(stream))
    };
    (only.what == Collected::Stdout && is_name && is_one_pipeline && is_used()).then(|| {
        format!(
            "step `{}` yields what it prints, but prints to {file}; add `out: {file}` to the step",
            step.name
        )
    })
}

/// By name alone, since an inner workflow takes the outer one's params of the same names.
fn used_params(plan: &Plan, identities: &[Identity]) -> BTreeSet<String> {
    let ingredients = identities.iter().flat_map(|identity| identity.ingredients.keys());
    let given = ingredients.filter_map(|name| name.strip_prefix("param "));
    let of_datasets = plan.inputs.iter().filter_map(|input| match &input.source {
        Source::Dataset { filter, .. } => filter.as_ref(),
        _ => None,
    });
    let conditions = (plan.steps.iter().filter_map(|step| step.when.as_ref()))
        .chain(plan.loops.iter().map(|cycle| &cycle.until))
        .chain(of_datasets);
    let tested = conditions.flat_map(Expr::mentions).filter_map(|(mention, _)| match mention {
        Mention::Param(name) => Some(name),
        _ => None,
    });
    given.chain(tested).map(String::from).chain(plan.swept_params.iter().cloned()).collect()
}

/// Adds a hint if the failure, or what was `printed`, tells of a variable that is not set.
pub fn explain_unset_variable(failure: &mut Failure, step: &Step, printed: &[u8]) {
    let printed = String::from_utf8_lossy(printed);
    let Some(name) = unset_variable(&failure.message).or_else(|| unset_variable(&printed)) else {
        return;
    };
    let known = step.params.keys().chain(step.bindings.iter().map(|binding| &binding.name));
    let is_command = matches!(step.action, Action::Command { .. });
    let hint = match closest(name, known.map(String::as_str)) {
        Some(meant) if !is_command => format!("to get `{meant}`, take it as an argument"),
        Some(meant) if meant == name => {
            format!("a script gets `{name}` only if the step names it; add `env: [{name}]`")
        }
        Some(meant) => format!("`{name}` is not set; did you mean `{meant}`?"),
        None if is_command && name.starts_with("meta_") => format!(
            "`{name}` is set only if the documents have that meta field, \
             and the step's text or `env:` names it"
        ),
        None => format!(
            "a step gets only some of your variables; export `{name}` and add it to `env:`, \
             or to `secrets:`"
        ),
    };
    failure.message += &format!("\nhint: {hint}");
}

/// Adds a hint if a command took a folder of a collection for one of its members.
pub fn explain_nested_members(failure: &mut Failure, step: &Step, printed: &[u8]) {
    let printed = String::from_utf8_lossy(printed);
    let Some(line) = printed.lines().find(|line| line.contains("Is a directory")) else { return };
    let collections = step.bindings.iter().filter(|it| matches!(it.mode, Mode::All | Mode::Group));
    let mut names = collections.map(|binding| &binding.name);
    if let Some(name) = names.find(|name| line.contains(&format!("in/{name}/"))) {
        failure.message += &format!(
            "\nhint: a key with `/` makes folders; the file \"${name}.list\" has each member's path"
        );
    }
}

/// As bash or Python's `os.environ` reports it.
fn unset_variable(text: &str) -> Option<&str> {
    if let Some((before, _)) = text.rsplit_once(": unbound variable") {
        return leading_name(before.rsplit(' ').next()?);
    }
    let (traceback, key) = text.rsplit_once("\nKeyError: '")?;
    let place = traceback.rsplit_once("File \"")?.1.split('"').next()?;
    leading_name(key).filter(|_| place == "<frozen os>" || place.ends_with("/os.py"))
}

fn closest<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_lowercase();
    let scored = known.map(|known| (strsim::jaro_winkler(&name, known), known));
    scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|best| best.1)
}
