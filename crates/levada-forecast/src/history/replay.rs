//! Replays a log of faults against a long job, to see what each way of choosing periods wastes.

use super::choice::{PeriodChoice, Reliability};
use super::faults::{Change, FaultLog, Meter};
use super::mtbf::{self, Current, Exposure, Spread};
use fastrand::Rng;
use levada_model::checkpoint::Schedule;
use levada_model::history::{Ring, Unit};

/// Between faults, the estimate is renewed so many times over the whole log.
const RENEWALS: usize = 4000;
/// The best fixed period is sought among so many, from a minute to 30 days.
const CANDIDATES: u32 = 400;

pub struct Replay {
    start: f64,
    end: f64,
    machines: usize,
    /// Each with every machine's frailty as estimated just after it.
    changes: Vec<(Change, Vec<f64>)>,
    /// From each time on, the average machine's MTBF as estimated from what came before.
    estimates: Vec<(f64, Current)>,
}

/// Jobs on random sets of nodes.
pub struct Jobs<'a> {
    replay: &'a Replay,
    jobs: Vec<Job>,
}

struct Job {
    start: f64,
    failures: Vec<f64>,
    /// From each time on, how many times as often as the average machine it is expected to fail.
    frailties: Vec<(f64, f64)>,
}

impl Replay {
    pub fn new(log: &FaultLog, prior: f64) -> Self {
        let FaultLog { machines, start, end, .. } = *log;
        let (changes, mut estimates) = (log.changes(), Vec::new());
        let (mut ring, mut meter) = (Ring::for_unit(Unit::Uptime), Meter::new(machines, start));
        let mut note = |time, stretch| {
            ring.push(stretch);
            let past = Vec::from_iter(ring.oldest_first().copied());
            estimates.push((time, mtbf::current(&past, prior)));
        };
        let mut coming = changes.iter().peekable();
        for renewal in 0..RENEWALS {
            let now = start + (end - start) * renewal as f64 / RENEWALS as f64;
            while let Some(change) = coming.next_if(|change| change.time <= now) {
                note(change.time, meter.pass(change));
            }
            note(now, meter.until(now));
        }
        let mut pasts = vec![(Meter::new(1, start), Exposure::default()); machines];
        let with_frailties = |change: Change| {
            for (machine, (meter, past)) in pasts.iter_mut().enumerate() {
                let is_its = machine == change.machine;
                *past =
                    past.with(&if is_its { meter.pass(&change) } else { meter.until(change.time) });
            }
            let spread = Spread::among(pasts.iter().map(|it| it.1));
            (change, pasts.iter().map(|it| spread.frailty(it.1)).collect())
        };
        let changes = changes.into_iter().map(with_frailties).collect();
        Self { start, end, machines, changes, estimates }
    }

    /// On so many random sets of nodes, which are the same each time.
    pub fn jobs(&self, nodes: usize, sets: usize) -> Jobs<'_> {
        let mut rng = Rng::with_seed(nodes as u64);
        Jobs { replay: self, jobs: (0..sets).map(|_| self.job(nodes, &mut rng)).collect() }
    }

    /// A failed node is replaced by a healthy spare; while there is none, the job goes on without.
    fn job(&self, nodes: usize, rng: &mut Rng) -> Job {
        let (mut spares, mut used) = (Vec::from_iter(0..self.machines), Vec::new());
        let phase = rng.f64();
        let mut fill = |used: &mut Vec<usize>, spares: &mut Vec<usize>| {
            while used.len() < nodes && !spares.is_empty() {
                used.push(spares.swap_remove(rng.usize(..spares.len())));
            }
        };
        fill(&mut used, &mut spares);
        // Jobs that began together would all be lucky, or all unlucky, with the same periods.
        let first_fault = self.changes.first().map_or(self.start, |it| it.0.time);
        let start = self.start + (first_fault - self.start) * phase;
        let mut job =
            Job { start, failures: Vec::new(), frailties: vec![(self.start, nodes as f64)] };
        let mut bursts = Bursts::new(nodes as f64 / self.machines as f64);
        for (change, frailties) in &self.changes {
            if !change.is_up {
                bursts.add(change.time);
            }
            if change.is_up {
                spares.push(change.machine);
            } else if let Some(at) = used.iter().position(|&node| node == change.machine) {
                used.swap_remove(at);
                job.failures.push(change.time);
            } else {
                spares.retain(|&spare| spare != change.machine);
            }
            fill(&mut used, &mut spares);
            // In units of the average machine's.
            let mtbf = mtbf::of_job(used.iter().map(|&node| frailties[node].recip()));
            job.frailties.push((change.time, bursts.share_felt() / mtbf));
        }
        job
    }
}

/// Faults that come together have one cause, which stops a job once however many nodes it takes.
struct Bursts {
    /// The job's share of the machines.
    share: f64,
    latest: f64,
    /// The chance that the latest burst has spared the job so far.
    spared: f64,
    felt: f64,
    faults: f64,
}

impl Bursts {
    /// In seconds: the job is still restarting.
    const TOGETHER: f64 = 60.0;

    fn new(share: f64) -> Self {
        Self { share, latest: f64::NEG_INFINITY, spared: 1.0, felt: 1.0, faults: 1.0 }
    }

    fn add(&mut self, time: f64) {
        if time - std::mem::replace(&mut self.latest, time) > Self::TOGETHER {
            self.spared = 1.0;
        }
        (self.felt, self.faults) = (self.felt + self.spared, self.faults + 1.0);
        self.spared *= 1.0 - self.share;
    }

    fn share_felt(&self) -> f64 {
        self.felt / self.faults
    }
}

/// Each waste is the mean over the sets of nodes. A restart costs as much as a checkpoint.
impl Jobs<'_> {
    pub fn mean_failures(&self) -> f64 {
        self.mean(|job| job.failures.len() as f64)
    }

    /// With the periods that the supervisor would order, which a running job adopts at once.
    pub fn adaptive_waste(&self, cost: f64) -> f64 {
        self.mean(|job| {
            let (mut periods, mut last) = (Vec::new(), None::<PeriodChoice>);
            for &(from, average) in &self.replay.estimates {
                let known = job.frailties.partition_point(|it| it.0 <= from).saturating_sub(1);
                let reliability = Reliability { average, frailty: job.frailties[known].1 };
                let choice = PeriodChoice::new(
                    (Schedule::Auto, None),
                    (Some(cost), Some(cost)),
                    reliability,
                );
                if !last.as_ref().is_some_and(|last| last.is_like(&choice)) {
                    periods.push((from, choice.seconds));
                    last = Some(choice);
                }
            }
            self.waste(job, cost, &periods)
        })
    }

    pub fn fixed_waste(&self, cost: f64, period: f64) -> f64 {
        self.mean(|job| self.waste(job, cost, &[(self.replay.start, period)]))
    }

    /// The one period that would have wasted least, and that waste.
    pub fn best_in_hindsight(&self, cost: f64) -> (f64, f64) {
        let candidate = |at| 60.0 * 43_200_f64.powf(f64::from(at) / f64::from(CANDIDATES));
        let tried = (0..=CANDIDATES).map(candidate).map(|it| (it, self.fixed_waste(cost, it)));
        tried.fold((f64::NAN, f64::INFINITY), |best, it| if it.1 < best.1 { it } else { best })
    }

    fn mean(&self, of: impl Fn(&Job) -> f64) -> f64 {
        self.jobs.iter().map(of).sum::<f64>() / self.jobs.len() as f64
    }

    fn waste(&self, job: &Job, cost: f64, periods: &[(f64, f64)]) -> f64 {
        let (start, end) = (job.start, self.replay.end);
        let (mut useful, mut from) = (0.0, start);
        for &failure in &job.failures {
            useful += work(from, failure, cost, periods).0;
            from = failure + cost;
        }
        let (saved, unsaved) = work(from, end, cost, periods);
        1.0 - (useful + saved + unsaved) / (end - start)
    }
}

/// The work that a job saves between two times, and that which it has not saved by then.
fn work(from: f64, until: f64, cost: f64, periods: &[(f64, f64)]) -> (f64, f64) {
    let first = periods.partition_point(|it| it.0 <= from).saturating_sub(1);
    let (mut saved, mut resumed) = (0.0, from);
    for (at, &(since, period)) in periods.iter().enumerate().skip(first) {
        let replaced = periods.get(at + 1).map_or(until, |next| next.0.min(until));
        let due = since.max(resumed + period);
        if due < replaced {
            if due + cost > until {
                return (saved, due - resumed);
            }
            let cycle = period + cost;
            let more = ((replaced.min(until - cost) - due) / cycle).floor();
            saved += due - resumed + more * period;
            resumed = due + cost + more * cycle;
        }
        if replaced >= until {
            return (saved, (until - resumed).clamp(0.0, period));
        }
    }
    (saved, 0.0)
}

#[cfg(test)]
mod tests {
    use super::work;

    #[test]
    fn only_a_finished_checkpoint_saves_work() {
        assert_eq!(work(0.0, 35.0, 2.0, &[(0.0, 10.0)]), (20.0, 10.0));
        assert_eq!(work(0.0, 37.0, 2.0, &[(0.0, 10.0)]), (30.0, 1.0));
        assert_eq!(work(5.0, 4.0, 2.0, &[(0.0, 10.0)]), (0.0, 0.0));
    }

    #[test]
    fn a_shorter_period_takes_effect_when_it_is_set() {
        assert_eq!(work(0.0, 61.0, 1.0, &[(0.0, 100.0), (50.0, 5.0)]), (55.0, 4.0));
    }
}
