"""Choosing the clips around an edit."""

import numpy as np

from turnnat_ray.arrays import Bools, Ints
from turnnat_ray.perturb.edit import Candidate, Edit
from turnnat_ray.perturb.settings import EditSettings
from turnnat_ray.timing.activity import FRAME_MS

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
