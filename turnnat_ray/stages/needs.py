"""What a command declares of itself before it runs, for `--dry-run`, `fetch` and `submit`."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple, dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

from turnnat_ray.corpus.recording import Recording
from turnnat_ray.io import storage
from turnnat_ray.models.settings import MimiSettings
from turnnat_ray.models.whisper.settings import WhisperSettings
from turnnat_ray.stages import costs

if TYPE_CHECKING:
    from turnnat_ray.stages.figures.forms import Names

NO_MODEL_TIME = "without the model's own time"
CanRead = Callable[[str], bool]
"""Tells whether an input may be read ahead of its stage."""


def is_no_pipe(location: str) -> bool:
    """Tell whether a check can open a file without waiting for ever."""
    return not storage.is_pipe(storage.absolute(location))


@dataclass(frozen=True)
class Load:
    """What a stage reads. The cold part is audio that the VAD cache lacks."""

    n_recordings: int
    duration_s: float
    cold_s: float
    n_bytes: float
    """Of the cold audio and the annotations."""
    warm_bytes: float = 0
    n_missing: float = 0
    hearing_s: float = 0
    """The CPU time to decode the cold audio and to find its speech."""

    def scaled(self, share: float) -> "Load":
        """Return a share of it."""
        n_recordings, *amounts = (part * share for part in astuple(self))
        return Load(round(n_recordings), *amounts)

    def read_again(self, n_times: int = 1) -> "Load":
        """Return the load if models hear all the audio too, whether or not it is cached."""
        return replace(self, n_bytes=self.n_bytes + n_times * (self.n_bytes + self.warm_bytes))


class Cost(NamedTuple):
    """What a stage takes, given its input."""

    load: Load
    """What it really reads."""
    cpu_s: float = 0
    """Beyond finding the speech in that."""
    note: str = ""
    """What the estimate assumes or leaves out."""
    clips: Load | None = None
    """What it makes for a later stage to read."""


def with_whisper(cost: Cost, load: Load, settings: WhisperSettings) -> Cost:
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
class Needs:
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
    cost: Callable[[Load], Cost] = Cost
    names: Callable[[CanRead], "Names"] | None = None
    """Returns the names of its figures, having checked the columns that its options name."""
    bundled: Mapping[str, str] = field(default_factory=dict)
    """The YAML files that must travel with a submitted job: each one's content, by option."""

    def writes(self, location: str) -> bool:
        """Tell whether a file is this stage's output, or lies in it."""
        inside = f"{storage.absolute(location)}/"
        return bool(self.output and inside.startswith(f"{storage.absolute(self.output)}/"))
