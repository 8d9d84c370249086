"""What the offline and the online stage of RL have in common: what they read, and what they rehearse."""

from __future__ import annotations

from typing import TYPE_CHECKING

from foresight.algorithms.registry import is_built_in
from foresight.bridges.imports import INSTRUCTION, read_episodes
from foresight.episode import Episode
from foresight.io import Input, Record, read_models
from foresight.runtime import log
from foresight.runtime.code_digest import code_digest, is_users
from foresight.stages.common.inputs import function_code, named_files, numbered
from foresight.stages.common.run import Run
from foresight.stages.data import sound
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
    inputs: dict[str, Input] = {
        f"source of {code.__name__}": code_digest(code) for code in (run.algorithm, *run.parts.all) if is_users(code)
    }
    inputs |= named_files(config.algo, "file in algo") | function_code(
        config.train.callbacks, "train.callbacks", "step"
    )
    rehearsed = [run.dialogues, *instruction_files(run), *config.reward.files] if config.train.sft_mix else []
    return inputs | numbered("sft_mix file", rehearsed)


def rehearsal(run: Run) -> list[Example]:
    """Returns what `train.sft_mix` imitates: the user's general instruction rows, or else the task's SFT dialogues."""
    from foresight.training.data.encode import imitation_examples

    rows = [e for _, e in read_episodes(run.config.reward.files, run.task) if e.outcome == INSTRUCTION]
    if not run.config.train.sft_mix:
        if rows:
            log.warning("%d rows of reward.files are for imitation only, and train.sft_mix is 0.", len(rows))
        return []
    rows += [episode for _, episode in read_episodes(instruction_files(run), run.task)]
    return imitation_examples(sound(run.task, rows or read_models(Episode, run.dialogues)), run.chat())
