"""`filter:` steps, with the example program of the `levada-filter` crate."""

import json
import shutil

import pytest

RECORDS = [{"id": 10, "text": "one sheep"}, {"id": 20, "text": "a tree fell"}]


@pytest.fixture
def records(project, records_program):
    shutil.copy(records_program, project.root / "records")
    project.write("r.jsonl", "".join(f"{json.dumps(record)}\n" for record in RECORDS))
    project.workflow("""
        params: {shortest: 4}
        inputs: {lines: {lines: r.jsonl}}
        steps:
          parse: {each: {x: lines}, filter: ./records parse}
          shout: {each: {x: parse}, filter: ./records shout}
          measure: {each: {x: shout}, filter: ./records measure}
          total: {all: {xs: measure}, filter: ./records total}
          words: {each: {x: parse}, filter: ./records words}
          show: {each: {x: words}, run: echo $key $meta_record $(cat $x)}
          running: {each: {x: measure}, filter: ./records running-total}
        outputs: {total: total, last: running.last}
    """)
    return project


def test_filters_map_gather_split_and_keep_state(records):
    records.run()
    assert json.loads(records.cat("shout", 1)) == {"id": 10, "text": "ONE SHEEP"}
    assert records.lines("measure") == ["13", "23"]
    assert records.lines("show") == ["1/1 1 sheep", "2/1 2 tree", "2/2 2 fell"]
    assert records.lines("running") == ["13", "36"]
    assert records.results() == {"total.json": "36", "last.json": "36"}


def test_a_filter_depends_on_its_program_and_the_params_it_asks_for(records):
    records.run()
    assert records.run().executed == {}
    assert records.run("-p", "shortest=5").executed == {"words": 2}
    with (records.root / "records").open("ab") as program:
        program.write(b"\0")
    assert records.run().counts("parse") == (2, 0, 0, 0)


def test_a_document_that_a_filter_rejects_fails_alone(records):
    records.edit("r.jsonl", '"id": 20', '"di": 20')
    assert records.run(code=1).says("parse", "missing field `id`").counts("parse") == (1, 0, 0, 1)
    assert records.lines("measure") == ["13"]


def test_prints_cannot_disturb_the_protocol(records):
    noisy = f'#!/bin/sh\necho chatter\nexec "{records.root}/records" parse\n'
    records.write("noisy", noisy, executable=True)
    records.edit("levada.yaml", "./records parse", "./noisy")
    records.run()
    assert records.results()["total.json"] == "36"


def test_a_program_that_does_not_speak_the_protocol_is_an_error(records):
    records.edit("levada.yaml", "./records parse", "./records nonsense")
    assert records.run(code=None).says("parse", "usage: records").code in (1, 2)
    records.assert_no_process_is_left()


def test_a_stateful_filter_goes_on_from_its_checkpoint(records):
    records.write("n.txt", "".join(f"{n}\n" for n in range(1, 31)))
    # With a `timeout` the calls go one by one, and this period ends with each. The first check
    # holds the instance's result back until the run is killed.
    records.workflow("""
        inputs: {numbers: {lines: n.txt}}
        steps:
          running:
            each: {x: numbers}
            filter: ./records running-total
            checkpoint: 0.001ms
            timeout: 1h
            check: if mkdir <outside>/checked; then note checking; sleep 600; fi
        outputs: {last: running.last}
    """)
    run = records.start()
    records.await_note("checking")
    run.close()
    records.run().says("resumes from a checkpoint")
    assert records.lines("running") == [str(n * (n + 1) // 2) for n in range(1, 31)]
    assert records.results() == {"last.json": "465"}
