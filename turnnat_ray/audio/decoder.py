"""What every decoder offers, and the limits that all of them keep."""

from abc import ABC, abstractmethod

from turnnat_ray.arrays import Floats
from turnnat_ray.errors import InputError

MAX_DURATION_S = 24 * 3600
MIN_SAMPLE_RATE, MAX_SAMPLE_RATE = 4000, 384_000
MAX_CHANNELS = 32
# Timestamps jitter by less than this, and one lost packet moves them by more.
JITTER_S = 0.015
# Speech that may be further than this from its true time is not trusted.
TIMING_TOLERANCE_S = 0.1


class Decoder(ABC):
    """One track of one file, whose first sample is number 0."""

    clock_s: float = 0
    """The file's timestamp for that sample."""
    n_trimmed = 0
    """Samples of codec delay that were dropped before it."""
    n_tracks = 1
    """In the file."""

    def __init__(
        self, name: str, encoding: str, sample_rate: int, n_channels: int, stated_s: float | None
    ) -> None:
        """`stated_s` is the length by the file's header, which may be wrong."""
        self.name, self.encoding, self.stated_s = name, encoding, stated_s
        self.sample_rate, self.n_channels = sample_rate, n_channels
        if not MIN_SAMPLE_RATE <= sample_rate <= MAX_SAMPLE_RATE:
            raise InputError(
                f"{name} has a sample rate of {sample_rate} Hz, outside {MIN_SAMPLE_RATE} to "
                f"{MAX_SAMPLE_RATE} Hz; convert it to 16 kHz"
            )
        if n_channels > MAX_CHANNELS:
            raise InputError(
                f"{name} has {n_channels} channels, over the limit of {MAX_CHANNELS}; "
                "extract the two speakers"
            )

    def require_within_limit(self, duration_s: float) -> None:
        if duration_s > MAX_DURATION_S:
            raise InputError(
                f"{self.name} lasts {duration_s / 3600:,.1f} hours or more, over the limit of "
                f"{MAX_DURATION_S // 3600}; split it"
            )

    @abstractmethod
    def read(self, start: int, stop: int) -> Floats:
        """Return samples [start, stop) as [n, channels], fewer at the file's end."""

    @abstractmethod
    def close(self) -> None:
        """Release the codec. The stream stays open."""

    def guess_length_s(self) -> float | None:
        """Return the stated length, or what the file's start and its size suggest."""
        return self.stated_s

    @property
    def filled_s(self) -> float:
        """The silence that stands for missing packets in the part that was read."""
        return 0

    @property
    def has_untimed_joins(self) -> bool:
        """Whether that part joins chunks with no record of the time between them."""
        return False

    def warnings(self) -> list[str]:
        """Return what had to be mended in the part that was read."""
        return []

    def doubts(self) -> list[str]:
        """Return why the timing of what was read cannot be trusted, each with its remedy."""
        return []
