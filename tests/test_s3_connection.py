"""Reaching a real S3 server: credentials, certificates, failed requests and outages."""

import collections
import hashlib
import random
import signal
import ssl
import subprocess
import time

import pytest

from harness import wait_until
from s3 import HOST, KEY_ID, PUBLIC_BUCKET, SECRET, Bucket
from s3_projects import drop_cache, outputs, settings, upper
from storage import MIB

# More than two parts.
LARGE = random.Random(1).randbytes(17 * MIB)


def sha256(data):
    return hashlib.sha256(data).hexdigest()


@pytest.mark.parametrize("use", ["input", "store", "results"])
def test_wrong_access_is_refused_before_any_work(project, bucket, relay, use):
    def refusal(url, **env):
        project.write("a.txt", "a")
        upper(project, f"{url}/*.txt" if use == "input" else "*.txt")
        settings(project, **({} if use == "input" else {use: url}))
        outcome = project.run(code=2, env=env)
        assert not project.home.exists()
        assert "hush" not in outcome.stderr + outcome.stdout
        return outcome

    refusal(bucket.url, AWS_ACCESS_KEY_ID="", AWS_SECRET_ACCESS_KEY="").says("no S3 credentials")
    refusal(bucket.url, AWS_ENDPOINT_URL=f"http://me:hush@{HOST}:{relay.port}").says("endpoint")
    assert relay.requests == []
    refusal(bucket.url, AWS_SECRET_ACCESS_KEY="hush").says("403", "credentials")
    refusal("s3://no-such-bucket").says("NoSuchBucket")
    refusal(f"gs://{bucket.name}").says("gs://", "s3://")
    relay.close()
    refusal(bucket.url).says(f"no answer from {relay.endpoint}")


def test_profiles_and_anonymous_access(project, bucket):
    public = Bucket(bucket.port, PUBLIC_BUCKET)
    public.put({"a.txt": "open"})
    bucket.put({"a.txt": "closed"})
    project.env |= {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}
    keys = f"[lab]\naws_access_key_id = {KEY_ID}\naws_secret_access_key = {SECRET}\n"
    project.write(project.env["AWS_SHARED_CREDENTIALS_FILE"], keys)
    upper(project, f"{bucket.url}/a.txt")
    project.run(env={"AWS_PROFILE": "lab"})
    assert project.lines("upper") == ["CLOSED"]

    project.write("levada.toml", f'[s3]\nendpoint = "{bucket.endpoint}"\nanonymous = true\n')
    project.run(code=2).says("403")
    project.run("-i", f"texts={public.url}/a.txt")
    assert project.lines("upper") == ["OPEN"]


def test_https_needs_a_trusted_certificate(project, bucket, relay):
    key, certificate = project.outside / "key.pem", project.outside / "certificate.pem"
    request = f"""
        openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test
        -addext subjectAltName=IP:{HOST} -addext basicConstraints=critical,CA:FALSE
    """
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True)
    relay.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    relay.tls.load_cert_chain(certificate, key)
    bucket.admit(project, relay.endpoint.replace("http:", "https:"))
    bucket.put({"a.txt": "one"})
    upper(project, f"{bucket.url}/*.txt")
    project.run(code=2).says("certificate")
    project.run(env={"SSL_CERT_FILE": str(certificate)})
    assert outputs(project) == {"a": "ONE"}


def test_every_request_may_fail_once(project, bucket, relay):
    bucket.put({"in/large.bin": LARGE, "in/small.bin": LARGE[:1000]})
    settings(project, store=f"{bucket.url}/store", results=f"{bucket.url}/out")
    project.workflow(
        """
        name: demo
        inputs: {data: <url>/in/*.bin}
        steps: {copy: {each: {x: data}, run: cat $x > c.bin, out: c.bin}}
        outputs: {copy: copy}
        """,
        url=bucket.url,
    )
    seen = collections.Counter()

    def meddle(method, path):
        seen[method, path] += 1
        faults = ["busy", "cut", "drop"] if method == "GET" else ["busy", "lose"]
        return dict(enumerate(faults, 1)).get(seen[method, path])

    relay.meddle = meddle
    project.run()
    assert sha256(bucket.get("out/demo/copy/large.bin")) == sha256(LARGE)
    drop_cache(project)
    seen.clear()
    assert sha256(project.levada("cat", "copy", "large").data) == sha256(LARGE)


WAITING = """
    steps:
      first: {run: note begun; await_note go; printf %5000s first; note made}
"""


def test_an_outage_pauses_the_run(project, bucket, relay):
    settings(project, store=f"{bucket.url}/store")
    project.workflow(WAITING)
    running = project.start()
    project.await_note("begun")
    relay.close()
    project.note("go")
    project.await_note("made")
    time.sleep(3)
    assert running.process.poll() is None
    relay.listen()
    running.wait().says("waiting up to 10 minutes")
    drop_cache(project)
    assert project.cat("first") == "first".rjust(5000)


@pytest.mark.parametrize(("method", "fault"), [("PUT", "drop"), ("PUT", "hang"), ("GET", "busy")])
def test_an_interruption_ends_an_outage(project, bucket, relay, method, fault):
    bucket.put({"in/a.txt": "a" * 100})
    settings(project, store=f"{bucket.url}/store")
    upper(project, f"{bucket.url}/in/*.txt")

    def is_hit(kind, path):
        return kind == method and path.endswith((".pack", ".txt"))

    relay.meddle = lambda *request: is_hit(*request) and fault
    running = project.start()
    wait_until(lambda: any(is_hit(*request) for request in relay.requests), "the outage is met")
    running.signal(signal.SIGINT)
    running.wait(130)
    relay.meddle = lambda *_: None
    assert project.run().executed == {"upper": 1}
