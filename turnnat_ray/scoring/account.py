"""A call's account of the floor: gathering the evidence, walking it, and its views."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np

from turnnat_ray.arrays import Ints
from turnnat_ray.call import Basis, Call
from turnnat_ray.measure import clock, format_list
from turnnat_ray.scoring.other_voices import (
    MAYBE_TRANSFERRED,
    find_other_voices,
    notice_end_ms,
    transfer_chance,
    without_notice,
)
from turnnat_ray.timing.activity import lengths
from turnnat_ray.timing.floor import excuses
from turnnat_ray.timing.floor.chances import (
    Chance,
    ChanceKind,
    Fault,
    FaultLimits,
    Reply,
    excused,
)
from turnnat_ray.timing.floor.contexts import what_it_follows
from turnnat_ray.timing.floor.cost import UserTurn, user_turns
from turnnat_ray.timing.floor.evidence import AgentCall
from turnnat_ray.timing.floor.marks import (
    MARKED_WRONG,
    FaultMark,
    dismiss_wrong_faults,
    marked_chances,
)
from turnnat_ray.timing.floor.overlaps import NOTICES
from turnnat_ray.timing.floor.sound import Sound
from turnnat_ray.timing.floor.walk import Walk
from turnnat_ray.timing.logged import evidence
from turnnat_ray.timing.logged.joined import JoinedLog
from turnnat_ray.timing.logged.stages import Wait
from turnnat_ray.timing.region import Prompt, first_death_s
from turnnat_ray.timing.segments import Segment
from turnnat_ray.timing.turns import BRIEF_MS, Floor

LEAST_ECHO_DB = -35
"""A fainter echo of its own voice does not set off an agent's detector of speech."""
NOTICE = excused("a notice in another voice comes first")
SOMEBODY_ELSE = excused("somebody else speaks")


class Overlap(NamedTuple):
    """An utterance that starts inside one of the partner's."""

    entry: Segment
    held: Segment

    @property
    def both_speak_ms(self) -> int:
        return min(self.entry.end_ms, self.held.end_ms) - self.entry.start_ms


@dataclass(frozen=True)
class Account:
    """Every chance of a call, from any prompt to where the scoring ends."""

    floor: Floor
    prompt: Prompt
    until_s: float
    """Where `--score-until` or a transfer ends the scoring; otherwise infinity."""
    end_ms: int
    """Where the walk ends, which is sooner if the line of anyone but the agent dies."""
    chances: list[Chance] = field(default_factory=list)
    user_turns: list[UserTurn] = field(default_factory=list)
    """The turns of an agent's user, with what each one cost."""
    warnings: tuple[str, ...] = ()
    waits: Mapping[Reply, Wait] = field(default_factory=dict)
    """The stages before those of the agent's replies that were found in its log."""
    matched_marks: Collection[FaultMark] = ()
    """The call's marks whose faults were found. Those that are wrong are faults no more."""

    @cached_property
    def replies(self) -> list[Reply]:
        """Both speakers' replies, in order of start."""
        return sorted((one.reply for one in self.chances if one.reply), key=lambda r: r.start_ms)

    @cached_property
    def timed_replies(self) -> list[Reply]:
        """Those whose latencies count."""
        return [one for one in self.replies if one.is_timed]

    @cached_property
    def faults(self) -> list[Fault]:
        """The agent's faults in order of start. There are none without an agent."""
        return [Fault.of(one) for one in self.chances if one.fault]

    def _scored(self, channel: int) -> Iterator[Segment]:
        from_ms = self.prompt.speech_from_ms[channel]
        return (one for one in self.floor.speakers[channel].utterances if one.start_ms >= from_ms)

    @cached_property
    def overlaps(self) -> list[Overlap]:
        """Both speakers' utterances that start inside the partner's and are no backchannels."""
        unjudged_ms = {one.start_ms for one in self.chances if one.verdict in NOTICES}
        unjudged_ms |= {one.start_ms for one in self.chances if one.verdict is MARKED_WRONG}
        found = []
        for channel in (0, 1):
            for said in (one for one in self._scored(channel) if one.length_ms > BRIEF_MS):
                held = self.floor.speakers[1 - channel].latest(said.start_ms)
                if held and held.end_ms > said.start_ms and said.start_ms not in unjudged_ms:
                    found.append(Overlap(said, held))
        return found

    def backchannels(self, channel: int) -> list[Segment]:
        """Return a speaker's brief utterances that take no turn."""
        brief = (one for one in self._scored(channel) if one.length_ms <= BRIEF_MS)
        return [one for one in brief if one not in self.floor.holding]


def _without_tones(edges_ms: Ints, tones_ms: Ints) -> Ints:
    """Leave out the tones that the detector took for speech."""
    shared_ms = np.minimum(edges_ms[:, 1:], tones_ms[:, 1]) - np.maximum(
        edges_ms[:, :1], tones_ms[:, 0]
    )
    return edges_ms[2 * shared_ms.clip(0).sum(axis=1) <= lengths(edges_ms)]


def _agent_call(call: Call, account: Account, limits: FaultLimits) -> AgentCall:
    speech, floor = call.speech, account.floor
    hears_both, sounds = not call.lacks(Basis.OVERLAP), None
    if speech.levels is not None and hears_both:
        leaks = speech.profile.leaks if speech.profile else (None, None)
        has_echo = [leak is not None and leak.gain_db >= LEAST_ECHO_DB for leak in leaks]
        sounds = [*map(Sound, floor.speakers, speech.activity, speech.levels, has_echo)]
    assert call.agent is not None
    heard = sounds, call.words, call.language, hears_both
    is_cut_short = account.until_s < speech.duration_s
    return AgentCall(floor, call.agent, account.end_ms, limits, *heard, is_cut_short, call.log)


def _excuses(call: Call, agent: int, tones_ms: Sequence[Ints]) -> Iterator[excuses.Excuse]:
    yield from excuses.tone_excuses(tones_ms, agent) if tones_ms else ()
    yield from (excuses.Excuse(*span_ms, excuses.REDACTED) for span_ms in call.redactions_ms)
    yield from excuses.masked_words(call.words) if call.words else ()


def _unread_words(call: Call, agent_call: AgentCall) -> Iterator[str]:
    if channels := agent_call.unread_channels:
        names = format_list(call.speakers[channel] for channel in channels)
        yield (
            f"the words of {names} are not English, so faults were judged without them: "
            "a brief “stop” passes for a murmur, and a long “yes” for a barge-in"
        )


def _empty_account(
    call: Call, edges_ms: Sequence[Ints], until_s: float, notice_ms: int = 0
) -> Account:
    """Return an account that has the speech that is scored, but no chances yet."""
    # Turns count until the line of anyone but the agent dies. A silent agent is still judged.
    deaths_s = [dead_s for c, dead_s in enumerate(call.speech.dead_from_s) if c != call.agent]
    end_ms = round(1000 * min(first_death_s(deaths_s), call.speech.duration_s, until_s))
    floor = Floor.of([own[own[:, 0] < end_ms].clip(0, end_ms) for own in edges_ms], call.agent)
    prompt_ms = notice_ms or round(1000 * call.score_from_s)
    return Account(floor, Prompt.of(floor, prompt_ms) if prompt_ms else Prompt(), until_s, end_ms)


def _chances_after_prompt(call: Call, walk: Walk) -> list[Chance]:
    """Return a walk's chances after the prompt. Those that a third speaker is in are excused."""
    chances = list(walk.prompt.later(walk.chances()))
    spans_ms = np.reshape([(one.start_ms, one.end_ms) for one in chances], (-1, 2))
    for chance in compress(chances, ~call.is_theirs_alone(*spans_ms.T)):
        chance.verdict, chance.wait_ms = SOMEBODY_ELSE, 0
        chance.reply = None if chance.is_silence else chance.reply
    return chances


def _with_stages(account: Account, log: JoinedLog, agent: int) -> Account:
    """Add what only the log shows: the causes of waits, and the replies that made no sound."""
    evidence.add_causes(log, account.chances)
    dropped = evidence.dropped_replies(log, agent, account.prompt.end_ms, account.end_ms)
    chances = sorted([*account.chances, *dropped], key=lambda one: one.start_ms)
    return replace(
        account, chances=chances, waits=evidence.explained_waits(log, account.timed_replies)
    )


def _agents_account(call: Call, agent: int, limits: FaultLimits) -> Account:
    speech, tones_ms = call.speech, []
    edges_ms = speech.turn_edges_ms
    if speech.profile and not speech.is_mono:
        tones_ms = [excuses.find_tones_ms(own) for own in speech.profile.levels]
        edges_ms = [*map(_without_tones, edges_ms, tones_ms)]
    causes = [*_excuses(call, agent, tones_ms)]
    others = find_other_voices(speech, agent, edges_ms[agent])
    if notice_ms := notice_end_ms(call, others, causes, limits):
        edges_ms, notice_ms = without_notice(edges_ms, agent, notice_ms)
    transfer = transfer_chance(call, edges_ms, tones_ms, others.successor_ms, limits)
    until_s = transfer.start_ms / 1000 if transfer else call.score_until_s
    account = _empty_account(call, edges_ms, until_s, notice_ms)
    floor = account.floor

    agent_call = _agent_call(call, account, limits)
    chances = _chances_after_prompt(
        call, Walk(floor, account.end_ms, limits, agent_call, account.prompt, causes)
    )
    for chance in (one for one in chances if one.owner == agent):
        chance.follows = what_it_follows(agent_call, chance)
    doubted = evidence.doubt_contradicted_gaps(call.log, chances) if call.log else []
    marked = marked_chances(call.marks, chances)
    dismiss_wrong_faults(marked, chances, limits)
    turns = user_turns(agent_call, chances)
    turns = [turn for turn in turns if turn.said.end_ms >= account.prompt.waits_from_ms]

    warnings = [*_unread_words(call, agent_call)]
    if doubted:
        times = format_list(clock(one.start_ms / 1000) for one in doubted)
        warnings.append(
            f"the recording slips against the log at {times}, so the gap there is unclear"
        )
    for chance in doubted:
        chance.reply = None
    if (
        slip_ms := excuses.slipped_from_ms([one.reply for one in chances if one.reply])
    ) is not None:
        # The turns keep their cost, so that a mere suspicion can never improve a rank or a gate.
        excuses.doubt_after_slip(chances, slip_ms)
        warnings.append(f"from {clock(slip_ms / 1000)} all is unclear, as {excuses.SLIPPED}")
    if notice_ms:
        from_ms = round(1000 * call.score_from_s)
        chances.insert(0, Chance(ChanceKind.GREETING, agent, from_ms, notice_ms, NOTICE))
        warnings.append(f"scoring starts at {clock(notice_ms / 1000)}, as {NOTICE.reason}")
    if transfer:
        chances.append(transfer)
        is_sure = transfer.verdict is not MAYBE_TRANSFERRED
        cause = "the agent transfers the call" if is_sure else "another voice follows the agent's"
        warnings.append(
            f"scoring ends at {clock(until_s)}, where {cause} (--score-until sets another end)"
        )
    account = replace(
        account, chances=chances, user_turns=turns, warnings=(*warnings,), matched_marks={*marked}
    )
    return _with_stages(account, call.log, agent) if call.log else account


def account_of(call: Call, limits: FaultLimits) -> Account:
    """Walk a call once, and return each moment at which its floor is open or contested."""
    if call.agent is not None and not call.lacks(Basis.EDGES):
        return _agents_account(call, call.agent, limits)
    account = _empty_account(call, call.speech.turn_edges_ms, call.score_until_s)
    if call.lacks(Basis.EDGES):
        return account
    walk = Walk(account.floor, account.end_ms, limits, prompt=account.prompt)
    return replace(account, chances=_chances_after_prompt(call, walk))
