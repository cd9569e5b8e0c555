"""Cutting a run's faults or findings out as audio files, to attach to a bug ticket."""

import io
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa
import soundfile

from turnnat_ray.audio.source import ConversationAudio, open_audio
from turnnat_ray.corpus.recording import AudioReference
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.io.tables import Row, csv_bytes
from turnnat_ray.report.exports import CLIPS_FOLDER, Exports
from turnnat_ray.report.html.page import Explorer
from turnnat_ray.report.index import MAX_CLIPS
from turnnat_ray.report.moments import Moment, faults_or_all
from turnnat_ray.timing.findings import clock

LIST_FILE = "clips.csv"


class Cut(NamedTuple):
    """What an export of clips came to."""

    exports: Exports
    n_clips: int
    notes: list[str]
    """What was left out, and why."""


def _wav(audio: ConversationAudio, moment: Moment) -> bytes:
    """Each speaker keeps a channel, at the recording's own rate and level."""
    samples = audio.read(*(round(time_s * audio.sample_rate) for time_s in moment.heard_s))
    buffer = io.BytesIO()
    channels = samples[: 1 if audio.is_mono else 2].T.clip(-1, 1)
    soundfile.write(buffer, channels, audio.sample_rate, "PCM_16", format="WAV")
    return buffer.getvalue()


def _row(name: str, moment: Moment) -> Row:
    return {
        "file": name,
        **{field: getattr(moment, field) for field in ("id", "group", "kind", "speaker")},
        "start_time": moment.start_s,
        "end_time": moment.end_s,
        "start_in_clip_s": round(moment.start_s - moment.heard_s[0], 3),
        "sentence": moment.text,
        "quote": moment.quote,
    }


def _told_apart(explorer: Explorer, moment: Moment) -> list[str]:
    """Return what sets a moment apart from others of its id: a pair's clip, or a detector."""
    rows = [row for row in explorer.rows if row.id == moment.id]
    if rows and rows[0].clips[1:]:
        return [("natural", "edited")[moment.side]]
    return [moment.group] if explorer.group_noun == "detector" else []


def _with_audio(explorer: Explorer) -> Iterator[tuple[Moment, AudioReference]]:
    clips = {row[:2]: row.clips for row in explorer.rows if row.clips}
    for one in faults_or_all(explorer.moments)[:MAX_CLIPS]:
        own = clips.get((one.id, one.group))
        if audio := own[one.side].audio if own else explorer.audio.get(one.id):
            yield one, audio


def export_clips(explorer: Explorer, run_folder: str) -> Cut:
    """Write a file for each of an agent's faults, or else for each finding, and a list of them."""
    wanted, exports, notes = list(_with_audio(explorer)), Exports(run_folder, CLIPS_FOLDER), []
    rows: dict[int, Row] = {}
    by_file = defaultdict(list)
    for number, (moment, reference) in enumerate(wanted, 1):
        by_file[reference.version].append((moment.start_s, number, moment, reference))
    for own in by_file.values():
        try:
            with open_audio(own[0][-1].unchanged()) as audio:
                for start_s, number, one, _ in sorted(own):
                    about = one.kind, one.id, *_told_apart(explorer, one), clock(start_s)
                    name = "_".join([f"{number:03}", *about]).replace(":", "-").replace(" ", "-")
                    exports.write(name := f"{storage.safe_name(name)}.wav", _wav(audio, one))
                    rows[number] = _row(name, one)
        except InputError as error:
            notes.append(str(error))
    if rows:
        exports.write(LIST_FILE, csv_bytes(pa.Table.from_pylist([rows[n] for n in sorted(rows)])))
    exports.finish(keeps_earlier=bool(notes))  # They may be all that is left of a recording.
    listed = faults_or_all(explorer.moments)
    kinds = {one.kind for one in listed}
    n_all = sum(one.n for one in explorer.counts if one.kind in kinds) or len(listed)
    if n_all > MAX_CLIPS:
        notes.append(f"These are the worst {MAX_CLIPS} of {n_all:,}, across kinds.")
    if n_silent := min(len(listed), MAX_CLIPS) - len(wanted):
        notes.append(f"{n_silent:,} have no audio: they come from bare timing, or --no-quotes.")
    return Cut(exports, len(rows), notes if n_all else ["There is no fault or finding to cut."])
