"""The figures that the page shows of a run or a study. Each comes with its `text`, as the commands round it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from difflib import unified_diff
from pathlib import Path
from statistics import fmean
from typing import Any

from foresight.algorithms.ppo import Ppo
from foresight.episode import Episode
from foresight.errors import UserError
from foresight.evaluation import comparison, study_tables
from foresight.evaluation.comparison import StoredEvaluation, company, gains_over_sft, in_words, read_evaluations
from foresight.evaluation.intervals import band, cell
from foresight.evaluation.panel import CROSS_PLAY, ratings, showings
from foresight.evaluation.results import goal_of
from foresight.evaluation.scores import differences, read_scores
from foresight.evolve.search import CONTROL, SEARCH
from foresight.games import GAMES, Task
from foresight.io import Record, read_json, read_models, read_records
from foresight.records.lineage import STALE, folder_of, lineage_of, owner_of
from foresight.records.manifest import COSTS, CURVES, FINALS, RESULTS, SCORES, SEEDS
from foresight.records.migrations import migrate_study_results
from foresight.web.runs import Found, Runs, is_plain
from foresight.workflow.grid import CELLS, DONE, QUEUED, RUNNING, TO_DO, cell_states

_DIAGNOSTICS = ("invalid_share", "cut_off_share", "flat_group_share", "reply_diversity", "reply_tokens", "policy_shift")


def evaluation(runs: Runs, stages: Sequence[Found]) -> Record:
    """Return a run's results, each checkpoint's paired gains over SFT and over PPO, and what could not be read."""
    results, panels, problems = list[Record](), dict[str, StoredEvaluation](), list[str]()
    for found in stages:
        with _noting(problems):
            own = runs.results(found)
            results += own
            if own and found.kind == "eval" and (found.file(SCORES) or found.file("episodes.jsonl")):
                read_scores(found.folder)  # so that a torn file is this item's problem alone
                panels.update(zip([own[0]["checkpoint"]], read_evaluations([found.folder]), strict=False))
    with _noting(problems):
        if not any(result["checkpoint"].endswith(STALE) for result in results if result["matchup"] == CROSS_PLAY):
            results += _ratings([found for found in stages if found.kind == CROSS_PLAY and found.state == "done"])
    trained = {name: one for name, one in panels.items() if one.checkpoint.weights}
    gains = {"SFT": {name: gains_over_sft(one, [*panels.values()]) for name, one in trained.items()}}
    gains |= _gains_over_ppo({name: one for name, one in trained.items() if one.checkpoint.algorithm})
    comparisons = [_comparison(title, by_name, trained, stages) for title, by_name in gains.items()]
    shown = [one for one in comparisons if one["gains"]]
    return {"results": _with_text(results), "comparisons": shown, "problems": problems}


def _gains_over_ppo(trained: dict[str, StoredEvaluation]) -> dict[str, dict[str, list[Record]]]:
    """The rivals are the first offline and the first online checkpoint that PPO trained."""
    gains, rest = {}, dict(sorted(trained.items(), key=lambda item: item[1].checkpoint.order))
    for stage, title in {"train": "PPO", "online": "online PPO"}.items():
        rivals = [n for n, one in rest.items() if (one.checkpoint.algorithm, one.checkpoint.stage) == (Ppo.name, stage)]
        if rivals:
            rival = rest.pop(rivals[0])
            paired = (name for name in trained if name in rest and rest[name].pairs_with(rival))
            gains[title] = {n: differences(read_scores(rest[n].folder), read_scores(rival.folder)) for n in paired}
    return gains


def _ratings(pairs: Sequence[Found]) -> list[Record]:
    """Ratings are of all pairs together, so no stage stores them."""
    files = [(path, _players_of(found)) for found in pairs for path in found.episode_files]
    shown = [one for path, names in files for one in showings(Task({}), read_models(Episode, path), names)]
    return ratings(shown, pairs[0].manifest.seed) if pairs and pairs[0].manifest else []


def _players_of(pair: Found) -> set[str]:
    return {result["checkpoint"] for result in read_json(path)} if (path := pair.file(RESULTS)) else set()


def _comparison(
    title: str, by_name: dict[str, list[Record]], panels: dict[str, StoredEvaluation], stages: Sequence[Found]
) -> Record:
    gains = []
    for name, own in by_name.items():
        past = _past_settings(folder_of(panels[name].checkpoint, panels[name].folder), stages)
        gains += [{"checkpoint": name, "company": company(g["game"], g["matchup"], past), **g} for g in own]
    gains = [comparison.labelled(gain) | {"goal": goal_of(GAMES.get(gain["game"]), gain["metric"])} for gain in gains]
    return {"over": title, "gains": _with_text(gains), "sentences": in_words(gains, title).splitlines()}


def _past_settings(checkpoint: Path | None, stages: Sequence[Found]) -> list[Record]:
    """The settings of a checkpoint and of each that it descends from. Those of one from elsewhere are empty."""
    manifest = next((found.manifest for found in stages if found.folder == checkpoint), None)
    if not (checkpoint and manifest and (lineage := lineage_of(checkpoint))) or lineage.start == "base":
        return [manifest.all_settings if manifest else {}]
    rest = [found for found in stages if found.folder != checkpoint]
    return [manifest.all_settings, *_past_settings(owner_of(checkpoint).parent / lineage.start, rest)]


def health(found: Found) -> Record:
    """Return a stage's verdict, and its diagnostics as means over the last quarter of its steps."""
    problems: list[str] = []
    with _noting(problems):
        late = found.steps[-max(1, len(found.steps) // 4) :]
        logged = {name: [step[name] for step in late if name in step] for name in _DIAGNOSTICS}
        diagnostics = {name: fmean(values) for name, values in logged.items() if values}
        return {"steps": len(found.steps), "diagnostics": diagnostics, "verdict": found.verdict}
    return {"problem": problems[0]}


def study(folder: Path) -> Record:
    """Return a study's verdict and tables as the command has them, its cells' states, and its seeds' figures."""
    problems: list[str] = []

    def read(name: str, otherwise: Any) -> Any:
        with _noting(problems):
            return read_json(folder / name) if is_plain(folder / name) else otherwise
        return otherwise

    rows, curves = migrate_study_results(read(RESULTS, [])), read(CURVES, {"budget": "", "panels": {}})
    cells = []
    with _noting(problems):
        cells = cell_states(folder) if is_plain(folder / CELLS) else []
    panels = {title: {arm: band(seeds) for arm, seeds in arms.items()} for title, arms in curves["panels"].items()}
    # Slurm's jobs end without the command, which alone writes the tables.
    waiting = {(row["model"], row["task"], row["arm"]) for row in rows if row["state"] in (QUEUED, RUNNING, TO_DO)}
    left = {(cell["model"], cell["task"], cell["arm"]) for cell in cells if cell["state"] != DONE}
    behind = ["The tables are not up to date. `foresight study` writes them."] * bool(not rows or waiting - left)
    return {
        "verdict": behind + (study_tables.verdict(rows) if rows else []),
        "caption": study_tables.caption(rows) if rows else "",
        "tables": study_tables.tables(rows + read(COSTS, [])),
        "plots": _plots(rows, read(SEEDS, {"arms": {}})["arms"]),
        "cells": cells,
        "budget": curves["budget"],
        "panels": panels,
        "problems": problems,
    }


def _plots(rows: Sequence[Record], by_seed: Record) -> list[Record]:
    (arm_of, metric_of), plots = study_tables.labels(rows), defaultdict(list)
    for row in _with_text([row for row in rows if row["mean"] is not None]):
        values = [seed[metric_of(row)] for seed in by_seed.get(arm_of(row), ()) if metric_of(row) in seed]
        plots[metric_of(row)].append(row | {"label": arm_of(row), "values": values})
    return [{"title": title, "rows": own} for title, own in plots.items()]


def evolution(found: Found) -> Record:
    """Return a search's programs, each with its differences from its parents, its control's, and its last tests."""
    files = {name: found.file(f"{name}.jsonl") for name in (SEARCH, CONTROL)}
    programs = {name: [row for _, row in read_records(path)] if path else [] for name, path in files.items()}
    lines = {program["id"]: program["code"].splitlines() for program in programs[SEARCH]}
    for program in programs[SEARCH]:
        changes = {name: unified_diff(lines[name], lines[program["id"]], lineterm="") for name in program["parents"]}
        program["differences"] = {name: list(diff)[2:] for name, diff in changes.items()}  # less the files' names
    rows = read_json(path)["figures"] if (path := found.file(FINALS)) else []
    return programs | {"figures": [row if row["mean"] is None else row | {"text": cell(row, 3)} for row in rows]}


def _with_text(results: Sequence[Record]) -> list[Record]:
    return [result | {"text": cell(result)} for result in results]


@contextmanager
def _noting(problems: list[str]) -> Iterator[None]:
    """One torn file is that item's problem, and not the whole screen's."""
    try:
        yield
    except UserError as error:
        problems.append(str(error))
