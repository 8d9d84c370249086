"""Cooperative RSA: a speaker leads a listener to a target object, one feature word at a time."""

import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from random import Random
from typing import ClassVar, Self

from pydantic import PositiveFloat, PositiveInt, model_validator

from cooperative_rsa import generate, language, model, players
from foresight.episode import Episode, Instance
from foresight.errors import UserError
from foresight.games.base import Game, Imagined, Script, Secret, UnusableReply
from foresight.games.listed import as_options, mentions
from foresight.games.prompts import Worded, teller
from foresight.io import Record, read_pair_list, setting


class RsaSettings(Worded):
    """RSA's boards and rules."""

    objects: int = setting(8, "A board has this many objects.")
    features: int = setting(5, "An object has this many feature words.")
    round_limit: PositiveInt | None = setting(None, "Maximum rounds; default: the number of features.")
    rational_rounds: list[PositiveInt] | None = setting(None, "Rounds that rational players need, in equal shares.")
    exponent: PositiveFloat = setting(1.0, "The reward is raised to this power.")
    word_only: bool = setting(False, "Pass on only the speaker's feature word, not its sentence.")
    pairs: Path | None = setting(None, "A file of word pairs, in place of the 30 built in.")
    pair_count: PositiveInt | None = setting(None, "Only the first so many pairs are used.")
    hold_out_pairs: bool = setting(False, "Keep every third pair for validation and test.")
    shuffle_columns: bool = setting(True, "Name the features in a random order on each board.")

    @model_validator(mode="after")
    def _possible(self) -> Self:
        generate.check_size(self.objects, self.features, self.pair_count or self.features)
        return self


def _script(style: players.Style, game: "Rsa", role: str, rng: Random) -> str:
    if role == "speaker":
        return players.speak(style, game.seen[role], game.instance.target, game.said, rng)
    return players.listen(style, game.seen[role], game.said, len(game.said) == game.round_limit, rng)


@lru_cache(4096)  # games repeat their lines, and for a small model the referee would be a tenth of play
def _features_in(text: str, pairs: tuple[generate.Pair, ...]) -> frozenset[str]:
    """A feature that is denied stands for its opposite, so "red, not blue" is one clue and "red, not big" two."""
    opposite = {word: pair[1 - side] for pair in pairs for side, word in enumerate(pair)}
    found = mentions(re.sub(r"(?i)\bround \d", "", text), as_options(opposite))
    return frozenset(opposite[mention.option] if mention.denied else mention.option for mention in found)


class Rsa(Game[RsaSettings]):
    """In Cooperative RSA a speaker names one feature of the target each round, until the listener declares it."""

    name = "RSA"
    section = "rsa"
    Settings = RsaSettings
    roles = ("speaker", "listener")
    cooperative = True
    goals: ClassVar = {"success": "higher"}
    scripts: ClassVar[Mapping[str, Script]] = {style: partial(_script, style) for style in players.STYLES}

    def __init__(self, data: Record, settings: RsaSettings, seed: int) -> None:
        super().__init__(data, settings, seed)
        self.instance = generate.Instance.from_json(data)
        self.round_limit = settings.round_limit or len(self.instance.pairs)
        if (rounds := self._rounds_for(self.instance.target)) is None:
            raise ValueError("the rational players cannot solve this instance, so it has no reward")
        self.rational_rounds = rounds
        self.said: list[str] = []
        objects = self.instance.objects
        self.seen = {role: self.rng.sample(objects, len(objects)) for role in self.roles}
        self._tell = teller(self, "rsa", limit=self.round_limit, target=language.name(self.instance.target))
        for role, order in self.seen.items():
            names = [*map(language.name, order)]
            self._tell(role, role, objects=", ".join(names), object_lines="\n".join(f"- {name}" for name in names))

    @property
    def reply_tokens(self) -> int:
        return 12 + len(self.instance.objects) * (len(self.instance.pairs) + 1)  # room to list every object

    def resolve(self, role: str, text: str) -> None:
        if role == "speaker":
            self._hear_clue(text)
        else:
            self._hear_answer(text)

    def _hear_clue(self, text: str) -> None:
        named = set(_features_in(text, self.instance.pairs))
        named = named - set(self.said) or named  # an earlier clue may be repeated beside the new one
        if len(named) != 1:
            raise UnusableReply
        if (feature := named.pop()) not in self.instance.target:
            self._end("false_feature")
        else:
            self.said.append(feature)
            self.relay("speaker", "listener", feature if self.settings.word_only else text)
            self._tell("listener", "next_listener", number=self.round)

    def _hear_answer(self, text: str) -> None:
        declaration = language.declaration_in(text, self.instance.vocabulary)
        declared = None if declaration is None else set(_features_in(declaration, self.instance.pairs))
        if not text.strip() or declared == set():
            raise UnusableReply
        if declared == set(self.instance.target):
            reward = model.reward(self.round, self.rational_rounds, self.round_limit, self.settings.exponent)
            self._end("success", reward)
        elif declared:
            self._end("several_objects" if len(declared) > len(self.instance.pairs) else "wrong_object")
        elif self.round == self.round_limit:
            self._end("out_of_rounds")
        else:
            self.relay("listener", "speaker", text)
            self._tell("speaker", "next_speaker")

    def _end(self, outcome: str, reward: float = 0.0) -> None:
        self.finish(outcome, dict.fromkeys(self.roles, reward))

    def secret_to_find(self) -> Secret:
        return Secret(language.name(self.instance.target), ("listener",), lead=f"{language.DECLARATION}:")

    def imagine(self, role: str, rng: Random) -> Imagined:
        objects, history = self.seen[role], self.as_relayed()
        possible = [one for one in objects if set(self.said) <= set(one) and self._rounds_for(one)]
        target = self.instance.target if role == "speaker" else rng.choice(possible)
        if self.settings.word_only and role == "listener":
            history[::2] = [("speaker", feature) for feature in self.said]
        return Imagined(replace(self.instance, objects=tuple(objects), target=target).to_json(), history)

    def _rounds_for(self, target: model.Object) -> int | None:
        """Returns the rounds that rational players need, or None if they cannot win."""
        solution = model.solve(self.instance.objects, target)
        return len(solution) if solution and len(solution) <= self.round_limit else None

    def same_move(self, original: str, reworded: str) -> bool:
        return language.same_meaning(original, reworded, self.instance.vocabulary)

    @classmethod
    def is_sound(cls, outcome: str) -> bool:
        return outcome == "success"

    @classmethod
    def instances(cls, settings: RsaSettings, split: str, count: int, rng: Random) -> list[Instance]:
        possible = range(1, (settings.round_limit or settings.features) + 1)
        rounds = [n for n in settings.rational_rounds or possible if n in possible]
        if not rounds:
            raise UserError(f"rsa.rational_rounds must have a number within the limit of {len(possible)}.")
        draw = generate.balanced_instances if len(settings.rational_rounds or ()) > 1 else generate.instances
        options: Record = {"pairs": _pairs_for(settings, split), "shuffle_columns": settings.shuffle_columns}
        supply = draw(settings.objects, settings.features, rng, rounds=rounds, split=split, **options)
        return [cls._wrap(instance) for instance in itertools.islice(supply, count)]

    @classmethod
    def from_record(cls, record: Record, settings: RsaSettings) -> tuple[Instance, RsaSettings]:
        return cls._wrap(generate.Instance.from_json(record)), settings

    @classmethod
    def is_held_out(cls, instance: Instance) -> bool:
        return bool(instance.data) and generate.Instance.from_json(instance.data).split != "train"

    @classmethod
    def _wrap(cls, instance: generate.Instance) -> Instance:
        return Instance(game=cls.name, key=instance.key, data=instance.to_json())

    @classmethod
    def measures(cls, episode: Episode, role: str) -> dict[str, float]:
        if episode.outcome != "success":
            return {"success": 0.0}  # an early blunder is not a short game, so it has no rounds
        return {"success": 1.0, "rounds": episode.turns[-1].round}

    @classmethod
    def input_files(cls, settings: RsaSettings) -> list[Path]:
        return [settings.pairs] if settings.pairs else []


def _pairs_for(settings: RsaSettings, split: str) -> Sequence[generate.Pair]:
    pairs = (_read_pairs(settings.pairs) if settings.pairs else generate.PAIRS)[: settings.pair_count]
    if settings.hold_out_pairs:
        pairs = [pair for i, pair in enumerate(pairs) if (i % 3 == 2) == (split != "train")]
    if len(pairs) < settings.features:
        raise UserError(
            f"rsa.features is {settings.features}, but the {split} split has only {len(pairs)} word pairs. "
            "Give more in rsa.pairs, raise rsa.pair_count or lower rsa.features."
        )
    return pairs


def _read_pairs(path: Path) -> Sequence[generate.Pair]:
    pairs, seen = list[generate.Pair](), set[str]()
    for place, line in read_pair_list(path):
        words = language.words(line)
        if len(words) != 2:
            raise UserError(f"{place}: expected two words, such as `red, blue`.")
        pairs.append((words[0], words[1]))
        try:
            generate.check_pairs(pairs[-1:], seen)
        except ValueError as error:
            raise UserError(f"{place}: {error}.") from error
        seen.update(words)
    return pairs
