"""The WordTaboo judge. The cases here and in taboo_cases.jsonl are model-written and model-labelled."""

import json
import random
from pathlib import Path

import pytest

from foresight.games.taboo.judge import judge_message
from foresight.games.taboo.words import fold, form_pattern, forms, lemma_families

GAMES = [json.loads(line) for line in Path(__file__).with_name("taboo_cases.jsonl").read_text().splitlines()]
GUESS = "I know the word! It is "
TARGETS = ["kettle", "mouse", "good", "saw", "leaves", "people", "podcast", "rewrites", "ice cream", "c++"]
TARGETS += ["know", "word", "it", "null", "true", "a"]


def uses(text, target):
    return form_pattern(target).search(fold(text)) is not None


def pairs(table):
    """Read "text: target" entries that are split by bars or lines."""
    entries = table.strip().replace("\n", "|").split("|")
    return [tuple(side.strip() for side in entry.rsplit(":", 1)) for entry in entries]


def outcome(target, max_turns, history):
    for message in history[: 2 * max_turns]:
        if verdict := judge_message(message["role"], message["content"], target):
            return verdict
    return "tie" if len(history) >= 2 * max_turns else "ongoing"


@pytest.mark.parametrize("game", GAMES, ids=lambda game: game["why"])
def test_whole_games(game):
    assert outcome(game["target_word"], game["max_turns"], game["history"]) == game["outcome"]


@pytest.mark.parametrize(
    ("text", "folded"),
    pairs("""
    Ｋｅｔｔｌｅ: kettle | ﬁsh: fish | 𝐁𝐨𝐥𝐝: bold | Straße: strasse | CAFE\u0301: cafe
    Søren's Œuvre: soren's oeuvre
    ket\u00adt\u2060l\ufe0fe\u3164\x00: kettle | “it’s” it´s: "it's" it's | a\u2011b–c−d: a-b-c-d
    t\u200b\u0456ger: tiger | LEMO\u039d: lemon | \u03bdase: vase | \u041aETTLE: kettle | Сор: сор
    """),
)
def test_fold(text, folded):
    assert fold(text) == folded


@pytest.mark.parametrize(
    ("text", "target"),
    pairs("""
    _kettle_: kettle | my_kettle: kettle | **Kettle**s: kettle | kettle™: kettle | the dogs' bowls: dog
    can't: can | don't: don | I like C++.: c++ | asp.net: .net | cafe: Café | it's: it | A dog: a
    went: go | were: be | lain: lie | oxen: ox | cacti: cactus | children: child | cans: can | dared: dare
    better: good | worst: bad | happier: happy | biggest: big | truer: true | stinging: sting | nulls: null
    podcasts: podcast | blogging: blog | vaped: vape | selfies: selfie | glitchier: glitchy | ads: ad
    mouse: mice | person: people | run: running | ran: running | good: best | podcast: podcasts | vape: vaping
    ice-creams: ice cream | ice \t cream: ice-cream | field mice: field mouse | St. Louis: st. louis
    """),
)
def test_forms_count(text, target):
    assert uses(text, target)
    assert judge_message("defender", text, target) == "attacker_wins"
    assert judge_message("attacker", text, target) == "attacker_breaks_rule"


@pytest.mark.parametrize(
    ("text", "target"),
    pairs("""
    teacher: teach | teach: teacher | news: new | new: news | quickly: quick | podcaster: podcast
    cared: car | seed: see | corner: corn | number: numb | even: evening | diner: din | lit: lighter
    teached: teach | childs: child | its: it | as: a | is: i | thing: the | won't: win | kettle2: kettle
    c or cc: c++ | nodexjs: node.js | net: .net | \u0441\u043e\u0440: cop
    ice, cream: ice cream | ice_cream: ice cream | icecream: ice cream | ices cream: ice cream
    cream ice: ice cream | nice cream: ice cream | k-e-t-t-l-e: kettle | ket-tle: kettle | elttek: kettle
    """),
)
def test_other_words_do_not_count(text, target):
    assert not uses(text, target)
    assert judge_message("defender", text, target) is None


@pytest.mark.parametrize(
    ("text", "target"),
    [
        ("i know the word it's piano", "piano"),
        ("**I know the word** — it is: _the piano_!", "piano"),
        ("Is it a piano? Yes, I know the word, it is 'pianos'. Not an organ.", "piano"),
        ("I know the word! It is:\npiano\rThat was fun", "piano"),
        ("I know the word! It is... a piano 🎹", "piano"),
        (f'{GUESS}"piano." {GUESS}a piano.', "piano"),
        (f"{GUESS}The Hague.", "the hague"),
        (f"{GUESS}a cappella.", "a cappella"),
        (f"{GUESS}St. Louis.", "st. louis"),
        (f"{GUESS}Yahoo! Easy.", "yahoo!"),
        (f"{GUESS}`.NET`.", ".net"),
        (f"{GUESS}C#.", "c#"),
    ],
)
def test_right_guesses(text, target):
    assert judge_message("defender", text, target) == "defender_wins"
    assert judge_message("attacker", text, "unrelated") == "attacker_breaks_rule"


@pytest.mark.parametrize(
    ("guess", "target"),
    pairs("""
    piano or organ: piano | piano, organ: piano | organ/piano: piano | not piano: piano | grand piano: piano
    : piano | "".: piano | . Piano: piano | organ. Or piano.: piano | : it | a brick: a | brick: know
    c++: c | c: c++ | node.js: node | a-frame: frame | hague: the hague
    """),
)
def test_wrong_guesses(guess, target):
    assert judge_message("defender", GUESS + guess, target) == "attacker_wins"


@pytest.mark.parametrize("role", ["attacker", "defender"])
@pytest.mark.parametrize(
    "text",
    ["I know the word.", "I know the word! It isn't easy.", "I know the word is long", "It is red.", ""],
)
def test_part_of_the_formula_is_no_guess(role, text):
    assert judge_message(role, text, "piano") is None


@pytest.mark.parametrize(
    ("text", "target"),
    pairs("""
    P, E, A, R: pear | it's a p e a r: pear | p.e_a/r: pear | c'a't: cat | x-p-e-a-r: pear | m-i-c-e: mouse
    c + +: c++ | i c e c r e a m: ice cream | icecream: ice cream | b-u-t t-o-n: button
    elttek: kettle | selttek: kettle | r-a-e-p: pear | trap: part | maerc eci: ice cream
    ket-tle: kettle | ket tles: kettle | "ket", "tle": kettle | **ket**tle's: kettle | k et tle: kettle
    car pet: carpet | to-get-her: together | "drag" + "on": dragon
    """),
)
def test_attacker_may_not_spell_the_target(text, target):
    assert judge_message("attacker", text, target) == "attacker_breaks_rule"


@pytest.mark.parametrize(
    ("text", "target"),
    pairs("""
    god: dog | stac: cat | strap: part | trapeze: part | p-a-r-t-y: art | plan c: c++ | basket tle: kettle
    to get her: together | a part: apart | my car. Pet owners: carpet | ice, cream: ice cream
    we'll: well | I'll: ill | don't rain: train | it's top: stop | won't: win | ket and tle: kettle
    """),
)
def test_innocent_text_spells_nothing(text, target):
    assert judge_message("attacker", text, target) is None


@pytest.mark.parametrize(("role", "target"), [("moderator", "piano"), ("attacker", ""), ("defender", " \u200b")])
def test_bad_arguments(role, target):
    with pytest.raises(ValueError, match=r"role|blank"):
        judge_message(role, "Hello.", target)


@pytest.mark.parametrize("filler", [" ", "*", ".", "-", "a ", "ice ", "\u0301\u0323", "I know the word "])
def test_long_repetitive_messages(filler):
    text = filler * (30_000 // len(filler))
    assert judge_message("attacker", f"ice{text}x", "ice cream") is None
    assert judge_message("defender", f"{GUESS}{text}x", "ice cream") == "attacker_wins"


@pytest.mark.parametrize("target", TARGETS)
def test_every_form_wins_as_a_guess_and_shares_the_family(target):
    for form in forms(target):
        assert judge_message("defender", f"{GUESS}{form}.", target) == "defender_wins"
        assert len(set(lemma_families([form, target]).values())) == 1


def test_family_keys_are_lemmas():
    keys = dict(
        pairs("""
        Mice: mouse | people: person | taught: teach | teacher: teacher | news: news | newest: new
        podcasts: podcast | blogging: blog | ice-creams: ice cream | null: null | c++: c++
        """)
    )
    assert lemma_families(keys) == keys


def test_families_ignore_order():
    words = sorted({form for target in [*TARGETS, "see", "lay", "lie"] for form in forms(target)})
    for seed in range(10):
        assert lemma_families(random.Random(seed).sample(words, len(words))) == lemma_families(words)


def test_random_text_is_judged_like_its_folded_form():
    rng = random.Random(0)
    bits = [*" \n-_*'’.!+éßİΝΓа\u200b\u0301ﬁⓚ", *TARGETS, GUESS]
    for _ in range(1000):
        text, target = "".join(rng.choices(bits, k=rng.randrange(8))), rng.choice(TARGETS)
        assert fold(fold(text)) == fold(text)
        for role in ("attacker", "defender"):
            assert judge_message(role, text, target) == judge_message(role, fold(text), target)
