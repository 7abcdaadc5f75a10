//! The compiler, given the input as a workflow file, as a params file and after `-p`.

use crate::Folder;
use levada_lang::{Overrides, compile};
use levada_model::Plan;
use std::path::Path;

const INNER: &str = "
params: {n: 1, x: 0.5, text: a, flag: true, list: [1], map: {a: 1}}
inputs: {sweep: {values: params.list}}
steps: {s: {each: {v: sweep}, run: echo $n}}
";

pub fn check(bytes: &[u8]) -> bool {
    let folder = Folder::new();
    folder.write("f.py", "");
    let (file, inner) = (folder.write("levada.yaml", bytes), folder.write("inner.yaml", INNER));
    let text = String::from_utf8_lossy(bytes);
    let params = ["n", "x", "list", "map"].map(|name| (name.into(), text.to_string())).into();
    compiles(&inner, &Overrides { params, ..Overrides::default() })
        | compiles(&inner, &Overrides { params_file: Some(file.clone()), ..Overrides::default() })
        | (!crate::may_leave_folder(bytes) && compiles(&file, &Overrides::default()))
}

/// Mistakes can be shown. A plan names only streams that it has, and survives being stored.
fn compiles(file: &Path, overrides: &Overrides) -> bool {
    let plan = match compile(file, overrides) {
        Ok(plan) => plan,
        Err(mistakes) => {
            assert!(mistakes.to_string().starts_with("error"));
            assert!(mistakes.to_json()[0]["message"].is_string());
            return false;
        }
    };
    for binding in plan.steps.iter().flat_map(|step| &step.bindings) {
        assert!(!binding.streams.is_empty());
        let mut streams = binding.streams.iter().chain(&binding.feedback);
        assert!(streams.all(|stream| stream.index() < plan.streams.len()));
    }
    let stored = serde_json::to_string(&plan).expect("a plan is stored");
    assert_eq!(serde_json::from_str::<Plan>(&stored).expect("a stored plan is read"), plan);
    true
}

pub fn seeds() -> Vec<Vec<u8>> {
    crate::texts(&[
        "n: 2\nx: 1.10\ntext: é\nlist: [007, 1e5]\nmap: {b: [~]}\n",
        r#"{"n": 3, "flag": false, "list": ["a", 0.5]}"#,
        r#"params: {v: 1.10}
x-base: &base {memory: 1G, retries: 2, retry_on: [75, timeout], keep: needed}
inputs:
  reads: "fq/{s}_R1.fq"
  rows: {rows: s.csv, key: id, files: [r1], types: {n: int}}
steps:
  a:
    <<: *base
    each: {r: reads, t: {in: rows.r1, as: "{key}.x", optional: true}}
    when: meta.s != 'é' and params.v > 1
    run: |
      cat "$r" > o
    check: test -s "$out"
    out: {one: o, table: {rows: t.csv}}
  b: {group: {xs: a.one}, by: s, python: "f.py:f", timeout: 1h}
outputs: {t.csv: b}
"#,
        "steps:
  seed: {run: x}
  call: {each: {sweep: [seed, last]}, workflow: inner.yaml, params: {n: 2}}
  last: {all: {xs: call}, python: f.py:f, until: meta.d < 1, max_rounds: 3}
",
    ])
}
