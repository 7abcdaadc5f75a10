"""A relay in front of the S3 server, which can fail."""

import http.client
import itertools
import socket
import threading
from contextlib import closing, suppress

import pytest

from s3 import HOST


class Relay:
    """Stands in front of the server, and notes each request as its method and path.

    Each goes to `meddle`, which may name a fault: "drop" the connection, answer "busy", "hang",
    "cut" the answer short, or "lose" the answer to a request that was carried out.
    """

    BUSY = b"HTTP/1.1 503 Slow Down\r\ncontent-length: 0\r\nconnection: close\r\n\r\n"

    def __init__(self, port):
        self.target, self.requests = (HOST, port), []
        self.meddle = lambda method, path: None
        self.port, self.tls = 0, None
        self.listen()
        self.endpoint = f"http://{HOST}:{self.port}"

    def listen(self):
        self.listener = socket.create_server((HOST, self.port))
        self.port = self.listener.getsockname()[1]
        threading.Thread(target=self.accept, args=[self.listener], daemon=True).start()

    def close(self):
        """Connections are refused until it listens again."""
        with suppress(OSError):
            self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def take(self, method):
        """The paths, with their queries, of such requests since the last call."""
        taken, self.requests = self.requests, []
        return [path for kind, path in taken if kind == method]

    def accept(self, listener):
        with suppress(OSError):
            while True:
                client, _ = listener.accept()
                if self.tls:
                    client = self.tls.wrap_socket(client, True, do_handshake_on_connect=False)
                threading.Thread(target=self.serve, args=[client], daemon=True).start()

    def serve(self, client):
        """One request for each connection."""
        with suppress(OSError), client, client.makefile("rb") as reader:
            head = list(itertools.takewhile(bytes.strip, reader))
            if not head:
                return
            method, path, _ = head[0].decode().split()
            fields = dict(line.lower().split(b":", 1) for line in head[1:])
            body = reader.read(int(fields.get(b"content-length", 0)))
            self.requests.append((method, path))
            fault = self.meddle(method, path)
            if fault == "busy":
                client.sendall(self.BUSY)
            elif fault == "hang":
                reader.read()
            elif fault != "drop":
                answer = self.forward(method, b"".join([*head, b"\r\n", body]))
                client.sendall(answer[: {"cut": -1, "lose": 0}.get(fault)])

    def forward(self, method, request):
        with socket.create_connection(self.target) as server:
            server.sendall(request)
            with http.client.HTTPResponse(server, method=method) as answer:
                answer.begin()
                body = answer.read()
        fields = {name.lower(): value for name, value in answer.getheaders()}
        if fields.pop("transfer-encoding", None):
            fields["content-length"] = len(body)
        lines = [
            f"{name}: {value}\r\n" for name, value in {**fields, "connection": "close"}.items()
        ]
        return f"HTTP/1.1 {answer.status} {answer.reason}\r\n{''.join(lines)}\r\n".encode() + body


@pytest.fixture
def relay(bucket, project):
    """A relay through which `project` reaches `bucket`."""
    with closing(Relay(bucket.port)) as relay:
        bucket.admit(project, relay.endpoint)
        yield relay
