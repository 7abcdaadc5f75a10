"""DockerRequirement with real Podman and Apptainer, and with a runtime that is stuck."""

import pytest

import cwl
from containers import Containers
from cwl import file, globbed, shell, texts

BOX = "podman"


@pytest.mark.slow
@pytest.mark.parametrize("runtime", ["podman", "apptainer"])
def test_a_tool_runs_in_its_image(box, project, runtime):
    containers = Containers(box, project, runtime)
    docker = {"dockerPull": "localhost:5000/far", "dockerOutputDirectory": "/data/out"}
    listing = [{"entryname": "/opt/note", "entry": "placed"}]
    requirements = {"DockerRequirement": docker, "InitialWorkDirRequirement": {"listing": listing}}
    script = """
        echo $FLAVOUR $PWD $HOME $(cat $1 /opt/note)
        (echo more >> $1) 2> /dev/null || echo read-only
        grep -c : /proc/net/dev
        echo made > made; ln -s $PWD/made link
    """
    outputs = {"out": "stdout", "made": globbed("$(runtime.outdir)/link")}
    project.write("a.txt", "input\n")
    tool = shell(script, {"f": "File"}, outputs, requirements=requirements)
    cwl.write(project, tool, f=file("a.txt"))

    made = cwl.run(project, **containers.where).json

    assert texts(made["out"]) == "pulled /data/out /data/out input placed\nread-only\n1\n"
    assert texts(made["made"]) == "made\n"

    cwl.write(project, shell("echo ${FLAVOUR-host}", hints={"DockerRequirement": docker}))
    assert texts(cwl.run(project, **containers.where).json["out"]) == "pulled\n"
    assert texts(cwl.run(project, "--no-container", **containers.where).json["out"]) == "host\n"

    networks = set()
    for hints in ({"DockerRequirement": docker}, {}):
        cwl.write(project, shell("readlink /proc/self/ns/net", hints=hints, cwlVersion="v1.0"))
        networks.add(texts(cwl.run(project, **containers.where).json["out"]))
    assert len(networks) == 1


@pytest.mark.slow
def test_a_runtime_that_never_answers_is_given_up(project):
    project.write(project.outside / "docker", "#!/bin/sh\nexec sleep 600\n", True)
    cwl.write(project, shell("true", requirements={"DockerRequirement": {"dockerPull": "any"}}))
    env = {"PATH": f"{project.outside}:{project.env['PATH']}", "LEVADA_CONTAINER_RUNTIME": "docker"}

    cwl.run(project, env=env, code=33, timeout=90).says("no answer within 20 s")
