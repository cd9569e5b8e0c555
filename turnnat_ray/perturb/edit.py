"""An edit as data: what is replaced on each channel, and the clips to cut around it.

Times are whole milliseconds. The same description renders to audio or to bare timing.
"""

from dataclasses import dataclass, replace
from typing import Any

from pydantic import TypeAdapter

from turnnat_ray.timing.annotation import Annotation


@dataclass(frozen=True)
class Splice:
    """Replaces [start_ms, end_ms) of one source channel with `length_ms` of other material."""

    channel: int
    start_ms: int
    end_ms: int
    length_ms: int
    donor_ms: int | None = None
    """Where the material starts on the same channel of the source; None for room tone."""
    gain: float = 1.0


@dataclass(frozen=True)
class Piece:
    """A stretch of one channel of a clip."""

    length_ms: int
    source_ms: int
    """Where it starts in the source; for room tone, the place whose sound it should match."""
    gain: float = 1.0
    is_tone: bool = False


@dataclass(frozen=True)
class Edit:
    """One perturbation as data, which renders to audio or to bare timing."""

    edit_type: str
    splices: tuple[Splice, ...]
    """In time order on each channel. Both channels grow or shrink alike."""
    span_ms: tuple[int, int]
    """The unnatural moment, on the edited timeline."""
    times_ms: dict[str, int]
    """The turn edges that a clip must cover, by name, on the edited timeline."""
    details: dict[str, Any]

    @property
    def growth_ms(self) -> int:
        return sum(s.length_ms - (s.end_ms - s.start_ms) for s in self.splices if s.channel == 0)


@dataclass(frozen=True)
class Candidate:
    """An edit with its two clips, which start together before anything changes."""

    edit: Edit
    start_ms: int
    natural_length_ms: int
    edited_length_ms: int

    def natural_pieces(self) -> list[Piece]:
        return [Piece(self.natural_length_ms, self.start_ms)]

    def edited_pieces(self, channel: int) -> list[Piece]:
        pieces, position_ms = [], self.start_ms
        for splice in (s for s in self.edit.splices if s.channel == channel):
            pieces.append(Piece(splice.start_ms - position_ms, position_ms))
            material = Piece(splice.length_ms, splice.start_ms, splice.gain, is_tone=True)
            if splice.donor_ms is not None:
                material = replace(material, source_ms=splice.donor_ms, is_tone=False)
            pieces.append(material)
            position_ms = splice.end_ms
        pieces.append(Piece(self.edited_length_ms - sum(p.length_ms for p in pieces), position_ms))
        return [piece for piece in pieces if piece.length_ms]


CANDIDATE_JSON = TypeAdapter(Candidate)


def _cut(annotation: Annotation, tracks: list[list[Piece]]) -> Annotation:
    rows = []
    starts_ms, ends_ms = annotation.spans_ms.T
    for channel, pieces in enumerate(tracks):
        offset_ms = 0
        for piece in pieces:
            low, high = piece.source_ms, piece.source_ms + piece.length_ms
            inside = (annotation.channels == channel) & (starts_ms < high) & (ends_ms > low)
            for index in () if piece.is_tone else inside.nonzero()[0]:
                start_ms = max(starts_ms[index], low) - low + offset_ms
                end_ms = min(ends_ms[index], high) - low + offset_ms
                rows.append((channel, start_ms / 1000, end_ms / 1000, annotation.texts[index]))
            offset_ms += piece.length_ms
    return replace(Annotation.of(rows, offset_ms / 1000), speakers=annotation.speakers)


def render_timing(candidate: Candidate, annotation: Annotation) -> tuple[Annotation, Annotation]:
    """Return the natural and the edited clip's spans."""
    return (
        _cut(annotation, [candidate.natural_pieces()] * 2),
        _cut(annotation, [candidate.edited_pieces(channel) for channel in (0, 1)]),
    )
