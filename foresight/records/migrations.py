"""Reads what earlier releases stored, in today's form. No other module knows about releases.

Nothing is rewritten, except the saved state of a stage that is being resumed. Releases before 0.3 stored neither
lineage nor `settings.json`, so here alone those are worked out from names, hashes and file times.
"""

import os
import re
import shutil
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from foresight.errors import UserError
from foresight.io import Record, atomic, hash_input, read_json
from foresight.seeds import derive_seed

# Settings that earlier releases did not have, with the values that do what they did.
_ADDED: Record = {
    "tiny.names": False, "sft.muon_rate": 0.0, "sft.listening": 0, "play.frozen_share": 0.0, "play.roles": [],
    "play.levels": [], "reward.shaping": [], "train.importance_cap": 2.0, "train.anchor_rate": 0.0,
    "train.listening": 0.0, "train.hold": 0.0, "train.muon_rate": 0.0, "train.callbacks": [], "online.lag": 0,
    "online.partner": "eval", "eval.exact": False, "taboo.shared_words": None,
    "negotiation.wordings": 3, "chameleon.wordings": 3, "play.siblings": 0, "train.per_role": False,
    "eval.exploit_from": "target", "eval.judge": None, "eval.rubric": None, "reward.judge": None, "reward.rubric": None,
}  # fmt: skip
_ALGORITHM_OF_TERM = {"align": "align", "lola": "lola", "belief": "belief"}
_ALGORITHM_OF_PARTS = {("reply", "group"): "gr-fopo", ("none", "group"): "grpo", ("none", "critic"): "archer"}
_ALGORITHMS_OWN: Record = {"magnet": ["train.beta", "train.anchor_rate"]}
_ALGORITHMS_OWN |= {algorithm: ["foresight.eta"] for algorithm in _ALGORITHM_OF_TERM}
_PARTS = ("train.baseline", "foresight.term")
# A manifest does not have these as they were typed, so they come from the command again.
_NOT_REPEATABLE = ("model", "algorithm", "level", "seats", "data.reworder", "reward.shaping", "train.callbacks")
_TABLE_GAMES = ["guess", "bar", "dollar", "goods", "diner", "auction", "battle", "pirate"]


def migrate_manifest(stored: Any, folder: Path) -> Any:
    """Returns a manifest's JSON as today's release would have written it. Malformed JSON is left to the parser."""
    if not (isinstance(stored, dict) and all(isinstance(stored.get(k), dict) for k in ("versions", "settings"))):
        return stored
    release = str(stored["versions"].get("foresight-optim"))
    if not release.startswith(("0.1.", "0.2.")):
        return stored
    settings = stored.get("earlier_settings", {}) | stored["settings"]
    sections = {key.partition(".")[0] for key in settings}
    added = {key: value for key, value in _ADDED.items() if key.partition(".")[0] in sections}
    migrated = stored | {"unrecorded": ["*tokenizer and chat template", "*'s adapter", "*'s MODEL"]}
    if release.startswith("0.1."):
        added |= _whole_dicts(settings)
        migrated["unrecorded"] += ["game source of *", "game file in *"]
        # Without a hash, only weights can be told to be whole.
        migrated["output_hashes"] = {name: "" for name in stored.get("outputs", ()) if _is_torn(folder / name)}
    if "model" not in stored and (stored.get("stage") == "base" or settings.get("model") == "tiny"):
        migrated["model"] = {"identity": _tiny_identity(folder), "parameters": 0}
    return migrated | {"earlier_settings": added | stored.get("earlier_settings", {})}


def _whole_dicts(settings: Record) -> Record:
    """Release 0.1 gave each entry of a game's dict setting a key of its own."""
    whole: Record = {}
    for key in (key for key in settings if key.count(".") > 1):
        section, setting, *path, name = key.split(".")
        inner = whole.setdefault(f"{section}.{setting}", {})
        for part in path:
            inner = inner.setdefault(part, {})
        inner[name] = settings[key]
    return whole


def _is_torn(path: Path) -> bool:
    try:
        if path.suffix == ".safetensors" and path.exists():
            safe_open(path, "np")
    except SafetensorError:
        return True
    return False


def _tiny_identity(folder: Path) -> str:
    """Only its adapters named the run's tiny."""
    run = next((parent for parent in folder.resolve().parents if (parent / "base" / "config.json").exists()), folder)
    names = (read_json(path).get("base_model_name_or_path") for path in sorted(run.glob("*/adapter_config.json")))
    return next(names, None) or "tiny"


def _old_manifest(folder: Path) -> Record:
    """Returns a manifest from before 0.3, with all its settings under `all`, or else nothing."""
    stored = migrate_manifest(read_json(path), folder) if (path := folder / "manifest.json").is_file() else {}
    if not isinstance(stored, dict) or "unrecorded" not in stored:
        return {}
    return stored | {"all": stored["earlier_settings"] | stored["settings"]}


def settings_of(folder: Path) -> Record | None:
    """Returns the `settings.json` that an old run or experiment would have had, or None for any other folder."""
    return _experiment_settings(folder) or _run_settings(folder)


def _experiment_settings(folder: Path) -> Record | None:
    manifests = [m for m in map(_old_manifest, [*sorted(folder.glob("iteration-1/*/")), folder / "iteration-1"]) if m]
    if not (manifests := [*manifests, *filter(None, [_old_manifest(folder)])]):
        return None
    settings = {key: value for manifest in manifests for key, value in manifest["all"].items()}
    base, online = _repeatable(manifests[-1], settings), manifests[-1]["stage"] == "online"
    if "foresight.term" not in settings:
        return {"base": base}
    algorithm = _algorithm(settings)
    method = {key: base.pop(key) for key in (*_PARTS, *_ALGORITHMS_OWN.get(algorithm, ())) if key in base}
    return {"base": base, "algorithm": algorithm, "online": online, "method": method}


def _run_settings(folder: Path) -> Record | None:
    """They are those of its shared stages, and of an experiment that has its algorithm's name."""
    base: Record = {}
    for name in ("episodes", "trainset"):
        base |= _repeatable(manifest, manifest["all"]) if (manifest := _old_manifest(folder / name)) else {}
    for own in sorted(folder.glob("*/"), key=lambda own: not own.name.endswith("-online")):
        stored = None if (own / "settings.json").exists() else _experiment_settings(own)
        if stored and stored.get("algorithm") == own.name.removesuffix("-online"):
            league = stored["base"].get("league.snapshot_share") or stored["base"].get("league.exploiter_share")
            apart = ("league.", "algo.", "iterations", "eval.", *(["play.scripted_share"] if league else []))
            base |= {key: value for key, value in stored["base"].items() if not key.startswith(apart)}
    for name in ("base", "sft"):
        base |= _repeatable(manifest, manifest["all"]) if (manifest := _old_manifest(folder / name)) else {}
    if not base:
        return None
    for path in sorted([*folder.glob("cross-play/*/*/"), *folder.glob("eval/*/")], key=lambda path: path.name == "sft"):
        if (folder / path.name).is_dir():  # and so it is no evaluation with a `--name`
            base |= {k: v for k, v in _old_manifest(path).get("settings", {}).items() if k.startswith("eval.")}
    return {"base": base}


def _repeatable(manifest: Record, settings: Record) -> Record:
    kept = {key: value for key, value in settings.items() if key not in _NOT_REPEATABLE or value == []}
    teacher = kept.get("data.teacher")
    if not teacher or ":" in teacher or teacher == settings.get("model") or "teacher" in manifest["inputs"]:
        kept |= {"data.teacher": "auto"} if kept.pop("data.teacher", None) else {}  # no recipe then had a model teach
    numerics = {key: manifest["runtime"].get(key, False) for key in ("runtime.four_bit", "runtime.cpu_bfloat16")}
    return kept | numerics | {"runtime.precision": manifest["runtime"].get("runtime.precision", "auto")}


def _algorithm(settings: Record) -> str:
    term, baseline = settings["foresight.term"], settings["train.baseline"]
    if "algorithm" in settings:
        return settings["algorithm"]
    if (term, baseline) == ("none", "group") and settings["train.anchor_rate"]:
        return "magnet"
    plain = "ppo" if term == "none" else "fopo"
    return _ALGORITHM_OF_TERM.get(term) or _ALGORITHM_OF_PARTS.get((term, baseline), plain)


def lineage_of(folder: Path) -> Record:
    """Returns the lineage that an old checkpoint would have recorded."""
    folder, manifest = folder.resolve(), _old_manifest(folder)
    own = folder.parent if manifest["stage"] == "update" else folder
    run, settings, reinforced = own.parent, manifest["all"], "foresight.term" in manifest["settings"]
    inputs = _old_manifest(own / "iteration-1").get("inputs", {}) | manifest["inputs"]
    started = inputs.get("reference") or inputs.get("policy") or inputs.get("starting checkpoint", "")
    starts = [one for one in sorted(run.glob("*/")) if one != own and _old_manifest(one) and hash_input(one) == started]
    start = min(starts, key=lambda one: _old_manifest(one)["stage"] != "sft", default=None)
    # RL comes after SFT, and otherwise the time of the manifest is all that tells.
    order = reinforced + (folder / "manifest.json").stat().st_mtime / 1e10
    games = [game for name in run.name.split("+") for game in (_TABLE_GAMES if name == "gamabench" else [name])]
    return {
        "model": run.parent.name, "task": run.name, "games": games * (manifest["stage"] != "base"), "name": own.name,
        "stage": manifest["stage"], "experiment": _arm(own, manifest), "seed": manifest["seed"], "order": order,
        "algorithm": _algorithm(settings) if reinforced else "", "design": design_hash(settings),
        "start": start.name if start else "base", "sft": started if reinforced else "",
    }  # fmt: skip


def design_hash(settings: Record) -> str:
    """Hashes a checkpoint's settings, less the seed and those that some releases record and others do not."""
    kept = {key: value for key, value in settings.items() if key != "seed" and _ADDED.get(key, ...) != value}
    return f"{derive_seed(kept):012x}"


def _arm(folder: Path, manifest: Record) -> str:
    """A study named its checkpoints and their evaluations ARM-SEED."""
    in_study = any(re.fullmatch(r"seed-\d+", p.name) and p.parent.parent.name == "studies" for p in folder.parents)
    return folder.name.removesuffix(f"-{manifest['seed']}") if in_study else folder.name


def evaluated_by(folder: Path) -> list[Record]:
    """Returns the checkpoints that an old evaluation would have recorded."""
    folder, manifest = folder.resolve(), _old_manifest(folder)
    inputs = manifest["inputs"]
    if manifest["stage"] == "cross-play":
        names = dict.fromkeys(folder.parts[-2:])
        return [_evaluated(folder, folder.parents[2], name, inputs.get(name, "")) for name in names]
    found = _evaluated(folder, folder.parents[1], folder.name, inputs.get("policy") or inputs.get("target", ""))
    arm = _arm(folder, manifest)
    return [found | {"experiment": arm, "seed": manifest["seed"]} if arm != folder.name else found]


def _evaluated(evaluation: Path, run: Path, name: str, weights: str) -> Record:
    """Finds the checkpoint with these weights, or that had them after an iteration, or else that has this name."""
    manifest, model = _old_manifest(evaluation), run.parent
    base = manifest["inputs"].get("base model") or manifest["settings"].get("model", "")
    known = [one for one in sorted(model.glob("*/*/")) if (one / "manifest.json").exists()]
    known = [one for one in known if _old_manifest(one).get("stage") in ("sft", "train", "online", "base")]
    named = [one for one in known if one == run / name or name == f"{one.parent.name}-{one.name}"]
    candidates = [*named, *sorted(known, key=lambda one: one.parent != run)]
    same = [one for one in candidates if hash_input(one) == (weights or base)]
    same = same or [one for one in candidates if weights in map(hash_input, one.glob("iteration-*"))]
    found = next(iter(same or named * bool(weights)), None)
    if found is None:
        name = name if weights else "base"
        return {"model": model.name, "name": name, "experiment": name, "weights": weights, "base": base}
    folder = os.path.relpath(found, evaluation) if weights else None
    return lineage_of(found) | {"folder": folder, "weights": weights, "base": base}


def check_study(written: Record, place: str) -> None:
    """Refuses the key `release`, without which the study would silently run with other settings."""
    if "release" in written:
        raise UserError(
            f"{place}: the key `release` is gone, as a run now keeps its own settings. Remove it: the seeds that have "
            "begun go on as they were. For new seeds, state the old values under `settings`; see CHANGELOG.md."
        )


def migrate_study_seeds(stored: Record, only: Record) -> Record:
    """Before 0.3 a study had `only` one model and task, and its `seeds.json` did not list the cells."""
    return {"cells": [only | {"arm": arm, "seed": seed} for arm in stored["arms"] for seed in stored["seeds"]]} | stored


def migrate_study_results(rows: list[Record]) -> list[Record]:
    """Before 0.3 a study's rows named neither their model and task nor the arm that a difference is from."""
    added = {"model": "", "task": "its task", "evaluation": "its task", "state": "done", "best": False, "goal": ""}
    return [added | {"less": row["metric"].partition("_minus_")[2]} | row for row in rows]


def migrate_training_state(path: Path, model: Any) -> None:
    """Rewrites the saved state of a cut-off stage in today's layout."""
    import torch

    marks = sorted(path.parent.glob("checkpoint-*/whole"), key=lambda mark: int(mark.parent.name.split("-")[1]))
    if not marks and not path.exists():
        return
    stored = torch.load(path, "cpu", weights_only=True, mmap=True) if path.exists() else None
    state = _trl_state(marks[-1].parent, model) if stored is None else _loop_state(stored)
    if state is not stored:
        with atomic(path) as scratch:
            torch.save(state, scratch)
    for mark in marks:
        shutil.rmtree(mark.parent)


def _trl_state(checkpoint: Path, model: Any) -> Record:
    """Before 0.3, SFT on one process ran on TRL's SFTTrainer, whose Adam lists the weights that can decay first."""
    import torch
    from safetensors.torch import load_file
    from transformers import Trainer

    stored = {name: tensor for file in checkpoint.glob("*.safetensors") for name, tensor in load_file(file).items()}
    names = [name for name, weight in model.named_parameters() if weight.requires_grad]
    if missing := [name for name in names if name.replace(".default", "") not in stored]:
        raise UserError(f"{checkpoint} has no {missing[0]}, so it cannot be resumed. Begin again with --redo.")
    decaying = set(Trainer.get_decay_parameter_names(None, model))
    theirs = sorted(names, key=lambda name: name not in decaying)
    adam = torch.load(checkpoint / "optimizer.pt", "cpu", weights_only=True)["state"]
    return {
        "weights": {name: stored[name.replace(".default", "")] for name in names},
        "adam": {names.index(theirs[number]): moments for number, moments in adam.items()},
        "step": int(checkpoint.name.split("-")[1]),
    }


def _loop_state(state: Record) -> Record:
    if "learner" in state:  # release 0.1's online loop
        learner, progress = state["learner"], state["progress"]
        source = progress | {"baseline": learner["baseline"], "league": state["league"]}
        state = {"trainer": learner["optimizer"] | {"parts": []}, "source": source, "step": progress["steps"]}
    elif "foresight" in state:  # and its offline loop
        state = {"trainer": state | {"parts": []}, "source": state, "step": state["step"]}
    source = state.get("source", {})
    added = {"level": 0, "frozen": {}} if "league" in source else {"beliefs": []}
    if not source or (added.keys() <= source.keys() and "stopped" in state):
        return state
    return {"stopped": False} | state | {"source": added | source}
