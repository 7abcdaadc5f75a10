//! `filter:` programs: one made with the crate, one from the documentation, and some that are none.

use crate::harness::*;
use levada_model::plan::{Action, Mode, Step};
use levada_model::{Activation, StepId};
use serde_json::json;

fn program(project: &Project, command: &[&str], mode: Mode) -> Step {
    let command = command.iter().map(|word| word.to_string()).collect();
    project.step("step", Action::Filter { command }, &[("x", mode)])
}

/// `cargo test --workspace` builds the example.
fn with_records() -> Option<Project> {
    let built = std::env::current_exe().unwrap().parent().unwrap().join("../examples/records");
    has("`cargo build --example records`", built.exists()).then(|| {
        let project = Project::new("");
        std::os::unix::fs::symlink(built, project.dir().join("records")).unwrap();
        project
    })
}

#[test]
fn rust_filters_chain_gather_and_keep_state() {
    let Some(project) = with_records() else { return };
    let step = |name, mode| program(&project, &["./records", name], mode);
    let mut steps =
        Vec::from(["parse", "shout", "measure", "running-total"].map(|n| step(n, Mode::Each)));
    steps.push(step("total", Mode::All));
    let mut bench = project.bench(steps);
    std::fs::remove_file(project.dir().join("records")).unwrap();
    let lines = [r#"{"id": 1, "text": "tee"}"#, "junk", r#"{"id": 10, "text": "e"}"#];
    let mut attempts = bench.run(0, calls(".txt", lines));
    assert!(failure(&attempts.remove(1)).message.contains("expected value"));
    for step in [1, 2] {
        attempts = bench.run(step, calls_after(&attempts));
    }
    let numbers = calls_after(&attempts);
    let instance = bench.run(3, vec![Activation { feed: numbers, ..Activation::default() }]);
    assert_eq!(project.texts(&instance), ["3|14|14"]);
    assert_eq!(outputs(&instance[0])[2].port, "last");
    let all = call("", [collection(&calls(".json", 0..40_000))]);
    assert_eq!(project.texts(&bench.run(4, vec![all])), ["799980000"]);
}

/// Only a debug build panics on overflow.
#[cfg(debug_assertions)]
#[test]
fn a_panic_fails_its_document_alone_and_prints_to_its_log() {
    let Some(project) = with_records() else { return };
    let mut bench = project.bench(vec![program(&project, &["./records", "measure"], Mode::Each)]);
    let records = [1, i64::MAX, 2].map(|id| json!({"id": id, "text": "E"}));
    let attempts = bench.run(0, calls(".json", records));
    assert_eq!(project.texts(&attempts), ["2", "!panicked: attempt to add with overflow", "3"]);
    let printed = project.logs(&attempts).into_iter().map(|log| log.contains("panicked at"));
    assert_eq!(Vec::from_iter(printed), [false, true, false]);
}

#[test]
fn a_rust_filter_says_what_it_takes() {
    let Some(project) = with_records() else { return };
    let mut step = program(&project, &["./records", "words"], Mode::Each);
    assert!(project.refusal(step.clone()).contains("takes the param `shortest`"));
    step.params = [("shortest".into(), json!(2)), ("other".into(), json!(0))].into();
    let mut bench = project.bench(vec![step]);
    let identity = &bench.worker.identities()[0];
    let ingredients = Vec::from_iter(identity.ingredients.keys());
    assert_eq!(ingredients, ["command", "inputs", "param shortest", "program ./records"]);
    assert!(identity.sees_key);
    let long = "w".repeat(2 << 20);
    let attempts = bench.run(0, calls(".json", [json!({"id": 1, "text": format!("a to {long}")})]));
    assert_eq!(project.texts(&attempts), [format!("to|{long}")]);
    assert_eq!(outputs(&attempts[0])[1].own_meta.get("record"), Some(&json!("1")));

    let folder = tempfile::tempdir().unwrap();
    let script = bench.worker.stage_by_hand(StepId(0), &calls(".json", ["junk"])[0], folder.path());
    drop(bench);
    let by_hand = std::process::Command::new("sh").arg(script.unwrap()).output().unwrap();
    assert!(String::from_utf8_lossy(&by_hand.stderr).contains("expected value"), "{by_hand:?}");
}

#[test]
fn the_documented_filter_works() {
    let manual = include_str!("../../../../docs/filters.md");
    let code = manual.split("```python\n").nth(1).unwrap().split("```").next().unwrap();
    let project = Project::new(code);
    let step = program(&project, &["python3", "filters.py"], Mode::Each);
    let mut bench = project.bench(vec![step]);
    assert!(bench.worker.identities()[0].ingredients.contains_key("file filters.py"));
    assert_eq!(project.texts(&bench.run(0, calls(".txt", ["ab", "", "c"]))), ["AB", "", "C"]);
}

#[test]
fn a_program_that_is_no_filter_is_refused() {
    let project = Project::new("");
    for (script, reason) in [
        ("echo usage: tool; exit 2", "exit status 2"),
        ("echo hello >&4; sleep 1000", "a frame starts with \"hell\""),
        ("sleep 1000", "did not answer"),
    ] {
        let refusal = project.refusal(program(&project, &["sh", "-c", script], Mode::Each));
        assert!(refusal.contains("does not speak the filter protocol"), "{refusal}");
        assert!(refusal.contains(reason), "{refusal}");
    }
    assert!(
        project
            .refusal(program(&project, &["./absent"], Mode::Each))
            .contains("no program ./absent")
    );
    assert!(project.refusal(program(&project, &["./filters.py"], Mode::Each)).contains("chmod"));
}
