"""From names to algorithms and their parts. Nothing else in Foresight compares such a name."""

import inspect
from collections.abc import Mapping
from importlib import metadata
from typing import Any, TypeVar

from foresight.algorithms.align import Align, AlignTerm
from foresight.algorithms.archer import Archer, CriticBaseline
from foresight.algorithms.base import Algorithm, Baseline, ForesightTerm, Loss, Part, Parts
from foresight.algorithms.baselines import NoBaseline, RoleBaseline
from foresight.algorithms.belief import Belief, BeliefTerm
from foresight.algorithms.branch import BranchBaseline
from foresight.algorithms.fopo import Fopo, GrFopo, ReplyTerm
from foresight.algorithms.grpo import GroupBaseline, Grpo
from foresight.algorithms.hold import HoldLoss
from foresight.algorithms.listening import ListeningLoss
from foresight.algorithms.lola import Lola, LolaTerm
from foresight.algorithms.lookahead import Lookahead, SiblingBaseline
from foresight.algorithms.magnet import Magnet
from foresight.algorithms.ppo import Ppo
from foresight.algorithms.reciprocity import Reciprocity, ReciprocityTerm
from foresight.algorithms.team import TeamBaseline
from foresight.config.schema import Config
from foresight.errors import UserError, suggest
from foresight.io import Record, Section
from foresight.runtime import load_object, short_name

ENTRY_POINTS = "foresight.algorithms"
NO_TERM = "none"

_BUILT_IN = (Ppo, Fopo, Grpo, GrFopo, Align, Lola, Archer, Belief, Magnet, Reciprocity, Lookahead)
ALGORITHMS: dict[str, type[Algorithm]] = {algorithm.name: algorithm for algorithm in _BUILT_IN}
_BASELINES = (NoBaseline, RoleBaseline, GroupBaseline, TeamBaseline, SiblingBaseline, BranchBaseline, CriticBaseline)
BASELINES: dict[str, type[Baseline]] = {baseline.name: baseline for baseline in _BASELINES}
_TERMS = (ReplyTerm, AlignTerm, LolaTerm, BeliefTerm, ReciprocityTerm)
TERMS: dict[str, type[ForesightTerm] | None] = {NO_TERM: None} | {term.name: term for term in _TERMS}

AlgorithmSpec = str | type[Algorithm] | Algorithm
"""A built-in name, `file.py:Name`, `module:Name`, the name of an entry point, or the algorithm itself."""

P = TypeVar("P")


def find_algorithm(spec: AlgorithmSpec) -> type[Algorithm]:
    """Finds an algorithm, and refuses one that the trainer could not call."""
    found = _load(spec.strip()) if isinstance(spec, str) else spec
    if isinstance(found, Algorithm):
        if vars(found):
            raise UserError(f"{short_name(spec)} has attributes that no run would record. Declare them in `Settings`.")
        found = type(found)
    if not (isinstance(found, type) and issubclass(found, Algorithm)):
        raise UserError(f"{short_name(spec)} is not a subclass of foresight.api.Algorithm. See examples/gae.py.")
    _check(found)
    return found


def _load(spec: str) -> Any:
    if spec.casefold() in ALGORITHMS:
        return ALGORITHMS[spec.casefold()]
    if ":" in spec:
        return load_object(spec)
    points = {point.name.casefold(): point for point in metadata.entry_points(group=ENTRY_POINTS)}
    if spec.casefold() not in points:
        raise UserError(f"Unknown algorithm {spec!r}. {suggest(spec, [*ALGORITHMS, *points])} Or give file.py:Name.")
    return points[spec.casefold()].load()


def _check(algorithm: type[Algorithm]) -> None:
    where = algorithm.__name__
    _check_part(getattr(algorithm, "baseline", None), Baseline, f"{where}.baseline")
    if algorithm.foresight is not None:
        _check_part(algorithm.foresight, ForesightTerm, f"{where}.foresight")
    if not isinstance(algorithm.losses, list | tuple):
        raise UserError(f"{where}.losses must be a tuple of Loss classes.")
    for loss in algorithm.losses:
        _check_part(loss, Loss, f"{where}.losses")
        if (loss.per_turn is Loss.per_turn) == (loss.targets is Loss.targets):
            raise UserError(f"{loss.__name__} must override either `per_turn` or `targets`.")
    if not (isinstance(algorithm.Settings, type) and issubclass(algorithm.Settings, Section)):
        raise UserError(f"{where}.Settings must be a subclass of foresight.api.Section.")
    if required := [name for name, field in algorithm.Settings.model_fields.items() if field.is_required()]:
        raise UserError(f"{where}.Settings needs a default for {', '.join(required)}.")
    hooks = {"advantages": "baseline", "terms": "foresight", "term": "foresight"}
    hooks |= {"per_turn": "losses", "loss": "losses"}
    for hook, slot in hooks.items():
        if hasattr(algorithm, hook):  # it would be ignored, and the run would be its parent's under another name
            raise UserError(f"Nothing calls {where}.{hook}. Put it in a class of its own, and name that in `{slot}`.")


def _check_part(part: Any, kind: type[Part], where: str) -> None:
    if not (isinstance(part, type) and issubclass(part, kind)):
        raise UserError(f"{where} must be a subclass of foresight.api.{kind.__name__}, not {part!r}.")
    if inspect.isabstract(part):
        raise UserError(f"{part.__name__} lacks {', '.join(sorted(vars(part)['__abstractmethods__']))}.")
    for name, hook in inspect.getmembers(kind, inspect.isroutine):
        if name == "__init__" or not name.startswith("_"):
            arguments = list(inspect.signature(hook).parameters)
            try:
                inspect.signature(getattr(part, name)).bind(*arguments)
            except TypeError as error:
                raise UserError(f"{part.__name__}.{name} must take ({', '.join(arguments)}): {error}.") from error


def is_built_in(algorithm: type[Algorithm]) -> bool:
    """Tells whether this is one of Foresight's own algorithms, and not a subclass of one."""
    return ALGORITHMS.get(algorithm.name) is algorithm


def default_settings(algorithm: type[Algorithm]) -> Record:
    """Returns the settings that set this algorithm apart from PPO. A preset may still change PPO's own baseline."""
    baseline = {} if algorithm.baseline is Ppo.baseline else {"train.baseline": algorithm.baseline.name}
    term = algorithm.foresight.name if algorithm.foresight else NO_TERM
    return baseline | {"foresight.term": term} | _merged(algorithm)


def _merged(algorithm: type[Algorithm]) -> Record:
    """A subclass adds to its parents' defaults."""
    return {key: value for kind in reversed(algorithm.__mro__) for key, value in vars(kind).get("defaults", {}).items()}


def parts_of(algorithm: type[Algorithm], config: Config) -> Parts:
    """Returns the parts that `train.baseline` and `foresight.term` name, with the algorithm's extra losses."""
    baseline = _find_part(config.train.baseline, algorithm.baseline, BASELINES, Baseline, "train.baseline")
    term = _find_part(config.foresight.term, algorithm.foresight, TERMS, ForesightTerm, "foresight.term")
    weights = {ListeningLoss: config.train.listening, HoldLoss: 0 if config.train.per_role else config.train.hold}
    return Parts(baseline, term, [*algorithm.losses, *(loss for loss, weight in weights.items() if weight)])


def _find_part(name: str, own: Any, built_in: Mapping[str, P], kind: type[Part], setting: str) -> P:
    if own and name == own.name.casefold():
        return own
    if ":" in name:
        _check_part(part := load_object(name), kind, setting)
        return part
    if name not in built_in:
        raise UserError(f"Bad setting: {setting} cannot be {name!r}. {suggest(name, built_in)} Or give file.py:Name.")
    return built_in[name]
