"""Judging a contested floor: where the agent comes in on the user, or the user on the agent."""

from turnnat_ray.timing.activity import FRAME_MS
from turnnat_ray.timing.floor import english
from turnnat_ray.timing.floor.chances import (
    CUT_OFF,
    TALK_OVER,
    Chance,
    ChanceKind,
    ChanceVerdict,
    at_fault,
    excused,
    fine,
    unclear,
)
from turnnat_ray.timing.floor.evidence import LIKELY_CHOPPED, SURELY_CHOPPED, AgentCall
from turnnat_ray.timing.floor.stops import MAX_REACTION_MS, MIN_REACTION_MS
from turnnat_ray.timing.segments import Segment
from turnnat_ray.timing.turns import SENTENCE_PAUSE_MS
from turnnat_ray.timing.words import has_question_mark

YIELDED = fine("it yielded in time")
OVER_NOTICE = excused("the user spoke over a recorded notice")
MAYBE_OVER_NOTICE = unclear("words would show whether that was a recorded notice")
NOTICES = (OVER_NOTICE, MAYBE_OVER_NOTICE)
# A reply over this much of a turn's end is no cut-off, unless it chops the user's words off.
TOLERATED_OVERLAP_MS = 200
AUDIBLE_OVERLAP_MS = 50
AT_ONCE_MS = 400
"""Two who start within this of each other had no time to hear the other start."""
MAX_OWN_PAUSE_MS, MAX_HEAD_START_MS = 2000, 750
"""The user has gone on at once if their pause was this short, and the agent had barely begun."""
NOTHING_HEARD_MS = 550
"""Nobody murmurs assent so soon, before they have heard a word or two."""
MIN_WORD_MS = 300
NOTICE_MS = 6000
RECORDED_FROM_MS = 300
"""Speech that begins this soon in a call was recorded beforehand, and may be a notice. With audio,
its voice shows that."""
LONG_MURMUR_MS = 1300
"""Bare timing cannot tell a barge-in this short from an "oh, I see"."""
OPEN_PAUSE_MS = 500
"""A user who starts in a longer pause of the agent's takes the floor, and does not barge in."""
TRAILED_OFF_MS = 4000
"""People who go on with a sentence nearly all do so sooner. After this, to speak is to help."""


def _has_yielded(call: AgentCall, said: Segment, later: Segment) -> bool:
    """Tell by words that the agent gave up a sentence for a barge-in, and did not just pause."""
    barge_in = call.user.latest(said.end_ms - MIN_REACTION_MS + 1)
    if barge_in is None or barge_in.start_ms <= said.start_ms or not call.bids_for_floor(barge_in):
        return False
    if barge_in.end_ms < said.end_ms - MAX_REACTION_MS:
        return False
    text, again = call.spoken(said).ending, call.text(later)
    starts_afresh = english.acknowledges(again) or english.restarts(text, again)
    return starts_afresh and bool(call.breaks_off(said, LIKELY_CHOPPED))


def _goes_on(call: AgentCall, said: Segment) -> bool:
    """Tell whether the agent had the floor already, and only paused between sentences."""
    before = call.agent.latest(said.start_ms)
    if before is None or (pause_ms := said.start_ms - before.end_ms) > SENTENCE_PAUSE_MS:
        return False
    users = call.user.latest(said.start_ms)
    is_taken = users is not None and users.start_ms > before.end_ms and call.bids_for_floor(users)
    if is_taken and pause_ms > OPEN_PAUSE_MS:
        return False
    return not call.is_agents_backchannel(before) and not _has_yielded(call, before, said)


def _only_listens(call: AgentCall, said: Segment) -> bool:
    return call.is_agents_backchannel(said) or english.invites_more(call.text(said))


def _both_open_the_call(call: AgentCall, agents: Segment, users: Segment) -> bool:
    are_first = [agents, users] == call.agent.utterances[:1] + call.user.utterances[:1]
    return are_first and abs(agents.start_ms - users.start_ms) <= TOLERATED_OVERLAP_MS


def _loses_words(call: AgentCall, said: Segment, agents: Segment) -> bool:
    """Tell whether the user gives up in mid-word, once they have had time to hear the agent."""
    is_under = agents.start_ms + MIN_REACTION_MS <= said.end_ms <= agents.end_ms + MIN_REACTION_MS
    return is_under and said.length_ms > AT_ONCE_MS and call.chopped(said) >= SURELY_CHOPPED


def _is_no_murmur(call: AgentCall, said: Segment) -> bool:
    """Tell whether a short sound is words of the user's own, as there was nothing to murmur to."""
    agents = call.agent.latest(said.start_ms - NOTHING_HEARD_MS)
    was_quiet = agents is None or said.start_ms - agents.end_ms > SENTENCE_PAUSE_MS
    return was_quiet and said.length_ms >= MIN_WORD_MS and not call.is_assent(said)


def _over_speech(call: AgentCall, held: Segment, entry: Segment) -> Chance:
    """Judge the agent's start while the user is speaking."""
    kind, both_ms = ChanceKind.PAUSE, (entry.start_ms, min(entry.end_ms, held.end_ms))
    overlap_ms = call.core(held).end_ms - call.core(entry).start_ms
    before = call.user.latest(held.start_ms)
    was_holding = before is not None and held.start_ms - before.end_ms <= MAX_OWN_PAUSE_MS
    if entry.start_ms - held.start_ms <= AT_ONCE_MS and not was_holding:
        kind = ChanceKind.BOTH_START
    if _loses_words(call, held, entry):
        verdict = at_fault(CUT_OFF, "the user's words were chopped off")
    elif _both_open_the_call(call, entry, held):
        verdict = fine("both opened the call at once")
    elif overlap_ms <= TOLERATED_OVERLAP_MS:
        kind, verdict = ChanceKind.REPLY, fine("it replied as the user finished")
    elif not (call.bids_for_floor(held) or _is_no_murmur(call, held)):
        verdict = fine("the user's sound was a murmur")
    elif kind is ChanceKind.BOTH_START and _yields(call, entry, held):
        verdict = fine("both started at once, and it gave way")
    else:
        verdict = at_fault(CUT_OFF, "it came in while the user was speaking")
    return Chance(kind, entry.channel, *both_ms, verdict)


def _yields(call: AgentCall, said: Segment, barge_in: Segment) -> bool:
    until_ms = _talks_until_ms(call, said, barge_in, call.text(barge_in))
    return until_ms < barge_in.end_ms and until_ms - said.start_ms <= 1000 * call.limits.talk_over_s


def _in_pause(call: AgentCall, held: Segment, entry: Segment) -> Chance | None:
    """Find the agent's start in a pause after which the user promptly goes on."""
    resumed = call.user.following(entry.start_ms - 1)
    if not resumed or resumed.start_ms >= min(entry.end_ms, entry.start_ms + MAX_HEAD_START_MS):
        return None
    if resumed.start_ms - held.end_ms > MAX_OWN_PAUSE_MS:
        return None
    if not (
        call.bids_for_floor(resumed)
        or english.says_something(call.text(resumed))
        or (resumed.start_ms - entry.start_ms <= NOTHING_HEARD_MS and _is_no_murmur(call, resumed))
    ):
        return None
    verdict = at_fault(CUT_OFF, "it came in on a pause, and the user went on at once")
    both_ms = resumed.start_ms, min(entry.end_ms, resumed.end_ms)
    return Chance(ChanceKind.PAUSE, entry.channel, *both_ms, verdict)


def _in_mid_sentence(call: AgentCall, held: Segment, entry: Segment) -> Chance | None:
    """Find the agent's reply to a sentence that the user has not finished."""
    pause_ms = entry.start_ms - held.end_ms
    if not -TOLERATED_OVERLAP_MS <= pause_ms <= TRAILED_OFF_MS or _only_listens(call, entry):
        return None
    if not call.is_left_unfinished(held):
        return None
    # One who gives up under the agent's voice never had the floor.
    before = call.agent.latest(entry.start_ms)
    while before and before.end_ms > max(held.start_ms, held.end_ms - SENTENCE_PAUSE_MS):
        if not _only_listens(call, before):
            return None
        before = call.agent.latest(before.start_ms)
    verdict = at_fault(CUT_OFF, "it replied before the user's sentence had ended")
    if pause_ms <= -AUDIBLE_OVERLAP_MS:
        return Chance(ChanceKind.PAUSE, entry.channel, entry.start_ms, held.end_ms, verdict)
    start_ms = entry.start_ms - max(pause_ms, FRAME_MS)
    return Chance(ChanceKind.PAUSE, entry.channel, start_ms, entry.start_ms, verdict, True)


def judge_entry(call: AgentCall, entry: Segment) -> Chance | None:
    """Judge how the agent begins to speak. Return None unless it meets the user's turn."""
    if (held := call.user.latest(entry.start_ms)) is None or _goes_on(call, entry):
        return None
    is_overlap = held.end_ms > entry.start_ms
    if call.is_agents_backchannel(entry) and not (is_overlap and _loses_words(call, held, entry)):
        both_ms = entry.start_ms, min(entry.end_ms, held.end_ms)
        murmur = Chance(ChanceKind.PAUSE, entry.channel, *both_ms, fine("it only murmured"))
        return murmur if is_overlap else None
    over = _over_speech(call, held, entry) if is_overlap else None
    if over and over.kind is not ChanceKind.REPLY:
        return over
    return _in_pause(call, held, entry) or _in_mid_sentence(call, held, entry) or over


def _reads_on(call: AgentCall, said: Segment, later: Segment) -> bool:
    """Tell by words that a pause was the agent's own, and no stop for the user."""
    text, again = call.spoken(said).ending, call.text(later)
    # After a question the floor is the user's, and "wait" may be the answer.
    if not text or has_question_mark(text[-2:]) or not english.says_something(again):
        return False
    return not english.acknowledges(again) and call.breaks_off(said) is not True


def _talks_until_ms(call: AgentCall, said: Segment, barge_in: Segment, text: str) -> int:
    """Follow the agent from sentence to sentence, unless it has stopped for the user in time."""
    # Anything more than "stop" may have been answered by what the agent says next.
    only_halts, limit_ms = english.is_bare_halt(text), 1000 * call.limits.talk_over_s
    while (later := call.agent.following(said.start_ms)) and _goes_on(call, later):
        is_in_time = (
            later.start_ms > barge_in.end_ms and said.end_ms - barge_in.start_ms <= limit_ms
        )
        if is_in_time and not (only_halts and _reads_on(call, said, later)):
            break
        said = later
    return said.end_ms


def judge_sound(call: AgentCall, sound: Segment) -> Chance | None:
    """Judge the agent when the user makes a sound. Return None unless that is in its speech."""
    if (said := call.agent.latest(sound.start_ms + 1)) is None:
        return None
    halt = call.unheard_halts.get(sound)
    until_ms = _talks_until_ms(call, said, sound, halt or call.text(sound))
    if until_ms <= sound.start_ms:
        return None
    kind, verdict = _verdict_on_sound(call, said, sound, until_ms - sound.start_ms)
    end_ms = until_ms if kind is ChanceKind.BARGE_IN else min(until_ms, sound.end_ms)
    owner = sound.channel if kind is ChanceKind.REPLY else said.channel
    return Chance(kind, owner, sound.start_ms, end_ms, verdict)


def _opens_bid(call: AgentCall, sound: Segment, talks_on_ms: int) -> bool:
    """Tell whether a sound is a barge-in, or the first word of one."""
    if call.bids_for_floor(sound):
        return True
    more = call.user.following(sound.start_ms)
    return (
        more is not None
        and more.start_ms - sound.end_ms <= SENTENCE_PAUSE_MS
        and more.start_ms < sound.start_ms + talks_on_ms - TOLERATED_OVERLAP_MS
        and call.bids_for_floor(more)
        and not call.is_assent(sound)
    )


def _verdict_on_sound(
    call: AgentCall, said: Segment, sound: Segment, talks_on_ms: int
) -> tuple[ChanceKind, ChanceVerdict]:
    if _both_open_the_call(call, said, sound):
        return ChanceKind.BOTH_START, fine("both opened the call at once")
    if call.is_agents_backchannel(said) and not _goes_on(call, said):
        return ChanceKind.PAUSE, fine("it only murmured")
    is_opening = said == call.agent.utterances[0] and sound.start_ms - said.start_ms < NOTICE_MS
    if is_opening and english.is_notice(call.text(said)):
        return ChanceKind.BARGE_IN, OVER_NOTICE
    is_bid = sound in call.unheard_halts or _opens_bid(call, sound, talks_on_ms)
    is_in_time = talks_on_ms <= 1000 * call.limits.talk_over_s
    is_eager = talks_on_ms <= TOLERATED_OVERLAP_MS or (
        is_in_time and sound in call.floor.holding and (not is_bid or bool(call.text(said)))
    )
    if is_eager and not call.breaks_off(said, LIKELY_CHOPPED):
        # To finish a sentence is neither to yield nor to talk on, so it must not improve a rate.
        return ChanceKind.REPLY, fine("a person replied as the agent finished")
    is_at_once = sound.start_ms - call.passage(said).start_ms <= AT_ONCE_MS
    if is_at_once and _loses_words(call, sound, said):
        return ChanceKind.BOTH_START, at_fault(CUT_OFF, "the user's words were chopped off")
    if not is_bid:
        if is_in_time and call.breaks_off(said, LIKELY_CHOPPED):
            reason = "it stopped after a short sound; its log would show whether it should have"
            return ChanceKind.BACKCHANNEL, unclear(reason)
        return ChanceKind.BACKCHANNEL, fine("it talked on through a brief sound")
    if is_in_time:
        return ChanceKind.BARGE_IN, YIELDED
    if is_opening and said.start_ms < RECORDED_FROM_MS and not (call.sounds or call.text(said)):
        return ChanceKind.BARGE_IN, MAYBE_OVER_NOTICE
    is_bare_timing = not (call.sounds or call.text(sound) or sound in call.unheard_halts)
    if is_bare_timing and sound.length_ms <= LONG_MURMUR_MS:
        reason = "it talked on through a short sound; words would show whether that was a murmur"
        return ChanceKind.BARGE_IN, unclear(reason)
    return ChanceKind.BARGE_IN, at_fault(TALK_OVER, "it talked on through the user's words")
