//! WfFormat traces. One that is accepted becomes a run that accounts for each of its tasks.

use levada_exchange::import::{PastRun, read};
use levada_model::record::RunId;

pub fn check(bytes: &[u8]) -> bool {
    let Ok(trace) = read(bytes) else { return false };
    let tasks = trace.tasks.len() as u64;
    let Ok(past) = PastRun::new(trace) else { return false };
    let (plan, tallies) = (&past.run.plan, &past.run.progress.tallies);
    assert_eq!(tallies.iter().map(|tally| tally.executed + tally.failed).sum::<u64>(), tasks);
    for stream in plan.stream_ids() {
        assert_eq!(plan.stream_named(&plan[stream].name), Some(stream));
        assert!(!plan[stream].name.contains(char::is_control));
    }
    assert!(past.contents(RunId(1)).is_ok_and(|group| !group.is_empty()));
    true
}

pub fn seeds() -> Vec<Vec<u8>> {
    crate::texts(&[concat!(
        r#"{"name":"w","schemaVersion":"1.5","workflow":{"specification":{"tasks":["#,
        r#"{"name":"p","id":"a","children":["b"],"inputFiles":["x"],"outputFiles":["y"]},"#,
        r#"{"name":"q","id":"b","inputFiles":["y"]},{"name":"p","id":"c","parents":["b"]}],"#,
        r#""files":[{"id":"x","sizeInBytes":10}]},"execution":{"makespanInSeconds":9.5,"#,
        r#""executedAt":"03-23-21T06:04:36Z","machines":[{"nodeName":"m"}],"tasks":["#,
        r#"{"id":"a","runtimeInSeconds":1e3,"coreCount":2,"machines":["m"]},"#,
        r#"{"id":"c","executedAt":"2021-03-23T06:05:00Z","levadaError":"exit status 3"}]}}}"#,
    )])
}
