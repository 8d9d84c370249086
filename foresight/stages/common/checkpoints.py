"""Finds a run's checkpoints by name, each with the settings and the base model that it was trained with."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from foresight.algorithms.registry import ALGORITHMS
from foresight.errors import UserError, suggest
from foresight.evaluation.panel import SFT
from foresight.io import hash_input
from foresight.models.source import TINY, Source
from foresight.records.lineage import checkpoints_in, lineage_of, owner_of
from foresight.records.manifest import ModelFacts, manifests_in, read_manifest
from foresight.resolve.storing import among, as_played, in_experiment, without_seats
from foresight.rollout.players.find import PlayerSource
from foresight.rollout.players.lookahead import LOOKAHEAD, SUFFIX
from foresight.stages.common.inputs import game_settings
from foresight.stages.common.run import BASE, PlannedCheckpoint, Run

ONLINE = "-online"  # after the algorithm, in the name of its folder


def finished_checkpoints(run: Run) -> list[str]:
    """Names the run's finished SFT and RL stages, SFT first."""
    return sorted((folder.name for folder in checkpoints_in(run.folder)), key=lambda name: (name != SFT, name))


def latest_checkpoint(run: Run) -> str:
    """Names the checkpoint that was finished last, or else `base`."""
    return ["base", *(folder.name for folder in checkpoints_in(run.folder))][-1]


def checkpoint_folder(run: Run, name: str) -> Path | None:
    """Finds a finished stage, a part of one such as `fopo-online/last`, or any folder.

    Returns None for `base`, and for a stage that has yet to run.
    """
    finished = finished_checkpoints(run)
    if name != "base" and name.partition("/")[0] in finished and (run.folder / name).is_dir():
        return run.folder / name
    if name in ("base", SFT) or name.removesuffix(ONLINE) in ALGORITHMS:
        return None
    if Path(name).is_dir():
        return Path(name)
    known = dict.fromkeys(["base", SFT, *ALGORITHMS, *finished])
    raise UserError(f"The checkpoint {name!r} is no folder and no finished stage. {suggest(name, known)}")


def label_of(folder: Path | None, *homes: Path) -> str:
    """Returns the name that a checkpoint's results go by: its path below the first home that has it."""
    if folder is None:
        return "base"
    folder = folder.resolve()
    for home in (home.resolve() for home in homes if folder.is_relative_to(home.resolve())):
        return "-".join(folder.relative_to(home).parts)
    return f"{folder.name}-{hash_input(folder)[:8]}"


def as_trained(run: Run, folder: Path | None) -> Run:
    """Returns the run in which a checkpoint is evaluated: with its own game settings, base model and chat settings.

    What the command itself sets still wins.
    """
    lineage = lineage_of(folder) if folder else None
    if folder and lineage and lineage.task == run.task.folder:
        own = without_seats(in_experiment(run.choices, folder))
        other_tiny = folder.is_relative_to(run.folder) and _facts_of(folder).identity not in ("", run.base.identity)
        if other_tiny or game_settings(*own.resolve()) != game_settings(run.config, run.task):
            source = Source(TINY, "", TINY) if run.base_stage else run.base
            return Run.open(source, own, run.folder.parents[1], may_branch=True)
    return _with_its_chat(run, folder)


def _with_its_chat(run: Run, folder: Path | None) -> Run:
    """On another task, only what belongs to the model carries over."""
    if not folder or not (lineage := lineage_of(folder)):
        return run
    chat = "chat" if lineage.task == run.task.folder else "chat.thinking"
    run = run.with_choices(as_played(run.choices, folder, among(chat, "runtime.four_bit")))
    facts = _facts_of(folder)
    pinned = facts.revision and facts.identity == run.base.identity
    return replace(run, base=replace(run.base, revision=facts.revision)) if pinned else run


def _facts_of(checkpoint: Path) -> ModelFacts:
    manifest = read_manifest(checkpoint) or read_manifest(owner_of(checkpoint))
    return manifest.model if manifest and manifest.model else ModelFacts(identity="", parameters=0)


def base_of(source: Source, checkpoint: Path | None) -> Source:
    """Returns the base model of a checkpoint. Each task makes its own `tiny`, and a Hub model has its revision."""
    facts = _facts_of(checkpoint) if checkpoint else None
    if checkpoint is None or facts is None or source.identity == facts.identity or source.name != TINY:
        return replace(source, revision=facts.revision) if facts and facts.identity == source.identity else source
    bases = manifests_in(owner_of(checkpoint).parent, "base*")
    fitting = (f for f, m in bases.items() if m.stage == "base" and m.model and m.model.identity == facts.identity)
    return next((Source(TINY, str(folder), facts.identity) for folder in fitting), source)


@dataclass(frozen=True)
class Playable:
    """A checkpoint that exists, in a run with the settings that it plays under."""

    name: str
    run: Run
    checkpoint: PlannedCheckpoint

    @property
    def source(self) -> PlayerSource:
        """The checkpoint as a player."""
        load = partial(self.run.player, self.name, self.checkpoint)
        return PlayerSource(self.name, "model", load, inputs=self.run.weights({"policy": self.checkpoint}))


def find_playable(run: Run, wanted: str) -> Playable:
    """Finds a checkpoint of this task or another, to play this run's games."""
    if wanted.startswith(LOOKAHEAD):
        plain = find_playable(run, wanted.removeprefix(LOOKAHEAD))
        return Playable(plain.name + SUFFIX, plain.run, replace(plain.checkpoint, lookahead=True))
    folder = checkpoint_folder(run, wanted)
    if folder is None and wanted != "base":
        others = [str(path) for path in manifests_in(run.folder.parent, f"*/{wanted}")]
        raise UserError(
            f"{run.folder} has no finished {wanted}. Train it first, or give the folder of a checkpoint from another "
            f"task{': ' + ' or '.join(others) if others else '.'}"
        )
    own = _with_its_chat(run, folder)
    if run.base_stage and (base := base_of(run.base, folder)) != run.base:
        own = replace(own, base=base, base_stage=None)
    return Playable(label_of(folder, run.folder, run.folder.parent), own, own.given(folder) if folder else BASE)
