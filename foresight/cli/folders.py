"""The commands that look after a folder of runs: `status`, `diff` and `clean`."""

import json
import os
import shutil
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from foresight.cli import render
from foresight.errors import UserError
from foresight.evaluation.intervals import cell
from foresight.evaluation.report import evaluations_of
from foresight.evaluation.scores import Score, differences, read_scores
from foresight.io import Record
from foresight.records.manifest import LOCK, MANIFEST, SET_ASIDE, Manifest, read_manifest
from foresight.runtime import printable
from foresight.web.runs import Runs, found_in
from foresight.workflow.grid import CELLS, cell_states, describe_failure
from foresight.workflow.redo import is_locked


def status(args: Namespace) -> None:
    """Runs `status`, which lists each stage with its state, the verdict on each that reinforced, and studies' grids."""
    runs = _runs(args.folder)
    studies = sorted(path.parent for inner in ("", "*/", "studies/*/") for path in runs.root.glob(inner + CELLS))
    grids = {runs.name(study): cell_states(study) for study in studies}
    rows = [
        {"stage": runs.name(found.folder), "kind": found.kind, "state": found.state, "steps": len(found.steps)}
        | {"verdict": found.problem or (found.verdict.text if found.verdict else "")}
        for stages in runs.scan().values()
        for found in stages
        if args.json or not any(map(found.folder.is_relative_to, studies))
    ]
    if args.json:
        cells = ({"stage": name, "kind": "cell", "steps": 0} | one for name, own in grids.items() for one in own)
        print(json.dumps([*rows, *(one | {"verdict": one["problem"]} for one in cells)]))
        return
    table = [{key: printable(str(row[key] or "")) for key in ("stage", "kind", "state", "steps")} for row in rows]
    verdicts = [printable(f"{row['stage']}: {row['verdict']}") for row in rows if row["verdict"]]
    parts = [render.records_table(table), *verdicts] if rows else []
    for name, own in grids.items():
        failed = (one for one in own if one["problem"])
        parts += [f"The study {printable(name)}", render.grid(own)]
        parts += [printable(describe_failure(one)) for one in failed]
    print("\n\n".join(parts) or f"There is no stage in {args.folder}.")


def diff(args: Namespace) -> None:
    """Runs `diff`, which compares two stages' settings, and their evaluations game by game."""
    first, second = (_settings(folder) for folder in (args.first, args.second))
    pairs = {key: (first.get(key), second.get(key)) for key in first | second}
    settings = [{"setting": key, "A": one, "B": other} for key, (one, other) in pairs.items() if one != other]
    gains = differences(_scores(args.second), _scores(args.first))
    if args.json:
        print(json.dumps({"settings": settings, "differences": gains}))
        return
    shown = [row | {side: json.dumps(row[side]) for side in "AB"} for row in settings]
    columns = ("game", "matchup", "metric", "count")
    paired = [{key: gain[key] for key in columns} | {"B less A": cell(gain)} for gain in gains]
    print(render.records_table(shown) if shown else "Their settings are the same.", end="\n\n")
    if paired:
        print(f"{render.records_table(paired)}\n\nMeans over the games that both played, with paired 95% intervals.")
    else:
        print("They have no evaluation games in common. Run `foresight eval` on both, with the same settings.")


def _scores(folder: Path) -> list[Score]:
    """Of several evaluations on one task, which may have had other settings, the one without a `--name` counts."""
    by_task = {evaluation.folder.parent: evaluation.folder for evaluation in reversed(evaluations_of(folder))}
    return [score for evaluation in by_task.values() for score in read_scores(evaluation)]


def _settings(folder: Path) -> Record:
    manifest = read_manifest(folder)
    if manifest is None:
        raise UserError(f"{folder} is no stage: it has no {MANIFEST}. `foresight status` lists the stages.")
    return {"stage": manifest.stage} | manifest.all_settings | _outside_inputs(manifest)


def _outside_inputs(manifest: Manifest) -> Record:
    return {f"hash of {name}": digest for name, digest in manifest.inputs.items() if "file" in name or "source" in name}


def clean(args: Namespace) -> None:
    """Runs `clean`, which lists what no run needs, and with --delete removes it."""
    litter = _litter(_runs(args.folder).root)
    rows: list[Record] = [{"path": str(path), "bytes": _size(path), "what": what} for path, what in litter]
    for path in (Path(row["path"]) for row in rows if args.delete):
        (shutil.rmtree if path.is_dir() else Path.unlink)(path)
    if args.json:
        print(json.dumps(rows))
    elif rows:
        total = f"{sum(row['bytes'] for row in rows) / 1e6:.1f} MB"
        print(render.records_table([row | {"path": printable(row["path"])} for row in rows]), end="\n\n")
        print(f"Deleted {total}." if args.delete else f"Nothing was deleted. Add --delete to free these {total}.")
    else:
        print("There is nothing to clean.")


def _litter(root: Path) -> Iterator[tuple[Path, str]]:
    """A stage that was cut off keeps its `work`, from which it resumes. One that is running is left alone."""
    for place, inner, files in os.walk(root):
        folder, names = Path(place), sorted([*inner, *files])
        inner[:] = sorted(name for name in inner if not name.startswith(".") and name != "work")
        if is_locked(folder):
            continue
        stage = found_in(folder) if MANIFEST in files else None
        for path in (folder / name for name in names if not (folder / name).is_symlink()):
            if path.name.startswith(SET_ASIDE) and (stage or LOCK in files):
                yield path, "a result that was set aside"
            elif stage and (path.match(".*.partial") or (path.name == "work" and stage.state == "done")):
                yield path, "scratch from a run that was killed"


def _size(path: Path) -> int:
    return sum(file.lstat().st_size for file in (path, *path.rglob("*")) if not file.is_dir())


def _runs(folder: Path) -> Runs:
    if not folder.is_dir():
        raise UserError(f"There is no folder {folder}. Give the --out of your runs.")
    return Runs(folder.resolve())
