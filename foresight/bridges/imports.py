"""Read users' games and training rows, in SPAG's formats or ours, as episodes."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AliasChoices,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    StringConstraints,
    ValidationError,
    model_validator,
)

from foresight.bridges import chatarena
from foresight.episode import Episode, Instance, Payoff, Seat, Turn
from foresight.errors import UserError, describe
from foresight.games import Task
from foresight.games.base import Game
from foresight.io import parse, read_records
from foresight.io.files import Record
from foresight.rollout.replay import replay
from foresight.seeds import derive_seed

ROW = "row"  # stands for the game of an episode that was made from a training row
INSTRUCTION = "instruction"  # the outcome of such a row if it is to be imitated rather than rewarded
ONGOING = "ongoing"

_Name = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True)]


class _Message(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    role: _Name
    content: str

    _tidied = model_validator(mode="before")(lambda message: _tidy(message))


class _SavedGame(BaseModel):
    history: list[_Message]


class _Conversation(BaseModel):
    messages: list[_Message]


class _SpagRow(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True)

    query: str = Field(validation_alias=AliasChoices("query", "prompt"), min_length=1)
    target: str = Field(validation_alias=AliasChoices("target", "answer"))  # the utterance, not the secret word
    reward: float | None = None
    weight: NonNegativeFloat = 1.0
    role: _Name = "player"
    type: _Name = ""


def read_episodes(paths: Sequence[Path], task: Task) -> Iterator[tuple[str, Episode]]:
    """Each episode after its place. Ids are made anew, since two files may use the same ones."""
    for file, path in enumerate(paths):
        if chatarena.is_history(path):
            yield str(path), _imitation(f"file-{file}", chatarena.read_history(path))
            continue
        for item, (place, record) in enumerate(read_user_records(path)):
            yield place, _episode(record, task, f"file-{file}-{item}", place)


def read_user_records(path: Path) -> Iterator[tuple[str, Record]]:
    return ((place, _tidy(record)) for place, record in read_records(path))


def _tidy(record: Any) -> Any:
    """Keys in lower case, and without the nulls that tables are filled with."""
    if not isinstance(record, dict):
        return record
    return {key.strip().casefold(): value for key, value in record.items() if value is not None}


def _episode(record: Record, task: Task, name: str, place: str) -> Episode:
    if "turns" in record:
        episode = parse(Episode, record, place)
        if episode.instance.game not in (ROW, *task.settings):
            raise UserError(f"{place}: this is a game of {episode.instance.game}, and the task is {task.name}.")
        return episode.model_copy(update={"id": name})
    if "history" in record:
        return judge_game(record, task, name, place)
    if "messages" in record:
        return _from_conversation(parse(_Conversation, record, place), name, place)
    if record.keys() & {"query", "prompt"}:
        return _from_row(parse(_SpagRow, record, place), name)
    raise UserError(
        f"{place}: expected a game (`history`), an episode (`turns`), a conversation (`messages`) "
        "or a row (`query` or `prompt`, with `target` or `answer`)."
    )


def judge_game(record: Record, task: Task, name: str, place: str) -> Episode:
    """Replays a saved game or episode under our rules, whatever another judge made of it."""
    if "turns" in record:
        saved = _episode(record, task, name, place)
        try:
            history = [(turn.role, turn.text) for turn in saved.turns]
            return _replayed(task.start(saved.instance, saved.seed), saved.instance, saved.seed, history, name)
        except (KeyError, TypeError, ValueError) as error:
            raise UserError(f"{place}: not a game of {task.name}: {error}.") from error
    history = [(message.role, message.content) for message in parse(_SavedGame, record, place).history]
    faults, seed = [], derive_seed(name)
    for kind in task.games:
        try:
            instance, settings = kind.from_record(record, task.settings[kind.name])
            return _replayed(kind(instance.data, settings, seed), instance, seed, history, name)
        except ValueError as error:
            faults.append(f"{kind.name}: {describe(error) if isinstance(error, ValidationError) else error}")
    raise UserError(f"{place}: not a game of {'; nor of '.join(faults)}.")


def _replayed(game: Game[Any], instance: Instance, seed: int, history: Sequence[tuple[str, str]], name: str) -> Episode:
    turns = replay(game, history)
    return Episode(
        id=name,
        instance=instance,
        seed=seed,
        seats=[Seat(role=role, player="imported", learner=True) for role in game.players],
        turns=turns,
        payoffs=game.payoffs,
        outcome=game.outcome or ONGOING,
        table_score=game.table_score,
    )


def _from_row(row: _SpagRow, name: str) -> Episode:
    episode = _monologue(name, row.role, [(row.query, row.target)])
    episode.weight = row.weight
    if row.reward is not None and row.type != "sft":
        episode.payoffs, episode.outcome = [Payoff(role=row.role, round=1, reward=row.reward)], "rewarded"
    return episode


def _from_conversation(conversation: _Conversation, name: str, place: str) -> Episode:
    """Whatever comes between two replies, system messages included, becomes one user message."""
    exchanges, heard = [], []
    for message in conversation.messages:
        if message.role != "assistant":
            heard.append(message.content)
        else:
            exchanges.append(("\n\n".join(heard), message.content))
            heard = []
    if not exchanges:
        raise UserError(f"{place}: `messages` has no assistant message to learn from.")
    return _monologue(name, "player", exchanges)


def _monologue(name: str, role: str, exchanges: Sequence[tuple[str, str]]) -> Episode:
    turns = [Turn(role=role, round=n, observation=seen, text=said) for n, (seen, said) in enumerate(exchanges, 1)]
    return _imitation(name, turns)


def _imitation(name: str, turns: list[Turn]) -> Episode:
    return Episode(
        id=name,
        instance=Instance(game=ROW, key=f"{derive_seed(turns[0].observation):x}", data={}),
        seed=0,
        seats=[Seat(role=role, player="imported", learner=True) for role in dict.fromkeys(turn.role for turn in turns)],
        turns=turns,
        payoffs=[],
        outcome=INSTRUCTION,
    )
