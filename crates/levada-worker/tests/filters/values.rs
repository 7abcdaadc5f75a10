//! What functions are given, and what becomes of what they return.

use crate::harness::*;
use levada_model::plan::Mode;
use levada_model::{Activation, Arg, Meta};
use serde_json::json;
use std::time::Duration;

#[test]
fn annotations_and_extensions_pick_the_decoding() {
    let cases = [
        ("", ".json", "[1]", "[1]"),
        ("", ".txt", "é", "'é'"),
        ("", "", "a", "b'a'"),
        (": 'Unknown'", ".JSON", " 1.5\n", "1.5"),
        (": bytes", ".txt", "a", "b'a'"),
        (": str", ".json", "[1]", "'[1]'"),
        (": int", ".txt", " 7\n", "7"),
        (": 'float | None'", ".json", "7", "7.0"),
        (": bool", ".txt", "true", "True"),
        (": dict", ".txt", "{\"a\": null}", "{'a': None}"),
    ];
    let define =
        |(at, case): (usize, &(&str, _, _, _))| format!("def f{at}(x{}): return repr(x)\n", case.0);
    let project = Project::new(&String::from_iter(cases.iter().enumerate().map(define)));
    let mut bench =
        project.bench((0..cases.len()).map(|at| project.each(&format!("f{at}"))).collect());
    for (step, (_, extension, text, seen)) in (0..).zip(cases) {
        assert_eq!(project.texts(&bench.run(step, calls(extension, [text]))), [seen]);
    }
}

#[test]
fn values_are_encoded_by_their_types() {
    let project = Project::new(
        "VALUES = ['é', 1, b'b', None, True, 2.5, {'a': (1, 'é')}, [], 'again', 10 ** 30, {1}, float('nan')]
def pick(x): return VALUES[x]",
    );
    let attempts = project.bench(vec![project.each("pick")]).run(0, calls(".json", 0..12));
    let texts = project.texts(&attempts);
    let big = format!("1{}", "0".repeat(30));
    assert_eq!(
        texts[..10],
        ["é", "1", "b", "", "true", "2.5", "{\"a\":[1,\"é\"]}", "[]", "again", &big]
    );
    let extensions = attempts[..9].iter().flat_map(outputs).map(|output| output.extension.as_str());
    assert_eq!(
        Vec::from_iter(extensions),
        [".txt", ".json", "", ".json", ".json", ".json", ".json", ".txt"]
    );
    assert!(texts[10].contains("cannot store a set"), "{}", texts[10]);
    assert!(texts[11].contains("JSON has no NaN"), "{}", texts[11]);
}

#[test]
fn arguments_are_matched_by_name() {
    let project = Project::new(
        "import levada
def f(meta, seen, unused=5, *, y, x: levada.Document, key):
    seen.append(key)
    return [meta, seen, unused, y, x.key, x.text, x.path.read_text(), x.extension]
def everything(**given): return sorted(given)",
    );
    let inputs = [("x", Mode::Each), ("y", Mode::Each)];
    let mut steps = vec![project.python("f", &inputs), project.python("everything", &inputs)];
    steps.iter_mut().for_each(|step| step.params = [("seen".into(), json!([]))].into());
    let one = |key: &str| Activation {
        meta: Meta::from_iter([("m".into(), json!(1))]),
        ..call(key, [Arg::Document(document("d", ".csv", "t")), Arg::Missing])
    };
    let mut bench = project.bench(steps);
    let texts = project.texts(&bench.run(0, vec![one("a"), one("b")]));
    assert_eq!(texts[1], r#"[{"m":1},["b"],5,null,"d","t","t",".csv"]"#);
    assert_eq!(project.texts(&bench.run(1, vec![one("a")])), [r#"["key","meta","seen","x","y"]"#]);
}

#[test]
fn a_value_is_the_same_from_the_previous_step_as_from_the_store() {
    let project = Project::new(
        "import enum
class Colour(enum.IntEnum): RED = 1
shared = {}
def make(x):
    shared.clear()
    shared.update([{'n': x}, {'n': (x,)}, {x: 1}, {'n': Colour.RED}][x // 10])
    return shared
def show(x):
    text = repr(x)
    x.clear()
    return text",
    );
    let steps = || vec![project.each("make"), project.each("show")];
    let (mut near, mut far) = (project.bench(steps()), project.bench(steps()));
    for start in [0, 10, 20, 30] {
        let made = calls_after(&near.run(0, calls(".json", start..start + 6)));
        for part in [&made[..4], &made[4..], &made[..]] {
            let seen = project.texts(&near.run(1, part.to_vec()));
            assert_eq!(seen, project.texts(&far.run(1, part.to_vec())));
        }
    }
}

#[test]
fn generators_yield_many_outputs_in_bounded_frames() {
    let project = Project::new(
        "from levada import emit
def f(x):
    yield 'a'
    yield None
    yield emit(2, key='own', meta={'m': [1]})
    yield emit(b'c', to='side', ext='bin')
    for _ in range(x): yield 'z' * 900_000
    yield 'last'",
    );
    let attempts = project.bench(vec![project.each("f")]).run(0, calls(".json", [0, 100, 0]));
    let labels =
        outputs(&attempts[2]).iter().map(|o| format!("{}:{}{}", o.port, o.own_key, o.extension));
    assert_eq!(Vec::from_iter(labels), [":1.txt", ":own.json", "side:1.bin", ":3.txt"]);
    assert_eq!(outputs(&attempts[0])[1].own_meta.get("m"), Some(&json!([1])));
    assert_eq!(outputs(&attempts[1]).len(), 104);
    assert_eq!(project.text(&outputs(&attempts[1])[103].content), "last");
}

#[test]
fn collections_take_the_shape_of_their_annotation() {
    let project = Project::new(
        "from pathlib import Path
from typing import *
def lazy(x: Iterable[int]): return [len(x), sum(x), sum(x), x[-1], x[0], x[2:4]] if x else 'empty'
def once(x: Iterator[str]): return [next(x), len(list(x))]
def keyed(x: Dict[str, float]): return x
def paths(x: List[Path]): return [[p.name, p.read_text()] for p in x]",
    );
    let gather = |name| project.python(name, &[("x", Mode::All)]);
    let mut bench = project.bench(["lazy", "once", "keyed", "paths"].map(gather).into());
    let mut seen = |step, count| {
        let all = call("", [collection(&calls(".json", 0..count))]);
        project.texts(&bench.run(step, vec![all])).remove(0)
    };
    assert_eq!(seen(0, 50_000), "[50000,1249975000,1249975000,49999,0,[2,3]]");
    assert_eq!(seen(0, 0), "empty");
    assert_eq!(seen(1, 3), r#"["0",2]"#);
    assert_eq!(seen(2, 2), r#"{"1":0.0,"2":1.0}"#);
    assert_eq!(seen(3, 2), r#"[["1.json","0"],["2.json","1"]]"#);
}

#[test]
fn a_class_is_fed_one_instance_at_a_time() {
    let project = Project::new(
        "class Sum:
    def __init__(self, base: int): self.total = base
    def __call__(self, x: int):
        print('got', x)
        self.total += 6 // x
        return self.total if x > 1 else None
    def finish(self, key): return f'{key}={self.total}'",
    );
    let mut bench =
        project.bench(vec![project.python("Sum", &[("x", Mode::Each), ("base", Mode::With)])]);
    assert!(bench.worker.identities()[0].stateful);
    let instance = |key, numbers: &[i32]| Activation {
        feed: calls(".json", numbers),
        ..call(key, [Arg::Missing, Arg::Document(document("", ".json", "100"))])
    };
    let attempts = bench
        .run(0, vec![instance("a", &[2, 1, 3]), instance("b", &[1, 0, 1]), instance("c", &[])]);
    let texts = project.texts(&attempts);
    assert_eq!([&texts[0], &texts[2]], ["103|111|a=111", "c=100"]);
    assert_eq!(
        Vec::from_iter(outputs(&attempts[0]).iter().map(|o| o.call)),
        [Some(0), Some(2), None]
    );
    assert!(failure(&attempts[1]).message.starts_with("on `2`: Traceback"));
    assert_eq!(project.logs(&attempts), ["got 2\ngot 1\ngot 3\n", "got 1\ngot 0\n", ""]);
}

#[test]
fn a_task_stops_at_its_budget() {
    let project = Project::new("def f(x): return x");
    let mut bench = project.bench(vec![project.each("f")]);
    bench.start(0, calls(".json", 0..5), Duration::ZERO);
    let attempts = bench.report().unwrap().attempts;
    assert_eq!(project.texts(&attempts), ["0"]);
    assert!(attempts[0].nanos > 0 && attempts[0].peak_memory > 1 << 20);
}

#[test]
fn arrays_of_any_size_are_read_only() {
    if !has_numpy() {
        return;
    }
    let project = Project::new(
        "import numpy as np
from numpy.typing import NDArray
def make(x): return np.arange(x * 2, dtype='u4').reshape(2, x).T
def look(x: NDArray[np.uint32]):
    return {'shape': x.shape, 'last': x[-1:], 'max': x.max(initial=0), 'writable': x.flags.writeable}",
    );
    let mut bench = project.bench(vec![project.each("make"), project.each("look")]);
    let made = bench.run(0, calls(".json", [2, 0, 500_000]));
    assert_eq!(outputs(&made[2])[0].extension, ".npy");
    assert_eq!(
        project.texts(&bench.run(1, calls_after(&made))),
        [
            r#"{"shape":[2,2],"last":[[1,3]],"max":3,"writable":false}"#,
            r#"{"shape":[0,2],"last":[],"max":0,"writable":false}"#,
            r#"{"shape":[500000,2],"last":[[499999,999999]],"max":999999,"writable":false}"#,
        ]
    );
}
