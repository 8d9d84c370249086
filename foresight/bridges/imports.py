"""Read users' datasets as episodes: training rows, games saved elsewhere, our own episodes and ChatArena histories."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, NonNegativeFloat, StringConstraints, ValidationError

from foresight.bridges import chatarena, rows
from foresight.bridges.messages import LeftOut, as_flag, is_blank, read_message, spoken
from foresight.episode import REWARDED, Episode, Instance, Payoff, Seat, Turn
from foresight.errors import UserError, describe
from foresight.games import Game, Task
from foresight.io import SHEETS, Record, dataset_files, fold_keys, parse, parse_json
from foresight.io.notices import Tally, listed
from foresight.io.sources import read_dataset_file
from foresight.rollout.replay import episode_of, replay
from foresight.seeds import derive_seed

ROW = "row"  # stands for the game of an episode that was made from a training row
INSTRUCTION = "instruction"  # the outcome of such a row if it is to be imitated rather than rewarded

_LABELS = ("label", "kto_tag")  # false marks a bad example, in TRL and in LLaMA-Factory
_GAME_FIELDS = ("history", "max_turns")  # besides those that make its instance
_NESTED = {*rows.CONVERSATION_FIELDS, "history", "referent_set", "instance", "seats", "turns", "payoffs"}
_TEXTS = (rows.PROMPT_FIELDS | rows.REPLY_FIELDS) - _NESTED
_COLUMNS = {*_NESTED, *_TEXTS, *chatarena.COLUMNS}  # by which a spreadsheet's header is known
_MESSAGES_AS_TEXT = re.compile(r"""\s*\[\s*\{\s*["'](role|content|from|value)["']\s*:""", re.IGNORECASE)

_Name = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True)]


class _SavedGame(BaseModel):
    history: list[Any]


class _RowFacts(BaseModel):
    """What a row of any format may say besides its conversation."""

    model_config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True)

    reward: float | None = None
    weight: NonNegativeFloat = 1.0
    role: _Name = "player"
    type: _Name = ""


def read_episodes(paths: Sequence[Path], task: Task) -> Iterator[tuple[str, Episode]]:
    """Yield the episodes of files, folders and Hub datasets, each after its place.

    Ids are made anew, since two files may use the same ones. What is left out or ignored is reported at the end
    of each dataset, and not again when it is read again.
    """
    numbers = itertools.count()
    for path in paths:
        tally = Tally(path)
        for file in dataset_files(path):
            yield from _episodes_of_file(file, task, f"file-{next(numbers)}", tally)
        tally.report()


def read_user_records(path: Path) -> Iterator[tuple[str, Record]]:
    """Yield the records of a file, a folder or a Hub dataset, with their keys in lower case and without nulls."""
    return (record for file in dataset_files(path) for record in _records(file))


def _records(file: Path) -> Iterator[tuple[str, Record]]:
    sheet = file.suffix.casefold() in SHEETS
    for place, record in read_dataset_file(file, _COLUMNS):
        for name, value in list(record.items()):
            if not isinstance(value, str):
                continue
            if is_blank(value) and name not in _TEXTS and (sheet or name in _NESTED):
                del record[name]  # an empty cell is a table's null
            elif _holds_json(name, value, sheet):
                record[name] = parse_json(value, f"{place}, `{name}`")
        yield place, record


def _holds_json(name: str, text: str, sheet: bool) -> bool:
    """A table holds a list as JSON text. In a spreadsheet, so may a prompt or a completion."""
    if name in _NESTED:
        return text.lstrip().startswith(("[", "{"))
    return sheet and name in _TEXTS and bool(_MESSAGES_AS_TEXT.match(text))


def _episodes_of_file(file: Path, task: Task, name: str, tally: Tally) -> Iterator[tuple[str, Episode]]:
    for item, (place, record) in enumerate(_records(file)):
        tally.rows += 1
        if item == 0 and "agent_name" in record and not rows.row_fields(record):
            yield str(file), imitation(name, chatarena.read_history(file))
            return
        ignored: set[str] = set()
        try:
            episode = _episode(record, task, f"{name}-{item}", place, ignored)
        except LeftOut as reason:
            tally.leave_out(str(reason), place)
            continue
        if episode.payoffs and any(turn.context_only for turn in episode.turns):
            raise UserError(
                f"{place}: it has both a reward and a reply that is context only, which is for imitation alone. "
                'Remove one of them, or mark a row with "type": "sft".'
            )
        tally.ignored.update(sorted(ignored))
        yield place, episode


def _episode(record: Record, task: Task, name: str, place: str, ignored: set[str]) -> Episode:
    """Fields are removed from `record` as they are used, so that what remains is what was ignored."""
    for label in _LABELS:
        if not is_blank(value := record.pop(label, None)) and not as_flag(value, f"{place}: `{label}`"):
            raise LeftOut(f"`{label}` is false")
    if not is_blank(value := record.pop("held_out", None)) and as_flag(value, f"{place}: `held_out`"):
        raise LeftOut("it is from a held-out game")
    is_row = not {"instance", "turns"} <= record.keys() and bool(rows.row_fields(record))
    if "turns" in record and not is_row:
        return read_our_episode(record, task, name, place)
    # Alpaca has a `history` too, of pairs.
    if "history" in record and not (is_row and _is_list_of_lists(record["history"])):
        episode = _saved_game(record, task, name, place, ignored)
        record = {key: value for key, value in record.items() if key not in (*_GAME_FIELDS, *episode.instance.data)}
    elif is_row:
        episode = _training_row(record, name, place, ignored)
    else:
        raise UserError(f"{place}: {_why_unknown(record)}")
    ignored.update(f"`{key}`" for key, value in record.items() if not is_blank(value))
    return episode


def _is_list_of_lists(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, list) for item in value)


def _why_unknown(record: Record) -> str:
    if {"chosen", "rejected"} <= record.keys():
        return "preference pairs (`chosen`, `rejected`) are not read. To imitate `chosen`, rename it `completion`."
    found = f"this row has {listed(f'`{key}`' for key in record) or 'no fields'}"
    if record.keys() & rows.PROMPT_FIELDS:
        return f"{found}, and no reply. Expected `completion`, `output`, `response`, `answer` or `target`."
    forms = (f"{form.name} (`{'`, `'.join((*form.prompt[:1], form.reply[0]))}`)" for form in rows.ROW_FORMATS)
    return f"{found}. Expected a game (`history`), an episode (`turns`) or a training row: {', '.join(forms)}."


def _training_row(record: Record, name: str, place: str, ignored: set[str]) -> Episode:
    given = {key: value for key in _RowFacts.model_fields if not is_blank(value := record.pop(key, None))}
    facts = parse(_RowFacts, given, place)
    # Our own export gives every row a reward, even one that never had any.
    rewarded = facts.type != "sft" and record.get("outcome") != INSTRUCTION
    if facts.type not in ("", "sft"):
        ignored.add("`type`")
    episode = imitation(name, rows.take_turns(record, facts.role, place, ignored))
    episode.weight = facts.weight
    if isinstance(record.get("game"), str) and isinstance(record.get("instance"), str):  # as `export` writes them
        episode.instance.data = {"game": record.pop("game"), "key": record.pop("instance")}
    if not facts.weight:
        raise LeftOut("`weight` is 0")
    if rewarded and facts.reward is not None:
        episode.payoffs = [Payoff(role=facts.role, round=len(episode.turns), reward=facts.reward)]
        episode.outcome = REWARDED
    # Saying nothing is a move that may be punished, but never one to teach.
    if episode.reward(facts.role) >= 0 and any(is_blank(t.text) and not t.context_only for t in episode.turns):
        raise LeftOut("a reply is empty")
    return episode


def _seats(roles: Iterable[str]) -> list[Seat]:
    return [Seat(role=role, player="imported", learner=True) for role in roles]


def imitation(name: str, turns: list[Turn]) -> Episode:
    """Returns an episode that has only these turns to imitate."""
    instance = Instance(game=ROW, key=f"{derive_seed(turns[0].observation):x}", data={})
    seats = _seats(dict.fromkeys(turn.role for turn in turns))
    return Episode(id=name, instance=instance, seed=0, seats=seats, turns=turns, payoffs=[], outcome=INSTRUCTION)


def read_our_episode(record: Record, task: Task, name: str, place: str) -> Episode:
    """Check that a record is a whole episode of the task, and return it under the id `name`."""
    try:
        episode = parse(Episode, record, place)
    except UserError:  # Folding every key would double the time of reading the files that we wrote ourselves.
        episode = parse(Episode, _fold_nested_keys(record, place), place)
    if episode.instance.game not in (ROW, *task.settings):
        raise UserError(f"{place}: this is a game of {episode.instance.game}, and the task is {task.name}.")
    if not episode.turns:
        raise UserError(f"{place}: this episode has no turns. Remove it.")
    roles = [seat.role for seat in episode.seats]
    by_folded = {role.casefold(): role for role in roles}
    items: list[Turn | Payoff] = [*episode.turns, *episode.payoffs]
    for item in items:
        if item.role not in roles:
            if item.role.strip().casefold() not in by_folded:
                raise UserError(f"{place}: the role {item.role!r} has no seat. The seats are {listed(roles)}.")
            item.role = by_folded[item.role.strip().casefold()]
    return episode.model_copy(update={"id": name})


def _fold_nested_keys(value: Any, place: str) -> Any:
    """An instance's `data` is its game's own, and stays as it is."""
    if isinstance(value, dict):
        return {k: v if k == "data" else _fold_nested_keys(v, place) for k, v in fold_keys(value, place).items()}
    if isinstance(value, list) and value and isinstance(value[0], dict):  # not the long lists of ids
        return [_fold_nested_keys(item, place) for item in value]
    return value


def judge_game(record: Record, task: Task, name: str, place: str) -> Episode:
    """Replay a game that was saved elsewhere under our rules, whatever another judge made of it."""
    try:
        return _saved_game(record, task, name, place, set())
    except LeftOut as reason:
        raise UserError(f"{place}: {reason}.") from reason


def judge_episode(saved: Episode, task: Task, place: str) -> Episode:
    """Replay one of our own episodes under the task's settings."""
    try:
        history = [(turn.role, turn.text) for turn in saved.turns]
        return _replayed(task.start(saved.instance, saved.seed), saved.instance, saved.seed, history, saved.id)
    except (KeyError, TypeError, ValueError) as error:
        raise UserError(f"{place}: not a game of {task.name}: {error}.") from error


def _saved_game(record: Record, task: Task, name: str, place: str, ignored: set[str]) -> Episode:
    given = parse(_SavedGame, record, place).history
    messages = [read_message(one, f"{place}, `history`, message {n}", ignored) for n, one in enumerate(given, 1)]
    history = [(message.role, spoken(message.text, ignored)) for message in messages]
    faults, seed = [], derive_seed(name)
    for kind in task.games:
        try:
            instance, settings = kind.from_record(record, task.settings[kind.name])
            episode = _replayed(kind(instance.data, settings, seed), instance, seed, history, name)
        except ValueError as error:
            faults.append(f"{kind.name}: {describe(error) if isinstance(error, ValidationError) else error}")
            continue
        for turn, message in zip(episode.turns, messages, strict=False):
            turn.context_only = message.context_only
        if len(messages) > len(episode.turns):
            ignored.add("messages after the game's end")
        return episode
    raise UserError(f"{place}: not a game of {'; nor of '.join(faults)}.")


def _replayed(game: Game[Any], instance: Instance, seed: int, history: Sequence[tuple[str, str]], name: str) -> Episode:
    return episode_of(game, name, instance, seed, _seats(game.players), replay(game, history))
