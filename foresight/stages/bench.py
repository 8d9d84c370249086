"""The GAMABench stage."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import transformers

from foresight.config.loading import Choices, Config
from foresight.errors import UserError
from foresight.evaluation.bench import bench_matches, expected_turns, leaderboard, summarise_bench
from foresight.games import Task
from foresight.io.files import Record, slug, write_json, write_models
from foresight.models.source import find_source
from foresight.rollout.journal import play_with_journal
from foresight.rollout.play import play
from foresight.rollout.players.endpoint import ENDPOINT
from foresight.rollout.players.scripted import ScriptedPlayer
from foresight.rollout.schedule import LEARNER
from foresight.stages.base import RESULTS, Stage
from foresight.stages.checkpoints import finished_checkpoints
from foresight.stages.evaluation import stage_results
from foresight.stages.run import Run, check_name
from foresight.stages.seating import (
    PlayerSource,
    checkpoint_source,
    endpoint_source,
    guests,
    load_players,
    player_weights,
    seat_settings,
)
from foresight.stages.selfplay import EPISODES


@dataclass(frozen=True)
class Bench:
    config: Config
    task: Task
    model: str
    folder: Path
    policy: Run | PlayerSource  # a local model with its checkpoints, or an endpoint

    @classmethod
    def open(cls, model: str, choices_for: Callable[[str], Choices], out: Path) -> "Bench":
        transformers.logging.disable_progress_bar()
        if model.startswith(ENDPOINT):
            config, task = choices_for("").resolve()
            actor = endpoint_source(model, config)
            return cls(config, task, actor.name, out / slug(actor.name) / task.folder, actor)
        source = find_source(model)
        run = Run.open(source, *choices_for(source.name).resolve(), out)
        if run.config.chat.legal_only and run.task.settings["Guess"].model_dump()["chain_of_thought"]:
            raise UserError("A chain of thought is free text. Add --set chat.legal_only=false.")
        return cls(run.config, run.task, run.model_name, run.folder, run)

    @property
    def run(self) -> Run | None:
        return self.policy if isinstance(self.policy, Run) else None

    def stages(self, wanted: Sequence[str] | None, name: str | None) -> list[Stage]:
        if isinstance(self.policy, PlayerSource):
            if wanted:
                raise UserError("An endpoint has no --checkpoint. Name its model in MODEL.")
            actors = {"base": self.policy}
        else:
            wanted = wanted or ["base", *finished_checkpoints(self.policy)]
            actors = {actor.name: actor for actor in (checkpoint_source(self.policy, its) for its in wanted)}
        if name and len(actors) > 1:
            raise UserError("--name names one evaluation, so give exactly one --checkpoint with it.")
        suffix = "-sweeps" * bool(self.config.bench.sweeps)
        return [self._stage(actor, check_name(name) if name else its + suffix) for its, actor in actors.items()]

    def _stage(self, policy: PlayerSource, name: str) -> Stage:
        config, task, run = self.config, self.task, self.run
        task.check_open()
        others, matches = guests(task, config, run), bench_matches(task, config.bench, config.seed)

        def evaluate(folder: Path, work: Path) -> None:
            players = load_players(others, config.bench.temperature) | {LEARNER: policy.load(config.bench.temperature)}
            parallel, turns = config.runtime.parallel_games, expected_turns(task, matches)
            episodes = play_with_journal(task, matches, players, parallel, work, turns)
            write_models(folder / EPISODES, episodes)
            write_json(folder / RESULTS, summarise_bench(episodes))

        settings = {"model": self.model} | config.pick("seed", "bench", "gamabench", "chat") | seat_settings(task)
        needs = [need for actor in (policy, *others.values()) for need in actor.needs]
        inputs = {**policy.weights, **player_weights(others)}
        return Stage("gamabench", self.folder / "eval" / name, settings, evaluate, needs, inputs)

    def results(self, stages: Sequence[Stage]) -> list[Record]:
        """With tables of random and of ideal players on the same games, and the leaderboard."""
        results = [result | {"source": "measured"} for stage in stages for result in stage_results(stage)]
        task = Task(self.task.settings)  # without guests
        matches = bench_matches(task, self.config.bench, self.config.seed)
        for script in ("random", "ideal"):
            found = summarise_bench(play(task, matches, {LEARNER: ScriptedPlayer(script)}))
            results += [{"checkpoint": script, "source": "scripted", **result} for result in found]
        return results + ([] if self.config.bench.sweeps else leaderboard())
