"""The attribute history: feeding, showing and watching it, and fault logs."""

import gzip
import json
import os
import random
import sqlite3
from contextlib import closing

import pytest

from fleet import kill
from harness import wait_until

HELD = "steps: {hold: {run: note held; await_note go}}"
FAULTS = "node,start,end\na,100,200\nb,300,400\na,350,500\n"


def element(project, path, *options):
    """Empty until it exists."""
    outcome = project.levada("history", path, "--json", *options, code=None)
    return outcome.json[0] if outcome.code == 0 else {}


def failures(project, path, *options):
    return element(project, path, *options).get("censored", []).count(False)


def watched(watcher):
    """The whole lines that a watcher has printed so far."""
    lines = os.pread(watcher.outputs[0].fileno(), 1 << 20, 0).split(b"\n")[:-1]
    return [(change["element"], change["values"]) for change in map(json.loads, lines)]


def test_a_ring_keeps_the_newest_values_and_their_analysis(project):
    project.levada("history", "lab/freezer", "--size", 5, "--add", 12, 15, 11)
    project.levada("history", "lab/freezer", "--add", 14, 30, 13, 16, 18)
    found = element(project, "lab/freezer")
    assert (found["values"], found["last"], found["count"]) == ([14, 30, 13, 16, 18], 3, 8)
    assert found["analysis"] == {"mean": 18.2, "weighted_mean": 17.8, "forecast": 17.8}
    assert "in slot 3" in project.levada("history", "lab/freezer").stdout

    project.levada("history", "lab/pump/uptime", "--add", "120h", "340h", "95h")
    project.levada("history", "lab/pump/uptime", "--censored", "--add", "1445h")
    assert element(project, "lab/pump")["analysis"]["mtbf"] == pytest.approx(2000 / 3 * 3600)
    assert [line.split()[:3] for line in project.levada("history").stdout.splitlines()[1:]] == [
        ["lab"],
        ["freezer", "8", "▁█▁▂▃"],
        ["pump"],
        ["uptime", "4", "▁▂▁█"],
    ]
    project.levada("history", "lab/pump", "--forget").says("1 element")
    project.levada("history", "lab/frezer", code=2).says("lab/freezer")
    assert len(project.levada("history", "--json").json) == 1


def test_a_long_series_gets_a_model_and_takes_no_more_room(project):
    def stored_bytes():
        with closing(sqlite3.connect(project.home / "journal.db")) as journal:
            return journal.execute("SELECT sum(length(ring)) FROM elements").fetchone()[0]

    seesaw = [-10 * (at % 2) + at * 7 % 11 / 10 for at in range(5000)]
    project.levada("history", "swing", "--add", *seesaw[:300])
    before = stored_bytes()
    analysis = project.levada("history", "swing", "--json", "--add", *seesaw).json[0]["analysis"]
    assert analysis["arma"] and analysis["forecast"] == pytest.approx(0.5, abs=1)
    assert stored_bytes() == before < 5000


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["a", "--add", "1", "warm"], "not a number"),
        (["a", "--add", "nan"], "not between"),
        (["a/uptime", "--add", "-1"], "not between"),
        (["a//b", "--add", "1"], "an element is a path"),
        (["a\x1b[2J", "--add", "1"], "an element is a path"),
        (["/", "--add", "1"], "an element is a path"),
        (["a", "--censored", "--add", "1"], "uptime"),
        (["a", "--size", "0", "--add", "1"], "1..=1024"),
        (["a"], "no element `a`"),
    ],
)
def test_a_mistake_is_named_and_makes_no_home(project, words, complaint):
    project.levada("history", *words, code=2).says(complaint)
    assert not project.home.exists()


def test_a_watcher_is_told_of_changes_in_its_branch(project):
    watcher = project.spawn("history", "lab", "--watch", "--json")
    for value in (1, 2):
        project.levada("history", "labour", "--add", 9)
        project.levada("history", "lab/x", "--add", value)
        wait_until(lambda count=value: len(watched(watcher)) == count, "the watcher has been told")
    assert watched(watcher) == [("lab/x", [1]), ("lab/x", [1, 2])]


def test_a_watcher_on_one_server_hears_of_a_change_on_another(project, several):
    several.start("a"), several.start("b")
    idle = set(project.processes())
    watcher = project.spawn("history", "--watch", "--json", "--server", several.join("b"))
    for count in (1, 2):
        several.ask("a", "history", "lab/x", "--add", 7)
        wait_until(lambda n=count: ("lab/x", [7] * n) in watched(watcher), "it has been told")
    kill(watcher)
    wait_until(lambda: set(project.processes()) <= idle, "the server has stopped watching")


def test_a_local_run_feeds_its_machine_and_a_kill_is_a_failure(project):
    project.workflow(HELD)
    run = project.start()
    wait_until(lambda: len(project.levada("history", "--json").json) == 5, "it was sampled")
    machine = project.levada("history", "machines", "--json").json
    found = {it["element"].split("/")[2]: it["values"][0] for it in machine}
    assert 0 <= found["cpu"] <= 1 and 0 < found["memory"] < 1 < found["disk-free"]
    assert found["uptime"] >= 1
    kill(run)
    run = project.start()
    wait_until(lambda: failures(project, "workers/uptime") == 1, "the kill has been counted")
    project.note("go")
    run.wait()
    project.workflow("steps: {brief: {run: 'true', keep: auto}}")
    project.run()
    assert failures(project, "workers/uptime") == 1


def test_a_worker_of_two_runs_fails_once_and_one_that_leaves_does_not(project, servers):
    project.workflow("steps: {hold: {run: note held; await_note go, cache: false}}")
    servers.start("a")
    where = ["--server", servers.join("a")]
    servers.submit("a"), servers.submit("a")
    doomed = servers.worker("a", jobs=2)
    project.await_note("held", 2)
    wait_until(lambda: element(project, "machines", *where).get("unit") == "share", "it reported")
    servers.worker("a", "--idle-timeout", "1s").wait()
    kill(doomed)
    wait_until(lambda: failures(project, "workers/uptime", *where), "the kill has been counted")
    project.note("go")
    servers.worker("a", jobs=2)
    servers.await_status("a", 1, status="done"), servers.await_status("a", 2, status="done")
    assert failures(project, "workers/uptime", *where) == 1


@pytest.mark.parametrize(
    "saved",
    [
        FAULTS.encode(),
        gzip.compress(FAULTS.encode()),
        ("\ufeff" + FAULTS.upper().replace(",", "; ").replace("\n", "\r\n")).encode(),
    ],
)
def test_a_table_of_faults_counts_only_the_time_that_machines_were_up(project, saved):
    project.write("rack.csv", saved)
    for _ in range(2):
        [report] = project.levada("import", "rack.csv", "--machines", 3, "--json").json
    assert report["mtbf"] == pytest.approx((3 * 500 - 350) / 3)
    assert element(project, "faults/rack/uptime")["analysis"]["mtbf"] == report["mtbf"]
    assert element(project, "faults/rack/machines")["values"] == [100, 150, 0]


def test_dates_overlaps_and_unrepaired_faults(project):
    rows = ["a,2024-01-01 00:00:00,2024-01-01 02:00:00", "a,2024-01-01T01:00:00Z,"]
    project.write("log.csv", "\n".join(["host,start,end", *rows, "b,2024-01-02T00:00:00Z,"]))
    project.levada("import", "log.csv").says("3 faults of 2 machines", "--machines")
    assert element(project, "faults/log/uptime")["values"] == [0, 86400, 0]


@pytest.mark.parametrize(
    ("text", "options", "complaint"),
    [
        ("node,start,end\na,5,3", [], "ends before it starts"),
        ("node,start\na,soon", [], "line 2: `soon`"),
        ("# title\r\nnode,start\r\na,1\r\n\r\nb,soon\r\n", [], "line 5: `soon`"),
        ("node,start,end\na,2026-01-01T00:00:00Z,\nb,0,10", [], "line 3: `0` is not a date"),
        ("node,start,end\na,20260101,20260102\nb,20260231,", [], "line 3: `20260231`"),
        ("node,start\na,1767225600000", [], "line 2: `1767225600000` is too large for seconds"),
        ("node,start,Repaired at\na,1,2", [], "`Repaired at` would be ignored"),
        ("node,start_date,start_time\na,2026-01-01,10:00", [], "both `start_date` and"),
        ("node,start,end\na,1", [], "line 2 has 2 cells"),
        ("node,start\na,nan", [], "negative or too large"),
        (b"node,start\nn\xe4,1\nn\xf6,2", [], "line 2 is not in the UTF-8"),
        ("node,start\n", [], "no faults"),
        ('[{"node_id": 1}]', [], "event_time"),
        (FAULTS, ["--machines", 1], "names 2 machines"),
        (FAULTS, ["--replay", 3], "only 2 machines"),
    ],
)
def test_a_bad_fault_log_is_refused(project, text, options, complaint):
    project.write("log", text)
    project.levada("import", "log", *options, code=2).says(complaint)
    assert not project.home.exists()


@pytest.mark.parametrize(
    "saved",
    [
        b"node,start,end\na,20260101,20260102\nb,20260111,",
        b"node,start,end_time\na,0,86400\nb,864000,NA",
        b"node,start,end\na,1996-01-01,1996-01-02\nb,1996-01-11 00:00,\n,,\n",
        b"# exported\nFaults, all racks\n\nnode,start,end\na,0,86400\n# more\nb,864000,",
        b"NodeName|TimeStart|TimeEnd\na|2026-01-01T00:00:00|2026-01-02\nb|2026-01-11|Unknown",
        b"node,start,end,reason\na,0,86400,caf\xe9\nb,864000,,",
        "node\tstart\tend\r\na\t0\t86400\r\nb\t864000\t\r\n".encode("utf-16"),
    ],
)
def test_each_way_to_write_a_log_gives_the_same_mtbf(project, saved):
    project.write("log.csv", saved)
    [report] = project.levada("import", "log.csv", "--machines", 2, "--json").json
    assert (report["mtbf"], report["warnings"]) == (19 * 86400 / 2, [])


def test_no_log_replaces_another_unnoticed(project):
    project.files({"a/faults.csv": FAULTS, "b/faults.tsv": "node\tstart\nc\t9"})
    project.levada("import", "a/faults.csv", "b/faults.tsv", code=2).says("replace a/faults.csv")
    assert failures(project, "faults/faults/uptime") == 3
    project.levada("import", "b/faults.tsv").says("replaces the log", "no column `end`")


def test_for_a_directory_a_file_in_it_is_suggested(project):
    project.files({"logs/LICENSE": "Free.", "logs/counts.json": "{}", "logs/rack.csv": FAULTS})
    project.levada("import", "logs", code=2).says("is a directory", "such as logs/rack.csv")


def test_negative_numbers_are_added_however_they_are_written(project):
    words = ["--add", 1, "-2.5e-05", "-.5", "-1E+3", 2, "--json"]
    [added] = project.levada("history", "lab/n", *words).json
    assert added["values"] == [1, -2.5e-05, -0.5, -1000, 2]


def test_a_real_fault_log_is_imported(project, shared):
    log = shared / "data/traces/infinitehbd/fault_trace.json"
    [report] = project.levada("import", log, "--machines", 400, "--json").json
    assert report["faults"] == 584 and 220 < report["mtbf"] / 86400 < 240
    assert len(project.levada("history", "faults/fault_trace/machines", "--json").json) == 231
    assert failures(project, "faults/fault_trace/uptime") == report["failures"]


def test_under_real_faults_adapting_nearly_matches_hindsight(project, shared):
    log = shared / "data/traces/infinitehbd/fault_trace.json"
    options = ["--machines", 400, "--replay", "8,64,256", "--json"]
    cases = project.levada("import", log, *options, timeout=300).json[0]["waste"]
    assert len(cases) == 6 and not project.home.exists()
    for case in cases:
        assert case["adaptive"] <= 1.05 * case["best"] and case["best"] < min(
            case["fixed"].values()
        )


@pytest.mark.parametrize("rates", [(1, 10), (10, 1)])
def test_when_the_rate_shifts_adapting_beats_any_one_period(project, rates):
    chance, half = random.Random(2), 170 * 86400
    starts = [(at + chance.random()) * half for at in (0, 1) for _ in range(50 * rates[at])]
    rows = (f"{chance.randrange(400)},{start}\n" for start in starts)
    project.write("log.csv", "node,start\n" + "".join(rows))
    options = ["--machines", 400, "--replay", 64, "--cost", "60s", "--json"]
    [case] = project.levada("import", "log.csv", *options).json[0]["waste"]
    assert case["adaptive"] <= 0.96 * case["best"]
