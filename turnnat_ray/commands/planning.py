"""Planning a command's work: what it declares before it runs, its items and its folder."""

import logging
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import astuple, dataclass, field, replace
from functools import partial
from itertools import chain, count
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from turnnat_ray.commands import costs
from turnnat_ray.corpus.lookup import FileFacts, look_up_together, suffixes_by_folder
from turnnat_ray.corpus.recording import Entry, Recording, own_clip
from turnnat_ray.engine import cluster
from turnnat_ray.engine.record import read_record
from turnnat_ray.engine.run import Run
from turnnat_ray.engine.tasks import in_batches
from turnnat_ray.errors import InputError
from turnnat_ray.figures import PlannedFigures
from turnnat_ray.io import storage
from turnnat_ray.io.redaction import redact
from turnnat_ray.migrations import FINGERPRINT_FORMAT
from turnnat_ray.models.settings import MimiSettings
from turnnat_ray.models.whisper.settings import WhisperSettings
from turnnat_ray.settings import Settings
from turnnat_ray.vad.silero import weights_sha256
from turnnat_ray.voices.segmentation import ABOUT_MODEL, was_downloaded_since
from turnnat_ray.work import Item

log = logging.getLogger(__name__)

NO_MODEL_TIME = "without the model's own time"
CanRead = Callable[[str], bool]
"""Tells whether an input may be read ahead of its stage."""


def is_no_pipe(location: str) -> bool:
    """Tell whether a check can open a file without waiting for ever."""
    return not storage.is_pipe(storage.absolute(location))


@dataclass(frozen=True)
class InputLoad:
    """What a stage reads. The cold part is audio that the VAD cache lacks."""

    n_recordings: int
    duration_s: float
    cold_s: float
    n_bytes: float
    """The size of the annotations, and of the audio that is not cached yet."""
    warm_bytes: float = 0
    n_missing: float = 0
    hearing_s: float = 0
    """The CPU time to decode the cold audio and to find its speech."""

    def scaled(self, share: float) -> "InputLoad":
        """Return a share of it."""
        n_recordings, *amounts = (part * share for part in astuple(self))
        return InputLoad(round(n_recordings), *amounts)

    def read_again(self, n_times: int = 1) -> "InputLoad":
        """Return the load if models hear all the audio too, whether or not it is cached."""
        return replace(self, n_bytes=self.n_bytes + n_times * (self.n_bytes + self.warm_bytes))


class Cost(NamedTuple):
    """What a stage takes, given its input."""

    load: InputLoad
    """What it really reads."""
    cpu_s: float = 0
    """Beyond finding the speech in that."""
    note: str = ""
    """What the estimate assumes or leaves out."""
    clips: InputLoad | None = None
    """What it makes for a later stage to read."""


def with_whisper(cost: Cost, load: InputLoad, settings: WhisperSettings) -> Cost:
    """Add the cost of transcribing all of a load, which is the most that a stage does."""
    size = re.search("|".join(costs.WHISPER_SIZES), settings.whisper_model.rpartition("/")[2])
    rate = costs.WHISPER * costs.WHISPER_SIZES[size[0]] if size else 0
    note = "with Whisper hearing it all, on CPUs" if size else "without Whisper's own time"
    return cost._replace(
        load=replace(cost.load, n_bytes=cost.load.n_bytes + load.n_bytes + load.warm_bytes),
        cpu_s=cost.cpu_s + rate * load.duration_s,
        note="; ".join(filter(None, [cost.note, note])),
    )


@dataclass(frozen=True, kw_only=True)
class StageSpec:
    """A stage's inputs, output, models and cost. Declaring them opens no input."""

    inputs: Sequence[str] = ()
    """Its manifests, or the files that it was given."""
    read: Callable[[], Sequence[Recording]] = list
    """Lists the recordings in those."""
    output: str | None = None
    """The folder or file that it writes."""
    makes_weights: bool = False
    """Whether a later stage's checkpoint may be its output, and so cannot be fetched."""
    cache_dir: str | None = None
    """Where it looks for speech activity; None for the default."""
    models: Sequence[MimiSettings | WhisperSettings] = ()
    cost: Callable[[InputLoad], Cost] = Cost
    figures: Callable[[CanRead], PlannedFigures] | None = None
    """Returns the figures that it will have, having checked the columns that its options name."""
    bundled: Mapping[str, str] = field(default_factory=dict)
    """The YAML files that must travel with a submitted job: each one's content, by option."""

    def writes(self, location: str) -> bool:
        """Tell whether a file is this stage's output, or lies in it."""
        inside = f"{storage.absolute(location)}/"
        return bool(self.output and inside.startswith(f"{storage.absolute(self.output)}/"))


def vad_model() -> dict[str, Any]:
    """Describe Silero for `run.json`."""
    return {"silero": {"sha256": weights_sha256()}}


@contextmanager
def noting_download() -> Iterator[None]:
    """Say if Ray's workers, whose logs are not shown, have downloaded the model for mono."""
    started_s = time.time()
    yield
    if cluster.is_connected() and was_downloaded_since(started_s):
        log.warning("Downloaded %s", ABOUT_MODEL)


def method_version(*parts: Any) -> str:
    """Fingerprint Silero, and the settings and models that shape a step's results."""
    plain = [part.model_dump(mode="json") if isinstance(part, Settings) else part for part in parts]
    return storage.fingerprint(FINGERPRINT_FORMAT, weights_sha256(), plain)


Looked = TypeVar("Looked", bound=Entry, covariant=True)

ENTRIES_PER_LOOK_UP = 2000


@dataclass(frozen=True)
class LookedUp(Generic[Looked]):
    """Recordings or pairs, with what their files show."""

    entries: Sequence[Looked]
    facts: Sequence[FileFacts]

    def take(self, positions: Sequence[int]) -> "LookedUp[Looked]":
        """Return those at some positions."""
        return LookedUp([self.entries[n] for n in positions], [self.facts[n] for n in positions])

    def items(
        self,
        method: str,
        other_inputs: Callable[[Recording], Iterable[Any]] = lambda _: (),
        model_rate: float = 0,
    ) -> list[Item[Looked]]:
        """Plan an item for each, redone when its files, `other_inputs` or `method` change."""
        return [
            Item(
                clip.id,
                storage.fingerprint(method, clip.id, *other_inputs(clip)),
                costs.recording_cost_s(clip, facts, model_rate),
                entry,
                facts.version,
            )
            for entry, facts in zip(self.entries, self.facts, strict=True)
            for clip in [own_clip(entry)]
        ]


def look_up_all(run: Run, entries: Sequence[Looked]) -> LookedUp[Looked]:
    """Look up the entries' files, on workers if there are many."""
    paths = [own_clip(entry).paths[0] for entry in entries]
    # Neighbours in a bucket are found by one request, so they go to one task.
    order = sorted(range(len(entries)), key=paths.__getitem__)
    cost_s = sum(costs.LOOK_UP_IN_BUCKET_S if storage.is_uri(p) else costs.LOOK_UP_S for p in paths)
    batches = in_batches([entries[n] for n in order], ENTRIES_PER_LOOK_UP)
    look_up = partial(look_up_together, suffixes=suffixes_by_folder(paths))
    found = [*chain.from_iterable(run.tasks(cost_s).map(look_up, batches))]
    return LookedUp(entries, [found[n] for n in np.argsort(order).tolist()])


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
