"""Rows of one turn each, for trainers that learn a reply to a prompt: TRL's SFT, KTO and DPO."""

import hashlib
import json
import math
from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean

from foresight.bridges.selection import Selection
from foresight.episode import DROPPED, Episode
from foresight.errors import UserError
from foresight.games import GAMES, Game
from foresight.io import Record
from foresight.rollout.players.base import conversation


def facts_of(episode: Episode) -> Record:
    """Returns the columns that say which game a row is from."""
    instance = episode.instance
    held_out = GAMES.get(instance.game, Game).is_held_out(instance)  # which an RSA board's key alone does not tell
    facts = {"episode": episode.id, "game": instance.game, "instance": instance.key, "outcome": episode.outcome}
    return facts | {"held_out": held_out}


def prompt_completion(selection: Selection) -> Iterator[Record]:
    """Yields each reply after all that its seat had read."""
    for episode in selection.episodes():
        for seat in selection.seats(episode):
            turns, reward = episode.turns_of(seat.role), float(episode.reward(seat.role))
            own = facts_of(episode) | {"role": seat.role, "player": seat.player, "reward": reward}
            for number, (turn, earned) in enumerate(zip(turns, selection.returns(episode, seat.role), strict=True)):
                if turn.kept != DROPPED and not turn.context_only:
                    prompt = [*conversation(turns[:number]), {"role": "user", "content": turn.observation}]
                    reply = [{"role": "assistant", "content": turn.text}]
                    yield {"prompt": prompt, "completion": reply, **own, "turn": number, "return": earned}


def kto(selection: Selection) -> Iterator[Record]:
    """Labels a reply as desirable if its seat earned more than that role does on average."""
    seats: dict[tuple[str, str], list[float]] = defaultdict(list)
    for episode in selection.episodes():
        for seat in selection.seats(episode):
            seats[episode.instance.game, seat.role].append(episode.reward(seat.role))
    means = {role: fmean(rewards) for role, rewards in seats.items() if len(set(rewards)) > 1}
    if not means:
        raise UserError("KTO needs better and worse games, and in these every role always earned the same.")
    for row in prompt_completion(selection):
        if (row["game"], row["role"]) in means:
            yield row | {"label": row["reward"] > means[row["game"], row["role"]]}


def dpo(selection: Selection) -> Iterator[Record]:
    """Pairs the best and the worst reply, by mean return, wherever plays of one instance had the very same prompt."""
    returns: dict[bytes, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for row in prompt_completion(selection):
        returns[_situation(row)][row["completion"][0]["content"]].append(row["return"])
    paired = False
    for row in prompt_completion(selection):
        means = {reply: fmean(found) for reply, found in returns.pop(_situation(row), {}).items()}
        if means and not math.isclose(max(means.values()), min(means.values()), abs_tol=1e-9):
            best, worst, paired = max(means, key=means.__getitem__), min(means, key=means.__getitem__), True
            yield {key: row[key] for key in ("prompt", "game", "instance", "role", "turn")} | {
                "chosen": [{"role": "assistant", "content": best}],
                "rejected": [{"role": "assistant", "content": worst}],
                "chosen_return": means[best],
                "rejected_return": means[worst],
            }
    if not paired:
        raise UserError("DPO needs replies to one prompt that earned differently. Play with play.plays of 2 or more.")


def _situation(row: Record) -> bytes:
    return hashlib.sha256(json.dumps([row[key] for key in ("game", "instance", "role", "prompt")]).encode()).digest()
