//! In a process of its own, since `stop_waiting` is for good.

#![allow(clippy::unwrap_used)]

#[allow(dead_code)]
#[path = "journal/postgresql.rs"]
mod postgresql;

use levada_journal::{Journal, stop_waiting};

#[test]
fn a_process_that_shuts_down_stops_waiting() {
    let Some(cluster) = postgresql::Cluster::new() else { return };
    let location = cluster.location();
    let journal = Journal::open_to_write(&location).unwrap();
    cluster.crash();
    let reader = std::thread::spawn(move || journal.runs().map(drop));
    let opener = std::thread::spawn(move || Journal::open_to_read(&location).map(drop));
    std::thread::sleep(std::time::Duration::from_millis(100));
    assert!(!reader.is_finished() && !opener.is_finished());
    stop_waiting();
    for waiter in [reader, opener] {
        let message = format!("{:#}", waiter.join().unwrap().unwrap_err());
        assert!(message.contains("stopped waiting") && !message.contains(postgresql::PASSWORD));
    }
}
