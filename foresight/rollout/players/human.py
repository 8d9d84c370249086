"""A person at the terminal."""

import sys
from collections.abc import Sequence

from foresight.errors import UserError
from foresight.games.listed import as_options, mentioned, whole_replies, why_illegal
from foresight.rollout.players.base import Ask, Player, Reply
from foresight.runtime import printable

HUMAN = "human"


def understood(ask: Ask, line: str) -> str | None:
    """None for a slip of the finger, as far as one can be told from a move."""
    options = as_options(whole_replies(ask.game, ask.role))
    meant = [line.strip()] if line.strip() in options or not options else mentioned(line, options)
    return meant[0] if len(meant) == 1 and meant[0] else None


class HumanPlayer(Player):
    name = HUMAN

    def speak(self, asks: Sequence[Ask]) -> list[Reply]:
        return [self._ask(ask) for ask in asks]

    def _ask(self, ask: Ask) -> Reply:
        lines = [f"--- game {ask.seat}", *ask.observation.split("\n")]
        print("", *map(printable, lines), sep="\n", file=sys.stderr)
        while True:
            print("> ", end="", file=sys.stderr, flush=True)
            line = sys.stdin.readline()
            if not line:
                raise UserError("The input ended in the middle of a game. Finished games are kept.")
            if meant := understood(ask, line):
                return Reply(meant)
            print(printable(why_illegal(ask.game, ask.role)), file=sys.stderr)
