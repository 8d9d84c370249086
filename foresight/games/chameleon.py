"""Chameleon: all but one know a secret word. One clue each, then a vote on who does not."""

import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from random import Random
from typing import ClassVar

from foresight.episode import Episode, Instance
from foresight.games.base import FORFEIT, SPLITS, Game, Imagined, Script, Secret, UnusableReply
from foresight.games.listed import as_options, mentioned, pick, stated
from foresight.games.prompts import Worded, teller
from foresight.games.taboo.lexicon import SHIPPED, read_lexicon
from foresight.io import Record, read_yaml, setting, shipped

Topics = Mapping[str, Sequence[str]]


class ChameleonSettings(Worded):
    """The size of a game of Chameleon."""

    players: int = setting(3, "This many seats play.", ge=3)


@functools.cache
def _shipped_topics() -> Topics:
    return read_yaml(shipped("datasets/chameleon_topics.yaml"))


def _cues(word: str) -> Sequence[str]:
    return read_lexicon(SHIPPED).get(word.casefold()) or [f"{len(word)} letters"]


def _script(game: "Chameleon", role: str, rng: Random) -> str:
    """The chameleon goes by the word that fits most clues so far. The others suspect a clue that does not fit."""
    words = rng.sample(game.words, len(game.words))
    clues = {seat: clue for seat, clue in game.clues.items() if seat != role}
    fits = {word: [seat for seat, clue in clues.items() if mentioned(clue, as_options(_cues(word)))] for word in words}
    word = max(words, key=lambda word: len(fits[word])) if role == game.chameleon else game.word
    if game.round_of_play == 1:
        return f"It makes me think of {rng.choice(_cues(word))}."
    if game.round_of_play == 2:
        return rng.choice([seat for seat in clues if seat not in fits[word]] or list(clues))
    return f"I guess the word is {word}."


class Chameleon(Game[ChameleonSettings]):
    """In Chameleon round 1 is the clues, round 2 the votes, and round 3 the guess of a chameleon that was caught."""

    name = "Chameleon"
    section = "chameleon"
    Settings = ChameleonSettings
    scripts: ClassVar[Mapping[str, Script]] = {"scripted": _script}
    topics: ClassVar[Topics | None] = None

    def __init__(self, data: Record, settings: ChameleonSettings, seed: int) -> None:
        super().__init__(data, settings, seed)
        topics = self.topics or _shipped_topics()
        self.topic = self.rng.choice(data.get("topics") or list(topics))
        self.words = topics[self.topic]
        self.word = data.get("word") or self.rng.choice(self.words)
        self.chameleon = data.get("chameleon") or self.rng.choice(self.roles)
        self.clues: dict[str, str] = {}
        self._votes: dict[str, str | None] = {}  # None is a forfeit
        self._tell = teller(self, "chameleon", players=", ".join(self.roles), topic=self.topic, word=self.word)
        for role in self.roles:
            self._tell(role, "start", role=role)
            self._tell(role, "chameleon" if role == self.chameleon else "knower")
        self._tell(self.roles[0], "clue")

    @property
    def round_of_play(self) -> int:
        """Returns the round that is being played."""
        return 1 + (len(self.clues) == len(self.roles)) + (len(self._votes) == len(self.roles))

    @property
    def simultaneous(self) -> bool:
        return self.round_of_play == 2

    def coming_round(self) -> int:
        return self.round_of_play

    def to_move(self) -> tuple[str, ...]:
        if self.outcome:
            return ()
        if self.round_of_play == 2:
            return tuple(role for role in self.roles if role not in self._votes)
        return (self.roles[len(self.clues)] if self.round_of_play == 1 else self.chameleon,)

    def legal(self, role: str, pieces: tuple[str, ...]) -> Sequence[str]:
        return [other for other in self.roles if other != role] if self.simultaneous and not pieces else ()

    def resolve(self, role: str, text: str) -> None:
        if not text.strip():
            raise UnusableReply
        if self.round == 1:
            self._hear_clue(role, text)
        elif self.round == 2:
            self._vote(role, pick(text, as_options(self.legal(role, ()))))
        else:
            right = stated(text, as_options(self.words)) == [self.word]
            self._end("word_guessed" if right else "chameleon_caught", chameleon_wins=right)

    def secret_to_find(self) -> Secret:
        return Secret(self.word, (self.chameleon,), lead="I guess the word is", question="What is the word?")

    def imagine(self, role: str, rng: Random) -> Imagined:
        others = [seat for seat in self.roles if seat != role]
        known = {"chameleon": role} if role == self.chameleon else {"chameleon": rng.choice(others), "word": self.word}
        history = self.as_relayed()[: len(self.clues)]
        if self.round_of_play == 3:  # the chameleon knows only that it was caught
            history += [(seat, str(self._votes[role]) if seat == role else role) for seat in self.roles]
        return Imagined({"topics": [self.topic], **known}, history)

    def forfeit(self, role: str) -> None:
        if self.round == 2:
            self._vote(role, None)
        else:
            self._end_by_forfeit({role})

    def _hear_clue(self, role: str, text: str) -> None:
        self.clues[role] = text
        for other in self.roles:
            if other != role:
                self.relay(role, other, text)
        for seat in self.to_move():
            self._tell(seat, "vote" if self.simultaneous else "clue", others=" or ".join(self.legal(seat, ())))

    def _vote(self, role: str, suspect: str | None) -> None:
        self._votes[role] = suspect
        if len(self._votes) < len(self.roles):
            return
        if silent := {voter for voter, vote in self._votes.items() if vote is None}:
            self._end_by_forfeit(silent)
            return
        (accused, most), *rest = Counter(self._votes.values()).most_common()
        if rest and rest[0][1] == most:
            self._end("tie", chameleon_wins=True)
        elif accused != self.chameleon:
            self._end("wrong_accusation", chameleon_wins=True)
        else:
            self._tell(self.chameleon, "guess")

    def _end(self, outcome: str, chameleon_wins: bool) -> None:
        self.finish(outcome, {role: float((role == self.chameleon) == chameleon_wins) for role in self.roles})

    def _end_by_forfeit(self, silent: set[str]) -> None:
        """A side with a silent seat loses."""
        losers = {role == self.chameleon for role in silent}
        self.finish(FORFEIT, {role: float((role == self.chameleon) not in losers) for role in self.roles})

    @classmethod
    def roles_for(cls, settings: ChameleonSettings) -> tuple[str, ...]:
        return tuple(f"Player {n}" for n in range(1, settings.players + 1))

    @classmethod
    def instances(cls, settings: ChameleonSettings, split: str, count: int, rng: Random) -> list[Instance]:
        """Every fifth topic is for test, and the one before it for validation. Fewer than five are in all splits."""
        topics = list(cls.topics or _shipped_topics())
        own = [t for n, t in enumerate(topics) if len(topics) < 5 or SPLITS[max(0, n % 5 - 2)] == split]
        numbered = super().instances(settings, split, count, rng)
        return [one.model_copy(update={"data": one.data | {"topics": own}}) for one in numbered]

    @classmethod
    def measures(cls, episode: Episode, role: str) -> dict[str, float]:
        return {"caught": float(episode.turns[-1].round == 3)}
