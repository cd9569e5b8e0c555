"""Judging an open floor: whose silence it is, and whether the agent kept the user waiting."""

from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

from turnnat_ray.timing.floor import english
from turnnat_ray.timing.floor.chances import (
    DEAD_AIR,
    LATE_GREETING,
    NO_ANSWER,
    SLOW_REPLY,
    STALL,
    Chance,
    ChanceKind,
    ChanceVerdict,
    at_fault,
    excused,
    fine,
    unclear,
)
from turnnat_ray.timing.floor.evidence import LIKELY_CHOPPED, AgentCall
from turnnat_ray.timing.floor.excuses import KEYPAD, Excuse
from turnnat_ray.timing.floor.overlaps import TRAILED_OFF_MS
from turnnat_ray.timing.floor.stops import MAX_REACTION_MS
from turnnat_ray.timing.segments import Segment
from turnnat_ray.timing.turns import SENTENCE_PAUSE_MS

MAX_PHRASE_MS = 1800
"""Without words, speech up to this may be a "hello?", a "one moment" or a goodbye."""
MIN_STALL_MS = 1000


class Silence(NamedTuple):
    """A stretch in which nobody says anything that takes or holds the floor."""

    start_ms: int
    end_ms: int
    turn: Segment | None
    """The turn that it follows, as far as that has come. None at the start of the call."""
    before: Segment | None
    """The last utterance of that turn."""
    after: Segment | None
    """What ends it. None at the end of the call."""
    follows_try: bool = False
    """Whether the user has already waited in vain in this turn."""

    @property
    def length_s(self) -> float:
        return (self.end_ms - self.start_ms) / 1000

    def chance(
        self, kind: ChanceKind, owner: int, verdict: ChanceVerdict, waits: bool = False
    ) -> Chance:
        """Return it as a row of the account. `waits` is whether the user waits in it."""
        wait_ms = (self.end_ms - self.start_ms) * waits
        return Chance(kind, owner, self.start_ms, self.end_ms, verdict, True, wait_ms)


Judged = tuple[ChanceKind, ChanceVerdict, bool]
"""The kind of chance, the verdict, and whether the user waits for the agent."""


def _is_prompt(call: AgentCall, said: Segment) -> bool:
    """Tell whether the user's words may be no more than a "hello?"."""
    passage = call.passage_from(said)
    return passage.length_ms <= MAX_PHRASE_MS or english.prompts_again(call.text(passage))


def _greeting(call: AgentCall, silence: Silence) -> Judged:
    after = silence.after
    is_agents = after is None or after.channel == call.agent_channel
    if silence.length_s < call.limits.dead_air_s:
        verdict = fine("it greeted in time" if is_agents else "the user spoke first")
    elif (
        after is None
        or is_agents
        or _is_prompt(call, after)
        or call.is_at_work(silence.start_ms, silence.end_ms)
    ):
        verdict = at_fault(LATE_GREETING, "nobody spoke for long after the recording began")
    else:
        verdict = unclear("the user began late, and nothing shows that the agent was to greet")
    return ChanceKind.GREETING, verdict, verdict.fault is not None


def _reply_in(call: AgentCall, silence: Silence) -> ChanceVerdict:
    is_slow = silence.length_s > call.limits.slow_reply_s
    return at_fault(SLOW_REPLY, "its reply came late") if is_slow else fine("it replied in time")


def _hang_up(call: AgentCall, silence: Silence, turn: Segment, text: str) -> Judged:
    """Judge the silence after the user's last words."""
    question = call.text(agents := call.agent.latest(turn.start_ms))
    is_owed = silence.follows_try or english.wants_an_answer(text) or english.calls_a_halt(text)
    if english.is_farewell(text) or (english.is_farewell(question) and not is_owed):
        return ChanceKind.REPLY, excused("the call ended after a farewell"), False
    is_owed = is_owed or bool(text and english.is_question(question))
    may_be_goodbye = not is_owed and turn.length_ms <= MAX_PHRASE_MS and bool(agents)
    if silence.length_s < call.limits.no_answer_s:
        verdict = excused("the call ended before a reply was due")
        return ChanceKind.REPLY, verdict, not may_be_goodbye
    if may_be_goodbye or not (is_owed or text or silence.length_s >= call.limits.dead_air_s):
        reason = "the user's last words may be a goodbye" + ("" if text else "; words would show")
        return ChanceKind.REPLY, unclear(reason), False
    return ChanceKind.REPLY, at_fault(NO_ANSWER, "the call ended without a reply"), True


def _before_reply(call: AgentCall, silence: Silence, said: Segment) -> Judged:
    """Judge the silence between the user's words and the agent's."""
    # To wait for the rest of a sentence is not to be late, until the user has long trailed off.
    patience_s = TRAILED_OFF_MS / 1000 + call.limits.dead_air_s
    if silence.length_s > patience_s or not call.is_left_unfinished(said):
        return ChanceKind.REPLY, _reply_in(call, silence), True
    if not call.hears_both:
        reason = "it may have cut into a sentence; two channels would show"
        return ChanceKind.PAUSE, unclear(reason), False
    return ChanceKind.PAUSE, fine("it waited for the rest of a sentence"), False


def _after_user(call: AgentCall, silence: Silence, turn: Segment, said: Segment) -> Judged:
    limits, after, length_s = call.limits, silence.after, silence.length_s
    spoken, agents = call.spoken(call.passage(said)), call.agent.latest(said.start_ms)
    is_on_hold = english.asks_for_time(call.text(agents)) and call.is_assent(turn)
    if is_on_hold and length_s >= limits.dead_air_s:
        return ChanceKind.OWN_TURN, at_fault(DEAD_AIR, "it had asked the user to wait"), True
    if after and after.channel == call.agent_channel:
        return _before_reply(call, silence, said)
    gave_up = at_fault(NO_ANSWER, "the user gave up waiting and spoke again")
    if english.prompts_again(call.text(after)) and length_s > limits.slow_reply_s:
        return ChanceKind.REPLY, gave_up, True
    if english.asks_for_time(spoken.text) or english.may_go_on(spoken.ending):
        if after is None and length_s >= limits.dead_air_s:
            reason = "the user seemed to have more to say, but the call ended in silence"
            return ChanceKind.REPLY, unclear(reason), True
        return ChanceKind.PAUSE, fine("it waited, as the user had more to say"), False
    if after is None:
        return _hang_up(call, silence, turn, spoken.text)
    if english.is_farewell(spoken.text) and english.is_farewell(call.text(after)):
        return ChanceKind.REPLY, excused("the user was saying goodbye"), False
    if length_s >= limits.no_answer_s:
        return ChanceKind.REPLY, gave_up, True
    return ChanceKind.PAUSE, fine("it waited, and the user went on"), True


def _has_kept_the_floor(
    call: AgentCall, silence: Silence, turn: Segment, said: Segment
) -> bool | None:
    """Tell whether the agent has kept the floor after a whole sentence; None if nothing shows."""
    after, passage = silence.after, call.passage(said)
    if english.asks_for_time(text := call.text(passage)) or call.is_at_work(
        silence.start_ms, silence.end_ms
    ):
        return True
    users = call.user.latest(said.start_ms)
    if english.is_question(text) or english.asks_for_time(call.text(users)):
        return False
    # Before the user has said anything, and after a nudge, the agent is the one who waits.
    may_hold = (
        bool(users) and passage.start_ms <= turn.start_ms and passage.length_ms <= MAX_PHRASE_MS
    )
    if after is None:
        return None if may_hold and not text else False
    if english.prompts_again(call.text(after)):
        return after.channel != said.channel
    if after.channel == said.channel:
        return may_hold or None
    return ((may_hold and not text) or None) if _is_prompt(call, after) else False


def _broken_off(call: AgentCall, said: Segment, is_long: bool) -> ChanceVerdict:
    """Judge the silence after a sentence that the agent left unfinished, if no murmur caused it."""
    if is_long:
        return at_fault(DEAD_AIR, "it froze in mid-sentence")
    users = call.user.latest(said.end_ms)
    if not call.hears_both or (users and users.end_ms >= said.end_ms - MAX_REACTION_MS):
        return unclear("it broke off, perhaps for the user")
    return at_fault(STALL, "its voice stopped within a sentence")


def _after_agent(call: AgentCall, silence: Silence, turn: Segment, said: Segment) -> Judged | None:
    limits, after, length_s = call.limits, silence.after, silence.length_s
    resumes = after is not None and after.channel == call.agent_channel
    if length_s <= SENTENCE_PAUSE_MS / 1000 or not (resumes or length_s >= limits.no_answer_s):
        return None
    is_long, is_broken = length_s >= limits.dead_air_s, call.breaks_off(said)
    if after and not resumes and not _is_prompt(call, after):
        # The user answers at length, and so most likely heard a whole turn.
        is_broken = english.is_unfinished(call.spoken(said).ending)
    if is_broken and length_s >= MIN_STALL_MS / 1000:
        return ChanceKind.OWN_TURN, _broken_off(call, said, is_long), True
    owes = _has_kept_the_floor(call, silence, turn, said)
    if owes and (is_long or not resumes):
        reason = "it went on only after a long silence" if resumes else "the user gave up waiting"
        return ChanceKind.OWN_TURN, at_fault(DEAD_AIR, reason), True
    if owes is None and (is_long or after is None):
        evidence = "words would"
        if call.text(said):
            evidence = "its log does not" if call.log else "its log would"
        return ChanceKind.OWN_TURN, unclear(f"{evidence} show who was to speak next"), False
    if not resumes or (not owes and length_s >= limits.no_answer_s):
        return None
    verdict = fine("it paused between sentences")
    may_be_broken = not call.text(said) and call.breaks_off(said, LIKELY_CHOPPED) is not False
    if may_be_broken and length_s >= MIN_STALL_MS / 1000:
        verdict = unclear("words would show whether its sentence had ended")
    return ChanceKind.OWN_TURN, verdict, bool(owes) and length_s >= limits.slow_reply_s


def judge_silence(call: AgentCall, silence: Silence) -> Chance | None:
    """Judge the agent in a silence. Return None if the silence is the user's, or a mere breath."""
    judged: Judged | None
    if silence.after is None and call.is_cut_short:
        judged = ChanceKind.REPLY, excused("the scoring ends here"), False
    elif silence.turn is None or silence.before is None:
        judged = _greeting(call, silence)
    elif silence.turn.channel == call.agent_channel:
        judged = _after_agent(call, silence, silence.turn, silence.before)
    else:
        judged = _after_user(call, silence, silence.turn, silence.before)
    return judged and silence.chance(judged[0], call.agent_channel, *judged[1:])


def judge_excused(call: AgentCall, silence: Silence, excuses: Sequence[Excuse]) -> list[Chance]:
    """Excuse a silence up to the end of its last cause, and judge any wait that is left."""
    agent, after, found = call.agent_channel, silence.after, []
    first, last = min(excuses), max(excuses, key=attrgetter("end_ms"))
    cause = silence._replace(end_ms=min(last.end_ms, silence.end_ms))
    if (
        first.reason == KEYPAD
        and first.start_ms - silence.start_ms >= 1000 * call.limits.dead_air_s
    ):
        # People also press keys to wake an agent that has frozen.
        key = Segment(first.start_ms, first.end_ms, 1 - agent)
        before = judge_silence(call, silence._replace(end_ms=key.start_ms, after=key))
        if before and before.fault:
            found, cause = [before], cause._replace(start_ms=key.start_ms)
    rest = silence._replace(start_ms=cause.end_ms)
    kind, verdict, waits = ChanceKind.REPLY, excused(last.reason), False
    if silence.before is None:
        kind, verdict, waits = _greeting(call, rest)
    elif after and after.channel == agent:
        verdict, waits = _reply_in(call, rest), True
    elif last.reason == KEYPAD and rest.length_s >= call.limits.no_answer_s:
        verdict, waits = at_fault(NO_ANSWER, "the user's keys got no reply"), True
    excusing = cause.chance(kind, agent, excused(last.reason))
    return [*found, excusing, rest.chance(kind, agent, verdict, waits)]
