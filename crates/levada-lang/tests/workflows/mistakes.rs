//! `UPDATE_EXPECT=1 cargo test -p levada-lang` rewrites the snapshots.

use crate::{Project, pairs};
use expect_test::expect_file;
use levada_lang::Overrides;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn mistakes(workflow: impl AsRef<[u8]>) -> String {
    Project::new(workflow).mistakes(&Overrides::default())
}

const INPUTS: &str = "\
# größe
params: {key: 1, needed: }
when: true
inputs:
  My-Reads: a
  capture: {sample}
  remote: s3://bucket*/a.fits
  web: https://example.org/a.fits
  sheet: {rows: s.csv, types: {n: flaot}}
  typo: {row: s.csv}
  sweep: {values: [1, 1]}
  list: [a, b]
  old: {dataset: mask}
  open:
steps:
  open: {run: x}
outputs: {../up: sheet, a: sheet, a/b: sheet}
";

const STEPS: &str = "\
params: {limit: 1}
inputs: {slides: '*.png'}
steps:
  mask: {each: slides, python: g.py:f}
  tone: {each: {x: maks, limit: slides}, shell: x}
  named: {run: 'sort {input}', out: {a: a.txt, b: /b}}
  pair: {run: x, out: {a: a, b: b}, default: {}}
  bare: {each: {x: pair}, cross: {y: slides}, run: x, run: y}
  grouped: {group: {xs: slides}, run: x, memory: 4000, timeout: 30}
  cond: {when: meta.n > params.limt, until: limit = 2, run: x}
  declared: {python: 'f.py:f', out: [good], keep: some}
  reader: {lookup: {x: declared.god}, filter: ./absent, files: [../x]}
  idle: {by: site, files: ['*.py', 'scripts/*.R']}
";

const LOOPS: &str = "\
steps:
  seed: {run: x}
  a: {with: {x: b}, run: x}
  b: {with: {x: a}, run: x}
  c: {with: {x: [c, seed]}, until: true, run: x}
  d: {with: {x: [seed, e]}, until: true, run: x}
  e: {with: {x: d}, until: true, run: x}
  f: {with: {x: seed}, until: true, run: x}
";

#[test]
fn several_are_reported_at_once() {
    expect_file!["snapshots/inputs.txt"].assert_eq(&mistakes(INPUTS));
    expect_file!["snapshots/steps.txt"].assert_eq(&mistakes(STEPS));
    expect_file!["snapshots/loops.txt"].assert_eq(&mistakes(LOOPS));
}

#[test]
fn slips_of_yaml_get_hints() {
    let slips = [
        "",
        "inputs:\n  slides: *.png\n",
        "inputs:\n  reads: {sample}_R1.fq\n",
        "steps:\n  s:\n    run: echo a: b\n",
        "steps:\n\ts: {run: x}\n",
        "steps: {s: {run: x}}\n---\nsteps: {}\n",
        "steps: &a {s: *a}\n",
    ];
    expect_file!["snapshots/yaml.txt"].assert_eq(&slips.map(mistakes).join("\n"));
}

#[test]
fn calls_and_overrides() {
    let project = Project::new(
        "\
params: {n: 1}
inputs: {xs: a}
steps:
  again: {workflow: levada.yaml}
  call: {each: {imgae: xs}, workflow: inner.yaml, params: {m: 1}}
",
    )
    .with("inner.yaml", "inputs: {image: a}\nsteps: {s: {each: {x: nothing}, run: x}}\n");
    let overrides = Overrides {
        params: pairs(&[("n", "0.5"), ("other", "1")]),
        inputs: pairs(&[("x", "b")]),
        ..Overrides::default()
    };
    expect_file!["snapshots/calls.txt"].assert_eq(&project.mistakes(&overrides));
}

#[test]
fn json_gives_the_place() {
    let project = Project::new("steps:\n  s: {run: é, each: {x: t}}\n");
    let json = project.compile(&Overrides::default()).unwrap_err().to_json();
    assert_eq!(json[0]["message"], "no stream `t`");
    assert_eq!((json[0]["line"].as_u64(), json[0]["column"].as_u64()), (Some(2), Some(25)));
}

#[test]
fn limits_are_refused() {
    let aliases = |count: usize, item: &dyn Fn(usize) -> String| -> String {
        let lines = (1..count).map(|n| format!("x-{n}: &a{n} [{}]\n", item(n - 1)));
        std::iter::once("x-0: &a0 x\n".into()).chain(lines).collect()
    };
    for (workflow, message) in [
        ("#".repeat(5 << 20), "limit of 4 MiB"),
        ("- ".repeat(10_000), "nest deeper"),
        (aliases(100, &|n| format!("*a{n}")), "nest deeper"),
        (aliases(12, &|n| format!("*a{n},").repeat(10)), "aliases expanded"),
        ("steps: {s: {run: x}}\n\0".into(), "not UTF-8"),
    ] {
        assert!(mistakes(workflow).contains(message), "{message}");
    }
    for (width, depth, message) in [(1, 10, "limit of 8"), (30, 3, "10000 steps")] {
        let calls = |level: usize| -> String {
            let steps = (0..width).map(|n| format!("  s{n}: {{workflow: {level}.yaml}}\n"));
            std::iter::once("steps:\n".into()).chain(steps).collect()
        };
        let project = (1..depth)
            .fold(Project::new(calls(1)), |p, n| p.with(&format!("{n}.yaml"), calls(n + 1)))
            .with(&format!("{depth}.yaml"), "steps: {s: {run: x}}");
        assert!(project.mistakes(&Overrides::default()).contains(message), "{message}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 400, ..Default::default() })]

    #[test]
    fn a_damaged_file_still_gets_its_mistakes_shown(
        text in prop::sample::select(&[INPUTS, STEPS, LOOPS][..]),
        edits in prop::collection::vec((any::<prop::sample::Index>(), "[-é{}\\[\\]:,*&!|>%'\"#.\n\t ]{0,2}"), 1..4),
    ) {
        let mut text = text.to_owned();
        for (place, inserted) in edits {
            let start = text.floor_char_boundary(place.index(text.len()));
            text.replace_range(start..text.ceil_char_boundary(start + 1), &inserted);
        }
        prop_assert!(mistakes(text).starts_with("error: "));
    }
}
