"""Building human norms from a corpus."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, fields

import numpy as np
import pyarrow as pa

from turnnat_ray import storage
from turnnat_ray.corpus.manifest import read_recordings
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.engine.results import Results
from turnnat_ray.engine.run import Run
from turnnat_ray.engine.work import Row, Worker
from turnnat_ray.errors import InputError
from turnnat_ray.report.wording import norms_label
from turnnat_ray.stages.items import method_version, recording_items, vad_model
from turnnat_ray.stages.options.report import NormsOptions
from turnnat_ray.stages.outcome import Display, Outcome, conclude, figure
from turnnat_ray.timing import figures
from turnnat_ray.timing.activity import FRAME_HZ
from turnnat_ray.timing.events import Category, Events
from turnnat_ray.timing.norms import N_MEASURES, PERCENTILES, Distribution, Norms, read_norms
from turnnat_ray.timing.stretch import judged_stretch
from turnnat_ray.timing.surprise import pool
from turnnat_ray.vad.settings import VadSettings
from turnnat_ray.vad.speech import load_speech

MIN_EVENTS = 100
"""With fewer, no event could be called rarer than 99% of its category."""
MIN_STRETCHES = 20
STRETCH_WINDOWS = (1, 2, 4, 8, 16)
SCORE_STEP_NATS = 0.005
_EVENT_COLUMNS = [field.name for field in fields(Events)]


@dataclass(frozen=True)
class NormsWorker(Worker[Recording]):
    vad: VadSettings
    human_channel: int | None
    cache_dir: str

    schema = pa.schema(
        {"n_frames": pa.int64()}
        | dict.fromkeys(figures.COUNTS, pa.float64())
        | dict.fromkeys((*_EVENT_COLUMNS, *figures.SAMPLES), pa.list_(pa.int32()))
    )

    def process(self, recording: Recording) -> Row:
        speech = load_speech(recording, self.vad, self.cache_dir)
        stretch = judged_stretch(speech.activity, 0, speech.dead_from_s)
        channels = (0, 1) if self.human_channel is None else (self.human_channel,)
        speakers = [figures.count_speaker(stretch, channel) for channel in channels]
        return {
            "n_frames": stretch.stop,
            **vars(stretch.events[np.isin(stretch.events.channel, channels)]),
            **{name: sum(one.counts[name] for one in speakers) for name in figures.COUNTS},
            **{n: np.concatenate([one.samples[n] for one in speakers]) for n in figures.SAMPLES},
        }


def _events(results: Results) -> Iterator[tuple[Events, int]]:
    """Yield each recording's events and its length in frames."""
    for _, row in results.rows([*_EVENT_COLUMNS, "n_frames"]):
        yield Events(*(np.array(row[name], np.int64) for name in _EVENT_COLUMNS)), row["n_frames"]


def _distributions(results: Results, name: str) -> list[Distribution]:
    counts = np.zeros((len(Category), N_MEASURES), np.int64)
    for events, _ in _events(results):
        np.add.at(counts, (events.category, np.minimum(events.measure, N_MEASURES - 1)), 1)
    if (most := counts.sum(axis=1).max()) < MIN_EVENTS:
        raise InputError(
            f"{name} is too small for norms: they need {MIN_EVENTS} events of a category, "
            f"and its commonest has {most}"
        )
    return [
        Distribution(corpus=name, counts=np.trim_zeros(own, "b").tolist())
        if own.sum() >= MIN_EVENTS
        else read_norms(None).distributions[category]
        for category, own in enumerate(counts)
    ]


def _score_percentiles(results: Results, norms: Norms) -> dict[int, list[float]]:
    """Score the corpus against its own norms, in stretches of several lengths."""
    steps: dict[int, Counter[int]] = {length: Counter() for length in STRETCH_WINDOWS}
    for events, n_frames in _events(results):
        windows = pool(events, -np.log(norms.share_as_extreme(events)), 0, n_frames)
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


def _usual_figures(results: Results) -> dict[str, float | None]:
    counts = {name: np.zeros(()) for name in figures.COUNTS}
    histograms = {name: np.zeros(N_MEASURES, np.int64) for name in figures.SAMPLES}
    for _, row in results.rows([*counts, *histograms]):
        for name in counts:
            counts[name] += row[name]
        for name in histograms:
            histograms[name] += np.bincount(np.array(row[name], np.int64), minlength=N_MEASURES)
    found = figures.speaker_figures(counts, histograms)
    return {name: figures.plain(np.round(value, 4)) for name, value in found.items()}


def _display(norms: Norms) -> Display:
    rows = []
    for category, counts in zip(Category, norms.counts, strict=True):
        shares = (0.5, 0.1, 0.01) if category == Category.BACKCHANNEL else (0.5, 0.9, 0.99)
        seconds = [float(figures.histogram_quantile(counts, one)) / FRAME_HZ for one in shares]
        name, corpus = category.name.lower().replace("_", " "), norms.distributions[category].corpus
        rows.append([name, corpus, f"{counts.sum():,}", *(figure(one, 2) for one in seconds)])
    header = ["category", "from", "events", "median s", "1 in 10", "1 in 100"]
    return Display(f"Norms of {norms_label(vars(norms))}: {norms.hours:,.1f} hours", header, rows)


def build_norms(options: NormsOptions) -> Outcome:
    """Write `norms.json`, which the scoring commands take as `--norms`."""
    recordings = read_recordings(options.manifest, options)
    name, vad = options.name or storage.stem(options.manifest), VadSettings.part_of(options)
    version = method_version(vad, options.human_channel)
    items = recording_items(recordings, version)
    with Run("norms", options.output_dir, options, vad_model(), ["norms.json"]) as run:
        results = run.map("norms", items, NormsWorker(vad, options.human_channel, run.cache_dir))
        if not len(results):
            return conclude(run, 0, {}, {}, [])
        n_frames = sum(row["n_frames"] for _, row in results.rows(["n_frames"]))
        norms = Norms(
            name=name,
            description=options.description,
            n_recordings=len(results),
            hours=round(n_frames / FRAME_HZ / 3600, 3),
            distributions=_distributions(results, name),
            figures=_usual_figures(results),
        )
        norms = norms.model_copy(update={"score_percentiles": _score_percentiles(results, norms)})
        storage.write_bytes(run.path("norms.json"), f"{norms.model_dump_json()}\n".encode())
    display: list[Display | str] = [_display(norms)]
    if any(one.corpus != name for one in norms.distributions):
        display.append(f"Categories with under {MIN_EVENTS} events keep the built-in norms.")
    display.append(f"Score against these with --norms {run.path('norms.json')}")
    return conclude(run, len(results), {}, norms.model_dump(), display)
