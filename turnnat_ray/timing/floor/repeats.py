"""Finding where an agent says its reply a second time, by its sound or by its words."""

from collections.abc import Iterator, Sequence

import numpy as np

from turnnat_ray.arrays import Doubles
from turnnat_ray.timing.activity import FRAME_MS, runs
from turnnat_ray.timing.floor.chances import REPEAT, Chance, ChanceKind, at_fault
from turnnat_ray.timing.floor.evidence import AgentCall
from turnnat_ray.timing.floor.sound import Sound
from turnnat_ray.timing.segments import LOOSE_EDGE_MS, Segment, Segments
from turnnat_ray.timing.words import words

MIN_REPEAT_FRAMES, MIN_REPEAT_WORDS = 75, 5
"""Less is said twice on purpose, as a number or a name is, or sounds alike by chance."""
MAX_COMPARED_FRAMES = 300
MAX_OPENING_DB, MAX_SAME_DB = 2.2, 1.9
"""How far the levels of two sayings differ on average, at their opening and as a whole."""
MAX_LEAD_IN_UTTERANCES = 2
"""A turn may open with a "one moment" that is not said again."""


def _warp_db(pattern: Doubles, levels: Doubles, may_start_anywhere: bool) -> Doubles:
    """Return how far a pattern differs from the levels that end at each frame, once lined up.

    This is dynamic time warping, in which neither may run at over twice the pace of the other.
    """
    before, costs, following = np.full((3, len(levels) + 2), np.inf)
    n_starts, last = len(levels) if may_start_anywhere else 3, np.abs(pattern[0] - levels)
    costs[2 : 2 + n_starts] = last[:n_starts]
    for level in pattern[1:]:
        row = np.abs(level - levels)
        following[2:] = row + np.minimum(np.minimum(costs[1:-1], costs[:-2]), before[1:-1] + last)
        before, costs, following, last = costs, following, before, row
    return costs[2:] / len(pattern)


def _again_by_sound(sound: Sound, speech: Segment) -> Segment | None:
    """Return the first stretch of some speech that sounds like all that comes before it."""
    levels, n = sound.contour(speech), MIN_REPEAT_FRAMES
    if len(levels) < 2 * n:
        return None
    # Searching backwards gives the difference by where the opening starts again.
    opening_db = _warp_db(levels[:n][::-1], levels[n:][::-1], may_start_anywhere=True)[::-1]
    for start, stop in runs(opening_db <= MAX_OPENING_DB).tolist():
        again = n + start + int(opening_db[start:stop].argmin())
        first = levels[: np.flatnonzero(levels[:again] > levels.min()).max(initial=0) + 1]
        # The second saying may be cut short, and a long one need not be heard out.
        second = levels[again : again + min(len(first), MAX_COMPARED_FRAMES)]
        if len(second) >= n and _warp_db(second, first, False).min() <= MAX_SAME_DB:
            start_ms = speech.start_ms + FRAME_MS * again
            end_ms = min(speech.end_ms, start_ms + FRAME_MS * len(first))
            return Segment(start_ms, end_ms, speech.channel)
    return None


def _again_by_words(transcript: Segments, speech: Segment) -> Segment | None:
    """Return the first stretch that has the very words before it. This holds in any language."""
    first, stop = transcript.starts_ms.searchsorted(
        [speech.start_ms - LOOSE_EDGE_MS, speech.end_ms]
    )
    each = zip(
        transcript.channels[first:stop].tolist(),
        transcript.texts[first:stop],
        transcript.spans_ms[first:stop].tolist(),
        strict=True,
    )
    timed = [
        (word, span_ms)
        for channel, text, span_ms in each
        if channel == speech.channel and sum(span_ms) >= 2 * speech.start_ms
        for word in words(text)
    ]
    said = [word for word, _ in timed]
    for n in range(MIN_REPEAT_WORDS, len(said) // 2 + 1):
        if said[:n] == said[n : 2 * n] and timed[n][1][0] > speech.start_ms + LOOSE_EDGE_MS:
            return Segment(timed[n][1][0], timed[2 * n - 1][1][1], speech.channel)
    return None


def _said_again(call: AgentCall, speech: Segment) -> Segment | None:
    by_sound = call.sounds and _again_by_sound(call.sounds[speech.channel], speech)
    return by_sound or (call.words and _again_by_words(call.words, speech)) or None


def _has_cause(call: AgentCall, again: Segment) -> bool:
    """Tell whether the agent asks again after waiting, or starts a broken sentence afresh."""
    first, second = (call.agent.latest(ms) for ms in (again.start_ms - LOOSE_EDGE_MS, again.end_ms))
    if first is None or second is None or first == second:
        return False
    if again.start_ms - first.end_ms >= 1000 * call.limits.no_answer_s:
        return True
    goes_further = second.end_ms > again.end_ms + LOOSE_EDGE_MS
    return goes_further and bool(call.breaks_off(first))


def find_repeats(call: AgentCall, turn: Sequence[Segment]) -> Iterator[Chance]:
    """Yield each time that one of the agent's turns starts all over again."""
    # An opening must be mostly speech, as any two silences sound alike.
    openings = (
        one._replace(end_ms=turn[-1].end_ms)
        for one in turn[: MAX_LEAD_IN_UTTERANCES + 1]
        if call.passage_from(one).length_ms >= MIN_REPEAT_FRAMES * FRAME_MS
    )
    again = next(filter(None, (_said_again(call, speech) for speech in openings)), None)
    while again:
        if not _has_cause(call, again):
            verdict = at_fault(REPEAT, "it had just said the same")
            yield Chance(
                ChanceKind.OWN_TURN, again.channel, *again[:2], verdict, False, again.length_ms
            )
        again = _said_again(call, again._replace(end_ms=turn[-1].end_ms))
