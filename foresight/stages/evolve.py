"""The evolve stage: a language model breeds programs, beside a control without selection."""

import json
import math
import shutil
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from foresight.bridges.imports import imitation
from foresight.config.schema import Config
from foresight.episode import Turn
from foresight.errors import UserError
from foresight.evolve.sandbox import isolation
from foresight.evolve.search import CONTROL, SEARCH, Lineage, fenced, finals, fittest
from foresight.evolve.space import Scorer, find_space
from foresight.games import Game
from foresight.io import Input, Section, chunks, read_json, slug, write_json, write_text
from foresight.records.manifest import FINALS
from foresight.rollout.players.base import Ask, Player
from foresight.rollout.players.find import endpoint_player
from foresight.runtime import log, progress_bar
from foresight.runtime.code_digest import code_digest, is_users
from foresight.seeds import derive_seed
from foresight.stages.common.run import BASE, PlannedCheckpoint, Run, check_name
from foresight.workflow.stage import Stage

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


class EvolveStage(Stage):
    """Writes each program in `search.jsonl` and `control.jsonl`, the winner, and the last tests' figures."""

    name = "evolve"

    def __init__(self, proposer: Run | str, spec: str, config: Config, out: Path, name: str | None) -> None:
        """The `proposer` is a local model's run, or an endpoint."""
        self.proposer, self.spec, self.space, self.config = proposer, spec, find_space(spec), config
        settings = config.pick("seed", "evolve", "chat.reply_tokens")
        del settings["evolve.jobs"]  # which changes no result
        inputs: dict[str, Input] = {"seeds": f"{derive_seed(self.space.task, dict(self.space.seeds)):x}"}
        inputs |= {"space": code_digest(self.space)} if is_users(self.space) else {}
        if isinstance(proposer, str):
            if config.evolve.tune:
                raise UserError("--tune needs a local model, since an endpoint's weights cannot be trained.")
            endpoint = endpoint_player(proposer, config)
            endpoint.check()
            model, needs = endpoint.name, []
            settings |= {"model": model}
        else:
            model, needs = proposer.base.name, [proposer.base_stage]
            tuning = ("sft.lora_rank", "sft.learning_rate", "sft.epochs") if config.evolve.tune else ()
            settings |= {"model": proposer.model_name} | config.pick("chat.context", "chat.thinking", *tuning)
            inputs |= proposer.weights({})
        isolation()  # which stops here if there is no sandbox
        folder = out / slug(model) / f"evolve-{slug(self.space.name)}" / check_name(name or SEARCH)
        super().__init__(folder, settings, inputs, needs)

    def make(self, folder: Path, work: Path) -> None:
        settings, score = self.config.evolve, Scorer(self.spec, self.config, work / "scores")
        search, control = (Lineage(name, self.space, settings, self.config.seed) for name in (SEARCH, CONTROL))
        for lineage in (search, control):
            self._evolve(lineage, Proposer(self.proposer, self.config, work), score)
        counts = {lineage.name: lineage.counts() for lineage in (search, control)}
        write_json(folder / FINALS, {**counts, "figures": finals(search, control, score)})
        for winner in fittest(search.children, 1):
            self.space(settings).write_winner(winner.code, folder)

    def _evolve(self, lineage: Lineage, proposer: Proposer, score: Scorer) -> None:
        """A resumed search goes through all of this again, and finds its replies and scores waiting."""
        settings = self.config.evolve
        lineage.begin(score)
        for generation in range(1, settings.generations + 1):
            if settings.tune and lineage.name == SEARCH and generation > 1:
                proposer.tune(generation, lineage.lessons())
            lineage.breed(generation, proposer, score)
            rows = "".join(json.dumps(asdict(program)) + "\n" for program in lineage.programs)
            write_text(self.folder / f"{lineage.name}.jsonl", rows)
            (best,) = fittest(lineage.programs, 1)
            log.info("The %s, generation %d: the best is %s, at %.3g.", lineage.name, generation, best.id, best.fitness)
        if proposer.checkpoint.folder:
            shutil.copytree(proposer.checkpoint.folder, self.folder / "author", dirs_exist_ok=True)
