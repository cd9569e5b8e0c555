"""What a stage hands the engine: items, and a worker that turns each into a row."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

import pyarrow as pa

from turnnat_ray import storage
from turnnat_ray.errors import InputError, RunError
from turnnat_ray.redaction import redact

Payload = TypeVar("Payload")
Row = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Item(Generic[Payload]):
    id: str
    fingerprint: str
    """Of the id, the input, the settings and the models: all that the result depends on."""
    cost_s: float
    """A rough guess of its CPU time, for balancing shards."""
    payload: Payload


class Failure(NamedTuple):
    item_id: str
    reason: str


def reason_for(error: BaseException) -> str:
    """Describe an error that costs one item; raise one that must end the run."""
    if isinstance(error, RunError):
        raise error
    storage.raise_if_full(error)
    kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
    return redact(f"{kind}{error}")


class Worker(Generic[Payload]):
    """Runs wherever the engine puts it, so it holds only settings until `setup`."""

    schema: pa.Schema
    """The columns of a result row."""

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
