"""Items of work, and the workers that turn each into a row. Nothing here needs Ray."""

import hashlib
import os
import re
from bdb import BdbQuit
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cache, partial
from operator import attrgetter
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import pyarrow as pa

from turnnat_ray.errors import InputError, RunError
from turnnat_ray.io import storage
from turnnat_ray.io.redaction import redact
from turnnat_ray.io.tables import Row

_ROOT = str(storage.PACKAGE.parent)
_NAMED = re.compile(r"(turnnat_ray[\w.]*)(?: import (\([^)]*\)|.*))?")


def _file_of(module: str) -> str:
    return os.path.join(_ROOT, *module.split(".")) + ".py"


@cache
def _scan(module: str) -> tuple[str, frozenset[str]]:
    """Return a module's hash, and the modules that it imports or names in a table.

    Searching the text takes a tenth of the time of parsing it, and at worst finds one too many.
    """
    text, named = Path(_file_of(module)).read_text("utf-8"), set[str]()
    for package, members in _NAMED.findall(text):
        named |= {package, *(f"{package}.{one}" for one in re.findall(r"\w+", members))}
    return hashlib.sha256(text.encode()).hexdigest(), frozenset(filter(_is_module, named))


@cache
def _is_module(name: str) -> bool:
    return name.startswith("turnnat_ray.") and os.path.isfile(_file_of(name))


def source_hashes(modules: Iterable[str]) -> dict[str, str]:
    """Return the SHA-256 of these modules of ours, and of all that they use, by module.

    Each file is read once in a process, as it is imported once.
    """
    hashes: dict[str, str] = {}
    waiting = set(filter(_is_module, modules))
    while waiting:
        module = waiting.pop()
        hashes[module], used = _scan(module)
        waiting |= used - hashes.keys()
    return dict(sorted(hashes.items()))


Payload = TypeVar("Payload")


@cache
def _fields_of(kind: type) -> Callable[[Any], tuple[Any, ...]]:
    return attrgetter(*(one.name for one in fields(kind)))


class QuicklyPickled:
    """A frozen dataclass that is sent by the million. Python's own way takes four times as long."""

    __slots__ = ()

    def __reduce__(self) -> tuple[Any, ...]:
        kind: type = type(self)
        return kind, _fields_of(kind)(self)


@dataclass(frozen=True, slots=True)
class Item(QuicklyPickled, Generic[Payload]):
    """One piece of a step's work, which ends as one row or one failure."""

    id: str
    fingerprint: str
    """Of the id, the input, the settings and the models. The engine adds the worker's code."""
    cost_s: float
    """A rough guess of its CPU time, for balancing shards."""
    payload: Payload
    change_mark: str = ""
    """A hash of its files' state. It is kept out of the fingerprint, since stored training runs
    are found by that."""


class Failure(NamedTuple):
    """An item that has no row, and why."""

    item_id: str
    reason: str


def reason_for(error: BaseException) -> str:
    """Describe an error that costs one item; raise one that must end the run."""
    if isinstance(error, RunError | BdbQuit):
        raise error
    storage.raise_if_full(error)
    kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
    return redact(f"{kind}{error}").encode(errors="backslashreplace").decode()


class Worker(Generic[Payload]):
    """Runs wherever the engine puts it, so it holds only settings until `setup`."""

    schema: pa.Schema
    """The columns of a result row."""

    def batch_length(self, payloads: Sequence[Payload]) -> int:
        """Return how many items of this shard `process_all` should get at once."""
        return 1

    def modules(self) -> list[str]:
        """Name the modules whose code, with all that it imports, computes the rows."""
        return [one.__module__ for one in type(self).__mro__]

    def code_fingerprint(self) -> str:
        """Hash that code and the schema. Rows that were stored under another hash are redone."""
        columns = [(column.name, str(column.type)) for column in self.schema]
        return storage.fingerprint(columns, source_hashes(self.modules()))[:12]

    def setup(self) -> None:
        """Load what all items need. Called before every shard; an error ends the run."""

    def process(self, payload: Payload) -> Row:
        """Return an item's row.

        Files that it wrote go under the key `outputs`, as paths from the run's folder. The item
        is redone when one of them is missing or changed.
        """
        raise NotImplementedError

    def process_all(self, payloads: Sequence[Payload]) -> Iterator[Row | str]:
        """Yield each item's row or reason for failure, in order. Override it to batch."""
        for payload in payloads:
            try:
                yield self.process(payload)
            except Exception as error:
                yield reason_for(error)


@dataclass(frozen=True)
class FunctionWorker(Worker[Payload]):
    """Runs a plain function on each item. Bind its settings with `functools.partial`."""

    function: "partial[Row]"
    schema: pa.Schema
    prepare: Callable[[], object] | None = None
    """Loads what all items need, such as a model."""

    def modules(self) -> list[str]:
        return [*super().modules(), self.function.func.__module__]

    def setup(self) -> None:
        if self.prepare:
            self.prepare()

    def process(self, payload: Payload) -> Row:
        return self.function(payload)
