"""The online RL stage: the policy plays new games for every step."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

from foresight.config.schema import Config
from foresight.config.settings import EvalSettings
from foresight.evaluation.panel import SFT, panel_matches, partners, rivalries
from foresight.evaluation.results import learner_reward
from foresight.evaluation.verdict import stage_verdict
from foresight.io import Record, read_records
from foresight.records.manifest import LAST, METRICS
from foresight.rollout.judge import find_judge, judge_inputs, judge_settings
from foresight.rollout.lineup import Lineup
from foresight.rollout.players.scripted import DEFAULT_SCRIPT, script_inputs
from foresight.runtime import log
from foresight.seeds import derive_seed
from foresight.stages.common.inputs import shaping_code
from foresight.stages.common.model_stage import ModelStage, new_lineage
from foresight.stages.common.rl_inputs import check_combination, rehearsal, update_inputs, update_settings
from foresight.stages.common.run import PlannedCheckpoint, Run, stage_folder
from foresight.stages.common.seating import load_fixed_players, table_inputs, table_settings
from foresight.stages.data import read_instances
from foresight.stages.sft import usual_sft

if TYPE_CHECKING:
    from foresight.models.weights import Weights
    from foresight.training.rl.online import OnlineSetup
    from foresight.training.rl.selfplay import SelfPlay

STEP_SETTINGS = ("play.plays", "play.temperature", "reward", "chat", "online.games")
_AS_EVALUATION = "eval"


class OnlineStage(ModelStage):
    """Trains a checkpoint online. If validation chooses the weights, those of the last step go to `last/`."""

    name = "online"
    trains = True

    def __init__(self, run: Run, name: str, start: PlannedCheckpoint | None = None) -> None:
        config, self.start = run.config, start or PlannedCheckpoint.of(usual_sft(run))
        check_combination(run, self.start, online=True)
        partners(run.task, _validation_settings(config))
        partnering = (f"play.{key}" for key in ("scripted_share", "scripts", "frozen_share", "roles", "levels"))
        read = ["online", "league", *partnering, "play.siblings", "eval.temperature"]
        read += ["eval.partner"] if config.online.partner == _AS_EVALUATION else []
        settings = update_settings(run) | config.pick(*STEP_SETTINGS, *read) | table_settings(run)
        settings |= judge_settings(config, "reward")
        instances = {f"{split} instances": run.data.folder / f"{split}.jsonl" for split in ("train", "validation")}
        inputs = {**instances, **table_inputs(run), **update_inputs(run), **shaping_code(config)}
        inputs |= judge_inputs(config, "reward")
        inputs |= script_inputs(*Lineup(run.task, config.play).script_names, _validation_settings(config).partner)
        super().__init__(run, stage_folder(run.folder, "train", name), settings, {"policy": self.start}, inputs)
        self.judged_by("reward")

    def provenance(self) -> Record:
        return {"lineage": new_lineage(self.run, self, self.start, self.folder.name, reinforced=True)}

    def make(self, folder: Path, work: Path) -> None:
        from foresight.models.loading import save_checkpoint
        from foresight.training.rl.monitor import Monitor

        setup = online_setup(self.run, self.start)
        model = setup.selfplay.model
        monitor = Monitor(model, self.config.online, folder, partial(self._validate, setup.selfplay))
        loop = setup.loop(monitor)
        loop.run(folder, work, self.config.runtime.save_seconds)
        self.generated = max(step.get("generated_tokens", 0) for _, step in read_records(folder / METRICS))
        if (best := monitor.finish(loop.steps)) is not None:
            save_checkpoint(model, self.run.base, folder / LAST, work)
        save_checkpoint(model, self.run.base, folder, work, best)
        log.info("Verdict: %s", stage_verdict(folder).text)

    def _validate(self, selfplay: SelfPlay, start: Weights) -> float:
        """Returns the mean reward over a panel of validation games, in which the starting weights stand for SFT."""
        config, instances = self.config, read_instances(self.run.data.folder, "validation")
        settings = _validation_settings(config)
        with_sft = self.task.settings if config.online.partner == SFT else rivalries(self.task)
        matches = panel_matches(self.task, instances, settings, config.seed, with_sft)
        episodes, _ = selfplay.play(matches, partners(self.task, settings), {SFT: start}, settings.temperature)
        return fmean(learner_reward(self.task, episode) for episode in episodes)


def _validation_settings(config: Config) -> EvalSettings:
    partner = config.online.partner
    script = {_AS_EVALUATION: config.eval.partner, SFT: DEFAULT_SCRIPT}.get(partner, partner)
    changes = {"games": config.online.validation_games, "partner_games": 0 if partner == SFT else None}
    return config.eval.model_copy(update=changes | {"partner": script})


def online_setup(run: Run, start: PlannedCheckpoint) -> OnlineSetup:
    """Loads the checkpoint for training, with its sampler and the other players."""
    from foresight.models.roles import give_roles
    from foresight.rollout.engines.choose import open_engine
    from foresight.training.rl.online import OnlineSetup
    from foresight.training.rl.selfplay import SelfPlay

    config, chat, model = run.config, run.chat(), run.model_to_train(start)
    if config.train.per_role:
        give_roles(model, run.task.every_role)
    engine = open_engine(run.policy(start).of_any_role, config.runtime, chat.context, model)
    others = load_fixed_players(run, config.play.temperature)
    selfplay = SelfPlay(run.task, model, chat, engine, config.runtime, others, find_judge(config, "reward"))
    seeded = config.model_copy(update={"seed": derive_seed(config.seed, "online")})
    return OnlineSetup(selfplay, read_instances(run.data.folder, "train"), seeded, run.parts, rehearsal(run))
