"""One arm on one seed: its stages, and its figures."""

from dataclasses import dataclass, replace
from pathlib import Path

from foresight.config.loading import LEAGUE, Choices
from foresight.errors import UserError, suggest
from foresight.io import read_json, read_records
from foresight.io.files import Record
from foresight.models.source import find_source
from foresight.runtime.progress import METRICS
from foresight.stages.base import Stage
from foresight.stages.evaluation import eval_stage
from foresight.stages.exploit import exploit_stage
from foresight.stages.online import online_stage
from foresight.stages.planner import Evaluation, Planner
from foresight.stages.run import Checkpoint, Run, check_name
from foresight.study.plan import SFT, Metric, Study
from foresight.training.online import VALIDATION


@dataclass(frozen=True)
class Cell:
    study: Study
    choices: Choices  # with the study's settings
    folder: Path  # of the study
    arm: str
    seed: int
    sft_seed: int

    def planner(self) -> Planner:
        return Planner(find_source(self.study.model), _seeded(self.choices, self.sft_seed), self.out)

    @property
    def out(self) -> Path:
        return self.folder / f"seed-{self.sft_seed}"

    @property
    def name(self) -> str:
        return check_name(f"{self.arm}-{self.seed}")

    def stages(self) -> tuple[Stage, Evaluation]:
        """The stage that makes the arm's checkpoint, and its evaluation, in which no arm has settings of its own."""
        planner, arm, algorithm = self.planner(), self.study.arms[self.arm], self.study.algorithm(self.arm)
        made = sft = planner.sft()
        choices = _seeded(self.choices, self.seed)
        common = replace(planner.run, config=choices.resolve()[0])
        if algorithm != SFT:
            own = choices.with_defaults(LEAGUE if arm.league else {}, "league").with_defaults(arm.settings, self.arm)
            made = online_stage(self._with_budget(common, own, algorithm), self.name, Checkpoint.of(sft))
        checkpoint = Checkpoint.of(made)
        exploits = [exploit_stage(common, checkpoint, self.name)] if self.study.exploit else []
        return made, Evaluation(common, [eval_stage(common, checkpoint, self.name, Checkpoint.of(sft))], exploits)

    @staticmethod
    def _with_budget(common: Run, choices: Choices, algorithm: str) -> Run:
        config = choices.resolve(algorithm, online=True)[0]
        if not config.online.tokens:
            raise UserError("A study gives its arms equal budgets: set online.tokens in its `settings`.")
        return replace(common, config=config)

    def figures(self) -> dict[str, float]:
        results = self.stages()[1].results()
        return {name: _look_up(results, name, metric) for name, metric in self.study.metrics.items()}

    def curves(self) -> dict[str, list[tuple[float, float]]]:
        """Rewards by generated tokens."""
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
    return replace(choices, assignments=[*choices.assignments, f"seed={seed}"])


def _look_up(results: list[Record], name: str, wanted: Metric) -> float:
    found = {f"{r['matchup']}: {r['metric']}": r["mean"] for r in results if wanted.game in (None, r["game"])}
    key = f"{wanted.matchup}: {wanted.metric}"
    if key not in found:
        raise UserError(f"The study's metric {name} asks for {key!r}, which was not measured. {suggest(key, found)}")
    return found[key]
