"""Building human norms from a corpus, which is read a few times but never held."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import fields

import numpy as np
import pyarrow as pa

from turnnat_ray.call import Call, load_call
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.errors import InputError
from turnnat_ray.io.tables import Row
from turnnat_ray.scoring.analysis import Rules, analyse
from turnnat_ray.scoring.measures.catalog import (
    SPEAKER_COUNTS,
    USUAL_FIGURES,
)
from turnnat_ray.scoring.measures.kinds import Quantile, Sample
from turnnat_ray.scoring.measures.latency import GAPS
from turnnat_ray.stats import Histogram, plain
from turnnat_ray.timing.activity import FRAME_MS
from turnnat_ray.timing.events import Category, Events
from turnnat_ray.timing.norms import (
    N_MEASURES,
    PERCENTILES,
    Distribution,
    Norms,
    measure_bins,
    read_norms,
)
from turnnat_ray.timing.surprise import haste_of, pool
from turnnat_ray.vad.settings import VadSettings

MIN_EVENTS = 100
"""With fewer, no event could be called rarer than 99% of its category."""
MIN_STRETCHES = 20
STRETCH_WINDOWS = (1, 2, 4, 8, 16)
SCORE_STEP_NATS = 0.005
NORMS_FIGURES = [
    one
    for one in USUAL_FIGURES
    if not (one.is_maximum if isinstance(one, Quantile) else one.is_count)
    and "slow_reply_s" not in one.rests_on
]
"""The figures that depend neither on a corpus's size nor on what a run calls slow."""
_SAMPLES = list({one.sample: None for one in NORMS_FIGURES if isinstance(one, Quantile)})
_EVENT_COLUMNS = [field.name for field in fields(Events)]
NORMS_ROW = pa.schema(
    {"length_ms": pa.int64()}
    | {count.name: pa.float64() for count in SPEAKER_COUNTS}
    | dict.fromkeys((*_EVENT_COLUMNS, *(sample.name for sample in _SAMPLES)), pa.list_(pa.int32()))
)

ReadRows = Callable[[list[str]], Iterable[Row]]
"""Yields these columns of each recording's `norms_row`, anew on every call."""


def norms_row(
    recording: Recording, vad: VadSettings, cache_dir: str, rules: Rules, human_channel: int | None
) -> Row:
    """Return what one recording adds to the norms: of both speakers, or of the human one."""
    call = load_call(recording, vad, cache_dir)
    call.speech.require_own_voices()
    if call.speech.is_mono and not recording.reading.trust_timing:
        raise InputError("it is mono, and norms need each voice on a channel of its own")
    if call.agent is not None and call.agent == human_channel:
        raise InputError(
            f"--human-channel {call.agent} is {call.speakers[call.agent]!r} in it, and the other "
            f"speaker is channel {1 - call.agent}"
        )
    # Norms describe all of a call's timing, whoever speaks and whatever they say.
    analysis = analyse(Call(call.speech), rules)
    events = analysis.timing.region.events
    channels = (0, 1) if human_channel is None else (human_channel,)
    return {
        "length_ms": analysis.timing.region.end_ms,
        **vars(events[np.isin(events.channel, channels)]),
        **{
            count.name: sum(count.of_speaker(analysis, channel) or 0 for channel in channels)
            for count in SPEAKER_COUNTS
            if count.of_speaker
        },
        **{
            one.name: np.concatenate([one.of_speaker(analysis, c) for c in channels])
            for one in _SAMPLES
        },
    }


def _events(read: ReadRows) -> Iterator[tuple[Events, int]]:
    """Yield each recording's events and its length."""
    for row in read([*_EVENT_COLUMNS, "length_ms"]):
        yield Events(*(np.array(row[name], np.int64) for name in _EVENT_COLUMNS)), row["length_ms"]


def _distributions(read: ReadRows, name: str) -> list[Distribution]:
    counts = np.zeros((len(Category), N_MEASURES), np.int64)
    for events, _ in _events(read):
        np.add.at(counts, (events.category, measure_bins(events)), 1)
    if (n_commonest := counts.sum(axis=1).max()) < MIN_EVENTS:
        raise InputError(
            f"{name} is too small for norms: they need {MIN_EVENTS} events of a category, "
            f"and its commonest has {n_commonest}"
        )
    return [
        Distribution(corpus=name, counts=np.trim_zeros(own, "b").tolist())
        if own.sum() >= MIN_EVENTS
        else read_norms(None).distributions[category]
        for category, own in enumerate(counts)
    ]


def _score_percentiles(read: ReadRows, norms: Norms) -> dict[int, list[float]]:
    """Score the corpus against its own norms, in stretches of several lengths."""
    steps: dict[int, Counter[int]] = {length: Counter() for length in STRETCH_WINDOWS}
    for events, length_ms in _events(read):
        surprise = -np.log(norms.share_as_extreme(events))
        windows = pool(events, surprise, haste_of(events, norms), 0, length_ms)
        for length, seen in steps.items():
            surprise, weight = (
                values[: len(values) // length * length].reshape(-1, length)
                for values in (windows.surprise, windows.weight)
            )
            scores = (surprise * weight).sum(axis=1) / weight.sum(axis=1)
            seen.update(np.rint(scores / SCORE_STEP_NATS).astype(int).tolist())
    return {
        length: np.percentile(
            SCORE_STEP_NATS * np.array(list(seen)),
            PERCENTILES,
            weights=list(seen.values()),
            method="inverted_cdf",
        ).round(3).tolist()
        for length, seen in steps.items()
        if seen.total() >= MIN_STRETCHES
    }  # fmt: skip


def _histogram(read: ReadRows, sample: Sample) -> Histogram:
    histogram = Histogram(1)
    for row in read([sample.name]):
        values = np.array(row[sample.name], np.int64)
        histogram.add(np.zeros_like(values), values)
    return histogram


def _usual_figures(read: ReadRows, histograms: dict[Sample, Histogram]) -> dict[str, float | None]:
    totals = {count.name: np.zeros(()) for count in SPEAKER_COUNTS}
    for row in read(list(totals)):
        for name in totals:
            totals[name] += row[name]
    for sample, histogram in histograms.items():
        totals |= sample.totals(histogram.values, histogram.counts[0])
    return {one.name: plain(np.round(one.pool(totals), 4)) for one in NORMS_FIGURES}


def norms_of(read: ReadRows, name: str, description: str) -> Norms:
    """Return a corpus's norms. A category with too few events keeps the built-in ones."""
    length_ms = np.fromiter((row["length_ms"] for row in read(["length_ms"])), np.int64)
    histograms = {sample: _histogram(read, sample) for sample in _SAMPLES}
    frames = np.minimum(histograms[GAPS].values // FRAME_MS, N_MEASURES - 1)
    norms = Norms(
        name=name,
        description=description,
        n_recordings=len(length_ms),
        hours=round(int(length_ms.sum()) / 3_600_000, 3),
        distributions=_distributions(read, name),
        figures=_usual_figures(read, histograms),
        gap_counts=np.bincount(frames, histograms[GAPS].counts[0]).astype(int).tolist(),
    )
    return norms.model_copy(update={"score_percentiles": _score_percentiles(read, norms)})
