//! Learns from a run's reports, advises the core, and says how long is left.

use crate::Home;
use crate::driver::Message;
use crate::fleet::News;
use crate::sources::Listing;
use levada_core::{Core, Event, Machines};
use levada_forecast::live::{self, Lesson, Lessons, Load, Shape};
use levada_journal::{Bookmark, Forecast, Journal, Progress, StepForecast};
use levada_model::plan::Action;
use levada_model::record::{Attempt, Cause, RunStatus};
use levada_model::{Activation, Errand, Identity, Plan, Report, StepId, Task};
use std::sync::Arc;
use std::time::Instant;

/// So many of a batch's attempts stand for all.
const SAMPLE: usize = 8;
/// An activation that is overdue is taken to need this share of its time so far again.
const OVERRUN: f64 = 0.1;

pub struct Foresight {
    plan: Arc<Plan>,
    steps: Vec<Watched>,
    /// For each input, its documents: in all if that is known, and so far.
    totals: Vec<Option<f64>>,
    read: Vec<u64>,
    /// By slot.
    running: Vec<Option<Started>>,
    is_fleet: bool,
    has_started: bool,
    has_learned: bool,
    has_told_of_crowding: bool,
    is_predicted: bool,
    /// When the run will end, by what the journal was last told.
    recorded_end: f64,
}

#[derive(Clone, Default)]
struct Watched {
    past: Lesson,
    own: Lesson,
    busy_seconds: f64,
}

struct Started {
    step: StepId,
    at: Instant,
    count: usize,
    first_input: u64,
}

impl Watched {
    fn lesson(&self) -> Lesson {
        self.own.after(&self.past)
    }
}

impl Foresight {
    pub fn new(
        plan: &Arc<Plan>,
        home: &Home,
        past: Option<&Journal>,
        listings: &[Listing],
    ) -> Self {
        // A run does without lessons that it cannot read.
        let read = |journal: &Journal| journal.lessons(&home.name_of(&plan.file)).ok()?;
        let lessons: Lessons = past.and_then(read).unwrap_or_default();
        let watched = |name| Watched {
            past: lessons.get(name).copied().unwrap_or_default(),
            ..Watched::default()
        };
        Self {
            plan: plan.clone(),
            steps: plan.steps.iter().map(|step| watched(&step.name)).collect(),
            totals: listings.iter().map(|it| it.known_count().map(|count| count as f64)).collect(),
            read: vec![0; listings.len()],
            running: Vec::new(),
            is_fleet: false,
            has_started: false,
            has_learned: false,
            has_told_of_crowding: false,
            is_predicted: false,
            recorded_end: 0.0,
        }
    }

    /// Tells the core what earlier runs have shown.
    pub fn advise(&mut self, core: &mut Core, identities: &[Identity], machines: Machines) {
        self.is_fleet = matches!(machines, Machines::Fleet { .. });
        for ((id, step), identity) in self.plan.step_ids().zip(&mut self.steps).zip(identities) {
            step.own.signature = Some(identity.signature());
            step.past.memory_need().into_iter().for_each(|it| core.handle(Event::Learned(id, it)));
        }
        // With one slot every order takes as long, and the deepest first holds the least.
        if !self.is_fleet && core.cpus() == 1 {
            return;
        }
        let known = self.steps.iter().filter_map(|step| step.past.seconds(None));
        // A new step may be the longest, and running it is how that is found out.
        let longest = known.fold(0.0, f64::max);
        let time = |(id, step): (StepId, &Watched)| {
            let unknown = if self.executes(id) { longest } else { 0.0 };
            (step.past.seconds(None).unwrap_or(unknown), step.past.grows_with_size())
        };
        let times = Vec::from_iter(self.plan.step_ids().zip(&self.steps).map(time));
        if let Some(priorities) = live::longest_path_first(&self.plan, &times) {
            core.handle(Event::Prioritised(priorities));
        }
    }

    fn executes(&self, step: StepId) -> bool {
        !matches!(self.plan[step].action, Action::Workflow { .. })
    }

    pub fn note_start(&mut self, task: &Task) {
        if self.running.len() <= task.slot {
            self.running.resize_with(task.slot + 1, || None);
        }
        let first_input = task.activations.first().map_or(0, Activation::input_size);
        let (step, count) = (task.step, task.activations.len());
        self.running[task.slot] = Some(Started { step, at: Instant::now(), count, first_input });
        self.has_started = true;
    }

    /// Comes before the core gets the message, so that its next choice has the lesson.
    pub fn heed(&mut self, message: &Message, core: &mut Core) {
        match message {
            Message::Reported(Ok(report)) | Message::Fleet(News::Reported(report, _)) => {
                self.learn(report, core)
            }
            Message::Read(input, Ok(reading)) => {
                let (total, read) =
                    (&mut self.totals[input.index()], &mut self.read[input.index()]);
                *read += reading.items.len() as u64;
                match reading.bookmark.1 {
                    Some(Bookmark::Line { number, offset, stamp }) if offset > 0 => {
                        *total = Some(number as f64 * stamp.size as f64 / offset as f64)
                    }
                    _ if reading.last => _ = total.get_or_insert(*read as f64),
                    _ => {}
                }
            }
            _ => {}
        }
    }

    fn learn(&mut self, Report { task, attempts, .. }: &Report, core: &mut Core) {
        let started = self.running.get_mut(task.slot).and_then(Option::take);
        let measured = attempts.iter().map(|attempt| attempt.nanos).sum::<u64>() as f64 / 1e9;
        if measured == 0.0 {
            return;
        }
        // For tiny activations, handing them over takes longer than they do.
        let held = started.filter(|_| task.errand == Errand::Run && attempts.len() > 1);
        let held = held.map_or(measured, |it| it.at.elapsed().as_secs_f64().max(measured));
        let step = &mut self.steps[task.step.index()];
        let (need_before, stride) = (step.lesson().memory_need(), attempts.len().div_ceil(SAMPLE));
        let weight = attempts.len() as f64 / attempts.len().div_ceil(stride) as f64;
        // From the end, since a filter's peak is that of its whole batch.
        for (activation, attempt) in task.activations.iter().zip(attempts).rev().step_by(stride) {
            let Attempt { nanos, peak_memory, result, .. } = attempt;
            let (bytes, cause) =
                (activation.input_size(), result.as_ref().err().map(|it| it.cause));
            let seconds = if stride > 1 {
                held / attempts.len() as f64
            } else {
                *nanos as f64 / 1e9 * held / measured
            };
            if cause.is_none() {
                step.own.observe_time(bytes, seconds, weight);
            }
            if matches!(cause, None | Some(Cause::OutOfMemory)) {
                step.own.observe_memory(bytes, *peak_memory);
            }
        }
        step.busy_seconds += held;
        self.has_learned = true;
        let need = step.lesson().memory_need();
        if need != need_before {
            core.handle(Event::Learned(task.step, need.unwrap_or_default()));
        }
    }

    /// What to tell the user, once, when learned memory first leaves cores idle.
    pub fn crowding_note(&mut self, core: &Core) -> Option<String> {
        let (step, bytes) = core.first_crowded()?;
        (!std::mem::replace(&mut self.has_told_of_crowding, true)).then(|| {
            format!(
                "step `{}` runs fewer at once than the cores allow, since it is expected to need \
                 {} MiB each; state its `memory:` to override that",
                self.plan[step].name,
                bytes >> 20
            )
        })
    }

    /// Says whether the end has moved so far that the journal should hear of it.
    pub fn update(&mut self, core: &Core, progress: &mut Progress) -> bool {
        let (loads, is_sure) = self.loads(core, progress);
        let is_known = self.has_started && core.cpus() > 0;
        let left = Some(live::time_left(&self.plan, &loads)).filter(|&it| is_known && it > 0.0);
        let forecast = &mut progress.forecast;
        (forecast.seconds_left, forecast.is_lower_bound) = (left, left.is_some() && !is_sure);
        forecast.steps.resize(loads.len(), StepForecast::default());
        let has_past = |step: &Watched| step.past.seconds(None).is_some();
        if self.has_started && !std::mem::replace(&mut self.is_predicted, true) && is_sure {
            let mut is_whole = !self.is_fleet;
            let mut spent = vec![0.0; loads.len()];
            for started in self.running.iter().flatten() {
                spent[started.step.index()] += started.at.elapsed().as_secs_f64();
            }
            for (at, (forecast, step)) in forecast.steps.iter_mut().zip(&self.steps).enumerate() {
                let busy = step.busy_seconds + spent[at] + loads[at].busy_seconds();
                forecast.predicted_busy_seconds = (has_past(step) && busy > 0.0).then_some(busy);
                is_whole &= has_past(step) || busy == 0.0;
            }
            forecast.predicted_seconds = left.filter(|_| is_whole).map(|it| it + progress.seconds);
        }
        self.note_busy_times(forecast);
        let end = left.map_or(self.recorded_end, |left| progress.seconds + left);
        let has_moved = (end - self.recorded_end).abs() > (0.1 * left.unwrap_or(0.0)).max(2.0);
        if has_moved {
            self.recorded_end = end;
        }
        has_moved
    }

    /// Also says whether they leave nothing out.
    fn loads(&self, core: &Core, progress: &Progress) -> (Vec<Load>, bool) {
        let lessons = Vec::from_iter(self.steps.iter().map(Watched::lesson));
        let remaining = self.shape(progress).remaining(|step| lessons[step.index()].ratio);
        let (mut loads, mut is_sure) = (vec![Load::default(); lessons.len()], true);
        let is_open = |&step: &StepId| {
            !progress.tallies[step.index()].complete && core.wants(step) && self.executes(step)
        };
        for step in self.plan.step_ids().filter(is_open) {
            let (at, backlog) = (step.index(), core.backlog(step));
            let (to_start, each) =
                (remaining[at].to_start, lessons[at].seconds(backlog.mean_input));
            let is_idle = to_start == 0.0 && progress.tallies[at].running == 0;
            is_sure &= remaining[at].is_sure && (each.is_some() || is_idle);
            let (each, slots) = (each.unwrap_or(0.0), backlog.slots as f64);
            loads[at] = Load { to_start, each, slots, ..Load::default() };
        }
        for Started { step, at, count, first_input } in self.running.iter().flatten() {
            let Some(each) = lessons[step.index()].seconds(Some(*first_input as f64)) else {
                continue;
            };
            let (spent, load) = (at.elapsed().as_secs_f64(), &mut loads[step.index()]);
            let left = (each * *count as f64 - spent).max(spent * OVERRUN);
            load.running += 1.0;
            load.running_seconds += left;
            load.longest_running = load.longest_running.max(left);
        }
        (loads, is_sure)
    }

    fn shape<'a>(&'a self, progress: &'a Progress) -> Shape<'a> {
        Shape { plan: &self.plan, tallies: &progress.tallies, inputs: &self.totals }
    }

    fn note_busy_times(&self, forecast: &mut Forecast) {
        forecast.steps.resize(self.steps.len(), StepForecast::default());
        for (forecast, step) in forecast.steps.iter_mut().zip(&self.steps) {
            forecast.busy_seconds = step.busy_seconds;
        }
    }

    /// What the next run should know, if that is more than this one knew.
    pub fn conclude(mut self, progress: &mut Progress) -> Option<Lessons> {
        (progress.forecast.seconds_left, progress.forecast.is_lower_bound) = (None, false);
        if !self.has_learned {
            return None;
        }
        self.note_busy_times(&mut progress.forecast);
        let counts = self.shape(progress).remaining(|_| None);
        for ((step, count), tally) in self.steps.iter_mut().zip(counts).zip(&progress.tallies) {
            let is_counted = progress.status == RunStatus::Done && tally.complete;
            step.own.ratio = count.ratio().filter(|_| is_counted);
        }
        let names = self.plan.steps.iter().map(|step| step.name.clone());
        Some(names.zip(self.steps.iter().map(Watched::lesson)).collect())
    }
}
