"""What work costs, in CPU-seconds, to balance shards and to estimate a job.

The rates of the FVAD models and of the detectors are declared with those.
"""

import random
from collections.abc import Sequence
from typing import NamedTuple

from turnnat_ray.arrays import Doubles
from turnnat_ray.audio.decoder import Decoder
from turnnat_ray.audio.source import AudioSource
from turnnat_ray.corpus.lookup import FileFacts
from turnnat_ray.corpus.recording import Recording

# Per sample of one channel, resampling included. `python -m benchmarks formats` checks them.
DECODING_PLAIN, DECODING_COMPRESSED, DECODING_OPUS = 6e-9, 1.6e-8, 2.8e-8
PLAIN_CODECS = ("pcm", "float", "double", "ulaw", "alaw")
LOOK_UP_S, LOOK_UP_IN_BUCKET_S = 0.00005, 0.002
"""Finding a recording's files."""
BOOTSTRAPPING_A_PAIR_S = 0.0001
PLANNING_REQUESTS_S = 0.0005
"""For one recording of an end-of-turn run."""
SUMMING_A_POINT_S = 0.0004
READING_A_LOG_S = 0.002
WRITING_A_PART_S, WRITING_A_RECORDING_S, WRITING_SHARE = 0.05, 0.0002, 0.002
"""Writing tables, for each part, for each recording, and as a share of the time to score it."""
JUDGING_A_RECORDING_S = 0.008
"""What even the shortest takes."""

# Per second of conversation. That benchmark checks the first three; the rest are rough.
VAD = 0.001
"""Finding speech in decoded audio."""
FINDING_SPEAKERS = 0.0065
"""Telling two speakers apart in mono audio."""
TYPICAL_DECODING = 0.0004
READING_TIMING = 0.00003
FINDING_EDITS = 0.0005
MIMI = 0.15
WHISPER = 0.1
WHISPER_SIZES = {"tiny": 0.45, "base": 1, "small": 2.6}
"""Each one's time, as a multiple of the base model's."""

RENDERING_A_PAIR_S = 0.05
CLIP_BYTES_PER_S = 64_000
"""Rendered clips are 32-bit stereo WAV; this is their size at a telephone's 8 kHz."""
SECONDS_PER_DECISION_POINT = 8
TIMES_PER_SCANNED_POINT = 24
SAMPLED_RECORDINGS = 100


class TrainingRates(NamedTuple):
    """Per second of a chunk, or per example of the word model. Mimi's time is apart."""

    training: float
    evaluation: float
    update_s: float = 0
    """Per step: clipping the gradient, and the optimiser."""


TRAINING = {
    "timing": TrainingRates(0.00028, 0.00011, 0.001),
    "words": TrainingRates(0.00008, 0.00004, 0.002),
    "vap head": TrainingRates(0.1, 0.07),
    "vap adapter": TrainingRates(0.2, 0.07, 0.01),
    "vap full": TrainingRates(0.38, 0.07, 0.01),
    "dualturn head": TrainingRates(0.15, 0.15),
    "dualturn adapter": TrainingRates(0.48, 0.15, 0.02),
    "dualturn full": TrainingRates(0.9, 0.15, 0.5),
}
"""By backbone and `train_mode`, from tools/measure_training_rates.py."""
MIMI_ON_CHUNKS = 0.23
PUBLISHED_N_WEIGHTS = {"vap": 5_800_000, "dualturn": 361_000_000}


def sample_of(recordings: Sequence[Recording]) -> list[Recording]:
    """Return the recordings that an estimate opens, the same each time."""
    return random.Random(0).sample(recordings, min(len(recordings), SAMPLED_RECORDINGS))


class Header(NamedTuple):
    """What the start of a recording's files shows."""

    duration_s: float | None
    decoding_rate: float
    """CPU-seconds for each second."""
    is_mono: bool = False

    @property
    def hearing_rate(self) -> float:
        """The same with finding the speech, as on a cold cache."""
        return self.decoding_rate + VAD + FINDING_SPEAKERS * self.is_mono


TYPICAL_AUDIO = Header(None, TYPICAL_DECODING)


def _decoding_rate(track: Decoder) -> float:
    container, _, codec = track.encoding.partition(" ")
    if codec == "opus":
        per_sample = DECODING_OPUS
    elif container != "flac" and codec.startswith(PLAIN_CODECS):
        per_sample = DECODING_PLAIN
    else:
        per_sample = DECODING_COMPRESSED
    return per_sample * track.sample_rate * track.n_channels


def read_header(source: AudioSource) -> Header:
    """Open a recording's files, but decode next to nothing of them."""
    lengths_s, rate, n_channels = [], 0.0, 0
    for file in source.files:
        with source.open_tracks(file) as tracks:
            lengths_s += [track.guess_length_s() for track in tracks]
            rate += sum(map(_decoding_rate, tracks))
            n_channels += sum(track.n_channels for track in tracks)
    return Header(max(filter(None, lengths_s), default=None), rate, n_channels == 1)


def writing_cost_s(scoring_s: Doubles) -> float:
    """Guess the time to write a part of the tables, given that of scoring each recording in it."""
    return WRITING_A_PART_S + float((WRITING_A_RECORDING_S + WRITING_SHARE * scoring_s).sum())


def recording_cost_s(recording: Recording, facts: FileFacts, model_rate: float = 0) -> float:
    """Guess the time to get a recording's speech from a cold cache, and to run a model on it."""
    rate = TYPICAL_AUDIO.hearing_rate if recording.has_audio else READING_TIMING
    return facts.duration_s * (rate + model_rate)
