"""The GAMABench stage."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from foresight.config.loading import Choices
from foresight.config.schema import Config
from foresight.errors import UserError
from foresight.evaluation.bench import bench_matches, expected_turns, leaderboard, summarise_bench
from foresight.games import Task
from foresight.io.files import Record, slug, write_json, write_models
from foresight.io.manifest import RESULTS
from foresight.models.source import find_source
from foresight.rollout.journal import play_with_journal
from foresight.rollout.play import play
from foresight.rollout.players.endpoint import ENDPOINT
from foresight.rollout.players.scripted import ScriptedPlayer
from foresight.rollout.schedule import LEARNER
from foresight.stages.base import Stage
from foresight.stages.checkpoints import finished_checkpoints
from foresight.stages.episodes import EPISODES
from foresight.stages.evaluation import stage_results
from foresight.stages.releases import as_begun
from foresight.stages.run import Run, check_name
from foresight.stages.seating import (
    PlayerSource,
    checkpoint_source,
    endpoint_source,
    fixed_player_sources,
    load_players,
    player_weights,
    seat_settings,
    seats_a_person,
)


@dataclass(frozen=True)
class Bench:
    """This plans GAMABench for a local model's checkpoints, or for an endpoint."""

    config: Config
    task: Task
    model: str
    folder: Path
    policy: Run | PlayerSource  # a local model with its checkpoints, or an endpoint

    @classmethod
    def open(cls, model: str, choices_for: Callable[[str], Choices], out: Path) -> "Bench":
        """Finds MODEL, which here may also be an endpoint."""
        if model.startswith(ENDPOINT):
            config, task = choices_for("").resolve()
            endpoint = endpoint_source(model, config)
            return cls(config, task, endpoint.name, out / slug(endpoint.name) / task.folder, endpoint)
        source = find_source(model)
        run = Run.open(source, *as_begun(choices_for(source.name), out / source.name).resolve(), out)
        if run.config.chat.legal_only and run.task.settings["Guess"].model_dump()["chain_of_thought"]:
            raise UserError("A chain of thought is free text. Add --set chat.legal_only=false.")
        return cls(run.config, run.task, run.model_name, run.folder, run)

    @property
    def run(self) -> Run | None:
        """Returns the run of a local model, or None for an endpoint."""
        return self.policy if isinstance(self.policy, Run) else None

    def stages(self, wanted: Sequence[str] | None, name: str | None) -> list[Stage]:
        """Plans a stage for each of these checkpoints, by default for the base model and all that are finished."""
        if isinstance(self.policy, PlayerSource):
            if wanted:
                raise UserError("An endpoint has no --checkpoint. Name its model in MODEL.")
            sources = {"base": self.policy}
        else:
            wanted = wanted or ["base", *finished_checkpoints(self.policy)]
            sources = {source.name: source for source in (checkpoint_source(self.policy, label) for label in wanted)}
        if name and len(sources) > 1:
            raise UserError("--name names one evaluation, so give exactly one --checkpoint with it.")
        suffix = "-sweeps" * bool(self.config.bench.sweeps)
        return [
            BenchStage(self, source, check_name(name) if name else label + suffix) for label, source in sources.items()
        ]

    def results(self, stages: Sequence[Stage]) -> list[Record]:
        """Returns the figures, with those of random and of ideal players on the same games, and the leaderboard."""
        results = [result | {"source": "measured"} for stage in stages for result in stage_results(stage)]
        task = self.task.only(self.task.settings)  # without fixed players
        matches = bench_matches(task, self.config.bench, self.config.seed)
        for script in ("random", "ideal"):
            found = summarise_bench(play(task, matches, {LEARNER: ScriptedPlayer(script)}))
            results += [{"checkpoint": script, "source": "scripted", **result} for result in found]
        return results + ([] if self.config.bench.sweeps else leaderboard())


class BenchStage(Stage):
    """One player takes every open seat of the eight games. This writes `episodes.jsonl` and `results.json`."""

    name = "gamabench"
    measured = ("policy",)

    def __init__(self, bench: Bench, policy: PlayerSource, name: str) -> None:
        self.config, self.task, self.policy = bench.config, bench.task, policy
        self.local = bench.run is not None
        self.task.check_open()
        self.others = fixed_player_sources(self.task, self.config, bench.run)
        self.matches = bench_matches(self.task, self.config.bench, self.config.seed)
        settings = {"model": bench.model} | self.config.pick("seed", "bench", "gamabench", "chat")
        settings |= {} if self.local else self.config.pick("endpoint.reply_tokens")
        needs = [need for source in (policy, *self.others.values()) for need in source.needs]
        inputs = {**policy.weights, **player_weights(self.others)}
        super().__init__(bench.folder / "eval" / name, settings | seat_settings(self.task, self.config), inputs, needs)

    @property
    def plays(self) -> bool:
        return self.local and not seats_a_person(self.task)

    def make(self, folder: Path, work: Path) -> None:
        from foresight.rollout.engines.choose import games_at_once

        temperature, runtime = self.config.bench.temperature, self.config.runtime
        learner = self.policy.load(temperature)
        players = load_players(self.others, temperature) | {LEARNER: learner}
        parallel = games_at_once(runtime) if self.local else runtime.parallel_games
        turns = expected_turns(self.task, self.matches)
        episodes = play_with_journal(self.task, self.matches, players, parallel, self.work, turns)
        write_models(folder / EPISODES, episodes)
        write_json(folder / RESULTS, summarise_bench(episodes))
