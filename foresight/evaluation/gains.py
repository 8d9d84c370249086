"""Did it win? What paired gains show, in words, and which partners were strangers to a checkpoint."""

from collections import defaultdict
from collections.abc import Sequence

from foresight.config.settings import for_game
from foresight.evaluation.panel import SFT
from foresight.games import GAMES
from foresight.io import Record
from foresight.rollout.players.scripted import DEFAULT_SCRIPT

STRANGERS, KNOWN, SELF_PLAY = "strangers", "partners from training", "self-play"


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


def company(game: str, matchup: str, trained_with: Record) -> str:
    """Tells whether a matchup is self-play, or with partners whom a checkpoint with these settings has met or not.

    Where the settings do not show that a partner took no part in SFT, training or validation, it is no stranger.
    """
    if matchup == SELF_PLAY:
        return SELF_PLAY
    met = {SFT, str(for_game(trained_with.get("data.teacher", DEFAULT_SCRIPT), game))}
    if for_game(trained_with.get("play.scripted_share"), game):
        met |= set(for_game(trained_with.get("play.scripts", [DEFAULT_SCRIPT]), game))
    if trained_with.get("online.keep") == "best":
        met.add(trained_with.get("online.partner", "eval"))
    scripts = list(GAMES[game].scripts) if game in GAMES else []
    if "eval" in met or (DEFAULT_SCRIPT in met and not scripts):
        return KNOWN
    names = {name.casefold() for name in (*met, *(scripts[:1] if DEFAULT_SCRIPT in met else ()))}
    return KNOWN if any(matchup.casefold().endswith(f" {name}") for name in names) else STRANGERS
