"""Files as people save them."""

import json
from pathlib import Path

import pytest

from cooperative_rsa.__main__ import main as rsa_main
from foresight.bridges.imports import read_episodes
from foresight.errors import UserError
from foresight.games.rsa import _read_pairs
from foresight.games.taboo.lexicon import read_lexicon, splits
from foresight.io import read_csv, read_records, read_yaml, records, text
from foresight.io.tables import read_rows
from foresight.resolve.choices import Choices
from tests.games.tables import task_of

WAYS = {
    "plain": lambda text: text.encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16-be": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "loose": lambda text: ("\n" + text.replace("\n", "  \n\n")).encode(),
}


@pytest.fixture(params=WAYS)
def saved(request, tmp_path):
    def save(name, content):
        (tmp_path / name).write_bytes(WAYS[request.param](content))
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("words.txt", "Kettle : TEA, boil\nnull\n  ice   floe\n"),
        ("words.txt", "word,associations\nkettle,tea,boil\nnull\nice floe,\n"),
        ("words.csv", ',Target Word,Associations,count\n0,kettle,"tea, boil",7\n1,null,,3\n2,ice floe,,1\n,,,\n'),
        ("words.csv", "sep=;\nMy words;;\nclue 1;word;clue 2\ntea;kettle;boil\n;null;\n;ice floe;\n"),
        ("words.csv", "Word\nkettle: tea\nkettle: boil\nnull\nice floe\n"),
        ("words.tsv", "word\tcues\nkettle\ttea, boil\nnull\t\nice floe\t\n"),
        ("words.json", '["kettle: tea, boil", "null", "ice floe"]\n'),
    ],
)
def test_word_lists(saved, name, content):
    assert read_lexicon(saved(name, content)) == {"kettle": ("tea", "boil"), "null": (), "ice floe": ()}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("pairs.txt", "Red, BLUE\nleft right\n"),
        ("pairs.csv", 'Word 1;Word 2\n"red";"blue"\nleft;right\n'),
        ("pairs.csv", "My pairs,,\nfirst,second,count\nred,blue,1\nleft,right,2\n"),
        ("pairs.csv", "red,blue\nleft,right\n"),
        ("pairs.json", '[["red", "blue"], ["left", "right"]]\n'),
    ],
)
def test_feature_pairs(saved, name, content):
    assert _read_pairs(saved(name, content)) == [("red", "blue"), ("left", "right")]


def test_games_and_rows(saved, jsonl):
    game = {"target_word": "cat", "max_turns": 1, "history": [{"role": "attacker", "content": "7"}]}
    row = {"query": "Say it.", "target": "café", "reward": -1, "weight": 0.5, "role": "attacker", "type": "sft"}
    sloppy = [
        {"Target_Word": " CAT ", "max_turns": "1", "history": [{"Role": " Attacker", "content": 7}], "note": None},
        row | {"reward": "-1", "weight": "5e-1", "role": "ATTACKER ", "type": "SFT"},
    ]

    def read(path):
        return [episode for _, episode in read_episodes([path], task_of("WordTaboo"))]

    as_lines = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in sloppy)
    assert (
        read(saved("a.jsonl", as_lines))
        == read(saved("a.json", json.dumps(sloppy, indent=1)))
        == read(jsonl([game, row]))
    )
    assert read(saved("one.json", json.dumps(game, indent=1))) == read(jsonl([game]))


def test_configs(saved):
    path = saved(
        "mine.yaml",
        "Train:\n  Learning_Rate: 1e-5\n  baseline: ' Group'\n  epochs: '010'\n  final_entropy: None\n"
        "chat: {thinking: no, legal_only: 'Yes', reply_tokens: no}\nforesight: {term: null}\nleague:\n"
        "runtime: {trackers: TensorBoard}\ndata: {files: ~/games.jsonl, teacher: no}\nformat: 1\n",
    )
    config, _ = Choices("RSA", preset="smoke", file=path).resolve("fopo")
    train, chat = config.train, config.chat
    assert (train.learning_rate, train.baseline, train.epochs, train.final_entropy) == (1e-5, "group", 10, None)
    assert (chat.thinking, chat.legal_only, chat.reply_tokens, config.foresight.term) == (False, True, None, "none")
    assert (config.runtime.trackers, config.data.teacher) == (("tensorboard",), "no")
    assert config.data.files == [Path.home() / "games.jsonl"]


def test_arenas(saved):
    content = "Seats:\n- {Name: No}\n- {name: 007}\nrounds: '2'\nsimultaneous: no\n"
    content += "moderator: {speaks: Turn, visible_to: NO}\n"
    task = task_of(saved("talk.yaml", content))
    game = task.start(task.games[0].instances(task.settings[task.name], "train", 1, None)[0], 0)
    assert (game.roles, game.arena.rounds, game.arena.simultaneous) == (("No", "007", "Moderator"), 2, False)
    game.act("No", "Hello.")
    game.act("Moderator", "Only for you.")
    assert ["Only for you." in game.observe(role) for role in game.players] == [True, False]


def test_the_rsa_solver_alone(tmp_path, capsys):
    (tmp_path / "a.json").write_text('[{"referent_set": ["Red", "blue"], "target_referent": "red "}]', "utf-16")
    assert rsa_main(["solve", str(tmp_path / "a.json")]) == 0
    assert json.loads(capsys.readouterr().out) == {"rounds": 1, "features": ["red"]}


_LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("read", "name", "content", "message"),
    [
        (read_lexicon, "a.csv", "cat,3\ndog,4\n", "line 1: there are several columns"),
        (read_lexicon, "a.csv", "word,target\ncat,dog\n", "line 1: word and target could each be"),
        (read_lexicon, "a.csv", "word,count\ncat,1\nhot,dog,2\n", "line 3: more cells"),
        (read_lexicon, "a.txt", "c\0a\0t\0", "line 1: has a NUL byte"),
        (read_lexicon, "a.txt", "cat\nkettle\ttea\tboil\n", r"line 2: expected `word`.*kettle\\ttea"),
        (read_lexicon, "a.txt", "cat\nkettle - tea\n", "line 2: expected `word`"),
        (read_lexicon, "a.txt", "cat\nkettle|tea\n", "line 2: expected `word`"),
        (read_lexicon, "a.txt", "1. cat\n", "line 1: expected `word`"),
        (read_lexicon, "a.csv", "kettle,tea\ntarget,arrow\ncat,pet\n", "line 1: there are several columns"),
        (read_lexicon, "a.csv", "word\n", "has no words"),
        (_read_pairs, "a.csv", "word 1,word 2\nred,blue,green\n", "line 2: more cells"),
        (read_csv, "a.csv", 'a,b\n1,"two\n3,4\n', "quote left open"),
        (read_csv, "a.csv", "a,A\n1,2\n", "line 1: the column 'a' is given twice"),
        (read_records, "a.jsonl", '{}\n{"a": {"b": 1, "b": 2}}', 'line 2: .*"b" is given twice'),
        (read_records, "a.json", '[\n{"a": 1,\n"a": 2}]', 'line 3: .*"a" is given twice'),
        (read_yaml, "a.json", '{\n\t"a": 1,\n\t"a": 2\n}', "line 3: .* given twice"),
        (read_yaml, "a.yaml", "a:\n\tb: 1\n", "line 2: not valid YAML"),
        (read_yaml, "a.yaml", "seed: 1\nx: 2\nSeed: 3\n", "line 3: .* given twice"),
        (read_yaml, "a.yaml", "format: 2\n", "has format 2"),
        (read_yaml, "a.yaml", "a: !!python/object/apply:os.getcwd []\n", "line 1: not valid YAML"),
        (read_yaml, "a.yaml", _LAUGHS, "line 15: .* limit of 100,000 values"),
        (read_yaml, "a.yaml", "a: &a [*a]\n", "limit of 100,000 values"),
        (read_yaml, "a.yaml", "a: " + "[" * 100_000, "limit of 50"),
        (read_yaml, "a.yaml", "a: " + "x" * 1_000_000, "limit of 1,000,000 characters"),
        (read_records, "a.jsonl", "{}\n" + '{"a":' * 100_000, "line 2: .* limit of 200"),
        (read_records, "a.jsonl", '{}\n{"a": "\\ud800"}', "line 2: not valid JSON"),
        (read_records, "a.jsonl", "{}\n" + " " * 1_000_001, "line 2: longer than the limit"),
        (read_records, "a.json", '[\n{"a": 1},\n]', "line 3: not valid JSON"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_what_is_ambiguous_or_past_a_limit_is_refused_with_its_place(
    tmp_path, monkeypatch, read, name, content, message
):
    monkeypatch.setattr(text, "LONGEST_LINE", 1_000_000)
    (tmp_path / name).write_text(content)
    with pytest.raises(UserError, match=f"{name}.*{message}"):
        list(read(tmp_path / name))


@pytest.mark.parametrize("chunk", [1, 2, 3, 7])
def test_lines_and_characters_survive_the_ends_of_chunks(saved, monkeypatch, chunk):
    path = saved("a.txt", "café 🙂\nup\u2028down\n\nlast")
    whole = list(text.read_lines(path))
    monkeypatch.setattr(text, "_CHUNK", chunk)
    assert list(text.read_lines(path)) == whole
    assert [line for _, line in whole] == ["café 🙂", "up\u2028down", "last"]


def test_a_file_is_read_a_piece_at_a_time(tmp_path):
    (tmp_path / "a.jsonl").write_bytes(b'{"a": 1}\n' * 200_000 + b"\xff")
    read = read_records(tmp_path / "a.jsonl")
    assert next(read)[1] == {"a": 1}
    with pytest.raises(UserError, match="not UTF-8"):
        list(read)


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("word\nice floe\n", [["word"], ["ice floe"]]),
        ('"a, b"\n"c; d"\n', [["a, b"], ["c; d"]]),
        ("sep=:\na,b:c\n", [["a,b", "c"]]),
        ('"sep=;"\na,b,c;d\n', [["a,b,c", "d"]]),
        ("Title\na;b\nc;d, e, f, g\nh;i, j, k, l\n", [["Title"], ["a", "b"], ["c", "d, e, f, g"], ["h", "i, j, k, l"]]),
        ("a|b\n'c'|d\\\n", [["a", "b"], ["'c'", "d\\"]]),
        ('a\tb\n"c\r\nd"\t"e ""f"""\n', [["a", "b"], ["c\r\nd", 'e "f"']]),
    ],
)
def test_the_dialect_of_a_sheet(tmp_path, content, rows):
    (tmp_path / "a.csv").write_bytes(content.encode())
    assert [cells for _, cells in read_rows(tmp_path / "a.csv")] == rows


@pytest.mark.parametrize("name", ["mine.json", "mine.yaml"])
def test_a_json_config_indented_with_tabs(saved, name):
    content = {"train": {"learning_rate": 1e-5, "epochs": 3}, "data": {"files": ["a 🙂.jsonl"]}, "seed": None}
    assert read_yaml(saved(name, json.dumps(content, indent="\t", separators=(",", ":\t")))) == content


def test_a_huge_json_array_is_refused_unread(tmp_path, monkeypatch):
    with (tmp_path / "a.json").open("wb") as file:
        file.write(b'[{"a": 1},')
        file.truncate(1_100_000_000)
    monkeypatch.setattr(records, "read_text", lambda *_: pytest.fail("It was read."))
    with pytest.raises(UserError, match=r"a\.json is longer than .* JSON Lines"):
        list(read_episodes([tmp_path / "a.json"], task_of("WordTaboo")))


@pytest.mark.parametrize(
    ("name", "content", "words", "said"),
    [
        ("a.csv", "My words\nword\nfloe\n", {"floe": ()}, "skipped as a title: 'My words'"),
        ("a.csv", "Arctic\nSaved 2026-01-05\n\nWords\nfloe\n", {"floe": ()}, "'Arctic', 'Saved 2026-01-05'"),
        ("a.csv", "floe\nword\n", {"floe": (), "word": ()}, "'word' is taken as a secret word"),
        ("a.csv", "My words\nfloe\n", {"my words": (), "floe": ()}, "'My words' is taken as a secret word"),
        ("a.txt", "My words\nfloe\n", {"my words": (), "floe": ()}, "'My words' is taken as a secret word"),
        ("a.csv", "term\nfloe\n", {"floe": ()}, "'term' is taken as a header"),
        ("a.csv", 'word,related,notes\nfloe,"ice, sea",x\nberg\n', {"floe": ("ice", "sea"), "berg": ()}, "`notes`"),
    ],
)
def test_a_word_list_says_once_how_a_doubtful_row_was_taken(saved, caplog, name, content, words, said):
    path = saved(name, content)
    assert read_lexicon(path) == read_lexicon.__wrapped__(path) == words
    assert len(caplog.messages) == 1
    assert said in caplog.text


@pytest.mark.parametrize(
    ("content", "pairs", "said"),
    [
        (
            "positive,negative\nred,blue\n",
            "positive negative red blue",
            "is taken as a pair. If it is a header, rename",
        ),
        ("red,blue\nfirst,second\nhot,cold\n", "red blue first second hot cold", "'red, blue' is taken as a pair"),
        ("Red,Blue\nFirst,Second\n", "red blue first second", "'Red, Blue' is taken as a pair"),
        ("red blue\nfirst,second\n", "red blue first second", "'red blue' is taken as a pair"),
        ("first,second\nred,blue\n", "red blue", "is taken as a header. If it is a pair, put"),
        ("My pairs\nred,blue\n", "red blue", "skipped as a title: 'My pairs'"),
        ("word 1,word 2,note\nfirst,second,x\n", "first second", "ignored `note`"),
    ],
)
def test_no_pair_vanishes_unsaid(saved, caplog, content, pairs, said):
    assert " ".join(word for pair in _read_pairs(saved("a.csv", content)) for word in pair) == pairs
    assert said in caplog.text


def test_an_edited_word_list_is_read_again(tmp_path):
    for content in ("floe", "sleet"):
        (tmp_path / "a.txt").write_text(content)
        assert list(read_lexicon(tmp_path / "a.txt")) == list(splits(tmp_path / "a.txt")) == [content]
