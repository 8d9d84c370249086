"""The FastAPI app around a server's routes: its guard, its error responses and its static page."""

import json
from pathlib import Path
from typing import Any

from fastapi import APIRouter, FastAPI, Request
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from foresight.errors import UserError
from foresight.web.errors import ErrorFormat, Refusal
from foresight.web.guards import Guard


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
