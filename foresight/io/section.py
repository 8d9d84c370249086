"""The base of all that people write by hand: settings, arenas and studies."""

from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, model_validator


class Section(BaseModel):
    """Takes keys and choices in any letter case, numbers in quotes, and `none` or `no` for what may be left out."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _as_meant(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        names = {name.casefold(): name for name in cls.model_fields}
        named = {names.get(str(key).strip().casefold(), key): value for key, value in given.items()}
        fields = cls.model_fields
        return {key: _meant(value, fields[key].annotation) if key in fields else value for key, value in named.items()}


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
