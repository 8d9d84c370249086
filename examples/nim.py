"""A new game in one file. Train it with:

bash scripts/fopo.sh tiny examples/nim.py:Nim --online --set chat.legal_only=true
"""

from collections.abc import Mapping, Sequence
from random import Random
from typing import Any, ClassVar

from foresight.api import Game, Script, Section, pick, random_legal


class NimSettings(Section):
    most_stones: int = 10  # --set nim.most_stones=20


def perfect(game: "Nim", role: str, rng: Random) -> str:
    return str(game.stones % 4 or 1)


class Nim(Game[NimSettings]):
    name = "Nim"
    section, Settings = "nim", NimSettings
    roles = ("first", "second")
    zero_sum, reward_range = True, (-1.0, 1.0)  # a forfeit gets the lower end
    scripts: ClassVar[Mapping[str, Script]] = {"random": random_legal, "perfect": perfect}  # the first teaches SFT

    def __init__(self, data: dict[str, Any], settings: NimSettings, seed: int) -> None:
        super().__init__(data, settings, seed)
        self.stones = self.rng.randint(5, settings.most_stones)  # all chance comes from self.rng
        for role in self.roles:
            self.show(role, "Take 1, 2 or 3 stones in turn. Whoever takes the last one wins.")
        self.show("first", f"Stones: {self.stones}")

    def legal(self, role: str, pieces: tuple[str, ...]) -> Sequence[str]:
        return [] if pieces else [str(count) for count in range(1, min(3, self.stones) + 1)]

    def resolve(self, role: str, text: str) -> None:
        self.stones -= pick(text, {move: int(move) for move in self.legal(role, ())})  # or the seat forfeits
        other = "second" if role == "first" else "first"
        if self.stones:
            self.show(other, f"Stones: {self.stones}")
        else:
            self.finish("last_stone", {role: 1.0, other: -1.0})
