"""The figures that the page shows of a run or a study. Each comes with its `text`, as the commands round it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from difflib import unified_diff
from pathlib import Path
from statistics import fmean

from foresight.episode import Episode
from foresight.errors import UserError
from foresight.evaluation.crossplay import CROSS_PLAY, ratings, showings
from foresight.evaluation.gains import company, in_words
from foresight.evaluation.intervals import band, cell
from foresight.evaluation.report import STALE
from foresight.evaluation.scores import Score, differences, read_scores
from foresight.evolve.search import CONTROL, SEARCH
from foresight.games import Task
from foresight.io import read_json, read_models, read_records
from foresight.io.files import Record
from foresight.io.manifest import CHECKPOINT_STAGES, FINALS, RESULTS, SCORES
from foresight.web.runs import Found, Runs, is_plain

_RIVALS = {"sft": "SFT", "ppo": "PPO", "ppo-online": "online PPO"}  # by the names of their folders
_DIAGNOSTICS = ("invalid_share", "cut_off_share", "flat_group_share", "reply_diversity", "reply_tokens", "policy_shift")


def evaluation(runs: Runs, stages: Sequence[Found]) -> Record:
    """Return a run's results, each checkpoint's paired gains over SFT and over PPO, and what could not be read."""
    results, scores, problems = list[Record](), dict[str, list[Score]](), list[str]()
    for found in stages:
        with _noting(problems):
            own = runs.results(found)
            results += own
            if own and found.kind == "eval" and (found.file(SCORES) or found.file("episodes.jsonl")):
                scores[own[0]["checkpoint"]] = read_scores(found.folder)
    with _noting(problems):
        if not any(result["checkpoint"].endswith(STALE) for result in results if result["matchup"] == CROSS_PLAY):
            results += _ratings([found for found in stages if found.kind == CROSS_PLAY and found.state == "done"])
    trained = {s.folder.name: s.manifest for s in stages if s.manifest and s.kind in CHECKPOINT_STAGES}
    settings = {name: manifest.earlier_settings | manifest.settings for name, manifest in trained.items()}
    rivals = list(_RIVALS)
    comparisons = [_comparison(rival, rivals[: n + 1], scores, settings) for n, rival in enumerate(rivals)]
    return {
        "results": _with_text(results),
        "comparisons": [comparison for comparison in comparisons if comparison["gains"]],
        "problems": problems,
    }


def _ratings(pairs: Sequence[Found]) -> list[Record]:
    """Ratings are of all pairs together, so no stage stores them."""
    shown = [
        showing
        for found in pairs
        for path in found.episode_files
        for showing in showings(Task({}), read_models(Episode, path), found.folder.parts[-2:])
    ]
    return ratings(shown, pairs[0].manifest.seed) if pairs and pairs[0].manifest else []


def _comparison(rival: str, left_out: Sequence[str], scores: dict[str, list[Score]], settings: Record) -> Record:
    gains = [
        {"checkpoint": name, "company": company(gain["game"], gain["matchup"], settings.get(name, {})), **gain}
        for name in scores
        if name not in (*left_out, "base")
        for gain in differences(scores[name], scores.get(rival, []), "")
    ]
    title = _RIVALS[rival]
    return {"over": title, "gains": _with_text(gains), "sentences": in_words(gains, title).splitlines()}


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
    """Return a study's table, each seed's figures, and for each arm the band of its seeds' curves."""
    read = {path.name: read_json(path) for path in folder.glob("*.json") if is_plain(path)}
    curves = read.get("curves.json", {"budget": "", "panels": {}})
    panels = {title: {arm: band(seeds) for arm, seeds in arms.items()} for title, arms in curves["panels"].items()}
    return {"results": _with_text(read.get(RESULTS, [])), **read["seeds.json"], **curves, "panels": panels}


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
