"""Compares finished evaluations: each checkpoint's paired gain over its own SFT, and what that shows, in words."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from foresight.config.schema import NUMERICS
from foresight.config.settings import for_game
from foresight.evaluation.panel import SFT, UNTRAINED
from foresight.evaluation.scores import differences, read_scores
from foresight.games import GAMES
from foresight.io import Record
from foresight.records.lineage import evaluated_by, is_stale
from foresight.records.manifest import Evaluated, Manifest, read_manifest
from foresight.rollout.players.scripted import DEFAULT_SCRIPT

EVALUATIONS = ("eval", "gamabench", "exploit", "lm-eval")
# These say how many games are played, or which matchups. The games that two evaluations share are still a pair.
_EXTENT = {"eval.games", "eval.partner", "eval.partner_games", "eval.exact"}
_EXTENT |= {"bench.runs", "bench.games", "harness.limit"}
STRANGERS, KNOWN, SELF_PLAY = "strangers", "partners from training", "self-play"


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


def labelled(gain: Record) -> Record:
    """Returns a gain whose matchup also names the metric, unless that is the game's reward or score."""
    return gain if gain["metric"] in ("reward", "score") else gain | {"matchup": "{matchup}: {metric}".format(**gain)}


def in_words(gains: Sequence[Record], other: str = "SFT") -> str:
    """Says in a sentence for each checkpoint where its paired interval lies above `other`, below it, or around it."""
    mixed = len({gain["game"] for gain in gains}) > 1
    found: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for gain in gains:
        above, below = (gain["low"] or 0) > 0, (gain["high"] or 0) < 0
        relation = "is above" if above else "is below" if below else "cannot be told from"
        matchup = "in self-play" if gain["matchup"] == SELF_PLAY else gain["matchup"]
        matchup = matchup if matchup.split()[0] in ("in", "vs", "with") else f"as {matchup}"
        found[gain["checkpoint"]][f"{relation} {other}"].append(f"{matchup} ({gain['game']})" if mixed else matchup)
    clauses = {name: [f"{how} {_listed(where)}" for how, where in by.items()] for name, by in found.items()}
    return "\n".join(f"{name} {'; it '.join(said)}." for name, said in clauses.items())


def _listed(parts: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


def company(game: str, matchup: str, history: Sequence[Record]) -> str:
    """Tells whether a matchup is self-play, or with partners who were met or not under any of these settings.

    Where the settings do not show that a partner took no part in SFT, training or validation, it is no stranger.
    """
    if matchup == SELF_PLAY:
        return SELF_PLAY
    met = {SFT, UNTRAINED, *(str(for_game(past.get("data.teacher", DEFAULT_SCRIPT), game)) for past in history)}
    for past in (past for past in history if for_game(past.get("play.scripted_share"), game)):
        met |= set(for_game(past.get("play.scripts", [DEFAULT_SCRIPT]), game))
    met |= {past.get("online.partner", "eval") for past in history if past.get("online.keep") == "best"}
    scripts = list(GAMES[game].scripts) if game in GAMES else []
    if "eval" in met or (DEFAULT_SCRIPT in met and not scripts):
        return KNOWN
    names = {name.casefold() for name in (*met, *(scripts[:1] if DEFAULT_SCRIPT in met else ()))}
    return KNOWN if any(matchup.casefold().endswith(f" {name}") for name in names) else STRANGERS
