"""Timed segments of speech, with any words that they hold. All times are in milliseconds."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from turnnat_ray.arrays import Bools, Ints
from turnnat_ray.timing.activity import FRAME_MS, fill, join_close, lengths
from turnnat_ray.timing.words import word_boundary

# Aligned words are tighter than what a VAD reports, and models should see one kind of activity.
WIDEN_BEFORE_MS = 20
WIDEN_AFTER_MS = 40
LOOSE_EDGE_MS = 400
"""How far a transcript's segment may reach beyond its words."""


class Segment(NamedTuple):
    """One stretch of one channel's speech."""

    start_ms: int
    end_ms: int
    channel: int

    @property
    def length_ms(self) -> int:
        return self.end_ms - self.start_ms


@dataclass(frozen=True)
class Segments:
    """Segments of both channels, as parallel arrays in order of start.

    They hold a transcript's words, an annotation's spans, or the speech that a detector found. The
    fields after `duration_ms` are what a file says beside its segments.
    """

    channels: Ints
    spans_ms: Ints
    texts: list[str]
    """Blank where the words are not known."""
    duration_ms: int
    """The length of the whole recording."""
    speakers: tuple[str, ...] = ()
    """The file's names for the speakers on channels 0 and 1."""
    has_channels: bool = True
    """False if the file does not say who is on channel 0, so that the speakers go by name."""
    others_ms: Ints = field(default_factory=lambda: np.zeros((0, 2), np.int64))
    """Where somebody else speaks, so that a silence of the two is no wait."""
    transfer_ms: int | None = None
    """When whoever the agent hands the call to first speaks."""
    warnings: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()
    """The reasons why these times cannot stand in for audio."""

    @classmethod
    def of(
        cls, rows: list[tuple[int, float, float, str]], duration_s: float | None = None
    ) -> "Segments":
        """Build from (channel, start_s, end_s, text) rows in any order."""
        rows = sorted(rows, key=itemgetter(1, 2, 0, 3))
        channels, starts_s, ends_s, texts = zip(*rows, strict=True) if rows else ((),) * 4
        spans_ms = np.rint(1000 * np.column_stack([starts_s, ends_s])).astype(np.int64)
        return cls(
            np.array(channels, np.int64),
            spans_ms,
            list(texts),
            max(round(1000 * (duration_s or 0)), int(spans_ms.max(initial=0))),
        )

    @classmethod
    def of_spans(cls, spans_ms: Sequence[Ints]) -> "Segments":
        """Build segments without words from each channel's [start, end) rows."""
        every = np.concatenate(spans_ms)
        channels = np.repeat(np.arange(len(spans_ms)), [len(own) for own in spans_ms])
        order = np.argsort(every[:, 0], kind="stable")
        return cls(channels[order], every[order], [""] * len(every), int(every.max(initial=0)))

    @property
    def starts_ms(self) -> Ints:
        return self.spans_ms[:, 0]

    @property
    def ends_ms(self) -> Ints:
        return self.spans_ms[:, 1]

    @property
    def lengths_ms(self) -> Ints:
        return lengths(self.spans_ms)

    def where(self, chosen: Bools) -> "Segments":
        """Return the segments for which `chosen` is true."""
        texts = list(compress(self.texts, chosen.tolist()))
        return replace(
            self, channels=self.channels[chosen], spans_ms=self.spans_ms[chosen], texts=texts
        )

    def merged(self, max_gap_ms: int) -> "Segments":
        """Join each channel's segments across gaps of up to `max_gap_ms`, leaving out the words."""
        return Segments.of_spans([join_close(self.spans_of(c), max_gap_ms) for c in (0, 1)])

    def after(self, time_ms: int) -> "Segments":
        """Cut off all that lies before a time, with its share of a divided segment's words."""
        starts_ms, ends_ms = self.spans_ms.T
        texts = list(self.texts)
        for index in np.flatnonzero((starts_ms < time_ms) & (time_ms < ends_ms)).tolist():
            texts[index] = " ".join(self._split_words(index, time_ms)[1])
        cut = replace(self, spans_ms=np.maximum(self.spans_ms, time_ms), texts=texts)
        return cut.where((starts_ms >= time_ms) | (ends_ms > time_ms))

    def shifted(self, by_ms: int) -> "Segments":
        """Move all segments later, or earlier, but no part of one before 0."""
        spans_ms, others_ms = (
            np.maximum(0, own + by_ms) for own in (self.spans_ms, self.others_ms)
        )
        transfer_ms = self.transfer_ms and self.transfer_ms + by_ms
        return replace(self, spans_ms=spans_ms, others_ms=others_ms, transfer_ms=transfer_ms)

    def spans_of(self, channel: int) -> Ints:
        """Return one speaker's spans in milliseconds, as they are stated."""
        return self.spans_ms[self.channels == channel]

    def speech_ms(self, channel: int) -> Ints:
        """Return one speaker's widened, disjoint [start, end) spans."""
        widened = self.spans_of(channel) + np.array([-WIDEN_BEFORE_MS, WIDEN_AFTER_MS])
        return join_close(widened.clip(0, self.duration_ms), 0)

    def activity(self) -> Bools:
        """Return uncleaned activity, framed as VAD spans are."""
        n_frames = self.duration_ms // FRAME_MS
        return np.array([fill(self.speech_ms(c) // FRAME_MS, n_frames) for c in (0, 1)])

    def _spans_in(self, channel: int, start_ms: int, end_ms: int) -> list[int]:
        starts, ends = self.spans_ms.T
        inside = (self.channels == channel) & (starts < end_ms) & (ends > start_ms)
        return inside.nonzero()[0].tolist()

    def text_in(self, channel: int, start_ms: int, end_ms: int) -> str:
        """Return what a speaker says in spans that overlap [start_ms, end_ms)."""
        spans = self._spans_in(channel, start_ms, end_ms)
        return " ".join(filter(None, (self.texts[index] for index in spans)))

    def _split_words(self, index: int, time_ms: int) -> tuple[list[str], list[str]]:
        """Return the words of one segment that come before a time within it, and the rest."""
        (start_ms, end_ms), words = self.spans_ms[index].tolist(), self.texts[index].split()
        share = (time_ms - start_ms) / (end_ms - start_ms)
        n_before = word_boundary(words, share, range(len(words) + 1))
        return words[:n_before], words[n_before:]

    def words_until(
        self, channel: int, start_ms: int, end_ms: int, n_undivided: int = 1
    ) -> list[str]:
        """Return the words of `text_in`, without those of a long segment that follow `end_ms`.

        A segment of up to `n_undivided` words stays whole.
        """
        found = []
        for index in self._spans_in(channel, start_ms, end_ms):
            words, overhang_ms = self.texts[index].split(), self.spans_ms[index, 1] - end_ms
            is_divided = overhang_ms > LOOSE_EDGE_MS and len(words) > n_undivided
            found += self._split_words(index, end_ms)[0] if is_divided else words
        return found

    def words_from(self, channel: int, start_ms: int, end_ms: int) -> list[str]:
        """Return the words of `text_in`, without those of a long segment before `start_ms`."""
        found = []
        for index in self._spans_in(channel, start_ms, end_ms):
            words, overhang_ms = self.texts[index].split(), start_ms - self.spans_ms[index, 0]
            is_divided = overhang_ms > LOOSE_EDGE_MS and len(words) > 1
            found += self._split_words(index, start_ms)[1] if is_divided else words
        return found

    def to_json(self) -> list[dict[str, int | float | str]]:
        """Return the segments as they are written in JSON, with times in seconds."""
        named = {c: {"speaker": n} for c, n in enumerate(self.speakers) if n and not n.isdigit()}
        return [
            {"channel": channel, "start": start_ms / 1000, "end": end_ms / 1000, "text": text}
            | named.get(channel, {})
            for channel, (start_ms, end_ms), text in zip(
                self.channels.tolist(), self.spans_ms.tolist(), self.texts, strict=True
            )
        ]
