"""Datasets that are folders, or on a stand-in for the Hub."""

import hashlib
import json
from pathlib import Path

import datasets
import pytest

from foresight.bridges.imports import read_episodes
from foresight.errors import UserError
from foresight.io import dataset_files
from tests.games.tables import task_of
from tests.hub_server import Hub, Repository


def row(text):
    return json.dumps({"prompt": "Q", "completion": text}).encode()


def replies(path):
    return [episode.turns[-1].text for _, episode in read_episodes([Path(path)], task_of("WordTaboo"))]


def card(*configs):
    return f"---\nconfigs: {json.dumps(configs)}\n---\n".encode()


def subset(name, **splits):
    return {"config_name": name, "data_files": [{"split": split, "path": path} for split, path in splits.items()]}


class DatasetHub(Hub):
    """It also lists a repository's files, and notes which are fetched."""

    def __init__(self):
        super().__init__()
        self.paths = []

    def answer(self, path, body):
        self.paths.append(path)
        if not path.startswith("/api/datasets/"):
            return super().answer(path.removeprefix("/datasets"), body)
        name = "/".join(path.split("/")[3:5])
        if name not in self.repositories:
            return 401, {"error": "Repository not found"}
        files = self.repositories[name].files
        if "/tree/" in path:
            return 200, [
                {"type": "file", "path": file, "size": len(content), "oid": hashlib.sha1(content).hexdigest()}
                for file, content in files.items()
            ]
        return 200, {"id": name, "sha": "c" * 40, "siblings": [{"rfilename": file} for file in files]}


@pytest.fixture
def hub_server():
    return DatasetHub()


@pytest.fixture(params=["folder", "hub"])
def dataset(request, tmp_path, hub):
    def make(files):
        if request.param == "hub":
            hub.repositories["ada/rows"] = Repository("dataset", False, files)
            return Path("ada/rows")
        for name, content in files.items():
            (tmp_path / "rows" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "rows" / name).write_bytes(content)
        return tmp_path / "rows"

    return make


SUBSETS = {"en/a.jsonl": row("a"), "en/b.jsonl": row("b"), "fr/a.jsonl": row("c")}
EN, FR = subset("en", train="en/a*", test="en/b*"), subset("fr", train="fr/*")
STAGE = {"train.jsonl": b'{"game": "RSA"}', "sft.jsonl": row("a")}


@pytest.mark.parametrize(
    ("files", "expected", "said"),
    [
        ({"b.jsonl": row("b"), "a.csv": b"prompt,answer\nQ,a\n", "README.md": b"Hi", ".old.json": b"?"}, "ab", ""),
        ({"d/train-0.json": row("a"), "d/train-1.json": row("b"), "d/test-0.json": row("c")}, "ab", "out d/test-0"),
        ({"rows.jsonl": row("a"), "rows_val.jsonl": row("b")}, "a", "leaving out rows_val.jsonl"),
        (SUBSETS | {"README.md": card(EN | {"default": True}, FR)}, "a", "subset en, and leaving out fr"),
        (STAGE | {"manifest.json": b"{}"}, "a", ""),
        (STAGE | {"README.md": card(*({"config_name": n[:-6], "data_files": n} for n in STAGE))}, "a", ""),
    ],
)
def test_the_training_split_is_read(dataset, caplog, files, expected, said):
    path = dataset(files)
    assert replies(path) == list(expected)
    assert said in caplog.text
    assert all(file.is_file() for file in dataset_files(path))


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"notes.md": b"Hi"}, "has no training data"),
        ({"test.jsonl": row("a")}, "It has test.jsonl"),
        (SUBSETS | {"README.md": card(EN, FR)}, "subsets en, fr, and none is the default"),
        (SUBSETS | {"README.md": card(subset("default", train_sft="en/*"))}, "splits train_sft, and none is `train`"),
    ],
)
def test_a_dataset_without_one_training_split_is_refused(dataset, files, cause):
    with pytest.raises(UserError, match=cause):
        dataset_files(dataset(files))


def test_only_what_is_read_is_downloaded_and_it_then_opens_offline(hub, monkeypatch):
    hub.repositories["ada/rows"] = Repository("dataset", False, SUBSETS | {"README.md": card(EN)})
    assert replies("ada/rows") == ["a"]
    assert not [path for path in hub.paths if path.endswith(("en/b.jsonl", "fr/a.jsonl"))]
    assert replies("hf://datasets/ada/rows/*/a.jsonl") == ["a", "c"]
    assert replies("hf://datasets/ada/rows/en") == ["a", "b"]
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert replies("ada/rows") == ["a"]


def test_a_mistyped_file_is_not_sent_to_the_hub(hub, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine").mkdir()
    for name in ("data/rows.jsonl", "mine/rows", "rows", "a/b/c"):
        with pytest.raises(UserError, match=f"Cannot read {name}: No such file"):
            replies(name)
    assert not hub.paths
    with pytest.raises(UserError, match="No such file or folder, and the Hub did not give the dataset ada/nothing"):
        replies("ada/nothing")


def test_what_datasets_saves(tmp_path, caplog):
    said = ["plain", [{"type": "text", "text": "parts"}], "bad"]
    features = {
        "messages": datasets.List({"role": datasets.Value("string"), "content": datasets.Json()}),
        "label": datasets.ClassLabel(names=["good", "bad"]),
    }
    chats = [[{"role": "user", "content": "Well?"}, {"role": "assistant", "content": content}] for content in said]
    columns = {"messages": chats, "label": [0, 0, 1]}
    rows = datasets.Dataset.from_dict(columns, datasets.Features(features))
    datasets.DatasetDict(train=rows, test=rows).save_to_disk(tmp_path / "saved", num_shards={"train": 2, "test": 1})
    datasets.load_from_disk(tmp_path / "saved")["train"].map(lambda _: {"n": 1})  # leaves a cache file among the shards
    rows.to_parquet(tmp_path / "rows.parquet")
    assert replies(tmp_path / "saved") == replies(tmp_path / "rows.parquet") == ["plain", "parts"]
    assert "reading train, and leaving out test" in caplog.text
