"""A LangChain chat model, or any runnable from messages to a message."""

from collections.abc import Sequence
from typing import Any

from foresight.errors import UserError
from foresight.models.chat import strip_reasoning
from foresight.rollout.players.base import Ask, Player, Reply
from foresight.runtime.plugins import load_object, require

LANGCHAIN = "langchain:"


class LangChainPlayer(Player):
    def __init__(self, name: str, model: Any, concurrency: int) -> None:
        self.name, self._concurrency = name, concurrency
        self._chain = model | require("langchain_core.output_parsers", "langchain").StrOutputParser()

    @classmethod
    def load(cls, spec: str, concurrency: int) -> "LangChainPlayer":
        """`langchain:module:name` or `langchain:file.py:name`."""
        runnable = require("langchain_core.runnables", "langchain").Runnable
        model = load_object(spec.removeprefix(LANGCHAIN))
        if not isinstance(model, runnable):
            raise UserError(f"{spec} is not a LangChain chat model or runnable.")
        return cls(spec, model, concurrency)

    def speak(self, asks: Sequence[Ask]) -> list[Reply]:
        messages = require("langchain_core.messages", "langchain").convert_to_messages
        inputs = [messages(ask.messages()) for ask in asks]
        texts = self._chain.batch(inputs, {"max_concurrency": self._concurrency}, return_exceptions=True)
        for failure in (text for text in texts if isinstance(text, Exception)):
            raise UserError(f"{self.name} failed: {failure!r}\nThe same command resumes.") from failure
        return [Reply(strip_reasoning(text)) for text in texts]
