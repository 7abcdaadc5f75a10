use super::Standing::*;
use super::*;
use fastrand::Rng;

pub const GIB: u64 = 1 << 30;

fn size(cpus: u32, gibibytes: u64, gpus: u32) -> Capacity {
    Capacity { cpus, memory: gibibytes * GIB, gpus }
}

pub fn limits() -> Limits {
    Limits {
        shapes: vec![size(16, 64, 0), size(8, 512, 0), size(8, 64, 2)],
        memory_per_cpu: 2 * GIB,
        least_memory: GIB / 2,
        max_workers: 6,
        site: None,
        poll: Duration::from_secs(30),
    }
}

fn want(needs: Capacity, slots: u64, queued: u64) -> Want {
    Want { needs, slots, queued }
}

fn decided(wants: &[Want], workers: &[(Capacity, Standing)]) -> Decision {
    let workers = Vec::from_iter(workers.iter().map(|&(size, standing)| Worker { size, standing }));
    decide(wants, &workers, &limits())
}

#[test]
fn short_work_needs_one_small_worker_and_long_work_all_there_are() {
    let short = [want(size(1, 0, 0), 0, 1000)];
    assert_eq!(decided(&short, &[]).ask, [size(1, 2, 0)]);
    assert_eq!(decided(&short, &[(size(1, 2, 0), Waiting)]), Decision::default());
    assert_eq!(decided(&[want(size(1, 0, 0), 1000, 1000)], &[]).ask, [size(16, 32, 0); 6]);
}

#[test]
fn a_retry_with_more_memory_gets_a_machine_that_has_it() {
    let ask = decided(&[want(size(1, 100, 0), 0, 1)], &[(size(16, 32, 0), Joined)]).ask;
    assert_eq!(ask, [Capacity { memory: 100 * GIB + OVERHEAD, ..size(1, 0, 0) }]);
}

#[test]
fn plain_work_does_not_wait_for_a_gpu() {
    let wants = [want(size(1, 0, 1), 1, 1), want(size(1, 0, 0), 0, 1)];
    assert_eq!(decided(&wants, &[(size(4, 8, 1), Waiting)]).ask, [size(1, 2, 0)]);
}

#[test]
fn a_draining_worker_is_replaced_only_for_what_is_queued() {
    let draining = [(size(8, 16, 0), Leaving)];
    assert_eq!(decided(&[want(size(1, 0, 0), 8, 0)], &draining).ask, []);
    assert_eq!(decided(&[want(size(1, 0, 0), 10, 2)], &draining).ask, [size(2, 4, 0)]);
}

#[test]
fn the_newest_waiting_jobs_are_spare() {
    let workers = [Waiting, Joined, Waiting, Starting].map(|standing| (size(4, 8, 0), standing));
    assert_eq!(decided(&[want(size(1, 0, 0), 10, 6)], &workers).spare, [2]);
    assert_eq!(decided(&[], &workers).spare, [0, 2]);
}

#[test]
fn a_slowly_growing_queue_still_gets_large_workers() {
    let mut workers = Vec::new();
    for slots in 1..100 {
        let ask = decided(&[want(size(1, 0, 0), slots, 1)], &workers).ask;
        workers.extend(ask.into_iter().map(|size| (size, Joined)));
    }
    assert_eq!(Vec::from_iter(workers.iter().map(|(size, _)| size.cpus)), [1, 1, 1, 3, 6, 16]);
}

#[test]
fn decisions_are_bounded_sufficient_and_stable() {
    for seed in 0..5000 {
        let mut rng = Rng::with_seed(seed);
        let limits = Limits { max_workers: rng.usize(1..20), ..limits() };
        let needs = |rng: &mut Rng| {
            let Capacity { cpus, memory, gpus } = limits.shapes[rng.usize(..3)];
            size(rng.u32(1..=cpus), rng.u64(..=memory / GIB) >> rng.u8(..8), rng.u32(..=gpus))
        };
        let wants = (0..rng.u8(..4)).map(|_| want(needs(&mut rng), rng.u64(..12), rng.u64(..12)));
        let wants = Vec::from_iter(wants);
        let mut workers = Vec::from_iter((0..rng.usize(..=limits.max_workers)).map(|_| Worker {
            size: limits.size_for(needs(&mut rng), rng.u64(1..9)),
            standing: [Joined, Starting, Waiting, Leaving][rng.usize(..4)],
        }));

        let Decision { ask, spare } = decide(&wants, &workers, &limits);
        assert!(workers.len() + ask.len() <= limits.max_workers, "seed {seed}");
        assert!(spare.iter().all(|&at| workers[at].standing == Waiting), "seed {seed}");
        let queued = Vec::from_iter(wants.iter().filter(|want| want.queued > 0));
        for &size in &ask {
            assert!(limits.shapes.iter().any(|shape| shape.covers(size)), "seed {seed}");
            assert!(queued.iter().any(|want| size.covers(want.needs)), "seed {seed}");
        }

        // Nothing that was given up is missed, and nothing that was asked for is asked again.
        for at in spare {
            workers[at].standing = Leaving;
        }
        assert_eq!(decide(&wants, &workers, &limits).ask, ask, "seed {seed}");
        let has_places = workers.len() + ask.len() < limits.max_workers;
        for want in queued.iter().filter(|_| has_places) {
            let kept = workers.iter().filter(|it| it.standing != Leaving).map(|it| &it.size);
            assert!(kept.chain(&ask).any(|size| size.covers(want.needs)), "seed {seed}");
        }
        for _ in &wants {
            let ask = decide(&wants, &workers, &limits).ask;
            workers.extend(ask.into_iter().map(|size| Worker { size, standing: Waiting }));
        }
        assert_eq!(decide(&wants, &workers, &limits).ask, [], "seed {seed}");
    }
}
