"""A language model in any number of seats."""

import threading
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from foresight.config.schema import Config
from foresight.episode import Sampling, Tokens
from foresight.errors import UserError
from foresight.games import Game
from foresight.models.chat import Chat, View
from foresight.models.legal import ReplyConstraint
from foresight.models.loading import Policy, fingerprint, load_chat
from foresight.models.sampling import Request, Sampler
from foresight.rollout.engines.choose import open_engine
from foresight.rollout.players.base import Ask, Player, Reply


class ModelPlayer(Player):
    def __init__(self, name: str, chat: Chat, sampler: Sampler, policy: str) -> None:
        self.name = name
        self.chat = chat
        self.sampler = sampler
        self.policy = policy
        self.generated = 0  # tokens
        self.slots = sampler.slots
        self._views: dict[str, View] = {}
        self._counting = threading.Lock()

    def speak(self, asks: Sequence[Ask]) -> list[Reply]:
        requests, prompts = [], []
        for ask in asks:
            limit = self.chat.reply_limit(ask.game.reply_tokens)
            view = self._view(ask, limit)
            prompts.append(view.show(ask.observation, limit))
            constrained = self.chat.legal_only and ask.game.legal(ask.role, ())
            constraint = ReplyConstraint(self.chat, partial(ask.game.legal, ask.role)) if constrained else None
            requests.append(Request(ask.seat, list(view.row), limit, ask.seed, constraint))
        replies = []
        for ask, (new_row, prompt), sample in zip(asks, prompts, self.sampler.sample(requests), strict=True):
            text = self.chat.visible_text(sample.ids)
            self._views[ask.seat].record(sample.ids, text)
            with self._counting:
                self.generated += len(sample.ids)
            allowed = sample.allowed or None
            tokens = Tokens(new_row=new_row, prompt=prompt, reply=sample.ids, logprobs=sample.logprobs, allowed=allowed)
            replies.append(Reply(text, sample.ids[-1] not in self.chat.stop_ids, tokens, self._views[ask.seat].forgot))
        return replies

    def _view(self, ask: Ask, limit: int) -> View:
        """A seat that is taken over in mid-game, as in a branch, is first shown its past."""
        if ask.seat in self._views:
            self._views[ask.seat].amend(ask.past[-1].kept if ask.past else None)
        else:
            view = self._views[ask.seat] = View(self.chat)
            for turn in ask.past:
                view.show(turn.observation, limit)
                view.record(turn.tokens.reply if turn.tokens else self.chat.encode_reply(turn.text), turn.text)
                view.amend(turn.kept)
        return self._views[ask.seat]

    def leave(self, seat: str) -> None:
        self._views.pop(seat, None)
        self.sampler.forget(seat)

    def sampling(self, game: Game[Any], role: str) -> Sampling:
        return Sampling(
            policy=self.policy,
            temperature=self.sampler.temperature,
            reply_tokens=self.chat.reply_limit(game.reply_tokens),
            thinking=self.chat.thinking,
            precision=self.sampler.precision,
        )


class RolePlayers(Player):
    """A checkpoint with weights of its own for each role."""

    def __init__(self, name: str, players: Mapping[str, ModelPlayer]) -> None:
        self.name, self.players = name, players
        self.slots = min(player.slots for player in players.values())

    def _player(self, role: str) -> ModelPlayer:
        if role not in self.players:
            raise UserError(
                f"{self.name} has weights for {' and '.join(self.players)}, and none for the role {role!r}. "
                "Give the folder of one of them, which is inside the checkpoint's."
            )
        return self.players[role]

    def speak(self, asks: Sequence[Ask]) -> list[Reply]:
        roles = dict.fromkeys(ask.role for ask in asks)
        replies = {role: iter(self._player(role).speak([ask for ask in asks if ask.role == role])) for role in roles}
        return [next(replies[ask.role]) for ask in asks]

    def leave(self, seat: str) -> None:
        for player in self.players.values():
            player.leave(seat)

    def sampling(self, game: Game[Any], role: str) -> Sampling:
        return self._player(role).sampling(game, role)


def load_player(name: str, policy: Policy, temperature: float, config: Config) -> ModelPlayer | RolePlayers:
    """Loads a model or a checkpoint to play."""
    chat = load_chat(policy.base, config.chat)

    def load(own: Policy) -> ModelPlayer:
        sampler = open_engine(own, config.runtime, chat.context).sampler({}, chat.stop_ids, temperature)
        return ModelPlayer(name, chat, sampler, fingerprint(policy))

    return RolePlayers(name, {role: load(own) for role, own in policy.roles.items()}) if policy.roles else load(policy)
