"""An OpenAI-compatible server on loopback, whose answers a test decides."""

import json
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.servers import running


@contextmanager
def chat_server(answer):
    """`answer(request, headers)` returns a reply's text or None, or a status with an error message. Yields the URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            found = answer(json.loads(self.rfile.read(int(self.headers["Content-Length"]))), self.headers)
            choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": found}}
            status, body = (
                (found[0], {"error": {"message": found[1]}})
                if isinstance(found, tuple)
                else (200, {"choices": [choice]})
            )
            with suppress(ConnectionError):  # the client may have given up
                self.reply(status, body)

        def reply(self, status, body):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("retry-after-ms", "1")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_):
            pass

    with running(ThreadingHTTPServer(("127.0.0.1", 0), Handler)) as server:
        yield f"http://127.0.0.1:{server.server_port}/v1"
