"""`levada calibrate`."""

import pytest

RATES = ["cpu", "launch", "cold_read", "cached_read", "write", "cached_write", "metadata"]


def test_the_latest_measurement_is_kept_and_no_file_is_left(project):
    assert project.levada("calibrate", "--list", "--json").json == []
    assert not project.home.exists()
    project.levada("calibrate", "--size", "4M")
    measured = project.levada("calibrate", "--size", "4M", "--store-machines", 8, "--json").json
    assert (measured["store"], measured["store_machines"]) == (".levada/store", 8)
    for name in RATES:
        clients, rates = zip(*measured[name], strict=True)
        assert (clients[0], clients[-1]) == (1, 2 * measured["cores"])
        assert min(rates) > 0
    assert measured["write"][0][1] < measured["cached_write"][0][1]
    assert project.levada("calibrate", "--list", "--json").json == [measured]
    assert "metadata calls" in project.levada("calibrate", "--list").stdout
    assert list((project.home / "store").iterdir()) == []

    project.workflow("steps: {only: {run: 'echo 1'}}")
    assert project.run().json["run"] == 1
    assert project.run().executed == {}


@pytest.mark.parametrize(("size", "words"), [("10", "at least 1MiB"), ("900P", "free space")])
def test_a_size_that_cannot_be_is_refused(project, size, words):
    project.levada("calibrate", "--size", size, code=2).says(words)


def test_a_store_in_s3_is_measured_there(project, bucket, relay):
    project.write("levada.toml", f'store = "{bucket.url}/store"')
    measured = project.levada("calibrate", "--size", "2M", "--json").json
    assert measured["store"] == f"{bucket.url}/store/"
    assert any("draft-" in path for path in relay.take("PUT"))
    assert not [name for name in bucket.sizes() if "draft-" in name]
