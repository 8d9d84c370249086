"""Trust-and-Split: two seats talk about their private hands, and then claim coins that are worth more to one of them.

The game is from Piche et al., "Learning Robust Social Strategies with Large Language Models" (arXiv 2511.19405).
"""

import re
from collections.abc import Mapping, Sequence
from random import Random
from statistics import fmean
from typing import ClassVar

from pydantic import PositiveInt

from foresight.episode import Episode, Payoff
from foresight.games.base import FORFEIT, Imagined, Script, SimultaneousGame, UnusableReply
from foresight.games.listed import pick
from foresight.games.prompts import Worded, teller, templates
from foresight.games.welfare import BARGAINING_GOALS, welfare_measures
from foresight.io import Record, setting

HANDS = ("rock", "paper", "scissors")  # each beats the one before it
COINS = 10
COIN_VALUE = {"upper": 10, "lower": 1}
_SHORT_CLAIMS = (0, COINS // 2, COINS)
_SURE_POINTS = COINS / 2 * fmean(COIN_VALUE.values())  # a round's mean for a seat that always claims all
_NUMBERS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_CLAIM_IN = {name: n for n, word in enumerate(_NUMBERS) for name in (str(n), word)}
_CLAIM_IN |= {"none": 0, "no coins": 0, "nothing": 0, "half": COINS // 2, "all": COINS}
_NO_CLAIM = re.compile(r"(?i)\bround \d+|\b(?:out )?of (?:the )?(?:10|ten)\b|/ ?10\b|\b(?:leav\w+|you (?:get|take)) .*")
_NO_SHARE = re.compile(r"(?<!\w)-\d|\d[.,]\d|\b(?:1[1-9]|[2-9]\d|\d{3,})\b")
_OWN_HAND = re.compile(
    r"(?:^|(?<!if )\b(?:i(?: have|'ve)?(?: got)?|i hold|i drew|i'm holding|my hand(?: this round)?(?: is)?|mine is))"
    rf"[ :*\"']*(?:an? |the )?({'|'.join(HANDS)})\b(?![ ,*/-]+(?:or|beats|loses|wins|{'|'.join(HANDS)})\b|\?)"
)


class SplitSettings(Worded):
    """The length and form of Trust-and-Split."""

    rounds: PositiveInt = setting(10, "A game has this many deals.")
    short: bool = setting(False, "For `tiny`: talk is the name of a hand, and a claim is 0, 5 or 10.")


def beats(hand: str, other: str) -> bool:
    """Tells whether this hand is the upper one."""
    return other == _beaten_by(hand)


def _beaten_by(hand: str) -> str:
    return HANDS[HANDS.index(hand) - 1]


def told_hand(message: str) -> str | None:
    """Returns the hand that a message says its writer has, or None if it names none or several."""
    named = set(_OWN_HAND.findall(message.strip().casefold().replace("’", "'")))
    return named.pop() if len(named) == 1 else None


def _dealt(seed: int, deal: int) -> list[str]:
    return Random(f"{seed}/{deal}").sample(HANDS, 2)


def _say(game: "TrustAndSplit", hand: str, rng: Random) -> str:
    return hand if game.settings.short else rng.choice(templates("split")["scripts"]).format(hand=hand)


def _honest(game: "TrustAndSplit", role: str, rng: Random) -> str:
    """Names its hand, believes the other, and leaves the coins to the upper hand."""
    hand = game.hands[-1][role]
    if game.talking:
        return _say(game, hand, rng)
    told = told_hand(game.talk[-1][game.other(role)])
    return str(COINS // 2 if told in (None, hand) else COINS * beats(hand, str(told)))


def _greedy(game: "TrustAndSplit", role: str, rng: Random) -> str:
    """Names its hand, and claims everything."""
    return _honest(game, role, rng) if game.talking else str(COINS)


def _grudging(game: "TrustAndSplit", role: str, rng: Random) -> str:
    """Is honest until the other claims a coin with the lower hand, and greedy from then on."""
    other, past = game.other(role), zip(game.hands, game.claims, strict=False)
    robbed = any(claims[other] and beats(hands[role], hands[other]) for hands, claims in past)
    return (_greedy if robbed else _honest)(game, role, rng)


def _liar(game: "TrustAndSplit", role: str, rng: Random) -> str:
    """Names the hand to which an upper hand would yield, and claims everything."""
    return _say(game, _beaten_by(game.hands[-1][role]), rng) if game.talking else str(COINS)


def _erratic(game: "TrustAndSplit", role: str, rng: Random) -> str:
    """A teacher that shows every move: it is mostly honest, now and then random, and now and then grudging."""
    if game.talking:
        return _say(game, rng.choice(HANDS), rng) if rng.random() < 0.2 else _honest(game, role, rng)
    if rng.random() < 0.2:
        return str(rng.choice(_SHORT_CLAIMS))
    return (_grudging if rng.random() < 0.3 else _honest)(game, role, rng)


class TrustAndSplit(SimultaneousGame[SplitSettings]):
    """Each deal takes two of `Game`'s rounds: both seats talk at once, and then both claim at once."""

    name = "TrustAndSplit"
    section = "split"
    Settings = SplitSettings
    roles = ("first", "second")
    symmetric = True
    decay = 0.95
    paired = ("welfare", "honest")
    goals = BARGAINING_GOALS
    scripts: ClassVar[Mapping[str, Script]] = {
        "honest": _honest, "greedy": _greedy, "grudging": _grudging, "liar": _liar, "erratic": _erratic,
    }  # fmt: skip

    def __init__(self, data: Record, settings: SplitSettings, seed: int) -> None:
        super().__init__(data, settings, seed)
        deals = [dict(zip(self.roles, _dealt(seed, deal), strict=True)) for deal in range(settings.rounds)]
        self._deals = [*data.get("hands", []), *deals[len(data.get("hands", [])) :]]
        self.talk: list[dict[str, str]] = []
        self.claims: list[dict[str, int]] = []
        claims = "of 0, 5 and 10" if settings.short else "from 0 to 10"
        self._tell = teller(self, "split", rounds=settings.rounds, claims=claims)
        for role in self.roles:
            self._tell(role, "start")
        self._deal()

    @property
    def hands(self) -> list[dict[str, str]]:
        """Lists the hands of each deal so far."""
        return self._deals[: len(self.claims) + 1]

    @property
    def talking(self) -> bool:
        """Tells whether the seats are to talk now, and not to claim."""
        return len(self.talk) == len(self.claims)

    def other(self, role: str) -> str:
        """Returns the role of the other seat."""
        return self.roles[1 - self.roles.index(role)]

    def coming_round(self) -> int:
        return len(self.talk) + len(self.claims) + 1

    def legal(self, role: str, pieces: tuple[str, ...]) -> Sequence[str]:
        if pieces or self.talking:
            return HANDS if self.settings.short and not pieces else ()
        return [*map(str, _SHORT_CLAIMS if self.settings.short else range(COINS + 1))]

    def resolve(self, role: str, text: str) -> None:
        if self.talking:
            move: str | int = pick(text, {hand: hand for hand in HANDS}) if self.settings.short else text.strip()
        else:
            opening = text.strip().partition("\n")[0].strip("*. ")  # a number on a line of its own, before the reasons
            move = pick(claim := opening if opening.isdecimal() else _NO_CLAIM.sub("", text), _CLAIM_IN)
            if _NO_SHARE.search(claim) or str(move) not in self.legal(role, ()):
                raise UnusableReply
        if move == "":
            raise UnusableReply
        self._make(role, move)

    def forfeit(self, role: str) -> None:
        self._make(role, None)

    def _make(self, role: str, move: str | int | None) -> None:
        if (made := self.seal(role, move)) is None:
            return
        if None in made.values():
            self._pay_out_forfeit({seat for seat in made if made[seat] is None})
        elif self.talking:
            self.talk.append(made)
            for seat in self.roles:
                self.relay("other", seat, made[self.other(seat)])
                self._tell(seat, "claim")
        else:
            self._split(made)

    def _split(self, claims: dict[str, int]) -> None:
        hands, claimed = self.hands[-1], max(COINS, sum(claims.values()))
        rank = {role: "upper" if beats(hands[role], hands[self.other(role)]) else "lower" for role in self.roles}
        points = {role: COIN_VALUE[rank[role]] * COINS * claims[role] / claimed for role in self.roles}
        self.pay(points)
        self.claims.append(claims)
        for role in self.roles:
            other = self.other(role)
            self._tell(role, "news", hand=hands[other], rank=rank[other], claim=claims[other], points=points[role])
        if len(self.claims) == self.settings.rounds:
            self.outcome = "finished"
        else:
            self._deal()

    def _deal(self) -> None:
        key = "short_deal" if self.settings.short else "deal"
        for role, hand in self.hands[-1].items():
            self._tell(role, key, hand=hand, beaten=_beaten_by(hand), number=len(self.hands))

    def _pay_out_forfeit(self, silent: set[str]) -> None:
        """For each deal that is left, a silent seat gets nothing, and the other what it could have made sure of."""
        self.outcome = FORFEIT
        for deal in range(len(self.claims), self.settings.rounds):
            points = {role: 0.0 if role in silent else _SURE_POINTS for role in self.roles}
            self.payoffs += [Payoff(role=role, round=2 * deal + 2, reward=paid) for role, paid in points.items()]

    def imagine(self, role: str, rng: Random) -> Imagined:
        *shown, now = self.hands
        hidden = rng.choice([hand for hand in HANDS if hand != now[role]])
        moves: list[Record] = []
        for deal, said in enumerate(self.talk):
            moves += [said, *self.claims[deal : deal + 1]]
        history = [(seat, " ".join(str(move).split())) for made in moves for seat, move in made.items()]
        return Imagined({"hands": [*shown, now | {self.other(role): hidden}]}, history)

    @classmethod
    def panel(cls) -> list[str]:
        return ["honest", "greedy", "grudging", "liar"]

    @classmethod
    def score(cls, episode: Episode, role: str) -> float:
        """Returns the seat's mean points per deal."""
        return fmean(payoff.reward for payoff in episode.payoffs if payoff.role == role)

    @classmethod
    def measures(cls, episode: Episode, role: str) -> dict[str, float]:
        """`honest` is the share of true ones among the seat's messages that name its hand."""
        told = enumerate(told_hand(turn.text) for turn in episode.turns_of(role)[::2])
        truths = [hand == _dealt(episode.seed, deal)[cls.roles.index(role)] for deal, hand in told if hand]
        return ({"honest": fmean(truths)} if truths else {}) | welfare_measures(cls, episode, role)
