"""Faults in which both make a sound at once."""

from collections.abc import Iterator

from turnnat_ray.timing.faults import phrases
from turnnat_ray.timing.faults.evidence import Evidence
from turnnat_ray.timing.faults.kinds import CUT_OFF, FALSE_STOP, TALK_OVER, Fault
from turnnat_ray.timing.faults.settings import FaultLimits
from turnnat_ray.timing.turns import SENTENCE_PAUSE_MS, Span

TOLERATED_OVERLAP_MS = 200
AGENT_BACKCHANNEL_MS = 600
MIN_ABANDONED_MS, ABANDONED_WITHIN_DB = 450, 9
"""A crisp "okay" ends fast too, but further below the usual level than speech that is stopped."""
SURE_BACKCHANNEL_MS, USER_BACKCHANNEL_MS = 600, 800
"""Between these, the user's sound may be either, so the agent may stop for it or talk on."""
# The user has "promptly gone on" if the pause was short and the agent had barely begun.
MAX_OWN_PAUSE_MS = 2000
MAX_HEAD_START_MS = 1000
# How long after a sound an agent that reacts to it stops.
MIN_REACTION_MS, MAX_REACTION_MS = 200, 1000
# Without audio or words: a smaller overlap, or a sooner reply, shows that its sentence had ended.
MIN_UNHEARD_REACTION_MS, MIN_UNHEARD_WAIT_MS = 250, 3000
MAX_MURMUR_MS = 2500


def _bids_for_floor(call: Evidence, said: Span) -> bool:
    """Tell the user's barge-in from a backchannel."""
    text = call.text(said)
    if phrases.is_assent(text) and said.length_ms <= MAX_MURMUR_MS:
        return False
    return said.length_ms > USER_BACKCHANNEL_MS or phrases.is_protest(text)


def _is_users_backchannel(call: Evidence, said: Span) -> bool:
    is_brief = said.length_ms <= SURE_BACKCHANNEL_MS or phrases.is_assent(call.text(said))
    return is_brief and not _bids_for_floor(call, said)


def _is_agents_backchannel(call: Evidence, said: Span) -> bool:
    if phrases.is_assent(text := call.text(said)):
        return True
    if phrases.says_something(text) or said.length_ms > AGENT_BACKCHANNEL_MS:
        return False
    return said.length_ms < MIN_ABANDONED_MS or not call.ends_abruptly(said, ABANDONED_WITHIN_DB)


def _goes_on(call: Evidence, said: Span) -> bool:
    """Tell whether the agent had the floor already, and only paused between sentences."""
    before = call.agent.latest(said.start_ms)
    return (
        before is not None
        and said.start_ms - before.end_ms <= SENTENCE_PAUSE_MS
        and not _is_agents_backchannel(call, before)
    )


def _both_open_the_call(call: Evidence, agents: Span, users: Span) -> bool:
    are_first = (agents, users) == (call.agent.utterances[0], call.user.utterances[0])
    return are_first and abs(agents.start_ms - users.start_ms) <= TOLERATED_OVERLAP_MS


def cut_offs(call: Evidence, limits: FaultLimits) -> Iterator[Fault]:
    """Find where the agent comes in on the user's turn, or on a short pause in it."""
    for entry in call.agent.utterances:
        held = call.user.latest(entry.start_ms)
        if held is None or _goes_on(call, entry) or _is_agents_backchannel(call, entry):
            continue
        if _both_open_the_call(call, entry, held):
            continue
        resumed = call.user.following(entry.start_ms - 1)
        if held.end_ms - entry.start_ms > TOLERATED_OVERLAP_MS:
            if _bids_for_floor(call, held):
                yield Fault(CUT_OFF, entry.start_ms, min(entry.end_ms, held.end_ms))
        elif (
            resumed
            and resumed.start_ms < min(entry.end_ms, entry.start_ms + MAX_HEAD_START_MS)
            and resumed.start_ms - held.end_ms <= MAX_OWN_PAUSE_MS
            and (_bids_for_floor(call, resumed) or phrases.says_something(call.text(resumed)))
        ):
            yield Fault(CUT_OFF, resumed.start_ms, min(entry.end_ms, resumed.end_ms))


def _talks_until_ms(call: Evidence, said: Span, barge_in: Span, limit_ms: float) -> int:
    """Follow the agent from sentence to sentence, unless it has stopped for the user in time."""
    while (later := call.agent.following(said.start_ms)) and _goes_on(call, later):
        if later.start_ms > barge_in.end_ms and said.end_ms - barge_in.start_ms <= limit_ms:
            break
        said = later
    return said.end_ms


def talk_overs(call: Evidence, limits: FaultLimits) -> Iterator[Fault]:
    """Find where the agent talks on through a barge-in."""
    limit_ms = 1000 * limits.talk_over_s
    for barge_in in call.user.utterances:
        said = call.agent.latest(barge_in.start_ms)
        if said is None or _both_open_the_call(call, said, barge_in):
            continue
        if _bids_for_floor(call, barge_in) and not _is_agents_backchannel(call, said):
            end_ms = _talks_until_ms(call, said, barge_in, limit_ms)
            if end_ms - barge_in.start_ms > limit_ms:
                yield Fault(TALK_OVER, barge_in.start_ms, end_ms)


def _breaks_off(call: Evidence, said: Span, reaction_ms: int | None) -> bool:
    """Tell a stop in mid-sentence from a sentence's end, by the best evidence that there is."""
    is_abrupt, text = call.ends_abruptly(said), call.text(said)
    if phrases.is_farewell(text):
        return False
    if call.is_punctuated and text:
        # A recogniser may put a full stop after anything, so the sound can overrule it.
        return not phrases.ends_sentence(text) or bool(is_abrupt and not text.endswith("?"))
    if is_abrupt is not None:
        return is_abrupt
    reply, restart = call.user.following(said.end_ms - 1), call.agent.following(said.end_ms - 1)
    waited_ms = min(restart.start_ms if restart else call.end_ms, said.end_ms + MIN_UNHEARD_WAIT_MS)
    is_answered = reply is not None and reply.start_ms < waited_ms
    return not is_answered and (reaction_ms or 0) >= MIN_UNHEARD_REACTION_MS


def false_stops(call: Evidence, limits: FaultLimits) -> Iterator[Fault]:
    """Find where the agent breaks off for a backchannel or a noise, and silence follows."""
    for said in call.agent.utterances:
        earliest_ms = max(said.end_ms - MAX_REACTION_MS, said.start_ms)
        latest_ms = said.end_ms - MIN_REACTION_MS
        sound, reaction_ms = call.user.latest(said.end_ms), None
        if sound and sound.end_ms > earliest_ms:
            is_cause = earliest_ms <= sound.start_ms <= latest_ms
            if not is_cause or not _is_users_backchannel(call, sound):
                continue
            reaction_ms = said.end_ms - sound.start_ms
        elif not call.user_makes_noise(earliest_ms, latest_ms):
            continue
        end_ms = call.next_speech_ms(said.end_ms)
        if end_ms - said.end_ms > SENTENCE_PAUSE_MS and _breaks_off(call, said, reaction_ms):
            yield Fault(FALSE_STOP, said.end_ms, end_ms)
