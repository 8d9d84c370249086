"""Any of our games as a PettingZoo environment, for other RL libraries."""

import string
from random import Random
from typing import Any

from foresight.errors import UserError
from foresight.games import SPLITS, Game
from foresight.games.base import SimultaneousGame
from foresight.games.finder import find_games
from foresight.games.listed import whole_replies, why_illegal
from foresight.games.matrix import MatrixGame
from foresight.io import parse
from foresight.runtime import require

require("pettingzoo", "pettingzoo")

import numpy as np  # noqa: E402
from gymnasium import spaces  # noqa: E402
from pettingzoo import AECEnv, ParallelEnv  # noqa: E402

__all__ = ["env", "parallel_env"]

_LONGEST_REPLY, _LONGEST_VIEW = 4096, 2**20  # characters


def env(name: str, *, discrete: bool = False, split: str = "train", **settings: Any) -> AECEnv:
    """Return a game as a turn-based PettingZoo environment.

    `name` is a TASK of one game, `settings` are that game's, and instances come from `split`. With `discrete`, a matrix
    game has numbered actions and one-hot observations in place of text.
    """
    return _TurnBased(_Table(name, discrete, split, settings))


def parallel_env(name: str, *, discrete: bool = False, split: str = "train", **settings: Any) -> ParallelEnv:
    """Return a game in which all seats always move at once as a parallel environment. The arguments are `env`'s."""
    table = _Table(name, discrete, split, settings)
    if not issubclass(table.kind, SimultaneousGame):
        raise UserError(f"The seats of {table.kind.name} do not always move at once. Use env().")
    return _Parallel(table)


class _AnyText(spaces.Text):
    """Samples are printable ASCII, but any characters may be sent and seen."""

    def __init__(self, longest: int) -> None:
        super().__init__(longest, min_length=0, charset=string.printable)

    def contains(self, x: Any) -> bool:
        return isinstance(x, str) and len(x) <= self.max_length


class _Table:
    """What the two interfaces share."""

    def __init__(self, name: str, discrete: bool, split: str, settings: dict[str, Any]) -> None:
        self.kind, *more = find_games(name)
        if more or split not in SPLITS:
            raise UserError(f"An environment is one game, on one of the splits {', '.join(SPLITS)}.")
        if discrete and not issubclass(self.kind, MatrixGame):
            raise UserError(f"Only matrix games have a discrete view, and {self.kind.name} is none.")
        self.settings, self.split = parse(self.kind.Settings, settings, f"The settings of {self.kind.name}"), split
        self.moves = self.kind.moves if discrete and issubclass(self.kind, MatrixGame) else ()
        self.roles, self.rng = list(self.kind.roles_for(self.settings)), Random()
        self._actions = self.action_space()

    def observation_space(self) -> Any:
        if self.moves:
            return spaces.Box(0, 1, (len(self.moves) ** 2 + 1,), np.float32)
        return spaces.Dict({"text": _AnyText(_LONGEST_VIEW)})

    def action_space(self) -> Any:
        return spaces.Discrete(len(self.moves)) if self.moves else _AnyText(_LONGEST_REPLY)

    def reset(self, seed: int | None) -> None:
        if seed is not None:
            self.rng.seed(int(seed))
        (instance,) = self.kind.instances(self.settings, self.split, 1, self.rng)
        self.game: Game[Any] = self.kind(instance.data, self.settings, self.rng.randrange(2**48))
        self._views: dict[str, list[str]] = {role: [] for role in self.roles}
        self._complaints: dict[str, str] = {}

    def act(self, role: str, action: Any) -> dict[str, float]:
        """Returns what the move paid each seat."""
        if not (self._actions.contains(action) if self.moves else isinstance(action, str)):
            raise UserError(f"The action {action!r} is not {'the number of a move' if self.moves else 'text'}.")
        text = self.moves[action] if self.moves else action
        paid, complaint = len(self.game.payoffs), why_illegal(self.game, role)
        self._view(role).append(f"You: {' '.join(text.split())}")
        self._complaints.pop(role, None)
        if not self.game.act(role, text):
            self._complaints[role] = complaint
        return {seat: float(sum(p.reward for p in self.game.payoffs[paid:] if p.role == seat)) for seat in self.roles}

    def observe(self, role: str) -> Any:
        """All that the seat has seen and said; or, one-hot, the last pair of moves, its own first."""
        game = self.game
        if not (self.moves and isinstance(game, MatrixGame)):
            return {"text": "\n".join(self._view(role))[-_LONGEST_VIEW:]}
        last = [self.moves.index(game.played[-1][seat]) for seat in (role, game.other(role))] if game.played else None
        return np.eye(len(self.moves) ** 2 + 1, dtype=np.float32)[last[0] * len(self.moves) + last[1] if last else -1]

    def info(self, role: str) -> dict[str, Any]:
        legal = whole_replies(self.game, role) if role in self.game.to_move() and not self.moves else []
        facts = {"legal": legal, "illegal": self._complaints.get(role), "outcome": self.game.outcome}
        return {key: value for key, value in facts.items() if value}

    def _view(self, role: str) -> list[str]:
        if news := self.game.observe(role):
            self._views[role].append(news)
        return self._views[role]


class _Spaces:
    render_mode = None

    def __init__(self, table: _Table) -> None:
        self.table, self.possible_agents = table, table.roles
        self.metadata = {"name": table.kind.name, "render_modes": [], "is_parallelizable": False}
        self.observation_spaces = {role: table.observation_space() for role in table.roles}
        self.action_spaces = {role: table.action_space() for role in table.roles}

    def observation_space(self, agent: str) -> Any:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Any:
        return self.action_spaces[agent]


class _TurnBased(_Spaces, AECEnv):
    def reset(self, seed: int | None = None, options: Any = None) -> None:
        self.table.reset(seed)
        self.agents = list(self.possible_agents)
        self._cumulative_rewards = dict.fromkeys(self.agents, 0.0)
        self._settle(dict.fromkeys(self.agents, 0.0))

    def step(self, action: Any) -> None:
        if self.terminations[self.agent_selection]:
            self._was_dead_step(action)
            return
        rewards = self.table.act(self.agent_selection, action)
        self._cumulative_rewards[self.agent_selection] = 0.0
        self._settle(rewards)

    def observe(self, agent: str) -> Any:
        return self.table.observe(agent)

    def _settle(self, rewards: dict[str, float]) -> None:
        game = self.table.game
        self.rewards, self.infos = rewards, {agent: self.table.info(agent) for agent in self.agents}
        self.terminations = dict.fromkeys(self.agents, game.outcome is not None)
        self.truncations = dict.fromkeys(self.agents, False)
        self.agent_selection: str = (game.to_move() or self.agents)[0]
        self._accumulate_rewards()


class _Parallel(_Spaces, ParallelEnv):
    def reset(self, seed: int | None = None, options: Any = None) -> tuple[dict[str, Any], dict[str, Any]]:
        self.table.reset(seed)
        self.agents = list(self.possible_agents)
        return self._each(self.table.observe), self._each(self.table.info)

    def step(self, actions: dict[str, Any]) -> tuple[dict[str, Any], ...]:
        if not self.agents or actions.keys() != set(self.agents):
            raise UserError(f"A step needs one action for each of {self.agents}; after the end, call reset().")
        paid = [self.table.act(agent, actions[agent]) for agent in self.agents]
        over = self.table.game.outcome is not None
        self.agents = [] if over else self.agents
        rewards = self._each(lambda agent: sum(step[agent] for step in paid))
        ends = self._each(lambda _: over), self._each(lambda _: False)
        return self._each(self.table.observe), rewards, *ends, self._each(self.table.info)

    def _each(self, fact: Any) -> dict[str, Any]:
        return {agent: fact(agent) for agent in self.possible_agents}
