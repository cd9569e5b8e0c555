"""What every reader returns: who says what when, as the file states it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from turnnat_ray.errors import InputError


class Span(NamedTuple):
    """A word or, where the file has no word times, a longer stretch of speech."""

    start_s: float
    end_s: float
    text: str = ""
    speaker: str = ""
    """The file's own name for them; blank if it gives none."""
    channel: int | None = None
    """From 0, however the format counts."""
    recording: str = ""


@dataclass(frozen=True)
class Transcript:
    """A file's speech, of any number of speakers and recordings."""

    spans: Sequence[Span]
    format_name: str
    duration_s: float | None = None
    warnings: tuple[str, ...] = ()
    is_captions: bool = False
    """Whether its times say when text is shown, which may outlast the speech."""
    untimed_s: tuple[tuple[float, float], ...] = ()
    """The stretches that hold words whose times are not known."""


class UnknownFormatError(InputError):
    """A file that is no annotation or transcript in any format that is read."""
