"""Servers on loopback, for as long as a test needs them."""

import json
import threading
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from unittest import mock

from foresight.cli.main import main


@contextmanager
def running(server):
    """Runs a stand-in that is built on `http.server`. One of Foresight's own needs only `with`."""
    with server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def connect(server):
    """A plain connection, which sends paths and headers exactly as a test gives them."""
    return closing(HTTPConnection(*server.socket.getsockname(), timeout=60))


def call(server, route, body=None, **headers):
    """A GET, or with a body a POST. Returns the status and the JSON."""
    text = body if body is None or isinstance(body, str) else json.dumps(body)
    with connect(server) as connection:
        connection.request("GET" if body is None else "POST", route, text, headers)
        response = connection.getresponse()
        return response.status, json.loads(response.read())


@contextmanager
def started_by(*arguments):
    """The server that a command starts."""
    with (
        mock.patch("foresight.cli.servers.serve_forever") as plain,
        mock.patch("foresight.cli.live.serve_forever", plain),
    ):
        assert main([*map(str, arguments), "--port=0"]) == 0
    with plain.call_args.args[0] as server:
        yield server
