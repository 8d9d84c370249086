"""The card of an upload: what it is, how it was made, and how it did."""

import shlex
from collections.abc import Sequence
from pathlib import Path

import yaml

from foresight.config.schema import NUMERICS
from foresight.evaluation.intervals import cell, table
from foresight.evaluation.report import evaluations_of
from foresight.games.finder import ARENA_SUFFIXES
from foresight.io import Record, read_json, role_folders
from foresight.records.lineage import lineage_of
from foresight.records.manifest import RESULTS, Manifest
from foresight.stages.common.run import Run

SETTINGS_FILE = "settings.yaml"
_HEADLINES = ("success", "induced", "win", "score", "reward", "invalid")
_NOT_SETTINGS = ("model", "iterations", "algorithm", "level")


def settings_text(manifest: Manifest) -> str:
    """Writes all that the stage and those before it read, as a file for --config."""
    settings = {k: _without_folders(value) for k, value in manifest.all_settings.items() if k not in _NOT_SETTINGS}
    settings |= {key: manifest.runtime[key] for key in NUMERICS if key in manifest.runtime}
    return yaml.safe_dump(settings | {"data.teacher": settings.get("data.teacher") or "auto"})


def _without_folders(value: object) -> object:
    if isinstance(value, list):
        return [*map(_without_folders, value)]
    role, equals, text = value.rpartition("=") if isinstance(value, str) else ("", "", "")
    return f"{role}{equals}{Path(text).name}" if text.startswith(("/", "~", ".")) else value


def _command(manifest: Manifest, task: str, algorithm: str) -> str:
    settings, stage = manifest.settings, manifest.stage
    words = ["train" if stage == "online" else stage, *([] if stage == "data" else [settings["model"]]), task]
    if stage in ("train", "online"):
        words += ["--algo", f"FILE.py:{settings['algorithm']}" if "algorithm" in settings else algorithm]
        words += ["--online"] if stage == "online" else ["--iterations", str(settings["iterations"])]
    return shlex.join(["foresight", *words, "--config", SETTINGS_FILE])


def model_card(run: Run, folder: Path, manifest: Manifest, repo: str, adapter: bool) -> str:
    """Writes the card of a checkpoint."""
    base, on_hub = run.base.identity, "/" in run.base.identity
    head: Record = {"library_name": "peft" if adapter else "transformers", "pipeline_tag": "text-generation"}
    head |= {"base_model": base} if on_hub else {}
    loader = ("peft", "AutoPeftModelForCausalLM") if adapter else ("transformers", "AutoModelForCausalLM")
    parts = [f', subfolder="{own.name}"' for own in role_folders(folder).values()]  # one for each role
    calls = "".join(f'model = {loader[1]}.from_pretrained("{repo}"{part})\n' for part in parts or [""])
    use = f"```python\nfrom {loader[0]} import {loader[1]}\n\n{calls}```"
    if adapter and not on_hub:
        use = f"Its base model, `{base}`, is not on the Hub. Load that first, then use `PeftModel.from_pretrained`."
    what = f"A LoRA adapter for `{base}`" if adapter else f"`{base}` with its trained weights"
    what += ", once for each role" * bool(parts)
    about = f"{what}, from Foresight's `{folder.name}` stage on {run.task.name}. The base model's licence applies."
    typed = run.choices.task.split("+") if isinstance(run.choices.task, str) else []
    has_file = any(part.casefold().endswith(ARENA_SUFFIXES) or ".py:" in part for part in typed)
    task = "+".join(Path(part).name for part in typed) if has_file else run.task.name
    recipe = _recipe(manifest, task, getattr(lineage_of(folder), "algorithm", ""))
    return _card(head, repo, [about, use, "## Results", _results(folder), *recipe])


def dataset_card(manifest: Manifest, task: str, repo: str) -> str:
    """Writes the card of a stage's data."""
    head = {"configs": [{"config_name": Path(name).stem, "data_files": name} for name in manifest.outputs]}
    author = manifest.settings["data.teacher" if manifest.stage == "data" else "model"]
    about = f"Foresight's `{manifest.stage}` stage on {task}, as JSON Lines."
    about += f" The dialogue is written by a model or script (`{author}`), apart from any imported files or seats."
    return _card(head, repo, [about, *_recipe(manifest, task)])


def _card(head: Record, repo: str, parts: Sequence[str]) -> str:
    front = yaml.safe_dump(head | {"tags": ["foresight", "self-play"]})
    return "\n\n".join([f"---\n{front}---", f"# {repo.rpartition('/')[2]}", *parts]) + "\n"


def _recipe(manifest: Manifest, task: str, algorithm: str = "") -> list[str]:
    versions = ", ".join(f"{name} {version}" for name, version in manifest.versions.items())
    return [
        "## How it was made",
        f"```bash\n{_command(manifest, task, algorithm)}\n```",
        f"With {versions}. Files of the author's own, and a checkpoint given with `--from`, are not included.",
        f"<details><summary>{SETTINGS_FILE}</summary>\n\n```yaml\n{settings_text(manifest)}```\n\n</details>",
    ]


def _results(checkpoint: Path) -> str:
    """Every finished evaluation of this checkpoint's present weights, on any task."""
    lines = []
    for evaluation in evaluations_of(checkpoint):
        split = evaluation.manifest.settings.get("eval.split", "")
        results = (r for r in read_json(evaluation.folder / RESULTS) if r["metric"] in _HEADLINES)
        lines += [[r["game"], split, r["matchup"], r["metric"], cell(r), r["count"]] for r in results]
    if not lines:
        return "It has not been evaluated."
    headers = ["game", "split", "matchup", "metric", "mean [95% interval]", "count"]
    return table([headers, *([_without_folders(text) for text in line] for line in lines)], "github")
