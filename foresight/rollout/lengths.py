"""How long a task's games are, and how many tokens our sampler holds at once: from scripts, without a tokenizer."""

import itertools
import re
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from os.path import commonprefix
from random import Random
from statistics import fmean

from foresight.config.settings import ChatSettings
from foresight.episode import Episode
from foresight.games import BUILT_IN, Task
from foresight.rollout.lineup import teaching_matches
from foresight.rollout.play import play
from foresight.rollout.players.scripted import DEFAULT_SCRIPT, ScriptedPlayer

_TOKEN = re.compile(r"[^\W\d]+|\S")  # a word, a digit or a mark
_TEMPLATE_TOKENS = 10  # around one observation and its reply
_SAMPLED_SEATS = 48  # of each game
_INSTANCES = 400  # to find those seats among, since scripts cannot play every instance
_SPARE_WORKSPACE = 1.125  # it grows by a quarter at a time
_UNKNOWN_ROW = 400  # tokens of a seat, in a game that is not built in

Rows = Sequence[dict[str, int]]
"""One game: for each batch of its turns, the tokens in each moving seat's row once it has replied."""


@dataclass(frozen=True)
class Lengths:
    """The rows of a few games of each kind, in which every free reply runs to its limit."""

    by_game: Sequence[Sequence[Rows]]
    reply_share: float  # of a row's tokens, in the game where it is largest

    @classmethod
    def of(cls, task: Task, chat: ChatSettings) -> "Lengths":
        """Measures a few games of each of the task's."""
        unknown = [([{"first": _UNKNOWN_ROW}, {"second": _UNKNOWN_ROW}], _UNKNOWN_ROW)]
        scripted = (_scripted_games(task.only([game.name])) for game in task.games)
        played = [[_rows(task, episode, chat) for episode in episodes] or unknown for episodes in scripted]
        shares = [sum(said for _, said in games) / sum(_total(rows) for rows, _ in games) for games in played]
        return cls([[rows for rows, _ in games] for games in played], max(shares))

    def cached(self, parallel: int, samplers: int) -> float:
        """Returns the most tokens that are held with this `runtime.parallel_games`, in the game that needs most."""
        return max(_peak(games, parallel, samplers) for games in self.by_game)


@dataclass(frozen=True)
class TypicalGame:
    """The mean counts over all seats of a game in which the replies are as long as the scripts'."""

    common: float  # tokens, such as the rules, with which other instances begin too, so that they are read once
    opening: float  # the rest of what the seats are shown first, which an instance's plays share
    later: float  # what they are shown after that
    written: float
    turns: float

    @classmethod
    def of(cls, task: Task) -> "TypicalGame":
        """Takes the mean over the task's games. One that is not built in is taken for two seats of 400 tokens."""
        unknown = cls(0, _UNKNOWN_ROW, 0.75 * _UNKNOWN_ROW, 0.25 * _UNKNOWN_ROW, 6)
        played = (_scripted_games(task.only([game.name])) for game in task.games)
        each = [astuple(_typical(episodes) if episodes else unknown) for episodes in played]
        return cls(*map(fmean, zip(*each, strict=True)))


def _typical(episodes: Sequence[Episode]) -> TypicalGame:
    firsts = sorted(e.turns_of(seat.role)[0].observation for e in episodes for seat in e.seats if e.turns_of(seat.role))
    prefixes = (commonprefix(pair) for pair in itertools.pairwise(firsts))  # noqa: RUF071 (these are no paths)
    common = sum(_count(prefix) + _TEMPLATE_TOKENS for prefix in prefixes)
    opening = sum(_count(text) + _TEMPLATE_TOKENS for text in firsts)
    turns = [turn for episode in episodes for turn in episode.turns]
    shown = sum(_count(turn.observation) + _TEMPLATE_TOKENS for turn in turns)
    totals = common, opening - common, shown - opening, sum(_count(turn.text) + 1 for turn in turns), len(turns)
    return TypicalGame(*(total / len(episodes) for total in totals))


def _scripted_games(task: Task) -> list[Episode]:
    """Plays a built-in game with its scripts. Another game may be slow, or a server, and is not played."""
    (game,) = task.games
    if game not in BUILT_IN or not game.scripts:
        return []
    drawn = game.instances(task.settings[game.name], "train", _INSTANCES, Random(0))
    count = max(1, _SAMPLED_SEATS // max(len(task.all_roles(game.name)) ** 2 // 2, 1))
    instances = list(itertools.islice((one for one in drawn if task.start(one, 0).scriptable), count))
    matches = teaching_matches(task, instances, len(instances), DEFAULT_SCRIPT, 0)
    return play(task, matches, {DEFAULT_SCRIPT: ScriptedPlayer()})


def _rows(task: Task, episode: Episode, chat: ChatSettings) -> tuple[Rows, int]:
    """Returns the game's rows, and how many of their tokens are replies."""
    limit = chat.reply_tokens or task.start(episode.instance, episode.seed).reply_tokens
    rows, batches, previous = Counter[str](), list[dict[str, int]](), None
    replies = [_count(turn.text) if chat.legal_only else limit for turn in episode.turns]
    for turn, reply in zip(episode.turns, replies, strict=True):
        rows[turn.role] += _count(turn.observation) + _TEMPLATE_TOKENS + reply
        if previous and not turn.simultaneous and not chat.legal_only and previous.text in turn.observation:
            rows[turn.role] += max(0, limit - _count(previous.text))  # it hears the longer reply too
        if not (previous and previous.simultaneous and turn.simultaneous and previous.round == turn.round):
            batches.append({})
        batches[-1][turn.role], previous = min(rows[turn.role], chat.context), turn
    return batches, min(sum(replies), _total(batches))


def _count(text: str) -> int:
    return len(_TOKEN.findall(text))


def _last(rows: Rows) -> dict[str, int]:
    return {role: tokens for batch in rows for role, tokens in batch.items()}


def _total(rows: Rows) -> int:
    return sum(_last(rows).values())


def _peak(games: Sequence[Rows], parallel: int, samplers: int) -> float:
    """Follows `play`'s schedule. Each seat keeps its past, and each sampler a padded workspace for those that move."""
    tables = max(1, 2 * parallel // len(_last(games[0])))
    queue = deque(itertools.islice(itertools.cycle(games), 4 * tables))
    live: list[tuple[deque[dict[str, int]], dict[str, int]]] = []
    workspace = peak = 0.0
    while live or queue:
        while queue and len(live) < tables:
            live.append((deque(queue.popleft()), {}))
        moving: list[int] = []
        for batches, held in live:
            moving += batches[0].values()
            held.update(batches.popleft())
        workspace = max(workspace, _SPARE_WORKSPACE * len(moving) * max(moving))
        peak = max(peak, samplers * workspace + sum(sum(held.values()) for _, held in live))
        live = [table for table in live if table[0]]
    return peak
