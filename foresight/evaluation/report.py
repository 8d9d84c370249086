"""Collects finished evaluations from run folders, and tells which are of the same checkpoint."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from foresight.errors import UserError
from foresight.evaluation.intervals import estimate
from foresight.evaluation.scores import differences, read_scores
from foresight.games.gamabench import BENCH_GAMES
from foresight.io import read_json
from foresight.io.files import Record, slug
from foresight.io.manifest import CHECKPOINT_STAGES, MANIFEST, RESULTS, SET_ASIDE, Manifest, hash_input, read_manifest

_EVALUATIONS = ("eval", "gamabench", "exploit", "lm-eval")
LESS_SFT = " less sft"  # after the name of a metric
STALE = " (stale)"  # after the name of a checkpoint that has been trained on since it was evaluated


def collect(runs: Sequence[Path], by_seed: bool = False) -> list[Record]:
    """Returns each result with its `checkpoint` as MODEL/TASK/NAME, and its `domain`: in, out, or empty.

    Where the checkpoint's SFT had the same evaluation, the paired differences from it are among them. With `by_seed`,
    each result has its `seed`, and the evaluations of different seeds go by one name.
    """
    for run in runs:
        if not run.is_dir():
            raise UserError(f"There is no folder {run}.")
    folders = dict.fromkeys(path.parent.resolve() for run in runs for path in _manifests(run))
    evaluations = {folder: manifest for folder in folders if (manifest := _finished(folder, _EVALUATIONS))}
    if not evaluations:
        raise UserError(f"There is no finished evaluation in {', '.join(map(str, runs))}. Run `foresight eval` first.")
    origins = {
        hash_input(home): home for model in {f.parents[2] for f in evaluations} for home in trained_checkpoints(model)
    }
    sft_evaluations = {
        (origins.get(_digest(manifest)), folder.parent): folder for folder, manifest in evaluations.items()
    }
    results, seen = [], set()
    for folder, manifest in evaluations.items():
        origin = origins.get(_digest(manifest))
        name = "/".join(origin.parts[-3:] if origin else [folder.parents[2].name, folder.name])
        if origin is None and _digest(manifest):
            if successor := _trained_on_from(_digest(manifest), folder.parents[2]):
                name, origin = "/".join(successor.parts[-3:]) + STALE, successor
            elif is_stale(folder.parents[1] / folder.name, _digest(manifest)):
                name += STALE
        sft = origin and sft_evaluations.get((origin.parent / "sft", folder.parent))
        rows = read_json(folder / RESULTS)
        rows += differences(read_scores(folder), read_scores(sft), LESS_SFT) if sft and sft != folder else []
        if by_seed:
            seed = (
                manifest.seed if manifest.stage != "lm-eval" else ((origin and read_manifest(origin)) or manifest).seed
            )
            name, rows = name.removesuffix(f"-{seed}"), [row | {"seed": seed} for row in rows]  # as a study names them
        keys = {(result["game"], result["matchup"], result["metric"], result.get("seed")) for result in rows}
        if any((name, key) in seen for key in keys):  # a second evaluation of the same thing gets a column of its own
            name = f"{name} ({folder})"
        seen |= {(name, key) for key in keys}
        results += [{"checkpoint": name, "domain": _domain(origin, result["game"]), **result} for result in rows]
    return results


def over_seeds(results: Sequence[Record]) -> list[Record]:
    """Returns the mean of each figure over its seeds, with a t interval. Its `count` is then that of the seeds."""
    keys, values = ("checkpoint", "domain", "game", "matchup", "metric"), defaultdict(list)
    for result in results:
        values[tuple(result[key] for key in keys)].append(result["mean"])
    return [
        dict(zip(keys, about, strict=True)) | asdict(estimate(means, range(len(means)), is_rate=False))
        for about, means in values.items()
    ]


def evaluations_of(folder: Path) -> list[Path]:
    """Lists the finished evaluations of a checkpoint's present weights on any task, or an evaluation itself."""
    if _finished(folder, _EVALUATIONS):
        return [folder]
    digest, model = hash_input(folder), folder.resolve().parents[1]
    found = {path.parent: _finished(path.parent, _EVALUATIONS) for path in sorted(model.glob(f"*/eval/*/{MANIFEST}"))}
    # Of several on one task, which may have had other settings, the one under the checkpoint's own name counts.
    own_name_last = sorted(found, key=lambda evaluation: evaluation.name.endswith(folder.resolve().name))
    return list({e.parent: e for e in own_name_last if (made := found[e]) and _digest(made) == digest}.values())


def evaluated_weights(folder: Path, manifest: Manifest) -> dict[Path, str]:
    """Returns the hashes of the weights that an evaluation measured, by the folder of the checkpoint of that name."""
    if manifest.stage == "cross-play":
        return {folder.parents[2] / name: manifest.inputs.get(name, "") for name in folder.parts[-2:]}
    return {folder.parents[1] / folder.name: _digest(manifest)}


def is_stale(checkpoint: Path, digest: str) -> bool:
    """Tells whether a finished checkpoint has other weights now than those with this hash."""
    return bool(digest and _finished(checkpoint, CHECKPOINT_STAGES)) and hash_input(checkpoint) != digest


def _trained_on_from(digest: str, model: Path) -> Path | None:
    """Finds the checkpoint that had these weights after one of its iterations."""
    iterations = (path.parent for path in sorted(model.glob(f"*/*/iteration-*/{MANIFEST}")))
    return next((folder.parent for folder in iterations if hash_input(folder) == digest), None)


def _manifests(run: Path) -> list[Path]:
    """Hidden folders hold evaluations that have been set aside."""
    return sorted(path for path in run.rglob(MANIFEST) if not path.parent.name.startswith(SET_ASIDE))


def _digest(evaluation: Manifest) -> str:
    return evaluation.inputs.get("policy") or evaluation.inputs.get("target", "")


def _finished(folder: Path, stages: Sequence[str]) -> Manifest | None:
    manifest = read_manifest(folder)
    return manifest if manifest and manifest.finished and manifest.stage in stages else None


def trained_checkpoints(model: Path) -> list[Path]:
    """Lists the finished checkpoints in a model's folder, on all its tasks."""
    folders = (path.parent for path in sorted(model.glob(f"*/*/{MANIFEST}")))
    return [folder for folder in folders if _finished(folder, CHECKPOINT_STAGES)]


def _domain(origin: Path | None, game: str) -> str:
    if origin is None:
        return ""
    trained_on = set(origin.parent.name.split("+"))
    if "gamabench" in trained_on:
        trained_on |= {member.name.lower() for member in BENCH_GAMES}
    return "in" if slug(game).lower() in trained_on else "out"
