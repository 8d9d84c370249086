from functools import partial
from random import Random

from foresight.config.schema import Config
from foresight.config.settings import ChatSettings, PlaySettings
from foresight.games import Task
from foresight.games.rsa import Rsa, RsaSettings
from foresight.games.taboo.game import Taboo, TabooSettings
from foresight.rollout.conduct import conduct, in_words
from foresight.rollout.lineup import Lineup, teaching_matches
from foresight.rollout.play import play
from foresight.rollout.players.base import Player, Reply
from foresight.rollout.players.model import load_player
from foresight.rollout.players.scripted import ScriptedPlayer
from foresight.rollout.record import record
from foresight.rollout.replay import reword

TABOO = Task({"WordTaboo": TabooSettings(max_turns=2, wordings=3)})
RSA = Task({"RSA": RsaSettings(objects=4, features=3, wordings=3)})
WORDS = Taboo.instances(TabooSettings(), "train", 5, Random(0))
BOARDS = Rsa.instances(RSA.settings["RSA"], "train", 400, Random(0))


class Parrot(Player):
    name = "parrot"

    def __init__(self, answer):
        self.answer = answer

    def speak(self, asks):
        return [Reply(self.answer(ask.observation.splitlines()[-1])) for ask in asks]


def texts(episodes):
    return [tuple(turn.text for turn in episode.turns) for episode in episodes]


def test_7_games_are_7_however_they_are_batched_and_all_differ(backbone, tmp_path):
    player = load_player("policy", backbone("llama3"), 1.0, Config(chat=ChatSettings(reply_tokens=6)))

    def games(batch, seed=0, iteration=1):
        matches = Lineup(TABOO, PlaySettings()).matches(WORDS, 7, seed, iteration)
        work = tmp_path / f"{batch}-{seed}-{iteration}"
        return list(record(matches, partial(play, TABOO, players={"policy": player}, parallel=batch), 4 * batch, work))

    whole = games(7)
    assert len({episode.id for episode in whole}) == 7
    assert len({episode.instance.key for episode in whole}) == 2
    assert texts(games(3)) == texts(games(1)) == texts(whole)
    assert len({*texts(whole), *texts(games(7, seed=1)), *texts(games(7, iteration=2))}) == 21
    assert whole[0].seats[0].sampling.model_dump(include={"temperature", "reply_tokens"}) == {
        "temperature": 1.0,
        "reply_tokens": 6,
    }


def test_a_game_that_ends_makes_room_for_the_next():
    sizes = []

    class Counting(ScriptedPlayer):
        def speak(self, asks):
            sizes.append(len(asks))
            return super().speak(asks)

    episodes = play(RSA, teaching_matches(RSA, BOARDS, 40, "literal", 0), {"literal": Counting("literal")}, 5)
    assert len({len(episode.turns) for episode in episodes}) > 1
    assert max(sizes) == 5
    assert sizes == sorted(sizes, reverse=True)


def test_reasoning_reaches_neither_the_judge_nor_the_other_seat(backbone):
    player = load_player("policy", backbone("qwen3"), 1.0, Config(chat=ChatSettings(thinking=True)))
    word, tokenizer, prompts = WORDS[0].data["target_word"], player.chat.tokenizer, []

    def think_aloud(samples):
        for sample in samples:
            prompts.append((sample.request.seat, tokenizer.decode(sample.request.prompt)))
            sample.ids = tokenizer.encode(f"<think>{word}</think>Hello.<|im_end|>")

    player.sampler._complete = think_aloud
    (episode,) = play(TABOO, teaching_matches(TABOO, WORDS[:1], 1, "policy", 0), {"policy": player})
    assert episode.outcome == "tie"
    assert [prompt.count(word) for _, prompt in prompts] == [1, 0, 1, 0]


def test_silence_is_counted_and_a_role_without_wins_is_named():
    episodes = play(TABOO, teaching_matches(TABOO, WORDS, 3, "parrot", 0), {"parrot": Parrot(lambda _: "")})
    assert [(e.turns[0].invalid, e.reward("attacker")) for e in episodes] == [(True, -1)] * 3
    said = in_words(conduct(episodes))
    assert "100% invalid" in said
    assert "The attacker of WordTaboo won no game" in said
    assert "The defender" not in said


def test_the_scripted_rsa_players_do_as_well_as_theory_says():
    def games(style):
        return play(RSA, teaching_matches(RSA, BOARDS, 400, style, 0), {style: ScriptedPlayer(style)})

    assert {episode.reward("speaker") for episode in games("rational")} == {1}
    assert {episode.outcome for episode in games("literal")} == {"success"}
    chances = [
        1 / sum(word in name.split() for name in board.data["referent_set"])
        for board in BOARDS
        for word in board.data["target_referent"].split()
    ]
    wins = sum(episode.outcome == "success" for episode in games("one-word"))
    assert abs(wins / 400 - sum(chances) / len(chances)) < 0.07


def test_rewordings_are_checked_by_the_rules():
    taught = play(RSA, teaching_matches(RSA, BOARDS, 20, "literal", 0), {"literal": ScriptedPlayer("literal")})
    shouted = reword(RSA, taught, Parrot(str.upper))
    assert texts(shouted) == [tuple(map(str.upper, lines)) for lines in texts(taught)]
    assert shouted[0].turns[1].observation.endswith(shouted[0].turns[0].text)
    assert reword(RSA, taught, Parrot(lambda _: "Hello.")) == taught
