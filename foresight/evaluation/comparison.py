"""Finished evaluations with the checkpoints that they measured, and each one's gain over its own SFT."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from foresight.config.schema import NUMERICS
from foresight.evaluation.panel import SFT
from foresight.evaluation.scores import differences, read_scores
from foresight.io import Record
from foresight.records.lineage import evaluated_by, is_stale
from foresight.records.manifest import Evaluated, Manifest, read_manifest

EVALUATIONS = ("eval", "gamabench", "exploit", "lm-eval")
# These say how many games are played, or which matchups. The games that two evaluations share are still a pair.
_EXTENT = (
    "eval.games",
    "eval.partner",
    "eval.partner_games",
    "eval.exact",
    "bench.runs",
    "bench.games",
    "harness.limit",
)


@dataclass(frozen=True)
class StoredEvaluation:
    """A finished evaluation of one checkpoint."""

    folder: Path
    manifest: Manifest
    checkpoint: Evaluated

    @property
    def is_stale(self) -> bool:
        """Whether the checkpoint has been trained on or replaced since."""
        return is_stale(self.checkpoint, self.folder)

    @property
    def terms(self) -> Record:
        """The settings under which the games were played, other than the seed and the model."""
        numerics = {key: value for key, value in self.manifest.runtime.items() if key in NUMERICS}
        return numerics | {k: v for k, v in self.manifest.settings.items() if k not in (*_EXTENT, "seed", "model")}

    def has_terms_of(self, other: "StoredEvaluation") -> bool:
        """Tells whether both were played under the same settings."""
        return all(other.terms.get(key, value) == value for key, value in self.terms.items())

    def pairs_with(self, other: "StoredEvaluation") -> bool:
        """Tells whether both played the same games, against the same SFT opponent if there is one."""
        mine, theirs = ((e.folder.parent, e.manifest.seed, e.manifest.inputs.get(SFT)) for e in (self, other))
        return self.folder != other.folder and mine == theirs and self.has_terms_of(other)


def read_evaluations(folders: Iterable[Path]) -> list[StoredEvaluation]:
    """Reads those of the folders that hold a finished evaluation."""
    manifests = {folder: read_manifest(folder) for folder in folders}
    finished = {f: m for f, m in manifests.items() if m and m.finished and m.stage in EVALUATIONS}
    return [StoredEvaluation(f, manifest, evaluated_by(f, manifest)[0]) for f, manifest in finished.items()]


def gains_over_sft(evaluation: StoredEvaluation, others: Sequence[StoredEvaluation]) -> list[Record]:
    """Returns the paired differences from the SFT that RL started from, or for any other checkpoint from `sft`."""
    own = evaluation.checkpoint
    starts = [other for other in others if evaluation.pairs_with(other) and not other.checkpoint.algorithm]
    if own.algorithm:
        starts = [other for other in starts if other.checkpoint.weights == own.sft]
    else:
        usual = (SFT, own.task or evaluation.folder.parents[1].name)
        starts = [other for other in starts if (other.checkpoint.name, other.checkpoint.task) == usual]
        starts = [other for other in starts if other.checkpoint.weights != own.weights]
    return differences(read_scores(evaluation.folder), read_scores(starts[0].folder)) if starts else []
