"""A stand-in for the Hugging Face Hub, with the routes that its client uses to upload and download."""

import base64
import hashlib
import json
import re
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOKEN, _COMMIT = "hf_right", "c" * 40


@dataclass
class Repository:
    kind: str
    private: bool
    files: dict = field(default_factory=dict)
    earlier: dict = field(default_factory=dict)  # the files of each commit before `main`
    commit: str = _COMMIT


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.commit = _COMMIT  # of the latest answer
        self.repositories, self.failures = {}, []  # the statuses that the next commits get; 0 hangs up

    def answer(self, path, body):
        if path == "/api/whoami-v2":
            return 200, {"name": "ada", "auth": {"accessToken": {"role": "write"}}}
        if path == "/api/validate-yaml":
            return 200, {}
        if path == "/api/repos/create":
            wish = json.loads(body)
            name, kind = f"{wish['organization']}/{wish['name']}", wish.get("type", "model")
            private = wish.get("private", wish.get("visibility") == "private")
            status = 409 if name in self.repositories else 200
            self.repositories.setdefault(name, Repository(kind, private))
            return status, {"url": f"{self.url}/{'datasets/' * (kind == 'dataset')}{name}"}
        name, action, ref, file = re.fullmatch(r"(?:/api/\w+)?/([^/]+/[^/]+)(?:/(\w+)/(\w+)/?(.*))?", path).groups()
        repository = self.repositories[name]
        self.commit = ref if ref in repository.earlier else repository.commit
        if action == "preupload":
            files = json.loads(body)["files"]
            return 200, {"files": [{"path": f["path"], "uploadMode": "regular", "shouldIgnore": False} for f in files]}
        if action == "commit":
            return self._commit(name, body)
        if action == "resolve":
            files = repository.earlier.get(ref, repository.files)
            return (200, files[file]) if file in files else (404, {})
        if action == "tree":
            return 200, []
        return 200, {"id": name, "private": repository.private}

    def _commit(self, name, body):
        if self.failures:
            return self.failures.pop(0), {"error": "It did not work."}
        files = (part["value"] for part in map(json.loads, body.splitlines()) if part["key"] == "file")
        self.repositories[name].files |= {file["path"]: base64.b64decode(file["content"]) for file in files}
        return 200, {"commitUrl": f"{self.url}/{name}/commit/{_COMMIT}", "commitOid": _COMMIT}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        known = self.headers.get("Authorization") == f"Bearer {TOKEN}"
        status, content = self.server.answer(self.path.partition("?")[0], body) if known else (401, {})
        if not status:
            return
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        facts = {"Content-Length": len(content), "ETag": hashlib.sha1(content).hexdigest()}
        facts["X-Repo-Commit"] = self.server.commit
        for name, value in (facts | ({"X-Error-Code": "EntryNotFound"} if status == 404 else {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else content)

    do_POST = do_HEAD = do_GET

    def log_message(self, *_):
        pass
