//! The types of node on offer, each with what the run would take on it.

use super::follow::read_json;
use crate::args::{HomeArg, PlanArgs};
use crate::exit::invalid;
use crate::predict::{self, Prepared};
use crate::{calibrate, cluster, output, text};
use anyhow::{Context, Result, bail, ensure};
use levada_forecast::allocation::{Allocation, Billing, Outcome, Phase};
use levada_forecast::prediction::{Cluster, Workload};
use levada_model::schedule::{self, MOST_NODES, Schedule};
use levada_settings::NodeType;
use serde::Deserialize;
use std::rc::Rc;
use std::time::Duration;

const USUAL_MOST_NODES: u32 = 100;
const MOST_PHASES: usize = 100;

pub struct Offer {
    pub name: String,
    pub node: NodeType,
    pub billing: Billing,
    pub phases: Vec<Phase>,
    /// `None` where only the phases were given.
    simulated: Option<(Rc<Workload>, Cluster)>,
}

/// What simulations of a plan gave.
#[derive(Clone, Copy)]
pub struct Check {
    pub median: Outcome,
    /// The 90th percentile, of time and of cost.
    pub high: Outcome,
    pub is_simulated: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GivenPhase {
    name: Option<String>,
    jobs: u64,
    seconds: f64,
}

impl Offer {
    fn new(name: String, node: NodeType, phases: Vec<Phase>) -> Self {
        let seconds = |time: Option<Duration>, usual| time.map_or(usual, |it| it.as_secs_f64());
        let billing = Billing {
            boot: seconds(node.boot, 0.0),
            granularity: seconds(node.granularity, 1.0),
            minimum: seconds(node.minimum, 0.0),
        };
        Self { name, node, billing, phases, simulated: None }
    }

    pub fn cost(&self, billed_seconds: f64) -> f64 {
        billed_seconds * self.node.price / 3600.0
    }

    pub fn schedule(&self, allocation: &Allocation) -> Schedule {
        let phase = |(at, phase): (usize, &Phase)| schedule::Phase {
            steps: phase.steps.clone(),
            nodes: allocation.held[at],
            seconds: Some(phase.on(allocation.nodes[at])),
        };
        Schedule {
            cpus: self.node.cpus.get(),
            memory: self.node.memory,
            boot_seconds: self.billing.boot,
            phases: self.phases.iter().enumerate().map(phase).collect(),
        }
    }

    pub fn check(&self, allocation: &Allocation) -> Check {
        let priced = |it: Outcome| Outcome { cost: self.cost(it.cost), ..it };
        let [median, high] = match &self.simulated {
            Some((workload, cluster)) => {
                workload.rehearse(cluster, self.schedule(allocation), &self.billing)
            }
            None => [Outcome { seconds: allocation.seconds, cost: allocation.billed_seconds }; 2],
        };
        Check { median: priced(median), high: priced(high), is_simulated: self.simulated.is_some() }
    }
}

/// None if the run has nothing to execute.
pub fn gather(args: &PlanArgs, home: &HomeArg) -> Result<Vec<Offer>> {
    let nodes = node_types(args, home)?;
    let Some(file) = &args.phases else { return for_workflow(nodes, args, home) };
    let given: Vec<GivenPhase> = read_json(file, "the phases")?;
    let is_sound = |it: &GivenPhase| it.jobs > 0 && (1e-9..=1e10).contains(&it.seconds);
    ensure!(given.iter().all(is_sound), invalid("each phase needs `jobs` and `seconds` above 0"));
    ensure!(
        (1..=MOST_PHASES).contains(&given.len()),
        invalid(format!("there must be 1 to {MOST_PHASES} phases"))
    );
    let offer = |(name, node): (String, NodeType)| {
        let phase = |(at, it): (usize, &GivenPhase)| {
            let name = it.name.clone().unwrap_or_else(|| format!("phase {}", at + 1));
            let seconds = it.seconds / node.speed.unwrap_or(1.0);
            Phase::in_waves(name, it.jobs, seconds, node.cpus.get(), most_nodes(&node))
        };
        let phases = given.iter().enumerate().map(phase).collect();
        Offer::new(name, node, phases)
    };
    Ok(nodes.into_iter().map(offer).collect())
}

fn most_nodes(node: &NodeType) -> u32 {
    node.max_nodes.map_or(USUAL_MOST_NODES, |most| most.get())
}

fn node_types(args: &PlanArgs, home: &HomeArg) -> Result<Vec<(String, NodeType)>> {
    let mut known = home.load_settings()?.nodes;
    if let Some(name) = args.node.iter().find(|name| !known.contains_key(*name)) {
        bail!(invalid(format!("the settings have no `[nodes.{}]`", text::line(name))));
    }
    known.retain(|name, _| args.node.is_empty() || args.node.contains(name));
    let nodes = match args.one_type.node_type() {
        Some(node) => vec![("node".to_owned(), node)],
        None => Vec::from_iter(known),
    };
    let how = "say what nodes there are, as with `--cpus 16 --price 0.68`, \
               or with `[nodes.NAME]` tables in levada.toml";
    ensure!(!nodes.is_empty(), invalid(how));
    for (name, node) in &nodes {
        let refuse =
            |why: String| invalid(format!("in the node type `{}`: {why}", text::line(name)));
        node.check().map_err(|why| refuse(why.to_string()))?;
        ensure!(most_nodes(node) <= MOST_NODES, refuse(format!("at most {MOST_NODES} nodes")));
    }
    Ok(nodes)
}

fn for_workflow(
    nodes: Vec<(String, NodeType)>,
    args: &PlanArgs,
    home: &HomeArg,
) -> Result<Vec<Offer>> {
    let Prepared { workload, calibration, has_sample_failed, wants_sample, .. } =
        predict::prepare(&args.workload, home, cluster::own_cores(None, false))?;
    ensure!(!has_sample_failed, "the sample failed, so there is nothing to plan from");
    let unknown = workload.unpredicted().map(|(step, why)| format!("\n  {step}: {why}"));
    let unknown = String::from_iter(unknown);
    let hint = if wants_sample { "\n`--sample N` runs a few inputs to learn from" } else { "" };
    ensure!(unknown.is_empty(), invalid(format!("a plan needs every step's time:{unknown}{hint}")));
    if workload.steps.iter().all(|step| step.activations == 0) {
        return Ok(Vec::new());
    }
    let (workload, mut offers, mut misfits) = (Rc::new(workload), Vec::new(), Vec::new());
    for (name, node) in nodes {
        if let Some(why) = misfit(&workload, &node) {
            misfits.push(format!("the node type `{}` is left out: {why}", text::line(&name)));
            continue;
        }
        let measured = node.machine.as_deref().map(|machine| calibration_of(machine, home));
        let measured = measured.transpose()?;
        if measured.is_some() && node.speed.is_none() && !calibration.is_measured() {
            output::warn("speeds can only be compared once `levada calibrate` has run here too");
        }
        let relative = measured.as_ref().map(|it| it.speed_relative_to(&calibration));
        let cluster = Cluster {
            nodes: most_nodes(&node),
            cores: node.cpus.get(),
            memory: node.memory.unwrap_or(1 << 50),
            speed: node.speed.or(relative).unwrap_or(1.0),
            is_local: false,
            calibration: measured.unwrap_or_else(|| calibration.with_cores(node.cpus.get())),
        };
        let phases = workload.phases(&cluster, MOST_PHASES);
        let simulated = Some((workload.clone(), cluster));
        offers.push(Offer { simulated, ..Offer::new(name, node, phases) });
    }
    ensure!(!offers.is_empty(), invalid(format!("not feasible: {}", misfits.join("\n"))));
    misfits.iter().for_each(|misfit| output::warn(misfit));
    Ok(offers)
}

fn misfit(workload: &Workload, node: &NodeType) -> Option<String> {
    workload.steps.iter().filter(|step| step.activations > 0).find_map(|step| {
        let (name, memory) = (&step.name, step.memory());
        match () {
            _ if step.gpus > 0 => Some(format!("`{name}` needs GPUs, which plans do not cover")),
            _ if step.cpus > node.cpus.get() => Some(format!("`{name}` has `cpus: {}`", step.cpus)),
            _ if node.memory.is_some_and(|has| has < memory) => {
                Some(format!("`{name}` needs {} of memory", text::size(memory)))
            }
            _ => None,
        }
    })
}

fn calibration_of(
    machine: &str,
    home: &HomeArg,
) -> Result<levada_forecast::calibration::Calibration> {
    let found = calibrate::recorded(&home.locate()?)?.into_iter().find(|it| it.machine == machine);
    let name = text::line(machine);
    found.with_context(|| {
        invalid(format!("`{name}` has no calibration; run `levada calibrate` there"))
    })
}
