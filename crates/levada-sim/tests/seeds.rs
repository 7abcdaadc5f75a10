use levada_sim::{Bug, simulate};
use std::collections::BTreeSet;
use std::ops::RangeInclusive;

/// Also checks that the seeds reach what they are meant to.
fn all_hold(seeds: RangeInclusive<u64>) {
    let mut seen = BTreeSet::new();
    for seed in seeds {
        let trace = simulate(seed, None, false).unwrap_or_else(|violation| panic!("{violation}"));
        seen.extend(trace.counts.into_keys());
    }
    let faults = ["crash", "tier lost", "interrupted", "collected", "lost", "echo", "part done"];
    let paths = ["start over", "rebuilt", "withdrawn", "blocked", "idle rerun"];
    let workers = ["worker dies", "worker cut off", "drain", "given back", "poisoned", "set aside"];
    let servers = ["coordinator dies", "hand over", "zombie", "fenced", "database away"];
    let recovery = ["files lost", "joined with files", "claim collected", "claim missed", "ahead"];
    for kind in [&faults[..], &paths, &workers, &servers, &recovery].concat() {
        assert!(seen.contains(kind), "no seed came to `{kind}`");
    }
}

#[test]
fn the_first_seeds_hold() {
    all_hold(1..=1000);
}

#[test]
fn the_next_seeds_hold() {
    all_hold(1001..=2000);
}

/// In these, two rounds of a loop give the same input to a step whose bytes differ each time.
#[test]
fn rounds_with_equal_inputs_keep_their_own_records() {
    for seed in [84_734, 88_553] {
        simulate(seed, None, false).unwrap_or_else(|violation| panic!("{violation}"));
    }
}

#[test]
fn a_seed_replays_exactly() {
    let traces = || (1..=50).map(|seed| simulate(seed, None, false).ok()).collect::<Vec<_>>();
    let first = traces();
    assert_eq!(first, traces());
    assert_eq!(first.iter().flatten().map(|trace| trace.hash).collect::<BTreeSet<_>>().len(), 50);
}

fn is_caught(bug: Bug, symptom: &str) {
    let mut violations = (1..=1000).filter_map(|seed| simulate(seed, Some(bug), false).err());
    let Some(caught) = violations.find(|violation| violation.message.contains(symptom)) else {
        panic!("no seed catches {bug:?}");
    };
    assert!(simulate(caught.seed, None, false).is_ok());
    let replay = format!("--seed {} --verbose --plant {}", caught.seed, bug.name());
    assert!(caught.to_string().ends_with(&replay));
}

#[test]
fn catches_recording_before_syncing() {
    is_caught(Bug::RecordBeforeSync, "journalled before its bytes");
}

#[test]
fn catches_not_starting_over() {
    is_caught(Bug::NoStartingOver, "over but not complete");
}

#[test]
fn catches_an_input_left_out_of_the_fingerprint() {
    is_caught(Bug::BlindFingerprint, "yields what the reference does not");
}

#[test]
fn catches_trusting_collected_bytes() {
    is_caught(Bug::TrustDropped, "whose bytes are gone");
}

#[test]
fn catches_forgetting_the_choice_of_first() {
    is_caught(Bug::ForgetChoices, "changed its choice");
}

#[test]
fn catches_taking_the_commits_of_a_zombie() {
    is_caught(Bug::NoFencing, "two records are journalled as");
}

#[test]
fn catches_recording_before_the_upload() {
    is_caught(Bug::RecordBeforeUpload, "journalled before its bytes");
}

#[test]
fn catches_keeping_quiet_about_lost_files() {
    is_caught(Bug::SilentLoss, "whose bytes are gone");
}

#[test]
fn catches_repeating_claimed_work() {
    is_caught(Bug::IgnoreClaims, "claims it");
}
