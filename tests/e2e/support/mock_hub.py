"""One repository of a Hugging Face hub, on loopback.

As on the real hub, weights redirect to another origin and small files redirect within the hub.
"""

import hashlib
import json
import threading
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote, urlsplit

REPO = "owner/name"
MAX_RESPONSE_BYTES = 50 * 10**9


@dataclass
class Request:
    method: str
    path: str
    headers: Message
    to_storage: bool


def is_large(name):
    return name.endswith((".gguf", ".safetensors"))


class MockHub:
    def __init__(self):
        self.files = {}
        self.commit = "a" * 40
        self.revisions = {}  # commits, by the names of branches other than main
        self.token = None
        self.refusals = []  # a status and headers for each of the next requests
        self.sizes = {}  # lies, by file name
        self.status = None  # if set, the answer to everything
        self.etags = {}  # lies, by file name
        self.location = None  # if set, where weights redirect to
        self.honours_ranges = True
        self.send = lambda body, write: write(body)  # for a download of weights
        self.requests = []
        self.servers = [ThreadingHTTPServer(("127.0.0.1", 0), Handler) for _ in range(2)]
        self.url, self.storage_url = (f"http://127.0.0.1:{s.server_port}" for s in self.servers)
        for server in self.servers:
            server.hub = self
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        for server in self.servers:
            server.shutdown()
            server.server_close()

    def etag(self, name):
        data = self.files[name]
        git_object = b"blob %d\0" % len(data) + data
        digest = hashlib.sha256(data) if is_large(name) else hashlib.sha1(git_object)
        return self.etags.get(name, digest.hexdigest())

    def downloads(self):
        """The Range header of each download of weights."""
        return [r.headers["Range"] for r in self.requests if r.to_storage and r.method == "GET"]


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def reply(self, code, headers=None, body=b"", send=None):
        self.send_response(code)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            send(body, self.wfile.write) if send else self.wfile.write(body)

    def do_GET(self):
        hub = self.server.hub
        to_storage = self.server is hub.servers[1]
        hub.requests.append(Request(self.command, self.path, self.headers, to_storage))
        path = unquote(urlsplit(self.path).path)
        if hub.status:
            self.reply(hub.status)
        elif hub.refusals:
            self.reply(*hub.refusals.pop(0))
        elif to_storage:
            self.serve_weights(hub, path[1:])
        elif hub.token and self.headers["Authorization"] != f"Bearer {hub.token}":
            self.reply(401, {"X-Error-Message": "Access is restricted"})
        elif path.startswith(f"/api/models/{REPO}/"):
            self.describe(hub, *urlsplit(self.path).path.split("/")[5:])
        elif path.startswith(f"/{REPO}/resolve/"):
            self.redirect(hub, path.split("/", 5)[5])
        elif path.startswith("/small/"):
            name = path.removeprefix("/small/")
            headers = {"ETag": f'W/"{hub.etag(name)}"', "X-Repo-Commit": hub.commit}
            self.reply(200, headers, hub.files[name])
        else:
            self.reply(404)

    do_HEAD = do_GET

    def describe(self, hub, what, revision, *rest):
        commits = {"main": hub.commit} | hub.revisions
        commit = (commits | {c: c for c in commits.values()}).get(unquote(revision))
        if commit is None or rest:
            return self.reply(404, {"X-Error-Message": f"Invalid rev id: {revision}"})
        siblings = [{"rfilename": name} for name in hub.files]
        tree = [
            {"type": "file", "path": name, "size": len(data), "oid": hub.etag(name)}
            for name, data in hub.files.items()
        ]
        answer = tree if what == "tree" else {"id": REPO, "sha": commit, "siblings": siblings}
        self.reply(200, body=json.dumps(answer).encode())

    def redirect(self, hub, name):
        if not is_large(name):
            return self.reply(307, {"Location": f"/small/{quote(name)}"})
        headers = {
            "Location": hub.location or f"{hub.storage_url}/{quote(name)}",
            "X-Repo-Commit": hub.commit,
            "X-Linked-ETag": f'"{hub.etag(name)}"',
            "X-Linked-Size": hub.sizes.get(name, len(hub.files[name])),
        }
        self.reply(302, headers, b"Found")

    def serve_weights(self, hub, name):
        data = hub.files[name]
        if name in hub.sizes and not (self.headers["Range"] and hub.honours_ranges):
            return self.reply(400)
        if not (self.headers["Range"] and hub.honours_ranges):
            return self.reply(200, {"ETag": '"no-digest"'}, data, hub.send)
        first, last = self.headers["Range"].removeprefix("bytes=").split("-")
        # A file that is said to be larger goes on with zeros.
        size = hub.sizes.get(name, len(data))
        if size > MAX_RESPONSE_BYTES and not last:
            return self.reply(400)
        first, end = int(first), int(last or size - 1) + 1
        headers = {"Content-Range": f"bytes {first}-{end - 1}/{size}"}
        self.reply(206, headers, data[first:end].ljust(end - first, b"\0"), hub.send)
