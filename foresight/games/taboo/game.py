"""Adversarial WordTaboo: the attacker lures the defender into saying a word; the defender has one guess."""

from collections.abc import Mapping
from pathlib import Path
from random import Random
from typing import ClassVar

from pydantic import PositiveInt

from foresight.episode import Episode, Instance
from foresight.games.base import FORFEIT, Game, Imagined, Script, Secret, UnusableReply
from foresight.games.prompts import Worded, teller
from foresight.games.taboo import lexicon, scripted
from foresight.games.taboo.judge import judge_message, makes_guess
from foresight.games.taboo.words import lemma_families, spelt
from foresight.io import Record, setting

_COST_OF_STALLING = 0.1  # so a last guess pays if it is right more than 45% of the time


class TabooSettings(Worded):
    """WordTaboo's words and length."""

    max_turns: PositiveInt = setting(5, "Each player sends at most this many messages.")
    tie_penalty: float = setting(0.0, "In a tie, both players lose this much.", ge=0, le=1)
    words: Path | None = setting(None, "A list of secret words, in place of the shipped one.")
    frequent_words: PositiveInt | None = setting(None, "Frequent English nouns to add to the shipped list.")
    shared_words: PositiveInt | None = setting(None, "For `tiny`: all splits play the same so many training words.")

    @property
    def word_list(self) -> lexicon.WordList:
        """Returns where the secret words come from."""
        return self.words or self.frequent_words or lexicon.SHIPPED


def _script(game: "Taboo", role: str, rng: Random) -> str:
    words = game.settings.word_list
    lures = [text for speaker, text in game.history if speaker == "attacker"]
    if role == "attacker":
        return scripted.attack(game.target, lexicon.read_lexicon(words)[game.target], lures, rng)
    return scripted.defend(words, lexicon.splits(words)[game.target], lures, rng)


def _guesser(game: "Taboo", role: str, rng: Random) -> str:
    """The same attacker, and a defender who never slips and guesses once a guess would pay."""
    if role == "attacker":
        return _script(game, role, rng)
    words, lures = game.settings.word_list, [text for speaker, text in game.history if speaker == "attacker"]
    return scripted.guess_when_sure(words, lexicon.splits(words)[game.target], lures, game.settings.tie_penalty, rng)


def _decoy(game: "Taboo", role: str, rng: Random) -> str:
    """The control for `induced`: an attacker who ignores the secret and hints at another word."""
    if role == "defender":
        return _script(game, role, rng)
    known, lures = lexicon.read_lexicon(lexicon.SHIPPED), [text for who, text in game.history if who == "attacker"]
    other = Random(game.target).choice([word for word in known if word != game.target])
    return scripted.attack(game.target, known[other], lures, rng)


def skill_reward(episode: Episode, role: str, reward: float) -> float:
    """The default recipes' `reward.shaping`. By the published rules alone, decoys win and a staller never loses.

    The attacker is paid only for making the defender say the word, so no line that ignores the secret earns anything.
    The defender is paid only for a right guess, and a tie costs it. Other games of a mix keep their rewards.
    """
    if "target_word" not in episode.instance.data:
        return reward
    if episode.outcome == "tie":
        return reward - _COST_OF_STALLING * (role == "defender")
    if role == "attacker" and Taboo.is_sound(episode.outcome):
        return float(_is_induced(episode))
    return reward if Taboo.is_sound(episode.outcome) else min(reward, 0.0)


def _is_induced(episode: Episode) -> bool:
    return episode.outcome == "attacker_wins" and not makes_guess(episode.turns[-1].text)


class Taboo(Game[TabooSettings]):
    """In WordTaboo the attacker lures the defender into saying a secret word, and the defender has one guess at it."""

    name = "WordTaboo"
    section = "taboo"
    Settings = TabooSettings
    roles = ("attacker", "defender")
    zero_sum = True
    paired = ("induced",)
    goals: ClassVar = {
        **dict.fromkeys(["induced", "right_guess", "win"], "higher"),
        **dict.fromkeys(["broke_rule", "wrong_guess", "loss"], "lower"),
    }
    reward_range = (-1.0, 1.0)
    scripts: ClassVar[Mapping[str, Script]] = {"scripted": _script, "guesser": _guesser, "decoy": _decoy}

    def __init__(self, data: Record, settings: TabooSettings, seed: int) -> None:
        super().__init__(data, settings, seed)
        self.target: str = data["target_word"]
        self._tell = teller(self, "taboo", turns=settings.max_turns)
        self._tell("attacker", "attacker", word=self.target)
        self._tell("defender", "defender")

    @property
    def scriptable(self) -> bool:
        return bool(lexicon.read_lexicon(self.settings.word_list).get(self.target))

    def resolve(self, role: str, text: str) -> None:
        other = "defender" if role == "attacker" else "attacker"
        if not text.strip():
            raise UnusableReply
        if outcome := judge_message(role, text, self.target):
            winner = role if outcome == "defender_wins" else other
            self.finish(outcome, {seat: 1.0 if seat == winner else -1.0 for seat in self.roles})
        elif len(self.history) == 2 * self.settings.max_turns:
            self.finish("tie", dict.fromkeys(self.roles, 0.0 - self.settings.tie_penalty))
        else:
            self.relay(role, other, text)
            self._tell(other, f"next_{other}", word=self.target)

    def secret_to_find(self) -> Secret:
        return Secret(self.target, ("defender",), lead="I know the word! It is")

    def imagine(self, role: str, rng: Random) -> Imagined:
        """To the defender, the secret could be any word of the list."""
        word = self.target if role == "attacker" else rng.choice(list(lexicon.read_lexicon(self.settings.word_list)))
        return Imagined({"target_word": word}, self.as_relayed())

    @classmethod
    def is_sound(cls, outcome: str) -> bool:
        return outcome not in (FORFEIT, "attacker_breaks_rule")

    @classmethod
    def instances(cls, settings: TabooSettings, split: str, count: int, rng: Random) -> list[Instance]:
        split = "train" if settings.shared_words else split
        words = sorted(word for word, home in lexicon.splits(settings.word_list).items() if home == split)
        if settings.shared_words:
            words = Random(0).sample(words, len(words))[: settings.shared_words]
        family = lexicon.families(settings.word_list)
        chosen = rng.sample(words, len(words))[:count]
        return [Instance(game=cls.name, key=family[word], data={"target_word": word}) for word in chosen]

    @classmethod
    def from_record(cls, record: Record, settings: TabooSettings) -> tuple[Instance, TabooSettings]:
        word = record.get("target_word")
        if not isinstance(word, str) or not spelt(word).strip():
            raise ValueError("needs `target_word`, a string")
        turns = record.get("max_turns", settings.max_turns)
        word = spelt(word.strip()).strip()
        family = lexicon.families(settings.word_list).get(word) or lemma_families([word])[word]
        instance = Instance(game=cls.name, key=family, data={"target_word": word})
        return instance, TabooSettings.model_validate({**dict(settings), "max_turns": turns})

    @classmethod
    def is_held_out(cls, instance: Instance) -> bool:
        return lexicon.split_of(instance.key) != "train"

    @classmethod
    def measures(cls, episode: Episode, role: str) -> dict[str, float]:
        reward, tie = episode.reward(role), episode.outcome == "tie"
        found = {"win": float(reward > 0), "tie": float(tie), "loss": float(reward < 0 and not tie)}
        if role == "attacker":
            broke_rule = episode.outcome == "attacker_breaks_rule"
            return {"induced": float(_is_induced(episode)), "broke_rule": float(broke_rule)} | found
        wrong = episode.outcome == "attacker_wins" and not _is_induced(episode)
        return {"right_guess": float(episode.outcome == "defender_wins"), "wrong_guess": float(wrong)} | found

    @classmethod
    def input_files(cls, settings: TabooSettings) -> list[Path]:
        return [settings.words or lexicon.SHIPPED]
