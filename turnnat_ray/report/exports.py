"""Exporting a report's tables, charts and audio clips as files, which users go on to edit."""

import hashlib
import io
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import pyarrow as pa
import soundfile

from turnnat_ray.audio.source import ConversationAudio, open_audio
from turnnat_ray.corpus.recording import AudioReference
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.io.tables import Row, csv_bytes
from turnnat_ray.measure import clock
from turnnat_ray.report.latex import latex
from turnnat_ray.report.markdown import markdown_table
from turnnat_ray.report.page import Explorer, Page, Section
from turnnat_ray.report.picking import MAX_CLIPS
from turnnat_ray.scoring.moments import Moment, SpanS, faults_or_all

TEXTGRID_FOLDER, CLIPS_FOLDER = "textgrid", "clips"


class Exports:
    """Replaces and removes only files that are still as an export left them."""

    def __init__(self, run_folder: str, name: str) -> None:
        self._folder = storage.join(run_folder, name)
        self._ledger = storage.join(run_folder, "shards", f"exported-{name}.json")
        self._present = set(storage.list_names(self._folder))
        self._earlier: dict[str, str] = {}
        if storage.exists(self._ledger):
            self._earlier = storage.read_json(self._ledger, storage.MAX_WHOLE_FILE_MB)
        self._written: dict[str, str] = {}
        self.kept: list[str] = []
        """The files that were not replaced, as someone else wrote or changed them."""

    def __len__(self) -> int:
        return len(self._written)

    def _hash_of(self, name: str) -> str | None:
        return storage.sha256(storage.join(self._folder, name)) if name in self._present else None

    def write(self, name: str, content: bytes) -> None:
        sha256 = hashlib.sha256(content).hexdigest()
        if self._hash_of(name) in (None, sha256, self._earlier.get(name)):
            storage.write_bytes(storage.join(self._folder, name), content)
            self._written[name] = sha256
        else:
            self.kept.append(name)

    def finish(self, keeps_earlier: bool = False) -> None:
        """Remove what earlier exports wrote and this one has not, unless that is to be kept."""
        if keeps_earlier:
            self._written = self._earlier | self._written
        for name, sha256 in self._earlier.items():
            if name not in self._written and self._hash_of(name) == sha256:
                storage.remove(storage.join(self._folder, name))
        if self._written:
            storage.write_json(self._ledger, self._written)
        elif self._earlier:
            storage.remove(self._ledger)


MAX_NAME_CHARACTERS = 60


class ExportForm(NamedTuple):
    """A kind of file."""

    suffix: str
    contents: Callable[[Section], list[tuple[str, str]]]
    """Returns the title and the text of each file that a section gives."""


FORMS: Mapping[str, ExportForm] = {
    "markdown": ExportForm(
        ".md", lambda part: [(t.title, markdown_table(t)) for t in part.all_tables]
    ),
    "latex": ExportForm(
        ".tex", lambda part: [(table.title, latex(table)) for table in part.all_tables]
    ),
    "svg": ExportForm(".svg", lambda part: [(chart.title, chart.svg) for chart in part.charts]),
}


def _files(page: Page, form: ExportForm) -> Iterator[tuple[str, str]]:
    seen: Counter[str] = Counter()
    for section in (*page.sections, *page.closing):
        for title, text in form.contents(section):
            # Plain names, as \input and \includegraphics need them.
            words = re.findall("[a-z0-9]+", f"{section.id} {title}".lower())
            name = "-".join(dict.fromkeys(words))[:MAX_NAME_CHARACTERS].rstrip("-")
            seen[name] += 1
            yield (f"{name}_{seen[name]}" if seen[name] > 1 else name) + form.suffix, text


def export_page(page: Page, run_folder: str, form: str) -> Exports:
    """Write the files of one of the `FORMS` into the folder of that name."""
    exports = Exports(run_folder, form)
    for name, text in _files(page, FORMS[form]):
        exports.write(name, text.encode())
    exports.finish()
    return exports


LIST_FILE = "clips.csv"


class ExportedClips(NamedTuple):
    """What an export of clips came to."""

    exports: Exports
    n_clips: int
    notes: list[str]
    """What was left out, and why."""


def stretch_as_wav(audio: ConversationAudio, span_s: SpanS) -> bytes:
    """Return 16-bit WAV. Each speaker keeps a channel, at the recording's own rate and level."""
    samples = audio.read(*(round(time_s * audio.sample_rate) for time_s in span_s))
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
    if explorer.sides:
        return [explorer.sides[moment.side]]
    return [moment.group] if explorer.group_noun == "detector" else []


def _with_audio(explorer: Explorer) -> Iterator[tuple[Moment, AudioReference]]:
    clips = {row[:2]: row.clips for row in explorer.rows if row.clips}
    for one in faults_or_all(explorer.moments)[:MAX_CLIPS]:
        own = clips.get((one.id, one.group))
        if audio := own[one.side].audio if own else explorer.audio.get(one.id):
            yield one, audio


def export_clips(explorer: Explorer, run_folder: str) -> ExportedClips:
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
                    name = f"{storage.safe_name(name)}.wav"
                    exports.write(name, stretch_as_wav(audio, one.heard_s))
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
    return ExportedClips(
        exports, len(rows), notes if n_all else ["There is no fault or finding to cut."]
    )
