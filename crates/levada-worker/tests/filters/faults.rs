//! Exceptions, crashes, time-outs and prints each stay with their own document.

use crate::harness::*;
use levada_model::record::Cause;
use levada_model::{StepId, TaskId};
use std::process::Command;
use std::time::Duration;

#[test]
fn an_exception_fails_its_document_alone() {
    let project = Project::new(
        "def f(x: int):
    if x == 1: raise StopIteration
    if x == 2: raise SystemExit(3)
    return 6 // x",
    );
    let attempts =
        project.bench(vec![project.each("f")]).run(0, calls(".txt", ["0", "1", "2", "no", "3"]));
    let texts = project.texts(&attempts);
    assert_eq!([&texts[1], &texts[2], &texts[4]], ["!StopIteration", "!SystemExit: 3", "2"]);
    assert!(texts[3].contains("could not be decoded"), "{}", texts[3]);
    let traceback = &failure(&attempts[0]).message;
    assert_eq!(failure(&attempts[0]).cause, Cause::Raised);
    assert_eq!(traceback.matches("File ").count(), 1, "{traceback}");
    assert!(traceback.contains("filters.py\", line 4, in f\n    return 6 // x"), "{traceback}");
}

#[test]
fn a_failed_import_fails_each_document() {
    let project = Project::new("import no_such_module\ndef f(x): return x");
    let attempts = project.bench(vec![project.each("f")]).run(0, calls(".json", 0..2));
    assert_eq!(
        project.texts(&attempts),
        ["!ModuleNotFoundError: No module named 'no_such_module'"; 2]
    );
    assert_eq!(failure(&attempts[1]).message.matches("File ").count(), 1);
}

#[test]
fn the_document_that_ends_the_process_is_found() {
    let project = Project::new(
        "import os
def f(x):
    if x == 2:
        print('last words')
        os._exit(7)
    if x == 4: os.kill(os.getpid(), 9)
    return x",
    );
    let attempts = project.bench(vec![project.each("f")]).run(0, calls(".json", 0..7));
    let causes = attempts.iter().map(|attempt| attempt.result.as_ref().err().map(|f| f.cause));
    let (exit, signal) = (Some(Cause::Exit(7)), Some(Cause::Signal(9)));
    assert_eq!(Vec::from_iter(causes), [None, None, exit, None, signal, None, None]);
    assert_eq!(project.logs(&attempts), ["", "", "last words\n", "", "", "", ""]);
}

#[test]
fn a_time_out_fails_its_document_alone() {
    let project = Project::new("import time\ndef f(x):\n    time.sleep(x)\n    return x");
    let mut step = project.each("f");
    step.settings.timeout = Some(Duration::from_secs(1));
    let attempts = project.bench(vec![step]).run(0, calls(".json", [0, 1000, 0]));
    assert_eq!(failure(&attempts[1]).cause, Cause::Timeout);
    assert!(attempts[0].result.is_ok() && attempts[2].result.is_ok());
}

#[test]
fn a_cancelled_task_leaves_the_slot_usable() {
    let project = Project::new("import time\ndef f(x):\n    time.sleep(x)\n    return x");
    let mut bench = project.bench(vec![project.each("f")]);
    bench.run(0, calls(".json", [0]));
    bench.start(0, calls(".json", [1000]), Duration::MAX);
    bench.worker.cancel(0, TaskId(1));
    assert!(bench.report().unwrap().attempts.is_empty());
    assert_eq!(project.texts(&bench.run(0, calls(".json", [0]))), ["0"]);
}

#[test]
fn prints_of_every_kind_go_to_the_right_log() {
    let project = Project::new(
        "import ctypes, os, subprocess, sys
libc = ctypes.CDLL(None)
def f(x):
    if x == 'python': print('python', file=sys.stderr)
    if x == 'c': libc.printf(b'c')
    if x == 'child': subprocess.run('echo child', shell=True)
    if x == 'flood':
        for _ in range(30): os.write(1, b'.' * 1_000_000)",
    );
    let mut bench = project.bench(vec![project.each("f")]);
    for (kind, log) in [("python", "python\n"), ("c", "c"), ("child", "child\n")] {
        let attempts = bench.run(0, calls(".txt", ["", "", kind, "", kind, kind, ""]));
        assert_eq!(project.logs(&attempts), ["", "", log, "", log, log, ""]);
    }
    let logs = project.logs(&bench.run(0, calls(".txt", ["flood", "c"])));
    assert!(logs[0].len() < 1 << 20 && logs[0].contains("left out"));
    assert_eq!(logs[1], "c");
}

#[test]
fn secrets_are_kept_out_of_logs_and_tracebacks() {
    let project = Project::new(
        "import os
def f(x):
    print(os.environ['CARGO_MANIFEST_DIR'])
    raise ValueError(os.environ['CARGO_MANIFEST_DIR'])",
    );
    let mut steps = vec![project.each("f"), project.each("f")];
    steps[0].settings.secrets = vec!["CARGO_MANIFEST_DIR".into()];
    steps[1].settings.secrets = vec!["LEVADA_UNSET_SECRET".into()];
    let mut bench = project.bench(steps);
    let attempts = bench.run(0, calls(".json", [0]));
    assert_eq!(project.texts(&attempts), ["!ValueError: [secret]"]);
    assert_eq!(project.logs(&attempts), ["[secret]\n"]);
    assert!(project.texts(&bench.run(1, calls(".json", 0..2)))[1].contains("is not set"));
}

#[test]
fn mistakes_are_found_before_anything_runs() {
    let project = Project::new("\ndef mask(imag): pass");
    let refusal =
        project.refusal(project.python("mask", &[("image", levada_model::plan::Mode::Each)]));
    assert!(
        refusal.contains("filters.py:2") && refusal.contains("did you mean `image`?"),
        "{refusal}"
    );
    assert!(project.refusal(project.each("maks")).contains("did you mean `mask`?"));
    assert!(project.refusal(project.each("other.py:f")).contains("cannot read other.py"));
}

#[test]
fn an_activation_can_be_repeated_by_hand_after_the_run() {
    use levada_model::plan::Mode;
    let project = Project::new("def f(x, key):\n    print(key, list(x))\n    return 1 / len(x)");
    let bench = project.prepare(vec![project.python("f", &[("x", Mode::Group)])], true).unwrap();
    let stage = |count| {
        let folder = tempfile::tempdir().unwrap();
        let group = call("it's", [collection(&calls(".json", 0..count))]);
        (bench.worker.stage_by_hand(StepId(0), &group, folder.path()).unwrap(), folder)
    };
    let (good, bad) = (stage(2), stage(0));
    drop(bench);
    let [good, bad] =
        [&good.0, &bad.0].map(|script| Command::new("sh").arg(script).output().unwrap());
    assert!(good.status.success(), "{good:?}");
    assert_eq!(good.stdout, b"it's [0, 1]\n");
    assert_eq!(bad.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&bad.stderr).contains("ZeroDivisionError"));
}
