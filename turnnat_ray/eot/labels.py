"""Decision points from a recording's speech, labelled by the account of the floor."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence

import numpy as np

from turnnat_ray.audio.resample import resample
from turnnat_ray.audio.source import ConversationAudio
from turnnat_ray.call import Call
from turnnat_ray.eot.context import US_PER_S, excerpt_activity, read_around
from turnnat_ray.eot.points import EOT, HOLD, LONGEST_HOLD_US, SCORE_POINT_US, UNCLEAR, Point
from turnnat_ray.scoring.account import Account, account_of
from turnnat_ray.timing.activity import FRAME_HZ, runs
from turnnat_ray.timing.floor.chances import CUT_OFF, FaultLimits
from turnnat_ray.timing.floor.overlaps import MAX_OWN_PAUSE_MS
from turnnat_ray.timing.segments import Segment
from turnnat_ray.timing.turns import USUAL_OVERLAP_MS
from turnnat_ray.vad.settings import VadSettings
from turnnat_ray.vad.silero import SAMPLE_RATE
from turnnat_ray.vad.speech import Speech

FRAME_US = US_PER_S // FRAME_HZ
# Long enough to show that a silence is too long to be a hold.
FOLLOWED_US = LONGEST_HOLD_US + US_PER_S
# People mark the end of a word, and the VAD's speech ends a little later.
EARLY_MARK_US = 200_000
# The audio around a given point that shows who has the floor, and who takes it.
LEAD_IN_S, FOLLOW_S = 12, 9
# Whole samples at any rate, and the same Silero windows and frames as in the whole recording.
ALIGNMENT_S = 4

Label = tuple[str, str | None]
"""A label, with the reason if it is unclear."""


class _Labeller:
    """Labels the user's silences from an account that takes the partner for the agent."""

    def __init__(self, account: Account, user: int) -> None:
        self._account, self._users = account, account.floor.speakers[user]
        self._partners = account.floor.speakers[1 - user]
        holding = (one for one in self._partners.utterances if one in account.floor.holding)
        self._partners_turns_ms = [one.start_ms for one in holding]
        self._replies_ms = [one.start_ms for one in account.replies if one.channel != user]
        self._cut_offs_ms = {one.start_ms for one in account.faults if one.kind is CUT_OFF}
        self._unanswered_ms = [one.start_ms for one in account.chances if one.is_unanswered]

    @staticmethod
    def _first(times_ms: Sequence[int], from_ms: float, until_ms: float) -> int | None:
        index = bisect_left(times_ms, from_ms)
        return times_ms[index] if index < len(times_ms) and times_ms[index] < until_ms else None

    def _after_reply(self, said: Segment, reply_ms: int, more: Segment | None) -> Label:
        if reply_ms < said.end_ms - USUAL_OVERLAP_MS:
            return UNCLEAR, "user_was_interrupted"
        reply = self._partners.latest(reply_ms + 1)
        if not (more and reply) or more.start_ms >= reply.end_ms - USUAL_OVERLAP_MS:
            return EOT, None
        # Otherwise a bot that barges into every pause would earn its labels.
        if more.start_ms in self._cut_offs_ms:
            return HOLD, None
        if more.start_ms - said.end_ms <= MAX_OWN_PAUSE_MS:
            return UNCLEAR, "user_went_on_after_takeover"
        return EOT, None

    def label(self, speech_start_ms: int, start_ms: int, end_ms: int) -> Label:
        """Label a silence of the user's, which follows speech that began at `speech_start_ms`."""
        account, said = self._account, self._users.latest(start_ms)
        if not account.prompt.end_ms < start_ms < account.end_ms:
            return UNCLEAR, "no_agent_on_the_line"
        if said not in account.floor.holding or not said or said.end_ms <= speech_start_ms:
            return UNCLEAR, "partner_had_the_floor"
        if said.end_ms > end_ms:
            return HOLD, None
        more = self._users.following(said.start_ms)
        until_ms = more.start_ms if more else np.inf
        if (reply_ms := self._first(self._replies_ms, said.start_ms, until_ms)) is not None:
            return self._after_reply(said, reply_ms, more)
        if self._first(self._partners_turns_ms, said.start_ms, until_ms) is not None:
            return UNCLEAR, "partner_had_the_floor"  # It had only stopped for a murmur.
        if not more or self._first(self._unanswered_ms, said.start_ms, until_ms) is not None:
            return UNCLEAR, "nobody_went_on"
        return HOLD, None


def derive_points(speech: Speech, user: int, offset_us: int = 0) -> Iterator[Point]:
    """Yield a point 0.2 s into each silence of the user's."""
    labeller = _Labeller(account_of(Call(speech, agent=1 - user), FaultLimits()), user)
    spans, dead_from_s = (runs(speech.activity[user]) * FRAME_US).tolist(), speech.dead_from_s
    dead_from_us = np.inf if (dead_s := dead_from_s[1 - user]) is None else dead_s * US_PER_S
    # The last frame may reach a sample or two beyond the audio.
    last_us = (speech.activity.shape[1] - 1) * FRAME_US
    turn_start = None
    for index, (speech_start, start) in enumerate(spans, 1):
        turn_start = speech_start if turn_start is None else turn_start
        resume = spans[index][0] if index < len(spans) else np.inf
        end = int(min(resume, last_us, start + FOLLOWED_US))
        if end - start >= SCORE_POINT_US:
            label, reason = labeller.label(speech_start // 1000, start // 1000, end // 1000)
            if start >= dead_from_us:
                label, reason = UNCLEAR, "partner_line_was_dead"
            turn_us, start, end = start - turn_start, start + offset_us, end + offset_us
            yield Point(start + SCORE_POINT_US, label, start, end, label, reason, turn_us)
            turn_start = turn_start if label == HOLD else None


def matched(point: Point, derived: Sequence[Point], has_partner: bool = True) -> Point:
    """Give someone's point the silence and the rule's label of the derived point that it means."""
    index = bisect_left(derived, point.time_us, key=lambda other: other.silence_end_us or 0)
    if index == len(derived):
        return point
    match = derived[index]
    if (match.silence_start_us or 0) > point.time_us + EARLY_MARK_US:
        return point
    if point.silence_start_us is None:
        point = point._replace(
            silence_start_us=match.silence_start_us, silence_end_us=match.silence_end_us
        )
    if not has_partner:
        return point
    return point._replace(rule_label=match.label, reason=match.reason, turn_us=match.turn_us)


def place_points(
    audio: ConversationAudio,
    user_channel: int,
    points: Sequence[Point],
    vad: VadSettings,
) -> Iterator[Point]:
    """Yield the points `matched`, having read only the audio around them."""
    by_time = {point.time_us: point for point in points}
    excerpts = read_around(audio, user_channel, list(by_time), LEAD_IN_S, FOLLOW_S, ALIGNMENT_S)
    for times_us, excerpt in excerpts:
        samples = resample(excerpt.samples, excerpt.sample_rate, SAMPLE_RATE)
        offset_us = excerpt.start * US_PER_S // excerpt.sample_rate
        derived = list(derive_points(Speech.of(excerpt_activity(samples, vad)), 0, offset_us))
        yield from (matched(by_time[t], derived, not audio.is_mono) for t in times_us)
