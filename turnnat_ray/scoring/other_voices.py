"""The parts of a call in which the agent's side has another voice: a notice, and a transfer."""

import numpy as np

from turnnat_ray.arrays import Ints
from turnnat_ray.timing.activity import FRAME_MS, fill, lengths
from turnnat_ray.vad.speech import Speech
from turnnat_ray.voices.changes import MIN_VOICE_FRAMES, Said, n_before_transfer, n_in_notice


def _third_voices_ms(speech: Speech, agent_ms: Ints) -> tuple[int, int | None]:
    """In mono, a voice that is neither speaker's may come before the agent's or after it."""
    assert speech.annotation
    others_ms, least_ms = speech.annotation.others_ms, FRAME_MS * MIN_VOICE_FRAMES
    before = others_ms[others_ms[:, 0] < agent_ms[0, 0]]
    after = others_ms[others_ms[:, 0] >= agent_ms[-1, 0]]
    return (
        min(int(before[-1, 1]), int(agent_ms[0, 0])) if lengths(before).sum() >= least_ms else 0,
        int(agent_ms[-1, 1]) if lengths(after).sum() >= least_ms else None,
    )


def other_voices_ms(speech: Speech, agent: int, agent_ms: Ints) -> tuple[int, int | None]:
    """Return the end of a notice or 0, and that of the agent's last words before a transfer.

    `agent_ms` are the spans of speech on the agent's side.
    """
    if not (speech.profile and len(agent_ms)) or speech.is_taken_on_trust:
        return 0, None
    if speech.is_diarised:
        return _third_voices_ms(speech, agent_ms)
    partner = speech.activity[1 - agent]
    said = Said.of(speech.profile.prints[agent], fill(agent_ms // FRAME_MS, len(partner)))
    n_notice = n_in_notice(said, partner)
    n_own = n_notice + n_before_transfer(said[n_notice:])
    ends_ms = np.r_[0, FRAME_MS * said.spans[:, 1]].tolist()
    return ends_ms[n_notice], ends_ms[n_own] if n_own < len(said) else None
