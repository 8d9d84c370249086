"""A LangChain chat model, or any runnable from messages to a message."""

from typing import Any

from foresight.errors import UserError
from foresight.rollout.players.base import Ask
from foresight.rollout.players.paid import PaidPlayer, ServiceFailure, is_cut_off
from foresight.runtime import load_object, require
from foresight.runtime.paid_replies import PaidReply

LANGCHAIN = "langchain:"


class LangChainPlayer(PaidPlayer):
    """Invokes a runnable for each reply. Retries are the runnable's own, as with `.with_retry()`."""

    def __init__(self, name: str, model: Any, concurrency: int) -> None:
        super().__init__(name, concurrency, {})
        self._model, self._messages = model, require("langchain_core.messages", "langchain")
        self._parser = require("langchain_core.output_parsers", "langchain").StrOutputParser()

    @classmethod
    def load(cls, spec: str, concurrency: int) -> "LangChainPlayer":
        """Loads `langchain:module:name` or `langchain:file.py:name`."""
        runnable = require("langchain_core.runnables", "langchain").Runnable
        model = load_object(spec.removeprefix(LANGCHAIN))
        if not isinstance(model, runnable):
            raise UserError(f"{spec} is not a LangChain chat model or runnable.")
        return cls(spec, model, concurrency)

    def buy(self, ask: Ask) -> PaidReply:
        try:
            return self._read(self._model.invoke(self._messages.convert_to_messages(ask.messages())))
        except Exception as failure:  # each provider has errors of its own
            raise UserError(f"{self.name} failed: {failure!r}\nThe same command resumes.") from failure

    def _read(self, answer: Any) -> PaidReply:
        if isinstance(answer, str):
            return PaidReply(self.name, answer)
        if not isinstance(answer, self._messages.BaseMessage):
            raise ServiceFailure(f"it returned {answer!r:.200}, which is no message and no text.")
        facts, usage = answer.response_metadata, getattr(answer, "usage_metadata", None) or {}
        if facts.get("error"):
            raise ServiceFailure(str(facts["error"]))
        cut_off = is_cut_off(facts.get("finish_reason") or facts.get("stop_reason"))
        text = answer.content if isinstance(answer.content, str) else str(self._parser.invoke(answer))
        return PaidReply(self.name, text, cut_off, usage.get("input_tokens", 0), usage.get("output_tokens", 0))
