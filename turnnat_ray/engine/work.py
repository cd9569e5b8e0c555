"""What a stage hands the engine: items, and a worker that turns each into a row."""

from bdb import BdbQuit
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import pyarrow as pa

from turnnat_ray.engine.source_code import source_hashes
from turnnat_ray.errors import InputError, RunError
from turnnat_ray.io import storage
from turnnat_ray.io.redaction import redact
from turnnat_ray.io.tables import Row

Payload = TypeVar("Payload")


@dataclass(frozen=True, slots=True)
class Item(Generic[Payload]):
    """One piece of a step's work, which ends as one row or one failure."""

    id: str
    fingerprint: str
    """Of the id, the input, the settings and the models. The engine adds the worker's code."""
    cost_s: float
    """A rough guess of its CPU time, for balancing shards."""
    payload: Payload
    change_mark: str = ""
    """A hash of when its local files were last changed. It is kept out of the fingerprint, since
    stored training runs are found by that."""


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
