"""Calls that are spliced from the demo's three synthetic voices, with their true times."""

import json
from functools import cache
from typing import NamedTuple

import numpy as np
import soundfile

from tests.audio.media import RATE, write_plain
from tests.support import DEMO

LJ, JOHN, CORI = range(3)
USER, AGENT = range(2)
DEMO_CALLS = ("bicycle", "dinner", "garden", "train")


@cache
def phrases(voice):
    """Return a voice's phrases of two to five seconds."""
    found = []
    for number, name in enumerate(DEMO_CALLS):
        samples = soundfile.read(DEMO / f"synthetic_{name}.ogg", dtype="float32")[0].T
        for one in json.loads((DEMO / f"synthetic_{name}.json").read_text())["segments"]:
            if (number + one["channel"]) % 3 == voice and 2 < one["end"] - one["start"] < 5:
                span = slice(round(one["start"] * RATE), round(one["end"] * RATE))
                found.append(samples[one["channel"], span])
    return found


class Line(NamedTuple):
    channel: int
    voice: int
    after_s: float = 0.6
    """The silence before it; negative if it starts over the line before."""
    gain: float = 1


class Spliced(NamedTuple):
    samples: np.ndarray
    spans_s: list

    def write(self, path, is_mono=False):
        return str(write_plain(path, self.samples.sum(axis=0) / 2 if is_mono else self.samples))


def spliced(lines, seed=0):
    samples = np.random.default_rng(seed).normal(0, 3e-4, (2, 6 * RATE * (len(lines) + 2)))
    end_s, spans_s = 0, []
    for number, line in enumerate(lines, seed):
        phrase = phrases(line.voice)[number % len(phrases(line.voice))]
        start = round((end_s + line.after_s) * RATE)
        samples[line.channel, start : start + len(phrase)] += line.gain * phrase
        spans_s.append((start / RATE, end_s := (start + len(phrase)) / RATE))
    return Spliced(samples[:, : round((end_s + 0.5) * RATE)], spans_s)


def exchanges(latencies_s, user=JOHN, agent=LJ):
    """Return a question and its answer for each of the agent's latencies."""
    return [line for s in latencies_s for line in (Line(USER, user), Line(AGENT, agent, s))]


def greeted(latencies_s, user=JOHN, agent=LJ):
    return [Line(AGENT, agent), *exchanges(latencies_s, user, agent)]


def latencies_s(judged, role="agent"):
    return [one["latency_s"] for one in judged.turns.to_pylist() if one["role"] == role]
