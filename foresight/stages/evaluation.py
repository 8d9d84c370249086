"""The evaluation stages: a checkpoint plays held-out games with a fixed panel, and with each other checkpoint."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from foresight.episode import Episode
from foresight.errors import UserError
from foresight.evaluation import panel
from foresight.evaluation.exact import check_exact, exact_results
from foresight.evaluation.panel import SFT, Showing, partners, ratings, rivalries, showings
from foresight.evaluation.results import summarise
from foresight.evaluation.scores import game_scores, write_scores
from foresight.io import Record, read_json, read_models, write_json, write_models
from foresight.records.manifest import RESULTS, read_manifest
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


class EvalStage(HeldOutStage):
    """Writes the games in `episodes.jsonl`, and their figures in `results.json`."""

    name = "eval"
    measured = (LEARNER,)

    def __init__(self, run: Run, checkpoint: PlannedCheckpoint, name: str, sft: PlannedCheckpoint | None = None):
        run.task.check_open()
        if run.config.eval.exact and checkpoint.lookahead:
            raise UserError("eval.exact reads a policy's probabilities, which a look-ahead player does not have.")
        if run.config.eval.exact:
            check_exact(run.task, run.config.chat.legal_only, run.config.eval.temperature)
        opponent = {SFT: sft or sft_opponent(run)} if rivalries(run.task) else {}
        self.scripts = partners(run.task, run.config.eval)
        code = script_inputs(run.config.eval.partner)
        super().__init__(run, run.folder / "eval" / name, _READ, {LEARNER: checkpoint, **opponent}, code)

    def make(self, folder: Path, work: Path) -> None:
        run, settings = self.run, self.config.eval
        instances = read_instances(run.data.folder, settings.split)
        matches = panel.panel_matches(self.task, instances, settings, self.config.seed, rivalries(self.task))
        distinct = {(one.folder, one.lookahead): one for one in self.checkpoints.values()}
        loaded = {key: run.player(self.folder.name, one, settings.temperature) for key, one in distinct.items()}
        models = {label: loaded[one.folder, one.lookahead] for label, one in self.checkpoints.items()}
        players = self.scripts | load_fixed_players(run, settings.temperature) | models
        write_models(folder / EPISODES, run.play(matches, players, work))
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


class CrossPlayStage(HeldOutStage):
    """Two checkpoints, or one twice, play held-out games in each role."""

    name = "cross-play"

    def __init__(self, run: Run, pair: Mapping[str, PlannedCheckpoint]) -> None:
        self.pair, self.measured = pair, list(pair)
        folder = run.folder / self.name / self.measured[0] / self.measured[-1]
        super().__init__(run, folder, ["eval.cross_games"], pair)

    def make(self, folder: Path, work: Path) -> None:
        run, settings, names = self.run, self.config.eval, list(self.pair)
        instances = read_instances(run.data.folder, settings.split)
        boards = panel.held_out_games(self.task, instances, settings.cross_games, self.config.seed)
        ours = {name: run.player(name, checkpoint, settings.temperature) for name, checkpoint in self.pair.items()}
        players = load_fixed_players(run, settings.temperature) | ours
        write_models(
            folder / EPISODES, run.play(panel.cross_matches(self.task, boards, names[0], names[-1]), players, work)
        )
        write_json(folder / RESULTS, panel.cross_table(self.showings(folder)))

    def showings(self, folder: Path) -> list[Showing]:
        """Returns how each of the two did in each game, once they have been played."""
        return list(showings(self.task, read_models(Episode, folder / EPISODES), self.pair))


def cross_stages(run: Run, checkpoints: Mapping[str, PlannedCheckpoint]) -> list[CrossPlayStage]:
    """Plans a stage for each pair, if there are several checkpoints and seats for them."""
    seats = min(len(run.task.roles(game)) for game in run.task.settings)
    if len(checkpoints) < 2 or seats < 2 or not run.config.eval.cross_games:
        return []
    pairs = itertools.combinations_with_replacement(checkpoints, 2)
    return [CrossPlayStage(run, {name: checkpoints[name] for name in sorted(pair)}) for pair in pairs]


def cross_results(run: Run, stages: Sequence[CrossPlayStage]) -> list[Record]:
    """Returns the table of all pairs, and the ratings."""
    shown = [showing for stage in stages for showing in stage.showings(stage.folder)]
    return panel.cross_table(shown) + ratings(shown, run.config.seed)
