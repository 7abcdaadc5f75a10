"""`cwl:` steps among the other steps of a workflow."""

import cwl
from cwl import globbed, shell
from cwl_workflows import INDEX


def test_cwl_steps_exchange_documents_with_other_steps(project):
    project.files({"index.cwl": INDEX, "g.fa": "ACGT", "r/s1.txt": "a\n", "r/s2.txt": "b\nc\n"})
    inputs = {"reads": "File", "genome": "File", "label": "string", "times": "int"}
    script = 'echo $(basename $1) $(cat "${2%.fa}.idx") $3 $4; split -l 1 $1 part'
    outputs = {"out": "stdout", "theParts": globbed("part*", "File[]")}
    tool = shell(script, inputs, outputs)
    tool["inputs"]["genome"]["secondaryFiles"] = "^.idx"
    cwl.write(project, tool, "count.cwl")
    cwl.write(project, shell('cat "$@"', {"texts": "File[]"}), "join.cwl")
    project.workflow("""
        params: {label: first}
        inputs: {reads: r/*.txt, genome: g.fa}
        steps:
          index: {each: {genome: genome}, cwl: index.cwl}
          count:
            each: {reads: reads}
            with: {genome: index}
            cwl: count.cwl
            params: {times: 3}
          join: {all: {texts: count.out}, cwl: join.cwl}
          loud: {each: {part: count.theparts}, run: tr a-z A-Z < "$part"}
        outputs: {all: join, loud: loud}
    """)

    assert "warning" not in project.run().stderr
    assert project.results() == {
        "all.txt": "s1.txt 4 first 3\ns2.txt 4 first 3\n",
        "loud/s1/partaa.txt": "A\n",
        "loud/s2/partaa.txt": "B\n",
        "loud/s2/partab.txt": "C\n",
    }
    assert project.run("-p", "label=second").executed["count/count"] == 2

    project.edit("levada.yaml", "times", "time")
    project.run(code=2).says("levada.yaml:8", "did you mean `times`?")


def test_each_output_of_a_cwl_step_is_a_stream_of_its_own(project):
    outputs = {"none": "string[]", "no-files": "File[]"}
    tool = shell("""echo '{"none": [], "no-files": []}' > cwl.output.json""", outputs=outputs)
    cwl.write(project, tool)
    project.workflow("steps: {s: {cwl: main.cwl}}\noutputs: {none: s.none, files: s.no_files}")

    project.run()
    assert project.results() == {"none.json": "[]"}

    cwl.write(project, tool | {"outputs": outputs | {"No_files": "File[]"}})
    project.run(code=2).says("`no-files` and `No_files` would both be `no_files`")
