"""The exact exploitability of a policy in a small OpenSpiel game, by OpenSpiel's own best response."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from foresight.episode import Instance
from foresight.errors import UserError
from foresight.games import Task
from foresight.games.external.openspiel import OpenSpielGame
from foresight.io import Record
from foresight.models.chat import Chat
from foresight.rollout.players.base import Reply
from foresight.rollout.replay import take_turn

if TYPE_CHECKING:
    from foresight.models.scoring import Scorer, Span

EXACT = "exact"  # the matchup of these results
_MOST_STATES = 20_000


def check_exact(task: Task, legal_only: bool, temperature: float) -> None:
    """Refuses a task whose policy could not be read off as a table."""
    if not legal_only or not temperature:
        raise UserError("eval.exact reads the chance of each legal move: set chat.legal_only and an eval.temperature.")
    for game in task.games:
        if not issubclass(game, OpenSpielGame) or not game.zero_sum:
            raise UserError(f"eval.exact is for OpenSpiel's zero-sum games, and {game.name} is none.")
        if next(itertools.islice(_states(game.spiel.new_initial_state()), _MOST_STATES, None), None):
            raise UserError(f"eval.exact is for small games, and {game.name} has over {_MOST_STATES:,} states.")


def _states(root: Any) -> Iterator[Any]:
    waiting = [root]
    while waiting:
        yield (state := waiting.pop())
        waiting += [state.child(action) for action in state.legal_actions()]


def exact_results(task: Task, chat: Chat, scorer: Scorer) -> list[Record]:
    """Returns, for each game, what a best response gains on average over the seats. An equilibrium has 0."""
    from open_spiel.python.algorithms.exploitability import nash_conv

    results = []
    for game in task.settings:
        table = tabulate_policy(task, game, chat, scorer)
        value = float(nash_conv(table.game, table)) / table.game.num_players()
        figure = {"mean": value, "low": None, "high": None, "count": len(table.states), "clusters": 1}
        results.append({"game": game, "matchup": EXACT, "metric": "exploitability", **figure})
    return results


def tabulate_policy(task: Task, game: str, chat: Chat, scorer: Scorer) -> Any:
    """Returns OpenSpiel's table of the chance of each move in each information state, from the model's log-probs."""
    from open_spiel.python.policy import TabularPolicy

    rules = task.rules[game]
    assert issubclass(rules, OpenSpielGame)
    table = TabularPolicy(rules.spiel)
    cells = [(line, action) for line, state in enumerate(table.states) for action in state.legal_actions()]
    spans = [_reply_span(task, game, chat, table.states[line], action) for line, action in cells]
    for cell, logprobs in zip(cells, scorer.logprobs(spans), strict=True):
        table.action_probability_array[cell] = logprobs.sum().exp().item()
    return table


def _reply_span(task: Task, name: str, chat: Chat, state: Any, action: int) -> Span:
    """Plays the state's history and then this action in text, and returns the tokens of that last reply."""
    from foresight.models.legal import ReplyConstraint
    from foresight.training.data.encode import seat_spans

    history = state.full_history()
    chance = [step.action for step in history if step.player < 0]
    game, turns = task.start(Instance(game=name, key="", data={"chance": chance}), 0), []
    assert isinstance(game, OpenSpielGame)
    for move in [*(step.action for step in history if step.player >= 0), action]:
        (role,) = game.to_move()
        legal = game.legal(role, ())
        turns.append(take_turn(game, role, game.observe(role), Reply(legal[game.state.legal_actions().index(move)])))
    span = seat_spans([turn for turn in turns if turn.role == role], chat, as_sampled=False)[-1]
    constraint, allowed = ReplyConstraint(chat, lambda pieces: () if pieces else legal), []
    for token in span.reply:
        allowed.append(constraint.allowed)
        constraint.take(token)
    return replace(span, allowed=allowed)
