"""dGSLM's statistics, against its definitions worked out millisecond by millisecond."""

from itertools import groupby

import numpy as np
import pytest

import turnnat_ray as tn
from turnnat_ray.timing.dialogue import Dialogue
from turnnat_ray.timing.segments import Segments

LENGTH_MS = 20_000


def stretches(values):
    start = 0
    for value, run in groupby(values):
        yield value, start, (start := start + len(list(run)))


def by_the_definitions(speech_ms, from_ms):
    voiced = np.zeros((2, LENGTH_MS), bool)
    for own, spans in zip(voiced, speech_ms, strict=True):
        for start, end in spans:
            own[max(start, from_ms) : end] = True
        for is_voice, start, end in list(stretches(own))[1:-1]:
            own[start:end] = is_voice or end - start <= 200
    ipus = [end - start for own in voiced for is_on, start, end in stretches(own) if is_on]
    overlaps = [end - start for is_on, start, end in stretches(voiced.all(axis=0)) if is_on]
    pauses, gaps = [], []
    for is_on, start, end in list(stretches(voiced.any(axis=0)))[1:-1]:
        if not is_on:
            is_same_speaker = (voiced[:, start - 1] & voiced[:, end]).any()
            (pauses if is_same_speaker else gaps).append(end - start)
    return [sorted(kind) for kind in (ipus, pauses, gaps, overlaps)]


@pytest.mark.parametrize("seed", range(30))
def test_every_stretch_is_as_defined(seed):
    """Times on a coarse grid make the two start and stop together, and silences of just 200 ms."""
    rng, from_ms = np.random.default_rng(seed), 5050 * (seed % 2)
    starts = 100 * rng.integers(1, 180, (2, seed, 1))
    speech_ms = np.concatenate([starts, starts + 100 * rng.integers(1, 12, starts.shape)], axis=2)
    found = [
        sorted(kind.lengths_ms.tolist())
        for kind in Dialogue.of(Segments.of_spans(speech_ms).after(from_ms))
    ]
    assert found == by_the_definitions(speech_ms, from_ms)


def test_the_figures_are_by_the_minute_of_the_recording():
    first, second = [(1, 4), (4.2, 6), (7, 10), (20, 25)], [(8, 8.5), (9.5, 18)]
    assert tn.judge(first, second, duration_s=30).dialogue_stats == pytest.approx(
        {"segment_id": "recording", "dialogue_s": 30}
        | {"ipus_per_min": 10, "pauses_per_min": 2, "gaps_per_min": 2, "overlaps_per_min": 4}
        | {"ipu_s_per_min": 44, "pause_s_per_min": 2, "gap_s_per_min": 4, "overlap_s_per_min": 2}
        | {"fto_p10_s": -0.25, "fto_p50_s": 0.75, "fto_p90_s": 1.75}
    )


def test_a_prompt_is_out_of_the_minutes_too():
    stats = tn.judge([(1, 12), (16, 20)], [(13, 15)], score_from=10).dialogue_stats
    assert (stats["ipus_per_min"], stats["ipu_s_per_min"]) == (18, 48)


def test_timing_that_cannot_be_trusted_gives_none():
    first, second = ([(at, at + 5) for at in range(start, 100, 10)] for start in (0, 5))
    judged = tn.judge(first, second)
    assert "too coarse" in judged.scores["unscored_reason"]
    assert set(judged.dialogue_stats.values()) == {"recording", None}
