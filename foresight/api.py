"""The public Python API, which later releases keep. docs/api.md describes it. It imports without PyTorch."""

from collections.abc import Iterator
from os import PathLike
from pathlib import Path

from pydantic import Field

from foresight.algorithms.align import Align
from foresight.algorithms.archer import Archer
from foresight.algorithms.base import Algorithm, Baseline, ForesightTerm, Loss
from foresight.algorithms.baselines import RoleBaseline
from foresight.algorithms.belief import Belief
from foresight.algorithms.credit import CreditTerm
from foresight.algorithms.fopo import Fopo, GrFopo
from foresight.algorithms.grpo import GroupBaseline, Grpo
from foresight.algorithms.lola import Lola
from foresight.algorithms.lookahead import Lookahead
from foresight.algorithms.magnet import Magnet
from foresight.algorithms.ppo import Ppo
from foresight.algorithms.reciprocity import Reciprocity
from foresight.algorithms.sample import Sample
from foresight.cli.main import run_command
from foresight.episode import Episode, Instance, Payoff, Seat, Turn
from foresight.errors import UserError
from foresight.evolve.sandbox import Call, Candidate, CandidateFailure
from foresight.evolve.space import Space
from foresight.experiment import Checkpoint, Experiment
from foresight.games import GAMES, Game, Script, Secret, UnusableReply
from foresight.games.base import Imagined
from foresight.games.chameleon import Chameleon
from foresight.games.listed import pick, random_legal
from foresight.games.negotiation import Negotiation
from foresight.games.rsa import Rsa
from foresight.games.split import TrustAndSplit
from foresight.games.taboo.game import Taboo
from foresight.io import Section, read_models
from foresight.playing import play, replies
from foresight.training.rl.callbacks import Step

__all__ = [
    "GAMES", "Algorithm", "Align", "Archer", "Baseline", "Belief", "Call", "Candidate", "CandidateFailure", "Chameleon",
    "Checkpoint", "CreditTerm", "Episode", "Experiment", "Field", "Fopo", "ForesightTerm", "Game", "GrFopo",
    "GroupBaseline", "Grpo", "Imagined", "Instance", "Lola", "Lookahead", "Loss", "Magnet", "Negotiation", "Payoff",
    "Ppo", "Reciprocity", "RoleBaseline", "Rsa", "Sample", "Script", "Seat", "Secret", "Section", "Space", "Step",
    "Taboo", "TrustAndSplit", "Turn", "UnusableReply", "UserError", "load_episodes", "pick", "play", "random_legal",
    "replies", "run",
]  # fmt: skip


def run(*arguments: str | PathLike[str] | float) -> int:
    """Runs a command, as in `run("sft", "tiny", "RSA")`, and returns its exit status. Ctrl-C passes through."""
    return run_command([str(argument) for argument in arguments])


def load_episodes(path: str | PathLike[str]) -> Iterator[Episode]:
    """Yields the episodes of a file, one at a time."""
    return read_models(Episode, Path(path))
