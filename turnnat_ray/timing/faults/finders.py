"""Finding a voice agent's faults: collisions with the user, and silences that keep them waiting."""

from bisect import bisect_left, insort
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from operator import attrgetter
from typing import NamedTuple

from turnnat_ray.timing.activity import FRAME_MS
from turnnat_ray.timing.faults.agent_call import (
    AgentCall,
    bids_for_floor,
    breaks_off,
    is_agents_backchannel,
    is_left_unfinished,
    is_users_backchannel,
    unheard_halts,
)
from turnnat_ray.timing.faults.english import (
    acknowledges,
    asks_for_time,
    invites_more,
    is_bare_halt,
    is_farewell,
    may_go_on,
    prompts_again,
    restarts,
    says_something,
    wants_an_answer,
)
from turnnat_ray.timing.faults.kinds import (
    CUT_OFF,
    DEAD_AIR,
    FALSE_STOP,
    NO_ANSWER,
    SLOW_REPLY,
    TALK_OVER,
    Fault,
    FaultLimits,
)
from turnnat_ray.timing.segments import Segment
from turnnat_ray.timing.turns import SENTENCE_PAUSE_MS, Turn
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


def _has_yielded(call: AgentCall, said: Segment, later: Segment) -> bool:
    """Tell by words that the agent gave up a sentence for a barge-in, and did not just pause."""
    barge_in = call.user.latest(said.end_ms - MIN_REACTION_MS + 1)
    if barge_in is None or barge_in.start_ms <= said.start_ms or not bids_for_floor(call, barge_in):
        return False
    if barge_in.end_ms < said.end_ms - MAX_REACTION_MS:
        return False
    text, again = call.spoken(said).ending, call.text(later)
    starts_afresh = acknowledges(again) or restarts(text, again)
    return starts_afresh and bool(breaks_off(call, said))


def _goes_on(call: AgentCall, said: Segment) -> bool:
    """Tell whether the agent had the floor already, and only paused between sentences."""
    before = call.agent.latest(said.start_ms)
    return (
        before is not None
        and said.start_ms - before.end_ms <= SENTENCE_PAUSE_MS
        and not is_agents_backchannel(call, before)
        and not _has_yielded(call, before, said)
    )


def _both_open_the_call(call: AgentCall, agents: Segment, users: Segment) -> bool:
    are_first = (agents, users) == (call.agent.utterances[0], call.user.utterances[0])
    return are_first and abs(agents.start_ms - users.start_ms) <= TOLERATED_OVERLAP_MS


def _spoken_over(call: AgentCall, held: Segment, entry: Segment) -> Fault | None:
    """Return where both speak, as the user's turn had not ended or promptly goes on."""
    if held.end_ms - entry.start_ms > TOLERATED_OVERLAP_MS:
        fault = Fault(CUT_OFF, entry.start_ms, min(entry.end_ms, held.end_ms))
        return fault if bids_for_floor(call, held) else None
    resumed = call.user.following(entry.start_ms - 1)
    if (
        resumed
        and resumed.start_ms < min(entry.end_ms, entry.start_ms + MAX_HEAD_START_MS)
        and resumed.start_ms - held.end_ms <= MAX_OWN_PAUSE_MS
        and (bids_for_floor(call, resumed) or says_something(call.text(resumed)))
    ):
        return Fault(CUT_OFF, resumed.start_ms, min(entry.end_ms, resumed.end_ms))
    return None


def _only_listens(call: AgentCall, said: Segment) -> bool:
    return is_agents_backchannel(call, said) or invites_more(call.text(said))


def _in_mid_sentence(call: AgentCall, held: Segment, entry: Segment) -> Fault | None:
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


def cut_offs(call: AgentCall, limits: FaultLimits) -> Iterator[Fault]:
    """Find where the agent comes in on the user's turn, or on a pause in it."""
    for entry in call.agent.utterances:
        held = call.user.latest(entry.start_ms)
        if held is None or _goes_on(call, entry) or is_agents_backchannel(call, entry):
            continue
        if _both_open_the_call(call, entry, held):
            continue
        if fault := _spoken_over(call, held, entry) or _in_mid_sentence(call, held, entry):
            yield fault


def _reads_on(call: AgentCall, said: Segment, later: Segment) -> bool:
    """Tell by words that a pause was the agent's own, and no stop for the user."""
    text, again = call.spoken(said).ending, call.text(later)
    # After a question the floor is the user's, and "wait" may be the answer.
    if not text or has_question_mark(text[-2:]) or not says_something(again):
        return False
    return not acknowledges(again) and breaks_off(call, said) is not True


def _talks_until_ms(
    call: AgentCall, said: Segment, barge_in: Segment, text: str, limit_ms: float
) -> int:
    """Follow the agent from sentence to sentence, unless it has stopped for the user in time."""
    # Anything more than "stop" may have been answered by what the agent says next.
    only_halts = is_bare_halt(text)
    while (later := call.agent.following(said.start_ms)) and _goes_on(call, later):
        is_in_time = (
            later.start_ms > barge_in.end_ms and said.end_ms - barge_in.start_ms <= limit_ms
        )
        if is_in_time and not (only_halts and _reads_on(call, said, later)):
            break
        said = later
    return said.end_ms


def _barge_ins(call: AgentCall) -> list[tuple[Segment, str]]:
    """Return the user's barge-ins with their words, including a "stop" too brief to count as
    speech.
    """
    heard = [(one, call.text(one)) for one in call.user.utterances if bids_for_floor(call, one)]
    return sorted([*heard, *unheard_halts(call)])


def talk_overs(call: AgentCall, limits: FaultLimits) -> Iterator[Fault]:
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


def _has_stopped_short(call: AgentCall, said: Segment, reaction_ms: int | None) -> bool:
    if (is_broken := breaks_off(call, said)) is not None:
        return is_broken
    reply, restart = call.user.following(said.end_ms - 1), call.agent.following(said.end_ms - 1)
    waited_ms = min(restart.start_ms if restart else call.end_ms, said.end_ms + MIN_UNHEARD_WAIT_MS)
    is_answered = reply is not None and reply.start_ms < waited_ms
    return not is_answered and (reaction_ms or 0) >= MIN_UNHEARD_REACTION_MS


def _silent_until_ms(call: AgentCall, said: Segment) -> int:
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


def false_stops(call: AgentCall, limits: FaultLimits) -> Iterator[Fault]:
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


MAX_FAREWELL_MS = 1800
"""Without words, a last turn up to this is taken for a goodbye."""
MAX_HOLDING_MS = 1700
"""Without words, anything longer than "one moment" may have been a question."""


class _Silence(NamedTuple):
    turn: Turn
    before: Segment
    after: Segment | None
    """The same speaker's next words; None if the partner's come next, or the call ends."""
    end_ms: int

    @property
    def start_ms(self) -> int:
        return self.before.end_ms


def passages_of(utterances: Sequence[Segment]) -> list[Segment]:
    """Join one speaker's utterances across the pauses between sentences."""
    joined = list(utterances[:1])
    for said in utterances[1:]:
        if said.start_ms - joined[-1].end_ms <= SENTENCE_PAUSE_MS:
            joined[-1] = joined[-1]._replace(end_ms=said.end_ms)
        else:
            joined.append(said)
    return joined


def _long_silences(call: AgentCall, channel: int, limits: FaultLimits) -> Iterator[_Silence]:
    """Yield the silences of at least `dead_air_s` that follow speech of a channel's turns."""
    for turn, reply in zip_longest(call.floor.turns, call.floor.turns[1:]):
        passages = passages_of(turn.utterances) if turn.channel == channel else []
        for before, after in zip(passages, [*passages[1:], None], strict=False):
            if reply and reply.start_ms < before.end_ms:
                continue  # The partner has come in already.
            end_ms = call.next_speech_ms(before.end_ms)
            if end_ms - before.end_ms >= 1000 * limits.dead_air_s:
                yield _Silence(turn, before, after, end_ms)


def _is_goodbye(call: AgentCall, said: Segment, turn_start_ms: int, silence_end_ms: int) -> bool:
    if is_farewell(text := call.text(said)):
        return True
    if silence_end_ms < call.end_ms or wants_an_answer(text):
        return False
    agents = call.agent.latest(turn_start_ms)
    if agents and is_farewell(call.text(agents)):
        return True
    return agents is not None and said.end_ms - turn_start_ms <= MAX_FAREWELL_MS


def awaits_answer(call: AgentCall, said: Segment, turn_start_ms: int, silence_end_ms: int) -> bool:
    """Tell whether the user waits for the agent in the silence after `said`.

    They do not if they have asked for time, are in mid-sentence, or have said goodbye.
    """
    spoken = call.spoken(said)
    is_own_pause = asks_for_time(spoken.text) or may_go_on(spoken.ending)
    return not is_own_pause and not _is_goodbye(call, said, turn_start_ms, silence_end_ms)


def no_answers(call: AgentCall, limits: FaultLimits) -> Iterator[Fault]:
    """Find where the user finishes, hears nothing, and speaks again or hangs up."""
    for silence in _long_silences(call, 1 - call.agent_channel, limits):
        if silence.after is None and silence.end_ms < call.end_ms:
            continue  # The agent does answer in the end.
        if awaits_answer(call, silence.before, silence.turn.start_ms, silence.end_ms):
            yield Fault(NO_ANSWER, silence.start_ms, silence.end_ms)


def _owes_the_next_words(call: AgentCall, silence: _Silence) -> bool:
    before, after = silence.before, silence.after
    if asks_for_time(text := call.text(before)):
        return True
    if after is None or wants_an_answer(text) or prompts_again(call.text(after)):
        return False
    if (users := call.user.latest(before.start_ms)) and asks_for_time(call.text(users)):
        return False
    # Before the user has said anything, and after a nudge, the agent is the one who waits.
    if silence.turn is call.floor.turns[0] or before.start_ms > silence.turn.start_ms:
        return False
    return before.length_ms <= MAX_HOLDING_MS


def dead_airs(call: AgentCall, limits: FaultLimits) -> Iterator[Fault]:
    """Find where the agent speaks, and goes on only after a long silence."""
    for silence in _long_silences(call, call.agent_channel, limits):
        if _owes_the_next_words(call, silence):
            yield Fault(DEAD_AIR, silence.start_ms, silence.end_ms)
    # The user's "okay" to "one moment" leaves the next words with the agent.
    for silence in _long_silences(call, 1 - call.agent_channel, limits):
        agents = call.agent.latest(silence.before.start_ms)
        is_held = agents is not None and asks_for_time(call.text(agents))
        if is_held and call.is_assent(silence.before):
            yield Fault(DEAD_AIR, silence.start_ms, silence.end_ms)


def slow_replies(call: AgentCall, limits: FaultLimits) -> Iterator[Fault]:
    """Find the agent's late replies. To wait for the rest of a sentence is not to be late."""
    for reply in call.floor.replies:
        if reply.channel == call.agent_channel and reply.latency_ms > 1000 * limits.slow_reply_s:
            prompt = call.user.latest(reply.prompt_end_ms)
            if not (prompt and is_left_unfinished(call, prompt)):
                yield Fault(SLOW_REPLY, reply.prompt_end_ms, reply.start_ms)


_COLLISIONS = (cut_offs, talk_overs)
_SILENCES = (no_answers, dead_airs, slow_replies)
_FINDERS = (*_COLLISIONS, false_stops, *_SILENCES)
"""The most specific finder comes first, since a stretch of time gets only one fault."""
_START = attrgetter("start_ms")


def find_faults(call: AgentCall, limits: FaultLimits, hears_both: bool = True) -> list[Fault]:
    """Return the agent's faults, in order of start. No two overlap."""
    kept: list[Fault] = []
    for find in _FINDERS if hears_both else _SILENCES:
        # Two who take a breath and go on talking at once are still in one collision.
        apart_ms = SENTENCE_PAUSE_MS if find in _COLLISIONS else 0
        for fault in find(call, limits):
            index = bisect_left(kept, fault.end_ms, key=_START)
            if not index or kept[index - 1].end_ms + apart_ms <= fault.start_ms:
                insort(kept, fault, key=_START)
    return kept
