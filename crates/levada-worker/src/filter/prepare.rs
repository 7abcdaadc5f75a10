//! Groups steps by the process that they need, and asks each such process to describe them.

use super::contained::NOT_FOUND;
use super::host::Host;
use super::prints::Prints;
use super::process::{Deadline, Link, Process};
use super::python::Pythons;
use super::{Filters, Stop, identity, program, python};
use crate::Context;
use crate::container::Image;
use crate::log::redact_text;
use anyhow::{Context as _, Result, anyhow, bail, ensure};
use levada_filter::protocol::{Describe, Description, Frame, LoadedStep, Reply, Request, VERSION};
use levada_model::plan::{Action, Step};
use levada_model::record::Cause;
use levada_model::{Activation, Plan, StepId};
use serde_json::{Value, json};
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

/// How long a program has to describe itself.
const HANDSHAKE_TIME: Duration = Duration::from_secs(5);
/// The same in a container, which may first have to be unpacked.
const CONTAINED_HANDSHAKE_TIME: Duration = Duration::from_secs(120);
/// How much of what it printed goes into the error if it does not.
const QUOTED_BYTES: usize = 2000;

impl Filters {
    /// Starts nothing for a plan that has neither filters nor `pip:`.
    pub fn prepare(
        plan: &Arc<Plan>,
        context: &Context,
        images: &BTreeMap<StepId, Image>,
    ) -> Result<Filters> {
        let mut filters = Filters {
            plan: plan.clone(),
            hosts: Vec::new(),
            steps: BTreeMap::new(),
            python_bins: BTreeMap::new(),
            facts: Default::default(),
        };
        let mut pythons = Pythons::new(context);
        let mut groups: Vec<(Value, Vec<StepId>)> = Vec::new();
        for id in plan.step_ids() {
            let step = &plan[id];
            let is_provided = step.surroundings.lack.is_none();
            if !is_provided && !pythons.can_read(step) {
                continue;
            }
            let has_pip = is_provided && !step.settings.pip.is_empty();
            if has_pip && !matches!(step.action, Action::Workflow { .. }) {
                let bin = pythons.environment(step).with_context(|| in_step(step))?;
                filters.python_bins.extend(bin.map(|bin| (id, bin)));
            }
            let Some(kind) = kind_of_process(step) else { continue };
            match groups.iter_mut().find(|(other, _)| *other == kind) {
                Some((_, steps)) => steps.push(id),
                None => groups.push((kind, vec![id])),
            }
        }
        let mut groups = VecDeque::from_iter(groups.into_iter().map(|(_, ids)| ids));
        while let Some(ids) = groups.pop_front() {
            let (step, bin) = (&plan[ids[0]], filters.python_bin(ids[0]));
            let image = images.get(&ids[0]).cloned();
            let host = match &step.action {
                Action::Python { file, .. } => pythons.host(step, file, bin, image),
                Action::Filter { command } => program::host(context, step, command, bin, image),
                _ => continue,
            };
            groups.extend(filters.add(context, host.with_context(|| in_step(step))?, &ids)?);
        }
        Ok(filters)
    }

    /// If the steps turn out to need separate processes, returns their groups instead.
    fn add(
        &mut self,
        context: &Context,
        mut host: Host,
        ids: &[StepId],
    ) -> Result<Vec<Vec<StepId>>> {
        let (plan, first) = (&self.plan, &self.plan[ids[0]]);
        let (description, process) =
            describe(context, plan, &host, ids).with_context(|| in_step(first))?;
        let steps = || ids.iter().copied().zip(&description.steps);
        let (alone, rest): (Vec<_>, Vec<_>) =
            steps().partition(|(_, step)| step.python["alone"] == true);
        if !alone.is_empty() {
            let rest = Vec::from_iter(rest.into_iter().map(|(id, _)| id));
            let groups = alone.into_iter().map(|(id, _)| vec![id]).chain([rest]);
            return Ok(groups.filter(|ids| !ids.is_empty()).collect());
        }
        // An original may lie anywhere, and a container's mounts are fixed.
        host.takes_originals = description.originals && host.contained.is_none();
        host.holds_outputs = description.holds;
        let is_python = !host.python.is_null();
        let is_unused = !is_python || python::learn_of_host(&mut host, description.python)?;
        for (&id, mut description) in ids.iter().zip(description.steps) {
            let mut recipe = description.python.take();
            let found = identity::described(&plan[id], (self.hosts.len(), &host), description);
            let (mut described, params) = found.with_context(|| in_step(&plan[id]))?;
            if is_python {
                described.defaulted = serde_json::from_value(recipe["defaulted"].take())?;
                described
                    .identity
                    .ingredients
                    .extend(python::take_ingredients(&plan[id], &mut recipe)?);
                recipe["checkpoints"] =
                    levada_model::checkpoint::Schedule::of(&plan[id], &described.identity)
                        .is_some()
                        .into();
            }
            host.steps.push(LoadedStep { step: id.0, params, python: recipe });
            self.steps.insert(id, described);
        }
        let spare = process.filter(|_| is_unused && !context.look_only);
        *host.spare.get_mut() = spare.map(|process| (first.settings.cpus, process));
        self.hosts.push(host);
        Ok(Vec::new())
    }
}

fn in_step(step: &Step) -> String {
    format!("in step `{}`", step.name)
}

/// Equal for steps that can share a process.
fn kind_of_process(step: &Step) -> Option<Value> {
    let settings = &step.settings;
    let program = match &step.action {
        Action::Python { file, .. } => json!(python::root(&step.dir.join(file)).to_string_lossy()),
        Action::Filter { command } => json!([command, settings.files]),
        _ => return None,
    };
    let variables = Vec::from_iter(settings.env.iter().map(|pair| (pair, step.params.get(pair.0))));
    let environment = json!([variables, settings.secrets, settings.pip, settings.modules]);
    Some(json!([program, step.dir.to_string_lossy(), environment, step.surroundings.ingredients]))
}

/// Also returns the process, if it has all that it would need to run the steps.
fn describe(
    context: &Context,
    plan: &Plan,
    host: &Host,
    ids: &[StepId],
) -> Result<(Description, Option<Process>)> {
    if let Some(field) = host.environment.meta_fields.first() {
        bail!("`env` cannot give `meta_{field}` to a filter; let the filter take `meta` instead");
    }
    let cpus = plan[ids[0]].settings.cpus;
    let complete = host.variables(context, cpus, &[], true);
    let is_complete = complete.is_ok();
    let variables = complete.or_else(|_| host.variables(context, cpus, &[], false));
    let variables = variables.map_err(|failure| anyhow!(failure.message))?;
    let mut process = Process::start(context, host, &variables, &[]).map_err(Stop::into_error)?;

    let steps =
        ids.iter().map(|&id| identity::offer(&plan[id], python::entry(&plan[id]))).collect();
    let request = Describe { version: VERSION, steps, python: host.python.clone() };
    let nobody = [Activation::default()];
    let mut prints = Prints::new(context, ids[0], &host.environment.secret_values, &nobody);
    prints.stay_private();
    // Python may have to import the user's modules, which takes as long as it takes.
    let time = if host.contained.is_some() { CONTAINED_HANDSHAKE_TIME } else { HANDSHAKE_TIME };
    let deadline = host.python.is_null().then(|| Deadline::after(time));
    let mut link = Link::new(&mut process, &mut prints, deadline);
    let reply = link.send(&Frame::new(Request::Describe(request))).and_then(|()| link.receive());
    link.drain_prints();
    let reason = match reply {
        Ok(Frame { head: Reply::Description(description), .. }) => {
            let version = description.version;
            ensure!(
                version == VERSION,
                "it speaks version {version} of the filter protocol, not {VERSION}"
            );
            ensure!(description.steps.len() == ids.len(), "it did not describe each of its steps");
            return Ok((description, is_complete.then_some(process)));
        }
        Ok(_) => "it did not describe itself".into(),
        Err(Stop::Failed(failure)) if failure.cause == Cause::Timeout => {
            format!("it did not answer within {time:?}")
        }
        Err(Stop::Failed(failure))
            if host.contained.is_some() && failure.cause == Cause::Exit(NOT_FOUND) =>
        {
            bail!("{}", String::from_utf8_lossy(&prints.text()).trim_end())
        }
        Err(Stop::Failed(failure)) => {
            redact_text(&failure.message, &host.environment.secret_values)
        }
        Err(stop) => return Err(stop.into_error()),
    };
    let printed = prints.text();
    let printed = String::from_utf8_lossy(&printed[printed.len().saturating_sub(QUOTED_BYTES)..]);
    let problem = match &plan[ids[0]].action {
        Action::Filter { command } => format!(
            "`{}` does not speak the filter protocol ({reason}); for an ordinary program, use `run:`",
            command.join(" ")
        ),
        _ => format!("Python could not read the step's code: {reason}"),
    };
    bail!("{}", format!("{problem}\n{printed}").trim_end())
}
