"""Logs of jobs in SWF and from Galaxy: importing them, and scoring the model of risk on them."""

KTH = "data/traces/swf/KTH-SP2-1996-2.1-cln.swf.gz"


def test_the_model_beats_plain_rates_on_the_kth_log(project, shared):
    scores = project.levada("risk", "--replay", shared / KTH, "--json").json
    brier = scores["all"]
    assert (brier["jobs"], scores["total"]["failed_jobs"]) == (28_476, 7_946)
    assert brier["model"] < min(0.72 * brier["overall_rate"], 0.9 * brier["user_rate"])
    assert all(abs(it["predicted"] - it["observed"]) < 0.08 for it in scores["calibration"])


def swf(jobs):
    """Each job is its submission, run time and status."""
    rest = "1 1 -1 -1 -1 -1 -1"
    line = "{} {} 0 {} 1 -1 -1 1 60 -1 {} " + rest + "\r\n"
    lines = [line.format(number, *job) for number, job in enumerate(jobs, 1)]
    return ("\ufeff; Version: 2.2\r\n" + "".join(lines)).encode()


def test_a_replay_never_sees_a_job_that_has_not_ended(project):
    project.write("log.swf", swf([(second, 100, 0) for second in range(50)]))
    assert project.levada("risk", "--replay", "log.swf", "--json").json["all"]["model"] == 1


def test_job_logs_are_imported(project, shared):
    tables = sorted((shared / "data/traces/galaxy").glob("*.csv"))
    reports = project.levada("import", "--json", shared / KTH, *tables).json
    assert (reports[0]["tasks"], reports[0]["format"]) == (28_476, "SWF 2.2")
    assert sum(report["tasks"] for report in reports[1:]) == 1_445
    project.workflow("steps: {cutadapt: {run: echo}}")
    assert "another version" in project.levada("risk", "--json").json["causes"][0]["evidence"]


def test_faults_in_job_logs_are_named(project):
    project.write("log.swf", swf([(0, 5, 1), (1, 5, 5)]))
    project.levada("import", "log.swf").says("1 task", "neither completed nor failed: 1")
    project.write("short.swf", swf([(0, 5, 1)]) + b"2 3 4\n")
    project.levada("import", "short.swf", code=2).says("line 3", "18 fields")
    project.write("jobs.csv", "Tool;STATE;Runtime (Sec)\nsort;ok;3\nsort;error;soon\n")
    project.levada("import", "jobs.csv", code=2).says("line 3", "`soon` is not a number")


def test_no_galaxy_job_is_taken_for_another(project):
    project.write(
        "jobs.csv",
        "id,cloud,tool_id,state,memory.max_usage_in_bytes,memory.peak\n"
        "3,,sort,ok,5,\n,,sort,ok,,7\na,east,sort,ok,5,\na,west,sort,ok,5,\na,west,sort,ok,5,\n",
    )
    project.levada("import", "jobs.csv").says("4 tasks", "listed before: 1")
    lineage = project.levada("why", "sort", "line-3", "--json").json["lineage"]
    assert lineage["activation"]["peak_memory"] == 7
