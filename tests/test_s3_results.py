"""A copy of the results in S3, against a real server."""

import shutil

from s3_projects import settings, upper


def test_results_are_kept_in_step(project, bucket, relay):
    project.files({"a.txt": "one", "b b.txt": "two", "c.txt": "three", "d.txt": "four"})
    upper(project, "*.txt")
    settings(project, results=f"{bucket.url}/out")
    project.run()
    assert bucket.texts("out/demo/") == project.results() != {}
    a, b, c, d = (f"out/demo/{name}" for name in project.results())
    relay.take("PUT")
    project.run()
    assert [method for method, _ in relay.requests if method != "GET"] == []
    shutil.rmtree(project.home / "cache")
    project.run()
    assert relay.take("PUT") == []

    bucket.delete(a)
    bucket.put({d: "edited", "out/demo/notes": "mine"})
    project.write("b b.txt", "new")
    (project.root / "c.txt").unlink()
    (project.root / "d.txt").unlink()
    project.run()
    assert bucket.texts() == {a: "ONE", b: "NEW", d: "edited", "out/demo/notes": "mine"}

    bucket.put({c: "mine too"})
    project.write("c.txt", "three")
    project.run(code=1).says(f"{bucket.url}/{c}", "did not write it")
    assert bucket.get(c) == b"mine too"
    bucket.delete(c)
    assert project.run().executed == {}
    assert bucket.get(c) == b"THREE"


def test_only_a_whole_run_of_their_author_removes_results(project, bucket):
    project.files({"a.txt": "one", "b.txt": "two"})
    upper(project, "*.txt")
    settings(project, results=bucket.url)
    project.run()
    before = bucket.texts()
    (project.root / "b.txt").unlink()
    project.run("--until", "upper")
    project.run("--home", project.outside / "other")
    assert bucket.texts() == before
    project.run()
    assert list(bucket.texts().values()) == ["ONE"]
