use crate::project::*;
use levada_model::record::Cause;
use levada_model::{Activation, Key, StepId, TaskId};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::time::Duration;

fn eventually<T>(mut look: impl FnMut() -> Option<T>) -> T {
    let mut looks = (0..3000).map(|_| {
        look().or_else(|| {
            std::thread::sleep(Duration::from_millis(10));
            None
        })
    });
    looks.find_map(|found| found).expect("it never happened")
}

fn await_end(pid: &str) {
    let state = || std::fs::read_to_string(format!("/proc/{}/stat", pid.trim()));
    eventually(|| state().map_or(true, |stat| stat.contains(") Z ")).then_some(()));
}

fn await_line(path: &Path) -> String {
    eventually(|| std::fs::read_to_string(path).ok().filter(|text| text.ends_with('\n')))
}

#[test]
fn what_a_command_leaves_running_is_killed() {
    for text in ["sleep 100 & echo $!", "set -m; { sleep 100; :; } & echo $!"] {
        let project = Project::new(text);
        for attempt in project.attempts(vec![activation(&[]); 3]) {
            await_end(&project.text(&attempt.result.unwrap()[0].content));
        }
    }
}

#[test]
fn a_timeout_kills_the_group_and_names_the_limit() {
    let mut project = Project::new("sleep 100 & echo $! >&2; wait");
    project.step().settings.timeout = Some(Duration::from_millis(700));
    for attempt in project.attempts(vec![activation(&[]); 2]) {
        await_end(&project.log(&attempt));
        let failure = attempt.result.unwrap_err();
        assert!(failure.cause == Cause::Timeout && failure.message.contains("700ms"));
    }
}

#[test]
fn a_running_task_has_a_live_log_and_can_be_cancelled() {
    let project = Project::new("test $key = k || { sleep 100 & echo $! >&2; wait; }");
    let (mut worker, reports) = project.worker();
    let mut activations = vec![activation(&[]); 3];
    activations[1].key = Key::new("slow");
    worker.start(task(activations));
    let live = project.dir.path().join(".live");
    let live = levada_worker::live_log_path(&live, StepId(0), &Key::new("slow"));
    let pid = await_line(&live);
    worker.cancel(0, TaskId(1));
    assert_eq!(reports.recv().unwrap().unwrap().attempts.len(), 1);
    await_end(&pid);
    assert!(!live.exists());
}

const ENDLESS: [&str; 2] = [
    "n=$(seq 9999); for a in $n; do for b in $n; do for c in $n; do :; done; done; done",
    "v=$(sh -c 'sleep 1000 &')",
];

#[test]
fn a_timeout_ends_a_loop_of_builtins_and_an_output_that_stays_open() {
    for text in ENDLESS {
        let mut project = Project::new(text);
        project.step().settings.timeout = Some(Duration::from_millis(100));
        assert_eq!(project.failure(&[]).cause, Cause::Timeout, "{text}");
    }
}

#[test]
fn a_cancellation_ends_a_loop_of_builtins_and_an_output_that_stays_open() {
    for text in ENDLESS {
        let project = Project::new(&format!("echo began >&2; {text}"));
        let (mut worker, reports) = project.worker();
        worker.start(task(vec![activation(&[])]));
        let live = project.dir.path().join(".live");
        await_line(&levada_worker::live_log_path(&live, StepId(0), &Key::new("k")));
        worker.cancel(0, TaskId(1));
        assert!(reports.recv().unwrap().unwrap().attempts.is_empty(), "{text}");
    }
}

#[test]
fn a_loop_leaves_no_trail_of_ended_processes() {
    let first_and_second = "a=$(sh -c 'echo $$'); b=$(sh -c 'echo $$')";
    let text = format!("{first_and_second}; for i in 1 2; do /bin/true; done; ls -d /proc/$b");
    let project = Project::new(&format!("{text} 2> /dev/null || echo gone"));
    assert_eq!(project.stdout(&[]), "gone\n");
}

#[test]
fn a_spent_budget_leaves_the_rest() {
    let project = Project::new("true");
    let (mut worker, reports) = project.worker();
    worker.start(levada_model::Task { budget: Duration::ZERO, ..task(vec![activation(&[]); 3]) });
    assert_eq!(reports.recv().unwrap().unwrap().attempts.len(), 1);
}

#[test]
fn peak_memory_is_the_commands_own() {
    let ballast = std::hint::black_box(vec![1u8; 64 << 20]);
    assert!(Project::new("sleep 0.05").attempt(&[]).peak_memory < ballast.len() as u64 / 2);
    let hungry = Project::new("dd if=/dev/zero of=/dev/null bs=200M count=1");
    assert!(hungry.attempt(&[]).peak_memory >= 190 << 20);
}

/// The test runs itself again, as the worker that is killed.
#[test]
fn no_step_outlives_a_killed_worker() {
    const PID_FILE: &str = "LEVADA_TEST_PID_FILE";
    if std::env::var_os(PID_FILE).is_some() {
        let text = format!("[ $key = k ] || {{ sleep 100 & echo $! $$ > \"${PID_FILE}\"; wait; }}");
        let last = Activation { key: Key::new("last"), ..activation(&[]) };
        Project::new(&text).attempts(vec![activation(&[]), last]);
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let pid_file = folder.path().join("pid");
    let mut worker = std::process::Command::new(std::env::current_exe().unwrap());
    worker.arg("no_step_outlives").env(PID_FILE, &pid_file).env("TMPDIR", folder.path());
    let mut worker = worker.stdout(std::process::Stdio::null()).process_group(0).spawn().unwrap();
    let pid = await_line(&pid_file);
    let kill = format!("kill -s KILL -- -{}", worker.id());
    std::process::Command::new("sh").args(["-c", &kill]).status().unwrap();
    worker.wait().unwrap();
    pid.split_whitespace().for_each(await_end);
}
