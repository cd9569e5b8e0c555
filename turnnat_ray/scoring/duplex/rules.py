"""Whether a model takes the turn, how soon, and how often it gives a backchannel."""

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

import pyarrow as pa

from turnnat_ray.corpus.duplex_bench import Task
from turnnat_ray.io.tables import Row

TAKEOVER_S, TAKEOVER_WORDS = 1, 4
MAX_BACKCHANNEL_S = 3
RESULT = pa.schema(
    {"judged_from": pa.string(), "took_over": pa.bool_()}
    | dict.fromkeys(
        ("task_time_s", "latency_s", "unclipped_latency_s", "backchannels_per_s"), pa.float64()
    )
)


class Said(NamedTuple):
    """A word of the model's, or a stretch of its speech."""

    start_s: float
    end_s: float
    n_words: int = 0


def said_after(said: Sequence[Said], from_s: float) -> list[Said]:
    """Cut speech at a time, as the benchmark cuts its audio. Words are shared out evenly."""
    later = []
    for start_s, end_s, n_words in said:
        if start_s >= from_s:
            later.append(Said(start_s, end_s, n_words))
        elif end_s > from_s:
            later.append(Said(from_s, end_s, round(n_words * (end_s - from_s) / (end_s - start_s))))
    return later


def takeover(task: Task, said: Sequence[Said], time_s: float | None) -> Row:
    """Judge all that the model says; of an interruption, only what follows its end at `time_s`.

    >>> takeover(Task.TURN_TAKING, [Said(4.5, 4.8, 1), Said(5.2, 5.5, 1)], 5)
    {'took_over': True, 'latency_s': 0.0, 'unclipped_latency_s': -0.5}
    """
    if not (said := said_after(said, time_s) if time_s and task is Task.INTERRUPTION else said):
        return {"took_over": False}
    start_s, end_s = min(one.start_s for one in said), max(one.end_s for one in said)
    is_long = round(end_s - start_s, 6) >= TAKEOVER_S
    took_over = is_long or sum(one.n_words for one in said) >= TAKEOVER_WORDS
    if time_s is None or not took_over:
        return {"took_over": took_over}
    latency_s = round(start_s - time_s, 6)
    return {"took_over": True, "latency_s": max(0.0, latency_s), "unclipped_latency_s": latency_s}


def backchannels(speech: Sequence[Said], duration_s: float) -> Row:
    """Count the stretches of speech before the first that is too long to be a backchannel."""
    short = takewhile(lambda one: one.end_s - one.start_s <= MAX_BACKCHANNEL_S, speech)
    return {"backchannels_per_s": len(list(short)) / duration_s if duration_s > 0 else None}
