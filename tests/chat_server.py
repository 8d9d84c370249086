"""An OpenAI-compatible server on loopback, whose answers a test decides."""

import json
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.servers import running

TORN = object()


def completion(content, finish_reason="stop"):
    choice = {"index": 0, "finish_reason": finish_reason, "message": {"role": "assistant", "content": content}}
    return {"choices": [choice], "usage": {"prompt_tokens": 7, "completion_tokens": 3}}


@contextmanager
def chat_server(answer):
    """Yields the URL. `answer(request, headers)` returns one of these:

    - a reply's text, a list of its parts, or None;
    - a status with an error message;
    - the whole body of a 200, as a dict or as bytes;
    - `TORN`, to close the connection in the middle of the body.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            found = answer(json.loads(self.rfile.read(int(self.headers["Content-Length"]))), self.headers)
            with suppress(ConnectionError):  # the client may have given up
                if found is TORN:
                    self.reply(200, b'{"choices": [', missing=50)
                elif isinstance(found, tuple):
                    self.reply(found[0], {"error": {"message": found[1]}})
                else:
                    self.reply(200, found if isinstance(found, dict | bytes) else completion(found))

        def reply(self, status, body, missing=0):
            body = body if isinstance(body, bytes) else json.dumps(body).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body) + missing))
            self.send_header("retry-after-ms", "1")
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with running(ThreadingHTTPServer(("127.0.0.1", 0), Handler)) as server:
        yield f"http://127.0.0.1:{server.server_port}/v1"
