"""What a scoring run's report shows in detail: a bounded few recordings, kept as shards pass."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnnat_ray.arrays import Bools, Doubles, Floats, Ints
from turnnat_ray.audio.source import AudioSource
from turnnat_ray.corpus.annotations import read_annotation
from turnnat_ray.corpus.recording import Pair, Recording, TimingSource
from turnnat_ray.corpus.transcripts import read_transcript
from turnnat_ray.engine.work import Row
from turnnat_ray.errors import InputError
from turnnat_ray.report.excerpts import describe_audio
from turnnat_ray.report.wording import SHOWN_PROBLEMS
from turnnat_ray.timing.activity import FRAME_HZ, runs
from turnnat_ray.timing.annotation import Annotation

SHOWN_RECORDINGS = 30
SHOWN_PAIR_TYPES = 10
SHOWN_FINDINGS = 40
MAX_TIMELINE_S = 2 * 3600
MAX_CURVE_POINTS = 12_000
CURVE_HZ = 12.5
CURVE_STEP_NATS = 0.1
NO_VALUE = 255
QUOTE_MS = 2500
QUOTE_WORDS = 12

TIMELINE = pa.schema(
    {
        "start_s": pa.float64(),
        "end_s": pa.float64(),
        "judged_from_s": pa.float64(),
        "speech_frames": pa.list_(pa.list_(pa.int32())),
        "curve_hz": pa.float64(),
        "curve": pa.binary(),
        "worst_moments": pa.list_(pa.string()),
    }
)


def timeline_row(
    activity: Bools, nll: Floats, frame_hz: float, judged_from_s: float, centre_s: float
) -> Row:
    """Shrink a recording to what a timeline draws; of a very long one, the part near `centre_s`."""
    duration_s = activity.shape[1] / FRAME_HZ
    start_s = int(max(0, min(centre_s - MAX_TIMELINE_S / 2, duration_s - MAX_TIMELINE_S)))
    end_s = min(duration_s, start_s + MAX_TIMELINE_S)
    first = start_s * FRAME_HZ
    shown = nll[round(start_s * frame_hz) : round(end_s * frame_hz)]
    stride = max(1, round(frame_hz / CURVE_HZ), -(-len(shown) // MAX_CURVE_POINTS))
    means = shown[: len(shown) // stride * stride].reshape(-1, stride).mean(axis=1)
    steps = np.nan_to_num(np.minimum(means / CURVE_STEP_NATS, NO_VALUE - 1), nan=NO_VALUE)
    return {
        "start_s": start_s,
        "end_s": end_s,
        "judged_from_s": judged_from_s,
        "speech_frames": [
            (first + runs(channel[first : round(end_s * FRAME_HZ)])).ravel().tolist()
            for channel in activity
        ],
        "curve_hz": frame_hz / stride,
        "curve": np.rint(steps).astype(np.uint8).tobytes(),
    }


class _Kept(NamedTuple):
    key: float
    position: int
    item: pa.Table


def _transcript(recording: Recording) -> Annotation | None:
    # Quotes only decorate the report, and scoring did not need the transcript.
    with suppress(InputError):
        if isinstance(recording.source, TimingSource):
            return read_annotation(recording.source)
        return read_transcript(recording)
    return None


def _quotes(event: Row, transcript: Annotation) -> list[tuple[int, str]]:
    """Return (channel, words) that lead up to an event, and that follow."""
    own, start_ms = event["channel"], round(1000 * event["start_time"])
    earlier = own if event["kind"] == "pause" else 1 - own
    onset_ms = round(1000 * event["end_time"]) if event["kind"] in ("gap", "pause") else start_ms
    before = transcript.text_in(earlier, start_ms - QUOTE_MS, start_ms).split()
    after = transcript.text_in(own, onset_ms, onset_ms + QUOTE_MS).split()
    quoted = ((earlier, before[-QUOTE_WORDS:]), (own, after[:QUOTE_WORDS]))
    return [(channel, " ".join(words)) for channel, words in quoted if words]


def _clip(recording: Recording, index: int, item: Row) -> Row:
    timeline = item["timelines"][index]
    findings = [
        event
        for event in item["events"]
        if event["finding"]
        and event["segment_id"] == recording.id
        and timeline["start_s"] <= event["start_time"] <= timeline["end_s"]
    ]
    findings.sort(key=lambda event: (-event["severity"], -event["measure_s"]))
    transcript = _transcript(recording) if findings else None
    source = recording.source
    return {
        "id": recording.id,
        "scores": item["segments"][index],
        "speakers": [row["speaker"] for row in item["speaker_scores"][2 * index : 2 * index + 2]],
        "timeline": timeline
        | {"curve": list(timeline["curve"]), "curve_step": CURVE_STEP_NATS, "no_value": NO_VALUE},
        "findings": [
            {name: event[name] for name in ("kind", "channel", "start_time", "end_time", "finding")}
            | {"quotes": _quotes(event, transcript) if transcript else []}
            for event in findings[:SHOWN_FINDINGS]
        ],
        "audio": describe_audio(source) if isinstance(source, AudioSource) else None,
    }


def _edit_span(pair: Pair) -> list[float] | None:
    with suppress(KeyError, ValueError):
        span = [float(pair.edited.columns[name]) for name in ("edit_start_s", "edit_end_s")]
        return span if np.isfinite(span).all() else None
    return None


class Highlights:
    """Keeps each group's worst recordings, or each type's clearest and least clear pair."""

    def __init__(self, entries: Sequence[Recording | Pair], groups: Sequence[str] | None) -> None:
        self._entries = entries
        self._groups = groups
        self._kept: dict[tuple[str, str], list[_Kept]] = defaultdict(list)
        self._notes: dict[str, list[Row]] = defaultdict(list)
        self._n_notes: dict[str, int] = defaultdict(int)

    def _keep(
        self, name: tuple[str, str], most: int, keys: Doubles, positions: Ints, items: pa.Table
    ) -> None:
        """Keep the items with the highest keys; a key of NaN is no candidate."""
        best = [row for row in np.argsort(-keys, kind="stable")[:most] if not np.isnan(keys[row])]
        found = [_Kept(keys[row], positions[row], items.take([row])) for row in best]
        self._kept[name] = sorted(self._kept[name] + found, key=lambda one: -one.key)[:most]

    def _note(self, segments: pa.Table) -> None:
        for column in ("unscored_reason", "breakdown", "warnings"):
            is_noted = pc.field(column) != ""
            if column == "breakdown":  # A silent channel has its own warning.
                is_noted &= ~pc.ends_with(pc.field(column), "never speaks")
            noted = segments.filter(is_noted).select(["segment_id", column])
            self._n_notes[column] += len(noted)
            room = SHOWN_PROBLEMS - len(self._notes[column])
            self._notes[column] += noted.slice(0, room).rename_columns(["id", "text"]).to_pylist()

    def add(self, positions: Ints, items: pa.Table, segments: pa.Table) -> None:
        self._note(segments)
        if isinstance(self._entries[0], Pair):
            natural, edited = segments["dialog_nll"].to_numpy().reshape(-1, 2).T
            delta, kinds = np.nan_to_num(edited - natural), segments["edit_type"].to_numpy()[::2]
            for kind in set(kinds):
                for role, sign in (("clearest", 1), ("least clear", -1)):
                    keys = np.where(kinds == kind, sign * delta, np.nan)
                    self._keep((kind, role), 1, keys, positions, items)
            return
        scores = np.nan_to_num(segments["timing_surprise"].to_numpy(), nan=-1)
        self._keep(("", "worst"), SHOWN_RECORDINGS, scores, positions, items)
        if self._groups:
            groups = np.array([self._groups[position] for position in positions])
            for group in set(groups.tolist()):
                keys = np.where(groups == group, scores, np.nan)
                self._keep((group, "worst of group"), 1, keys, positions, items)

    def _chosen(self) -> list[tuple[str, _Kept]]:
        if isinstance(self._entries[0], Pair):
            names = sorted(self._kept)[: 2 * SHOWN_PAIR_TYPES]
        else:
            names = sorted(self._kept, key=lambda name: name[1] == "worst")
        chosen: dict[int, tuple[str, _Kept]] = {}
        for name in names:
            for kept in self._kept[name]:
                chosen.setdefault(kept.position, (name[1], kept))
        shown = list(chosen.values())[:SHOWN_RECORDINGS]
        if isinstance(self._entries[0], Pair):
            return shown
        return sorted(shown, key=lambda one: (-one[1].key, one[1].position))

    def document(self, gap_counts: Mapping[str, Any]) -> dict[str, Any]:
        """Return the content of `highlights.json`."""
        recordings, pairs = [], []
        for role, kept in self._chosen():
            entry, item = self._entries[kept.position], kept.item.to_pylist()[0]
            group = self._groups[kept.position] if self._groups else None
            if isinstance(entry, Recording):
                recordings.append(_clip(entry, 0, item) | {"group": group})
                continue
            pairs.append(
                {
                    "id": entry.id,
                    "edit_type": entry.edit_type,
                    "role": role,
                    "edit_span_s": _edit_span(entry),
                    "clips": [_clip(entry.natural, 0, item), _clip(entry.edited, 1, item)],
                }
            )
        notes = {
            name: {"n": self._n_notes[name], "rows": rows} for name, rows in self._notes.items()
        }
        return {"recordings": recordings, "pairs": pairs, "notes": notes, "gaps": gap_counts}
