use crate::samples::open;
use levada_journal::{HistoryIsFull, Journal, Location, MOST_ELEMENTS};
use levada_model::StepId;
use levada_model::history::{Observation, Ring, Unit};
use levada_model::record::RunId;

on_both!(
    a_path_selects_its_own_branch,
    a_watcher_misses_no_final_change,
    a_late_analysis_is_ignored,
    steering_and_monitoring_are_remembered,
);

fn append(journal: &Journal, paths: &[&str]) -> anyhow::Result<i64> {
    let changed = journal.change_elements(paths, |_, ring| {
        let mut ring = ring.unwrap_or(Ring::new(Unit::Number, 4));
        ring.push(Observation { time: 0, value: 1.0, censored: false });
        ring
    })?;
    Ok(changed[0].changed)
}

fn paths(journal: &Journal, under: &str, ending: &str) -> Vec<String> {
    journal.elements(under, ending, 0).unwrap().into_iter().map(|it| it.path).collect()
}

fn a_path_selects_its_own_branch(location: &Location) {
    let journal = open(location);
    append(&journal, &["é_/x", "é_-b/x", "éa/x", "é_", "É_/y"]).unwrap();
    assert_eq!(paths(&journal, "é_", ""), ["é_", "é_/x"]);
    assert_eq!(paths(&journal, "", "/x"), ["é_/x", "é_-b/x", "éa/x"]);
    assert_eq!(journal.forget_elements("é_").unwrap(), 2);
    assert_eq!(paths(&journal, "", "").len(), 3);
}

fn a_watcher_misses_no_final_change(location: &Location) {
    let (watcher, mut seen, mut counts) = (open(location), 0, [0; 3]);
    std::thread::scope(|scope| {
        let write = |own| {
            let journal = open(location);
            (0..20).for_each(|_| _ = append(&journal, &["0", own]).unwrap());
        };
        let writers = ["1", "2"].map(|own| scope.spawn(move || write(own)));
        let mut is_over = false;
        while !is_over {
            is_over = writers.iter().all(|writer| writer.is_finished());
            for element in watcher.elements("", "", seen).unwrap() {
                counts[element.path.parse::<usize>().unwrap()] = element.ring.count();
                seen = seen.max(element.changed);
            }
        }
    });
    assert_eq!(counts, [40, 20, 20]);
}

fn a_late_analysis_is_ignored(location: &Location) {
    let journal = open(location);
    let [first, second] = [(); 2].map(|()| append(&journal, &["a"]).unwrap());
    journal.store_analyses(&[("a", second, "2".into()), ("a", first, "1".into())]).unwrap();
    let stored = journal.elements("a", "", 0).unwrap().remove(0);
    assert_eq!((&*stored.analysis, stored.analysed), ("2", second));
}

fn steering_and_monitoring_are_remembered(location: &Location) {
    let journal = open(location);
    for (run, name, value) in [(1, "a", 1), (1, "a", 2), (1, "b", 3), (2, "a", 4)] {
        journal.steer(RunId(run), StepId(7), name, &value).unwrap();
    }
    assert_eq!(journal.steering::<u8>(RunId(1), "a").unwrap(), [(StepId(7), 2)].into());
    let turns = [Some(RunId(1)), Some(RunId(2)), None, Some(RunId(3))];
    let found = turns.map(|run| journal.replace_monitored_run(run).unwrap());
    assert_eq!(found, [false, true, true, false]);
}

#[test]
fn only_the_stalest_of_machines_and_steps_make_room() {
    let folder = tempfile::tempdir().unwrap();
    let journal = open(&Location::File(folder.path().join("journal.db")));
    let own = Vec::from_iter((2..MOST_ELEMENTS).map(|number| format!("own/{number}")));
    append(&journal, &Vec::from_iter(own.iter().map(String::as_str))).unwrap();
    for path in ["machines/a", "machines/b", "machines/a", "machines/c"] {
        append(&journal, &[path]).unwrap();
    }
    assert_eq!(paths(&journal, "machines", ""), ["machines/a", "machines/c"]);
    assert!(append(&journal, &["x", "y", "z"]).unwrap_err().is::<HistoryIsFull>());
    assert_eq!(paths(&journal, "", "").len(), MOST_ELEMENTS);
}
