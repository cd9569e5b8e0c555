"""The base of all settings: one declaration serves flags, job files and Python."""

import os
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from turnnat_ray.libraries import NO_HELP_VARIABLE

T = TypeVar("T")


@lru_cache(maxsize=4096)
def flag_of(option: str) -> str:
    """Return how the command line spells an option."""
    return "--" + option.replace("_", "-")


def plain_key(name: str) -> str:
    """Return the one spelling of a key or a column's name: `Per-Type` is `per_type`."""
    return re.sub(r"[\s-]+", "_", name.strip().lower())


@lru_cache(maxsize=4096)
def name_key(name: str) -> str:
    """Return what two spellings of a person's name share, whatever their case or Unicode form."""
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", name).casefold())
    return " ".join(folded.split())


def _path_as_text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def split_commas(value: Any) -> Any:
    """Split `"a, b"` or `["a,b", "c"]` into words; leave other values to the validator."""
    parts = [value] if isinstance(value, str) else value
    if isinstance(parts, list | tuple) and all(isinstance(part, str) for part in parts):
        return [word.strip() for part in parts for word in part.split(",")]
    return value


Location = Annotated[str, BeforeValidator(_path_as_text)]
"""A local path or a URI such as `s3://bucket/key`."""

CommaList = Annotated[tuple[T, ...], BeforeValidator(split_commas)]
"""A list that may also be written `a,b`."""

TextList = Annotated[tuple[str, ...], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]
"""A list of texts that may hold commas; a single one needs no brackets."""


@dataclass(frozen=True)
class Sense:
    """Marks an option whose name means something else in another command.

    A job then sets the two apart, never with one key.
    """

    description: str


@dataclass(frozen=True)
class Bare:
    """Marks an option of a few choices whose flag may stand alone, and then means this one."""

    choice: str


class Settings(BaseModel):
    """Frozen, validated values. A field's docstring is its help text."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=not os.environ.get(NO_HELP_VARIABLE),
        defer_build=True,
    )

    def __init_subclass__(cls, without: Iterable[str] = (), **others: Any) -> None:
        """`without` names inherited options that would have no effect here, and so are refused.

        Code that reads one of them gets its default.
        """
        super().__init_subclass__(**others)
        for name in without:
            fields = (getattr(base, "model_fields", {}) for base in cls.__bases__)
            setattr(cls, name, next(own[name].default for own in fields if name in own))
            cls.__annotations__[name] = ClassVar[Any]

    @model_validator(mode="before")
    @classmethod
    def _takes_any_spelling(cls, values: Any) -> Any:
        return cls.respelled(values)

    @classmethod
    def respelled(cls, values: Any) -> Any:
        """Take `Per-Type` for `per_type`. A key that is given both ways stays unknown."""
        if not isinstance(values, dict) or values.keys() <= cls.model_fields.keys():
            return values
        respelled = {}
        for key, value in values.items():
            plain = plain_key(str(key))
            is_free = plain in cls.model_fields and plain not in values and plain not in respelled
            respelled[plain if is_free else key] = value
        return respelled

    @classmethod
    def part_of(cls, whole: "Settings") -> Self:
        """Return this class's fields of a larger set of options, keeping `model_fields_set`."""
        values = {name: getattr(whole, name) for name in cls.model_fields}
        return cls.model_construct(whole.model_fields_set.intersection(values), **values)

    def require_order(self, low: str, high: str) -> None:
        """Raise if field `low` exceeds field `high`."""
        if getattr(self, low) > getattr(self, high):
            raise ValueError(
                f"{low} ({getattr(self, low)}) is above {high} ({getattr(self, high)})"
            )


def explain(error: ValidationError, as_flags: bool = False) -> str:
    """Put a validation error into one line that names each key or flag."""
    problems = []
    for problem in error.errors():
        key = ".".join(str(part) for part in problem["loc"])
        if as_flags and key:
            key = flag_of(str(problem["loc"][0]))
        message = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden":
            message = "unknown key"
        elif key and problem["type"] not in ("missing", "value_error"):
            message += f", not {str(problem['input'])[:80]!r}"
        problems.append(f"{key}: {message}" if key else message)
    return "; ".join(problems)


def _names_no_card(device: Any) -> Any:
    if isinstance(device, str) and device.startswith("cuda:"):
        raise ValueError(
            f"only the command line's --device takes {device}; here write cuda, and choose "
            "cards with CUDA_VISIBLE_DEVICES"
        )
    return device


Device = Annotated[Literal["auto", "cpu", "cuda"], BeforeValidator(_names_no_card)]


class DeviceSettings(Settings):
    """Device"""

    device: Device = "auto"
    """Where models that hear audio run; auto takes GPUs if the cluster has any. The flag also
    takes cuda:N, for one GPU of this machine."""
    wait_for_nodes: bool = False
    """Wait for an autoscaler to add the GPUs or CPUs that are needed, instead of stopping."""


def as_list(value: Any) -> Any:
    """Put a single value in a list, for an option that takes one or several."""
    return value if isinstance(value, list | tuple) else [value]
