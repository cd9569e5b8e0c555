"""`health.csv`: what each recording is, and what is wrong with it."""

from collections import Counter
from collections.abc import Iterable

import pyarrow as pa

from turnnat_ray.call import load_call
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.io.documents import Document
from turnnat_ray.io.tables import Row, row_writer, table_writer
from turnnat_ray.vad.settings import VadSettings
from turnnat_ray.vad.speech import distrust
from turnnat_ray.voices.settings import MonoSettings

OK, WARNING, UNUSABLE = "ok", "warning", "unusable"
CHANNEL_COLUMNS = (
    "speech_share", "speech_dbfs", "noise_dbfs", "leak_db", "leak_delay_ms", "dead_from_s",
)  # fmt: skip
MEASURED = pa.schema(
    {
        "status": pa.string(),
        "problems": pa.string(),
        "format": pa.string(),
        "sample_rate": pa.int64(),
        "n_channels": pa.int64(),
        "duration_s": pa.float64(),
        **{f"channel_{c}_{name}": pa.float64() for c in (0, 1) for name in CHANNEL_COLUMNS},
        "has_transcript": pa.bool_(),
    }
)
HEALTH = pa.schema([("id", pa.string()), *MEASURED, ("path", pa.string())])
N_WORST = 25


class HealthSummary(Document):
    """The content of `check`'s `summary.json`."""

    total: int
    ok: int
    warning: int
    unusable: int
    hours: float


def health_row(recording: Recording, vad: VadSettings, cache_dir: str, mono: MonoSettings) -> Row:
    """Return a recording's row of `MEASURED`."""
    call = load_call(recording, vad, cache_dir, mono=mono)
    speech, profile = call.speech, call.speech.profile
    warnings = [*([distrust(speech.doubts)] if speech.doubts else ()), *speech.warnings]
    warnings += call.found_speakers
    if speech.is_mono and speech.annotation and not speech.doubts:
        warnings.append("it is mono, so it gives no figure that needs both voices at once")
    row: Row = dict.fromkeys(MEASURED.names) | {"format": "annotation"}
    if profile:
        row |= {"format": profile.encoding, "sample_rate": profile.sample_rate}
        row["n_channels"] = profile.n_channels
        row["has_transcript"] = bool(call.words or (speech.annotation and not speech.is_diarised))
        warnings += [call.transcript_error] if call.transcript_error else call.file_warnings
    for channel, health in enumerate(speech.health):
        leak = profile and profile.leaks[channel]
        values = health._asdict() | {
            "leak_db": leak.gain_db if leak else None,
            "leak_delay_ms": leak.delay_ms if leak else None,
        }
        for name in CHANNEL_COLUMNS:
            value = values[name]
            row[f"channel_{channel}_{name}"] = None if value is None else round(value, 3)
    return row | {
        "status": UNUSABLE if speech.doubts else WARNING if warnings else OK,
        "problems": "; ".join(warnings),
        "duration_s": speech.duration_s,
    }


def write_health(
    folder: str, rows: Iterable[tuple[Recording, Row | str]]
) -> tuple[HealthSummary, list[Row]]:
    """Write each recording's row, or why it has none. Return the counts and the worst few rows."""
    counts: Counter[str] = Counter()
    worst: dict[str, list[Row]] = {UNUSABLE: [], WARNING: [], OK: []}
    duration_s = 0.0
    with row_writer(HEALTH, table_writer(folder, "health", HEALTH)) as add:
        for recording, found in rows:
            row = {"status": UNUSABLE, "problems": found} if isinstance(found, str) else found
            row = dict.fromkeys(HEALTH.names) | row
            row |= {"id": recording.id, "path": " and ".join(recording.paths)}
            add([row])
            counts[row["status"]] += 1
            duration_s += row["duration_s"] or 0
            if counts[row["status"]] <= N_WORST:
                worst[row["status"]].append(row)
    summary = HealthSummary(
        total=counts.total(),
        ok=counts[OK],
        warning=counts[WARNING],
        unusable=counts[UNUSABLE],
        hours=duration_s / 3600,
    )
    return summary, [row for own in worst.values() for row in own][:N_WORST]
