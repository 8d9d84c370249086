"""Write episodes in other tools' formats."""

import json
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from foresight.bridges import chatarena, turn_rows
from foresight.bridges.selection import TURN_LIMIT, Filters, Selection, stated_settings
from foresight.episode import DROPPED, Episode, Turn
from foresight.errors import UserError
from foresight.games.taboo.game import Taboo, TabooSettings
from foresight.io import Record, atomic, chunks, csv_text, slug, write_text
from foresight.rollout.players.base import conversation

_TURN_ROWS = {"prompt-completion": turn_rows.prompt_completion, "dpo": turn_rows.dpo, "kto": turn_rows.kto}
FORMATS = ("chatarena-json", "chatarena-csv", "spag", "chat", "parquet", *_TURN_ROWS)


def export(source: Path, target: Path, form: str, filters: Filters | None = None) -> Path:
    """Write the episodes of a file or a stage's folder to `target`, in one of `FORMATS`, and return `target`."""
    if target.exists():
        raise UserError(f"{target} exists. Choose another name, or remove it.")
    selection = Selection(source, filters or Filters())
    try:
        if form.startswith("chatarena-"):
            _write_histories(selection.episodes(), target, form.removeprefix("chatarena-"))
        elif form == "spag":
            _write_array((_spag_game(episode, selection.settings) for episode in selection.episodes()), target)
        elif form == "parquet":
            _write_parquet(selection, target)
        else:
            with atomic(target) as scratch, scratch.open("w", encoding="utf-8") as file:
                file.writelines(json.dumps(row) + "\n" for row in _TURN_ROWS.get(form, _chats)(selection))
    except OSError as error:
        raise UserError(f"Cannot write {target}: {error.strerror}.") from error
    return target


def _write_array(records: Iterable[Record], path: Path) -> None:
    with atomic(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.writelines((",\n" if n else "[\n") + json.dumps(record) for n, record in enumerate(records))
        file.write("\n]\n")


def _write_histories(episodes: Iterable[Episode], folder: Path, suffix: str) -> None:
    """A history is one game, so each gets a file."""
    scratch = folder.with_name(f".{folder.name}.partial")
    if scratch.exists():
        shutil.rmtree(scratch)
    for number, episode in enumerate(episodes):
        rows, path = chatarena.to_history(episode), scratch / f"{number:06d}-{slug(episode.id)[:80]}.{suffix}"
        write_text(path, csv_text(chatarena.COLUMNS, rows) if suffix == "csv" else json.dumps(rows, indent=2))
    scratch.rename(folder)


def _spag_game(episode: Episode, settings: Record) -> Record:
    if episode.instance.game != Taboo.name:
        raise UserError(f"SPAG's format is for {Taboo.name}, not for {episode.instance.game}. Use `chat`.")
    max_turns = (settings | stated_settings(episode)).get(TURN_LIMIT, TabooSettings().max_turns)
    history = [{"role": turn.role, "content": turn.text} for turn in episode.turns]
    return {"target_word": episode.instance.data["target_word"], "max_turns": max_turns, "history": history}


def _chats(selection: Selection) -> Iterator[Record]:
    """Yield one row for each seat that spoke, as that seat saw the game."""
    spoken = False
    for episode in selection.episodes():
        facts = turn_rows.facts_of(episode)
        for seat in selection.seats(episode):
            if messages := _messages(episode.turns_of(seat.role)):
                own = {"role": seat.role, "player": seat.player, "reward": float(episode.reward(seat.role))}
                earned = zip(episode.turns_of(seat.role), selection.returns(episode, seat.role), strict=True)
                returns = [value for turn, value in earned if turn.kept != DROPPED]
                weight = {} if episode.weight == 1 else {"weight": episode.weight}
                spoken = True
                yield {"messages": messages, **facts, **own, "returns": returns, **weight}
    if not spoken:
        raise UserError("No seat has spoken in these episodes.")


def _messages(turns: list[Turn]) -> list[Record]:
    """A reply that is context only gets the weight 0, as in OpenAI's format."""
    messages: list[Record] = [dict(message) for message in conversation(turns)]
    for turn, reply in zip((turn for turn in turns if turn.kept != DROPPED), messages[1::2], strict=True):
        if turn.context_only:
            reply["weight"] = 0
    return messages


def _write_parquet(selection: Selection, target: Path) -> None:
    """Parquet's columns are fixed before its first row, so the writing starts again if a weight turns up."""
    with atomic(target) as scratch:
        if not _fill_parquet(selection, scratch, weights=False):
            _fill_parquet(selection, scratch, weights=True)


def _fill_parquet(selection: Selection, path: Path, weights: bool) -> bool:
    """Return whether every row fitted the columns."""
    import pyarrow.parquet  # slow to import

    text, number = pyarrow.string(), pyarrow.float64()
    weight = {"weight": number} if weights else {}
    message = pyarrow.struct({"role": text, "content": text, **weight})
    facts = dict.fromkeys(["episode", "game", "instance", "outcome", "role", "player"], text)
    facts["held_out"] = pyarrow.bool_()
    earned = {"reward": number, "returns": pyarrow.list_(number)}
    schema = pyarrow.schema({"messages": pyarrow.list_(message), **facts, **earned, **weight})
    with pyarrow.parquet.ParquetWriter(path, schema) as writer:
        for chats in chunks(_chats(selection), 2000):
            if not weights and any("weight" in part for chat in chats for part in (chat, *chat["messages"])):
                return False
            writer.write_table(pyarrow.Table.from_pylist(chats, schema))
    return True
