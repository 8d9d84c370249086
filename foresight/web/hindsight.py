"""What a replay says beyond the stored turns: why the game ended, each seat's measures, and what only the game knew."""

from foresight.episode import Episode, Turn
from foresight.errors import UserError
from foresight.games import FORFEIT, GAMES
from foresight.io import Record
from foresight.rollout.replay import replay


def forfeit_in(episode: Episode) -> Record | None:
    """Says who forfeited the game and why, if anybody did."""
    faulty = [turn for turn in episode.turns if turn.invalid][-1:] if episode.outcome == FORFEIT else []
    return next(({"role": turn.role, "why": _why_invalid(turn)} for turn in faulty), None)


def _why_invalid(turn: Turn) -> str:
    if not turn.text.strip():
        return "the reply was empty"
    return "the reply was no legal move" + ", and was cut off at the token limit" * turn.cut_off


def hindsight(episode: Episode, settings: Record) -> Record:
    """Plays a built-in game again, for its `secret` and for the `last_news` that each seat got after its last turn.

    Both are left out unless the seats are shown just what they were, which another release's prompts may prevent.
    """
    known = {"forfeit": forfeit_in(episode), "measures": {}, "last_news": {}, "secret": None}
    if (rules := GAMES.get(episode.instance.game)) is None:
        return known
    own = {key.partition(".")[2]: value for key, value in settings.items() if key.startswith(f"{rules.section}.")}
    try:
        game = rules(episode.instance.data, rules.Settings.model_validate(own), episode.seed)
        secret, turns = game.secret_to_find(), replay(game, [(turn.role, turn.text) for turn in episode.turns])
    except (ValueError, UserError):  # these are not the settings that it was played with
        return known
    if [turn.observation for turn in turns] != [turn.observation for turn in episode.turns]:
        return known
    return known | {
        "measures": {seat.role: rules.measures(episode, seat.role) for seat in episode.seats if episode.payoffs},
        "last_news": {role: game.observe(role) for role in game.roles},
        "secret": secret and {"answer": secret.answer, "hearers": secret.hearers},
    }
