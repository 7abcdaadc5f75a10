//! How many activations of each size are worth running at once.

use levada_model::fleet::{Capacity, Demand};
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

/// A slot is worth asking for if it has this much to do.
const WORTH: Duration = Duration::from_secs(10);
/// What a step gets before any of its activations has ended.
const FIRST_SLOTS: u64 = 4;
/// How fast that grows while none ends.
const GROWTH: u64 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Want {
    pub needs: Capacity,
    /// With 0, it is enough that some worker could run them in between.
    pub slots: u64,
    pub queued: u64,
}

#[derive(Default)]
pub struct Pace {
    /// For each step that is running: its mean time, and since when it has had that one.
    means: BTreeMap<String, (Option<Duration>, Instant)>,
}

impl Pace {
    /// The hardest to place come first.
    pub fn wants(&mut self, demands: &[Demand], site: Option<&str>, now: Instant) -> Vec<Want> {
        let before = std::mem::take(&mut self.means);
        let mut pools = BTreeMap::<_, Pool>::new();
        for demand in demands.iter().filter(|it| it.site.is_none() || it.site.as_deref() == site) {
            let mut silence = Duration::ZERO;
            if demand.running > 0 {
                let same = before.get(&demand.step).filter(|(each, _)| *each == demand.each);
                let since = same.map_or(now, |&(_, since)| since);
                self.means.insert(demand.step.clone(), (demand.each, since));
                silence = now - since;
            }
            let Capacity { cpus, memory, gpus } = demand.needs;
            pools.entry((gpus, memory, cpus.max(1))).or_default().add(demand, silence);
        }
        let want = |((gpus, memory, cpus), pool): (_, Pool)| Want {
            needs: Capacity { cpus, memory, gpus },
            slots: (pool.slots.round() as u64).max(pool.untimed.min(FIRST_SLOTS)),
            queued: pool.queued,
        };
        pools.into_iter().rev().map(want).collect()
    }
}

/// The steps that need the same.
#[derive(Default)]
struct Pool {
    slots: f64,
    untimed: u64,
    queued: u64,
}

impl Pool {
    fn add(&mut self, demand: &Demand, silence: Duration) {
        let count = demand.queued + demand.running;
        let filled = |each: Duration| count as f64 * each.div_duration_f64(WORTH).min(1.0);
        // While none ends, they take at least that long, whatever the mean was so far.
        let guessed = filled(silence).min((demand.running * GROWTH) as f64);
        self.slots += demand.each.map_or(0.0, filled).max(guessed);
        self.untimed += if demand.each.is_none() { count } else { 0 };
        self.queued += demand.queued;
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub fn demand(queued: u64, running: u64, seconds: Option<f64>) -> Demand {
        let needs = Capacity { cpus: 1, ..Capacity::default() };
        let each = seconds.map(Duration::from_secs_f64);
        Demand {
            step: "a".into(),
            needs,
            is_memory_learned: false,
            site: None,
            queued,
            running,
            each,
        }
    }

    /// The slots wanted at each of these seconds.
    fn slots<const N: usize>(story: [(u64, Demand); N]) -> [u64; N] {
        let (mut pace, start) = (Pace::default(), Instant::now());
        story.map(|(at, it)| pace.wants(&[it], None, start + Duration::from_secs(at))[0].slots)
    }

    #[test]
    fn slots_follow_the_work() {
        let story = [0.001, 1.0, 3600.0].map(|seconds| (0, demand(1000, 0, Some(seconds))));
        assert_eq!(slots(story), [0, 100, 1000]);
    }

    #[test]
    fn unknown_times_grow_step_by_step() {
        let at = |second, running| (second, demand(1000 - running, running, None));
        let story = [at(0, 0), at(600, 0), at(601, 4), at(610, 4), at(900, 4), at(901, 16)];
        assert_eq!(slots(story), [4, 4, 4, 16, 16, 64]);
    }

    #[test]
    fn a_short_mean_is_doubted_while_nothing_ends() {
        let at = |second, mean| (second, demand(99, 1, Some(mean)));
        assert_eq!(slots([at(0, 0.001), at(5, 0.001), at(6, 0.002)]), [0, 4, 0]);
    }

    #[test]
    fn other_sites_are_left_out() {
        let at = |site: &str, queued| Demand { site: Some(site.into()), ..demand(queued, 0, None) };
        let demands = [at("here", 1), at("there", 10), demand(100, 0, None)];
        let queued = |site| Pace::default().wants(&demands, site, Instant::now())[0].queued;
        assert_eq!([Some("here"), None].map(queued), [101, 100]);
    }
}
