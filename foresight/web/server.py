"""A server that answers only those it is meant for."""

import hmac
import json
import os
import re
import socket
from collections.abc import Callable, Generator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl

from foresight.errors import UserError
from foresight.games.external.protocol import TOKEN_VARIABLE
from foresight.io.files import Record
from foresight.runtime.progress import log

Events = Generator[str, None, None]
Routes = Mapping[str, Callable[[Any], Record | Events]]
"""By "METHOD /path". Each is given a POST's JSON or a GET's query, and may raise UserError or Refusal."""

_LOOPBACK = ("127.0.0.1", "localhost")
_LARGEST_REQUEST = 2**20  # bytes
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Refusal(Exception):
    def __init__(self, status: int, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.status, self.code = status, code


@dataclass(frozen=True)
class Asset:
    """A file of our own. It holds no data, so it needs no token."""

    content: bytes
    kind: str


class JsonServer(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, routes: Routes, host: str, port: int, assets: Mapping[str, Asset] | None = None) -> None:
        self.routes, self.assets, self.host, self.token = routes, assets or {}, host, os.environ.get(TOKEN_VARIABLE)
        if host not in _LOOPBACK and not self.token:
            raise UserError(f"Others could reach a server on {host!r}. Put a token in {TOKEN_VARIABLE}, on both ends.")
        try:
            super().__init__((host, port), _Handler)
        except (OSError, OverflowError) as error:
            raise UserError(f"Cannot listen on {host}:{port}: {error}. Use another --port.") from error

    @property
    def url(self) -> str:
        return f"http://{self.host}:{self.server_port}"

    def goes_by(self, name: str) -> bool:
        """A foreign site can point its own name at us, but not a number or a name of ours."""
        if self.host in _LOOPBACK:
            return name in _LOOPBACK
        return name in (*_LOOPBACK, self.host.lower(), socket.gethostname().lower()) or bool(
            re.fullmatch(r"[\d.]+", name)
        )

    def describe(self, refusal: Refusal) -> Record:
        return {"error": str(refusal)}


class _Handler(BaseHTTPRequestHandler):
    server: JsonServer
    timeout = 60

    def do_GET(self) -> None:
        with suppress(ConnectionError):  # the client has left, so there is nobody to tell
            answer = self._answer()
            if isinstance(answer, Refusal):
                self._send(answer.status, "application/json", json.dumps(self.server.describe(answer)).encode())
            elif isinstance(answer, Asset):
                self._send(200, answer.kind, answer.content)
            elif isinstance(answer, dict):
                self._send(200, "application/json", json.dumps(answer).encode())
            else:
                self._stream(answer)

    do_POST = do_PUT = do_DELETE = do_GET

    def _answer(self) -> Record | Events | Asset | Refusal:
        path, _, query = self.path.partition("?")
        try:
            self._check_site()
            if self.command == "GET" and path in self.server.assets:
                return self.server.assets[path]
            self._check_token()
            route = self.server.routes.get(f"{self.command} {path}")
            if route is None:
                raise Refusal(404, f"There is no such route. Use: {', '.join(self.server.routes)}.")
            return route(self._body() if self.command == "POST" else dict(parse_qsl(query)))
        except Refusal as refusal:
            return refusal
        except UserError as error:
            return Refusal(400, str(error))
        except Exception:  # noqa: BLE001
            log.exception("%s %r failed.", self.command, path)
            return Refusal(500, "The server failed. Its terminal says why.")

    def _check_site(self) -> None:
        """A web page can make a browser call loopback, but only under a foreign Origin or Host."""
        host, origin = self.headers.get("Host", ""), self.headers.get("Origin")
        if origin and origin.partition("://")[2] != host:
            raise Refusal(403, "Requests from other sites are refused.")
        if not self.server.goes_by(host.rsplit(":", 1)[0].lower()):
            raise Refusal(403, "This server answers only as localhost, or under the address that it listens on.")

    def _check_token(self) -> None:
        given, token = self.headers.get("Authorization", ""), self.server.token
        if token and not hmac.compare_digest(given.encode(), f"Bearer {token}".encode()):
            raise Refusal(401, f"The token is missing or wrong. Put it in {TOKEN_VARIABLE}.", "invalid_api_key")

    def _body(self) -> Any:
        length = self.headers.get("Content-Length", "")
        if not length.isdecimal() or len(length) > 9 or int(length) > _LARGEST_REQUEST:
            raise Refusal(413, f"A request needs a Content-Length of at most {_LARGEST_REQUEST}.")
        try:
            body = json.loads(self.rfile.read(int(length)))
            json.dumps(body, ensure_ascii=False).encode()  # half of a surrogate pair is no text
        except (ValueError, RecursionError) as error:
            raise Refusal(400, "The request is not valid JSON.") from error
        return body

    def _send(self, status: int, kind: str, body: bytes) -> None:
        self._begin(status, {"Content-Type": kind, "Content-Length": str(len(body))})
        self.wfile.write(body)

    def _stream(self, events: Events) -> None:
        with closing(events):
            self._begin(200, {"Content-Type": "text/event-stream"})
            for event in events:
                self.wfile.write(f"data: {event}\n\n".encode())

    def _begin(self, status: int, headers: Mapping[str, str]) -> None:
        self.send_response(status)
        for name, value in {**_HEADERS, **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        """Training makes thousands a second."""
