"""A real S3 server for the whole session, and a bucket for each test."""

import hashlib
import hmac
import http.client
import itertools
import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from urllib.parse import quote
from xml.etree import ElementTree

import pytest

from harness import wait_until

HOST = "127.0.0.1"
KEY_ID, SECRET = "testkey", "testsecret"
# Anyone may read it.
PUBLIC_BUCKET = "public"
bucket_numbers = itertools.count()


def free_ports(count):
    with ExitStack() as held:
        sockets = [held.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [bound.getsockname()[1] for bound in sockets]


def signed_headers(method, port, path, query, body):
    """AWS's signature, version 4."""
    now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    digest = hashlib.sha256(body).hexdigest()
    headers = {"host": f"{HOST}:{port}", "x-amz-content-sha256": digest, "x-amz-date": now}
    lines, names = [f"{name}:{value}" for name, value in headers.items()], ";".join(headers)
    request = "\n".join([method, path, query, *lines, "", names, digest])
    scope = f"{now[:8]}/us-east-1/s3/aws4_request"
    text = f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{hashlib.sha256(request.encode()).hexdigest()}"
    key = f"AWS4{SECRET}".encode()
    for part in [*scope.split("/"), text]:
        key = hmac.digest(key, part.encode(), "sha256")
    fields = f"Credential={KEY_ID}/{scope}, SignedHeaders={names}, Signature={key.hex()}"
    return {**headers, "authorization": f"AWS4-HMAC-SHA256 {fields}"}


class Bucket:
    """A new bucket, and a client for it that shares no code with Levada."""

    def __init__(self, port, name):
        self.port, self.name = port, name
        self.url, self.endpoint = f"s3://{name}", f"http://{HOST}:{port}"
        self.request("PUT")

    def request(self, method, key="", body=b"", query=None):
        path = quote(f"/{self.name}/{key}" if key else f"/{self.name}")
        pairs = sorted((query or {}).items())
        query = "&".join(f"{name}={quote(value, safe='')}" for name, value in pairs)
        headers = signed_headers(method, self.port, path, query, body)
        with closing(http.client.HTTPConnection(HOST, self.port, timeout=60)) as connection:
            connection.request(method, f"{path}?{query}" if query else path, body, headers)
            answer = connection.getresponse()
            data = answer.read()
        if answer.status >= 300:
            raise OSError(f"{method} {path}: {answer.status} {data}")
        return data

    def put(self, objects):
        for key, data in objects.items():
            self.request("PUT", key, data.encode() if isinstance(data, str) else data)

    def get(self, key):
        return self.request("GET", key)

    def delete(self, key):
        self.request("DELETE", key)

    def sizes(self, prefix=""):
        """Maps each key under `prefix`, less that, to its object's size."""
        found, query = {}, {"list-type": "2", "prefix": prefix}
        while True:
            page = ElementTree.fromstring(self.request("GET", query=query))
            for item in page.findall("{*}Contents"):
                found[item.findtext("{*}Key")[len(prefix) :]] = int(item.findtext("{*}Size"))
            if not (token := page.findtext("{*}NextContinuationToken")):
                return found
            query["continuation-token"] = token

    def texts(self, prefix=""):
        return {key: self.get(prefix + key).decode() for key in self.sizes(prefix)}

    def admit(self, project, endpoint=None):
        """Gives a project this server and its keys, and hides any others that the machine has."""
        for name in list(project.env):
            if name.startswith("AWS_") or name.lower().endswith("_proxy"):
                del project.env[name]
        project.env |= {
            "AWS_ENDPOINT_URL": endpoint or self.endpoint,
            "AWS_ACCESS_KEY_ID": KEY_ID,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_CONFIG_FILE": str(project.outside / "config"),
            "AWS_SHARED_CREDENTIALS_FILE": str(project.outside / "credentials"),
            "XDG_CONFIG_HOME": str(project.outside),
        }


def share_volumes(filer_port):
    """Otherwise each bucket's first object waits for volumes of its own."""
    rules = json.dumps({"locations": [{"locationPrefix": "/buckets/", "collection": "all"}]})
    with closing(http.client.HTTPConnection(HOST, filer_port, timeout=60)) as connection:
        connection.request("PUT", "/etc/seaweedfs/filer.conf", rules)
        connection.getresponse().read()


@pytest.fixture(scope="session")
def s3_server():
    """The port of a SeaweedFS on this machine."""
    path = f"{os.environ['PATH']}{os.pathsep}{Path.home() / '.cache/levada-testbed/bin'}"
    if not (weed := shutil.which("weed", path=path)):
        pytest.skip("needs SeaweedFS's `weed`")
    services = ["s3", "master", "volume", "filer"]
    names = [f"{service}.port{kind}" for service in services for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    keys = [{"accessKey": KEY_ID, "secretKey": SECRET}]
    identities = [
        {"name": "test", "credentials": keys, "actions": ["Admin", "Read", "Write", "List"]},
        {"name": "anonymous", "actions": [f"Read:{PUBLIC_BUCKET}"]},
    ]
    # Not pytest's folder, whose path is too long for a socket.
    with tempfile.TemporaryDirectory() as folder, open(f"{folder}/log", "w") as log:
        Path(folder, "s3.json").write_text(json.dumps({"identities": identities}))
        options = {
            **ports,
            "dir": folder,
            "ip": HOST,
            "ip.bind": HOST,
            "master.telemetry": "false",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 64,
            "volume.max": 1000,
            "filer.localSocket": f"{folder}/filer.sock",
            "s3": "true",
            "s3.config": f"{folder}/s3.json",
            "s3.localSocket": f"{folder}/s3.sock",
            "s3.port.iceberg": 0,
        }
        command = [weed, "server", *(f"-{name}={value}" for name, value in options.items())]
        server = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)

        def takes_objects():
            assert server.poll() is None, Path(log.name).read_text()
            with suppress(OSError):
                share_volumes(ports["filer.port"])
                # This stalls until the server has been up for 15 seconds.
                Bucket(ports["s3.port"], f"warm-{next(bucket_numbers)}").put(
                    {"a": os.urandom(4096)}
                )
                return True

        try:
            wait_until(takes_objects, "SeaweedFS takes objects", 120)
            yield ports["s3.port"]
        finally:
            server.kill()
            server.wait()
            for port in ports.values():
                for leftover in Path("/tmp").glob(f"seaweedfs-*-grpc-{port}.sock"):
                    leftover.unlink()


@pytest.fixture
def bucket(s3_server, project):
    """An empty bucket, which `project` can use."""
    bucket = Bucket(s3_server, f"test-{next(bucket_numbers)}")
    bucket.admit(project)
    return bucket
