"""A model behind an OpenAI-compatible API, and the reading of its chat completions."""

import itertools
import json
import os
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from pydantic import BaseModel, Field, ValidationError

from foresight.config.settings import EndpointSettings
from foresight.errors import UserError, describe
from foresight.io import KEYLESS
from foresight.rollout.players.base import Ask
from foresight.rollout.players.paid import PaidPlayer, ServiceFailure, is_cut_off
from foresight.runtime import notice_once
from foresight.runtime.paid_replies import PaidReply

ENDPOINT = "openai:"
NO_ADDRESS = "http://address.invalid"  # stands in stored settings, which never have an endpoint's own
_OPENAI = "https://api.openai.com/v1"
_NO_KEY = "An address from a file gets no key. Give it on the command line, or in OPENAI_BASE_URL."
_TOO_LONG = re.compile(r"context.(length|size|window)", re.IGNORECASE)
_BARE_ADDRESS = re.compile(r".@.*(://|:\d+(/|$)|/v1/?$)")  # a model's own name may have an @ too
_FORM = f"An endpoint is written {ENDPOINT}NAME or {ENDPOINT}NAME@http://HOST:PORT/v1."


@dataclass(frozen=True)
class Endpoint:
    """A model's name, and the address of the service that has it."""

    model: str
    url: str | None  # None leaves it to the client: OPENAI_BASE_URL, or OpenAI's own
    keyless: bool = False  # if only a file names the address

    @classmethod
    def parse(cls, spec: str) -> "Endpoint":
        """Reads `openai:NAME` or `openai:NAME@URL`."""
        found = re.fullmatch(rf"{ENDPOINT}(.+?)(?:@(https?://.+?)((?:{KEYLESS})*))?", spec)
        if not found or _BARE_ADDRESS.search(found[1]) or "://" in found[1]:
            raise UserError(_FORM)
        try:
            address = urlsplit(found[2] or "")
            _ = address.port  # which raises unless it is a number
        except ValueError as error:
            raise UserError(_FORM) from error
        if address.username or address.query:
            raise UserError("An endpoint's URL must hold no credentials or query. Put the key in OPENAI_API_KEY.")
        trusted = {os.environ.get("OPENAI_BASE_URL", "").rstrip("/"), _OPENAI}
        return cls(found[1], found[2], bool(found[3]) and found[2].rstrip("/") not in trusted)

    @property
    def name(self) -> str:
        """Returns the name that manifests and episodes know it by. Where it is does not say who it is."""
        return ENDPOINT + self.model

    def key(self, settings: EndpointSettings) -> str:
        """Returns the key from the environment. Only another server than OpenAI's may do without one."""
        if self.url == NO_ADDRESS:
            raise UserError(f"A run does not store an endpoint's address. Give {self.name} again, with its @URL.")
        key = "" if self.keyless else os.environ.get(settings.key_variable, "").strip()
        if not key and not (self.url or os.environ.get("OPENAI_BASE_URL")):
            raise UserError(f"{self.name} needs a key in {settings.key_variable}, or @URL for another server.")
        return key


class EndpointPlayer(PaidPlayer):
    """Asks an endpoint for each reply, again if the service fails, and stops the run if it keeps failing."""

    def __init__(self, endpoint: Endpoint, settings: EndpointSettings, temperature: float, limit: int | None) -> None:
        import openai  # slow to import

        limit = settings.reply_tokens or limit
        options = {"temperature": temperature} | ({"max_completion_tokens": limit} if limit else {})
        super().__init__(endpoint.name, settings.concurrency, options)
        self._model, self._key, self._retries = endpoint.model, endpoint.key(settings), settings.retries
        # The client backs off by itself on 429, 5xx and time-outs. It wants a key even if the server does not.
        patience = {"timeout": settings.timeout, "max_retries": settings.retries}
        self._client = openai.OpenAI(api_key=self._key or "none", base_url=endpoint.url, **patience)  # type: ignore[arg-type]
        self._advice = _NO_KEY if endpoint.keyless else "The same command resumes."
        # Ollama knows only the older name of the limit, which OpenAI's reasoning models refuse.
        is_openai = self._client.base_url.host == "api.openai.com"
        self._sent = options | ({"max_tokens": limit} if limit and not is_openai else {})

    def buy(self, ask: Ask) -> PaidReply:
        import openai

        messages = ask.messages()
        while True:
            sent = self._sent
            try:
                return self._request(messages, sent)
            except (openai.OpenAIError, ServiceFailure) as error:
                refused = isinstance(error, openai.BadRequestError | ServiceFailure)
                named = [name for name in ("max_tokens", "temperature") if name in sent and f"'{name}'" in str(error)]
                if refused and named and "unsupported" in str(error).casefold():
                    notice_once(f"{self.name} takes no {named[0]}, so none is sent.")
                    self._sent = {name: value for name, value in sent.items() if name != named[0]}
                    continue
                if len(messages) <= 3 or not (refused and _TOO_LONG.search(str(error))):
                    cause = str(error).replace(self._key, "[key]") if self._key else str(error)
                    raise UserError(f"{self.name} failed: {cause[:500]}\n{self._advice}") from None
            notice_once(f"A history outgrew the context of {self.name}. Its oldest rounds go; the rules stay.")
            del messages[2 : 2 + 2 * (len(messages) // 4)]

    def _request(self, messages: list[Any], options: dict[str, Any]) -> PaidReply:
        """Retries the failures that come with the status 200, which the client takes for successes."""
        create, failures = self._client.chat.completions.with_raw_response.create, itertools.count()
        while True:
            answer = create(model=self._model, messages=messages, **options).http_response
            try:
                return read_completion(answer.content, self.name)
            except ServiceFailure as failure:
                earlier = next(failures)
                if earlier == self._retries or _TOO_LONG.search(str(failure)):
                    raise
                time.sleep(_pause(earlier, answer.headers))


def _pause(earlier_failures: int, headers: Mapping[str, str]) -> float:
    """Waits as the client does: for the seconds that the server asks for, or else twice as long each time."""
    for header, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        if headers.get(header, "").isdecimal():
            return min(60.0, unit * int(headers[header]))
    return 0.5 * 2 ** min(4, earlier_failures)


class _Part(BaseModel):
    type: str = "text"
    text: Any = None
    refusal: Any = None


class _Message(BaseModel):
    content: Any = None  # as `str`, pydantic would refuse half an emoji
    refusal: Any = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None
    error: Any = None


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)
    usage: Any = None


def read_completion(body: bytes, player: str) -> PaidReply:
    """Returns the reply in an answer with the status 200, or raises a ServiceFailure that says what came instead."""
    text = body.decode("utf-8-sig", errors="replace")
    try:
        found = json.loads(text, strict=False)
    except ValueError:
        hint = "Its JSON is cut off or malformed." if text.lstrip().startswith("{") else "Does its URL end in /v1?"
        raise ServiceFailure(f"it did not answer with a chat completion. {hint}") from None
    if isinstance(found, dict):
        _check_no_error(found.get("error"))
    try:
        return _reply(_Completion.model_validate(found), player)
    except ValidationError as error:
        raise ServiceFailure(f"it did not answer with a chat completion ({describe(error)}): {text}") from None


def _check_no_error(error: Any) -> None:
    if error:
        raise ServiceFailure(str(error.get("message") or error if isinstance(error, dict) else error))


def _reply(completion: _Completion, player: str) -> PaidReply:
    choice, usage = completion.choices[0], completion.usage if isinstance(completion.usage, dict) else {}
    _check_no_error(choice.error)
    cut_off, said = is_cut_off(choice.finish_reason), _text(choice.message.content) or _text(choice.message.refusal)
    if not said and not choice.finish_reason:  # a model may end without a word, but then the service says that it did
        raise ServiceFailure("its answer has neither a reply nor a finish_reason.")
    counts = [usage.get(name) for name in ("prompt_tokens", "completion_tokens")]
    prompt_tokens, completion_tokens = (count if isinstance(count, int) else 0 for count in counts)
    return PaidReply(player, said, cut_off, prompt_tokens, completion_tokens)


def _text(content: Any) -> str:
    """Joins a list of parts, without those that are not speech, such as reasoning."""
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list):
        return "".join(map(_text, content))
    part = _Part.model_validate(content)
    return _text(part.text or part.refusal) if part.type in ("text", "output_text", "refusal") else ""
