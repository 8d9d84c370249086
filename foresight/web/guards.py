"""Which requests a server takes: none from a foreign site or without its token, and only those that fit their model.

FastAPI's own body parameters take only `application/json`, which the page and `curl -d` do not send.
"""

import asyncio
import hmac
import json
import re
import socket
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from typing import Any

from fastapi import Depends
from pydantic import BaseModel
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from foresight.games.external.remote import TOKEN_VARIABLE
from foresight.io import Record, parse

LOOPBACK = ("127.0.0.1", "localhost")  # only this machine can reach a server under these names
SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
"""Every response carries these headers, errors included."""
_LARGEST_BODY = 2**20  # bytes
_TIMEOUT = 60  # seconds for a body to arrive


class Refusal(Exception):
    """A route or a guard raises this to answer with an HTTP error. Only OpenAI's error format shows the `code`."""

    def __init__(self, status: int, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.status, self.code = status, code


ErrorFormat = Callable[[Refusal], Record]  # an error format turns a refusal into the JSON body of the response


def plain_error(refusal: Refusal) -> Record:
    """Return the error body that the page and the game protocol expect."""
    return {"error": str(refusal)}


def openai_error(refusal: Refusal) -> Record:
    """Return the error body that OpenAI's clients expect."""
    kind = "server_error" if refusal.status >= 500 else "invalid_request_error"
    return {"error": {"message": str(refusal), "type": kind, "param": None, "code": refusal.code}}


@dataclass
class Guard:
    """Checks the Origin, the Host and the token of every request before it is routed.

    Args:
        host: The address that the server listens on.
        token: The bearer token that clients must send, if any.
        public: The paths that hold no data, and so can be fetched without the token.
        refuse: The function that makes the response to a request that is turned away.
    """

    app: ASGIApp
    host: str
    token: str | None
    public: Collection[str]
    refuse: Callable[[Request, Refusal], Awaitable[Response]]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        refusal = self._site_refusal(request) or self._token_refusal(request)
        respond = await self.refuse(request, refusal) if refusal else self.app
        await respond(scope, receive, send)

    def _site_refusal(self, request: Request) -> Refusal | None:
        """A web page can make a browser call loopback, but only under a foreign Origin or Host."""
        host, origin = request.headers.get("Host", ""), request.headers.get("Origin")
        if origin and origin.partition("://")[2] != host:
            return Refusal(403, "Requests from other sites are refused.")
        if not self._is_our_name(host.rsplit(":", 1)[0].lower()):
            return Refusal(403, "This server answers only as localhost, or under the address that it listens on.")
        return None

    def _is_our_name(self, name: str) -> bool:
        """A foreign site can point its own name at us, but not a number or a name of ours."""
        if self.host in LOOPBACK:
            return name in LOOPBACK
        names = (*LOOPBACK, self.host.lower(), socket.gethostname().lower())
        return name in names or bool(re.fullmatch(r"[\d.]+", name))

    def _token_refusal(self, request: Request) -> Refusal | None:
        if not self.token or (request.method == "GET" and request.scope["path"] in self.public):
            return None
        if hmac.compare_digest(request.headers.get("Authorization", "").encode(), f"Bearer {self.token}".encode()):
            return None
        return Refusal(401, f"The token is missing or wrong. Put it in {TOKEN_VARIABLE}.", "invalid_api_key")


def json_body(model: type[BaseModel]) -> Any:
    """Return a dependency that validates the request's JSON body as `model`."""

    async def read(request: Request) -> BaseModel:
        return parse(model, await read_json_body(request), "The request")

    return Depends(read)


def query(model: type[BaseModel]) -> Any:
    """Return a dependency that validates the query string as `model`. A blank value counts as left out."""

    async def read(request: Request) -> BaseModel:
        return parse(model, {key: value for key, value in request.query_params.items() if value}, "The request")

    return Depends(read)


async def read_json_body(request: Request) -> Any:
    """Return the request's body as JSON, and refuse one that is too large, too slow or malformed."""
    try:
        content = await asyncio.wait_for(_read_within_limit(request), _TIMEOUT)
    except (TimeoutError, ClientDisconnect) as error:
        raise Refusal(408, f"The request did not arrive whole within {_TIMEOUT} seconds.") from error
    try:
        body = json.loads(content)
        json.dumps(body, ensure_ascii=False).encode()  # half of a surrogate pair is no text
    except (ValueError, RecursionError) as error:
        raise Refusal(400, "The request is not valid JSON.") from error
    return body


async def _read_within_limit(request: Request) -> bytearray:
    too_large = Refusal(413, f"A request may have at most {_LARGEST_BODY} bytes.")
    if int(request.headers.get("Content-Length", 0)) > _LARGEST_BODY:
        raise too_large
    content = bytearray()
    async for chunk in request.stream():  # a chunked body does not declare its length
        content += chunk
        if len(content) > _LARGEST_BODY:
            raise too_large
    return content
