"""An edit as data: what is replaced on each channel, the clips to cut, and its record.

Times are whole milliseconds. The same description renders to audio or to bare timing.
"""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from turnnat_ray.arrays import Bools, Ints
from turnnat_ray.perturb.settings import EditSettings
from turnnat_ray.timing.activity import FRAME_MS
from turnnat_ray.timing.segments import Segments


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


def _cut(annotation: Segments, tracks: list[list[Piece]]) -> Segments:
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
    return replace(Segments.of(rows, offset_ms / 1000), speakers=annotation.speakers)


def render_timing(candidate: Candidate, annotation: Segments) -> tuple[Segments, Segments]:
    """Return the natural and the edited clip's spans."""
    return (
        _cut(annotation, [candidate.natural_pieces()] * 2),
        _cut(annotation, [candidate.edited_pieces(channel) for channel in (0, 1)]),
    )


# A scorer skips 3 s of context and pools the 2 s before an edge; its last 2 s have no label.
LEAD_IN_MS = 5000
LEAD_OUT_MS = 2000
GUARD_MS = 350
START_STEP_MS = 80
POSITION_RANGE = (0.18, 0.82)
POSITION_WEIGHT_S = 1.5


def _in_silence(mutual_silences_ms: Ints, starts_ms: Ints) -> Bools:
    """Tell which guards, by their starts, are quiet on both channels."""
    index = np.searchsorted(mutual_silences_ms[:, 0], starts_ms, side="right") - 1
    return (index >= 0) & (starts_ms + GUARD_MS <= mutual_silences_ms[index, 1])


def _grid(low_ms: int, high_ms: int, step_ms: int) -> Ints:
    return np.arange(-(-max(0, low_ms) // step_ms) * step_ms, high_ms + 1, step_ms)


def crop(
    edit: Edit, mutual_silences_ms: Ints, settings: EditSettings, rng: np.random.Generator
) -> Candidate | str:
    """Return the edit with clips that open and close in quiet, or the reason why there are none."""
    shortest_ms, longest_ms = int(1000 * settings.min_context_s), int(1000 * settings.max_context_s)
    growth_ms = edit.growth_ms
    protected = [*edit.times_ms.values(), *edit.span_ms]
    protected += [t for s in edit.splices for t in (s.start_ms, s.end_ms + growth_ms)]
    latest_start, required_end = min(protected) - LEAD_IN_MS, max(protected) + LEAD_OUT_MS
    same_length = settings.pair_crop == "length"
    earliest_end = required_end + (max(0, -growth_ms) if same_length else 0)
    if latest_start < 0:
        return "too near the recording's start"
    if earliest_end - latest_start > longest_ms:
        return "the turns and their margins do not fit in a clip"

    # Ends are on the edited timeline; starts lie before the two timelines part.
    starts = _grid(earliest_end - longest_ms, latest_start, START_STEP_MS)[:, None]
    starts = starts[_in_silence(mutual_silences_ms, starts[:, 0])]
    ends = _grid(earliest_end, latest_start + longest_ms, FRAME_MS)
    ends = ends[_in_silence(mutual_silences_ms, ends - growth_ms - GUARD_MS)]
    if same_length:
        ends = ends[_in_silence(mutual_silences_ms, ends - GUARD_MS)]
    lengths = ends - starts
    position = ((edit.span_ms[0] + required_end) / 2 - starts) / lengths
    allowed = (lengths >= shortest_ms) & (lengths <= longest_ms)
    allowed &= (position >= POSITION_RANGE[0]) & (position <= POSITION_RANGE[1])
    if not allowed.any():
        return "no clip around it opens and closes in quiet"
    if edit.edit_type == "shift_instead_of_hold":
        # A sentence heard twice would give the edited clip away.
        donor_ms, length_ms = edit.splices[0].donor_ms or 0, edit.splices[0].length_ms
        allowed &= (starts >= donor_ms + length_ms) | (ends <= donor_ms)
        if not allowed.any():
            return "the inserted turn would be heard twice"

    target_ms = min(longest_ms, required_end - edit.span_ms[0] + rng.uniform(18_000, 30_000))
    cost = np.abs(lengths - target_ms) / 1000
    cost += POSITION_WEIGHT_S * np.abs(position - rng.uniform(0.25, 0.75))
    row, column = np.unravel_index(np.where(allowed, cost, np.inf).argmin(), cost.shape)
    length = int(lengths[row, column])
    return Candidate(
        edit, int(starts[row, 0]), length if same_length else length - growth_ms, length
    )


def describe_edit(candidate: Candidate) -> dict[str, Any]:
    """Return `edit_meta`. Times are in the edited clip; `source_timeline_` twins are uncropped."""
    edit, start_ms = candidate.edit, candidate.start_ms
    times_ms = {"edit_start_ms": edit.span_ms[0], "edit_end_ms": edit.span_ms[1], **edit.times_ms}
    details = dict(edit.details)
    if "inserted_backchannels" in details:
        details["inserted_backchannels"] = [
            {
                "text": text,
                "start_ms": splice.start_ms - start_ms,
                "end_ms": splice.end_ms - start_ms,
                "source_start_ms": splice.donor_ms,
            }
            for text, splice in zip(details["inserted_backchannels"], edit.splices, strict=True)
        ]
    return {
        "edit_type": edit.edit_type,
        "num_edits": 1,
        "edits": [
            {
                "edit_type": edit.edit_type,
                **details,
                **{name: time_ms - start_ms for name, time_ms in times_ms.items()},
                **{f"source_timeline_{name}": time_ms for name, time_ms in times_ms.items()},
            }
        ],
        "source_splices": [asdict(splice) for splice in edit.splices],
        "short_context": {
            "enabled": True,
            "crop_start_ms": start_ms,
            "crop_end_ms": start_ms + candidate.edited_length_ms,
            "source_crop_start_ms": start_ms,
            "source_crop_end_ms": start_ms + candidate.natural_length_ms,
        },
    }
