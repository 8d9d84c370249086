"""FastAPI dependencies that read a request into a pydantic model, as in `step: Annotated[Step, json_body(Step)]`.

FastAPI's own body parameters would not do here. They take only `application/json`, while the page and `curl -d` send
other content types, and its size limit answers in plain text rather than in the server's error format.
"""

import asyncio
import json
from typing import Any

from fastapi import Depends, Request
from pydantic import BaseModel
from starlette.requests import ClientDisconnect

from foresight.io import parse
from foresight.web.guards import Refusal

_LARGEST_BODY = 2**20  # bytes
_TIMEOUT = 60  # seconds for a body to arrive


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
