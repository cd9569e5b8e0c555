"""Where each speaker's track starts in the recording, by the files' clocks."""

from collections.abc import Sequence
from typing import NamedTuple

from turnnat_ray.audio.decoder import JITTER_S, TIMING_TOLERANCE_S, Decoder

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
    """Say what was made of a clock that does not start at zero."""
    if track.clock_s <= TIMING_TOLERANCE_S:
        return []
    mended = f"{lead_s:.2f} s of silence were put before it" if lead_s else "that was taken as 0"
    return [f"the audio's clock starts at {track.clock_s:.2f} s, and {mended}"]
