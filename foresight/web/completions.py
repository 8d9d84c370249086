"""The server behind `foresight serve`: checkpoints under OpenAI's chat API."""

import itertools
import json
import secrets
import time
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field, PositiveInt

from foresight.io import parse
from foresight.io.files import Record
from foresight.models.chat import Chat, ContextError, View, strip_reasoning
from foresight.rollout.players.model import ModelPlayer
from foresight.web.batching import Batcher, Order
from foresight.web.server import Events, JsonServer, Refusal

_REPLY_TOKENS = 256
# What Foresight's sampler does not do, with the value that asks for nothing.
_NEUTRAL: Record = {"n": 1, "top_p": 1, "frequency_penalty": 0, "presence_penalty": 0, "logprobs": False}
_NEUTRAL |= {"tools": [], "logit_bias": {}, "response_format": {"type": "text"}}


class _Part(BaseModel):
    type: Literal["text"]
    text: str


class _Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant"]
    content: Annotated[list[_Part], BeforeValidator(lambda c: [{"type": "text", "text": c}] if type(c) is str else c)]


class _StreamOptions(BaseModel):
    include_usage: bool = False


class _Wish(BaseModel):
    model: str
    messages: list[_Message] = Field(min_length=1)
    temperature: float = Field(default=1.0, ge=0, le=2)
    max_tokens: PositiveInt | None = None
    max_completion_tokens: PositiveInt | None = None
    seed: int = Field(default_factory=lambda: secrets.randbits(48))
    stop: Annotated[
        list[Annotated[str, Field(min_length=1)]], BeforeValidator(lambda s: [s] if type(s) is str else s)
    ] = Field(default_factory=list, max_length=4)
    stream: bool = False
    stream_options: _StreamOptions = _StreamOptions()


@dataclass
class _Answer:
    chat: Chat
    stops: Sequence[str]
    ids: list[int] = field(default_factory=list)
    finish_reason: str = "length"

    def pieces(self, tokens: Generator[int, None, None]) -> Generator[str, None, None]:
        """Holds back half a character, and what may turn out to begin a stop sequence."""
        sent, text, held = 0, "", max(map(len, self.stops), default=1) - 1
        with closing(tokens):
            for token in tokens:
                self.ids.append(token)
                text = self.chat.visible_text(self.ids)
                cuts = [text.index(stop) for stop in self.stops if stop in text]
                if cuts or token in self.chat.stop_ids:
                    text, self.finish_reason = text[: min(cuts, default=None)], "stop"
                    break
                if (sure := len(text.rstrip("\ufffd").rstrip()) - held) > sent:
                    yield text[sent:sure]
                    sent = sure
        yield text[sent:]


class CompletionServer(JsonServer):
    def __init__(self, models: Mapping[str, ModelPlayer], at_once: int, host: str, port: int) -> None:
        super().__init__({"GET /v1/models": self._list, "POST /v1/chat/completions": self._complete}, host, port)
        self._models, self._batcher, self._started = models, Batcher(at_once), int(time.time())

    def describe(self, refusal: Refusal) -> Record:
        kind = "server_error" if refusal.status >= 500 else "invalid_request_error"
        return {"error": {"message": str(refusal), "type": kind, "param": None, "code": refusal.code}}

    def _list(self, _: Record) -> Record:
        facts = {"object": "model", "created": self._started, "owned_by": "foresight"}
        return {"object": "list", "data": [{"id": name, **facts} for name in self._models]}

    def _complete(self, request: Any) -> Record | Events:
        wish = _read_wish(request)
        if wish.model not in self._models:
            raise Refusal(404, f"There is no model {wish.model!r}. Use: {', '.join(self._models)}.", "model_not_found")
        player, asked = self._models[wish.model], wish.max_completion_tokens or wish.max_tokens
        prompt = _prompt(player.chat, wish.messages, asked or 1)
        limit = asked or min(player.chat.reply_limit(_REPLY_TOKENS), player.chat.context - len(prompt))
        temperature = wish.temperature if wish.temperature > 1e-4 else 0.0  # below which logits would overflow
        answer = _Answer(player.chat, wish.stop)
        pieces = answer.pieces(self._batcher.tokens(Order(player.sampler, prompt, limit, temperature, wish.seed)))
        head = {"id": f"chatcmpl-{secrets.token_hex(12)}", "created": int(time.time()), "model": wish.model}
        if wish.stream:
            return self._events(head, pieces, answer, len(prompt) if wish.stream_options.include_usage else None)
        message = {"role": "assistant", "content": "".join(pieces)}
        choice = {"index": 0, "message": message, "finish_reason": answer.finish_reason}
        return head | {"object": "chat.completion", "choices": [choice], "usage": _usage(len(prompt), answer)}

    def _events(self, head: Record, pieces: Events, answer: _Answer, prompt_tokens: int | None) -> Events:
        head = head | {"object": "chat.completion.chunk"}

        def chunk(delta: Record, finish_reason: str | None = None) -> str:
            return json.dumps(head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]})

        with closing(pieces):
            yield chunk({"role": "assistant", "content": ""})
            try:
                yield from (chunk({"content": piece}) for piece in pieces if piece)
            except Refusal as refusal:
                yield json.dumps(self.describe(refusal))
                return
        yield chunk({}, answer.finish_reason)
        if prompt_tokens:
            yield json.dumps(head | {"choices": [], "usage": _usage(prompt_tokens, answer)})
        yield "[DONE]"


def _read_wish(request: Any) -> _Wish:
    if not isinstance(request, dict):
        raise Refusal(400, "The request must be a JSON object.")
    given = {key: value for key, value in request.items() if value is not None}
    for key, neutral in _NEUTRAL.items():
        if given.get(key, neutral) != neutral:
            raise Refusal(400, f"`{key}` is not supported. Leave it out.", "unsupported_parameter")
    return parse(_Wish, given, "The request")


def _prompt(chat: Chat, messages: Sequence[_Message], room: int) -> list[int]:
    """As in training: no system message, so its text joins the user's, and no earlier reasoning."""
    sides = itertools.groupby(messages, lambda message: message.role == "assistant")
    texts = ["\n\n".join(part.text for message in its for part in message.content) for _, its in sides]
    if "assistant" in (messages[0].role, messages[-1].role):
        raise Refusal(400, "The messages must begin and end with one from the user or the system.")
    view = View(chat)
    try:
        for seen, said in itertools.zip_longest(texts[::2], map(strip_reasoning, texts[1::2])):
            view.show(seen, room)
            if view.forgot:
                raise ContextError
            if said is not None:
                view.record(chat.encode_reply(said), said)
    except ContextError as error:
        message = f"The messages and the reply exceed the context length of {chat.context} tokens."
        raise Refusal(400, message, "context_length_exceeded") from error
    return view.row


def _usage(prompt_tokens: int, answer: _Answer) -> Record:
    drawn = len(answer.ids)
    return {"prompt_tokens": prompt_tokens, "completion_tokens": drawn, "total_tokens": prompt_tokens + drawn}
