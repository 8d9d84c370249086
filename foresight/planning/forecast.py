"""Tokens, hours and disk before they are spent: the counts of scripted games, a model's shape and a device's rates."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import fmean

from foresight.algorithms.fopo import ReplyTerm
from foresight.config.schema import Config
from foresight.config.settings import for_game
from foresight.evaluation.panel import partner_names, rivalries, seatings
from foresight.games import Task
from foresight.hardware.footprint import Footprint, Shape
from foresight.hardware.machine import GB, Machine
from foresight.hardware.rates import Rates, rates_of
from foresight.io import Record
from foresight.models.checks import config_of, skeleton_of
from foresight.models.source import TINY, Source
from foresight.models.tiny import tiny_config
from foresight.rollout.lengths import TypicalGame
from foresight.rollout.players.scripted import find_script
from foresight.stages.common.run import SELF_TEACHING_SIZE
from foresight.workflow.stage import Stage

_TEXT_BYTES, _EPISODE_BYTES = 7, 25  # on disk for a token: as text, and with its id and log-prob
# Norms, attention, activations and the adapter take as long as so many readings of the layers' inputs and outputs.
# That fits the update's share of the product rate in benchmarks/scaling.py, which is 34% to 56% on three processors.
_ACTIVATION_PASSES = 24
_SHARE_OF_SPECIFICATION = 0.7  # that a GPU's large products reach, as a guess
_TURN_SECONDS, _LAYER_SECONDS = 4e-4, 3e-4  # in Python: for a turn, and for one layer of one sampling step
_PASSES_FOR_NORMS = {"logits": 1, "own-tokens": 2, "probes": 4, "exact": 4}  # forward passes' worth, in FoPO


@dataclass(frozen=True)
class Cost:
    """What a stage is expected to take."""

    tokens: float = 0  # that a model reads or writes
    seconds: float = 0  # of one device
    disk: float = 0  # bytes that it leaves

    def __add__(self, other: Cost) -> Cost:
        return Cost(self.tokens + other.tokens, self.seconds + other.seconds, self.disk + other.disk)

    def __mul__(self, times: float) -> Cost:
        return Cost(self.tokens * times, self.seconds * times, self.disk * times)

    def as_record(self) -> Record:
        """Returns it in the units that the commands print, to three digits."""
        hours, disk = (float(f"{value:.3g}") for value in (self.seconds / 3600, self.disk / GB))
        return {"tokens": int(float(f"{self.tokens:.3g}")), "hours": hours, "disk_gb": disk}


def total(costs: Iterable[Cost]) -> Cost:
    """Adds costs up."""
    return sum(costs, Cost())


@dataclass(frozen=True)
class _Work:
    """One model's work on one task, with these settings."""

    shape: Shape
    game: TypicalGame
    config: Config
    task: Task
    machine: Machine
    rates: Rates

    def of(self, kind: str) -> Cost | None:
        """Returns the cost of a stage of this kind, or None if there is no telling."""
        config, games = self.config, len(self.task.games)
        match kind:
            case "data":
                return self._dialogues + (self._play(config.data.dialogues) if self._model_teaches else Cost())
            case "base":
                batch = config.tiny.dialogues_per_step
                return self._train(config.tiny.steps * batch, batch, full=True) + self._checkpoint
            case "sft":
                sft, reference = config.sft, bool(config.sft.kl) / config.sft.epochs
                trained = self._train(sft.epochs * config.data.dialogues, sft.dialogues_per_step, extra=reference)
                return trained + self._checkpoint
            case "episodes":
                return self._rollout(config.play.games) + self._stored(config.play.games)
            case "trainset":
                return self._scored(config.play.games) + self._stored(config.play.games)
            case "update":
                return self._update(config.play.games) + self._checkpoint
            case "train":
                return self._checkpoint
            case "online":
                budget = config.online.tokens
                played = budget / self.game.written if budget else config.online.steps * config.online.games
                return self._rollout(played) + self._update(played) + self._checkpoint * 2
            case "exploiter":
                played = config.eval.exploit_steps * config.online.games
                return self._play(played, config.play.plays) + self._update(played) + self._checkpoint
            case "eval":
                tables, with_scripts = self._panel()
                played = config.eval.games * (tables - with_scripts / 2)
                return self._play(played) + self._stored(config.eval.games * tables)
            case "exploit" | "cross-play":
                played = 2 * games * (config.eval.games if kind == "exploit" else config.eval.cross_games)
                return self._play(played) + self._stored(played)
            case "gamabench":
                played = config.bench.runs * (len(config.bench.games or ()) or games)
                return self._play(played, seats=len(self.task.every_role)) + self._stored(played)
        return None

    @property
    def _model_teaches(self) -> bool:
        """Any teacher that is no script is taken for a model of this size."""
        teachers = (for_game(self.config.data.teacher, game) for game in self.task.settings)
        is_large = self.shape.parameters >= SELF_TEACHING_SIZE
        return any(is_large if name == "auto" else not find_script(self.task.games, name) for name in teachers)

    @property
    def _dialogues(self) -> Cost:
        count = self.config.data.dialogues
        return Cost(0, count * self.game.turns * _TURN_SECONDS, count * self._length * _TEXT_BYTES)

    def _panel(self) -> tuple[int, int]:
        """Counts an evaluation's matchups, and those of them in which a script has a seat."""
        tables = with_scripts = 0
        for game in self.task.games:
            roles, scripts = len(seatings(self.task, game.name, "", "")), len(partner_names(game, self.config.eval))
            tables += (not game.zero_sum) + roles * (scripts + (game.name in rivalries(self.task)))
            with_scripts += roles * scripts
        return tables, with_scripts

    @property
    def _length(self) -> float:
        return self.game.common + self.game.opening + self.game.later + self.game.written

    @property
    def _size(self) -> int:
        return 2 if self.machine.settled(self.config.runtime).precision == "bfloat16" else 4

    @property
    def _checkpoint(self) -> Cost:
        return Cost(disk=4 * (self.config.sft.lora_rank * self.shape.matrix_sides or self.shape.parameters))

    def _stored(self, games: float) -> Cost:
        return Cost(disk=games * self._length * _EPISODE_BYTES)

    def _forward(self, read: float, written: float) -> float:
        """Returns the seconds of one pass. Only written tokens go through the output layer."""
        shape, rate = self.shape, self.rates.operations * (1 if self.machine.is_here else _SHARE_OF_SPECIFICATION)
        products = 2 * ((read + written) * shape.in_matrices + written * shape.vocabulary * shape.width) / rate
        moved = (read + written) * shape.matrix_sides + written * shape.vocabulary
        size = 4 if self.machine.device == "cpu" else self._size  # which computes these in float32 all the same
        return products + _ACTIVATION_PASSES * moved * size / self.rates.bytes

    def _read(self, games: float, plays: int, batch: float) -> float:
        """What all games begin with is read once for each pack, and a pack has at most one `batch` of games."""
        own = self.game.opening / plays + self.game.later
        in_a_pack = max(1, min(batch, self.config.runtime.pack_tokens / (own + self.game.written)))
        return games * (own + self.game.common / in_a_pack)

    def _play(self, games: float, plays: int = 1, seats: int = 1) -> Cost:
        """Each sampling step reads all the weights, for as many `seats` of each game as speak at once."""
        runtime = self.machine.settled(self.config.runtime)
        at_once = runtime.vllm_games if runtime.engine == "vllm" else runtime.parallel_games
        read, written = self._read(games, plays, at_once), games * self.game.written
        steps = math.ceil(written / max(1, min(games * seats, at_once) / 2))  # batches thin out as replies end
        step = self.shape.parameters * self._size / self.rates.bytes + self.shape.layers * _LAYER_SECONDS
        seconds = self._forward(read, written) + steps * step + games * self.game.turns * _TURN_SECONDS
        return Cost(read + written, seconds)

    def _rollout(self, games: float) -> Cost:
        """With siblings or branches, each turn is followed by further half games."""
        play, train = self.config.play, self.config.train
        forks = play.siblings + train.branches * (train.baseline == "branch")
        return self._play(games * (1 + forks * self.game.turns / 2), play.plays)

    def _scored(self, games: float) -> Cost:
        """A script's turns come without log-probs, so the model reads them."""
        share = fmean(for_game(self.config.play.scripted_share, game) for game in self.task.settings)
        read = self._read(share * games, self.config.play.plays, games)
        return Cost(read, self._forward(read, share * games * self.game.written / 2))

    def _train(self, games: float, batch: float, plays: int = 1, extra: float = 0, full: bool = False) -> Cost:
        """A backward pass costs a forward one, and another if all weights are trained."""
        rank = 0 if full else self.config.sft.lora_rank
        passes = 2 + (not rank) + Footprint(self.shape, self.machine, rank).recomputes(self.config.runtime) + extra
        read, written = self._read(games, plays, batch), games * self.game.written
        return Cost(read + written, passes * self._forward(read, written) + games * self.game.turns * _TURN_SECONDS)

    def _update(self, games: float) -> Cost:
        config = self.config
        norms = _PASSES_FOR_NORMS[config.foresight.norms] if config.foresight.term == ReplyTerm.name else 0
        reads = bool(config.train.beta) + bool(config.train.hold) + (config.train.baseline == "critic")
        batch = config.train.turns_per_step / self.game.turns
        rehearsed = self._train(games, batch) if config.train.sft_mix else Cost()
        return (self._train(games, batch, config.play.plays, norms + reads) + rehearsed) * config.train.epochs


@dataclass(frozen=True)
class Forecast:
    """Estimates stages for one device of a machine, with `threads` if that is a CPU."""

    machine: Machine
    threads: int | None = None
    _shapes: dict[object, Shape] = field(default_factory=dict)
    _games: dict[str, TypicalGame] = field(default_factory=dict)
    _sources: set[str] = field(default_factory=set)

    def of_kind(self, kind: str, source: Source, config: Config, task: Task) -> Cost | None:
        """Returns the cost of a stage of this kind in which the model takes part, or None if there is no telling."""
        return self._work(source, config, task).of(kind)

    def of_stage(self, stage: Stage, source: Source) -> Cost | None:
        """Returns the cost of a whole stage of a run on this model, or None if there is no telling."""
        config, task = getattr(stage, "config", None), getattr(getattr(stage, "run", stage), "task", None)
        return self.of_kind(stage.name, source, config, task) if config and task else None

    def download(self, source: Source, config: Config) -> Cost:
        """Returns the disk that a Hub model takes."""
        return Cost(disk=2 * self._shape(source, config).parameters * ("/" in source.identity))

    @property
    def basis(self) -> str:
        """Says what the hours so far were worked out from."""
        return " and ".join(sorted(self._sources))

    def _work(self, source: Source, config: Config, task: Task) -> _Work:
        shape, precision = self._shape(source, config), self.machine.settled(config.runtime).precision
        if (games := repr(task.settings)) not in self._games:
            self._games[games] = TypicalGame.of(task)
        rates = rates_of(self.machine, precision, shape.width, self.threads)
        self._sources.add(rates.source)
        return _Work(shape, self._games[games], config, task, self.machine, rates)

    def _shape(self, source: Source, config: Config) -> Shape:
        key = config.tiny if source.name == TINY else source.location
        if key not in self._shapes:
            described = tiny_config(config.tiny, config.tiny.vocabulary) if source.name == TINY else config_of(source)
            self._shapes[key] = Shape.of(skeleton_of(described, source))
        return self._shapes[key]
