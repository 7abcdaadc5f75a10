use super::sums::Sums;
use super::*;
use levada_model::Plan;
use levada_model::plan::{Binding, Mode, Producer, Step, Stream};
use levada_model::record::Tally;
use levada_model::{Digest, InputId, StepId, StreamId};

const MIB: u64 = 1 << 20;

/// Each step reads one stream: 0 is the input's, and n that of the nth step.
fn plan(reads: &[(Mode, u32)]) -> Plan {
    let step = |(mode, stream): &(Mode, u32)| {
        let (name, mode, streams) = (String::new(), mode.clone(), vec![StreamId(*stream)]);
        let binding =
            Binding { name, mode, streams, feedback: None, placed_as: None, optional: false };
        Step { bindings: vec![binding], ..Step::default() }
    };
    let made =
        (0..reads.len() as u32).map(|at| Producer::Step { step: StepId(at), port: "".into() });
    let producers = [Producer::Input(InputId(0))].into_iter().chain(made);
    let streams = producers.map(|producer| Stream { name: String::new(), producer }).collect();
    Plan { steps: reads.iter().map(step).collect(), streams, ..Plan::default() }
}

fn to_start(plan: &Plan, tallies: &[Tally], ratio: Option<f64>) -> Vec<(f64, bool)> {
    let shape = Shape { plan, tallies, inputs: &[Some(100.0)] };
    let all = shape.remaining(|step| ratio.filter(|_| step.0 == 1));
    all.iter().map(|step| (step.to_start.round(), step.is_sure)).collect()
}

#[test]
fn sums_give_the_least_squares_line_in_any_order() {
    let points = [(1e12, 3.0), (2e12, 5.5), (3e12, 6.5), (4e12, 9.0)];
    let [a, b, c, d] = points.map(|(x, y)| Sums::point(x, y, 1.0));
    for sums in [a.and(b).and(c).and(d), d.and(a).and(c.and(b))] {
        let line = sums.line().unwrap();
        assert!((line.base - 1.25).abs() < 1e-9 && (line.slope * 1e12 - 1.9).abs() < 1e-9);
        assert!((line.scatter - 0.225_f64.sqrt()).abs() < 1e-9);
    }
    assert_eq!(a.and(b).at(Some(9e12)), Some(4.25));
}

#[test]
fn memory_follows_size_or_else_the_highest_peak() {
    let learn = |peaks: [u64; 4]| {
        let mut lesson = Lesson::default();
        (1..).zip(peaks).for_each(|(size, peak)| lesson.observe_memory(size, peak * MIB));
        lesson.memory_need().map(|need| need.for_input(10) / MIB)
    };
    assert_eq!(learn([100, 200, 300, 400]), Some(1152));
    assert_eq!(learn([100, 400, 100, 100]), Some(464));
    assert_eq!(learn([2, 3, 4, 5]), None);
}

#[test]
fn memory_is_not_stretched_far_and_unmeasured_peaks_do_not_count() {
    let mut lesson = Lesson::default();
    (1..=3).for_each(|size| lesson.observe_memory(size * MIB, (18 + 2 * size) * MIB));
    assert_eq!(lesson.memory_need().map(|need| need.for_input(10 << 30)), Some(96 * MIB));
    let before = lesson;
    lesson.observe_memory(MIB, 0);
    assert_eq!(lesson, before);
}

#[test]
fn a_changed_step_keeps_its_lesson_until_it_has_run() {
    let of = |code: &[u8], seconds: Option<f64>| {
        let mut lesson = Lesson::default();
        lesson.signature = Some(Digest::of(code));
        seconds.into_iter().for_each(|seconds| lesson.observe_time(0, seconds, 1.0));
        lesson
    };
    let past = of(b"old", Some(10.0));
    let now = [of(b"new", None), of(b"new", Some(2.0)), of(b"old", Some(2.0))];
    assert_eq!(now.map(|it| it.after(&past).seconds(None)), [10.0, 2.0, 6.0].map(Some));
}

#[test]
fn levels_are_the_longest_paths_to_the_end() {
    let plan = plan(&[(Mode::Each, 0), (Mode::Each, 1), (Mode::Each, 1), (Mode::All, 2)]);
    let levels = |seconds: [f64; 4]| {
        let priorities = longest_path_first(&plan, &seconds.map(|it| (it, false)))?;
        Some(Vec::from_iter(priorities.iter().map(|priority| priority.level)))
    };
    assert_eq!(levels([1.0, 2.0, 3.0, 4.0]), Some(vec![7000, 6000, 3000, 4000]));
    assert_eq!(levels([0.001; 4]), None);
}

#[test]
fn counts_follow_inputs_splits_and_reuse() {
    let chain = plan(&[(Mode::Each, 0), (Mode::Each, 1), (Mode::All, 2)]);
    let tally = |executed, reused, queued| Tally { executed, reused, queued, ..Tally::default() };
    let none = Tally::default();
    let sure = |counts: [f64; 3]| counts.map(|count| (count, true));
    assert_eq!(to_start(&chain, &[none; 3], None), sure([100.0, 100.0, 1.0]));
    assert_eq!(to_start(&chain, &[none; 3], Some(5.0)), sure([100.0, 500.0, 1.0]));
    let split = [tally(10, 0, 90), tally(25, 0, 5), none];
    assert_eq!(to_start(&chain, &split, None), sure([90.0, 275.0, 1.0]));
    let resumed = [tally(0, 90, 10), tally(0, 90, 0), none];
    assert_eq!(to_start(&chain, &resumed, None), sure([10.0, 10.0, 1.0]));
}

#[test]
fn groups_are_a_guess_until_a_run_has_counted_them() {
    let (grouped, none) = (plan(&[(Mode::Each, 0), (Mode::Group, 1)]), [Tally::default(); 2]);
    assert_eq!(to_start(&grouped, &none, None)[1], (1.0, false));
    assert_eq!(to_start(&grouped, &none, Some(0.1))[1], (10.0, true));
}

#[test]
fn streams_overlap_and_collections_wait() {
    let load = |to_start, each| Load { to_start, each, slots: 4.0, ..Load::default() };
    let chain = plan(&[(Mode::Each, 0), (Mode::Each, 1), (Mode::All, 2)]);
    assert_eq!(time_left(&chain, &[load(100.0, 1.0), load(100.0, 3.0), load(1.0, 50.0)]), 150.0);
    assert_eq!(time_left(&chain, &[load(1.0, 1.0), load(1.0, 3.0), load(1.0, 50.0)]), 54.0);
    assert_eq!(time_left(&chain, &[load(5.0, 2.0), load(0.0, 3.0), load(0.0, 50.0)]), 4.0);
    let busy = Load { running: 4.0, running_seconds: 4.0, longest_running: 1.0, ..load(1.0, 2.0) };
    assert_eq!(time_left(&chain, &[busy, Load::default(), Load::default()]), 3.0);
}
