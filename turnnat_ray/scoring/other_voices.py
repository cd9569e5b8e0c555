"""The parts of a call that are not the agent's: a notice before it, and all after a transfer."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from turnnat_ray.arrays import Ints
from turnnat_ray.call import Call
from turnnat_ray.timing.activity import FRAME_MS, fill, join_close, lengths
from turnnat_ray.timing.floor import excuses
from turnnat_ray.timing.floor.chances import Chance, ChanceKind, FaultLimits, excused, unclear
from turnnat_ray.timing.turns import UTTERANCE_BREAK_MS
from turnnat_ray.vad.speech import Speech
from turnnat_ray.voices.changes import (
    MIN_VOICE_FRAMES,
    UtterancePrints,
    n_before_transfer,
    n_in_notice,
)

MAYBE_TRANSFERRED = unclear("another voice follows; words would show whether that was a transfer")


class OtherVoices(NamedTuple):
    """Where a notice lies, and where a voice begins that follows the agent's for good."""

    notice_ms: tuple[int, int] | None = None
    successor_ms: int | None = None


def _third_voices(others_ms: Ints, agent_ms: Ints) -> OtherVoices:
    """In mono, a voice that is neither speaker's may come before the agent's or after it."""
    before = others_ms[others_ms[:, 0] < agent_ms[0, 0]].clip(0, agent_ms[0, 0])
    after = others_ms[others_ms[:, 0] >= agent_ms[-1, 0]]
    has_notice, has_successor = (
        lengths(own).sum() >= FRAME_MS * MIN_VOICE_FRAMES for own in (before, after)
    )
    return OtherVoices(
        (int(before[0, 0]), int(before[-1, 1])) if has_notice else None,
        int(after[0, 0]) if has_successor else None,
    )


def find_other_voices(speech: Speech, agent: int, agent_ms: Ints) -> OtherVoices:
    """Look for other voices on the agent's side, whose spans of speech are `agent_ms`."""
    if not (speech.profile and len(agent_ms)) or speech.is_taken_on_trust:
        return OtherVoices()
    if speech.is_diarised and speech.annotation:
        return _third_voices(speech.annotation.others_ms, agent_ms)
    partner = speech.activity[1 - agent]
    said = UtterancePrints.of(
        speech.profile.prints[agent], fill(agent_ms // FRAME_MS, len(partner))
    )
    n_notice, spans_ms = n_in_notice(said, partner), (FRAME_MS * said.spans).tolist()
    n_own = n_notice + n_before_transfer(said[n_notice:])
    return OtherVoices(
        (spans_ms[0][0], spans_ms[n_notice - 1][1]) if n_notice else None,
        spans_ms[n_own][0] if n_own < len(said) else None,
    )


def without_notice(edges_ms: Sequence[Ints], agent: int, notice_ms: int) -> tuple[list[Ints], int]:
    """Leave out a notice and what the user begins over it, and return when all that has ended."""
    users, agents = join_close(edges_ms[1 - agent], UTTERANCE_BREAK_MS), edges_ms[agent]
    users_end_ms = int(users[users[:, 0] < notice_ms, 1].max(initial=notice_ms))
    first_ms = int(agents[agents[:, 0] >= notice_ms, 0].min(initial=users_end_ms))
    from_ms = (users_end_ms, notice_ms) if agent else (notice_ms, users_end_ms)
    later = [own[own[:, 0] >= start_ms] for own, start_ms in zip(edges_ms, from_ms, strict=True)]
    return later, max(notice_ms, min(users_end_ms, first_ms))


def notice_end_ms(
    call: Call, others: OtherVoices, causes: Sequence[excuses.Excuse], limits: FaultLimits
) -> int:
    """Return the end of a notice in the scored part, or 0. A late one must not hide the wait."""
    if not others.notice_ms:
        return 0
    (start_ms, end_ms), from_ms = others.notice_ms, 1000 * call.score_from_s
    due_ms = max([from_ms, *(one.end_ms for one in causes if one.start_ms < start_ms)])
    is_in_time = start_ms - due_ms < 1000 * limits.dead_air_s
    return end_ms if is_in_time and from_ms < end_ms < 1000 * call.score_until_s else 0


def transfer_chance(
    call: Call,
    edges_ms: Sequence[Ints],
    tones_ms: Sequence[Ints],
    successor_ms: int | None,
    limits: FaultLimits,
) -> Chance | None:
    """Return the rest of the call, if the agent hands it over."""
    assert call.agent is not None
    if call.score_until_s < math.inf:  # A user who states the end knows better than any sign.
        return None
    stated, verdict = call.words or call.speech.annotation, excused(excuses.TRANSFERRED)
    from_ms = excuses.transfer_ms(edges_ms[call.agent], call.agent, tones_ms, stated)
    if successor_ms and not (from_ms and from_ms <= successor_ms):
        # Nothing announced it, so the user's turns up to then still wanted an answer.
        ends_ms = [int(own[own[:, 1] <= successor_ms, 1].max(initial=0)) for own in edges_ms]
        is_user_last = (from_ms := max(ends_ms)) > ends_ms[call.agent]
        has_waited = is_user_last and successor_ms - from_ms >= 1000 * limits.no_answer_s
        verdict = MAYBE_TRANSFERRED if has_waited or call.speech.is_mono else verdict
    if not from_ms:
        return None
    end_ms = max(from_ms, round(1000 * call.speech.duration_s))
    return Chance(ChanceKind.OWN_TURN, call.agent, from_ms, end_ms, verdict)
