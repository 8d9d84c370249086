"""The server behind `foresight serve`: checkpoints under OpenAI's chat API."""

import itertools
import json
import re
import secrets
import time
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Annotated, Literal

from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, BeforeValidator, Field, PositiveInt

from foresight.io import Record, parse
from foresight.models.chat import Chat, ContextError, View
from foresight.models.reasoning import strip_reasoning
from foresight.rollout.players.model import ModelPlayer
from foresight.web.batching import Batcher, Generation
from foresight.web.guards import Refusal, openai_error, read_json_body
from foresight.web.server import Server

_REPLY_TOKENS = 256
# What Foresight's sampler does not do, with the value that asks for nothing.
_NEUTRAL: Record = {"n": 1, "top_p": 1, "frequency_penalty": 0, "presence_penalty": 0, "logprobs": False}
_NEUTRAL |= {"tools": [], "logit_bias": {}, "response_format": {"type": "text"}, "tool_choice": "none", "store": False}
_HALF_A_MARK = re.compile(r"[<\[◁][^\s>\]▷]{,24}\Z")
_Stop = Annotated[str, Field(min_length=1)]


class _Part(BaseModel):
    type: Literal["text"]
    text: str


class _Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant"]
    content: Annotated[list[_Part], BeforeValidator(lambda c: [{"type": "text", "text": c}] if type(c) is str else c)]


class _StreamOptions(BaseModel):
    include_usage: bool = False


class _ChatRequest(BaseModel):
    model: str
    messages: list[_Message] = Field(min_length=1)
    temperature: float = Field(default=1.0, ge=0, le=2)
    max_tokens: PositiveInt | None = None
    max_completion_tokens: PositiveInt | None = None
    seed: int = Field(default_factory=lambda: secrets.randbits(48))
    stop: Annotated[list[_Stop], BeforeValidator(lambda s: [s] if type(s) is str else s)] = Field([], max_length=4)
    stream: bool = False
    stream_options: _StreamOptions = _StreamOptions()


@dataclass
class _Answer:
    chat: Chat
    stops: Sequence[str]
    ids: list[int] = field(default_factory=list)
    finish_reason: str = "length"
    text: str = ""

    async def pieces(self, tokens: AsyncGenerator[int]) -> AsyncGenerator[str]:
        """Yield the text as it grows, holding back half a character and what may begin a stop sequence or a mark."""
        sent, held = "", max(map(len, self.stops), default=1) - 1
        async with aclosing(tokens):
            async for token in tokens:
                self.ids.append(token)
                self.text = self.chat.visible_text(self.ids)
                sent = sent if self.text.startswith(sent) else ""  # what was sent has turned out to be reasoning
                cuts = [self.text.index(stop) for stop in self.stops if stop in self.text]
                if cuts or token in self.chat.stop_ids:
                    self.text, self.finish_reason = self.text[: min(cuts, default=None)], "stop"
                    break
                if (sure := len(_HALF_A_MARK.sub("", self.text).rstrip("\ufffd").rstrip()) - held) > len(sent):
                    yield self.text[len(sent) : sure]
                    sent = self.text[:sure]
        yield self.text[len(sent) :]


class _Completions:
    """Holds the models, and has a method for each route."""

    def __init__(self, models: Mapping[str, ModelPlayer], batch_size: int) -> None:
        self._models, self._batcher, self._started = models, Batcher(batch_size), int(time.time())

    def models(self) -> Record:
        """List the models."""
        facts = {"object": "model", "created": self._started, "owned_by": "foresight"}
        return {"object": "list", "data": [{"id": name, **facts} for name in self._models]}

    async def complete(self, request: Request) -> Record | StreamingResponse:
        """Answer a chat, whole or as a stream of events."""
        body = _parse_request(await read_json_body(request))
        if body.model not in self._models:
            raise Refusal(404, f"There is no model {body.model!r}. Use: {', '.join(self._models)}.", "model_not_found")
        player = self._models[body.model]
        generation = await _generation(player, body)
        answer, prompt_tokens = _Answer(player.chat, body.stop), len(generation.prompt)
        pieces = answer.pieces(self._batcher.tokens(generation, request.is_disconnected))
        head = {"id": f"chatcmpl-{secrets.token_hex(12)}", "created": int(time.time()), "model": body.model}
        if body.stream:
            events = _events(head, pieces, answer, prompt_tokens if body.stream_options.include_usage else None)
            return StreamingResponse(events, media_type="text/event-stream")
        _ = [piece async for piece in pieces]
        message = {"role": "assistant", "content": answer.text}
        choice = {"index": 0, "message": message, "finish_reason": answer.finish_reason}
        return head | {"object": "chat.completion", "choices": [choice], "usage": _usage(prompt_tokens, answer)}


def completion_server(models: Mapping[str, ModelPlayer], batch_size: int, host: str, port: int) -> Server:
    """Return a server that offers each of `models` under its name, and samples up to `batch_size` replies at once."""
    completions, routes = _Completions(models, batch_size), APIRouter(prefix="/v1")
    routes.get("/models")(completions.models)
    routes.post("/chat/completions", response_model=None)(completions.complete)
    return Server(routes, host, port, error_format=openai_error)


async def _generation(player: ModelPlayer, body: _ChatRequest) -> Generation:
    asked = body.max_completion_tokens or body.max_tokens
    prompt = await run_in_threadpool(_prompt, player.chat, body.messages, asked or 1)  # or it would stall the streams
    limit = asked or min(player.chat.reply_limit(_REPLY_TOKENS), player.chat.context - len(prompt))
    temperature = body.temperature if body.temperature > 1e-4 else 0.0  # below which logits would overflow
    return Generation(player.sampler, prompt, limit, temperature, body.seed)


async def _events(head: Record, pieces: AsyncGenerator[str], answer: _Answer, asked: int | None) -> AsyncGenerator[str]:
    """Yield the server-sent events of a streamed reply. Given the tokens `asked`, the last chunk reports the usage."""
    head = head | {"object": "chat.completion.chunk"}

    def chunk(delta: Record, finish_reason: str | None = None) -> str:
        return _event(head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]})

    async with aclosing(pieces):
        yield chunk({"role": "assistant", "content": ""})
        try:
            async for piece in pieces:
                if piece:
                    yield chunk({"content": piece})
        except Refusal as refusal:  # the status has been sent, so the error goes into the stream
            yield _event(openai_error(refusal))
            return
    yield chunk({}, answer.finish_reason)
    if asked:
        yield _event(head | {"choices": [], "usage": _usage(asked, answer)})
    yield "data: [DONE]\n\n"


def _event(content: Record) -> str:
    return f"data: {json.dumps(content)}\n\n"


def _parse_request(request: object) -> _ChatRequest:
    if not isinstance(request, dict):
        raise Refusal(400, "The request must be a JSON object.")
    given = {key: value for key, value in request.items() if value is not None}
    for key in sorted(given.keys() - {*_ChatRequest.model_fields, "user", "metadata"}):  # those two are only labels
        if given[key] != _NEUTRAL.get(key):
            raise Refusal(400, f"`{key}` is not supported. Leave it out.", "unsupported_parameter")
    return parse(_ChatRequest, given, "The request")


def _prompt(chat: Chat, messages: Sequence[_Message], room: int) -> list[int]:
    """Build the prompt as in training: a system message joins the user's, and earlier reasoning is dropped."""
    sides = itertools.groupby(messages, lambda message: message.role == "assistant")
    texts = ["\n\n".join(part.text for message in side for part in message.content) for _, side in sides]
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
