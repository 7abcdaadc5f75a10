//! The CWL reader, given the input as a document and as a job file.

use crate::Folder;
use levada_cwl::{Job, Operation, Options, compile};
use levada_model::plan::Action;
use std::path::Path;

const TOOL: &str = "
cwlVersion: v1.2
class: CommandLineTool
inputs:
  f: {type: File?, secondaryFiles: ^.i?, loadContents: true}
  n: Any?
  r: {type: [null, {type: record, fields: {a: 'int[]'}}]}
outputs: {out: stdout}
";

pub fn check(bytes: &[u8]) -> bool {
    // An escape could spell a path that leaves the folder, too.
    if crate::may_leave_folder(bytes) || bytes.contains(&b'%') {
        return false;
    }
    let folder = Folder::new();
    folder.write("a.txt", "text");
    let (file, tool) = (folder.write("main.cwl", bytes), folder.write("tool.cwl", TOOL));
    compiles(&file, None)
        | compiles(&file, Some(Job::default()))
        | compiles(&tool, Some(Job { file: Some(file.clone()), flags: Vec::new() }))
}

/// Mistakes can be shown. A plan names only streams that it has, and a worker can read its steps.
fn compiles(file: &Path, job: Option<Job>) -> bool {
    let plan = match compile(file, &Options { job, script_seconds: 0.1, ..Options::default() }) {
        Ok(compiled) => compiled.plan,
        Err(mistake) => {
            assert!(levada_lang::Diagnostics::from(mistake).to_string().starts_with("error"));
            return false;
        }
    };
    for step in &plan.steps {
        for binding in &step.bindings {
            assert!(!binding.streams.is_empty());
            assert!(binding.streams.iter().all(|stream| stream.index() < plan.streams.len()));
        }
        if let Action::Cwl { operation, .. } = &step.action {
            let operation = Operation::parse(operation).expect("an operation is read");
            operation.identity(step.bindings.len()).expect("an operation has an identity");
        }
    }
    true
}

pub fn seeds() -> Vec<Vec<u8>> {
    crate::texts(&[
        "f: {class: File, path: a.txt, basename: é.txt}\nn: &n [1e3, ~]\nm: *n\nr: {a: [0x1f]}\n",
        r#"{"n": {"class": "Directory", "listing": [{"class": "File", "contents": "é"}]}}"#,
        r#"cwlVersion: v1.0
class: CommandLineTool
$namespaces: {e: "urn:e"}
requirements:
  InlineJavascriptRequirement: {expressionLib: [{$include: a.txt}]}
  SchemaDefRequirement: {types: [{name: T, type: enum, symbols: [a, é]}]}
  InitialWorkDirRequirement: {listing: [{entryname: x, entry: "${ return 'é)' }"}, $(inputs.f)]}
hints: [{class: ResourceRequirement, coresMin: 2}, {class: DockerRequirement, dockerPull: d}]
baseCommand: [echo,
a]
inputs:
  f: {type: File, format: "e:x", default: {class: File, location: a.txt}}
  t: {type: "T[]?", inputBinding: {position: 1, valueFrom: "$(self['a'][0])"}}
outputs: {o: {type: File, outputBinding: {glob: "*"}}}
"#,
        r##"cwlVersion: v1.2
$graph:
- {id: inner, class: Workflow, inputs: {n: Any}, outputs: {o: {type: Any, outputSource: n}}, steps: []}
- id: main
  class: Workflow
  inputs: {ns: {type: "int[]", default: [1, 2]}}
  outputs: {o: {type: Any, outputSource: [b/o, ns], pickValue: first_non_null}}
  steps:
    a: {run: tool.cwl, in: {n: ns, m: ns}, scatter: [n, m], scatterMethod: flat_crossproduct, out: [out]}
    b: {run: "#inner", in: {n: {source: a/out, valueFrom: $(self)}}, scatter: n, when: $(true), out: [o]}
"##,
    ])
}
