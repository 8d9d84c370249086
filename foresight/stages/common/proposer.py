"""The model that writes a search's programs: a local one, which may be tuned on its good children, or an endpoint."""

import math
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from foresight.bridges.imports import imitation
from foresight.config.schema import Config
from foresight.episode import Turn
from foresight.evolve.breeding import fenced
from foresight.games import Game
from foresight.io import Section, chunks, read_json, write_json
from foresight.rollout.players.base import Ask, Player
from foresight.rollout.players.find import endpoint_player
from foresight.runtime import log, progress_bar
from foresight.seeds import derive_seed
from foresight.stages.common.run import BASE, PlannedCheckpoint, Run

_ROLE = "author"
_LESSONS_PER_STEP = 2


class _Commission(Game[Any]):
    """Players speak only in games, so a request for a program is a game of one turn."""

    name, roles = "evolve", (_ROLE,)

    def resolve(self, role: str, text: str) -> None:
        self.finish("written", {})


class Proposer:
    """Asks MODEL for programs. Its replies are kept in `work`, so that a resumed search asks for none twice."""

    def __init__(self, model: Run | str, config: Config, work: Path) -> None:
        self.model, self.config, self.work = model, config, work
        self.checkpoint = BASE
        self._player: Player | None = None

    def __call__(self, batch: str, prompts: Sequence[str]) -> list[str]:
        """Returns a reply to each prompt."""
        game, seed, replies = _Commission({}, Section(), 0), self.config.seed, []
        asks = [Ask(f"{batch}/{n}", game, _ROLE, text, derive_seed(seed, batch, n)) for n, text in enumerate(prompts)]
        with progress_bar("write", len(asks), "program") as bar:
            for number, part in enumerate(chunks(asks, self.config.evolve.batch)):
                kept = self.work / "written" / f"{batch}-{number}.json"
                if not kept.exists():
                    write_json(kept, self._speak(part))
                replies += read_json(kept)
                bar.update(len(part))
        return replies

    def _speak(self, asks: Sequence[Ask]) -> list[str]:
        if self._player is None:
            temperature = self.config.evolve.temperature
            if isinstance(self.model, str):
                self._player = endpoint_player(self.model, self.config).load(temperature)
            else:
                self._player = self.model.player(_ROLE, self.checkpoint, temperature)
        replies = self._player.speak(asks)
        for ask in asks:
            self._player.leave(ask.seat)
        return [reply.text.encode(errors="replace").decode() for reply in replies]

    def tune(self, generation: int, lessons: Sequence[tuple[str, str]]) -> None:
        """Fine-tunes the proposer to answer each prompt with its program, going on from its last adapter."""
        folder = self.work / f"author-{generation}"
        if not lessons:
            log.info("No child has beaten a parent yet, so the proposer is not tuned.")
            return
        self._player = None
        if not folder.exists():
            self._fine_tune(lessons, folder.with_suffix(".partial")).rename(folder)
        self.checkpoint = PlannedCheckpoint(folder)

    def _fine_tune(self, lessons: Sequence[tuple[str, str]], folder: Path) -> Path:
        from foresight.models.loading import save_checkpoint
        from foresight.training.data.encode import imitation_examples
        from foresight.training.sft import SftPlan, fine_tune

        assert isinstance(self.model, Run)
        run, chat, scratch = self.model, self.model.chat(), folder / "work"
        turns = (Turn(role=_ROLE, round=1, observation=prompt, text=fenced(code)) for prompt, code in lessons)
        examples = imitation_examples([imitation("lesson", [turn]) for turn in turns], chat)
        steps = self.config.sft.epochs * math.ceil(len(examples) / _LESSONS_PER_STEP)
        plan = SftPlan(examples, steps, _LESSONS_PER_STEP, self.config.sft.learning_rate, self.config.seed)
        scratch.mkdir(parents=True, exist_ok=True)
        model = run.model_to_train(self.checkpoint)
        fine_tune(model, plan, self.config.runtime, folder, scratch)
        save_checkpoint(model, run.base, folder, scratch)
        shutil.rmtree(scratch)
        return folder
