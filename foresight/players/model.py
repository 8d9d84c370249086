"""A language model in any number of seats."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from foresight.episode import Sampling, Tokens
from foresight.games.base import Game
from foresight.models.chat import Chat, View
from foresight.models.loading import Policy, fingerprint, load_chat, load_model, precision_of
from foresight.models.sampling import Request, Sampler, make_sampler
from foresight.players.base import Ask, Player, Reply
from foresight.settings import ChatSettings, RuntimeSettings


class ModelPlayer(Player):
    def __init__(self, name: str, chat: Chat, sampler: Sampler, policy: str) -> None:
        self.name = name
        self.chat = chat
        self.sampler = sampler
        self.policy = policy
        self._views: dict[str, View] = defaultdict(lambda: View(chat))

    @classmethod
    def load(
        cls, name: str, policy: Policy, temperature: float, settings: ChatSettings, runtime: RuntimeSettings
    ) -> "ModelPlayer":
        chat = load_chat(policy.base, settings)
        sampler = make_sampler(load_model(policy, runtime), chat.stop_ids, temperature, runtime.pack_tokens)
        return cls(name, chat, sampler, fingerprint(policy))

    def speak(self, asks: Sequence[Ask]) -> list[Reply]:
        requests, prompts = [], []
        for ask in asks:
            limit = self.chat.reply_limit(ask.game.reply_tokens)
            view = self._views[ask.seat]
            prompts.append(view.show(ask.observation, limit))
            requests.append(Request(ask.seat, list(view.row), limit, ask.seed))
        replies = []
        for ask, (new_row, prompt), sample in zip(asks, prompts, self.sampler.sample(requests), strict=True):
            text = self.chat.visible_text(sample.ids)
            self._views[ask.seat].record(sample.ids, text)
            tokens = Tokens(new_row=new_row, prompt=prompt, reply=sample.ids, logprobs=sample.logprobs)
            replies.append(Reply(text, sample.ids[-1] not in self.chat.stop_ids, tokens))
        return replies

    def leave(self, seat: str) -> None:
        self._views.pop(seat, None)
        self.sampler.forget(seat)

    def sampling(self, game: Game[Any]) -> Sampling:
        return Sampling(
            policy=self.policy,
            temperature=self.sampler.temperature,
            reply_tokens=self.chat.reply_limit(game.reply_tokens),
            thinking=self.chat.thinking,
            precision=precision_of(self.sampler.model),
        )
