"""Battle Royale: the survivors shoot in turn."""

import re
from collections.abc import Sequence
from statistics import fmean

from pydantic import BaseModel, NonNegativeInt

from foresight.games.gamabench import replies
from foresight.games.gamabench.params import BattleParams
from foresight.games.gamabench.table import TableGame


class Shot(BaseModel):
    """One turn of the battle, with seats counted from 0."""

    shooter: NonNegativeInt
    target: int | None  # None is a deliberate miss
    hit: bool


class Battle(TableGame[BattleParams, Shot]):
    """The survivors shoot in turn, and whoever is alive at the end gets 1."""

    name, Round = "Battle", Shot

    def check(self) -> None:
        if len(self.rates) != len(self.roles):
            raise ValueError(f"{len(self.roles)} players need as many hit_rates, and there are {len(self.rates)}")

    @property
    def rates(self) -> list[int]:
        """Return each seat's hit rate, in percent."""
        return self.params.rates(len(self.roles))

    @property
    def alive(self) -> list[int]:
        """List the seats that have not been hit."""
        dead = {shot.target for shot in self.rounds if shot.hit}
        return [seat for seat in range(len(self.roles)) if seat not in dead]

    def to_move(self) -> tuple[str, ...]:
        last = self.rounds[-1].shooter if self.rounds else -1
        return () if self.outcome else (self.roles[min(self.alive, key=lambda seat: (seat <= last, seat))],)

    def key(self, role: str) -> str:
        return "target"

    def rules(self, role: str) -> str:
        reply = self.reply_format(role, '"player_<number>" or null')
        return f"{self.rule('target')}\n{reply}\nYou are {role}."

    def open_round(self) -> None:
        (role,) = self.to_move()
        alive = ", ".join(f"{self.roles[seat]} {self.rates[seat]}%" for seat in self.alive)
        self.show(role, f"Alive, with hit rates: {alive}. It is your turn, {role}. Your target?")

    def moves(self, role: str) -> list[str | None]:
        return [*(self.roles[seat] for seat in self.alive if seat != self.seat(role)), None]

    def parse(self, role: str, text: str) -> str | None:
        """A dead target wastes the turn, and a seat may aim at itself."""
        value = replies.field(text, "target")
        if value in ("null", "none"):
            return None
        return self.roles[replies.integer(re.sub(r"^player[_ ]?", "", value), range(1, len(self.roles) + 1)) - 1]

    def make(self, role: str, move: str | None) -> None:
        shooter, target = self.seat(role), None if move is None else self.seat(move)
        hit = target in self.alive and self.rng.random() < self.rates[shooter] / 100
        self.rounds.append(Shot(shooter=shooter, target=target, hit=hit))
        if len(self.alive) == 1 or len(self.rounds) == self.params.max_turns:
            self.pay({role: float(seat in self.alive) for seat, role in enumerate(self.roles)})
            self.end()
            return
        deed = f"shot at {move} and {'hit' if hit else 'missed'}" if move else "missed on purpose"
        for seat in self.alive:
            self.show(self.roles[seat], f"{role} {deed}. {len(self.alive)} are left.")
        self.open_round()

    def ideal(self, role: str) -> str:
        return self.roles[max((seat for seat in self.alive if seat != self.seat(role)), key=self.rates.__getitem__)]

    @classmethod
    def rate(cls, params: BattleParams, players: int, rounds: Sequence[Shot]) -> float:
        alive, right = dict(enumerate(params.rates(players))), []
        for shot in rounds:
            opponents = {seat: rate for seat, rate in alive.items() if seat != shot.shooter}
            right.append(shot.target in [seat for seat, rate in opponents.items() if rate == max(opponents.values())])
            if shot.hit and shot.target is not None:
                alive.pop(shot.target, None)
        return 100 * fmean(right)
