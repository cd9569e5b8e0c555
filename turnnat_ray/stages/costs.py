"""What work costs, in CPU-seconds, to balance shards and to estimate a job.

The rates of the FVAD models and of the detectors are declared with those.
"""

from turnnat_ray.corpus.recording import Recording

# Per second of conversation. docs/clusters.md says how the first was measured; the rest are rough.
VAD = 0.0013
"""Decoding and finding speech."""
READING_TIMING = 0.0001
FINDING_EDITS = 0.0005
MIMI = 0.15
WHISPER = 0.1
WHISPER_SIZES = {"tiny": 0.45, "base": 1, "small": 2.6}
"""Each one's time, as a multiple of the base model's."""

RENDERING_A_PAIR_S = 0.05
CLIP_BYTES_PER_S = 64_000
"""Rendered clips are 16-bit stereo WAV; this is their size at 16 kHz."""
SECONDS_PER_DECISION_POINT = 8
REQUESTS_PER_POINT = 3
"""At the point, again to check that score, and at the end of its silence."""
REQUESTS_PER_SCANNED_POINT = 26


def recording_cost_s(recording: Recording, model_rate: float = 0) -> float:
    """Guess the time to get a recording's speech from a cold cache, and to run a model on it."""
    rate = VAD if recording.has_audio else READING_TIMING
    return recording.estimated_duration_s() * (rate + model_rate)
