"""`Experiment`: the stages as methods that return checkpoints, episodes and results, for notebooks and scripts."""

import pickle
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from operator import methodcaller
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from foresight.algorithms.registry import AlgorithmSpec
from foresight.episode import GAMES_FOLDER, Episode
from foresight.errors import UserError, suggest
from foresight.games.finder import TaskSpec
from foresight.io import Record, read_models, read_records, role_folders
from foresight.models.source import Source, find_source
from foresight.records.manifest import METRICS
from foresight.resolve.choices import Choices
from foresight.rollout.players.lookahead import LOOKAHEAD, SUFFIX
from foresight.runtime import stopping
from foresight.runtime.library_call import library_call
from foresight.training.rl.callbacks import Step

if TYPE_CHECKING:
    from foresight.planning.planner import Planner

Settings = Mapping[str, Any]  # settings by their dotted keys, or nested by section


@dataclass(frozen=True)
class Checkpoint:
    """The finished result of SFT or RL: a folder with an adapter, or with a whole model."""

    path: Path
    base: Source = field(repr=False)
    trust_remote_code: bool = field(default=False, repr=False)  # as its experiment was told
    lookahead: bool = False

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def name(self) -> str:
        """Returns the name that its results go by."""
        return self.path.name + SUFFIX * self.lookahead

    def looking_ahead(self) -> "Checkpoint":
        """Returns the checkpoint as a player that searches, as `lookahead:CHECKPOINT` does."""
        return replace(self, lookahead=True)

    def of_role(self, role: str) -> "Checkpoint":
        """Returns one role's weights, after training with `train.per_role`."""
        if role not in (folders := role_folders(self.path)):
            raise UserError(f"{self.name} has no weights for {role!r} alone. {suggest(role, folders)}")
        return replace(self, path=folders[role])

    @property
    def metrics(self) -> list[Record]:
        """Returns what each step of its training logged."""
        path = self.path / METRICS
        return [metrics for _, metrics in read_records(path)] if path.exists() else []

    @property
    def episodes(self) -> list[Episode]:
        """Returns the games that RL kept of those it trained on, with each trained turn's `credit`."""
        iterations = sorted(self.path.glob("iteration-*"), key=lambda folder: (len(folder.name), folder.name))
        files = (file for folder in (self.path, *iterations) for file in sorted(folder.glob(f"{GAMES_FOLDER}/*.jsonl")))
        return [episode for file in files for episode in read_models(Episode, file)]

    def load(self) -> tuple[Any, Any]:
        """Returns an ordinary transformers model with these weights, and its tokenizer."""
        from foresight.config.settings import ChatSettings, RuntimeSettings
        from foresight.models.loading import Policy, load_chat, load_model

        with library_call(self.trust_remote_code):
            model = load_model(Policy(self.base, self.path), RuntimeSettings(fast_paths=False))
            return model.eval(), load_chat(self.base, ChatSettings()).tokenizer


class Experiment:
    """One model on one task. Each method runs the stages that are missing, and reuses the rest.

    It shares its folders with the `foresight` command, whose MODEL, TASK and flags these arguments are. `task` may
    also be a game's class. A mistake raises `UserError`. After Ctrl-C, the same call resumes.
    """

    def __init__(
        self,
        model: str | PathLike[str],
        task: TaskSpec,
        preset: str | None = None,
        out: str | PathLike[str] = "runs",
        settings: Settings | None = None,
        config: str | PathLike[str] | None = None,
        trust_remote_code: bool = False,
        recipe: str | PathLike[str] | None = None,
    ) -> None:
        self.out, self._trust_remote_code = Path(out), trust_remote_code
        with library_call(trust_remote_code):
            self._source = find_source(str(Path(model)) if isinstance(model, PathLike) else model)
            file, recipes = Path(config) if config else None, [str(recipe)] if recipe else None
            choices = Choices(task, self._source.name, preset, file, recipes=recipes)
            self._choices = choices.with_overrides(dict(settings or {}))
            self._folder = self.out / self._source.name / self._choices.resolve()[1].folder

    def sft(self, name: str | None = None) -> Checkpoint:
        """Fine-tunes the model on the teacher's dialogues."""
        stage = self._make(methodcaller("sft", name), self._choices)
        return Checkpoint(stage.folder, stage.run.base, self._trust_remote_code)

    def episodes(self, checkpoint: PathLike[str] | str | None = None, name: str | None = None) -> list[Episode]:
        """Returns self-play games on training instances: the SFT policy's, or those of another checkpoint."""
        start = self._folder_of(checkpoint)
        plan = methodcaller("episodes", name or (start and f"episodes-{start.name}"), start)
        return list(read_models(Episode, self._make(plan, self._choices).file))

    def train(
        self,
        algorithm: AlgorithmSpec = "fopo",
        online: bool = False,
        name: str | None = None,
        iterations: int | None = None,
        start: PathLike[str] | str | None = None,
        settings: Settings | None = None,
        callbacks: Sequence[str | Callable[[Step], object]] = (),
    ) -> Checkpoint:
        """Reinforces the SFT policy, or the checkpoint `start`.

        `algorithm` is a built-in name, `file.py:Name` or an `Algorithm`. `settings` apply to this call alone, so give
        each variant a `name`. Each of the `callbacks` is called with every finished `Step`.
        """
        if iterations is not None and (online or iterations < 1):
            raise UserError("`iterations` must be 1 or more, and is for offline training. Online, set online.steps.")
        if isinstance(callbacks, str) or callable(callbacks):
            raise UserError("`callbacks` must be a list, as in callbacks=[mine].")
        choices = self._choices.for_this_call(dict(settings or {}), "settings")
        if callbacks:
            choices = choices.for_this_call({"train.callbacks": list(callbacks)}, "callbacks")
        plan = methodcaller("train", algorithm, online, name, iterations, self._folder_of(start))
        stage = self._make(plan, choices)
        return Checkpoint(stage.folder, stage.run.base, self._trust_remote_code)

    def evaluate(
        self,
        *checkpoints: PathLike[str] | str,
        name: str | None = None,
        exploit: bool = False,
        settings: Settings | None = None,
        players: Sequence[str] = (),
    ) -> list[Record]:
        """Returns the rows of `foresight eval --json` for these checkpoints or names, by default for all finished.

        The `players`, named as `--seat` names them, join the checkpoints in cross-play and in the ratings.
        """
        if isinstance(players, str):
            raise UserError('`players` must be a list, as in players=["tit-for-tat"].')
        wanted = [one if isinstance(one, str) else _as_typed(one) for one in checkpoints]
        plan = methodcaller("evaluation", wanted, name, exploit, players)
        return self._make(plan, self._choices.for_this_call(dict(settings or {}), "settings")).results()

    def _folder_of(self, checkpoint: PathLike[str] | str | None) -> Path | None:
        """Reads a string as `evaluate` does: as the name of one of this experiment's checkpoints, or as a folder."""
        if isinstance(checkpoint, str) and (self._folder / checkpoint).is_dir():
            return self._folder / checkpoint
        return None if checkpoint is None else Path(checkpoint)

    def _make(self, ask: Callable[["Planner"], Any], choices: Choices) -> Any:
        """Plans a stage or an evaluation, makes it and returns it."""
        with library_call(self._trust_remote_code):
            from foresight.hardware.launch import must_launch
            from foresight.planning.execution import carry_out
            from foresight.planning.planner import Planner

            planner = Planner(self._source, choices, self.out)
            plan, again = planner.plan(ask(planner)), partial(self._make_in_process, ask, choices)
            if must_launch(plan.config.runtime):
                _check_portable(again)
            return carry_out(lambda: plan, again)

    def _make_in_process(self, ask: Callable[["Planner"], object], choices: Choices) -> int:
        """Does the same in each of several processes, and returns its exit status."""
        try:
            self._make(ask, choices)
        except UserError as error:
            print(f"error: {error}", file=sys.stderr)
            return 2
        except KeyboardInterrupt:
            return stopping.exit_code()
        return 0


def _as_typed(checkpoint: PathLike[str]) -> str:
    return LOOKAHEAD * (isinstance(checkpoint, Checkpoint) and checkpoint.lookahead) + str(Path(checkpoint).resolve())


def _check_portable(work: Callable[[], int]) -> None:
    advice = "Other processes can only import your code. Put it in a file, and name it as file.py:Name."
    try:
        sent = pickle.dumps(work)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise UserError(f"{advice} ({error})") from error
    if b"foresight_plugin_" in sent or (b"__main__" in sent and not hasattr(sys.modules["__main__"], "__file__")):
        raise UserError(advice)
