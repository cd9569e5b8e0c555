"""The one walk through a call, from which its turns, latencies and faults all come.

Each utterance ends a silence or starts an overlap. The walk keeps track of who has the floor, and
hands each such moment to `silences` or `overlaps` for a verdict on the agent. A person is not
judged, so their moments only record whether and when they replied.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import attrgetter

from turnnat_ray.timing.floor.chances import (
    NO_ANSWER,
    PERSON_DID_NOT_REPLY,
    PERSON_REPLIED,
    STALL,
    TALK_OVER,
    Chance,
    ChanceKind,
    FaultLimits,
    Reply,
    excused,
    fine,
    unclear,
)
from turnnat_ray.timing.floor.english import is_hesitation, wants_an_answer
from turnnat_ray.timing.floor.evidence import SURELY_CHOPPED, AgentCall
from turnnat_ray.timing.floor.excuses import Excuse
from turnnat_ray.timing.floor.overlaps import YIELDED, judge_entry, judge_sound
from turnnat_ray.timing.floor.repeats import find_repeats
from turnnat_ray.timing.floor.silences import Silence, judge_excused, judge_silence
from turnnat_ray.timing.floor.stops import MAX_REACTION_MS, find_false_stop
from turnnat_ray.timing.region import Prompt
from turnnat_ray.timing.segments import LOOSE_EDGE_MS, Segment
from turnnat_ray.timing.turns import SENTENCE_PAUSE_MS, Floor

FILLER_MS, PAUSE_AFTER_FILLER_MS = 600, 1500
"""An agent's "um" with such a pause after it is no reply, or it would hide the wait for one."""
REPLIED_EARLY = fine("the reply began as the partner finished")
BOTH_IN_ONE_CHANNEL = unclear("both seem to speak at once; two channels would show who came in")
PART_OF_FAULT = excused("it is part of the fault before it")


def _is_filler(call: AgentCall, said: Segment, prompt: Segment) -> bool:
    """Tell whether the agent only fills the silence after a prompt, as with "um" or "okay"."""
    more: Segment | None = said
    users = call.user.following(said.start_ms)
    while more and (users is None or more.start_ms < users.start_ms):
        is_brief = more.length_ms <= FILLER_MS and call.chopped(more) < SURELY_CHOPPED
        if not (is_brief or call.is_assent(more)):
            return more.start_ms - said.end_ms > PAUSE_AFTER_FILLER_MS
        more = call.agent.following(more.start_ms)
    # It says no more. An "okay" is a whole reply to a statement, but none to a question.
    return is_hesitation(call.text(said)) and wants_an_answer(call.text(call.passage(prompt)))


@dataclass
class Walk:
    """Who has the floor so far, and the chances that have been found. `chances` does the walk."""

    floor: Floor
    end_ms: int
    limits: FaultLimits = field(default_factory=FaultLimits)
    call: AgentCall | None = None
    """None for talk between people."""
    prompt: Prompt = field(default_factory=Prompt)
    excuses: Sequence[Excuse] = ()

    def __post_init__(self) -> None:
        self._found: list[Chance] = []
        self._turn: list[Segment] = []
        """The utterances of whoever has the floor."""
        self._turn_opener: Chance | None = None
        self._n_before_turn = 0
        self._quiet_from_ms = 0
        """The end of all speech so far that took or held the floor."""
        self._first_try_ms: int | None = None
        """The end of the user's words in this turn that first went unanswered."""
        self._collision_until_ms = -SENTENCE_PAUSE_MS
        """The end of the latest cut-off or talk-over."""
        self._stop: Chance | None = None
        """The agent's latest false stop."""

    def chances(self) -> list[Chance]:
        """Return the account in order of start."""
        halts = self.call.unheard_halts if self.call and self.call.hears_both else {}
        for said in sorted([*self.floor.utterances, *halts]):
            self._meet(said)
        self._silence_before(None)
        self._close_turn()
        return sorted(self._found, key=attrgetter("start_ms"))

    def _meet(self, said: Segment) -> None:
        """Account for the silence that an utterance ends, and for the overlap that it starts."""
        if self._stop and self._caused(self._stop, said):
            return
        contest = self._contest(said)
        if self._takes_floor(said, contest):
            if contest and contest.kind is ChanceKind.PAUSE and contest.fault:
                silence = None
                self._pause_before(contest, said)
            else:
                silence = self._silence_before(said)
            if self._turn and self._turn[0].channel != said.channel:
                self._hand_over(said, silence, contest)
            self._turn.append(said)
            self._quiet_from_ms = max(self._quiet_from_ms, said.end_ms)
        self._found += [contest] if contest else []
        self._look_for_false_stop(said)

    def _pause_before(self, cut_off: Chance, entry: Segment) -> None:
        """Account for the pause that the agent came in on, unless the cut-off is that pause."""
        if self._quiet_from_ms < entry.start_ms and not cut_off.is_silence:
            span_ms = self._quiet_from_ms, entry.start_ms
            verdict = excused("it leads up to a cut-off")
            self._found.append(Chance(ChanceKind.PAUSE, entry.channel, *span_ms, verdict, True))

    def _look_for_false_stop(self, said: Segment) -> None:
        call = self.call
        if not (call and call.hears_both and said.channel == call.agent_channel):
            return
        if said.end_ms > self._collision_until_ms + SENTENCE_PAUSE_MS and (
            stop := find_false_stop(call, said)
        ):
            if excuses := self._excuses_in(stop.start_ms - MAX_REACTION_MS, stop.start_ms):
                stop.verdict = excused(excuses[0].reason)
            self._found.append(stop)
            self._stop, self._quiet_from_ms = stop, max(self._quiet_from_ms, stop.end_ms)

    @staticmethod
    def _caused(stop: Chance, said: Segment) -> bool:
        """Tell whether a sound of the user's is the murmur of a false stop, and so no turn."""
        is_near = said.end_ms > stop.start_ms - MAX_REACTION_MS and said.start_ms < stop.end_ms
        return is_near and said.channel != stop.owner

    def _starts_over_partner(self, said: Segment) -> bool:
        held = self.floor.speakers[1 - said.channel].latest(said.start_ms + 1)
        return held is not None and held.end_ms > said.start_ms

    def _contest(self, said: Segment) -> Chance | None:
        """Judge the agent where an utterance meets the partner's turn."""
        if not (call := self.call) or not (call.hears_both or self._starts_over_partner(said)):
            return None
        judge = judge_entry if said.channel == call.agent_channel else judge_sound
        if not (contest := judge(call, said)):
            return None
        if contest.fault and not call.hears_both:
            contest.verdict = BOTH_IN_ONE_CHANNEL
        # Two who take a breath and go on talking at once are still in one collision. But a brief
        # one must not hide a long talk-over.
        is_long = contest.end_ms - contest.start_ms >= 1000 * self.limits.dead_air_s
        breath_ms = 0 if contest.fault is TALK_OVER and is_long else SENTENCE_PAUSE_MS
        is_in_stop = self._is_in_false_stop(contest.start_ms + 1)
        if is_in_stop or contest.start_ms < self._collision_until_ms + breath_ms:
            contest.verdict = PART_OF_FAULT
        elif contest.fault:
            self._collision_until_ms = contest.end_ms
        return contest

    def _takes_floor(self, said: Segment, contest: Chance | None) -> bool:
        holds = said in self.floor.holding
        if not (call := self.call):
            return holds
        if said.channel == call.agent_channel:
            is_reply = bool(self._turn) and self._turn[0].channel != said.channel
            return holds and not (is_reply and _is_filler(call, said, self._turn[-1]))
        # A barge-in that is obeyed takes the floor, even if it ends before the agent stops.
        is_obeyed = contest is not None and contest.verdict is YIELDED
        return holds or (is_obeyed and said not in call.unheard_halts)

    def _excuses_in(self, start_ms: int, end_ms: int) -> list[Excuse]:
        """Return the excuses in a stretch. One that is loosely timed may only graze its start."""
        from_ms = start_ms + LOOSE_EDGE_MS
        return [one for one in self.excuses if one.start_ms < end_ms and one.end_ms > from_ms]

    def _is_in_false_stop(self, time_ms: int) -> bool:
        return self._stop is not None and self._stop.start_ms < time_ms <= self._stop.end_ms

    def _silence_before(self, after: Segment | None) -> Chance | None:
        """Account for the silence up to an utterance that takes the floor, or the call's end."""
        end_ms = after.start_ms if after else self.end_ms
        if end_ms < self._quiet_from_ms or self._is_in_false_stop(end_ms):
            return None
        start_ms = min(end_ms, self.prompt.wait_from_ms(self._quiet_from_ms))
        before = self._turn[-1] if self._turn else None
        turn = before and before._replace(start_ms=self._turn[0].start_ms)
        silence = Silence(start_ms, end_ms, turn, before, after, self._first_try_ms is not None)
        if self.call and (excuses := self._excuses_in(start_ms, end_ms)):
            self._first_try_ms = None
            self._found += judge_excused(self.call, silence, excuses)
            return self._found[-1]
        agents = judge_silence(self.call, silence) if self.call else None
        if not (chance := agents or self._persons(silence)):
            return None
        is_scored = end_ms >= self.prompt.speech_from_ms[chance.owner]
        if chance.fault is NO_ANSWER and is_scored and self._first_try_ms is None:
            self._first_try_ms = start_ms
        self._found.append(chance)
        return chance

    def _persons(self, silence: Silence) -> Chance | None:
        """Account for a silence in which it is a person's turn to speak."""
        if not (before := silence.before):
            return None
        owner, after = 1 - before.channel, silence.after
        if after and after.channel == owner:
            return silence.chance(ChanceKind.REPLY, owner, PERSON_REPLIED)
        if silence.length_s < self.limits.no_answer_s:
            return None
        # Calls end in silence too, so a last turn counts only if nobody ever replied.
        if after is None and self._n_before_turn:
            return silence.chance(ChanceKind.REPLY, owner, fine("the call ended"))
        return silence.chance(ChanceKind.REPLY, owner, PERSON_DID_NOT_REPLY)

    def _hand_over(self, said: Segment, silence: Chance | None, contest: Chance | None) -> None:
        """Note the reply with which the floor changes hands."""
        prompt_end_ms = self.prompt.wait_from_ms(self._turn[-1].end_ms)
        self._close_turn()
        opener = silence or contest
        is_prompt = silence and silence.fault and silence.owner != said.channel
        if self._is_in_false_stop(said.start_ms) or is_prompt:
            opener = None  # The user ends a silence that was the agent's, and so does not reply.
        elif opener is None:
            both_ms = said.start_ms, max(said.start_ms, min(said.end_ms, prompt_end_ms))
            self._found.append(
                opener := Chance(ChanceKind.REPLY, said.channel, *both_ms, REPLIED_EARLY)
            )
        if opener:
            waited_from_ms = self._first_try_ms or (silence.start_ms if silence else prompt_end_ms)
            opener.reply = Reply(said.channel, waited_from_ms, said.start_ms, said.end_ms)
        self._turn, self._turn_opener, self._first_try_ms = [], opener, None
        self._n_before_turn = len(self._found)

    def _close_turn(self) -> None:
        """Finish a turn's reply and, if the turn is the agent's, account for it as a whole."""
        if not (turn := self._turn):
            return
        if (opener := self._turn_opener) and opener.reply:
            opener.reply = opener.reply._replace(end_ms=turn[-1].end_ms)
        if not (call := self.call) or turn[0].channel != call.agent_channel:
            return
        for repeat in find_repeats(call, turn):
            self._add_repeat(repeat)
        if not any(one.kind is ChanceKind.OWN_TURN for one in self._found[self._n_before_turn :]):
            span_ms = turn[0].start_ms, turn[-1].end_ms
            verdict = fine("it had the floor")
            self._found.append(Chance(ChanceKind.OWN_TURN, call.agent_channel, *span_ms, verdict))

    def _add_repeat(self, repeat: Chance) -> None:
        for chance in self._found[self._n_before_turn :]:
            if not (chance.fault and chance.is_silence):
                continue
            if chance.fault is STALL and abs(chance.end_ms - repeat.start_ms) <= LOOSE_EDGE_MS:
                # What is said again in full was whole the first time, however it seemed to end.
                chance.verdict, chance.wait_ms = fine("it paused between sentences"), 0
            elif (
                chance.start_ms < repeat.end_ms and repeat.start_ms - LOOSE_EDGE_MS < chance.end_ms
            ):
                return  # It starts again after another fault, which accounts for that.
        self._found.append(repeat)
