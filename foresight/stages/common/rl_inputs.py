"""What offline and online RL share: what they read, what they rehearse, and which settings they refuse."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from foresight.algorithms.fopo import ReplyTerm
from foresight.algorithms.registry import is_built_in
from foresight.bridges.imports import INSTRUCTION, read_episodes
from foresight.config.settings import for_game
from foresight.episode import GAMES_FOLDER, Episode
from foresight.errors import UserError
from foresight.io import Input, Record, read_models, role_folders, slug
from foresight.models.source import is_adapter
from foresight.records.manifest import LAST
from foresight.rollout.lineup import Lineup
from foresight.runtime.code_digest import code_digest, is_users
from foresight.stages.common.inputs import function_code, named_files, numbered
from foresight.stages.common.run import PlannedCheckpoint, Run
from foresight.stages.common.seating import seats_a_person
from foresight.stages.data import check_files, sound, usable_imports
from foresight.stages.sft import instruction_files

if TYPE_CHECKING:
    from foresight.training.data.encode import Example


def update_settings(run: Run) -> Record:
    """Returns the settings that the policy update reads."""
    parts = run.parts
    sections = ["train", "algo", "play.temperature", "foresight" if parts.foresight else "foresight.term"]
    named = {} if is_built_in(run.algorithm) else {"algorithm": run.algorithm.__name__}
    return named | run.config.pick(*sections, *(part.section for part in parts.all))


def update_inputs(run: Run) -> dict[str, Input]:
    """Returns the user's code that the policy update runs, and the files that it reads."""
    config = run.config
    users = filter(is_users, (run.algorithm, *run.parts.all))
    inputs: dict[str, Input] = {f"source of {code.__name__}": code_digest(code) for code in users}
    inputs |= named_files(config.algo, "file in algo")
    inputs |= function_code(config.train.callbacks, "train.callbacks", "step")
    rehearsed = [run.dialogues, *instruction_files(run), *config.reward.files] if config.train.sft_mix else []
    return inputs | numbered("sft_mix file", rehearsed)


def rehearsal(run: Run) -> list[Example]:
    """Returns what `train.sft_mix` imitates: the user's general instruction rows, or else the task's SFT dialogues."""
    from foresight.training.data.encode import imitation_examples

    if not run.config.train.sft_mix:
        return []
    rows = [e for e in usable_imports(run.config.reward.files, run.task, run.data.folder) if e.outcome == INSTRUCTION]
    rows += usable_imports(instruction_files(run), run.task, run.data.folder)
    return imitation_examples(sound(run.task, rows or read_models(Episode, run.dialogues)), run.chat())


def check_combination(run: Run, start: PlannedCheckpoint, online: bool) -> None:
    """Raises a UserError if RL from this checkpoint could not work."""
    run.task.check_trainable()
    Lineup(run.task, run.config.play).check()
    for part in run.parts.all:
        part.check(run.config, run.task)
    for message in (*_mistaken_settings(run, online), *_mistaken_setups(run, start, online)):
        raise UserError(message)
    check_files(instruction_files(run), run.task)


def _mistaken_settings(run: Run, online: bool) -> Iterator[str]:
    config, norms = run.config, run.config.foresight.norms
    league = config.league.snapshot_share + config.league.exploiter_share
    if config.reward.files and online:
        yield "The games of reward.files cannot be played again, as --online would have to. Train on them offline."
    if norms in ("own-tokens", "logits") and config.foresight.form == "published" and run.parts.foresight is ReplyTerm:
        yield f"foresight.norms={norms} is off by a factor, which foresight.form=published keeps. Use `exact`."
    imported = read_episodes(config.reward.files, run.task)
    if not config.train.sft_mix and any(episode.outcome == INSTRUCTION for _, episode in imported):
        yield "reward.files has rows without a reward. Move them to data.files, or set train.sft_mix to imitate them."
    if league and not online:
        yield "A league needs --online."
    if config.train.anchor_rate and not config.train.beta:
        yield "train.anchor_rate moves the KL term's reference, so it needs a train.beta above 0."
    if league + max(for_game(config.play.scripted_share, game) for game in run.task.settings) > 1 + 1e-9:
        yield "The league's shares and play.scripted_share add up to more than 1."


def _mistaken_setups(run: Run, start: PlannedCheckpoint, online: bool) -> Iterator[str]:
    config, runtime, term = run.config, run.config.runtime, run.parts.foresight
    lora = is_adapter(start.folder) if start.folder and not start.stage else config.sft.lora_rank > 0
    derivatives = term.derivatives(config) if term and config.foresight.eta else None
    if derivatives == "forward" and (runtime.deepspeed == "zero3" or runtime.four_bit):
        yield "`lola` and probes take forward-mode derivatives, which ZeRO-3 and 4-bit weights lack. Use zero2."
    if derivatives == "per-turn" and runtime.deepspeed == "zero3" and not (lora and runtime.fast_paths):
        yield "Under ZeRO-3, FoPO needs a LoRA adapter on a model with the fast paths. Use zero2."
    apart = config.train.per_role or bool(start.folder and role_folders(start.folder))
    folders = [slug(role).casefold() for role in run.task.every_role]
    if apart and runtime.deepspeed:
        yield "DeepSpeed shards one set of weights, and train.per_role has one for each role. Leave out --deepspeed."
    if apart and len({*folders, LAST, GAMES_FOLDER}) < len(folders) + 2:
        yield f"Each role's weights get a folder of its name, which must be unique and not {LAST} or {GAMES_FOLDER}."
    if config.train.muon_rate and runtime.deepspeed:
        yield "Muon needs whole matrices, which DeepSpeed shards. Set train.muon_rate=0."
    if config.league.exploiter_share and runtime.deepspeed:
        yield "An exploiter is a second learner, which DeepSpeed does not allow. Set league.exploiter_share=0."
    if online and not lora and runtime.engine not in ("auto", "transformers"):
        yield "Online, vLLM takes new weights only as adapters. Use --engine transformers, or an sft.lora_rank above 0."
    if seats_a_person(run.task) and _has_several_processes(run):
        yield "Only one process can read the terminal. For a human seat, use --processes 1."


def _has_several_processes(run: Run) -> bool:
    from foresight.hardware.launch import process_count

    return process_count(run.config.runtime) > 1
