"""`levada predict` from imported runs, whose times the tests set."""

import gzip
import json
import os

import pytest

from predicting import counts, predict


def trace(name, sizes, per_byte=0.01, steps=("double", "total"), genome=0, memory=lambda _: 10**8):
    """A WfFormat run: one task for each size, taking 2 s and `per_byte`, and then one of 5 s."""
    (each, gather), tasks, times, files = steps, [], [], {"all": 1, "genome": genome}
    for number, size in enumerate(sizes):
        files |= {f"in{number}": size, f"out{number}": 2 * size}
        tasks.append((f"t{number}", each, [], [f"in{number}", "genome"], [f"out{number}"]))
        times.append(2 + per_byte * size)
    made = [f"out{number}" for number in range(len(sizes))]
    tasks.append(("last", gather, [task[0] for task in tasks], made, ["all"]))
    fields = ("id", "name", "parents", "inputFiles", "outputFiles")
    executed = zip(tasks, [*times, 5], strict=True)
    workflow = {
        "specification": {
            "tasks": [dict(zip(fields, task, strict=True)) for task in tasks],
            "files": [{"id": name, "sizeInBytes": size} for name, size in files.items()],
        },
        "execution": {
            "tasks": [
                {"id": task[0], "runtimeInSeconds": took, "memoryInBytes": int(memory(took))}
                for task, took in executed
            ]
        },
    }
    return json.dumps({"name": name, "schemaVersion": "1.5", "workflow": workflow})


@pytest.fixture
def taught(project):
    project.write("a.json", trace("a", [100, 200, 300, 400]))
    project.write("b.json", trace("b", [100, 300, 500, 700, 900, 1100]))
    project.levada("import", "a.json", "b.json")
    return project


def test_a_trace_is_predicted_from_smaller_runs_and_never_from_its_own_times(taught):
    sizes = [2000] * 8
    taught.write("large.json", trace("large", sizes))
    taught.write("wrong.json.gz", gzip.compress(trace("large", sizes, per_byte=9).encode()))
    said = predict(taught, "large.json", "--slots", 3)
    assert counts(said) == {"double": 8, "total": 1}
    assert said["steps"]["double"]["busy_seconds"] == pytest.approx(8 * 22, rel=1e-3)
    assert said["steps"]["double"]["memory_bytes"] >= 10**8
    gather = said["steps"]["total"]["busy_seconds"]
    assert gather == pytest.approx(5, rel=0.1)
    assert said["seconds"] == pytest.approx(3 * 22 + gather, rel=1e-3)
    assert said["baseline_seconds"] == pytest.approx(3 * 22 + 5)
    assert said["bottleneck"] == {"step": "double", "limit": "slots"}
    assert predict(taught, "wrong.json.gz", "--slots", 3) == said
    taught.levada("import", "wrong.json.gz")
    assert predict(taught, "wrong.json.gz", "--slots", 3) == said

    wide = predict(taught, "wrong.json.gz", "--slots", 64)
    assert wide["seconds"] == pytest.approx(22 + gather, rel=1e-3)
    assert wide["bottleneck"]["limit"] == "critical_path"


def test_reference_data_does_not_change_the_prediction_of_a_trace(project):
    def busy(genome):
        home = ["--home", f"home-{genome}"]
        project.write("small.json", trace("small", [100, 120], genome=genome))
        project.write("large.json", trace("large", [2000] * 8, genome=genome))
        project.levada("import", "small.json", *home)
        return predict(project, "large.json", *home)["steps"]["double"]["busy_seconds"]

    assert busy(3 * 10**9) == pytest.approx(busy(0), rel=1e-3)


def test_a_file_that_was_shared_and_no_longer_is_misleads_no_prediction(project):
    project.write("small.json", trace("small", [100, 100], genome=10**9))
    project.write("large.json", trace("large", [10**9] * 8))
    project.levada("import", "small.json")
    assert predict(project, "large.json")["steps"]["double"]["busy_seconds"] < 2 * 8 * 3


def test_small_inputs_do_not_wait_for_the_memory_that_a_large_one_needs(project):
    everything = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    sizes = [100, 200, 400, 100_000]
    project.write("small.json", trace("small", sizes, memory=lambda took: took / 1002 * everything))
    project.levada("import", "small.json")
    project.write("lines.txt", "".join(f"{n:100}\n" for n in range(2000)) + "x" * 100_000)
    project.workflow("""
        inputs: {texts: {lines: lines.txt}}
        steps: {double: {each: {text: texts}, run: cat $text $text}}
    """)
    said = predict(project, "--slots", 2)
    assert said["seconds"] < 0.75 * said["steps"]["double"]["busy_seconds"]


def test_a_step_of_the_same_name_in_an_unlike_workflow_is_not_mixed_in(taught):
    taught.write("other.json", trace("other", [2000] * 8, 9, ("double", "unlike")))
    taught.write("large.json", trace("large", [2000] * 8))
    before = predict(taught, "large.json")
    taught.levada("import", "other.json")
    assert predict(taught, "large.json") == before


def test_imported_runs_teach_a_workflow_whose_steps_have_their_names(taught):
    taught.files({f"in/{number}.txt": str(number) * 1000 for number in range(6)})
    taught.workflow("""
        inputs: {texts: in/*.txt}
        steps: {double: {each: {text: texts}, cpus: 2, run: cat $text $text}}
    """)
    said = predict(taught, "--slots", 4)
    assert said["steps"]["double"]["basis"] == "namesake"
    assert said["steps"]["double"]["disk_bytes"] == pytest.approx(12000, rel=0.01)
    assert said["seconds"] == pytest.approx(3 * 12, rel=0.01)


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["--slots", "0"], "--slots"),
        (["--sample", "0"], "--sample"),
        (["a.json", "--sample", "2"], "no steps to run"),
        (["a.json", "-p", "x=1"], "takes no params"),
        (["broken.json"], "cannot read the trace broken.json"),
        (["absent.json"], "absent.json"),
    ],
)
def test_bad_requests_are_refused(project, args, words):
    project.files({"a.json": trace("a", [1]), "broken.json": trace("a", [1])[:-9]})
    project.levada("predict", *args, code=2).says(words)


def test_a_real_trace_has_all_its_tasks(project, shared):
    runs = shared / "data/traces/wfformat/epigenomics/epigenomics-chameleon-hep"
    project.levada("import", f"{runs}-1seq-100k-001.json", f"{runs}-2seq-100k-001.json")
    said = predict(project, f"{runs}-4seq-100k-001.json.gz", "--slots", 96)
    assert sum(counts(said).values()) == 347
    assert said["critical_path"][0]["step"] == "fastqSplit"
    busy = sum(step["busy_seconds"] for step in said["steps"].values())
    assert busy == pytest.approx(9985, rel=0.25)
