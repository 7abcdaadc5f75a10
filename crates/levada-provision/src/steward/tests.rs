//! The steward against a model of a batch system, in virtual time.

use super::*;
use crate::cluster::{End, Listed, Phase, Rebuff, Tag};
use crate::pace::tests::demand;
use anyhow::ensure;
use levada_model::fleet::Capacity;
use parking_lot::Mutex;
use std::sync::Arc;

#[derive(Default)]
struct World {
    jobs: Vec<Listed>,
    /// For the next requests: the answer, and whether the job is accepted all the same.
    rebuffs: Vec<(Rebuff, bool)>,
    is_away: bool,
    listings: u32,
    avoided: Vec<String>,
    notices: Vec<Notice>,
}

impl World {
    fn live(&mut self) -> impl Iterator<Item = &mut Listed> {
        self.jobs.iter_mut().filter(|job| !matches!(job.phase, Phase::Ended(_)))
    }
}

impl Cluster for Arc<Mutex<World>> {
    fn name(&self) -> &'static str {
        "Slurm"
    }

    fn limits(&self) -> Limits {
        crate::policy::tests::limits()
    }

    fn submit(&mut self, tag: Tag, avoid: &[String]) -> Result<String, Rebuff> {
        let mut world = self.lock();
        let (id, rebuff) = (world.jobs.len().to_string(), world.rebuffs.pop());
        world.avoided = avoid.to_vec();
        if rebuff.as_ref().is_none_or(|(_, is_accepted)| *is_accepted) {
            let (tag, node) = (Tag::parse(&tag.to_string()), Some(format!("n{id}")));
            let phase = Phase::Waiting("Priority".into());
            world.jobs.push(Listed { id: id.clone(), tag, node, phase });
        }
        rebuff.map_or(Ok(id), |(rebuff, _)| Err(rebuff))
    }

    fn list(&mut self) -> Result<Vec<Listed>> {
        let mut world = self.lock();
        world.listings += 1;
        ensure!(!world.is_away, "no controller");
        Ok(world.jobs.clone())
    }

    fn cancel(&mut self, ids: &[String], only_waiting: bool) -> Result<()> {
        for job in self.lock().live().filter(|job| ids.contains(&job.id)) {
            if !only_waiting || job.phase != Phase::Running {
                job.phase = Phase::Ended(End::by("was cancelled"));
            }
        }
        Ok(())
    }

    fn cancel_all(&mut self) -> Result<()> {
        let ids = Vec::from_iter(self.lock().live().map(|job| job.id.clone()));
        self.cancel(&ids, false)
    }

    fn cancel_command(&self) -> String {
        "scancel".into()
    }
}

struct Scene {
    world: Arc<Mutex<World>>,
    steward: Steward,
    view: View,
    now: Instant,
}

#[test]
fn a_plan_sets_the_number_of_jobs_in_each_phase() {
    let phase = |(step, nodes): (&str, u32)| levada_model::schedule::Phase {
        steps: vec![step.into()],
        nodes,
        seconds: None,
    };
    let phases = [("a", 3), ("b", 1), ("c", 2)].map(phase).into();
    let mut scene = Scene::new(Arc::default(), 1);
    let schedule = Schedule { cpus: 2, memory: None, boot_seconds: 0.0, phases };
    scene.steward.follow(schedule, scene.now).unwrap();
    scene.pass(5);
    assert_eq!(scene.jobs(), (3, 3));

    scene.world.lock().jobs[..2].iter_mut().for_each(|job| job.phase = Phase::Running);
    scene.view.situation.joined = vec!["0".into(), "1".into()];
    scene.view.situation.demands[0].step = "b".into();
    scene.pass(5);
    assert_eq!((scene.jobs(), &scene.steward.surplus[..]), ((3, 2), &["1".to_owned()][..]));
    scene.view.situation.idle = vec!["0".into()];
    scene.pass(1);
    assert_eq!(scene.steward.surplus, ["0"]);

    scene.view.situation.joined.pop();
    scene.world.lock().jobs[1].phase = Phase::Ended(End::default());
    scene.view.situation.demands[0].step = "c".into();
    scene.pass(5);
    assert_eq!((scene.jobs(), scene.fatal()), ((4, 2), None));
}

#[test]
fn only_memory_that_is_not_learned_adds_workers_to_a_plan() {
    for (is_memory_learned, jobs) in [(true, 1), (false, 2)] {
        let phases = vec![levada_model::schedule::Phase {
            steps: vec!["a".into()],
            nodes: 1,
            seconds: None,
        }];
        let mut scene = Scene::new(Arc::default(), 1);
        let schedule = Schedule { cpus: 1, memory: Some(1 << 28), boot_seconds: 0.0, phases };
        scene.steward.follow(schedule, scene.now).unwrap();
        let demand = &mut scene.view.situation.demands[0];
        (demand.needs.memory, demand.is_memory_learned) = (1 << 30, is_memory_learned);
        scene.pass(5);
        assert_eq!(scene.jobs(), (jobs, jobs));
    }
}

impl Scene {
    /// With so many activations of an hour each.
    fn new(world: Arc<Mutex<World>>, queued: u64) -> Self {
        let (heard, now) = (world.clone(), Instant::now());
        let tell = Box::new(move |notice| heard.lock().notices.push(notice));
        let steward = Steward::start(Box::new(world.clone()), tell, now).unwrap();
        let mut view = View::default();
        view.situation.demands.push(demand(queued, 0, Some(3600.0)));
        Self { world, steward, view, now }
    }

    fn pass(&mut self, seconds: u32) {
        for _ in 0..seconds * 4 {
            self.now += SECOND / 4;
            self.steward.tick(&self.view, self.now);
        }
    }

    fn set_all(&mut self, phase: &Phase) {
        self.world.lock().live().for_each(|job| job.phase = phase.clone());
    }

    /// How many jobs there ever were, and how many there are.
    fn jobs(&self) -> (usize, usize) {
        let mut world = self.world.lock();
        (world.jobs.len(), world.live().count())
    }

    fn fatal(&self) -> Option<String> {
        let text =
            |it: &Notice| if let Notice::Fatal(text) = it { Some(text.clone()) } else { None };
        self.world.lock().notices.iter().find_map(text)
    }
}

#[test]
fn polling_slows_down_and_stops_once_all_have_joined() {
    let mut scene = Scene::new(Arc::default(), 1);
    scene.pass(3600);
    let listings = scene.world.lock().listings;
    assert!((120..135).contains(&listings), "{listings}");
    scene.view.situation.joined.push("0".into());
    scene.pass(3600);
    assert_eq!(scene.world.lock().listings, listings);
    assert_eq!(scene.jobs(), (1, 1));
}

#[test]
fn an_unanswered_request_gives_one_job_whether_or_not_it_was_accepted() {
    for is_accepted in [true, false] {
        let mut scene = Scene::new(Arc::default(), 1);
        scene.world.lock().rebuffs.push((Rebuff::Busy("timed out".into()), is_accepted));
        scene.pass(1);
        scene.world.lock().is_away = true;
        scene.pass(600);
        assert_eq!(scene.jobs().0, usize::from(is_accepted));
        scene.world.lock().is_away = false;
        scene.pass(600);
        assert_eq!((scene.jobs(), scene.fatal()), ((1, 1), None));
    }
}

#[test]
fn an_error_that_persists_is_a_refusal() {
    let mut scene = Scene::new(Arc::default(), 1);
    scene.world.lock().rebuffs.extend((0..9).map(|_| (Rebuff::Unclear("no way".into()), false)));
    scene.pass(600);
    assert_eq!(scene.fatal().unwrap(), "Slurm refused a job (1 core, 2 GiB): no way");
}

#[test]
fn jobs_that_never_join_end_the_run_with_the_cause() {
    let crash = End { last_words: "no such file".into(), ..End::by("failed") };
    for (phase, cause) in [
        (Phase::Ended(crash), "job 7 failed\n  no such file"),
        (Phase::Stuck("ErrImagePull".into()), "job 7 cannot start: ErrImagePull"),
        (Phase::Running, "ran for 10 min without joining"),
    ] {
        let mut scene = Scene::new(Arc::default(), 1000);
        for _ in 0..1000 {
            scene.pass(3);
            scene.set_all(&phase);
        }
        assert!(scene.fatal().unwrap().ends_with(cause), "{:?}", scene.fatal());
        assert_eq!(scene.jobs(), (6 + 1 + 1, 0));
        assert_eq!(scene.world.lock().avoided, ["n0", "n6"]);
    }
}

#[test]
fn failures_do_not_end_a_run_that_has_a_worker() {
    let mut scene = Scene::new(Arc::default(), 20);
    scene.pass(2);
    scene.view.situation.joined.push("0".into());
    for _ in 0..3600 {
        scene.world.lock().live().skip(1).for_each(|job| job.phase = Phase::Ended(End::default()));
        scene.pass(1);
    }
    assert_eq!(scene.fatal(), None);
    assert!(scene.jobs().0 < 20);
}

#[test]
fn a_job_that_lacked_memory_is_followed_by_a_larger_one() {
    let mut scene = Scene::new(Arc::default(), 1);
    scene.pass(2);
    scene.set_all(&Phase::Ended(End::out_of_memory(None)));
    scene.pass(10);
    let size = scene.world.lock().jobs[1].tag.unwrap().size;
    assert_eq!(size, Capacity { cpus: 1, memory: 4 << 30, gpus: 0 });
}

#[test]
fn waiting_jobs_are_adopted_and_withdrawn_after_a_lull() {
    let mut first = Scene::new(Arc::default(), 40);
    first.pass(5);
    let mut scene = Scene::new(first.world, 40);
    scene.pass(600);
    scene.view.situation.demands[0].queued = 3;
    scene.pass(20);
    assert_eq!(scene.jobs(), (3, 3));
    scene.pass(60);
    assert_eq!(scene.jobs(), (3, 1));
}

#[test]
fn no_fault_gives_too_many_jobs_or_loses_one() {
    for seed in 0..100 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut scene = Scene::new(Arc::default(), 0);
        for _ in 0..200 {
            let mut world = scene.world.lock();
            let situation = &mut scene.view.situation;
            let (event, which, is_away) = (rng.u8(..12), rng.usize(..6), world.is_away);
            match (event, world.jobs.iter_mut().rev().nth(which)) {
                (0..3, Some(job)) if matches!(job.phase, Phase::Waiting(_)) => {
                    job.phase = Phase::Running;
                    situation.joined.push(job.id.clone());
                }
                (3, Some(job)) if job.phase == Phase::Running => {
                    job.phase = Phase::Ended(End::by("lost its node"));
                    situation.joined.retain(|id| *id != job.id);
                }
                (4, _) => world.rebuffs = vec![(Rebuff::Busy("timed out".into()), rng.bool())],
                (5, _) => world.is_away = rng.u8(..3) == 0,
                (6, _) => situation.demands[0].queued = rng.u64(..200),
                (7, _) if !is_away => {
                    drop(world);
                    scene = Scene { view: scene.view, ..Scene::new(scene.world, 0) };
                    continue;
                }
                _ => {}
            }
            drop(world);
            scene.pass(rng.u32(1..10));
            assert!(scene.jobs().1 <= 6, "seed {seed}");
        }
        scene.world.lock().is_away = false;
        scene.view.situation.demands[0].queued = 1000;
        scene.pass(600);
        assert_eq!((scene.jobs().1, scene.fatal()), (6, None), "seed {seed}");
        scene.steward.cancel_all();
        assert_eq!(scene.jobs().1, 0, "seed {seed}");
    }
}
