"""A model behind an OpenAI-compatible API."""

import os
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import openai

from foresight.config.settings import EndpointSettings
from foresight.errors import UserError
from foresight.models.chat import strip_reasoning
from foresight.rollout.players.base import Ask, Player, Reply
from foresight.runtime.progress import notice_once

ENDPOINT = "openai:"
_TOO_LONG = re.compile(r"context.(length|size|window)", re.IGNORECASE)


@dataclass(frozen=True)
class Endpoint:
    model: str
    url: str | None  # None leaves it to the client: OPENAI_BASE_URL, or OpenAI's own

    @classmethod
    def parse(cls, spec: str) -> "Endpoint":
        """`openai:NAME` or `openai:NAME@URL`."""
        found = re.fullmatch(rf"{ENDPOINT}(.+?)(?:@(https?://.+))?", spec)
        if not found:
            raise UserError(f"An endpoint is written {ENDPOINT}NAME or {ENDPOINT}NAME@http://HOST:PORT/v1.")
        if found[2] and (urlsplit(found[2]).username or urlsplit(found[2]).query):
            raise UserError("An endpoint's URL must hold no credentials or query. Put the key in OPENAI_API_KEY.")
        return cls(found[1], found[2])

    def key(self, settings: EndpointSettings) -> str:
        key = os.environ.get(settings.key_variable, "").strip()
        if not key and not (self.url or os.environ.get("OPENAI_BASE_URL")):
            raise UserError(
                f"{ENDPOINT}{self.model} needs a key in {settings.key_variable}, or @URL for another server."
            )
        return key


class EndpointPlayer(Player):
    def __init__(self, endpoint: Endpoint, settings: EndpointSettings, temperature: float, limit: int | None) -> None:
        self.name, self._model, self._key = ENDPOINT + endpoint.model, endpoint.model, endpoint.key(settings)
        self._concurrency = settings.concurrency
        self._options: dict[str, Any] = {"temperature": temperature} | (
            {"max_completion_tokens": limit} if limit else {}
        )
        # The client backs off by itself on 429, 5xx and time-outs. It wants a key even if the server does not.
        self._client = openai.OpenAI(
            api_key=self._key or "none", base_url=endpoint.url, timeout=settings.timeout, max_retries=settings.retries
        )

    def speak(self, asks: Sequence[Ask]) -> list[Reply]:
        with ThreadPoolExecutor(self._concurrency) as pool:
            try:
                return list(pool.map(self._reply, asks))
            except openai.OpenAIError as error:
                cause = str(error).replace(self._key, "[key]") if self._key else str(error)
                raise UserError(f"{self.name} failed: {cause[:500]}\nThe same command resumes.") from None

    def _reply(self, ask: Ask) -> Reply:
        messages: list[Any] = ask.messages()
        while True:
            try:
                answer = self._client.chat.completions.create(model=self._model, messages=messages, **self._options)
                break
            except openai.BadRequestError as error:
                if len(messages) <= 3 or not _TOO_LONG.search(str(error)):
                    raise
                notice_once(f"A history outgrew the context of {self.name}. Its oldest rounds go; the rules stay.")
                del messages[2 : 2 + 2 * (len(messages) // 4)]
        if not hasattr(answer, "choices"):
            raise UserError(f"{self.name} did not answer with a chat completion. Does its URL end in /v1?")
        if not answer.choices or not answer.choices[0].message:
            return Reply("")
        choice = answer.choices[0]
        return Reply(strip_reasoning(choice.message.content or ""), choice.finish_reason == "length")
