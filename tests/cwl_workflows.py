"""CWL workflows that several tests run."""

import json

import cwl
from cwl import file, shell, step, workflow
from fleet import MIB


def chain(first="tr a-z A-Z < $1", second="rev $1"):
    """Two scattered steps, and one that takes all their outputs."""
    steps = {
        "upper": step(shell(first, {"f": "File"}), "f", f="files"),
        "back": step(shell(second, {"f": "File"}), "f", f="upper/out"),
        "join": step(shell('cat "$@"', {"all": "File[]"}), all="back/out"),
    }
    return workflow({"files": "File[]"}, steps, joined="join/out")


def words(project, process, *names):
    for name in names:
        if not (project.root / f"in/{name}").exists():
            project.write(f"in/{name}", f"{name}\n")
    cwl.write(project, process, files=[file(f"in/{name}") for name in names])


def run(project, *options, **where):
    return project.run("main.cwl", "job.json", *options, **where)


INDEX = """
    class: CommandLineTool
    cwlVersion: v1.0
    requirements:
      InitialWorkDirRequirement: {listing: [$(inputs.genome)]}
    baseCommand: [sh, -c, 'wc -c < "$0" > "${0%.fa}.idx"']
    arguments: [
        $(inputs.genome.basename)
    ]
    inputs: {genome: File}
    outputs:
      indexed: {type: File, secondaryFiles: [^.idx], outputBinding: {glob: "*.fa"}}
"""
SAMPLE = """
    class: Workflow
    cwlVersion: v1.2
    requirements:
      - $import: types.yml
      - class: StepInputExpressionRequirement
    inputs:
      sample: types.yml#Sample
      genome: {type: File, secondaryFiles: [^.idx]}
    outputs:
      report: {type: Directory, outputSource: align/report}
    steps:
      align:
        in:
          genome: genome
          name: {source: sample, valueFrom: $(self.name)}
          reads: {source: sample, valueFrom: $(self.reads)}
        out: [report]
        run:
          class: CommandLineTool
          requirements:
            InitialWorkDirRequirement:
              listing: [{class: File, location: align.sh}]
          baseCommand: [sh, align.sh]
          inputs:
            name: {type: string, inputBinding: {position: 1}}
            genome: {type: File, secondaryFiles: [^.idx], inputBinding: {position: 2}}
            reads: {type: "File[]", inputBinding: {position: 3}}
          outputs:
            report: {type: Directory, outputBinding: {glob: $(inputs.name)}}
"""
PIPELINE = {
    "index.cwl": INDEX,
    "sample.cwl": SAMPLE,
    "align.sh": 'mkdir -p $1/empty; cp "${2%.fa}.idx" $1/size; cd $1; shift 2; cat "$@" > reads',
    "types.yml": """
        class: SchemaDefRequirement
        types:
          - {name: Sample, type: record, fields: {name: string, reads: "File[]", skip: boolean?}}
    """,
    "main.cwl": """
        class: Workflow
        cwlVersion: v1.2
        requirements:
          - $import: types.yml
          - class: ScatterFeatureRequirement
          - class: SubworkflowFeatureRequirement
          - class: InlineJavascriptRequirement
        inputs:
          genome: File
          samples: types.yml#Sample[]
        outputs:
          indexed: {type: File, outputSource: index/indexed}
          reports: {type: "Directory[]", outputSource: each/report, pickValue: all_non_null}
        steps:
          each:
            run: sample.cwl
            scatter: sample
            when: $(!inputs.sample.skip)
            in: {sample: samples, genome: index/indexed}
            out: [report]
          index: {run: index.cwl, in: {genome: genome}, out: [indexed]}
    """,
    "job.json": json.dumps(
        {
            "genome": file("data/g.fa"),
            "samples": [
                {"name": "a", "reads": [file("data/r 1"), file("data/r2")]},
                {"name": "b", "reads": [], "skip": True},
                {"name": "c", "reads": [file("data/r2")]},
            ],
        }
    ),
    "data/g.fa": "A" * (2 * MIB),
    "data/r 1": "one\n",
    "data/r2": "two\n",
}
PIPELINE_RESULTS = {
    "indexed/g.fa": "A" * (2 * MIB),
    "indexed/g.idx": f"{2 * MIB}\n",
    "reports/a/reads": "one\ntwo\n",
    "reports/a/size": f"{2 * MIB}\n",
    "reports/c/reads": "two\n",
    "reports/c/size": f"{2 * MIB}\n",
}
