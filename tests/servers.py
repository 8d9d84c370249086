"""Servers on loopback, for as long as a test needs them."""

import json
import threading
from contextlib import contextmanager
from http.client import HTTPConnection
from unittest import mock

from foresight.cli.main import main


@contextmanager
def running(server):
    with server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def call(server, route, body=None, **headers):
    """A GET, or with a body a POST. Returns the status and the JSON."""
    connection = HTTPConnection("127.0.0.1", server.server_port)
    text = body if body is None or isinstance(body, str) else json.dumps(body)
    connection.request("GET" if body is None else "POST", route, text, headers)
    with connection.getresponse() as response:
        return response.status, json.loads(response.read())


@contextmanager
def started_by(*arguments):
    """The server that a command starts."""
    with (
        mock.patch("foresight.cli.servers.serve_forever") as plain,
        mock.patch("foresight.cli.live.serve_forever", plain),
    ):
        assert main([*map(str, arguments), "--port=0"]) == 0
    with running(plain.call_args.args[0]) as server:
        yield server
