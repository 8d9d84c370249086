"""One arm on one seed: its stages, and its figures."""

from dataclasses import dataclass
from pathlib import Path

from foresight.algorithms.registry import find_algorithm
from foresight.config.loading import LEAGUE, Choices
from foresight.errors import UserError, suggest
from foresight.io import read_json, read_records
from foresight.io.files import Record
from foresight.io.manifest import METRICS
from foresight.models.source import find_source
from foresight.stages.base import Stage
from foresight.stages.evaluation import EvalStage
from foresight.stages.exploit import ExploitStage
from foresight.stages.online import OnlineStage
from foresight.stages.planner import Evaluation, Planner
from foresight.stages.run import PlannedCheckpoint, Run, check_name
from foresight.study.plan import SFT, Metric, Study
from foresight.training.validation import VALIDATION


@dataclass(frozen=True)
class Cell:
    """A cell is one arm on one seed."""

    study: Study
    choices: Choices  # with the study's settings
    folder: Path  # of the study
    arm: str
    seed: int
    sft_seed: int

    def planner(self) -> Planner:
        """Returns the planner of the data and SFT that the cell starts from."""
        return Planner(find_source(self.study.model), _seeded(self.choices, self.sft_seed), self.out)

    @property
    def out(self) -> Path:
        """Returns the folder that holds those, and this cell's stages."""
        return self.folder / f"seed-{self.sft_seed}"

    @property
    def name(self) -> str:
        """Returns the name of the cell's checkpoint."""
        return check_name(f"{self.arm}-{self.seed}")

    def stages(self) -> tuple[Stage, Evaluation]:
        """Plans the arm's checkpoint, and its evaluation, in which no arm has settings of its own."""
        planner, arm, algorithm = self.planner(), self.study.arms[self.arm], self.study.algorithm(self.arm)
        sft = planner.sft()
        made: Stage = sft
        choices = _seeded(self.choices, self.seed)
        common = planner.run.with_config(choices.resolve()[0])
        if algorithm != SFT:
            own = choices.with_defaults(LEAGUE if arm.league else {}, "league").with_defaults(arm.settings, self.arm)
            made = OnlineStage(self._with_budget(common, own, algorithm), self.name, PlannedCheckpoint.of(sft))
        checkpoint = PlannedCheckpoint.of(made)
        exploits = [ExploitStage(common, checkpoint, self.name)] if self.study.exploit else []
        return made, Evaluation(common, [EvalStage(common, checkpoint, self.name, PlannedCheckpoint.of(sft))], exploits)

    @staticmethod
    def _with_budget(common: Run, choices: Choices, algorithm: str) -> Run:
        config = choices.resolve(algorithm, online=True)[0]
        if not config.online.tokens:
            raise UserError("A study gives its arms equal budgets: set online.tokens in its `settings`.")
        return common.with_config(config, find_algorithm(algorithm))

    def figures(self) -> dict[str, float]:
        """Returns the study's metrics, once the cell is done."""
        results = self.stages()[1].results()
        return {name: _look_up(results, name, metric) for name, metric in self.study.metrics.items()}

    def curves(self) -> dict[str, list[tuple[float, float]]]:
        """Returns its rewards by generated tokens, in training and in validation."""
        if self.study.algorithm(self.arm) == SFT:
            return {}
        folder = self.stages()[0].folder
        logs = {
            "training reward": [step for _, step in read_records(folder / METRICS)],
            "validation reward": read_json(folder / VALIDATION)["validations"],
        }
        return {
            title: [(p["generated_tokens"], p["reward"]) for p in points] for title, points in logs.items() if points
        }


def _seeded(choices: Choices, seed: int) -> Choices:
    return choices.with_overrides({"seed": seed})


def _look_up(results: list[Record], name: str, wanted: Metric) -> float:
    found = {f"{r['matchup']}: {r['metric']}": r["mean"] for r in results if wanted.game in (None, r["game"])}
    key = f"{wanted.matchup}: {wanted.metric}"
    if key not in found:
        raise UserError(f"The study's metric {name} asks for {key!r}, which was not measured. {suggest(key, found)}")
    return found[key]
