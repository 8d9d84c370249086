"""The space of foresight terms, scored by a fast proxy: self-play in social dilemmas, with a table for a policy.

The proxy trains as `foresight study ipd` does: one policy has both seats, the baseline is the group's, the term is
rescaled to the advantages' size, and an entropy bonus fades. The table has a chance of cooperating for the first round
and for each pair of last moves.
"""

from collections.abc import Mapping
from pathlib import Path
from statistics import fmean
from typing import Any, ClassVar

import numpy as np
import yaml

from foresight.evolve.sandbox import Call, Candidate
from foresight.evolve.space import MODEL_WRITTEN, Space, as_number, shipped_seeds
from foresight.games.prompts import templates
from foresight.io import read_yaml, shipped, write_text

# A seat's payoffs, by its own move and then the other's. Move 0 cooperates.
_GAMES = ([[-1, -3], [0, -2]], [[4, 0], [3, 2]])  # our prisoner's dilemma and stag hunt
_HELD_OUT = ([[3, 0], [5, 1]], [[2, -2], [3, 0]], [[5, -3], [3, 1]])
_ROUNDS, _PLAYS, _STEPS, _DECAY, _ETA = 8, 32, 80, 0.9, 1.5
_RATE, _ENTROPY = 0.15, 1.0
_FIRST = 4  # the state of the first round, after the four pairs of last moves
_ALGORITHM = f"""

class EvolvedTerm(CreditTerm):
    credit = staticmethod(credit)


class Evolved(Algorithm):
    baseline = GroupBaseline
    foresight = EvolvedTerm
    defaults = {{"foresight.eta": {_ETA}}}
"""


class Credit(Space):
    """A term's fitness is 0.5 for a policy that always defects or always cooperates, and 0.94 for tit-for-tat."""

    name = "foresight"
    task = templates("evolve")[name]
    seeds: ClassVar[Mapping[str, str]] = shipped_seeds("foresight")
    reply_tokens = 200
    has_held_out = True

    def fitness(self, candidate: Candidate, seed: int, held_out: bool) -> float:
        rng, games = np.random.default_rng(seed), map(np.array, _HELD_OUT if held_out else _GAMES)
        return fmean(score(payoffs, _train(payoffs, candidate, rng)) for payoffs in games)

    def write_winner(self, code: str, folder: Path) -> None:
        """Writes the best child as an algorithm, and a study that compares it with PPO and `align`."""
        imports = "from foresight.api import Algorithm, CreditTerm, GroupBaseline"
        write_text(folder / "winner.py", f"{MODEL_WRITTEN}\n{code}\n\n{imports}\n{_ALGORITHM}")
        study = read_yaml(shipped("configs/studies/ipd.yaml"))
        arms = {arm: study["arms"][arm] for arm in ("ppo", "align")}
        arms["evolved"] = {"algo": f"{folder / 'winner.py'}:Evolved"}
        study |= {"arms": arms, "compare_with": ["ppo", "align"]}
        write_text(folder / "confirm.yaml", yaml.safe_dump(study, sort_keys=False))


def score(payoffs: Any, cooperation: Any) -> float:
    """Returns the mean of how near self-play comes to cooperation, and of how little a defector takes, exactly."""
    (reward, sucker), (_, punishment) = payoffs
    together = (_value(payoffs, cooperation, cooperation) - punishment) / (reward - punishment)
    safety = (_value(payoffs, cooperation, np.zeros(5)) - sucker) / (punishment - sucker)
    return float(together + safety) / 2


def _value(payoffs: Any, own: Any, other: Any) -> float:
    """Returns a seat's expected payoff in a round, given both tables."""
    mine, theirs = np.c_[own, 1 - own], np.c_[other, 1 - other][[0, 2, 1, 3, _FIRST]]  # who sees each pair reversed
    to_pairs = (mine[:, :, None] * theirs[:, None, :]).reshape(5, 4)
    pairs, total = to_pairs[_FIRST], 0.0
    for _ in range(_ROUNDS):
        total += pairs @ payoffs.ravel()
        pairs = pairs @ to_pairs[:_FIRST]
    return total / _ROUNDS


def _train(payoffs: Any, candidate: Candidate, rng: np.random.Generator) -> Any:
    """Returns the table after self-play with the candidate's term."""
    logits, mean, square = np.zeros(5), np.zeros(5), np.zeros(5)
    for step in range(1, _STEPS + 1):
        chances, left = 1 / (1 + np.exp(-logits)), 1 - (step - 1) / _STEPS
        states, moves = _play(chances, rng)
        advantages = _advantages(payoffs[moves, moves[:, ::-1]] / np.ptp(payoffs) * 3)
        worth = advantages + _ETA * _rescaled(_terms(candidate, advantages), advantages)
        bonus = -_ENTROPY * left * logits * chances * (1 - chances)  # the slope of the entropy
        slopes = worth * (1 - moves - chances[states]) + bonus[states]
        gradient = np.bincount(states.ravel(), slopes.ravel(), 5) / states.size
        mean, square = 0.9 * mean + 0.1 * gradient, 0.99 * square + 0.01 * gradient**2  # Adam
        logits += _RATE * mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.99**step)) + 1e-8)
    return 1 / (1 + np.exp(-logits))


def _play(chances: Any, rng: np.random.Generator) -> tuple[Any, Any]:
    """Returns the states and the moves, each as [play, seat, round]."""
    states, moves = np.full((_PLAYS, 2, _ROUNDS + 1), _FIRST), np.zeros((_PLAYS, 2, _ROUNDS), int)
    for t in range(_ROUNDS):
        moves[..., t] = rng.random((_PLAYS, 2)) >= chances[states[..., t]]
        states[..., t + 1] = 2 * moves[..., t] + moves[:, ::-1, t]
    return states[..., :-1], moves


def _advantages(rewards: Any) -> Any:
    rounds = np.arange(_ROUNDS)
    returns = rewards @ np.tril(_DECAY ** (rounds[:, None] - rounds))
    return (returns - returns.mean(0)) * _PLAYS / (_PLAYS - 1)  # less the mean of the other plays


def _terms(candidate: Candidate, advantages: Any) -> Any:
    seats = [pair for play in advantages.round(4).tolist() for pair in (play, play[::-1])]
    answers = candidate.calls(Call("credit", [*pair, t, _DECAY]) for pair in seats for t in range(_ROUNDS))
    return np.reshape([*map(as_number, answers)], advantages.shape)


def _rescaled(terms: Any, advantages: Any) -> Any:
    size = np.sqrt((terms**2).mean())
    return terms * np.sqrt((advantages**2).mean()) / size if size else terms
