//! `modules:`, through Environment Modules or Lmod.

use anyhow::{Context, Result, ensure};
use levada_model::plan::{Action, Step};
use levada_model::{Digest, Plan};
use std::collections::BTreeMap;
use std::process::{Command, Stdio};
use std::sync::Arc;

/// Prints the variables before and after, with an empty entry between.
const SCRIPT: &str = r#"
for start in "${MODULESHOME-}/init/bash" /etc/profile.d/{modules,lmod,z00_lmod}.sh; do
    type module || { [ -r "$start" ] && . "$start"; }
done >/dev/null 2>&1
type module >/dev/null 2>&1 || { echo 'this machine has no `module` command' >&2; exit 1; }
env -0; printf '\0'; module load "$@" >&2 && env -0"#;

/// The module system's notes to itself.
const BOOKKEEPING: [&str; 3] = ["_", "BASH_FUNC_", "MODULES_"];

/// Gives each step the variables that its modules set.
pub fn load(mut plan: Arc<Plan>) -> Result<Arc<Plan>> {
    let has_modules = |step: &Step| {
        !step.settings.modules.is_empty() && !matches!(step.action, Action::Workflow { .. })
    };
    if !plan.steps.iter().any(has_modules) {
        return Ok(plan);
    }
    let mut known = BTreeMap::new();
    for step in Arc::make_mut(&mut plan).steps.iter_mut().filter(|step| has_modules(step)) {
        let names = &step.settings.modules;
        if !known.contains_key(names) {
            let failed = || format!("in step `{}`: cannot load {}", step.name, names.join(", "));
            known.insert(names.clone(), changes(names).with_context(failed)?);
        }
        step.surroundings.loaded = known[names].clone();
        let digest = digest(step);
        step.surroundings.ingredients.insert("modules".into(), digest);
    }
    Ok(plan)
}

fn changes(names: &[String]) -> Result<BTreeMap<String, String>> {
    ensure!(
        !names.iter().any(|name| name.starts_with('-')),
        "a module's name cannot start with `-`"
    );
    let mut bash = Command::new("bash");
    let answer = bash.args(["-c", SCRIPT, "bash"]).args(names).stdin(Stdio::null()).output()?;
    ensure!(answer.status.success(), "{}", String::from_utf8_lossy(&answer.stderr).trim());
    let listed = String::from_utf8_lossy(&answer.stdout);
    let (before, after) = listed.split_once("\0\0").unwrap_or_default();
    let before: std::collections::BTreeSet<_> = before.split('\0').collect();
    let changed = after.split('\0').filter(|entry| !before.contains(entry));
    let meant = changed.filter(|entry| !BOOKKEEPING.iter().any(|start| entry.starts_with(start)));
    let pairs = meant.filter_map(|entry| entry.split_once('='));
    Ok(pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect())
}

/// Covers what the modules add, and not the rest of a list such as `PATH`, which is the machine's.
fn digest(step: &Step) -> Digest {
    let added = step.surroundings.loaded.iter().flat_map(|(name, value)| {
        let before = std::env::var(name).unwrap_or_default();
        let new = value.split(':').filter(move |part| !before.split(':').any(|old| old == *part));
        [name.as_str()].into_iter().chain(new)
    });
    let names = step.settings.modules.iter().map(String::as_str);
    Digest::of_parts(names.chain(added))
}
