"""What makes a silence no fault of the agent's: tones, redactions, other voices and transfers."""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from turnnat_ray.arrays import Floats, Ints
from turnnat_ray.timing.activity import FRAME_MS, join_close, lengths, runs
from turnnat_ray.timing.edges import level_dbfs
from turnnat_ray.timing.floor.chances import Chance, Reply, unclear
from turnnat_ray.timing.floor.english import find_transfer
from turnnat_ray.timing.segments import LOOSE_EDGE_MS, Segments
from turnnat_ray.timing.turns import SENTENCE_PAUSE_MS


class Excuse(NamedTuple):
    """A stretch in which the agent cannot be expected to speak. A wait counts from its end."""

    start_ms: int
    end_ms: int
    reason: str


KEYPAD, BEEP, RINGING = "the user pressed keys", "there was a beep", "the line was ringing"
REDACTED = "what was said here is redacted"

LEAST_TONE_DBFS = -45
MIN_TONE_FRAMES, MIN_BEEP_FRAMES = 6, 15
TONE_RIPPLE_DB, RINGING_RIPPLE_DB = 0.6, 2.6
"""No voice is as steady as a tone. The two pitches of a ring beat slowly enough to show."""
TONE_OVER_AROUND_DB = 15
MIN_RING_MS, MAX_BETWEEN_RINGS_MS = 900, 5000
MIN_HALF_RING_MS, MAX_WITHIN_RING_MS = 360, 300
"""In some countries each ring is a double one."""
MIN_AGENTS_RINGS = 2
"""On the agent's side, one long tone may be its own sound for thinking."""


def find_tones_ms(levels: Floats) -> Ints:
    """Return the [start, end) spans in which one channel carries a steady tone.

    Levels are enough: a tone sets in at once, keeps its level, and stops at once.
    """
    dbfs = level_dbfs(levels)
    spans = runs(dbfs > LEAST_TONE_DBFS)
    spans = spans[lengths(spans) >= MIN_TONE_FRAMES]
    if not len(spans):
        return spans
    # A tone fills only part of its first and last frame, and a codec smears a long one further.
    is_long = FRAME_MS * lengths(spans) >= MIN_RING_MS
    inner = (spans + np.outer(1 + is_long, [1, -1])).ravel()
    highest, lowest = (f.reduceat(dbfs, inner)[::2] for f in (np.maximum, np.minimum))
    around = np.r_[-np.inf, dbfs, -np.inf].take(spans + np.array([-1, 2]), mode="clip").max(axis=1)
    is_steady = highest - lowest <= np.where(is_long, RINGING_RIPPLE_DB, TONE_RIPPLE_DB)
    return FRAME_MS * spans[is_steady & (lowest - around >= TONE_OVER_AROUND_DB)]


def _rings_ms(tones_ms: Ints, n_least: int = MIN_AGENTS_RINGS) -> Ints:
    """Return the stretches that hold at least so many rings in a row."""
    rings_ms = join_close(tones_ms[lengths(tones_ms) >= MIN_HALF_RING_MS], MAX_WITHIN_RING_MS)
    rings_ms = rings_ms[lengths(rings_ms) >= MIN_RING_MS]
    joined = join_close(rings_ms, MAX_BETWEEN_RINGS_MS)
    return joined[lengths(rings_ms[:, 0].searchsorted(joined)) >= n_least]


def tone_excuses(tones_ms: Sequence[Ints], agent: int) -> Iterator[Excuse]:
    """Yield the ringing on either side, and the user's keys and beeps.

    The agent's own beeps excuse nothing, or it could hide its waits behind them.
    """
    rings_ms = join_close(
        np.concatenate([_rings_ms(tones_ms[agent]), _rings_ms(tones_ms[1 - agent], 1)]), 0
    ).tolist()
    yield from (Excuse(first, last, RINGING) for first, last in rings_ms)
    for start_ms, end_ms in tones_ms[1 - agent].tolist():
        if not any(first <= start_ms < last for first, last in rings_ms):
            is_beep = end_ms - start_ms >= MIN_BEEP_FRAMES * FRAME_MS
            yield Excuse(start_ms, end_ms, BEEP if is_beep else KEYPAD)


_MASK = re.compile(r"[\[<{(][^\]>})]*(redact|\bpii|\bpci)|[*#]{3}", re.IGNORECASE)


def masked_words(words: Segments) -> Iterator[Excuse]:
    """Yield the spans of a transcript that hold a mask, such as `[PII]`, in place of words."""
    for text, span_ms in zip(words.texts, words.spans_ms.tolist(), strict=True):
        if _MASK.search(text):
            yield Excuse(span_ms[0], span_ms[1], REDACTED)


# A track has slipped if this many replies, up to the call's end, all start about equally early.
MIN_SLIPPED_REPLIES = 3
MIN_SLIP_MS, SLIP_SPREAD_MS = 400, 300
SLIPPED = "one track seems to have slipped against the other; the agent's log would show it"


def slipped_from_ms(replies: Sequence[Reply]) -> int | None:
    """Return from when one speaker always starts equally early, and the other later by as much.

    Nobody can foresee the end of a turn so well, so the recorder has lost a piece of one track.
    """
    for channel in (0, 1):
        own = (one for one in reversed(replies) if one.channel == channel)
        early = list(takewhile(lambda one: one.latency_ms <= -MIN_SLIP_MS, own))
        leads_ms = [-one.latency_ms for one in early]
        if len(early) < MIN_SLIPPED_REPLIES or np.ptp(leads_ms) > SLIP_SPREAD_MS:
            continue
        from_ms, partners = early[-1].start_ms, [one for one in replies if one.channel != channel]
        usual_ms = np.median([one.latency_ms for one in partners if one.start_ms < from_ms] or 0)
        later_ms = [one.latency_ms - usual_ms for one in partners if one.start_ms > from_ms]
        if min(later_ms, default=0) >= max(leads_ms):
            return from_ms
    return None


def doubt_after_slip(chances: Sequence[Chance], from_ms: int) -> None:
    """Make the chances after a slip unclear, and take their replies out of the latencies."""
    for chance in chances:
        if chance.end_ms > from_ms:
            chance.verdict, chance.reply, chance.wait_ms = unclear(SLIPPED), None, 0


TRANSFERRED = "the call was transferred"


def _announced_transfer_ms(words: Segments, agent: int) -> int | None:
    own = words.where(words.channels == agent)
    if (place := find_transfer(" ".join(own.texts))) is None:
        return None
    ends = np.cumsum([len(text) + 1 for text in own.texts])
    return int(own.ends_ms[ends.searchsorted(place, "right")])


def transfer_ms(
    agent_edges_ms: Ints, agent: int, tones_ms: Sequence[Ints], words: Segments | None
) -> int | None:
    """Return the end of the agent's last words before it hands the call over, if it does.

    The signs are a transcript that names the next speaker, ringing on the agent's side, and the
    agent's own announcement.
    """
    passages_ms = join_close(agent_edges_ms, SENTENCE_PAUSE_MS)
    signs_ms = _rings_ms(tones_ms[agent])[:, 0].tolist() if tones_ms else []
    signs_ms += [words.transfer_ms, _announced_transfer_ms(words, agent)] if words else []
    n_before = (passages_ms[:, 0].searchsorted(one - LOOSE_EDGE_MS) for one in signs_ms if one)
    return min((int(passages_ms[n - 1, 1]) for n in n_before if n), default=None)
