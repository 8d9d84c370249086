"""Episodes in other tools' formats."""

import itertools
import json
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from foresight.bridges import chatarena
from foresight.episode import Episode
from foresight.errors import UserError
from foresight.games.taboo.game import Taboo, TabooSettings
from foresight.io import read_json, read_models
from foresight.io.files import Record, atomic, chunks, csv_text, slug, write_text
from foresight.rollout.players.base import conversation

FORMATS = ("chatarena-json", "chatarena-csv", "spag", "chat", "parquet")


def export(source: Path, target: Path, form: str) -> Path:
    if source.is_dir():
        source /= "sft.jsonl" if (source / "sft.jsonl").exists() else "episodes.jsonl"
    if target.exists():
        raise UserError(f"{target} exists. Choose another name, or remove it.")
    episodes = read_models(Episode, source)
    try:
        if form.startswith("chatarena-"):
            _write_histories(episodes, target, form.removeprefix("chatarena-"))
        elif form == "spag":
            turns = _max_turns(source)
            _write_array((_spag_game(episode, turns) for episode in episodes), target)
        elif form == "parquet":
            _write_parquet(_chats(episodes), target)
        else:
            with atomic(target) as scratch, scratch.open("w", encoding="utf-8") as file:
                file.writelines(json.dumps(chat) + "\n" for chat in _chats(episodes))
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


def _max_turns(source: Path) -> int:
    """An episode does not have the limit, but its stage's manifest does."""
    manifest = source.with_name("manifest.json")
    settings = read_json(manifest).get("settings", {}) if manifest.exists() else {}
    return settings.get("taboo.max_turns", TabooSettings().max_turns)


def _spag_game(episode: Episode, max_turns: int) -> Record:
    if episode.instance.game != Taboo.name:
        raise UserError(
            f"SPAG's format is for {Taboo.name}, and there is a game of {episode.instance.game}. Use `chat`."
        )
    history = [{"role": turn.role, "content": turn.text} for turn in episode.turns]
    return {"target_word": episode.instance.data["target_word"], "max_turns": max_turns, "history": history}


def _chats(episodes: Iterable[Episode]) -> Iterator[Record]:
    """One for each seat that spoke, as that seat saw the game."""
    for episode in episodes:
        facts = {"episode": episode.id, "game": episode.instance.game, "outcome": episode.outcome}
        for seat in episode.seats:
            if messages := conversation(episode.turns_of(seat.role)):
                own = {"role": seat.role, "player": seat.player, "reward": float(episode.reward(seat.role))}
                yield {"messages": messages, **facts, **own}


def _write_parquet(chats: Iterable[Record], path: Path) -> None:
    import pyarrow.parquet  # slow to import

    tables = map(pyarrow.Table.from_pylist, chunks(chats, 2000))
    if (first := next(tables, None)) is None:
        raise UserError("No seat has spoken in these episodes.")
    with atomic(path) as scratch, pyarrow.parquet.ParquetWriter(scratch, first.schema) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table)
