"""Planning helpers that the stages share."""

from collections.abc import Callable, Iterable
from typing import Any

from turnnat_ray.corpus.recording import Recording
from turnnat_ray.engine.work import Item
from turnnat_ray.io import storage
from turnnat_ray.settings import Settings
from turnnat_ray.stages import costs
from turnnat_ray.vad.weights import weights_sha256

FINGERPRINT_FORMAT = "0.1.0"
"""Never change it: stored training runs are found by fingerprints that hold it."""


def vad_model() -> dict[str, Any]:
    """Describe Silero for `run.json`."""
    return {"silero": {"sha256": weights_sha256()}}


def method_version(*parts: Any) -> str:
    """Fingerprint Silero, and the settings and models that shape a step's results."""
    plain = [part.model_dump(mode="json") if isinstance(part, Settings) else part for part in parts]
    return storage.fingerprint(FINGERPRINT_FORMAT, weights_sha256(), plain)


def recording_items(
    recordings: Iterable[Recording],
    method: str,
    other_inputs: Callable[[Recording], Iterable[Any]] = lambda _: (),
    model_rate: float = 0,
) -> list[Item[Recording]]:
    """Plan an item per recording, redone when its files, `other_inputs` or `method` change."""
    return [
        Item(
            one.id,
            storage.fingerprint(method, one.id, one.version(), *other_inputs(one)),
            costs.recording_cost_s(one, model_rate),
            one,
        )
        for one in recordings
    ]


def default_folder(location: str, suffix: str = "") -> str:
    """Return the folder for the results of an input, if the user names none."""
    name = storage.safe_name(storage.stem(storage.absolute(location)))
    return storage.join("results", name + suffix)
