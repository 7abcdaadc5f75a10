use crate::{Project, pairs};
use expect_test::expect;
use levada_lang::Overrides;
use levada_model::plan::{Action, Collected, ColumnType, Source, TableFormat};
use levada_model::{Plan, StreamId};
use serde_json::json;
use std::time::Duration;

/// A line for each step: what it takes, what it yields, and its loop.
fn outline(plan: &Plan) -> String {
    let names = |streams: &[StreamId]| {
        streams.iter().map(|&id| plan[id].name.as_str()).collect::<Vec<_>>().join(",")
    };
    let mut text = String::new();
    for step in &plan.steps {
        text += &step.name;
        for binding in &step.bindings {
            text += &format!(" {:?}({}={}", binding.mode, binding.name, names(&binding.streams));
            text += &binding.feedback.map_or(")".into(), |id| format!(" then {})", plan[id].name));
        }
        text += &format!(" -> {}", names(&step.streams));
        if let Some(id) = step.in_loop {
            text += &format!(" until {}", plan[plan[id].closer].name);
        }
        if let Action::Workflow { exports } = &step.action {
            text += &format!(" from {}", names(&Vec::from_iter(exports.iter().map(|e| e.0))));
        }
        text += "\n";
    }
    text
}

#[test]
fn steps_are_sorted_and_streams_resolved() {
    let project = Project::new(
        r#"
inputs:
  samples: {rows: s.csv, key: [" Sample"], files: R1, types: {Depth: int}}
steps:
  late: {all: {xs: [split.a, py.extra]}, run: cat}
  split:
    each: {r: {in: samples.r1, as: "./{key}.fq"}}
    out: {a: "p-*.txt", b: {file: d/, optional: true}, c: {rows: t.csv}}
    run: x
  py: {group: {xs: split.b}, by: site, python: "f.py:g", ext: png}
  free: {filter: prog 'a b'}
outputs: {t.csv: split.c}
"#,
    );
    let plan = project.plan();
    expect![[r#"
        split Each(r=samples.r1) -> split.a,split.b,split.c
        py Group(xs=split.b) -> py,py.extra
        late All(xs=split.a,py.extra) -> late
        free -> free
    "#]]
    .assert_eq(&outline(&plan));
    let Source::Rows { path, sheet, .. } = &plan.inputs[0].source else { panic!() };
    assert_eq!(*path, project.dir.join("s.csv"));
    assert_eq!((&*sheet.key[0], sheet.types["depth"]), ("sample", ColumnType::Int));
    let Action::Command { out, .. } = &plan.steps[0].action else { panic!() };
    assert_eq!(out[0].what, Collected::Matches("p-*.txt".into()));
    assert_eq!((&out[1].what, out[1].optional), (&Collected::Path("d/".into()), true));
    assert_eq!(plan.steps[0].bindings[0].placed_as.as_deref(), Some("{key}.fq"));
    assert_eq!(plan.steps[1].extension.as_deref(), Some(".png"));
    assert_eq!(plan.steps[3].action, Action::Filter { command: vec!["prog".into(), "a b".into()] });
    assert_eq!(plan.outputs[0].table, Some(TableFormat::Csv));
    assert_eq!(serde_json::from_value::<Plan>(json!(plan)).unwrap(), plan);
}

#[test]
fn loops_have_feedback_and_keep_their_merges() {
    let project = Project::new(
        "
inputs: {xs: '*.npy'}
steps:
  after: {with: {c: update}, run: x}
  update:
    all: {sums: [left, right]}
    with: {old: {in: [seed, update]}}
    until: meta.moved < 1
    max_rounds: 7
    run: x
  left: {each: {x: xs}, with: {c: [seed, update]}, run: x}
  right: {each: {x: left}, lookup: {c: {in: [seed, update], key: k}}, run: x}
  seed: {run: x}
  own: {each: {x: [xs, own]}, until: true, run: x}
",
    );
    let plan = project.plan();
    expect![[r#"
        seed -> seed
        left Each(x=xs) With(c=seed then update) -> left until update
        right Each(x=left) Lookup { field: "k", keys: Spellings({}) }(c=seed then update) -> right until update
        update All(sums=left,right) With(old=seed then update) -> update until update
        after With(c=update) -> after
        own Each(x=xs then own) -> own until own
    "#]]
    .assert_eq(&outline(&plan));
    assert_eq!([plan.loops[0].max_rounds, plan.loops[1].max_rounds], [7, 100]);
}

#[test]
fn inner_workflows_follow_their_callers() {
    let outer = "
params: {a: 1, b: 1}
retries: 2
inputs: {xs: '*.txt'}
steps:
  call: {each: {x: xs}, workflow: mid.yaml, params: {b: 3}}
  after: {each: {p: call.table, q: call.raw}, run: x}
";
    let mid = "
params: {a: 2, b: 2, c: 2}
steps:
  deep: {each: {y: x}, workflow: leaf.yaml}
outputs: {table.csv: deep, raw: x}
";
    let leaf = "
inputs: {y: unused, ref: ref.fa}
steps:
  one: {each: {y: y}, with: {ref: ref}, run: x}
";
    let plan = Project::new(outer).with("mid.yaml", mid).with("leaf.yaml", leaf).plan();
    expect![[r#"
        call Each(x=xs) All(call/deep/ref=call/deep/ref) -> call.table,call.raw from call/deep,call/x
        call/deep Each(y=call/x) All(call/deep/ref=call/deep/ref@call) -> call/deep from call/deep/one
        call/deep/one Each(y=call/deep/y) With(ref=call/deep/ref@call/deep) -> call/deep/one
        after Each(p=call.table) Each(q=call.raw) -> after
    "#]].assert_eq(&outline(&plan));
    assert_eq!(json!(plan.steps[1].params), json!({"a": 1, "b": 3, "c": 2}));
    assert_eq!(plan.steps[2].caller, plan.step_named("call/deep"));
    assert_eq!(plan.steps[2].settings.retries, 2);
    assert_eq!(Vec::from_iter(plan.inputs.iter().map(|i| &i.name)), ["xs", "call/deep/ref"]);
}

#[test]
fn text_stays_as_written_in_any_encoding() {
    let text = "\u{feff}# größe\r
inputs: {v: {values: [08, 1e5, no, 2024-01-02, 0.10]}}\r
env: {A: 0.10, B: old}\r
x-base: &base {cpus: 2, memory: 1G, timeout: 1m}\r
steps:\r
  s:\r
    <<: *base\r
    cpus: 3\r
    env: {B: 08, C: }\r
    run: |\r
      a\r
      b\r
";
    let utf16: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for plan in [Project::new(text).plan(), Project::new(utf16).plan()] {
        let Source::Values(values) = &plan.inputs[0].source else { panic!() };
        let date = "2024-01-02";
        let expected =
            json!([["08", "08"], ["1e5", 1e5], ["no", "no"], [date, date], ["0.10", 0.1]]);
        assert_eq!(json!(values), expected);
        let settings = &plan.steps[0].settings;
        assert_eq!(json!(settings.env), json!({"A": "0.10", "B": "08", "C": null}));
        assert_eq!((settings.cpus, settings.memory), (3, Some(1 << 30)));
        assert_eq!(settings.timeout, Some(Duration::from_secs(60)));
        assert!(matches!(&plan.steps[0].action, Action::Command { text, .. } if text == "a\nb\n"));
    }
}

#[test]
fn overrides_take_the_types_of_their_defaults() {
    let project = Project::new(
        "
params: {n: 1, x: 0.5, id: a, on: false, rates: [1.0], needed: }
inputs: {files: , rates: {values: params.rates}}
steps: {s: {run: x}}
",
    )
    .with("p.json", "{\n\t\"n\": 5,\n\t\"id\": 1e5\n}");
    let overrides = Overrides {
        params: pairs(&[
            ("n", "7"),
            ("x", "2"),
            ("on", "true"),
            ("rates", "0.10,2"),
            ("needed", "08"),
        ]),
        params_file: Some(project.dir.join("p.json")),
        inputs: pairs(&[("files", "d/*.png")]),
        ..Overrides::default()
    };
    let plan = project.compile(&overrides).unwrap();
    let expected =
        json!({"n": 7, "x": 2.0, "id": "1e5", "on": true, "rates": [0.1, 2], "needed": "08"});
    assert_eq!(json!(plan.params), expected);
    let dir = std::env::current_dir().unwrap();
    assert_eq!(plan.inputs[0].source, Source::Files { dir, pattern: "d/*.png".into() });
    let rates = vec![("0.10".into(), json!(0.1)), ("2".into(), json!(2))];
    assert_eq!(plan.inputs[1].source, Source::Values(rates));
}

#[test]
fn retries_checks_and_keeping() {
    use levada_model::plan::{Keep, RetryOn};
    let workflow = r#"
keep: needed
check: test -s "$out"
retry_on: timeout
steps:
  a: {run: x, retries: 2, retry_on: [75, signal, memory, exception, check], retry_delay: 2s}
  b: {run: x, keep: all, check: null, retry_delay: 0}
"#;
    let plan = Project::new(workflow).plan();
    let [a, b] = [0, 1].map(|step| &plan.steps[step].settings);
    use RetryOn::*;
    assert_eq!(a.retry_on, [Exit(75), Signal, Memory, Exception, Check]);
    assert_eq!((a.keep, a.check.as_deref()), (Keep::Needed, Some(r#"test -s "$out""#)));
    assert_eq!((b.keep, &b.check, &b.retry_on[..]), (Keep::All, &None, &[Timeout][..]));
    assert_eq!([a.retry_delay, b.retry_delay], [Duration::from_secs(2), Duration::ZERO]);

    for (settings, message) in [
        ("retry_on: 75", "does nothing without `retries`"),
        ("retries: 1, retry_on: [0]", "from 1 to 255"),
        ("retries: 1, retry_on: timeut", "did you mean `timeout`"),
        ("retry_delay: 5", "not a duration"),
        ("check: false", "check: null"),
        ("keep: neded", "did you mean `needed`"),
    ] {
        let project = Project::new(format!("steps: {{s: {{run: x, {settings}}}}}"));
        assert!(project.mistakes(&Overrides::default()).contains(message), "{settings}");
    }
}
