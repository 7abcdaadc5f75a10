//! A run that is ready to be simulated: its graph, with a time for each job.

use super::baseline::Phase;
use super::experience::Basis;
use super::graph::Graph;
use super::models::{Models, StepModel};
use super::overhead::Overhead;
use super::ranges::{Caution, Doubt};
use super::references;
use super::trend::Trend;
use crate::calibration::{Calibration, Clients, Io};
use levada_model::advice::MemoryNeed;
use levada_model::plan::{Action, Keep, Step};
use levada_model::{Plan, StepId};

/// However slow the calibration says that I/O is, this share of an observed time was computing.
const LEAST_COMPUTE: f64 = 0.05;

/// Peaks that differ by less show no growth, and are mostly the program's own size.
const MEMORY_NOISE: f64 = (16 << 20) as f64;
/// Then a byte of input is taken to need at most so many of memory.
const MOST_UNSEEN_GROWTH: f64 = 50.0;

pub struct Workload {
    pub name: String,
    /// One for each of the plan's.
    pub steps: Vec<StepLoad>,
    pub caution: Caution,
    pub overhead: Overhead,
    pub(super) plan: Plan,
    pub(super) graph: Graph,
    /// One for each job.
    pub(super) costs: Vec<Cost>,
}

/// What is to be said of a step beyond its jobs.
#[derive(Clone, Default)]
pub struct Outlook {
    /// The keys that ran out of rounds in the loop that the step closes.
    pub exhausted: Vec<levada_model::Key>,
    pub reused: u64,
    /// Why it cannot be predicted.
    pub obstacle: Option<String>,
    /// Not even the number of its activations is known.
    pub is_uncounted: bool,
    /// Of the logarithm of that number.
    pub count_deviation: f64,
}

/// Sums are over the activations that will be executed.
#[derive(Clone, Default)]
pub struct StepLoad {
    pub name: String,
    pub outlook: Outlook,
    pub activations: u64,
    pub cpus: u32,
    pub gpus: u32,
    /// The step's own `memory`.
    pub stated_memory: Option<u64>,
    pub basis: Option<Basis>,
    pub observations: usize,
    /// As it would be under the conditions of the observations.
    pub seconds: f64,
    /// The same by plain least squares.
    pub plain_seconds: f64,
    pub doubt: Doubt,
    pub read_bytes: u64,
    pub written_bytes: u64,
    /// What a run would set aside for each input, if the step states nothing.
    pub memory_need: Option<MemoryNeed>,
    pub is_kept: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Cost {
    pub compute: f64,
    /// Its I/O when it was observed, with the inputs in the page cache.
    pub io: Io,
    /// The share of the calibration's time for I/O that the observed time has room for. A program
    /// need not read all that it is given.
    pub io_share: f64,
    pub read_bytes: u64,
}

impl Workload {
    /// `observed_on` is the calibration of the machine that the models describe.
    pub fn new(
        plan: &Plan,
        graph: Graph,
        outlooks: Vec<Outlook>,
        models: &Models,
        observed_on: &Calibration,
    ) -> Self {
        let mut jobs = vec![Vec::new(); plan.steps.len()];
        graph.jobs.iter().enumerate().for_each(|(at, job)| jobs[job.step.index()].push(at));
        let costs = vec![Cost::default(); graph.jobs.len()];
        let own_bytes =
            match models.steps.iter().flatten().any(|it| it.seconds_by_own_input.is_some()) {
                true => graph.jobs.iter().map(references::measurer(&graph)).collect(),
                false => vec![None; graph.jobs.len()],
            };
        let (caution, overhead) = (models.caution, models.overhead.clone());
        let name = plan.name.clone();
        let mut workload =
            Self { name, steps: Vec::new(), plan: plan.clone(), caution, overhead, graph, costs };
        for (((step, mut outlook), model), jobs) in
            plan.steps.iter().zip(outlooks).zip(&models.steps).zip(jobs)
        {
            if model.is_none() && !jobs.is_empty() {
                outlook.obstacle.get_or_insert_with(|| NO_HISTORY.to_owned());
            }
            let model = model.as_ref().filter(|_| outlook.obstacle.is_none());
            let mut load = StepLoad::new(step, outlook, jobs.len());
            if let Some(model) = model {
                workload.price(&mut load, step, model, (&jobs, &own_bytes), observed_on);
            }
            workload.steps.push(load);
        }
        workload
    }

    fn price(
        &mut self,
        load: &mut StepLoad,
        step: &Step,
        model: &StepModel,
        (jobs, own_bytes): (&[usize], &[Option<u64>]),
        observed_on: &Calibration,
    ) {
        (load.basis, load.observations) = (Some(model.basis), model.observations);
        let (timer, graph) = (model.timer(jobs.len()), &self.graph);
        let (mut doubt, mut smallest, mut largest) = (Doubt::default(), u64::MAX, 0);
        for &at in jobs {
            let job = &graph.jobs[at];
            let (read, written) =
                (graph.bytes(job.reads.iter().copied()), graph.bytes(job.writes.clone()));
            let (seconds, own) = timer(read, own_bytes[at], written);
            let files = job.reads.iter().map(|&file| graph.files[file].members.len().max(1));
            // A filter gets its documents through a pipe.
            let files = match step.action {
                Action::Python { .. } | Action::Filter { .. } => 0,
                _ => files.sum::<usize>() + job.writes.len(),
            };
            let io = Io {
                read_bytes: read as f64,
                cached_share: 1.0,
                written_bytes: written as f64,
                flushed_share: 0.0,
                operations: Io::operations_for(files as f64),
            };
            let whole_io = observed_on.io_time(io, Clients::ALONE).total();
            let io_seconds = whole_io.min(seconds * (1.0 - LEAST_COMPUTE));
            let io_share = if whole_io > 0.0 { io_seconds / whole_io } else { 0.0 };
            self.costs[at] = Cost { compute: seconds - io_seconds, io, io_share, read_bytes: read };

            load.seconds += seconds;
            load.plain_seconds += model.plain_seconds.at(read as f64);
            load.read_bytes = load.read_bytes.saturating_add(read);
            load.written_bytes = load.written_bytes.saturating_add(written);
            (doubt.shared, doubt.own) = (doubt.shared + own.shared * seconds, own.own);
            (smallest, largest) = (smallest.min(read), largest.max(read));
        }
        let shared = doubt.shared / load.seconds.max(f64::MIN_POSITIVE);
        let shared = shared.hypot(model.deviation).hypot(load.outlook.count_deviation);
        load.doubt = Doubt { shared, ..doubt };
        if let Some(memory) = model.memory.as_ref().filter(|_| !jobs.is_empty()) {
            load.memory_need = Some(memory_need(memory, smallest as f64, largest as f64));
        }
    }

    /// The steps that are left out of a forecast, each with the reason.
    pub fn unpredicted(&self) -> impl Iterator<Item = (&str, &str)> {
        self.steps.iter().filter_map(|it| Some((&*it.name, it.outlook.obstacle.as_deref()?)))
    }

    /// Each step that has work, as a phase of the simple model. The times that were observed include
    /// their I/O, so no bytes are given.
    pub fn plain_phases(&self, cores: u32) -> Vec<(StepId, Phase)> {
        let phase = |step: &StepLoad| Phase {
            jobs: step.activations * u64::from(step.cpus.min(cores)),
            compute: step.plain_seconds / step.activations as f64,
            ..Phase::default()
        };
        let steps = (0..).map(StepId).zip(&self.steps).filter(|(_, step)| step.activations > 0);
        steps.map(|(id, step)| (id, phase(step))).collect()
    }
}

/// The line between the upper ends of the ranges for these sizes of input.
fn memory_need(memory: &Trend, smallest: f64, largest: f64) -> MemoryNeed {
    let (least_seen, most_seen) = memory.extremes();
    let high = |size: f64| {
        let high = Caution::default().around(memory.at(size), memory.doubt(size).over(1)).high;
        match most_seen - least_seen < MEMORY_NOISE {
            true => high.min(1.5 * most_seen + MOST_UNSEEN_GROWTH * size),
            false => high,
        }
    };
    let most = high(largest);
    let per_byte = (most - high(smallest)).max(0.0) / (largest - smallest).max(1.0);
    MemoryNeed { base: most - per_byte * largest, per_byte, most }
}

pub const NO_HISTORY: &str = "no run in the journal has executed it";

impl StepLoad {
    fn new(step: &Step, outlook: Outlook, activations: usize) -> Self {
        Self {
            name: step.name.clone(),
            outlook,
            activations: activations as u64,
            cpus: step.settings.cpus.max(1),
            gpus: step.settings.gpus,
            stated_memory: step.settings.memory,
            is_kept: step.settings.keep != Keep::Needed,
            ..Self::default()
        }
    }

    /// The upper end of the range, for the activation with the largest input.
    pub fn peak_memory(&self) -> Option<u64> {
        self.memory_need.map(|need| need.most as u64)
    }

    /// What its largest activation has set aside; 0 if that is not known.
    pub fn memory(&self) -> u64 {
        self.stated_memory.or(self.peak_memory()).unwrap_or(0)
    }
}
