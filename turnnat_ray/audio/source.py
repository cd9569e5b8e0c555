"""A conversation's audio as two aligned channels, whatever files hold it."""

import struct
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np

from turnnat_ray.arrays import Floats
from turnnat_ray.audio.decode import REMEDY as JOINED_REMEDY
from turnnat_ray.audio.decode import open_tracks
from turnnat_ray.audio.decoder import (
    MAX_DURATION_S,
    TIMING_TOLERANCE_S,
    Decoder,
    clock_warnings,
    origin_s,
    starts_of,
)
from turnnat_ray.audio.files import File, Redaction, read_redactions
from turnnat_ray.audio.resample import read_resampled
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.work import QuicklyPickled

BLOCK_S = 16
# Lengths that differ by less are put down to codecs and rounding.
LENGTH_TOLERANCE_S = 1.0
LENGTH_TOLERANCE_SHARE = 0.02
SPEAKER_LENGTH_TOLERANCE_S = 0.1
MONO_WAS_DOUBLED = "mono audio was doubled, so all speech counts as overlap"


class MonoError(InputError):
    """Audio that has both voices in one signal."""


def mono_error(cause: str) -> MonoError:
    """Return the refusal of such audio, with its remedies."""
    return MonoError(
        f"{cause}, and this needs each voice on a channel of its own "
        "(--allow-mono doubles it, as the published code does)"
    )


@dataclass(frozen=True, slots=True)
class AudioSource(QuicklyPickled):
    """Where the audio is, in one two-channel file or one file per speaker, and how to take it."""

    paths: tuple[str, ...]
    channels: tuple[int, ...] | None = None
    allow_mono: bool = False
    suppress_leakage: bool = False
    """Applies to speech activity. The samples stay as they are."""
    member: str = ""
    """The audio's name inside the one path, if that is a tar archive."""
    stated_sidecars: tuple[str, ...] = ()
    """One per path, or members of the archive. A blank one is the audio's `.json` twin."""
    session_json: str = ""
    """The JSON that named the speakers' files, whose redactions hold for both."""
    track_offset_s: float = 0
    """How much later than the first speaker's track the second's began."""

    @property
    def delays_s(self) -> tuple[float, float]:
        """The silence that the stated offset puts before each speaker."""
        return max(0.0, -self.track_offset_s), max(0.0, self.track_offset_s)

    @property
    def files(self) -> list[File]:
        return [File(path, self.member) for path in self.paths]

    @property
    def name(self) -> str:
        return " and ".join(map(str, self.files))

    @property
    def sidecars(self) -> list[File]:
        """Where each file's JSON is, if it has one."""
        stated = self.stated_sidecars or ("",) * len(self.paths)
        if self.member:
            return [File(self.paths[0], stated[0] or storage.with_suffix(self.member, ".json"))]
        return [
            File(sidecar or storage.with_suffix(path, ".json"), is_guess=not sidecar)
            for path, sidecar in zip(self.paths, stated, strict=True)
        ]

    def open_tracks(self, file: File) -> AbstractContextManager[list[Decoder]]:
        return open_tracks(file)

    def redactions(self) -> list[Redaction]:
        session = [File(self.session_json)] if self.session_json else []
        return read_redactions(self.sidecars) + read_redactions(session)


def much_is_missing(decoded_s: float, stated_s: float) -> bool:
    """Tell whether the decoded length falls short of the stated one beyond the tolerance."""
    return stated_s - decoded_s > max(LENGTH_TOLERANCE_S, LENGTH_TOLERANCE_SHARE * stated_s)


@dataclass(eq=False, slots=True)
class _Track:
    """A decoder's sound, at its place in the recording."""

    decoder: Decoder
    lead_s: float
    """The silence before it that the file's timestamps imply."""
    delay_s: float
    """The further silence before it that `--track-offset-s` asks for."""
    n_read: int = 0
    """How many samples have been read, at the recording's rate."""

    def _read_own(self, start: int, stop: int) -> Floats:
        decoder = self.decoder
        n_before = round((self.lead_s + self.delay_s) * decoder.sample_rate)
        if start >= n_before:
            return decoder.read(start - n_before, stop - n_before).T
        if stop <= n_before:
            return np.zeros((decoder.n_channels, max(0, stop - start)), np.float32)
        return np.pad(decoder.read(0, stop - n_before).T, ((0, 0), (n_before - start, 0)))

    def read(self, rate: int, start: int, stop: int) -> Floats:
        samples = read_resampled(self._read_own, self.decoder.sample_rate, rate, start, stop)
        if samples.size:
            self.n_read = max(self.n_read, start + samples.shape[1])
        return samples


class ConversationAudio:
    """Open audio. Samples are float32 [2, n], at `sample_rate`, with no gain change."""

    def __init__(self, source: AudioSource, open_file: Callable[[File], list[Decoder]]) -> None:
        """`open_file` gives a file's tracks, whose channels are numbered through."""
        files = [open_file(file) for file in source.files]
        self.warnings: list[str] = []
        """Complete once `blocks` has run to the end."""
        offered = [[(t, c) for t in tracks for c in range(t.n_channels)] for tracks in files]
        self.n_channels = sum(map(len, offered))
        self.is_mono = self.n_channels == 1
        if len(files) == 1:
            speakers = [offered[0][c] for c in self._pick_channels(source)]
        else:
            speakers = [channels[0] for channels in offered]
            self.warnings += [
                f"speaker {speaker}'s file has {len(channels)} channels, and the first was used"
                for speaker, channels in enumerate(offered)
                if len(channels) > 1
            ]
        decoders = [decoder for decoder, _ in speakers]
        leads_s, clock_doubts = starts_of(decoders, files)
        if source.track_offset_s:
            self._check_offset(source)
            if decoders[0] is decoders[1]:
                # One decoder would have to go back and forth between the two places.
                decoders[1] = open_file(source.files[0])[files[0].index(decoders[0])]
        self._clock_doubts = () if source.track_offset_s else clock_doubts
        self._is_on_one_clock = not clock_doubts
        tracks = {d: _Track(d, leads_s[i], source.delays_s[i]) for i, d in enumerate(decoders)}
        self._tracks = list(tracks.values())
        self._speakers = [(tracks[d], c) for d, (_, c) in zip(decoders, speakers, strict=True)]
        self._is_one_track = speakers[0][0] is speakers[1][0]
        self.encoding = " and ".join(dict.fromkeys(d.encoding for d in tracks))
        rates = [decoder.sample_rate for decoder in tracks]
        self.sample_rate = max(rates)
        if len(set(rates)) > 1:
            self.warnings.append(
                f"the speakers' sample rates are {rates[0]} and {rates[1]} Hz, "
                "and the lower was raised"
            )
        redactions = source.redactions()
        # A redaction is in the time of its file, as that would play alone.
        shifts_s = [
            track.delay_s + track.lead_s - (own.clock_s - origin_s(file))
            for (track, _), (own, _), file in zip(
                self._speakers, speakers, (files[0], files[-1]), strict=True
            )
        ]
        self._redactions = [
            Redaction(c, start_s + shifts_s[c], end_s + shifts_s[c])
            for c, start_s, end_s in redactions
        ]
        stretches = {(start_s, end_s) for _, start_s, end_s in redactions}
        if redacted_s := sum(end_s - start_s for start_s, end_s in stretches):
            self.warnings.append(f"{redacted_s:.1f} s are redacted, and count as silence")

    def _check_offset(self, source: AudioSource) -> None:
        if self.is_mono:
            raise InputError(
                f"{source.name} is mono, so it has no track to move; leave out --track-offset-s"
            )
        if not abs(source.track_offset_s) < MAX_DURATION_S:
            raise InputError(
                f"{source.name}: a track offset of {source.track_offset_s:g} s is longer than any "
                "recording; give it in seconds"
            )

    def _pick_channels(self, source: AudioSource) -> list[int]:
        name, n_channels = source.name, self.n_channels
        if n_channels == 1:
            if not source.allow_mono:
                raise mono_error(f"{name} is mono")
            self.warnings.append(MONO_WAS_DOUBLED)
            return [0, 0]
        if source.channels and max(source.channels) >= n_channels:
            raise InputError(
                f"{name} has {n_channels} channels, numbered from 0, "
                f"so no channel {max(source.channels)}"
            )
        if not source.channels and n_channels > 2:
            raise InputError(f"{name} has {n_channels} channels; pick two with --channels I,J")
        return list(source.channels or (0, 1))

    def read(self, start: int, stop: int) -> Floats:
        """Return samples [start, stop), fewer where the recording ends first."""
        rate = self.sample_rate
        parts = {track: track.read(rate, start, stop) for track in self._tracks}
        samples = np.empty((2, max(part.shape[1] for part in parts.values())), np.float32)
        for row, (track, channel) in zip(samples, self._speakers, strict=True):
            if n_read := parts[track].shape[1]:
                row[:n_read] = parts[track][channel]
            row[n_read:] = 0
        for channel, start_s, end_s in self._redactions:
            first, last = (max(0, round(time_s * rate) - start) for time_s in (start_s, end_s))
            samples[channel, first:last] = 0
        return samples

    def blocks(self) -> Iterator[Floats]:
        """Yield the whole recording in order, a few seconds at a time."""
        n_block, start = BLOCK_S * self.sample_rate, 0
        while (block := self.read(start, start + n_block)).size:
            yield block
            start += n_block
        self.warnings = list(dict.fromkeys([*self.warnings, *self._track_warnings()]))

    @property
    def doubts(self) -> list[str]:
        """Why the timing of what has been read cannot be trusted."""
        return list(dict.fromkeys([*self._clock_doubts, *self._track_doubts()]))

    def _whose(self, speaker: int) -> str:
        return "" if self._is_one_track else f"speaker {speaker}: "

    def _padded_s(self, track: _Track) -> float:
        """Return how much earlier than the other a track ends, unless the offset explains it."""
        early_s = max((other.n_read - track.n_read) / self.sample_rate for other in self._tracks)
        early_without_offset_s = max(
            (other.n_read - track.n_read) / self.sample_rate - (other.delay_s - track.delay_s)
            for other in self._tracks
        )
        return early_s if early_without_offset_s > SPEAKER_LENGTH_TOLERANCE_S else 0

    def _track_warnings(self) -> Iterator[str]:
        for speaker, track in enumerate(self._tracks):
            decoder, whose = track.decoder, self._whose(speaker)
            if self._is_on_one_clock:
                yield from (whose + warning for warning in clock_warnings(decoder, track.lead_s))
            yield from (whose + warning for warning in decoder.warnings())
            length_s = track.n_read / self.sample_rate - track.lead_s - track.delay_s
            if decoder.stated_s and much_is_missing(length_s, decoder.stated_s):
                yield (
                    f"{whose}the file is truncated or damaged, with {length_s:.1f} s "
                    f"of the {decoder.stated_s:.1f} s that its header states"
                )
            if (padded_s := self._padded_s(track)) > SPEAKER_LENGTH_TOLERANCE_S:
                yield f"{whose}the audio is {padded_s:.2f} s shorter, and was padded at the end"

    def _track_doubts(self) -> Iterator[str]:
        for speaker, track in enumerate(self._tracks):
            yield from (self._whose(speaker) + doubt for doubt in track.decoder.doubts())
        # Time lost between one speaker's chunks moves all that follows against the other.
        apart_s = max(map(self._padded_s, self._tracks))
        if apart_s > TIMING_TOLERANCE_S and any(t.decoder.has_untimed_joins for t in self._tracks):
            yield (
                f"a speaker's file is joined chunks, and ends {apart_s:.2f} s apart from the "
                f"other's, so time may be missing between them; {JOINED_REMEDY}"
            )


@contextmanager
def open_audio(source: AudioSource) -> Iterator[ConversationAudio]:
    """Open a conversation's files as two channels, for the length of a `with` block."""
    with ExitStack() as stack:
        yield ConversationAudio(source, lambda file: stack.enter_context(source.open_tracks(file)))


def read_excerpt(source: AudioSource, rate: int, start: int, stop: int) -> Floats:
    """Return samples [start, stop) of the whole recording at `rate`, with zeros past its end."""
    with open_audio(source) as audio:
        samples = read_resampled(audio.read, audio.sample_rate, rate, start, stop)
    return np.pad(samples, ((0, 0), (0, stop - start - samples.shape[1])))


IEEE_FLOAT, SAMPLE_BYTES = 3, 4
FRAMES_AT_ONCE = 1 << 15


def _header(n_channels: int, n_frames: int, rate: int) -> bytes:
    frame_bytes = n_channels * SAMPLE_BYTES
    layout = IEEE_FLOAT, n_channels, rate, rate * frame_bytes, frame_bytes, 8 * SAMPLE_BYTES, 0
    chunks = (
        struct.pack("<4sIHHIIHHH", b"fmt ", 18, *layout)
        + struct.pack("<4sII", b"fact", 4, n_frames)
        + struct.pack("<4sI", b"data", n_frames * frame_bytes)
    )
    return (
        struct.pack("<4sI4s", b"RIFF", 4 + len(chunks) + n_frames * frame_bytes, b"WAVE") + chunks
    )


def write_wav(location: str, samples: Floats, sample_rate: int) -> None:
    """Write [channels, n] samples as 32-bit float WAV."""
    # libsndfile stamps float WAVs with the time, so equal clips would differ in bytes. SciPy takes
    # longer to import, and to get a whole interleaved copy, than the writing does.
    with storage.write_atomically(location) as stream:
        stream.write(_header(len(samples), samples.shape[1], sample_rate))
        for start in range(0, samples.shape[1], FRAMES_AT_ONCE):
            stream.write(
                np.stack([*samples[:, start : start + FRAMES_AT_ONCE]], 1, dtype="<f4").data
            )
