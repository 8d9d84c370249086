"""The GAMABench stage."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from foresight.config.schema import NUMERICS, Config
from foresight.errors import UserError
from foresight.evaluation.bench import bench_matches, expected_turns, leaderboard, summarise_bench
from foresight.games import Task
from foresight.io import Record, slug, write_json, write_models
from foresight.records.lineage import checkpoints_in
from foresight.records.manifest import RESULTS, Evaluated
from foresight.resolve.choices import Choices
from foresight.rollout.lineup import LEARNER
from foresight.rollout.play import play
from foresight.rollout.players.find import PlayerSource, endpoint_player
from foresight.rollout.players.scripted import ScriptedPlayer
from foresight.rollout.record import play_with_journal
from foresight.stages.common import seating
from foresight.stages.common.checkpoints import Playable, find_playable
from foresight.stages.common.model_stage import evaluated, in_study
from foresight.stages.common.run import Run, check_name
from foresight.stages.episodes import EPISODES
from foresight.stages.evaluation import stage_results
from foresight.workflow.stage import Stage


@dataclass(frozen=True)
class Bench:
    """Plans GAMABench for a local model's checkpoints, or without a `run` for the endpoint MODEL."""

    config: Config
    task: Task
    folder: Path
    run: Run | None = None
    endpoint: PlayerSource | None = None

    @classmethod
    def of_endpoint(cls, spec: str, choices: Choices, out: Path) -> "Bench":
        """Checks the endpoint's address and key."""
        config, task = choices.resolve()
        endpoint = endpoint_player(spec, config)
        endpoint.check()
        return cls(config, task, out / slug(endpoint.name) / task.folder, endpoint=endpoint)

    @classmethod
    def of_run(cls, run: Run) -> "Bench":
        """Checks that the run's settings go together."""
        if run.config.chat.legal_only and run.task.settings["Guess"].model_dump()["chain_of_thought"]:
            raise UserError("A chain of thought is free text. Add --set chat.legal_only=false.")
        return cls(run.config, run.task, run.folder, run)

    def stages(self, wanted: Sequence[str] | None, name: str | None) -> list[Stage]:
        """Plans a stage for each of these checkpoints, by default the base model and all that it has on any task."""
        found: dict[str, Playable | None] = {"base": None}
        if self.run:
            wanted = wanted or ["base", *map(str, checkpoints_in(self.run.folder.parent, "*/*"))]
            found = {one.name: one for one in (find_playable(self.run, label) for label in wanted)}
        elif wanted:
            raise UserError("An endpoint has no --checkpoint. Name its model in MODEL.")
        if name and len(found) > 1:
            raise UserError("--name names one evaluation, so give exactly one --checkpoint with it.")
        suffix = "-sweeps" * bool(self.config.bench.sweeps)
        return [BenchStage(self, one, check_name(name) if name else label + suffix) for label, one in found.items()]

    def results(self, stages: Sequence[Stage]) -> list[Record]:
        """Returns the figures, with those of random and of ideal players on the same games, and the leaderboard."""
        results = [result | {"source": "measured"} for stage in stages for result in stage_results(stage)]
        task = self.task.only(self.task.settings)  # without fixed players
        matches = bench_matches(task, self.config.bench, self.config.seed)
        for script in ("random", "ideal"):
            found = summarise_bench(play(task, matches, {LEARNER: ScriptedPlayer(script)}))
            results += [{"checkpoint": script, "source": "scripted", **result} for result in found]
        is_standard = all(settings == type(settings)() for settings in task.settings.values())
        return results + (leaderboard() if is_standard and not (self.config.bench.sweeps or self.config.seats) else [])


class BenchStage(Stage):
    """One player takes every open seat of the eight games. Writes `episodes.jsonl` and `results.json`."""

    name = "gamabench"
    measured = ("policy",)

    def __init__(self, bench: Bench, local: Playable | None, name: str) -> None:
        policy, run = (local.source, local.run) if local else (bench.endpoint, None)
        assert policy is not None
        self.config, self.task, self.policy, self.local = (run or bench).config, bench.task, policy, local
        self.task.check_open()
        self.others = seating.fixed_player_sources(self.task, self.config, bench.run)
        self.matches = bench_matches(self.task, self.config.bench, self.config.seed)
        settings = {"model": bench.run.model_name if bench.run else policy.name}
        settings |= self.config.pick("seed", "bench", "gamabench", "chat", *([] if run else ["endpoint.reply_tokens"]))
        settings |= seating.seat_settings(self.task, self.config)
        self.model, self.pinned_runtime = (run.facts, run.config.pick(*NUMERICS)) if run else (None, {})
        needs = [run.base_stage if run else None, local.checkpoint.stage if local else None]
        needs += [bench.run.base_stage if bench.run and self.others else None]
        inputs = {**policy.inputs, **seating.player_inputs(self.others)}
        super().__init__(bench.folder / "eval" / name, settings, inputs, needs)

    def provenance(self) -> Record:
        if one := self.local:
            folder, lookahead = one.checkpoint.folder, one.checkpoint.lookahead
            found = evaluated(one.run.base, folder, one.name, self.folder, lookahead)
            return {"evaluated": [in_study(one.run, found)]}
        name = self.policy.name
        return {"evaluated": [Evaluated(model=slug(name), name="base", experiment="base", base=name)]}

    @property
    def plays(self) -> bool:
        return bool(self.local) and not seating.seats_a_person(self.task)

    def make(self, folder: Path, work: Path) -> None:
        from foresight.rollout.engines.choose import games_at_once

        temperature, runtime = self.config.bench.temperature, self.config.runtime
        learner = self.policy.load(temperature)
        players = seating.load_players(self.others, temperature) | {LEARNER: learner}
        parallel = games_at_once(runtime) if self.local else runtime.parallel_games
        turns = expected_turns(self.task, self.matches)
        episodes = play_with_journal(self.task, self.matches, players, parallel, self.work, turns)
        write_models(folder / EPISODES, episodes)
        write_json(folder / RESULTS, summarise_bench(episodes))
