"""The eight games of GAMABench (Huang et al., ICLR 2025), with prompts of our own."""

from typing import Any

from foresight.games.gamabench.battle import Battle
from foresight.games.gamabench.crowd import Auction, Bar, Diner, Dollar, Goods, Guess
from foresight.games.gamabench.pirate import Pirate
from foresight.games.gamabench.table import TableGame

GAMABENCH = "GAMABench"
BENCH_GAMES: list[type[TableGame[Any, Any]]] = [Guess, Bar, Dollar, Goods, Diner, Auction, Battle, Pirate]
