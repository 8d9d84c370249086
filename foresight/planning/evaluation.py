"""Plans one `eval`: each checkpoint's panel, its best response and cross-play, and gathers their results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from foresight.episode import Episode
from foresight.evaluation.comparison import gains_over_sft, labelled, read_evaluations
from foresight.io import Record, hash_input
from foresight.records.lineage import lineage_of
from foresight.runtime import notice_once
from foresight.stages.common.run import PlannedCheckpoint, Run
from foresight.stages.common.seating import table_settings
from foresight.stages.cross_play import CrossPlayStage, cross_results, cross_stages, guests_of
from foresight.stages.evaluation import EvalStage, stage_results
from foresight.stages.exploit import ExploitStage
from foresight.workflow.stage import Stage

Candidates = Mapping[str, tuple[Run, PlannedCheckpoint]]
"""Checkpoints by the names of their results, each in the run that it is played in."""


@dataclass(frozen=True)
class Evaluation:
    """The stages of one `eval`, and their results once they have run."""

    run: Run
    panels: Sequence[EvalStage]
    exploits: Sequence[ExploitStage] = ()
    pairs: Sequence[CrossPlayStage] = ()

    @property
    def stages(self) -> list[Stage]:
        """All the stages."""
        return [*self.panels, *self.exploits, *self.pairs]

    def results(self) -> list[Record]:
        """Returns the rows of `eval --json`."""
        results = [result for stage in [*self.panels, *self.exploits] for result in stage_results(stage)]
        stored = read_evaluations(stage.folder for stage in self.panels)
        for one in stored:
            gains = map(labelled, gains_over_sft(one, stored))
            results += [{"checkpoint": one.folder.name, **gain, "metric": "gain_over_sft"} for gain in gains]
        return results + cross_results(self.run, self.pairs)

    def sample_game(self) -> tuple[Episode, str]:
        """Returns the last checkpoint's first game, and its name."""
        return next(self.panels[-1].episodes()), self.panels[-1].folder.name


def plan_evaluation(
    run: Run, found: Candidates, exploit: bool = False, cross_play: bool = True, players: Sequence[str] = ()
) -> Evaluation:
    """Plans the stages. Cross-play has the `players`, and checkpoints with the run's base, games and chat settings."""
    panels = [EvalStage(own, checkpoint, name) for name, (own, checkpoint) in {**_yardsticks(found), **found}.items()]
    panels.sort(key=lambda stage: stage.folder.name not in found)
    exploits = [ExploitStage(own, checkpoint, name) for name, (own, checkpoint) in found.items() if exploit]
    alike = {name: checkpoint for name, (own, checkpoint) in found.items() if _terms(own) == _terms(run)}
    guests = guests_of(run, players, taken=found)
    if cross_play and len(found) > max(not guests, len(alike)) and run.config.eval.cross_games:
        apart = ", ".join(name for name in found if name not in alike)
        notice_once(f"Cross-play leaves out {apart}: it is played as it was trained, and not as the others are.")
    return Evaluation(run, panels, exploits, cross_stages(run, alike, guests) if cross_play else ())


def _yardsticks(found: Candidates) -> Candidates:
    """A gain is over the same games, so an SFT also plays under the settings of any checkpoint that has its own."""
    plain = {name: one for name, (_, one) in found.items() if not (one.stage or one.lookahead)}
    lineages = {name: lineage_of(one.folder) for name, one in plain.items() if one.folder}
    sfts = {name: found[name] for name, lineage in lineages.items() if not (lineage and lineage.algorithm)}
    return {
        f"{sft}-as-{name}": (found[name][0], start)
        for name, lineage in lineages.items()
        for sft, (run, start) in sfts.items()
        if lineage and lineage.sft == hash_input(start.folder or "") and _terms(found[name][0]) != _terms(run)
    }


def _terms(run: Run) -> Record:
    return {"model": run.base.identity} | run.config.pick("chat", "runtime.four_bit") | table_settings(run)
