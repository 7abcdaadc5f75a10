//! What steps are taken to depend on, beforehand and as they run.

use crate::harness::*;
use levada_model::plan::Mode;
use levada_model::{Fact, MetaSight, Sight, StepId};
use serde_json::json;

fn names(facts: &[Fact]) -> Vec<&str> {
    facts.iter().map(|fact| fact.name.as_str()).collect()
}

#[test]
fn a_step_depends_only_on_what_it_takes_and_reaches() {
    let identity = |code: &str, other_param: i32| {
        let project = Project::new(code);
        let mut step = project.python("f", &[("x", Mode::Each), ("after", Mode::Each)]);
        step.params = [("p".into(), json!(1)), ("other".into(), json!(other_param))].into();
        project.identity(step)
    };
    let first = identity("def f(x, p): return g(x)\ndef g(x): return 1\ndef h(): return 1", 1);
    assert_eq!(first, identity("# note\ndef f(x, p):\n  return g(x)\ndef g(x): return 1", 2));
    assert_ne!(first, identity("def f(x, p): return g(x)\ndef g(x): return 2", 1));
    let ingredients = Vec::from_iter(first.ingredients.keys());
    assert_eq!(ingredients[..3], ["code filters.py", "code filters.py:f", "code filters.py:g"]);
    assert_eq!(ingredients[3..], ["inputs", "param p", "python", "signature"]);
    assert_eq!(
        first.bindings,
        [Sight { content: true, key: false, meta: false }, Sight::default()]
    );
    assert!(!first.sees_key && first.sees_meta == MetaSight::Nothing);
}

#[test]
fn code_runs_as_it_was_analysed() {
    let project = Project::new("def f(x):\n    import helper\n    return [helper.N, __file__]");
    project.write("helper.py", "N = 1");
    let mut bench = project.bench(vec![project.each("f")]);
    project.write("filters.py", "broken(");
    std::fs::remove_file(project.dir().join("helper.py")).unwrap();
    let (attempts, facts) = bench.observe(0, calls(".json", [0]));
    assert_eq!(
        project.texts(&attempts),
        [json!([1, project.dir().join("filters.py")]).to_string()]
    );
    assert_eq!(facts, []);
}

#[test]
fn a_cached_loader_counts_for_all_its_users() {
    let project = Project::new(
        "import functools, os, pathlib
LIMIT = (pathlib.Path(__file__).parent / 'limit.txt').read_text()
@functools.lru_cache
def table(): return open('data/table.csv').read()
def first(x): return table()
def second(x): return table() + LIMIT
def third(x):
    open('scratch', 'w').close()
    open('scratch').close()
    try: open('settings.ini')
    except OSError: return os.listdir('data')",
    );
    project.write("data/table.csv", "1");
    project.write("limit.txt", "2");
    let mut bench =
        project.bench(["first", "second", "third"].map(|name| project.each(name)).into());
    let facts = [0, 1, 2].map(|step| bench.observe(step, calls(".json", [0])).1);
    assert_eq!(names(&facts[0]), ["file data/table.csv"]);
    assert_eq!(names(&facts[1]), ["file data/table.csv", "file limit.txt"]);
    assert_eq!(names(&facts[2]), ["file settings.ini", "folder data"]);
    assert_eq!(bench.observe(0, calls(".json", [0])).1, facts[0]);
    let holding =
        || facts.concat().iter().filter(|fact| bench.worker.holds(StepId(0), fact)).count();
    assert_eq!(holding(), 5);
    project.write("data/table.csv", "changed");
    assert_eq!(holding(), 3);
    project.write("settings.ini", "");
    project.write("data/more.csv", "");
    assert_eq!(holding(), 1);
}

#[test]
fn modules_that_are_imported_by_a_computed_name_are_observed() {
    let project = Project::new("import importlib\ndef f(x): return importlib.import_module(x).N");
    project.write("plugin.py", "N = 1");
    project.write("other.py", "N = 2\ndef g(x): pass");
    let mut bench = project.bench(vec![project.each("f"), project.each("other.py:g")]);
    assert_eq!(bench.observe(1, calls(".txt", [""])).1, []);
    let (_, facts) = bench.observe(0, calls(".txt", ["plugin", "other", "not_installed"]));
    assert_eq!(names(&facts)[..3], ["file other.py", "file plugin.py", "package not_installed"]);
    assert!(names(&facts).contains(&"path not_installed.py"));
    assert!(facts.iter().all(|fact| bench.worker.holds(StepId(0), fact)));
    assert!(!project.dir().join("__pycache__").exists());
}

#[test]
fn decorated_and_inherited_entries_are_imported_to_find_their_arguments() {
    let project = Project::new(
        "import functools
def twice(function):
    @functools.wraps(function)
    def wrapper(*args, **named): return 2 * function(*args, **named)
    return wrapper
@twice
def f(x: int, by=1): return x * by
g = functools.partial(f, by=10)
class Base:
    def __call__(self, x: int): return x + 1
class Child(Base): pass",
    );
    let mut bench = project.bench(["f", "g", "Child"].map(|name| project.each(name)).into());
    assert_eq!(project.texts(&bench.run(0, calls(".txt", [3]))), ["6"]);
    assert_eq!(project.texts(&bench.run(1, calls(".txt", [3]))), ["60"]);
    let instance = levada_model::Activation { feed: calls(".txt", [3]), ..Default::default() };
    assert_eq!(project.texts(&bench.run(2, vec![instance])), ["4"]);
}

/// Writes a wheel, so that no index is needed.
const MAKE_WHEEL: &str = "import sys, zipfile
info = 'greet-1.5.dist-info/'
with zipfile.ZipFile(sys.argv[1], 'w') as wheel:
    wheel.writestr('greet.py', 'WORD = \"hello\"\\ndef main(): print(WORD)')
    wheel.writestr(info + 'METADATA', 'Metadata-Version: 2.1\\nName: greet\\nVersion: 1.5\\n')
    wheel.writestr(info + 'WHEEL', 'Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n')
    wheel.writestr(info + 'entry_points.txt', '[console_scripts]\\ngreet = greet:main\\n')
    wheel.writestr(info + 'RECORD', '')";

#[test]
fn a_pip_environment_is_built_once_and_survives_a_move() {
    let code = "import greet, subprocess
def f(x): return greet.WORD + subprocess.check_output('greet', text=True)";
    let (project, moved) = (Project::new(code), Project::new(code));
    let wheel = "greet-1.5-py3-none-any.whl";
    let mut python = std::process::Command::new("python3");
    assert!(
        python.args(["-c", MAKE_WHEEL]).arg(project.dir().join(wheel)).status().unwrap().success()
    );
    let step = |project: &Project, requirement: &str| {
        let mut step = project.each("f");
        step.settings.pip = vec!["--no-index".into(), requirement.into()];
        step
    };
    project.prepare(vec![step(&project, wheel)], true).map(drop).unwrap();
    assert!(!project.dir().join(".levada/cache").exists());
    let identity = project.identity(step(&project, wheel));
    assert!(identity.ingredients.contains_key("package greet"));
    let refusal = project.refusal(step(&project, "not-there"));
    assert!(refusal.contains("No matching distribution found for not-there"), "{refusal}");

    for name in [wheel, ".levada/cache"] {
        std::fs::rename(project.dir().join(name), moved.dir().join(name)).unwrap();
    }
    let mut bench = moved.prepare(vec![step(&moved, wheel)], true).unwrap();
    assert_eq!(bench.worker.identities()[0], identity);
    assert_eq!(moved.texts(&bench.run(0, calls(".json", [0]))), ["hellohello\n"]);
}
