"""From an arena file to a game: a game's rules, under the file's names, words and players."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from foresight.config.settings import ArenaSettings
from foresight.errors import UserError, suggest
from foresight.games.arena.conversation import Conversation
from foresight.games.arena.file import CONVERSATION, Arena, from_chatarena
from foresight.games.base import FixedPlayer, Game
from foresight.games.chameleon import Chameleon
from foresight.games.external import EXTERNAL, external_game
from foresight.games.negotiation import Negotiation
from foresight.io import FORMAT, Record, check_format, keyless, parse, read_json, read_yaml

_GAMES: dict[str, type[Game[Any]]] = {CONVERSATION: Conversation, "chameleon": Chameleon, "negotiation": Negotiation}
_END_MARK = "<EOS>"  # ChatArena's prompts ask for it


class _Overlay(Game[Any]):
    arena: ClassVar[Arena]
    path: ClassVar[Path]
    seated: ClassVar[Mapping[str, FixedPlayer]]

    @property
    def reply_tokens(self) -> int:
        return self.arena.reply_tokens or super().reply_tokens

    def act(self, role: str, text: str) -> bool:
        return super().act(role, text.partition(_END_MARK)[0])

    @classmethod
    def roles_for(cls, settings: Any) -> tuple[str, ...]:
        return tuple(speaker.name for speaker in cls.arena.speakers)

    @classmethod
    def fixed_players_for(cls, settings: Any) -> Mapping[str, FixedPlayer]:
        return cls.seated

    @classmethod
    def input_files(cls, settings: Any) -> list[Path]:
        return [cls.path]


def arena_game(path: Path, settings: ArenaSettings) -> type[Game[Any]]:
    """Make a game class from an arena file, which may be Foresight's or ChatArena's."""
    content = keyless(read_json(path)) if path.suffix.casefold() == ".json" else read_yaml(path)
    if not isinstance(content, dict):
        raise UserError(f"{path} must hold one object, with `seats` (or ChatArena's `players` and `environment`).")
    check_format(content.pop("format", FORMAT), str(path))
    theirs = "environment" in content
    arena = parse(Arena, from_chatarena(content, str(path)) if theirs else content, str(path))
    rules = _rules_of(arena, path)
    seated = [speaker for speaker in arena.speakers if speaker.player and (settings.keep_backends or not theirs)]
    # A moderator that is MODEL is the untrained one, so that training cannot move the judge.
    officials = {arena.moderator.name: FixedPlayer("base", arena.moderator.temperature)} if arena.moderator else {}
    facts: Record = {
        "name": f"arena-{path.stem}",
        "arena": arena,
        "path": path,
        "seated": officials
        | {speaker.name: FixedPlayer(str(speaker.player), speaker.temperature) for speaker in seated},
        "prefaces": {s.name: text for s in arena.speakers if (text := f"{arena.rules}\n{s.rules}".strip())},
        "officials": tuple(officials),
        "topics": arena.topics,
    }
    if rules is Conversation and not (arena.moderator and arena.moderator.scoring):
        facts["reward_range"] = None
    return type(facts["name"], (_Overlay, rules), facts | {"__module__": __name__})


def _rules_of(arena: Arena, path: Path) -> type[Game[Any]]:
    name = arena.game.casefold()
    if name not in _GAMES and not name.startswith(EXTERNAL):
        raise UserError(f"{path}: unknown game {arena.game!r}. {suggest(name, [*_GAMES, *EXTERNAL])}")
    rules = _GAMES.get(name) or external_game(arena.game)
    count = len(arena.seats)
    if rules is Chameleon and count < 3:
        raise UserError(f"{path}: Chameleon needs 3 or more seats, not {count}.")
    if rules not in (Chameleon, Conversation) and count != len(rules.roles):
        raise UserError(f"{path}: {arena.game} needs {len(rules.roles)} seats, not {count}.")
    return rules
