"""Collects finished evaluations from run folders into columns, one for each checkpoint or experiment."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from foresight.errors import UserError
from foresight.evaluation.comparison import StoredEvaluation, gains_over_sft, read_evaluations
from foresight.evaluation.intervals import estimate
from foresight.io import Record, hash_input, read_json, slug
from foresight.models.source import TINY
from foresight.records.lineage import STALE, folder_of, owner_of
from foresight.records.manifest import RESULTS, manifests_in

LESS_SFT = " less sft"  # after the name of a metric


@dataclass
class _Column:
    """The evaluations of one checkpoint or, over seeds, of one experiment."""

    identity: tuple[str, ...]
    measures: dict[tuple[str, ...], dict[int | None, StoredEvaluation]] = field(default_factory=dict)  # then by seed

    def take(self, identity: tuple[str, ...], evaluation: StoredEvaluation, rows: Sequence[Record]) -> bool:
        """Adds the rows, unless they are of something else, repeat a figure, or would average unlike games."""
        places = [(self.measures.setdefault((r["game"], r["matchup"], r["metric"]), {}), r.get("seed")) for r in rows]
        unlike = (not evaluation.has_terms_of(other) for seeds, _ in places for other in seeds.values())
        if identity != self.identity or any(seed in seeds for seeds, seed in places) or any(unlike):
            return False
        for seeds, seed in places:
            seeds[seed] = evaluation
        return True


def collect(runs: Sequence[Path], by_seed: bool = False) -> list[Record]:
    """Returns each result with its `checkpoint` as MODEL/TASK/NAME, and its `domain`: in, out, or empty.

    Where the checkpoint's SFT had the same evaluation, the paired differences from it are among them. With `by_seed`,
    each result has its `seed`, and the seeds of one experiment go by one name.
    """
    for run in runs:
        if not run.is_dir():
            raise UserError(f"There is no folder {run}.")
    evaluations = read_evaluations(folder.resolve() for run in runs for folder in manifests_in(run, "**"))
    if not evaluations:
        raise UserError(f"There is no finished evaluation in {', '.join(map(str, runs))}. Run `foresight eval` first.")
    columns, results = dict[str, _Column](), dict[Path, list[Record]]()
    for evaluation in sorted(evaluations, key=_has_own_name):  # so that those never take a checkpoint's plain name
        own, rows = evaluation.checkpoint, read_json(evaluation.folder / RESULTS)
        gains = gains_over_sft(evaluation, evaluations) if own.games else []
        rows += [gain | {"metric": gain["metric"] + LESS_SFT} for gain in gains]
        if by_seed:
            rows = [row | {"seed": evaluation.manifest.seed if own.seed is None else own.seed} for row in rows]
        name = _column_for(evaluation, rows, by_seed, columns)
        results[evaluation.folder] = [{"checkpoint": name, "domain": _domain(own.games, row), **row} for row in rows]
    return [row for evaluation in evaluations for row in results[evaluation.folder]]


def _has_own_name(evaluation: StoredEvaluation) -> bool:
    return not evaluation.folder.name.endswith(evaluation.checkpoint.name.replace("/", "-"))


def _column_for(evaluation: StoredEvaluation, rows: list[Record], by_seed: bool, columns: dict[str, _Column]) -> str:
    """Where the plain name is taken, that of the evaluation or of its `--out` tells the two apart."""
    own = evaluation.checkpoint
    plain = "/".join(filter(None, [own.model, own.task, own.experiment if by_seed else own.name]))
    plain += STALE * evaluation.is_stale
    base = "" if by_seed and own.model == TINY else own.base  # each seed makes its own tiny
    identity = base, own.design if by_seed and own.task else own.weights
    notes = [*[evaluation.folder.name] * _has_own_name(evaluation), evaluation.folder.parents[3].name]
    names = itertools.chain([plain], (f"{plain} ({note})" for note in itertools.chain(notes, itertools.count(2))))
    return next(name for name in names if columns.setdefault(name, _Column(identity)).take(identity, evaluation, rows))


def _domain(trained_on: Sequence[str], row: Record) -> str:
    return "" if not trained_on else "in" if slug(row["game"]).lower() in trained_on else "out"


def over_seeds(results: Sequence[Record]) -> list[Record]:
    """Returns the mean of each figure over its seeds, with a t interval. Its `count` is then that of the seeds."""
    keys, values = ("checkpoint", "domain", "game", "matchup", "metric"), defaultdict(list)
    for result in results:
        values[tuple(result[key] for key in keys)].append(result["mean"])
    estimates = {about: estimate(means, range(len(means)), is_rate=False) for about, means in values.items()}
    return [dict(zip(keys, about, strict=True)) | asdict(found) for about, found in estimates.items()]


def evaluations_of(folder: Path) -> list[StoredEvaluation]:
    """Lists the finished evaluations of a checkpoint's present weights on any task, or an evaluation itself."""
    if itself := read_evaluations([folder]):
        return itself
    weights, model = hash_input(folder), owner_of(folder).resolve().parents[1]
    found = (one for one in read_evaluations(manifests_in(model, "*/eval/*")) if one.checkpoint.weights == weights)
    own = (one for one in found if folder_of(one.checkpoint, one.folder) == folder.resolve())
    own = (one for one in own if not one.checkpoint.lookahead)
    return sorted(own, key=_has_own_name)
