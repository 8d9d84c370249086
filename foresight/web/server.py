"""Runs a server's routes on uvicorn, behind the guard and with its own error responses."""

import asyncio
import json
import os
import secrets
import socket
import threading
from pathlib import Path
from typing import Any, Self

import uvicorn
from fastapi import APIRouter, FastAPI, Request
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from uvicorn.protocols.http.h11_impl import H11Protocol

from foresight.errors import UserError
from foresight.games.external.remote import TOKEN_VARIABLE
from foresight.web.guards import LOOPBACK, SECURITY_HEADERS, ErrorFormat, Guard, Refusal, plain_error

_CLOSING_TIME = 2  # seconds that a busy route, such as one that indexes a large file, may delay the exit
_HEADER_SECONDS = 60


class Server:
    """A server takes its port when it is made, and answers requests for the length of a `with` block.

    uvicorn runs in a thread, which leaves Ctrl-C, SIGTERM and SIGHUP to the program's own handlers.

    Args:
        routes: The routes, which may raise `UserError` (status 400) or `Refusal`.
        host: The address to listen on. Any but loopback needs a token in FORESIGHT_TOKEN.
        port: The port to listen on, or 0 for any free one.
        page: A folder of static files. They hold no data, so they need no token.
        error_format: The function that writes the body of an error response.
        own_token: If true, and FORESIGHT_TOKEN has no token, the server makes one, which is its `made_token`.
    """

    def __init__(
        self,
        routes: APIRouter,
        host: str,
        port: int,
        page: Path | None = None,
        error_format: ErrorFormat = plain_error,
        own_token: bool = False,
    ) -> None:
        token = _given_token(host)
        self.made_token = secrets.token_urlsafe(24) if own_token and not token else None
        token = token or self.made_token
        self.app = build_app(routes, host, token, page, error_format)
        self.socket = _listen(host, port)
        self.url = f"http://{host}:{self.socket.getsockname()[1]}"
        config = uvicorn.Config(
            self.app,
            headers=list(SECURITY_HEADERS.items()),
            log_config=None,  # so only warnings and errors are shown, on standard error
            access_log=False,  # training makes hundreds of requests a second
            lifespan="off",
            ws="none",
            http=_ImpatientProtocol,
        )
        self._uvicorn = _Uvicorn(config)
        self._ended = threading.Event()  # `Thread.join` would not wait again once Ctrl-C had interrupted it

    def __enter__(self) -> Self:
        threading.Thread(target=self._run, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._ended.wait(_CLOSING_TIME)

    def wait(self) -> None:
        """Block until the server is stopped, or a signal interrupts the caller."""
        self._ended.wait()
        if not self._uvicorn.should_exit:
            raise RuntimeError("The server's thread failed. Its traceback says why.")

    def stop(self) -> None:
        """Tell the server to hang up on its clients and to free its port."""
        self._uvicorn.should_exit = True

    def _run(self) -> None:
        try:
            self._uvicorn.run([self.socket])
        finally:
            self._ended.set()


class _ImpatientProtocol(H11Protocol):
    """Hangs up on a client that never gets to the end of a request's headers, for which uvicorn has no setting."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._await_headers()

    def on_response_complete(self) -> None:
        self._await_headers()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._deadline.cancel()
        super().connection_lost(exc)

    def _await_headers(self) -> None:
        if hasattr(self, "_deadline"):
            self._deadline.cancel()
        self._deadline: asyncio.TimerHandle = self.loop.call_later(_HEADER_SECONDS, self._hang_up_if_still, self.cycle)

    def _hang_up_if_still(self, last_request: object) -> None:
        if self.cycle is last_request:
            self.transport.close()


class _Uvicorn(uvicorn.Server):
    """Hangs up when it stops, which ends every generation. uvicorn itself would wait for them to finish."""

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        for connection in list(self.server_state.connections):
            connection.transport.abort()
        await super().shutdown(sockets)


def check_address(host: str, port: int) -> None:
    """Refuse an address that a server could not take, before a model is loaded for it."""
    _given_token(host)
    _listen(host, port).close()


def _given_token(host: str) -> str | None:
    token = os.environ.get(TOKEN_VARIABLE)
    if host not in LOOPBACK and not token:
        raise UserError(f"Others could reach a server on {host!r}. Put a token in {TOKEN_VARIABLE}, on both ends.")
    return token


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port))
    except (OSError, OverflowError) as error:
        raise UserError(f"Cannot listen on {host}:{port}: {error}. Use another --port.") from error
    # asyncio does not set this on such a socket, and without it each response on a kept connection waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class _AsciiJSONResponse(JSONResponse):
    """A folder's name need not be valid UTF-8, and then only escapes can carry it."""

    def render(self, content: Any) -> bytes:
        return json.dumps(content).encode()


def build_app(routes: APIRouter, host: str, token: str | None, page: Path | None, error_format: ErrorFormat) -> FastAPI:
    """Return an app that serves `routes` behind the guard, and the files of the folder `page` at its root."""

    async def refuse(request: Request, error: Exception) -> JSONResponse:
        refusal = _as_refusal(error, request.app)
        # After a failure uvicorn drops the connection, so the client must not send another request on it.
        headers = {"Connection": "close"} if refusal.status == 500 else {}
        return _AsciiJSONResponse(error_format(refusal), refusal.status, headers)

    app = FastAPI(
        openapi_url=None,  # which also removes /docs and /redoc, whose scripts come from a CDN
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        redirect_slashes=False,
        default_response_class=_AsciiJSONResponse,
        exception_handlers=dict.fromkeys((Refusal, UserError, HTTPException, Exception), refuse),
    )
    app.include_router(routes)
    public = []
    if page:
        # Some installers link a package's files into place.
        app.mount("/", StaticFiles(directory=page, html=True, follow_symlink=True))
        public = ["/", *(f"/{file.name}" for file in page.iterdir())]
    app.add_middleware(Guard, host=host, token=token, public=public, refuse=refuse)
    return app


def _as_refusal(error: Exception, app: FastAPI) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, UserError):
        return Refusal(400, str(error))
    if isinstance(error, HTTPException):  # only routing raises it, for an unknown path or method
        known = (f"{method.upper()} {path}" for path, methods in app.openapi()["paths"].items() for method in methods)
        return Refusal(404, f"There is no such route. Use: {', '.join(known)}.")
    return Refusal(500, "The server failed. Its terminal says why.")  # uvicorn logs the traceback
