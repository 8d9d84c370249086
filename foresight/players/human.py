"""A person at the terminal."""

import sys
from collections.abc import Sequence

from foresight.errors import UserError
from foresight.games.listed import as_options, mentioned, whole_replies, why_illegal
from foresight.players.base import Ask, Player, Reply
from foresight.progress import printable

HUMAN = "human"


class HumanPlayer(Player):
    """A slip of the finger is asked for again, as far as it can be told from a move."""

    name = HUMAN

    def speak(self, asks: Sequence[Ask]) -> list[Reply]:
        return [self._ask(ask) for ask in asks]

    def _ask(self, ask: Ask) -> Reply:
        print(
            f"\n--- game {printable(ask.seat)}", *map(printable, ask.observation.split("\n")), sep="\n", file=sys.stderr
        )
        options = as_options(whole_replies(ask.game, ask.role))
        while True:
            print("> ", end="", file=sys.stderr, flush=True)
            line = sys.stdin.readline()
            if not line:
                raise UserError("The input ended in the middle of a game. Finished games are kept.")
            meant = [line.strip()] if line.strip() in options or not options else mentioned(line, options)
            if len(meant) == 1 and meant[0]:
                return Reply(meant[0])
            print(printable(why_illegal(ask.game, ask.role)), file=sys.stderr)
