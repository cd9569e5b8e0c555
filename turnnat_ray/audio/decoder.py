"""What every decoder offers, the limits that all keep, and where their tracks start in time."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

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
    """The file's timestamp of the first sample."""
    n_trimmed = 0
    """How many samples of codec delay were dropped before the first."""
    n_tracks = 1
    """How many audio tracks the file has."""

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
        """Whether the part that was read joins chunks with no record of the time between them."""
        return False

    def warnings(self) -> list[str]:
        """Return what had to be mended in the part that was read."""
        return []

    def doubts(self) -> list[str]:
        """Return why the timing of what was read cannot be trusted, each with its remedy."""
        return []


# A clock that starts before this counts from the start of the call, and a later one from anywhere.
MAX_LATE_START_S = 600
# RTP clocks start at random within 25 hours, so 1 unrelated pair in 700 comes this close.
MAX_SHARED_LAG_S = 60
UNRELATED_REMEDY = (
    "state how much later the second speaker's track began with --track-offset-s "
    "(0.001 if they began together)"
)


class Starts(NamedTuple):
    """The silence that goes before each speaker's first sample."""

    leads_s: tuple[float, float]
    doubts: tuple[str, ...] = ()


def origin_s(tracks: Sequence[Decoder]) -> float:
    """Return the time at which a recording begins, on the clock that its tracks share."""
    first_s = min(track.clock_s for track in tracks)
    return 0 if TIMING_TOLERANCE_S < first_s < MAX_LATE_START_S else first_s


def _share_a_clock(early: Decoder, late: Decoder, in_one_file: bool) -> bool:
    lag_s = late.clock_s - early.clock_s
    if lag_s <= TIMING_TOLERANCE_S or (in_one_file and lag_s < MAX_LATE_START_S):
        return True
    if not (in_one_file or late.clock_s < MAX_LATE_START_S or lag_s <= MAX_SHARED_LAG_S):
        return False
    # People who talk with each other are there at the same time.
    n_lag = round(lag_s * early.sample_rate)
    return bool(early.read(n_lag, n_lag + 1).size)


def starts_of(speakers: Sequence[Decoder], files: Sequence[Sequence[Decoder]]) -> Starts:
    """Lay two speakers' tracks on one clock, or start both at once and say why that is a guess."""
    first_s, second_s = (speaker.clock_s for speaker in speakers)
    early, late = sorted(speakers, key=lambda speaker: speaker.clock_s)
    if not _share_a_clock(early, late, in_one_file=len(files) == 1):
        reason = (
            f"the speakers' clocks start at {first_s:.2f} s and {second_s:.2f} s, "
            "and may have nothing to do with each other"
        )
        return Starts((0, 0), (f"{reason}; {UNRELATED_REMEDY}",))
    # A third track that began earlier keeps the two at the times that a player shows.
    tracks = [t for file in files for t in file if early.clock_s - t.clock_s < MAX_LATE_START_S]
    # Between files, a little is put down to their codecs.
    is_level = len(files) == 2 and late.clock_s <= TIMING_TOLERANCE_S
    zero_s = origin_s(tracks)
    first_s, second_s = (
        0 if is_level or clock_s - zero_s <= JITTER_S else clock_s - zero_s
        for clock_s in (first_s, second_s)
    )
    return Starts((first_s, second_s))


def clock_warnings(track: Decoder, lead_s: float) -> list[str]:
    """Return a warning if the track's timestamps do not start at zero."""
    if track.clock_s <= TIMING_TOLERANCE_S:
        return []
    mended = f"{lead_s:.2f} s of silence were put before it" if lead_s else "that was taken as 0"
    return [f"the audio's clock starts at {track.clock_s:.2f} s, and {mended}"]
