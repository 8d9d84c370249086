"""`Algorithm` and its three kinds of part. The built-in methods and a user's own subclass the same classes.

For a turn k with probability ratio r_k, the trainer minimises

    -min(r_k B_k, clip(r_k) B_k)  +  beta KL_k  +  the extra losses,        B_k = A_k + eta F_k

A `Baseline` gives the advantage A, a `ForesightTerm` gives F, and each `Loss` adds a term.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from foresight.algorithms.sample import Sample
from foresight.config.schema import Config
from foresight.errors import UserError
from foresight.games import Task
from foresight.io import Record, Section

if TYPE_CHECKING:
    from torch import Tensor

    from foresight.models.scoring import Scores, Span
    from foresight.training.update.policy import ReferencePolicy, TrainedPolicy


class _Named:
    name: ClassVar[str]  # by default the class's own, in lower case

    def __init_subclass__(cls) -> None:
        cls.name = vars(cls).get("name", cls.__name__.lower())


class Part(_Named):
    """A part of an algorithm has all settings in `self.config`, and the algorithm's own in `self.settings`."""

    section: ClassVar[str] = ""  # of Foresight's own settings, if it reads one that no other part does
    asks_frozen_partner: ClassVar[bool] = False  # if so, that partner's weights are kept at hand for `policy`

    def __init__(self, config: Config) -> None:
        self.config = config
        self.settings: Any = config.algo

    @classmethod
    def check(cls, config: Config, task: Task) -> None:
        """Raises a UserError, before any work is done, if the part cannot work with these settings and games."""

    def state_dict(self) -> Record:
        """Returns what the part remembers from step to step, as plain data and tensors, so that a run can resume."""
        return {}

    def load_state_dict(self, state: Record) -> None:
        """Takes back what `state_dict` returned."""


class Baseline(Part, ABC):
    """A baseline turns returns into advantages. `self.reference` can read turns with the frozen reference policy."""

    needs_playouts: ClassVar[bool] = False  # if so, each sample comes with its `playout_return`

    def __init__(self, config: Config, reference: "ReferencePolicy") -> None:
        super().__init__(config)
        self.reference = reference

    @abstractmethod
    def advantages(self, samples: Sequence[Sample]) -> Sequence[float]:
        """Returns an advantage for each sample: offline those of a whole trainset, and online those of a step.

        Other players' turns are among them, since a foresight term may ask what those were worth.
        """


class ForesightTerm(Part, ABC):
    """A foresight term credits a turn with its effect on the counterpart. `self.policy` measures the model."""

    def __init__(self, config: Config, policy: "TrainedPolicy") -> None:
        super().__init__(config)
        self.policy = policy

    @abstractmethod
    def terms(self, dialogues: Sequence[Sequence[Sample]]) -> Mapping[Sample, float]:
        """Returns the raw F of the turns in one optimizer step's dialogues. A turn that is left out gets 0."""

    def signal(self, sample: Sample) -> float:
        """Returns what stands for the sample's advantage inside F, as `foresight.signal` says."""
        return sample.advantage if self.config.foresight.signal == "advantages" else sample.discounted_return

    @classmethod
    def derivatives(cls, config: Config) -> str | None:
        """Says whether the term needs `forward` or `per-turn` derivatives, which not every setup has."""
        return None

    @classmethod
    def check(cls, config: Config, task: Task) -> None:
        if config.reward.winners_only:
            raise UserError(
                "reward.winners_only drops the losers' replies, and the foresight term vanishes without them. "
                "Switch it off, or use --algo ppo."
            )


class Loss(Part):
    """An extra loss overrides `per_turn` or `targets`. Its mean is added, times `weight`, and logged under `name`."""

    def __init__(self, config: Config, policy: "TrainedPolicy") -> None:
        super().__init__(config)
        self.policy = policy

    @property
    def weight(self) -> float:
        """Returns the loss's weight, which is 1 unless a subclass says otherwise."""
        return 1.0

    def per_turn(self, scores: "Scores", samples: Sequence[Sample]) -> "Tensor | None":
        """Returns a differentiable value for each of these trained samples, given the scores of their tokens."""
        return None

    def targets(self, dialogues: Sequence[Sequence[Sample]]) -> Sequence["Span"]:
        """Returns further spans of tokens for the policy to read. The loss is the mean of `per_target` over them."""
        return ()

    def per_target(self, scores: "Scores") -> "Tensor":
        """Returns each target's loss, by default its negative log-prob. `scores.members` says which targets."""
        return -scores.sums(scores.logprobs)


class Algorithm(_Named):
    """An algorithm names its parts. Subclass a built-in one, such as `Ppo`, and replace those that you want to.

    `Settings` declares settings of its own, which users give as `algo.NAME`. `defaults` holds other defaults for
    Foresight's settings, as in `{"foresight.eta": 1.0}`.
    """

    baseline: ClassVar[type[Baseline]]
    foresight: ClassVar[type[ForesightTerm] | None] = None
    losses: ClassVar[Sequence[type[Loss]]] = ()
    Settings: ClassVar[type[Section]] = Section
    defaults: ClassVar[Mapping[str, Any]] = {}


@dataclass(frozen=True)
class Parts:
    """The parts that a run trains with: its algorithm's, unless a setting has replaced one."""

    baseline: type[Baseline]
    foresight: type[ForesightTerm] | None = None
    losses: Sequence[type[Loss]] = ()

    @property
    def all(self) -> list[type[Part]]:
        """Lists every part."""
        return [self.baseline, *filter(None, [self.foresight]), *self.losses]
