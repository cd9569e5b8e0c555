"""Faults in which the agent takes the floor, keeps it or gives it up at the wrong time."""

from collections.abc import Iterator

from turnnat_ray.timing.activity import FRAME_MS
from turnnat_ray.timing.faults import phrases
from turnnat_ray.timing.faults.evidence import Evidence
from turnnat_ray.timing.faults.kinds import CUT_OFF, FALSE_STOP, TALK_OVER, Fault
from turnnat_ray.timing.faults.settings import FaultLimits
from turnnat_ray.timing.faults.utterances import (
    bids_for_floor,
    breaks_off,
    is_agents_backchannel,
    is_left_unfinished,
    is_users_backchannel,
    unheard_halts,
)
from turnnat_ray.timing.turns import SENTENCE_PAUSE_MS, Span
from turnnat_ray.timing.words import has_question_mark

TOLERATED_OVERLAP_MS = 200
AUDIBLE_OVERLAP_MS = 50
# The user has "promptly gone on" if the pause was short and the agent had barely begun.
MAX_OWN_PAUSE_MS = 2000
MAX_HEAD_START_MS = 1000
TRAILED_OFF_MS = 4000
"""People who go on with a sentence nearly all do so sooner. After this, to speak is to help."""
# How long after a sound an agent that reacts to it stops.
MIN_REACTION_MS, MAX_REACTION_MS = 200, 1000
# Without audio or words: a smaller overlap, or a sooner reply, shows that its sentence had ended.
MIN_UNHEARD_REACTION_MS, MIN_UNHEARD_WAIT_MS = 250, 3000


def _has_yielded(call: Evidence, said: Span, later: Span) -> bool:
    """Tell by words that the agent gave up a sentence for a barge-in, and did not just pause."""
    barge_in = call.user.latest(said.end_ms - MIN_REACTION_MS + 1)
    if barge_in is None or barge_in.start_ms <= said.start_ms or not bids_for_floor(call, barge_in):
        return False
    if barge_in.end_ms < said.end_ms - MAX_REACTION_MS:
        return False
    text, again = call.saying(said).ending, call.text(later)
    starts_afresh = phrases.acknowledges(again) or phrases.restarts(text, again)
    return starts_afresh and bool(breaks_off(call, said))


def _goes_on(call: Evidence, said: Span) -> bool:
    """Tell whether the agent had the floor already, and only paused between sentences."""
    before = call.agent.latest(said.start_ms)
    return (
        before is not None
        and said.start_ms - before.end_ms <= SENTENCE_PAUSE_MS
        and not is_agents_backchannel(call, before)
        and not _has_yielded(call, before, said)
    )


def _both_open_the_call(call: Evidence, agents: Span, users: Span) -> bool:
    are_first = (agents, users) == (call.agent.utterances[0], call.user.utterances[0])
    return are_first and abs(agents.start_ms - users.start_ms) <= TOLERATED_OVERLAP_MS


def _spoken_over(call: Evidence, held: Span, entry: Span) -> Fault | None:
    """Return where both speak, as the user's turn had not ended or promptly goes on."""
    if held.end_ms - entry.start_ms > TOLERATED_OVERLAP_MS:
        fault = Fault(CUT_OFF, entry.start_ms, min(entry.end_ms, held.end_ms))
        return fault if bids_for_floor(call, held) else None
    resumed = call.user.following(entry.start_ms - 1)
    if (
        resumed
        and resumed.start_ms < min(entry.end_ms, entry.start_ms + MAX_HEAD_START_MS)
        and resumed.start_ms - held.end_ms <= MAX_OWN_PAUSE_MS
        and (bids_for_floor(call, resumed) or phrases.says_something(call.text(resumed)))
    ):
        return Fault(CUT_OFF, resumed.start_ms, min(entry.end_ms, resumed.end_ms))
    return None


def _only_listens(call: Evidence, said: Span) -> bool:
    return is_agents_backchannel(call, said) or phrases.invites_more(call.text(said))


def _in_mid_sentence(call: Evidence, held: Span, entry: Span) -> Fault | None:
    """Return the pause after which the agent replied to an unfinished sentence."""
    pause_ms = entry.start_ms - held.end_ms
    if not -TOLERATED_OVERLAP_MS <= pause_ms <= TRAILED_OFF_MS or _only_listens(call, entry):
        return None
    if not is_left_unfinished(call, held):
        return None
    # One who gives up under the agent's voice never had the floor.
    before = call.agent.latest(entry.start_ms)
    while before and before.end_ms > max(held.start_ms, held.end_ms - SENTENCE_PAUSE_MS):
        if not _only_listens(call, before):
            return None
        before = call.agent.latest(before.start_ms)
    if pause_ms <= -AUDIBLE_OVERLAP_MS:
        return Fault(CUT_OFF, entry.start_ms, held.end_ms)
    start_ms = entry.start_ms - max(pause_ms, FRAME_MS)
    return Fault(CUT_OFF, start_ms, entry.start_ms, is_in_pause=True)


def cut_offs(call: Evidence, limits: FaultLimits) -> Iterator[Fault]:
    """Find where the agent comes in on the user's turn, or on a pause in it."""
    for entry in call.agent.utterances:
        held = call.user.latest(entry.start_ms)
        if held is None or _goes_on(call, entry) or is_agents_backchannel(call, entry):
            continue
        if _both_open_the_call(call, entry, held):
            continue
        if fault := _spoken_over(call, held, entry) or _in_mid_sentence(call, held, entry):
            yield fault


def _reads_on(call: Evidence, said: Span, later: Span) -> bool:
    """Tell by words that a pause was the agent's own, and no stop for the user."""
    text, again = call.saying(said).ending, call.text(later)
    # After a question the floor is the user's, and "wait" may be the answer.
    if not text or has_question_mark(text[-2:]) or not phrases.says_something(again):
        return False
    return not phrases.acknowledges(again) and breaks_off(call, said) is not True


def _talks_until_ms(call: Evidence, said: Span, barge_in: Span, text: str, limit_ms: float) -> int:
    """Follow the agent from sentence to sentence, unless it has stopped for the user in time."""
    # Anything more than "stop" may have been answered by what the agent says next.
    is_bare_halt = phrases.is_bare_halt(text)
    while (later := call.agent.following(said.start_ms)) and _goes_on(call, later):
        is_in_time = (
            later.start_ms > barge_in.end_ms and said.end_ms - barge_in.start_ms <= limit_ms
        )
        if is_in_time and not (is_bare_halt and _reads_on(call, said, later)):
            break
        said = later
    return said.end_ms


def _barge_ins(call: Evidence) -> list[tuple[Span, str]]:
    """Return them with their words. A "stop" may be too brief to have counted as speech."""
    heard = [(one, call.text(one)) for one in call.user.utterances if bids_for_floor(call, one)]
    return sorted([*heard, *unheard_halts(call)])


def talk_overs(call: Evidence, limits: FaultLimits) -> Iterator[Fault]:
    """Find where the agent talks on through a barge-in."""
    limit_ms = 1000 * limits.talk_over_s
    for barge_in, text in _barge_ins(call):
        said = call.agent.latest(barge_in.start_ms)
        if said is None or is_agents_backchannel(call, said):
            continue
        if not _both_open_the_call(call, said, barge_in):
            end_ms = _talks_until_ms(call, said, barge_in, text, limit_ms)
            if end_ms - barge_in.start_ms > limit_ms:
                yield Fault(TALK_OVER, barge_in.start_ms, end_ms)


def _has_stopped_short(call: Evidence, said: Span, reaction_ms: int | None) -> bool:
    if (is_broken := breaks_off(call, said)) is not None:
        return is_broken
    reply, restart = call.user.following(said.end_ms - 1), call.agent.following(said.end_ms - 1)
    waited_ms = min(restart.start_ms if restart else call.end_ms, said.end_ms + MIN_UNHEARD_WAIT_MS)
    is_answered = reply is not None and reply.start_ms < waited_ms
    return not is_answered and (reaction_ms or 0) >= MIN_UNHEARD_REACTION_MS


def _silent_until_ms(call: Evidence, said: Span) -> int:
    """Return when either goes on. The rest of the user's "oh, I see" does not count."""
    end_ms = call.next_speech_ms(said.end_ms)
    while (
        (rest := call.user.following(end_ms - 1))
        and (start := call.user.latest(end_ms))
        and rest.start_ms == end_ms <= start.end_ms + SENTENCE_PAUSE_MS
        and call.is_assent(rest)
    ):
        end_ms = call.next_speech_ms(end_ms + 1)
    return end_ms


def false_stops(call: Evidence, limits: FaultLimits) -> Iterator[Fault]:
    """Find where the agent breaks off for a backchannel or a noise, and silence follows."""
    halts_ms = [halt.start_ms for halt, _ in unheard_halts(call)]
    for said in call.agent.utterances:
        earliest_ms = max(said.end_ms - MAX_REACTION_MS, said.start_ms)
        latest_ms = said.end_ms - MIN_REACTION_MS
        sound, reaction_ms = call.user.latest(said.end_ms), None
        if sound and sound.end_ms > earliest_ms:
            is_cause = earliest_ms <= sound.start_ms <= latest_ms
            if not is_cause or not is_users_backchannel(call, sound):
                continue
            reaction_ms = said.end_ms - sound.start_ms
        elif not call.user_makes_noise(earliest_ms, latest_ms):
            continue
        if any(earliest_ms <= halt_ms <= said.end_ms for halt_ms in halts_ms):
            continue
        end_ms = _silent_until_ms(call, said)
        if end_ms - said.end_ms > SENTENCE_PAUSE_MS and _has_stopped_short(call, said, reaction_ms):
            yield Fault(FALSE_STOP, said.end_ms, end_ms)
