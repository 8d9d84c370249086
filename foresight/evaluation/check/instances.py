"""What a game's instances must survive: being stored as JSON, and being told from those of other splits."""

from typing import Any

from foresight.episode import Instance
from foresight.evaluation.check.faults import Broken, short


def through_json(instance: Instance) -> Instance:
    """Returns the instance as it is read back from a file, and raises Broken if that changes it."""
    try:
        copy = Instance.model_validate_json(instance.model_dump_json())
    except ValueError as error:
        raise Broken("not_json", f"Instance {instance.key} cannot be stored as JSON: {error}") from error
    for name, value in instance.data.items():
        if copy.data.get(name) != _with_lists(value):
            change = f"from {short(value)} to {short(copy.data.get(name))}"
            raise Broken("not_json", f"JSON turns {name!r} of instance {instance.key} {change}.")
    return copy


def _with_lists(value: Any) -> Any:
    """A tuple that comes back as a list does no harm."""
    if isinstance(value, dict):
        return {key: _with_lists(item) for key, item in value.items()}
    return [_with_lists(item) for item in value] if isinstance(value, list | tuple) else value


def marks_of(instance: Instance, split: str) -> list[str]:
    """No other split may have the same key, nor the same data unless it is the default, which only counts plays."""
    counts_plays = instance.data.keys() == {"number"} and instance.key == f"{split}-{instance.data['number']}"
    has_problem = bool(instance.data) and not counts_plays
    return [f"The key {instance.key!r}", *[f"The data {dict(sorted(instance.data.items()))}"] * has_problem]
