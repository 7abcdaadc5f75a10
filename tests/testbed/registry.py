"""Serves the one image of an OCI folder under any name. Usage: registry.py FOLDER PORT"""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

FOLDER = Path(sys.argv[1])
MANIFEST = json.loads((FOLDER / "index.json").read_text())["manifests"][0]


class Registry(BaseHTTPRequestHandler):
    def do_HEAD(self):
        digest = self.path.rpartition("/")[2] if "/blobs/" in self.path else MANIFEST["digest"]
        body = (FOLDER / "blobs" / digest.replace(":", "/")).read_bytes()
        self.send_response(404 if "/absent/" in self.path else 200)
        self.send_header("Content-Type", MANIFEST["mediaType"])
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Docker-Content-Digest", digest)
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())


ThreadingHTTPServer(("127.0.0.1", int(sys.argv[2])), Registry).serve_forever()
