//! Carrying times over from another machine.
#![allow(clippy::unwrap_used)]

use levada_forecast::prediction::{Models, Subject};
use levada_journal::{Group, Journal, Location, Progress};
use levada_model::plan::Step;
use levada_model::record::{Attempt, Batch, Record};
use levada_model::{Digest, Fingerprint, Identity, Key, Plan};

fn workflow(name: &str, steps: &[&str]) -> (Plan, Vec<Identity>) {
    let step = |name: &&str| Step { name: (*name).into(), ..Step::default() };
    let identity = |step: &&str| Identity {
        ingredients: [(format!("{name} {step}"), Digest::default())].into(),
        ..Identity::default()
    };
    let plan =
        Plan { name: name.into(), steps: steps.iter().map(step).collect(), ..Plan::default() };
    (plan, steps.iter().map(identity).collect())
}

/// Each step has nine activations, of so many seconds.
fn run(journal: &mut Journal, workflow: &(Plan, Vec<Identity>), machine: &str, seconds: &[u64]) {
    let (run, mut group) = (journal.next_run().unwrap(), Group::default());
    let progress = Progress::new(Vec::new(), Vec::new());
    journal.begin_run(run, 1, "levada.yaml", &workflow.0, &workflow.1, &progress).unwrap();
    for ((identity, seconds), number) in workflow.1.iter().zip(seconds).zip(0..) {
        let (nanos, result) = (seconds * 1_000_000_000, Ok(Default::default()));
        let attempt = Attempt { started: 1, nanos, peak_memory: 0, log: None, result };
        let record = Record { fingerprint: Fingerprint([0; 16]), input_size: 100, attempt };
        let (signature, records) = (identity.signature(), vec![(Key::default(), record); 9]);
        let machine = machine.into();
        group.add_batch(&Batch { number, signature, observed: vec![], machine, records }).unwrap();
    }
    journal.commit(run, &group, &progress).unwrap();
}

#[test]
fn other_workflows_tell_how_a_machine_compares_and_like_names_tell_most() {
    let folder = tempfile::tempdir().unwrap();
    let journal = &mut Journal::open_to_write(&Location::File(folder.path().join("j"))).unwrap();
    let wanted = workflow("wanted", &["bwa_mem", "count"]);
    let seconds = |journal: &Journal| {
        let models = Models::fit(Some(journal), &wanted.0, Subject::Workflow(&wanted.1)).unwrap();
        Vec::from_iter(models.steps.iter().flatten().map(|it| it.seconds.at(100.0).round()))
    };
    run(journal, &wanted, "node", &[100, 100]);
    assert_eq!(seconds(journal), [100.0, 100.0]);

    let other = workflow("other", &["trim", "sort", "bwa"]);
    run(journal, &other, "node", &[10, 10, 10]);
    run(journal, &other, "", &[20, 20, 40]);
    // Nine observations of `bwa` give it nine tenths of the say: 200 × 2^0.9.
    assert_eq!(seconds(journal), [373.0, 200.0]);
}
