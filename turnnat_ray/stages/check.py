"""The check stage: what each recording is, and what is wrong with it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import pyarrow as pa

from turnnat_ray import storage
from turnnat_ray.corpus.manifest import audio_recording, has_pairs, read_pairs, read_recordings
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.corpus.transcripts import read_transcript
from turnnat_ray.engine.results import BATCH_ITEMS, Results
from turnnat_ray.engine.run import Run
from turnnat_ray.engine.work import Row, Worker
from turnnat_ray.errors import InputError
from turnnat_ray.stages.items import method_version, recording_items, vad_model
from turnnat_ray.stages.options.check import CheckOptions
from turnnat_ray.stages.outcome import Display, Outcome, conclude, figure
from turnnat_ray.tables import StoredTables, table_files, table_writer
from turnnat_ray.vad.settings import VadSettings
from turnnat_ray.vad.speech import load_speech

OK, WARNING, UNUSABLE = "ok", "warning", "unusable"
SHOWN_RECORDINGS = 25
CHANNEL_MEASURES = (
    "speech_share", "speech_dbfs", "noise_dbfs", "leak_db", "leak_delay_ms", "dead_from_s",
)  # fmt: skip
MEASURES = pa.schema(
    {
        "status": pa.string(),
        "problems": pa.string(),
        "format": pa.string(),
        "sample_rate": pa.int64(),
        "n_channels": pa.int64(),
        "duration_s": pa.float64(),
        **{f"channel_{c}_{name}": pa.float64() for c in (0, 1) for name in CHANNEL_MEASURES},
        "has_transcript": pa.bool_(),
    }
)
HEALTH = pa.schema([("id", pa.string()), *MEASURES, ("path", pa.string())])


@dataclass(frozen=True)
class _CheckWorker(Worker[Recording]):
    settings: VadSettings
    cache_dir: str

    schema = MEASURES

    def process(self, recording: Recording) -> Row:
        speech = load_speech(recording, self.settings, self.cache_dir)
        profile, warnings = speech.profile, list(speech.warnings)
        row: Row = dict.fromkeys(MEASURES.names) | {"format": "annotation"}
        if profile:
            row |= {"format": profile.encoding, "sample_rate": profile.sample_rate}
            row["n_channels"] = profile.n_channels
            try:
                row["has_transcript"] = read_transcript(recording, speech.activity) is not None
            except InputError as error:
                warnings.append(str(error))
        for channel, health in enumerate(speech.health):
            leak = profile and profile.leaks[channel]
            values = health._asdict() | {
                "leak_db": leak.gain_db if leak else None,
                "leak_delay_ms": leak.delay_ms if leak else None,
            }
            for name in CHANNEL_MEASURES:
                value = values[name]
                row[f"channel_{channel}_{name}"] = None if value is None else round(value, 3)
        return row | {
            "status": WARNING if warnings else OK,
            "problems": "; ".join(warnings),
            "duration_s": speech.duration_s,
        }


def _recordings(options: CheckOptions) -> list[Recording]:
    if not options.manifest:
        return [audio_recording(storage.stem(options.audio or ""), options.audio or "", options)]
    if not has_pairs(options.manifest):
        return read_recordings(options.manifest, options)
    pairs = read_pairs(options.manifest, options)
    return [clip for pair in pairs for clip in (pair.natural, pair.edited)]


def _health_rows(
    recordings: Sequence[Recording], results: Results, failures: pa.Table
) -> Iterator[Row]:
    """Yield a row for every recording, measured or not."""
    reasons = dict(zip(failures["id"].to_pylist(), failures["reason"].to_pylist(), strict=True))
    measured = results.rows(MEASURES.names)
    for recording, is_done in zip(recordings, results.is_done, strict=True):
        row = (
            next(measured)[1]
            if is_done
            else {"status": UNUSABLE, "problems": reasons[recording.id]}
        )
        yield row | {"id": recording.id, "path": " and ".join(recording.paths)}


def _display(rows: Sequence[Row], n_rows: int) -> list[Display | str]:
    def both(row: Row, name: str, scale: float = 1) -> str:
        values = (row.get(f"channel_{c}_{name}") for c in (0, 1))
        return " / ".join(figure(value and scale * value, 0) for value in values)

    header = ["id", "status", "format", "Hz", "seconds", "speech %", "speech dBFS", "noise dBFS"]
    cells = [
        [
            row["id"],
            row["status"],
            row.get("format") or "-",
            figure(row.get("sample_rate"), 0),
            figure(row.get("duration_s"), 1),
            both(row, "speech_share", 100),
            both(row, "speech_dbfs"),
            both(row, "noise_dbfs"),
        ]
        for row in rows
    ]
    part = f", {len(rows)} of {n_rows:,} with the worst first" if n_rows > len(rows) else ""
    return [
        Display(f"Recordings (channel 0 / 1){part}", header, cells),
        *(f"{row['id']}: {row['problems']}" for row in rows if row["status"] == WARNING),
    ]


def check_recordings(options: CheckOptions) -> Outcome:
    """Measure every recording. Table: `health`, in which one that cannot be used has a row too."""
    recordings, settings = _recordings(options), VadSettings.part_of(options)
    name = storage.stem(storage.absolute(options.manifest or options.audio or ""))
    folder = options.output_dir or storage.join("results", f"{storage.safe_name(name)}-check")
    files = [*table_files("health"), "summary.json"]
    with Run("check", folder, options, vad_model(), files, in_process=not options.manifest) as run:
        version = method_version(settings)
        items = recording_items(recordings, version)
        results = run.map("check", items, _CheckWorker(settings, run.cache_dir))
        rows = _health_rows(recordings, results, run.failures)
        counts: Counter[str] = Counter()
        shown: list[Row] = []
        duration_s = 0.0
        with table_writer(run.folder, "health", HEALTH) as append:
            while batch := list(islice(rows, BATCH_ITEMS)):
                append(pa.Table.from_pylist(batch, HEALTH))
                counts.update(row["status"] for row in batch)
                duration_s += sum(row.get("duration_s", 0) for row in batch)
                shown = sorted(
                    shown + batch, key=lambda row: (UNUSABLE, WARNING, OK).index(row["status"])
                )[:SHOWN_RECORDINGS]
        summary = {
            "total": len(items),
            **{status: counts[status] for status in (OK, WARNING, UNUSABLE)},
            "hours": duration_s / 3600,
        }
        storage.write_json(run.path("summary.json"), summary)
    line = (
        f"{counts[OK]:,} ok, {counts[WARNING]:,} with warnings, {counts[UNUSABLE]:,} unusable; "
        f"{duration_s / 3600:,.2f} h in all. Every measure is in {run.path('health.csv')}"
    )
    display = [*_display(shown, len(items)), line]
    return conclude(run, len(results), StoredTables(run.folder, "health"), summary, display)
