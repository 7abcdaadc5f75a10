//! Files in and out, and the private working directory.

use crate::harness::*;
use levada_model::{Content, Place};
use std::time::Duration;

fn source(path: std::path::PathBuf) -> Content {
    levada_store::hash_file(path, |_| None).unwrap()
}

#[test]
fn a_path_is_a_private_copy_that_hides_its_key() {
    let project = Project::new(
        "from pathlib import Path
def blind(x):
    x.write_text('spoilt')
    return x.name
def sighted(x: Path, key): return x.name",
    );
    let original = project.write("big.dat", vec![1; 2 << 20]);
    let input = || vec![call_on(stored("a", ".dat", source(original.clone())))];
    let mut bench = project.bench(vec![project.each("blind"), project.each("sighted")]);
    assert_eq!(project.texts(&bench.run(0, input())), ["x.dat"]);
    assert_eq!(project.texts(&bench.run(1, input())), ["a.dat"]);
    assert_eq!(std::fs::read(&original).unwrap(), vec![1; 2 << 20]);
    let sees_key = bench.worker.identities().iter().map(|identity| identity.bindings[0].key);
    assert_eq!(Vec::from_iter(sees_key), [false, true]);
}

#[test]
fn large_documents_are_mapped_and_written_as_files() {
    let project = Project::new(
        "def f(x: memoryview):
    assert x.readonly
    return bytes(x[1:])",
    );
    let original = project.write("big.dat", vec![1; 2 << 20]);
    let input = vec![call_on(stored("a", ".dat", source(original.clone())))];
    let mut bench = project.bench(vec![project.each("f")]);
    let first = bench.run(0, input.clone());
    let second = bench.run(0, calls_after(&first));
    assert_eq!(outputs(&second[0])[0].content.place, Place::Object);
    assert_eq!(project.bytes(&outputs(&second[0])[0].content), vec![1; (2 << 20) - 2]);

    project.write("big.dat", vec![2; 3 << 20]);
    bench.start(0, input, Duration::MAX);
    assert!(bench.report().unwrap_err().to_string().contains("changed while it was in use"));
}

#[test]
fn writes_stay_private_and_reads_see_the_project() {
    let project = Project::new(
        "import os, shutil
from pathlib import Path
def f(x):
    before = open('out.txt').read() + open('data/kept.txt').read()
    with open('out.txt', 'a') as file: file.write('+')
    Path('data/new.txt').write_text('new')
    os.remove('data/kept.txt')
    shutil.rmtree('data/inner')
    yield before
    yield Path('out.txt')
    yield Path('data')
    yield Path(__file__).parent / 'table.csv.gz'",
    );
    let originals = ["out.txt", "data/kept.txt", "data/inner/deep.txt", "table.csv.gz"];
    originals.iter().for_each(|name| drop(project.write(name, "o")));
    for attempt in project.bench(vec![project.each("f")]).run(0, calls(".json", 0..2)) {
        let [before, appended, folder, table] = outputs(&attempt) else { panic!("{attempt:?}") };
        assert_eq!([before, appended, table].map(|o| project.text(&o.content)), ["oo", "o+", "o"]);
        assert_eq!(table.extension, ".csv.gz");
        assert!(
            matches!(&folder.content.place, Place::Tree(t) if t.len() == 1 && t[0].path == "new.txt")
        );
    }
    assert!(originals.iter().all(|name| std::fs::read(project.dir().join(name)).unwrap() == b"o"));
    assert!(!project.dir().join("data/new.txt").exists());
    assert!(!project.dir().join("__pycache__").exists());
}

#[test]
fn a_directory_passes_from_step_to_step() {
    let project = Project::new(
        "from pathlib import Path
def make(x):
    Path('made/inner').mkdir(parents=True)
    Path('made/inner/a').write_text(x)
    Path('made/link').symlink_to('inner/a')
    return Path('made')
def read(x): return (x / 'link').read_text()",
    );
    let mut bench = project.bench(vec![project.each("make"), project.each("read")]);
    let made = bench.run(0, calls(".txt", ["a", "b"]));
    assert_eq!(project.texts(&bench.run(1, calls_after(&made))), ["a", "b"]);
}

#[test]
fn modules_of_the_same_name_do_not_meet() {
    let project = Project::new("");
    for name in ["a", "b"] {
        project.write(&format!("{name}/filters.py"), "import helper\ndef f(x): return helper.NAME");
        project.write(&format!("{name}/helper.py"), format!("NAME = '{name}'"));
    }
    project.write("select.py", "import subprocess\ndef f(x): return 'select'");
    project.write("pkg/__init__.py", "NAME = 'pkg'");
    project.write("pkg/steps.py", "from . import NAME\ndef f(x): return NAME");
    let entries = ["a/filters.py:f", "b/filters.py:f", "select.py:f", "pkg/steps.py:f"];
    let mut bench = project.bench(entries.map(|entry| project.each(entry)).into());
    for (step, name) in (0..).zip(["a", "b", "select", "pkg"]) {
        assert_eq!(project.texts(&bench.run(step, calls(".json", [0]))), [name]);
    }
}
