"""Servers on loopback, for as long as a test needs them."""

import json
import socket
import socketserver
import threading
from contextlib import closing, contextmanager, suppress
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
def forwarded(server):
    """Yields the address of another port that leads to the server, as `ssh -L` makes one."""

    def copy(source, target):
        with suppress(OSError):  # either end may hang up at any time
            while data := source.recv(65536):
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    class Forward(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(server.socket.getsockname()) as inner:
                threading.Thread(target=copy, args=(self.request, inner), daemon=True).start()
                copy(inner, self.request)

    tunnel = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Forward)
    tunnel.daemon_threads = True
    with running(tunnel):
        yield f"http://127.0.0.1:{tunnel.server_address[1]}"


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
