"""Full-Duplex-Bench's rules: whether a model takes the turn, how soon, and how often it murmurs."""

import numpy as np
import pyarrow as pa

from turnnat_ray.arrays import Ints
from turnnat_ray.call import Call, load_call
from turnnat_ray.corpus.duplex_bench import Task, Trial
from turnnat_ray.errors import InputError
from turnnat_ray.io.tables import Row
from turnnat_ray.timing.activity import FRAME_MS
from turnnat_ray.timing.segments import Segments
from turnnat_ray.vad.loading import find_speech
from turnnat_ray.vad.settings import VadSettings
from turnnat_ray.vad.silero import SAMPLES_PER_MS, speech_spans
from turnnat_ray.vad.speech import Speech

TAKEOVER_MS, TAKEOVER_WORDS = 1000, 4
MAX_BACKCHANNEL_MS = 3000


# Silero's own defaults, with which the benchmark counts backchannels.
MIN_SPEECH_MS, MIN_SILENCE_MS = 250, 100
END_SLACK_S = 1
"""An annotation ends with its last word, which may be a little before the stated time."""


RESULT = pa.schema(
    {"judged_from": pa.string(), "took_over": pa.bool_()}
    | dict.fromkeys(
        ("task_time_s", "latency_s", "unclipped_latency_s", "backchannels_per_s"), pa.float64()
    )
)


def takeover(task: Task, said: Segments, time_s: float | None) -> Row:
    """Judge all that the model says or, of an interruption, what follows its end at `time_s`.

    >>> takeover(Task.TURN_TAKING, Segments.of([(1, 4.5, 4.8, "I"), (1, 5.2, 5.5, "see")]), 5)
    {'took_over': True, 'latency_s': 0.0, 'unclipped_latency_s': -0.5}
    """
    if time_s and task is Task.INTERRUPTION:
        said = said.after(round(1000 * time_s))
    if not len(said.spans_ms):
        return {"took_over": False}
    start_ms, end_ms = int(said.spans_ms.min()), int(said.spans_ms.max())
    n_words = sum(len(text.split()) for text in said.texts)
    took_over = end_ms - start_ms >= TAKEOVER_MS or n_words >= TAKEOVER_WORDS
    if time_s is None or not took_over:
        return {"took_over": took_over}
    latency_s = round(start_ms / 1000 - time_s, 6)
    return {"took_over": True, "latency_s": max(0.0, latency_s), "unclipped_latency_s": latency_s}


def backchannels(speech: Segments, duration_s: float) -> Row:
    """Count the segments of speech before the first that is too long to be a backchannel."""
    n_short = int(np.logical_and.accumulate(speech.lengths_ms <= MAX_BACKCHANNEL_MS).sum())
    return {"backchannels_per_s": n_short / duration_s if duration_s > 0 else None}


def _silero_spans_ms(speech: Speech, channel: int) -> Ints:
    if (profile := speech.profile) is None:
        return speech.edges_ms[channel]
    spans = speech_spans(
        profile.probabilities[channel], profile.n_samples_16k, 0.5, MIN_SPEECH_MS, MIN_SILENCE_MS
    )
    spans_ms, own = spans // SAMPLES_PER_MS, speech.activity[channel]
    # The user's echo is no backchannel.
    return spans_ms[[own[start:end].any() for start, end in spans_ms // FRAME_MS]]


def _call_of(trial: Trial, cache_dir: str) -> Call:
    if not trial.folder:
        call = load_call(trial.recording, VadSettings(), cache_dir)
        call.speech.require_own_voices()
        return call
    speech = find_speech(trial.recording, VadSettings(), cache_dir)
    speech.require_own_voices()
    if not speech.is_mono:
        raise InputError(f"{trial.recording.paths[0]} has two channels; keep the model's alone")
    return Call(speech)


def judge_trial(trial: Trial, cache_dir: str) -> Row:
    """Return a sample's row of `RESULT`. The model is the agent, or else the second speaker."""
    row: Row = {"task_time_s": (time_s := trial.time_s())}
    if trial.task is not Task.BACKCHANNEL and (words_s := trial.words_s()) is not None:
        said = Segments.of([(1, *span_s, "word") for span_s in words_s])
        return row | {"judged_from": "words"} | takeover(trial.task, said, time_s)

    call = _call_of(trial, cache_dir)
    speech, from_ms = call.speech, round(1000 * call.score_from_s)
    channel = 1 if call.agent is None else call.agent
    if time_s and time_s > speech.duration_s + END_SLACK_S and not trial.folder:
        raise InputError(f"its task_time_s of {time_s:g} is past its end; give it in seconds")
    if trial.task is Task.BACKCHANNEL:
        later = Segments.of_spans([_silero_spans_ms(speech, channel)]).after(from_ms)
        counted = backchannels(later, speech.duration_s - call.score_from_s)
        return row | {"judged_from": "speech"} | counted

    said, row["judged_from"] = Segments.of_spans([speech.edges_ms[channel]]), "speech"
    if words := call.words:
        is_own = (words.channels == channel) & np.array([*map(bool, words.texts)])
        if is_own.any():
            said, row["judged_from"] = words.where(is_own), "words"
    return row | takeover(trial.task, said.after(from_ms), time_s)
