"""The base of all that people write by hand: settings, arenas and studies."""

from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, model_validator
from pydantic.fields import FieldInfo


class Section(BaseModel):
    """A group of settings. Accepts any letter case, numbers in quotes, and `none` or `no` for what is optional."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _as_meant(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        names = {name.casefold(): name for name in cls.model_fields}
        named = {names.get(str(key).strip().casefold(), key): value for key, value in given.items()}
        fields = cls.model_fields
        return {
            key: _meant(_in_its_case(value, fields[key]), fields[key].annotation) if key in fields else value
            for key, value in named.items()
        }


def setting(default: Any, description: str, **limits: Any) -> Any:
    """Declares a field of a `Section`."""
    return Field(default=default, description=description, **limits)


def _in_its_case(value: Any, field: FieldInfo) -> Any:
    """Where a pattern gives the choices, as for a device, a text that fits it only in lower case is put so."""
    patterns = [rule for rule in field.metadata if getattr(rule, "pattern", None)]
    if not (patterns and isinstance(value, str)) or value == (folded := value.strip().casefold()):
        return value
    return next((text for text in (value, value.strip(), folded) if _fits(text, patterns[0])), value)


def _fits(text: str, rule: object) -> bool:
    try:
        TypeAdapter(Annotated[str, rule]).validate_python(text)
    except ValidationError:
        return False
    return True


def _meant(value: Any, annotation: Any) -> Any:
    kinds = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)
    choices = [choice for kind in kinds if get_origin(kind) is Literal for choice in get_args(kind)]
    word = str(value).strip().casefold() if value is None or isinstance(value, str | bool) else None
    nothing = ("none", "null") if str in kinds else ("none", "null", "no", "off", "false")
    if word in choices:
        return word
    if word in nothing and "none" in choices:
        return "none"
    if word in (*nothing, "") and NoneType in kinds:
        return None
    if isinstance(value, str) and Path in kinds:
        return Path(value.strip()).expanduser()
    item = next((get_args(kind)[0] for kind in kinds if get_origin(kind) in (list, tuple)), None)
    if item and word is not None:
        return [] if word in ("", "none", "null") else [_meant(value, item)]
    if item and isinstance(value, list):
        return [_meant(one, item) for one in value]
    return value
