"""Reasoning benchmarks, as EleutherAI's lm-evaluation-harness runs and scores them."""

import math
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import asdict, replace
from functools import partial
from numbers import Real
from pathlib import Path
from statistics import NormalDist, fmean
from typing import Any

from foresight.config.schema import Config
from foresight.config.settings import HarnessSettings
from foresight.errors import UserError, suggest
from foresight.evaluation.intervals import Estimate
from foresight.evaluation.scores import Score
from foresight.io import Record
from foresight.models.reasoning import Marks
from foresight.runtime import require

LM_EVAL = "lm-eval:"
SPAG = ("bbh", "arc_easy", "arc_challenge", "winogrande", "piqa", "mmlu")  # mutual and logiqa2 no longer load
_THINKING_TOKENS = 4096
_MATCHUP = "lm-eval"
_Z = NormalDist().inv_cdf(0.975)


def task_names(spec: str) -> list[str]:
    """Reads `lm-eval:a,b`, in which `spag` stands for the benchmarks that SPAG is judged by."""
    written = [name.strip() for name in spec.strip()[len(LM_EVAL) :].split(",") if name.strip()]
    if not written:
        raise UserError(f"Name the harness's tasks, as in {LM_EVAL}arc_easy,piqa or {LM_EVAL}spag.")
    return sorted({task for name in written for task in (SPAG if name.casefold() == "spag" else [name])})


def find_tasks(names: Sequence[str], settings: HarnessSettings) -> Any:
    """Returns the harness's task manager, once it is known to have these tasks. The user's own folder comes first."""
    kind, folder = require("lm_eval.tasks", "lm-eval").TaskManager, settings.tasks_folder
    manager = kind(include_path=folder, include_defaults=False)  # indexing the harness's own takes many seconds
    if not set(names) <= set(manager.all_tasks):
        manager = kind(include_path=folder)
    for name in (name for name in names if name not in manager.all_tasks):
        close = [task for task in manager.all_tasks if task[:3] == name[:3].casefold()][:40]
        raise UserError(f"lm-eval has no task {name!r}. {suggest(name, close or SPAG)}")
    return manager


def run_harness(model: Any, tokenizer: Any, manager: Any, names: Sequence[str], config: Config, cache: Path) -> Record:
    """Returns all that the harness reports. Answers are kept in `cache`, so that a stopped run goes on."""
    import lm_eval
    from lm_eval.api.model import CachingLM
    from lm_eval.models.huggingface import HFLM

    settings, thinking = config.harness, config.chat.thinking
    marks = Marks.known([str(tokenizer.chat_template)])
    reasoning = {"think_end_token": "never written"} if thinking else {}  # it insists on one, and we read the marks
    wrapped = HFLM(model, tokenizer=tokenizer, batch_size=settings.batch_size, enable_thinking=thinking, **reasoning)
    cached = CachingLM(copy(wrapped), f"{cache}_rank0.db")
    room = min(_THINKING_TOKENS, wrapped.max_length // 2) if thinking else 0
    # A template may open a block of reasoning whatever it is told. Choices are never scored inside one.
    wrapped.loglikelihood = lambda requests: cached.loglikelihood([_outside_reasoning(r, marks) for r in requests])
    wrapped.loglikelihood_rolling = cached.loglikelihood_rolling
    wrapped.generate_until = partial(written_answers, cached.generate_until, marks, room)
    try:
        return lm_eval.simple_evaluate(
            wrapped,
            tasks=list(names),
            task_manager=manager,
            num_fewshot=settings.shots,
            limit=settings.limit,
            apply_chat_template=settings.chat_template and bool(tokenizer.chat_template),
        )
    except (ConnectionError, FileNotFoundError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and "Dataset scripts" not in str(error):
            raise
        raise UserError(f"lm-eval cannot get a task's dataset: {error}") from error


def _outside_reasoning(request: Any, marks: Marks) -> Any:
    prompt, rest = request.args
    close = marks.close_for(prompt)
    return replace(request, arguments=(f"{prompt}\n{close}\n\n", rest)) if close else request


def written_answers(write: Callable[[list[Any]], list[str]], marks: Marks, room: int, requests: list[Any]) -> list[str]:
    """Returns the answers without reasoning, for which the model gets `room` tokens. A task's stops end only speech."""
    from lm_eval.models.utils import normalize_gen_kwargs, postprocess_generated_text

    if not room:
        texts = write([_outside_reasoning(request, marks) for request in requests])
        return [marks.speech(text) if marks.occur_in(text) else text for text in texts]
    asked = [(request.args[0], normalize_gen_kwargs(request.args[1])) for request in requests]
    roomy = [(prompt, its | {"until": [], "max_gen_toks": its["max_gen_toks"] + room}) for prompt, its in asked]
    texts = write([replace(request, arguments=one) for request, one in zip(requests, roomy, strict=True)])
    return [
        postprocess_generated_text(
            marks.speech(text, marks.closed_by(marks.close_for(prompt) or "")), its["until"], None
        )
        for (prompt, its), text in zip(asked, texts, strict=True)
    ]


def figures_of(report: Record, names: Sequence[str]) -> tuple[list[Record], list[Score]]:
    """Returns the harness's own figures for these tasks, and each question's score where a figure is their mean."""
    results, scores = [], []
    for task in (task for name in names for task in _reported(report, name)):
        figures = report["results"][task]
        for key in (key for key in figures if "," in key and "_stderr," not in key):
            metric, _, chain = key.partition(",")
            label, mean = metric if chain == "none" else f"{metric} ({chain})", float(figures[key])
            samples = ((leaf, sample) for leaf in _leaves(report, task) for sample in report["samples"][leaf])
            asked = [(leaf, sample) for leaf, sample in samples if sample["filter"] == chain]
            error = figures.get(f"{metric}_stderr,{chain}")
            low, high = (mean - _Z * error, mean + _Z * error) if isinstance(error, float) else (None, None)
            about = {"game": task, "matchup": _MATCHUP, "metric": label}
            results.append(about | asdict(Estimate(mean, low, high, len(asked), len(asked))))
            values = {f"{leaf}/{one['doc_id']}/{one['doc_hash'][:8]}": one.get(metric) for leaf, one in asked}
            if all(isinstance(v, Real) for v in values.values()) and math.isclose(fmean(values.values()), mean):
                scores += [Score(task, _MATCHUP, label, item, "", float(value)) for item, value in values.items()]
    return results, scores


def _reported(report: Record, name: str) -> list[str]:
    """A tag, or a group without figures of its own, stands for its members."""
    from more_itertools import always_iterable  # which lm-eval brings

    if any("," in key for key in report["results"].get(name, {})):
        return [name]
    tagged = [task for task, config in report["configs"].items() if name in always_iterable(config.get("tag"))]
    return [task for member in report["group_subtasks"].get(name) or tagged for task in _reported(report, member)]


def _leaves(report: Record, name: str) -> Iterator[str]:
    if name in report["samples"]:
        yield name
    for member in report["group_subtasks"].get(name, ()):
        yield from _leaves(report, member)
