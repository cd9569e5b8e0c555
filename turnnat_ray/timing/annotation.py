"""Timed spans of speech, from a transcript or an annotation, and the activity they imply."""

from dataclasses import dataclass, field, replace
from operator import itemgetter

import numpy as np

from turnnat_ray.arrays import Bools, Ints
from turnnat_ray.timing.activity import FRAME_MS, fill, join_close

# Aligned words are tighter than what a VAD reports, and models should see one kind of activity.
WIDEN_BEFORE_MS = 20
WIDEN_AFTER_MS = 40
LOOSE_EDGE_MS = 400


@dataclass(frozen=True)
class Annotation:
    """Parallel arrays with one entry per span, in order of start."""

    channels: Ints
    spans_ms: Ints
    texts: list[str]
    duration_ms: int
    speakers: tuple[str, ...] = ()
    """What its file calls channels 0 and 1."""
    has_channels: bool = True
    """Whether its file says which is channel 0, or they are only sorted by name."""
    others_ms: Ints = field(default_factory=lambda: np.zeros((0, 2), np.int64))
    """Where somebody else speaks, so that a silence of the two is no wait."""
    warnings: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()
    """Why its times cannot stand in for audio."""

    @classmethod
    def of(
        cls, rows: list[tuple[int, float, float, str]], duration_s: float | None = None
    ) -> "Annotation":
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

    def shifted(self, by_ms: int) -> "Annotation":
        """Return it later, or earlier, but no part before 0."""
        spans_ms, others_ms = (
            np.maximum(0, own + by_ms) for own in (self.spans_ms, self.others_ms)
        )
        return replace(self, spans_ms=spans_ms, others_ms=others_ms)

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

    def _words_on_one_side(
        self, index: int, time_ms: int, is_before: bool, n_undivided: int
    ) -> list[str]:
        """Share a span's words out by time. A time near either end leaves it whole."""
        (start_ms, end_ms), words = self.spans_ms[index].tolist(), self.texts[index].split()
        left_out_ms = end_ms - time_ms if is_before else time_ms - start_ms
        if left_out_ms <= LOOSE_EDGE_MS or len(words) <= n_undivided:
            return words
        n_before = round(len(words) * (time_ms - start_ms) / (end_ms - start_ms))
        return words[:n_before] if is_before else words[n_before:]

    def words_until(
        self, channel: int, start_ms: int, end_ms: int, n_undivided: int = 1
    ) -> list[str]:
        """Return `text_in`'s words, without those of a long span that come after `end_ms`.

        A span of up to `n_undivided` words stays whole.
        """
        spans = self._spans_in(channel, start_ms, end_ms)
        return [
            word for n in spans for word in self._words_on_one_side(n, end_ms, True, n_undivided)
        ]

    def words_from(self, channel: int, start_ms: int, end_ms: int) -> list[str]:
        """Return `text_in`'s words, without those of a long span that come before `start_ms`."""
        spans = self._spans_in(channel, start_ms, end_ms)
        return [word for n in spans for word in self._words_on_one_side(n, start_ms, False, 1)]

    def as_segments(self) -> list[dict[str, int | float | str]]:
        """Return the spans as they are written in JSON."""
        named = {c: {"speaker": n} for c, n in enumerate(self.speakers) if n and not n.isdigit()}
        return [
            {"channel": channel, "start": start_ms / 1000, "end": end_ms / 1000, "text": text}
            | named.get(channel, {})
            for channel, (start_ms, end_ms), text in zip(
                self.channels.tolist(), self.spans_ms.tolist(), self.texts, strict=True
            )
        ]
