"""How a server tells its client that a request has failed."""

from collections.abc import Callable

from foresight.io import Record


class Refusal(Exception):
    """A route or a guard raises this to answer with an HTTP error. Only OpenAI's error format shows the `code`."""

    def __init__(self, status: int, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.status, self.code = status, code


ErrorFormat = Callable[[Refusal], Record]
"""An error format turns a refusal into the JSON body of the response."""


def plain_error(refusal: Refusal) -> Record:
    """Return the error body that the page and the game protocol expect."""
    return {"error": str(refusal)}


def openai_error(refusal: Refusal) -> Record:
    """Return the error body that OpenAI's clients expect."""
    kind = "server_error" if refusal.status >= 500 else "invalid_request_error"
    return {"error": {"message": str(refusal), "type": kind, "param": None, "code": refusal.code}}
