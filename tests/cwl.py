"""Writing CWL documents in tests."""

import json
from pathlib import Path


def shell(script, inputs=None, outputs=None, **more):
    """A tool that runs `script`, with its inputs as $1, $2 and so on."""
    inputs = {
        name: {"type": kind, "inputBinding": {"position": position}}
        for position, (name, kind) in enumerate((inputs or {}).items())
    }
    return {
        "class": "CommandLineTool",
        "baseCommand": ["sh", "-ec", script, "sh"],
        "inputs": inputs,
        "stdout": "out.txt",
        "outputs": {"out": "stdout"} if outputs is None else outputs,
        **more,
    }


def globbed(pattern, kind="File", **more):
    return {"type": kind, "outputBinding": {"glob": pattern}, **more}


def step(run, scatter=None, out=("out",), **sources):
    return {"run": run, "in": sources, "out": list(out), "scatter": scatter}


def workflow(inputs, steps, **outputs):
    outputs = {name: {"type": "Any", "outputSource": source} for name, source in outputs.items()}
    features = ["ScatterFeatureRequirement", "SubworkflowFeatureRequirement"]
    process = {"class": "Workflow", "requirements": {feature: {} for feature in features}}
    return {**process, "inputs": inputs, "steps": steps, "outputs": outputs}


def file(path):
    return {"class": "File", "path": path}


def write(project, process, name="main.cwl", **job):
    project.write(name, json.dumps({"cwlVersion": "v1.2", **process}, indent=1))
    project.write("job.json", json.dumps(job))


def run(project, *options, **where):
    return project.levada("cwl", "--outdir", "out", *options, "main.cwl", "job.json", **where)


def texts(value):
    """A value of the output object, with each File replaced by its text."""
    if isinstance(value, list):
        return [texts(item) for item in value]
    if isinstance(value, dict) and value.get("class") == "File":
        return Path(value["path"]).read_text()
    return value
