"""The listening loss (after Sarkar et al., arXiv 2502.06060): at each of its turns, a hearer is asked for the secret.

    L = the mean over the hearers' turns m of -log p(secret | all that the hearer had been shown by m)

A game's reward is one number, but once it is over the secret is known, and that is a label for every turn. The question
is a side branch of the hearer's row, which exists only in training, so the secret never reaches a seat in play.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from foresight.algorithms.base import Loss
from foresight.algorithms.sample import Sample, trained_roles
from foresight.config.schema import Config
from foresight.errors import UserError
from foresight.games import Task

if TYPE_CHECKING:
    from foresight.models.scoring import Span


class ListeningLoss(Loss):
    """The policy learns to name the secret from what a hearer saw, whoever had that seat.

    A role that no game of the step trains is left out: its loss would drown the gradient of the roles that are trained.
    """

    name = "listening"

    @property
    def weight(self) -> float:
        return self.config.train.listening

    def targets(self, dialogues: Sequence[Sequence[Sample]]) -> Sequence["Span"]:
        trained = trained_roles(dialogues)
        asked = [[turn for turn in dialogue if (turn.game, turn.role) in trained] for dialogue in dialogues]
        return list(self.policy.secret_spans([turns for turns in asked if turns]).values())

    @classmethod
    def check(cls, config: Config, task: Task) -> None:
        require_secret(task, "train.listening")


def require_secret(task: Task, what: str) -> None:
    """Refuses a task in which no game has anything to listen for."""
    if not any(game.declares_secret() for game in task.games):
        raise UserError(f"{what} needs a game that has a `secret_to_find`, as RSA does, and {task.name} has none.")
