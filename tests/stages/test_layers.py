"""Settings are plain layers: each changes only itself, and subclasses and mixes inherit."""

import json
from random import Random

import pytest

from foresight.algorithms.registry import ALGORITHMS
from foresight.api import Fopo, Rsa, UserError
from foresight.games import GAMES
from foresight.resolve.choices import Choices
from foresight.resolve.presets import shipped_names

PRESETS = shipped_names("presets")


def settings(task, preset="gpu", algorithm="fopo", model="tiny", **choices):
    return Choices(task, model, preset, **choices).resolve(algorithm)[0].flat()


def another(value, rng):
    """A different value of the same type, which the setting may or may not allow."""
    if isinstance(value, bool):
        return not value
    if isinstance(value, int):
        return rng.choice([value + 1, 2 * value + 32, 0 if value else 1])
    if isinstance(value, float):
        return rng.choice([value / 2 + 0.01, 0.0 if value else 0.5])
    return [] if value and isinstance(value, list) else None if value else rng.choice([1, "literal", [2]])


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("game", GAMES)
@pytest.mark.slow
def test_restating_a_setting_changes_nothing_and_changing_one_changes_only_it(preset, game):
    rng, changed = Random(f"{preset}/{game}"), 0
    for algorithm in ALGORITHMS:
        choices = Choices(game, rng.choice(["tiny", "Qwen3-14B", "other"]), preset)
        resolved = choices.layered(algorithm)
        before = resolved.config.flat()
        # A layer's keys are the ones that a conditional rule could hang on.
        keys = [*rng.sample(sorted(resolved.sources), 1), rng.choice(sorted(before))]
        assert choices.with_overrides(before).resolve(algorithm)[0].flat() == before
        assert choices.with_overrides({key: before[key] for key in keys}).resolve(algorithm)[0].flat() == before
        for key in keys:
            try:
                after = choices.with_overrides({key: another(before[key], rng)}).resolve(algorithm)[0].flat()
            except UserError:
                continue
            assert after | {key: before[key]} == before
            changed += after != before
    assert changed > len(ALGORITHMS) / 2


class SameMethod(Fopo):
    pass


class SameGame(Rsa):
    name = "Same"


@pytest.mark.parametrize("preset", PRESETS)
def test_an_empty_subclass_gets_its_parents_settings(preset):
    assert settings("RSA", preset, SameMethod) == settings(SameGame, preset) == settings("RSA", preset)


def test_a_subclass_keeps_what_it_defines_itself():
    class Patient(Rsa):
        name, decay = "Patient", 0.5

    own, parents = settings(Patient), settings("RSA")
    assert parents["reward.decay"] == 1
    assert own == parents | {"reward.decay": None}


def test_in_a_mix_each_game_keeps_its_teacher_partners_and_discount():
    mix, alone = settings("RSA+WordTaboo", "cpu"), {game: settings(game, "cpu") for game in ("RSA", "WordTaboo")}
    for key in ("data.teacher", "play.scripts", "play.scripted_share", "reward.decay"):
        assert alone["RSA"][key] != alone["WordTaboo"][key]
        assert mix[key] == {game: own[key] for game, own in alone.items()}


@pytest.mark.parametrize("preset", PRESETS)
def test_an_algorithms_defaults_outrank_the_preset(preset):
    assert settings("RSA", preset, "magnet")["train.beta"] == 0.5


def test_paper_gives_the_published_methods_their_published_values():
    found = settings("RSA", "paper")
    published = {"train.beta": 0.2, "train.baseline": "none", "foresight.form": "published", "play.roles": []}
    assert {key: found[key] for key in published} == published


def test_a_recipe_can_be_named_copied_or_left_out(tmp_path):
    (tmp_path / "mine.yaml").write_text("play: {roles: [listener]}\n")
    assert settings("RSA", "cpu", recipes=["none"])["play.roles"] == []
    assert settings("RSA", "cpu", recipes=["rsa-small"])["sft.lora_rank"] == 16
    assert settings("RSA", "cpu", recipes=[str(tmp_path / "mine.yaml")])["play.roles"] == ["listener"]
    with pytest.raises(UserError, match="Did you mean rsa-small"):
        settings("RSA", recipes=["rsa-smal"])


def test_a_dry_run_gives_each_values_source(cli, tmp_path):
    (tmp_path / "mine.yaml").write_text("train: {clip: 0.1}\n")
    flags = ["--preset=cpu", f"--config={tmp_path / 'mine.yaml'}", "--set=train.epochs=2", f"--out={tmp_path}"]
    plan = json.loads(cli("train", "tiny", "RSA", "--algo=magnet", *flags, "--dry-run", "--json"))
    sources = {key: source for stage in plan for key, source in stage["sources"].items()}
    assert sources["rsa.features"] == "preset cpu/tiny"
    assert sources["data.teacher"] == "recipe rsa-tiny"
    assert sources["train.beta"] == "algorithm magnet"
    assert sources["train.clip"].endswith("mine.yaml")
    assert (sources["train.epochs"], sources["train.max_grad_norm"]) == ("command line", "default")
    assert "recipe rsa-tiny" in cli("train", "tiny", "RSA", *flags, "--dry-run")
