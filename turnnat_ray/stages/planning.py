"""Planning helpers that the stages share."""

from collections.abc import Callable, Iterable
from itertools import count
from typing import Any

from turnnat_ray.corpus.recording import Recording
from turnnat_ray.corpus.transcripts import change_mark
from turnnat_ray.engine.record import read_record
from turnnat_ray.engine.work import Item
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.io.redaction import redact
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
            change_mark(one),
        )
        for one in recordings
    ]


def _holds_another_input(folder: str, location: str) -> bool:
    try:
        record = read_record(folder)
    except InputError:  # The run itself says what is wrong with the folder.
        return False
    settings = record.settings.values() if record else [location]
    inputs = {redact(storage.absolute(one)) for one in settings if isinstance(one, str)}
    return redact(storage.absolute(location)) not in inputs


def default_folder(location: str, suffix: str = "") -> str:
    """Return the folder for the results of an input, if the user names none.

    Another input of the same name, such as `v2/calls` after `v1/calls`, gets `results/calls-2`.
    """
    name = storage.safe_name(storage.stem(storage.absolute(location))) + suffix
    folders = (storage.join("results", name + (f"-{n}" if n > 1 else "")) for n in count(1))
    return next(folder for folder in folders if not _holds_another_input(folder, location))
