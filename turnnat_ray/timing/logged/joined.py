"""An agent's log on the clock of its recording. Times are in milliseconds."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from turnnat_ray.errors import InputError
from turnnat_ray.measure import format_count
from turnnat_ray.timing.logged.agent_log import EXACT_S, ROUGH_S, AgentLog
from turnnat_ray.timing.logged.matching import Matching, Onsets, match_by_clock, match_by_order
from turnnat_ray.timing.logged.stages import TOOL, ReplyStage, StageSpan, Wait, without_overlap
from turnnat_ray.timing.segments import LOOSE_EDGE_MS, Segments
from turnnat_ray.timing.turns import SENTENCE_PAUSE_MS, Floor
from turnnat_ray.timing.words import words

MIN_SPEECHES_TO_REFUSE = 3
"""Fewer say too little about whose call it is."""
SURE_FIT_NATS = 2
"""None of the replies is matched in a log that fits less surely than this."""
WRONG_FIT_NATS, WRONG_FIT_WITHOUT_CLOCK_NATS = 0, -5
"""A log that fits no better is refused. One without a clock often fits even its own call badly."""
MIN_CLOCK_STEP_MS = 500
"""The clocks may differ by less than this without having slipped."""
QUICK_WORD_MS = 200
"""A word takes at least this long to say."""
MAX_SPEECH_S = 600
Spans = list[tuple[int, int]]


def _ms(time_s: float) -> int:
    return round(1000 * time_s)


def _total_ms(spans: Spans) -> int:
    return sum(end_ms - start_ms for start_ms, end_ms in spans)


def _without_wordless_start(text: str, heard: Spans) -> Spans:
    """Keep only as many of the last heard spans as it takes to say the text.

    A logged turn of the user's may start at an earlier sound, in which no word was recognised.
    """
    for place in range(len(heard) - 1, 0, -1):
        is_after_pause = heard[place][0] - heard[place - 1][1] > SENTENCE_PAUSE_MS
        if is_after_pause and _total_ms(heard[place:]) >= QUICK_WORD_MS * len(words(text)):
            return heard[place:]
    return heard


class Anchor(NamedTuple):
    """A logged start of the agent's speech that was also heard."""

    heard_ms: int
    logged_ms: int
    place: int
    """In the log's `speeches`."""
    wait_s: float
    """The silence that was heard before it; NaN if it is no reply."""

    @property
    def offset_ms(self) -> int:
        return self.heard_ms - self.logged_ms


@dataclass(frozen=True)
class JoinedLog:
    """A log, and the points at which it is tied to the recording."""

    log: AgentLog
    floor: Floor
    channel: int | None
    """The agent's. None if the call is too short to tell."""
    anchors: Sequence[Anchor]

    @cached_property
    def _spans(self) -> list[StageSpan]:
        return [StageSpan(_ms(a), _ms(b), stage) for a, b, stage in self.log.stages_at_work()]

    @cached_property
    def _timed(self) -> set[ReplyStage]:
        return {one.stage for one in self._spans} | ({TOOL} if self.log.times_tools else set())

    @cached_property
    def _place_at(self) -> dict[int, int]:
        return {one.heard_ms: place for place, one in enumerate(self.anchors)}

    @property
    def _is_exact(self) -> bool:
        return bool(self.anchors) and self.log.precision_s == EXACT_S

    def _around(self, logged_ms: int) -> Sequence[Anchor]:
        after = bisect_left(self.anchors, logged_ms, key=lambda one: one.logged_ms)
        return self.anchors[max(0, after - 1) : after + 1]

    def _heard_ms(self, logged_s: float) -> int:
        time_ms = _ms(logged_s)
        nearest = min(self._around(time_ms), key=lambda one: abs(one.logged_ms - time_ms))
        return time_ms + nearest.offset_ms

    def _wait(self, start_ms: int, end_ms: int, offset_ms: int, logged_ms: int | None) -> Wait:
        from_ms, to_ms = start_ms - offset_ms, end_ms - offset_ms
        spans = [
            StageSpan(first + offset_ms, last + offset_ms, stage)
            for first, last, stage in self._spans
            if first < to_ms and last > from_ms
        ]
        if end_ms in self._place_at:  # A tool that is still running did not hold this speech up.
            spans = [s for s in spans if s.stage is not TOOL or s.end_ms <= end_ms + LOOSE_EDGE_MS]
        spans = without_overlap(spans, start_ms, end_ms)
        return Wait(end_ms - start_ms, spans, logged_ms, self._timed)

    def wait_for_speech(self, start_ms: int, end_ms: int) -> Wait | None:
        """Explain a silence that the agent ends; None if that speech has no match in the log."""
        if (place := self._place_at.get(end_ms)) is None:
            return None
        anchor = self.anchors[place]
        latency_s = self.log.speeches[anchor.place].latency_s
        logged_ms = None if latency_s is None else _ms(latency_s)
        wait = self._wait(start_ms, end_ms, anchor.offset_ms, logged_ms)
        return wait if wait.spans or logged_ms is not None else None

    def work_in(self, start_ms: int, end_ms: int) -> Wait | None:
        """Explain any silence; None if the log shows no work in it, or its clock is too rough."""
        if end_ms in self._place_at or not self._is_exact:
            return self.wait_for_speech(start_ms, end_ms)
        nearest = min(self.anchors, key=lambda one: abs(one.heard_ms - start_ms))
        wait = self._wait(start_ms, end_ms, nearest.offset_ms, None)
        return wait if wait.spans else None

    def _excess_ms(self, anchor: Anchor) -> float:
        """Return how much longer the heard wait is than the logged one; NaN if there is none."""
        latency_s = self.log.speeches[anchor.place].latency_s
        return 1000 * (anchor.wait_s - (np.nan if latency_s is None else latency_s))

    def contradicting_ms(self, end_ms: int) -> int | None:
        """Return the logged wait, if the recorder made the one that ends here longer or shorter.

        A wait that merely differs from the logged one may be true, as the log misses the network.
        But if the next exchange is as logged, and lies as much later, the recorder added the time.
        """
        place = self._place_at.get(end_ms)
        if not (self._is_exact and place and self.anchors[place + 1 :]):
            return None
        before, anchor, after = self.anchors[place - 1 : place + 2]
        lasting_ms = after.offset_ms - before.offset_ms - np.nan_to_num(self._excess_ms(after))
        shifts_ms = np.array(
            [anchor.offset_ms - before.offset_ms, lasting_ms, self._excess_ms(anchor)]
        )
        has_slipped = (shifts_ms >= MIN_CLOCK_STEP_MS).all() or (
            shifts_ms <= -MIN_CLOCK_STEP_MS
        ).all()
        return _ms(self.log.speeches[anchor.place].latency_s or 0) if has_slipped else None

    def dropped_ms(self) -> Spans:
        """Return when the agent worked on replies that were never heard."""
        if not self._is_exact or self.channel is None:
            return []
        calls_s = [start_s for start_s, _, stage in self.log.stages if stage is TOOL]
        found = []
        for start_s, end_s in self.log.dropped_s:
            # A reply that calls a tool may need no words, and so was not dropped.
            if not any(start_s <= at_s <= end_s for at_s in calls_s):
                start_ms = self._heard_ms(start_s)
                found.append((start_ms, start_ms + _ms(end_s - start_s)))
        agent, matched = self.floor.speakers[self.channel], {one.place for one in self.anchors}
        for place, speech in enumerate(self.log.speeches):
            if speech.is_interrupted and place not in matched:
                at_ms = self._heard_ms(speech.start_s)
                near = agent.latest(at_ms + MIN_CLOCK_STEP_MS)
                found += [(at_ms, at_ms)] if not near or near.end_ms < at_ms else []
        return sorted(found)

    def _heard_within(self, channel: int, start_ms: int, end_ms: int) -> Spans:
        utterances = self.floor.speakers[channel].utterances
        first = bisect_left(utterances, start_ms, key=lambda one: one.end_ms)
        stop = bisect_left(utterances, (end_ms,))
        clipped = ((max(a, start_ms), min(b, end_ms)) for a, b, _ in utterances[first:stop])
        return [(a, b) for a, b in clipped if a < b]

    def _said(self, agent: int) -> Iterator[tuple[int, Spans, str]]:
        """Yield each logged text with its channel, and with the heard speech that it goes with."""
        for anchor in self.anchors:
            speech, *later = self.log.speeches[anchor.place : anchor.place + 2]
            until_s = min(speech.until_s, speech.start_s + MAX_SPEECH_S)
            until_ms = _ms(until_s) + anchor.offset_ms + LOOSE_EDGE_MS
            until_ms = min([until_ms, *(self._heard_ms(s.start_s) - LOOSE_EDGE_MS for s in later)])
            # The text of a speech that was cut short may hold words that went unsaid.
            if not speech.is_interrupted:
                yield agent, self._heard_within(agent, anchor.heard_ms, until_ms), speech.text
        for start_s, end_s, text in self.log.user_words:
            # The clocks may step between two anchors, so take the offset that fits better.
            tries = (
                self._heard_within(1 - agent, _ms(start_s) + offset_ms, _ms(end_s) + offset_ms)
                for offset_ms in (one.offset_ms for one in self._around(_ms(start_s)))
            )
            yield 1 - agent, _without_wordless_start(text, max(tries, key=_total_ms)), text

    def words(self) -> Segments | None:
        """Return the log's transcript, if it has words of both speakers."""
        if self.channel is None or not (self.anchors and self.log.precision_s):
            return None
        rows = [
            (channel, heard[0][0] / 1000, heard[-1][1] / 1000, text)
            for channel, heard, text in self._said(self.channel)
            if heard and text
        ]
        return Segments.of(rows) if len({row[0] for row in rows}) == 2 else None

    @property
    def warnings(self) -> tuple[str, ...]:
        left_out = format_count(self.log.n_absurd, "absurd value")
        absurd = [f"its log has {left_out}, which no figure uses"] if self.log.n_absurd else []
        untied = [] if self.anchors else ["nothing in its log could be tied to the agent's speech"]
        return *self.log.warnings, *absurd, *untied


def _onsets(floor: Floor, channel: int) -> Onsets:
    passages, partner = floor.speakers[channel].passages, floor.speakers[1 - channel]
    waits_ms = []
    for before, passage in pairwise([None, *passages]):
        assert passage
        prompt = partner.latest(passage.start_ms)
        if prompt and (before is None or prompt.end_ms > before.end_ms - LOOSE_EDGE_MS):
            waits_ms.append(float(passage.start_ms - prompt.end_ms))
        else:
            waits_ms.append(np.nan)
    return Onsets(np.array([one.start_ms for one in passages]) / 1000, np.array(waits_ms) / 1000)


def _refuse_if_wrong(log: AgentLog, fit_nats: float, other_channel: int | None) -> None:
    """Raise unless a log that does not surely fit the agent may still be its own."""
    if len(log.speeches) < MIN_SPEECHES_TO_REFUSE:
        return
    if other_channel is not None:
        raise InputError(
            f"it is the log of the speaker on channel {other_channel}, and the agent is on channel "
            f"{1 - other_channel}; check --agent and --speakers"
        )
    if fit_nats <= (WRONG_FIT_NATS if log.precision_s else WRONG_FIT_WITHOUT_CLOCK_NATS):
        raise InputError(
            f"the {len(log.speeches):,} times at which it has the agent speak fit neither channel, "
            "so it is the log of another call"
        )


def join(log: AgentLog, floor: Floor, duration_s: float, agent: int | None) -> JoinedLog:
    """Tie a log to its call, and find the agent's channel if that is not known.

    Raises `InputError` if the log is not of this call, or not of this agent.
    """
    log.speeches.sort(key=lambda one: one.start_s)
    starts_s = np.array([one.start_s - log.origin_s for one in log.speeches])
    logged = Onsets(starts_s, np.array([one.latency_s for one in log.speeches], float))

    def matching(heard: Onsets) -> Matching:
        if log.precision_s:
            return match_by_clock(logged, heard, log.precision_s, duration_s)
        pairs, fit_nats = match_by_order(logged, heard)
        # Two calls with one agent may have much the same waits, but not at the same times.
        turns = Onsets(turns_s := np.sort(log.transcribed_starts_s), np.full(len(turns_s), np.nan))
        return Matching(
            pairs, fit_nats + match_by_clock(turns, heard, ROUGH_S, duration_s).fit_nats
        )

    onsets = _onsets(floor, 0), _onsets(floor, 1)
    found = dict(enumerate(map(matching, onsets)))
    best = max(found, key=lambda channel: found[channel].fit_nats)
    channel = best if agent is None else agent
    pairs, fit_nats = found[channel]
    is_others = found[best].fit_nats > max(SURE_FIT_NATS, 2 * fit_nats)
    if fit_nats < SURE_FIT_NATS or is_others:
        _refuse_if_wrong(log, fit_nats, best if is_others else None)
        return JoinedLog(log, floor, log.usual_channel if agent is None else agent, [])
    starts_s, waits_s = onsets[channel]
    anchors = [
        Anchor(_ms(starts_s[heard]), _ms(log.speeches[place].start_s), place, waits_s[heard])
        for place, heard in pairs.items()
    ]
    return JoinedLog(log, floor, channel, anchors)
