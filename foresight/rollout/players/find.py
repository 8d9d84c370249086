"""The one parser of a player's name, for seats, teachers and reworders."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from foresight.config.schema import Config
from foresight.errors import UserError
from foresight.games import Task
from foresight.io import Input
from foresight.models.source import Source, check_access, find_source, model_inputs
from foresight.rollout.players.base import Player
from foresight.rollout.players.endpoint import ENDPOINT, Endpoint, EndpointPlayer
from foresight.rollout.players.langchain import LANGCHAIN, LangChainPlayer
from foresight.rollout.players.lookahead import LOOKAHEAD, SUFFIX, LookaheadPlayer, search_inputs, search_temperature
from foresight.rollout.players.scripted import (
    HUMAN,
    HumanPlayer,
    ScriptedPlayer,
    find_script,
    is_users_player,
    script_inputs,
)


@dataclass(frozen=True)
class PlayerSource:
    """A player that has been found, and can be loaded when it is needed."""

    name: str  # without any address, so that a service may move
    kind: Literal["human", "script", "function", "endpoint", "langchain", "model"]
    load: Callable[[float], Player]  # given the temperature
    check: Callable[[], object] = lambda: None  # raises a UserError if it could not be loaded
    model: Source | None = None
    inputs: Mapping[str, Input] = field(default_factory=dict)  # its local files, for the manifest


def find_player(spec: str, task: Task, config: Config) -> PlayerSource:
    """Finds a person, a script, an endpoint, a LangChain model, or a local or Hub model, perhaps looking ahead."""
    if spec.startswith(LOOKAHEAD):
        return looking_ahead(find_player(spec.removeprefix(LOOKAHEAD), task, config), config)
    if spec == HUMAN:
        return PlayerSource(spec, "human", lambda _: HumanPlayer())
    if spec.startswith(LANGCHAIN):
        player = LangChainPlayer.load(spec, config.endpoint.concurrency)
        return PlayerSource(player.name, "langchain", lambda _: player)
    if spec.startswith(ENDPOINT):
        return endpoint_player(spec, config)
    if is_users_player(spec) and not Path(spec).is_dir():
        return PlayerSource(spec, "function", lambda _: ScriptedPlayer(spec), inputs=script_inputs(spec))
    script = find_script(task.games, spec)
    if script and (script == spec or not Path(spec).is_dir()):  # in another letter case, a model's folder comes first
        return PlayerSource(script, "script", lambda _: ScriptedPlayer(script))
    source = find_source(spec)
    if not source.location:
        raise UserError("tiny is made from a task's data. Give the folder of one that exists.")
    return model_player(check_access(source), config)


def looking_ahead(source: PlayerSource, config: Config) -> PlayerSource:
    """Returns the same player with a search on top."""
    name = source.name + SUFFIX
    if source.kind == "human":
        raise UserError(f"{LOOKAHEAD} needs a checkpoint, a model or a script, and not a person.")

    def load(temperature: float) -> Player:
        return LookaheadPlayer(name, source.load(search_temperature(temperature)), config)

    return replace(source, name=name, load=load, inputs={**source.inputs, **search_inputs(config, source.name)})


def endpoint_player(spec: str, config: Config) -> PlayerSource:
    """Reads `openai:NAME@URL`, without calling it."""
    endpoint, settings = Endpoint.parse(spec), config.endpoint

    def load(temperature: float) -> Player:
        return EndpointPlayer(endpoint, settings, temperature, config.chat.reply_tokens)

    return PlayerSource(endpoint.name, "endpoint", load, lambda: endpoint.key(settings))


def model_player(source: Source, config: Config) -> PlayerSource:
    """Returns a local model as a player. PyTorch is imported only to check or load it."""

    def load(temperature: float) -> Player:
        from foresight.models.loading import Policy
        from foresight.rollout.players.model import load_player

        return load_player(source.name, Policy(source), temperature, config)

    def check() -> None:
        from foresight.models.checks import skeleton

        skeleton(source)

    return PlayerSource(source.name, "model", load, check, source, model_inputs(source))
