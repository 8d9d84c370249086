"""The evaluation stage: a checkpoint plays held-out games with a fixed panel."""

from collections.abc import Iterator
from pathlib import Path

from foresight.episode import Episode
from foresight.errors import UserError
from foresight.evaluation import panel
from foresight.evaluation.exact import check_exact, exact_results
from foresight.evaluation.panel import SFT, partners, rivalries
from foresight.evaluation.results import summarise
from foresight.evaluation.scores import game_scores, write_scores
from foresight.io import Record, read_json, read_models, write_json, write_models
from foresight.records.manifest import RESULTS, read_manifest
from foresight.rollout.judge import judge_inputs, judge_settings
from foresight.rollout.lineup import LEARNER
from foresight.rollout.play import play
from foresight.rollout.players.scripted import ScriptedPlayer, script_inputs
from foresight.stages.common.model_stage import HeldOutStage
from foresight.stages.common.run import BASE, PlannedCheckpoint, Run
from foresight.stages.common.seating import load_fixed_players
from foresight.stages.data import read_instances
from foresight.stages.episodes import EPISODES
from foresight.stages.sft import usual_sft
from foresight.workflow.stage import Stage

_READ = ("eval.games", "eval.partner", "eval.partner_games", "eval.exact")
Rival = tuple[str, PlannedCheckpoint]  # with its name in the matchups


class EvalStage(HeldOutStage):
    """Writes the games in `episodes.jsonl`, and their figures in `results.json`."""

    name = "eval"
    measured = (LEARNER,)

    def __init__(self, run: Run, checkpoint: PlannedCheckpoint, name: str, rival: Rival | None = None) -> None:
        """The `rival` is the opponent in games that are not cooperative, by default the run's SFT."""
        run.task.check_open()
        if run.config.eval.exact and checkpoint.lookahead:
            raise UserError("eval.exact reads a policy's probabilities, which a look-ahead player does not have.")
        if run.config.eval.exact:
            check_exact(run.task, run.config.chat.legal_only, run.config.eval.temperature)
        opponent = dict([rival or (SFT, sft_opponent(run))]) if rivalries(run.task) else {}
        self.rival = next(iter(opponent), SFT)
        self.scripts = partners(run.task, run.config.eval)
        code = script_inputs(run.config.eval.partner) | judge_inputs(run.config, "eval")
        super().__init__(run, run.folder / "eval" / name, _READ, {LEARNER: checkpoint, **opponent}, code)
        self.settings |= judge_settings(run.config, "eval")
        self.judge = self.judged_by("eval")

    def make(self, folder: Path, work: Path) -> None:
        run, settings = self.run, self.config.eval
        instances = read_instances(run.data.folder, settings.split)
        matches = panel.panel_matches(
            self.task, instances, settings, self.config.seed, rivalries(self.task), self.rival
        )
        distinct = {(one.folder, one.lookahead): one for one in self.checkpoints.values()}
        loaded = {key: run.player(self.folder.name, one, settings.temperature) for key, one in distinct.items()}
        models = {label: loaded[one.folder, one.lookahead] for label, one in self.checkpoints.items()}
        players = self.scripts | load_fixed_players(run, settings.temperature) | models
        episodes = run.play(matches, players, work)
        write_models(folder / EPISODES, self.judge.score(episodes) if self.judge else episodes)
        results = summarise(self.task, read_models(Episode, folder / EPISODES))
        if settings.exact:
            results += exact_results(self.task, run.chat(), run.scorer(self.checkpoints[LEARNER], settings.temperature))
        write_json(folder / RESULTS, results)
        write_scores(folder, game_scores(self.task, read_models(Episode, folder / EPISODES), paired=True))

    def episodes(self) -> Iterator[Episode]:
        """Yields the games, once they have been played."""
        return read_models(Episode, self.folder / EPISODES)


def sft_opponent(run: Run) -> PlannedCheckpoint:
    """All checkpoints of one base model meet the same SFT, whatever settings it was made with."""
    usual = read_manifest(run.folder / SFT)
    if usual and usual.finished and (usual.model or run.facts).identity == run.base.identity:
        return run.given(run.folder / SFT)
    return BASE if run.base.adapter else PlannedCheckpoint.of(usual_sft(run))  # an adapter as MODEL has had its SFT


def stage_results(stage: Stage) -> list[Record]:
    """Reads a finished stage's figures, each with the name of its checkpoint."""
    return [{"checkpoint": stage.folder.name, **result} for result in read_json(stage.folder / RESULTS)]


def scripted_results(run: Run) -> list[Record]:
    """Returns the figures of each scripted player in a checkpoint's place, on the same games."""
    settings = run.config.eval
    instances = read_instances(run.data.folder, settings.split)
    matches = panel.panel_matches(run.task, instances, settings, run.config.seed, sft=())
    results, others = [], partners(run.task, settings) | load_fixed_players(run, settings.temperature)
    for game in run.task.games:
        own_matches = [match for match in matches if match.instance.game == game.name]
        for script in game.scripts:
            episodes = play(run.task, own_matches, {**others, LEARNER: ScriptedPlayer(script)})
            results += [{"checkpoint": script, **result} for result in summarise(run.task, episodes)]
    return results
