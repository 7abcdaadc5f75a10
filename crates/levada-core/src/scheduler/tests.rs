use super::*;
use crate::routing::{Address, FrameId};
use levada_model::advice::{MemoryNeed, Priority};
use levada_model::plan::{Binding, Mode, Producer, Settings, Step, Stream};
use levada_model::record::{Attempt, Outputs};
use levada_model::{Activation, StreamId};

pub fn job(step: u32) -> Job {
    let at = Address { step: StepId(step), round: 0, frame: FrameId::ROOT };
    Job::new(at, Activation::default())
}

/// `needs` has each step's cores and GPUs. There is one GPU.
fn scheduler(cpus: u32, needs: &[(u32, u32)], jobs: &[u32]) -> Scheduler {
    let step = |&(cpus, gpus)| Step {
        settings: Settings { cpus, gpus, ..Settings::default() },
        ..Step::default()
    };
    let plan = Plan { steps: needs.iter().map(step).collect(), ..Plan::default() };
    let mut scheduler =
        Scheduler::new(&plan, Machines::Local(Capacity { cpus, memory: 1 << 30, gpus: 1 }));
    jobs.iter().for_each(|&step| scheduler.enqueue(job(step)));
    scheduler
}

fn start(scheduler: &mut Scheduler) -> Option<Task> {
    let (pick, batch) = scheduler.next_batch(false)?;
    scheduler.start(pick, batch, true)
}

fn steps_started(scheduler: &mut Scheduler) -> Vec<u32> {
    std::iter::from_fn(|| start(scheduler)).map(|task| task.step.0).collect()
}

fn report(task: Task, nanos: u64) -> Report {
    let result = Ok(Outputs::new());
    let attempt = Attempt { started: 0, nanos, peak_memory: 0, log: None, result };
    Report { attempts: vec![attempt; task.activations.len()], task, observed: Vec::new() }
}

#[test]
fn the_deepest_step_goes_first() {
    assert_eq!(steps_started(&mut scheduler(3, &[(1, 0); 3], &[0, 0, 2, 1])), [2, 1, 0]);
}

#[test]
fn work_is_overtaken_when_it_lacks_gpus_but_not_cores() {
    assert_eq!(steps_started(&mut scheduler(3, &[(1, 0), (2, 0)], &[0, 1, 1])), [1]);
    assert_eq!(steps_started(&mut scheduler(3, &[(1, 0), (1, 1)], &[0, 1, 1])), [1, 0]);
}

#[test]
fn batches_grow_while_quick_and_shrink_when_slow() {
    let mut scheduler = scheduler(1, &[(1, 0)], &[0; 1000]);
    let sizes = [1_000, 1_000, 10_000_000, 1_000_000_000, 0].map(|nanos| {
        let task = start(&mut scheduler).unwrap();
        scheduler.finish(&report(task, nanos)).unwrap().len()
    });
    assert_eq!(sizes, [1, 8, 64, 2, 1]);
}

#[test]
fn a_second_report_frees_nothing() {
    let mut scheduler = scheduler(1, &[(1, 0)], &[0, 0]);
    let first = report(start(&mut scheduler).unwrap(), 1);
    assert!(scheduler.finish(&first).is_some());
    assert_eq!(steps_started(&mut scheduler), [0]);
    assert!(scheduler.finish(&first).is_none() && !scheduler.is_idle());
}

#[test]
fn a_retry_waits_for_its_alarm() {
    let mut scheduler = scheduler(1, &[(1, 0)], &[]);
    scheduler.set_time(Duration::from_secs(1));
    scheduler.delay(job(0), Duration::from_secs(2));
    scheduler.set_time(Duration::from_secs(2));
    assert!(start(&mut scheduler).is_none());
    assert_eq!(scheduler.next_alarm(), Some(Duration::from_secs(3)));
    scheduler.set_time(Duration::from_secs(3));
    assert_eq!(steps_started(&mut scheduler), [0]);
}

/// Step 1 reads step 0, and step 2 stands alone.
fn prioritised(levels: [u64; 3], jobs: &[u32]) -> Scheduler {
    let mut scheduler = scheduler(2, &[(1, 0); 3], jobs);
    let mut plan = Plan { steps: vec![Step::default(); 3], ..Plan::default() };
    let producer = Producer::Step { step: StepId(0), port: String::new() };
    plan.streams.push(Stream { name: String::new(), producer });
    let (name, mode, streams) = (String::new(), Mode::Each, vec![StreamId(0)]);
    let binding = Binding { name, mode, streams, feedback: None, placed_as: None, optional: false };
    plan.steps[1].bindings.push(binding);
    scheduler.prioritise(&plan, &levels.map(|level| Priority { level, largest_first: false }));
    scheduler
}

#[test]
fn priority_comes_before_depth_until_documents_would_pile_up() {
    let first_two = |levels, jobs: &[u32]| steps_started(&mut prioritised(levels, jobs));
    assert_eq!(first_two([9, 5, 1], &[0, 1, 2]), [0, 1]);
    assert_eq!(first_two([9, 1, 5], &[0, 0, 0, 0, 1, 2]), [1, 0]);
    assert_eq!(first_two([9, 1, 5], &[0, 1, 1, 1, 2]), [1, 0]);
    assert_eq!(first_two([9, 1, 5], &[1, 1, 1, 2]), [2, 1]);
}

#[test]
fn learned_memory_packs_but_is_not_passed_on_and_never_blocks() {
    for (mebibytes, at_once) in [(10.0, 4), (400.0, 2), (5000.0, 1)] {
        let mut scheduler = scheduler(4, &[(1, 0)], &[0; 6]);
        scheduler.learn(StepId(0), need(mebibytes));
        let tasks = Vec::from_iter(std::iter::from_fn(|| start(&mut scheduler)));
        assert_eq!(Vec::from_iter(tasks.iter().map(|task| task.memory)), vec![None; at_once]);
        assert_eq!(scheduler.first_crowded.is_some(), at_once < 4);
        tasks.into_iter().for_each(|task| _ = scheduler.finish(&report(task, 1 << 30)));
        assert_eq!(scheduler.roster[WorkerId(0)].free_memory, 1 << 30);
    }
}

fn need(mebibytes: f64) -> MemoryNeed {
    MemoryNeed { base: mebibytes * 1048576.0, per_byte: 0.0, most: f64::INFINITY }
}

#[test]
fn work_that_lacks_learned_memory_is_overtaken_only_while_its_step_runs() {
    let mut passed = scheduler(4, &[(1, 0); 2], &[0, 0, 1, 1]);
    passed.learn(StepId(1), need(600.0));
    assert_eq!(steps_started(&mut passed), [1, 0, 0]);

    let mut waiting = scheduler(4, &[(1, 0); 3], &[0, 1, 2]);
    (1..3).for_each(|step| waiting.learn(StepId(step), need(600.0)));
    assert_eq!(steps_started(&mut waiting), [2]);
}

#[test]
fn learned_memory_keeps_work_off_a_small_worker_only_while_a_large_one_is_there() {
    let fleet = |mebibytes| {
        let plan = Plan { steps: vec![Step::default()], ..Plan::default() };
        let mut scheduler = Scheduler::new(&plan, Machines::Fleet { largest: None });
        for (id, memory) in [(0, 4 << 30), (1, 1 << 30)] {
            let capacity = Capacity { cpus: 1, memory, gpus: 0 };
            scheduler.join(WorkerId(id), &Offer { capacity, ..Offer::default() });
        }
        scheduler.learn(StepId(0), need(mebibytes));
        (0..3).for_each(|_| scheduler.enqueue(job(0)));
        scheduler
    };
    let workers = |scheduler: &mut Scheduler| {
        Vec::from_iter(std::iter::from_fn(|| start(scheduler)).map(|task| task.worker.0))
    };
    let mut scheduler = fleet(2000.0);
    assert_eq!(workers(&mut scheduler), [0]);
    scheduler.leave(WorkerId(0));
    assert_eq!(workers(&mut scheduler), [1]);
    assert_eq!(workers(&mut fleet(9000.0)).len(), 2);
}
