"""Finding the two speakers in one channel, and any third voice.

pyannote's model says where speakers change and overlap. The pieces between are clustered by their
voice prints. Each frame then goes to the likeliest voice, by a classifier that is fitted to this
call alone.
"""

from typing import NamedTuple

import numpy as np

from turnnat_ray.arrays import Bools, Doubles, Floats, Ints
from turnnat_ray.timing.activity import FRAME_HZ, lengths, runs, split
from turnnat_ray.timing.paths import best_path
from turnnat_ray.voices.prints import likeness, unit
from turnnat_ray.voices.segmentation import ALONE, HOP_FRAMES, TOGETHER, WINDOW_FRAMES

# Chosen on calls that were mixed down; docs/validation.md has the method.
MIN_PIECE_FRAMES, MAX_PIECE_FRAMES = 20, 100
MAX_PIECES = 600
"""A longer call's voices are learned from this many pieces, spread over all of it."""
MERGE_FROM, HEARD_APART_COST = 0.55, 0.3
"""Clusters merge while they are this alike, less the cost if pyannote hears them as two."""
MIN_SPEAKER_FRAMES, MIN_SPEAKER_SHARE, MIN_SPEAKER_TURNS = FRAME_HZ, 0.08, 3
THIRD_VOICE_UNDER, THIRD_VOICE_AMID_UNDER, MIN_THIRD_VOICE_FRAMES = 0.65, 0.35, 100
"""A third voice mostly comes before the two or after them. Amid them, it is more often a laugh."""
N_PASSES, SHRINKAGE = 2, 0.1
MAX_FRAME_EVIDENCE, THIRD_VOICE_COST = 8, 2
"""In nats. One odd frame must not outweigh its neighbours."""
CHANGE_COST, CHANGE_COST_IN_PAUSE = 64, 4


class Voices(NamedTuple):
    """Who speaks in each frame, and how clearly the first two differ."""

    voice_of_frame: Ints
    """0 and 1 are the two speakers. A pause has the voice of a neighbour."""
    is_overlap: Bools
    likeness: float
    heard_apart_share: float
    """How often pyannote, too, hears the two as different speakers."""


def _overlap_probability(windows: Floats, n_frames: int) -> Doubles:
    """Average the windows, trusting their middles most."""
    frames = HOP_FRAMES * np.arange(len(windows))[:, None] + np.arange(WINDOW_FRAMES)
    weights = np.broadcast_to(np.hamming(WINDOW_FRAMES), frames.shape)
    totals = np.bincount(frames.ravel(), (weights * windows[..., TOGETHER].sum(axis=2)).ravel())
    return (totals / np.bincount(frames.ravel(), weights.ravel()))[:n_frames]


def _pieces(windows: Floats, is_alone: Bools) -> Ints:
    """Cut speech without overlap into short pieces that each have one speaker."""
    classes = windows.argmax(axis=2)
    is_change = (classes[:, 1:] != classes[:, :-1]) & (classes[:, 1:] > 0) & (classes[:, :-1] > 0)
    window, place = is_change.nonzero()
    is_whole = is_alone & ~np.isin(np.arange(len(is_alone)), HOP_FRAMES * window + place + 1)
    pieces = split(runs(is_whole), MAX_PIECE_FRAMES)
    pieces = pieces[lengths(pieces) >= MIN_PIECE_FRAMES]
    return pieces[:: len(pieces) // MAX_PIECES + 1]


def _meetings(windows: Floats, pieces: Ints) -> Doubles:
    """Return [2, pieces, pieces]: in how many windows two meet, and in how many as two speakers."""
    found = np.zeros((2, len(pieces), len(pieces)))
    for number, window in enumerate(windows):
        inside = (pieces - HOP_FRAMES * number).clip(0, WINDOW_FRAMES)
        met = np.flatnonzero(lengths(inside))
        totals = np.pad(np.cumsum(window[:, ALONE], axis=0), ((1, 0), (0, 0)))
        shares = (totals[inside[met, 1]] - totals[inside[met, 0]]) / lengths(pieces[met])[:, None]
        both = np.outer(shares.sum(axis=1), shares.sum(axis=1))
        found[:, met[:, None], met] += both, both - shares @ shares.T
    return found


def _clusters(prints: Floats, sizes: Ints, meetings: Doubles) -> Ints:
    """Merge the likest clusters, and return each piece's from the last step with two large ones."""
    prints, sizes, meetings = prints.copy(), sizes.copy(), meetings.copy()
    least = max(MIN_SPEAKER_FRAMES, MIN_SPEAKER_SHARE * sizes.sum())

    def nearness(one: int) -> Doubles:
        # Two that have seldom met in a window count as mostly not heard apart.
        apart = (meetings[1, one] + 0.3) / (meetings[0, one] + 2)
        near = unit(prints) @ unit(prints[one]) - HEARD_APART_COST * apart
        return np.where((sizes > 0) & (np.arange(len(sizes)) != one), near, -np.inf)

    table = np.stack([*map(nearness, range(len(prints)))])
    chosen = cluster_of = np.arange(len(prints))
    while table.max() >= MERGE_FROM:
        kept, gone = divmod(int(table.argmax()), len(table))
        for totals in (prints, sizes, meetings.swapaxes(0, 1), meetings.swapaxes(0, 2)):
            totals[kept] += totals[gone]
        sizes[gone], cluster_of = 0, np.where(cluster_of == gone, kept, cluster_of)
        table[kept] = table[:, kept] = nearness(kept)
        table[gone] = table[:, gone] = -np.inf
        if (sizes >= least).sum() >= 2:
            chosen = cluster_of
    return chosen


def _voice_prints(prints: Floats, sizes: Ints, cluster_of: Ints) -> Floats:
    """Return the prints of the two speakers, and then of the voices that are like neither.

    The speakers are those who say most, unless one has taken over from an earlier speaker.
    """
    totals = np.bincount(cluster_of, sizes)
    order = np.argsort(-totals, kind="stable")[: np.count_nonzero(totals)]
    voices = unit(np.stack([prints[cluster_of == one].sum(axis=0) for one in order]))
    turns = [runs(cluster_of == one) for one in order]
    firsts, stops = np.array([(own[0, 0], own[-1, 1]) for own in turns]).T
    is_amid = (stops > firsts[:2].max()) & (firsts < stops[:2].min())
    limits = np.where(is_amid, THIRD_VOICE_AMID_UNDER, THIRD_VOICE_UNDER)
    is_third = (voices @ voices[:2].T).max(axis=1) < limits
    kept = [0, 1, *np.flatnonzero(is_third & (totals[order] >= MIN_THIRD_VOICE_FRAMES))]
    later = int(firsts[:2].argmax())
    for place, one in enumerate(kept[2:], 2):
        if len(turns[one]) >= MIN_SPEAKER_TURNS and stops[one] <= firsts[later]:
            kept[later], kept[place] = kept[place], kept[later]
            break
    return voices[kept]


def _evidence(vectors: Floats, is_known: Bools, voice_of_frame: Ints, n_voices: int) -> Doubles:
    """Fit a linear discriminant to the known frames, and return all frames' evidence per voice."""
    known, voices = vectors[is_known], voice_of_frame[is_known]
    members = np.eye(n_voices)[voices]
    means = members.T @ known / np.maximum(members.sum(axis=0), 1)[:, None]
    spread = np.cov(known - means[voices], rowvar=False)
    spread += (SHRINKAGE * spread.diagonal().mean() + 1e-9) * np.eye(len(spread))
    weights = np.linalg.solve(spread, means.T)
    scores = vectors @ weights - (means * weights.T).sum(axis=1) / 2
    scores[:, 2:] -= THIRD_VOICE_COST
    scores[:, ~members.any(axis=0)] = -np.inf
    return np.maximum(scores - scores.max(axis=1, keepdims=True), -MAX_FRAME_EVIDENCE)


def _moving_mean(values: Floats, n_frames: int) -> Floats:
    padded = np.pad(values, ((n_frames // 2 + 1, n_frames // 2), (0, 0)))
    totals = np.cumsum(padded, axis=0, dtype=np.float64)
    return ((totals[n_frames:] - totals[:-n_frames]) / n_frames).astype(np.float32)


def find_voices(windows: Floats, vectors: Floats, heard: Bools) -> Voices | None:
    """Tell the voices apart, by pyannote's windows and the encoder's vector for each frame.

    Return None if there is too little speech for two.
    """
    overlap = _overlap_probability(windows, len(heard))
    is_alone, vectors = heard & (overlap <= 0.5), vectors * heard[:, None]
    if len(pieces := _pieces(windows, is_alone)) < 2:
        return None
    prints = np.stack([vectors[start:stop].sum(axis=0) for start, stop in pieces])
    meetings = _meetings(windows, pieces)
    voices = _voice_prints(prints, lengths(pieces), _clusters(prints, lengths(pieces), meetings))

    path = (_moving_mean(vectors, FRAME_HZ // 2) @ voices.T).argmax(axis=1)
    steady = _moving_mean(unit(vectors), 3)
    costs = np.where(heard, CHANGE_COST, CHANGE_COST_IN_PAUSE)
    for _ in range(N_PASSES):
        evidence = _evidence(steady, is_alone, path, len(voices))
        path, _ = best_path(evidence * (heard * (1 - overlap))[:, None], costs)

    first, second = (path[pieces.sum(axis=1) // 2] == voice for voice in (0, 1))
    n_met, n_apart = meetings[:, first][:, :, second].sum(axis=(1, 2))
    alike = float(likeness(prints[first].sum(axis=0), prints[second].sum(axis=0)))
    return Voices(path, heard & ~is_alone, alike, float(n_apart / max(n_met, 1)))
