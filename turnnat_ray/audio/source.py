"""A conversation's audio as two aligned channels, whatever files hold it."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np

from turnnat_ray.arrays import Floats
from turnnat_ray.audio.decode import open_tracks
from turnnat_ray.audio.decoder import Decoder
from turnnat_ray.audio.files import File
from turnnat_ray.audio.redaction import Redaction, read_redactions
from turnnat_ray.audio.resample import read_resampled
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage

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
        f"{cause}, and turn-taking needs one speaker per channel. To score it, give a transcript "
        "or RTTM with speaker labels, beside it under the same name or with --timing "
        "(--allow-mono doubles it, for DialogNLL alone)"
    )


@dataclass(frozen=True, slots=True)
class AudioSource:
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

    def redactions(self) -> list[Redaction]:
        session = [File(self.session_json)] if self.session_json else []
        return read_redactions(self.sidecars) + read_redactions(session)


def much_is_missing(decoded_s: float, stated_s: float) -> bool:
    """Tell whether the decoded length falls short of the stated one beyond the tolerance."""
    return stated_s - decoded_s > max(LENGTH_TOLERANCE_S, LENGTH_TOLERANCE_SHARE * stated_s)


def _read_at(decoder: Decoder, rate: int, start: int, stop: int) -> Floats:
    return read_resampled(lambda a, b: decoder.read(a, b).T, decoder.sample_rate, rate, start, stop)


class ConversationAudio:
    """Open audio. Samples are float32 [2, n], at `sample_rate`, with no gain change."""

    def __init__(self, source: AudioSource, files: Sequence[Sequence[Decoder]]) -> None:
        """`files` holds each file's tracks, whose channels are numbered through."""
        self.warnings: list[str] = []
        """Complete once `blocks` has run to the end."""
        self.doubts: list[str] = []
        """Why its timing cannot be trusted; complete likewise."""
        offered = [[(t, c) for t in tracks for c in range(t.n_channels)] for tracks in files]
        self.n_channels = sum(map(len, offered))
        self.is_mono = self.n_channels == 1
        if len(files) == 1:
            self._speakers = [offered[0][c] for c in self._pick_channels(source)]
        else:
            self._speakers = [channels[0] for channels in offered]
            self.warnings += [
                f"speaker {speaker}'s file has {len(channels)} channels, and the first was used"
                for speaker, channels in enumerate(offered)
                if len(channels) > 1
            ]
        self._decoders = list(dict.fromkeys(decoder for decoder, _ in self._speakers))
        self._lengths = dict.fromkeys(self._decoders, 0)
        self.encoding = " and ".join(dict.fromkeys(d.encoding for d in self._decoders))
        rates = [decoder.sample_rate for decoder in self._decoders]
        self.sample_rate = max(rates)
        if len(set(rates)) > 1:
            self.warnings.append(
                f"the speakers' sample rates are {rates[0]} and {rates[1]} Hz, "
                "and the lower was raised"
            )
        self._redactions = source.redactions()
        if stretches := {(start_s, end_s) for _, start_s, end_s in self._redactions}:
            redacted_s = sum(end_s - start_s for start_s, end_s in stretches)
            self.warnings.append(f"{redacted_s:.1f} s are redacted, and count as silence")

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
        parts = {decoder: _read_at(decoder, rate, start, stop) for decoder in self._decoders}
        samples = np.empty((2, max(part.shape[1] for part in parts.values())), np.float32)
        for row, (decoder, channel) in zip(samples, self._speakers, strict=True):
            if n_read := parts[decoder].shape[1]:
                row[:n_read] = parts[decoder][channel]
                self._lengths[decoder] = max(self._lengths[decoder], start + n_read)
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
        self.warnings = list(dict.fromkeys([*self.warnings, *self._length_warnings()]))
        self.doubts = list(dict.fromkeys(doubt for d in self._decoders for doubt in d.doubts()))

    def _length_warnings(self) -> Iterator[str]:
        lengths_s = [self._lengths[decoder] / self.sample_rate for decoder in self._decoders]
        for speaker, (decoder, length_s) in enumerate(zip(self._decoders, lengths_s, strict=True)):
            whose = f"speaker {speaker}: " if len(self._decoders) == 2 else ""
            yield from (whose + warning for warning in decoder.warnings())
            if decoder.stated_s and much_is_missing(length_s, decoder.stated_s):
                yield (
                    f"{whose}the file is truncated or damaged, with {length_s:.1f} s "
                    f"of the {decoder.stated_s:.1f} s that its header states"
                )
            if (padded_s := max(lengths_s) - length_s) > SPEAKER_LENGTH_TOLERANCE_S:
                yield f"{whose}the audio is {padded_s:.2f} s shorter, and was padded at the end"


@contextmanager
def open_audio(source: AudioSource) -> Iterator[ConversationAudio]:
    """Open a conversation's files as two channels, for the length of a `with` block."""
    with ExitStack() as stack:
        files = [stack.enter_context(open_tracks(file)) for file in source.files]
        yield ConversationAudio(source, files)
