"""A JSON server that answers only those it is meant for."""

import hmac
import json
import os
from collections.abc import Callable, Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import urlsplit

from foresight.errors import UserError
from foresight.files import Record
from foresight.games.external.protocol import TOKEN_VARIABLE

Routes = Mapping[str, Callable[[Any], Record]]
"""By "METHOD /path". Each is given the request's JSON, and may raise UserError or Refusal."""

_LOOPBACK = ("127.0.0.1", "localhost")
_LARGEST_REQUEST = 2**20  # bytes


class Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class JsonServer(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, routes: Routes, host: str, port: int) -> None:
        self.routes, self.host, self.token = routes, host, os.environ.get(TOKEN_VARIABLE)
        if host not in _LOOPBACK and not self.token:
            raise UserError(f"Others could reach a server on {host!r}. Put a token in {TOKEN_VARIABLE}, on both ends.")
        try:
            super().__init__((host, port), _Handler)
        except (OSError, OverflowError) as error:
            raise UserError(f"Cannot listen on {host}:{port}: {error}. Use another --port.") from error

    @property
    def url(self) -> str:
        return f"http://{self.host}:{self.server_port}"


class _Handler(BaseHTTPRequestHandler):
    server: JsonServer
    timeout = 60

    def do_GET(self) -> None:
        try:
            self._admit()
            route = self.server.routes.get(f"{self.command} {self.path}")
            if route is None:
                raise Refusal(404, f"There is no such route. Use: {', '.join(self.server.routes)}.")
            self._send(200, route(self._body() if self.command == "POST" else None))
        except (Refusal, UserError) as error:
            self._send(error.status if isinstance(error, Refusal) else 400, {"error": str(error)})

    do_POST = do_GET

    def _admit(self) -> None:
        """A web page can make a browser call loopback, but only under a foreign Origin or Host."""
        host, origin, token = self.headers.get("Host", ""), self.headers.get("Origin"), self.server.token
        if origin and urlsplit(origin).netloc != host:
            raise Refusal(403, "Requests from other sites are refused.")
        if not token and host.rsplit(":", 1)[0] not in _LOOPBACK:
            raise Refusal(403, "This server answers only as localhost.")
        if token and not hmac.compare_digest(
            self.headers.get("Authorization", "").encode(), f"Bearer {token}".encode()
        ):
            raise Refusal(401, f"The token is missing or wrong. Put it in {TOKEN_VARIABLE}.")

    def _body(self) -> Any:
        length = self.headers.get("Content-Length", "")
        if not length.isdecimal() or len(length) > 9 or int(length) > _LARGEST_REQUEST:
            raise Refusal(413, f"A request needs a Content-Length of at most {_LARGEST_REQUEST}.")
        try:
            return json.loads(self.rfile.read(int(length)))
        except (ValueError, RecursionError) as error:
            raise Refusal(400, "The request is not valid JSON.") from error

    def _send(self, status: int, content: Record) -> None:
        body = json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        """Training makes thousands a second."""
