"""Planning helpers that the stages share."""

from collections.abc import Iterable, Sequence
from typing import Any

import pyarrow as pa

from turnnat_ray import storage
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.engine.work import Item
from turnnat_ray.settings import Settings, plain_key
from turnnat_ray.vad.weights import weights_sha256
from turnnat_ray.version import __version__

# CPU seconds per second of conversation, from a cold cache. They only balance shards.
AUDIO_COST = 0.002
TIMING_COST = 0.0001


def vad_model() -> dict[str, Any]:
    """Describe Silero for `run.json`."""
    return {"silero": {"sha256": weights_sha256()}}


def method_version(*parts: Any) -> str:
    """Fingerprint the code, Silero, and the settings and models that shape a step's results."""
    plain = [part.model_dump(mode="json") if isinstance(part, Settings) else part for part in parts]
    return storage.fingerprint(__version__, weights_sha256(), plain)


def activity_cost_s(recording: Recording) -> float:
    return recording.estimated_duration_s() * (AUDIO_COST if recording.has_audio else TIMING_COST)


def recording_items(recordings: Iterable[Recording], method: str) -> list[Item[Recording]]:
    """Plan one item per recording, to be redone when its files or the `method` change."""
    return [
        Item(r.id, storage.fingerprint(method, r.id, r.version()), activity_cost_s(r), r)
        for r in recordings
    ]


class CarriedColumns:
    """A manifest's own columns, carried into a result table as text."""

    def __init__(
        self, recordings: Iterable[Recording], own: pa.Schema, skip: Sequence[str] = ()
    ) -> None:
        names = {name: None for recording in recordings for name in recording.columns}
        self._names = {
            name: f"manifest_{name}" if plain_key(name) in own.names else name
            for name in names
            if name and plain_key(name) not in skip
        }
        self.schema = pa.schema([*own, *((name, pa.string()) for name in self._names.values())])

    def added_to(self, table: pa.Table, recordings: Sequence[Recording]) -> pa.Table:
        for name, shown_as in self._names.items():
            cells = [recording.columns.get(name) for recording in recordings]
            table = table.append_column(shown_as, pa.array(cells, pa.string()))
        return table
