"""The parts of a call in which the agent's side has another voice: a notice, and a transfer."""

from typing import NamedTuple

from turnnat_ray.arrays import Ints
from turnnat_ray.timing.activity import FRAME_MS, fill, lengths
from turnnat_ray.vad.speech import Speech
from turnnat_ray.voices.changes import MIN_VOICE_FRAMES, Said, n_before_transfer, n_in_notice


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
    said = Said.of(speech.profile.prints[agent], fill(agent_ms // FRAME_MS, len(partner)))
    n_notice, spans_ms = n_in_notice(said, partner), (FRAME_MS * said.spans).tolist()
    n_own = n_notice + n_before_transfer(said[n_notice:])
    return OtherVoices(
        (spans_ms[0][0], spans_ms[n_notice - 1][1]) if n_notice else None,
        spans_ms[n_own][0] if n_own < len(said) else None,
    )
