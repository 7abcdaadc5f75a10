//! From what a filter says that it takes, what its results depend on.

use super::host::Host;
use super::{Described, Takes};
use crate::log::redact_text;
use crate::project::Snapshot;
use anyhow::{Result, anyhow, bail, ensure};
use levada_filter::protocol::{Fields, Needs, Offer, OfferedInput, Part, StepDescription};
use levada_model::plan::{Binding, Mode, Step};
use levada_model::{Digest, Identity, MetaSight, Sight};
use serde_json::{Value, json};

pub fn offer(step: &Step, python: Value) -> Offer {
    let input = |binding: &Binding| OfferedInput {
        name: binding.name.clone(),
        collection: binding.mode.is_collection(),
        shared: is_shared(binding),
    };
    let params = step.params.keys().cloned().collect();
    Offer { inputs: step.bindings.iter().map(input).collect(), params, python }
}

/// For a filter that cannot be asked until its environment is made. It matches no record.
pub fn unknown(step: &Step) -> Identity {
    let mut ingredients = step.surroundings.ingredients.clone();
    ingredients.extend(step.params.keys().map(|name| (format!("param {name}"), Digest::default())));
    let bindings = vec![Sight { content: true, key: true, meta: true }; step.bindings.len()];
    let sees_meta = MetaSight::Everything;
    Identity { ingredients, sees_key: true, sees_meta, bindings, stateful: false }
}

fn is_shared(binding: &Binding) -> bool {
    matches!(binding.mode, Mode::With | Mode::All)
}

/// Also returns the params that the step is given.
pub fn described(
    step: &Step,
    (host_at, host): (usize, &Host),
    description: StepDescription,
) -> Result<(Described, Fields)> {
    let StepDescription { error, start, call, finish, saves, .. } = description;
    if let Some(error) = error {
        bail!(redact_text(&error, &host.environment.secret_values));
    }
    let call = takes(step, Part::Call, call)?;
    let start = start.map(|needs| takes(step, Part::Start, needs)).transpose()?;
    let finish = finish.map(|needs| takes(step, Part::Finish, needs)).transpose()?;
    let groups = step.bindings.iter().any(|binding| binding.mode == Mode::Group);
    ensure!(
        step.by.is_none() || groups || start.is_some(),
        "`by:` needs `group:` or a stateful filter, such as a Python class"
    );
    let parts = || start.iter().chain([&call]).chain(&finish);
    let mut params = Fields::new();
    for name in parts().flat_map(|takes| &takes.needs.params) {
        let missing = || anyhow!("the filter takes the param `{name}`; add it to `params:`");
        params.insert(name.clone(), step.params.get(name).ok_or_else(missing)?.clone());
    }

    let sees_key = parts().any(|takes| takes.needs.key);
    let mut bindings = vec![Sight::default(); step.bindings.len()];
    for (at, needed) in parts().flat_map(Takes::inputs) {
        let (binding, sight) = (&step.bindings[at], &mut bindings[at]);
        let is_placed_by_key = binding.placed_as.as_ref().is_some_and(|to| to.contains("{key}"));
        let has_known_key = sees_key && matches!(binding.mode, Mode::Each | Mode::First);
        sight.content = true;
        sight.key |= needed.key || is_placed_by_key || has_known_key;
        sight.meta |= needed.meta;
    }

    let digest = |value: &Value| Digest::of(value.to_string().as_bytes());
    let input = |b: &Binding| json!([b.name, b.mode.is_collection(), is_shared(b), b.placed_as]);
    let mut ingredients = host.ingredients.clone();
    ingredients.insert("inputs".into(), digest(&step.bindings.iter().map(input).collect()));
    ingredients.extend(params.iter().map(|(name, value)| (format!("param {name}"), digest(value))));
    ingredients.extend(step.extension.iter().map(|e| ("ext".into(), Digest::of(e.as_bytes()))));
    // A program's files are among its host's ingredients, as they were copied.
    if host.files.is_none() {
        ingredients.extend(Snapshot::of_files(step, &host.hidden)?.ingredients(""));
    }
    let sees_meta = match parts().any(|takes| takes.needs.meta) {
        true => MetaSight::Everything,
        false => MetaSight::Nothing,
    };
    let identity =
        Identity { ingredients, sees_key, sees_meta, bindings, stateful: start.is_some() };
    let (saves, defaulted) = (saves || !host.python.is_null(), Vec::new());
    Ok((Described { host: host_at, identity, start, call, finish, saves, defaulted }, params))
}

fn takes(step: &Step, part: Part, needs: Needs) -> Result<Takes> {
    let position = |name: &String| {
        let is_given = |b: &Binding| b.name == *name && (part == Part::Call || is_shared(b));
        let found = step.bindings.iter().position(is_given);
        found.ok_or_else(|| anyhow!("the filter takes the input `{name}`, which it is not given"))
    };
    let bindings = needs.inputs.iter().map(|input| position(&input.name)).collect::<Result<_>>()?;
    Ok(Takes { part, needs, bindings })
}
