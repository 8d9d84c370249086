"""The online RL stage: the policy plays new games for every step."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

from foresight.config.schema import Config
from foresight.config.settings import EvalSettings
from foresight.evaluation.panel import SFT, panel_matches, partners
from foresight.evaluation.results import learner_reward
from foresight.evaluation.verdict import stage_verdict
from foresight.rollout.players.scripted import DEFAULT_SCRIPT, scripted_players
from foresight.runtime.progress import log
from foresight.seeds import derive_seed
from foresight.stages.combinations import check_combination
from foresight.stages.data import read_instances
from foresight.stages.inputs import shaping_code
from foresight.stages.model_stage import ModelStage
from foresight.stages.reinforcing import rehearsal, update_inputs, update_settings
from foresight.stages.run import PlannedCheckpoint, Run
from foresight.stages.seating import load_fixed_players, table_inputs, table_settings
from foresight.stages.sft import usual_sft

if TYPE_CHECKING:
    from foresight.models.weights import Weights
    from foresight.training.online import OnlineSetup
    from foresight.training.selfplay import SelfPlay

STEP_SETTINGS = ("play.plays", "play.temperature", "reward", "chat", "online.games")
_AS_EVALUATION = "eval"


class OnlineStage(ModelStage):
    """This trains a checkpoint online, and writes the weights that are kept, with `validation.json`."""

    name = "online"
    trains = True

    def __init__(self, run: Run, name: str, start: PlannedCheckpoint | None = None) -> None:
        config, self.start = run.config, start or PlannedCheckpoint.of(usual_sft(run))
        check_combination(run, self.start, online=True)
        scripted_players(run.task, config.play.scripts)
        partners(run.task, _validation_settings(config))
        read = [
            "online",
            "league",
            "play.scripted_share",
            "play.scripts",
            "play.frozen_share",
            "play.roles",
            "play.levels",
            "eval.temperature",
        ]
        read += ["eval.partner"] if config.online.partner == _AS_EVALUATION else []
        settings = update_settings(run) | config.pick(*STEP_SETTINGS, *read) | table_settings(run)
        instances = {f"{split} instances": run.data.folder / f"{split}.jsonl" for split in ("train", "validation")}
        inputs = {**instances, **table_inputs(run), **update_inputs(run), **shaping_code(config)}
        super().__init__(run, run.folder_for("train", name), settings, {"policy": self.start}, inputs)

    def make(self, folder: Path, work: Path) -> None:
        from foresight.models.loading import save_checkpoint
        from foresight.training.shell import Shell
        from foresight.training.validation import Validation

        setup = online_setup(self.run, self.start)
        model = setup.selfplay.model
        validation = Validation(model, partial(self._validate, setup.selfplay), self.config.online.keep == "best")
        loop = setup.loop(folder, validation)
        Shell(folder, work, self.config.runtime.save_seconds).run(loop)
        save_checkpoint(model, self.run.base, folder, work, validation.finish(loop.steps, folder))
        log.info("Verdict: %s", stage_verdict(folder).text)

    def _validate(self, selfplay: SelfPlay, start: Weights) -> float:
        """Returns the mean reward over a panel of validation games, in which the starting weights stand for SFT."""
        config, instances = self.config, read_instances(self.run.data.folder, "validation")
        settings, with_sft = _validation_settings(config), config.online.partner == SFT
        matches = panel_matches(self.task, instances, settings, config.seed, against_sft=True, with_sft=with_sft)
        episodes, _ = selfplay.play(matches, partners(self.task, settings), {SFT: start}, settings.temperature)
        return fmean(learner_reward(self.task, episode) for episode in episodes)


def _validation_settings(config: Config) -> EvalSettings:
    partner = config.online.partner
    script = {_AS_EVALUATION: config.eval.partner, SFT: DEFAULT_SCRIPT}.get(partner, partner)
    changes = {
        "games": config.online.validation_games,
        "partner": script,
        "partner_games": 0 if partner == SFT else None,
    }
    return config.eval.model_copy(update=changes)


def online_setup(run: Run, start: PlannedCheckpoint) -> OnlineSetup:
    """Loads the checkpoint for training, with its sampler and the other players."""
    from foresight.rollout.engines.choose import open_engine
    from foresight.training.online import OnlineSetup
    from foresight.training.selfplay import SelfPlay

    config, chat, model = run.config, run.chat(), run.model_to_train(start)
    engine = open_engine(run.policy(start), config.runtime, chat.context, model)
    selfplay = SelfPlay(run.task, model, chat, engine, config.runtime, load_fixed_players(run, config.play.temperature))
    seeded = config.model_copy(update={"seed": derive_seed(config.seed, "online")})
    return OnlineSetup(selfplay, read_instances(run.data.folder, "train"), seeded, run.parts, rehearsal(run))
