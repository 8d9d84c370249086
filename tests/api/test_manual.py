"""The manual's commands and code run as they are written."""

import dataclasses
import importlib
import re
import shlex
from functools import reduce

import pytest

from foresight import api
from tests.api.helpers import notebook
from tests.runs import ROOT, distance, metrics

PAGES = [
    "page",
    "evolve",
    "tutorial",
    "lookahead",
    "results",
    "glossary",
    "extending",
    "api",
    "pipeline",
    "performance",
    "scaling",
    "reliability",
]


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text()


def blocks(name):
    return re.findall(r"^```(\w+)\n(.*?)^```", page(name), re.MULTILINE | re.DOTALL)


@pytest.mark.slow
def test_the_tutorial_runs(write, cli, tmp_path):
    printed = ""
    for language, text in blocks("tutorial"):
        if language == "bash":
            for program, *arguments in map(shlex.split, text.replace("\\\n", " ").splitlines()):
                assert program == "foresight"
                printed = cli(*arguments)
        elif language == "text":  # what the last command printed, apart from the figures
            assert " ".join(re.findall("[a-z]+", text)) in " ".join(re.findall("[a-z]+", printed))
        elif file := re.match(r"# (\w+\.py)\n", text):
            write(file[1], text)
        else:
            notebook(text)
    assert {"sft", "fair", "median", "ppo"} <= set(printed.split())
    run = tmp_path / "runs/tiny/ultimatum"
    assert len(list(run.rglob("episodes"))) == 1
    assert all(distance(run / name, run / "ppo") > 0 for name in ("fair", "median"))

    ((_, example),) = blocks("api")
    assert len(notebook(example)["episodes"]) == 4


def test_the_examples_of_extending_run(shared):
    mine = notebook("\n".join(text for language, text in blocks("extending") if language == "python"))
    assert api.play(mine["Patient"], "scripted")[0].outcome == "success"
    settings = {"reward.shaping": [mine["brief"]], "algo.strength": 0.1}
    trained = shared.train(mine["Humble"], settings=settings, callbacks=[mine["watch"]])
    assert {"confidence_loss", "turns"} <= metrics(trained.path)[0].keys()


def test_the_example_of_going_on_from_a_turn_runs():
    assert len(notebook(blocks("lookahead")[-1][1])["endings"]) == 8


def test_the_walk_through_a_step_names_real_code():
    walk = next(text for language, text in blocks("extending") if language == "text").splitlines()
    assert 10 < len(walk) <= 24
    for name, file, *_ in map(str.split, walk):
        module = importlib.import_module("foresight." + file.removesuffix(".py").replace("/", "."))
        assert reduce(getattr, name.split("."), module).__module__ == module.__name__


@pytest.mark.parametrize("name", ["Sample", "Step", "Baseline", "ForesightTerm", "Loss", "Algorithm", "Experiment"])
def test_the_api_page_has_every_public_attribute(name):
    kind = getattr(api, name)
    fields = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    public = {member for member in [*dir(kind), *fields] if not member.startswith("_")}
    assert public - set(re.findall(r"`(\w+)", page("api"))) == set()


@pytest.mark.parametrize("name", PAGES)
def test_a_pages_links_lead_somewhere(name):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page(name)):
        target = ROOT / "docs" / (path or f"{name}.md")
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
