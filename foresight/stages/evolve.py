"""The evolve stage: a language model breeds programs, beside a control without selection."""

import json
import shutil
from dataclasses import asdict
from pathlib import Path

from foresight.config.schema import Config
from foresight.errors import UserError
from foresight.evolve.breeding import fittest
from foresight.evolve.sandbox import isolation
from foresight.evolve.scoring import Scorer, find_space
from foresight.evolve.search import CONTROL, SEARCH, Lineage, finals
from foresight.io import Input, slug, write_json, write_text
from foresight.records.manifest import FINALS
from foresight.rollout.players.find import endpoint_player
from foresight.runtime import log
from foresight.runtime.code_digest import code_digest, is_users
from foresight.seeds import derive_seed
from foresight.stages.common.proposer import Proposer
from foresight.stages.common.run import Run, check_name
from foresight.workflow.stage import Stage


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
        folder = out / slug(model) / f"evolve-{slug(self.space.name)}" / check_name(name or SEARCH)
        super().__init__(folder, settings, inputs, needs)

    def make(self, folder: Path, work: Path) -> None:
        settings, score = self.config.evolve, Scorer(self.spec, self.config, work / "scores")
        if not isolation():
            log.warning("This system lets no process be taken off the network, so the candidates can reach it.")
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
