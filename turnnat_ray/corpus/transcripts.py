"""Finding and reading the transcripts beside audio. Two channels never need one."""

import re
from collections.abc import Iterator
from typing import Any

from turnnat_ray.arrays import Bools
from turnnat_ray.audio.files import File
from turnnat_ray.audio.source import AudioSource
from turnnat_ray.corpus.annotations import annotation_of, transcript_in
from turnnat_ray.corpus.formats.catalog import SUFFIXES, read_vad_spans
from turnnat_ray.corpus.formats.transcript import Transcript, UnknownFormatError
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.corpus.seating import on_channels, one_per_speaker
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.timing.annotation import Annotation

_TIME_KEY = re.compile(r'"(start|begin|offset)\w*"\s*:', re.IGNORECASE)
_OWN_KEY = re.compile(r'"(augmentation_type|redacted_segments|participant1_abs|(metadata:)?vad)"')
MIN_TIME_KEYS = 4


def candidate_files(recording: Recording) -> list[list[File]]:
    """Return, for each audio file, those that may hold its transcript, the likeliest first."""
    if not isinstance(source := recording.source, AudioSource):
        return []
    if recording.reading.transcript_path:
        return [[File(recording.reading.transcript_path)]]
    found = []
    for audio, sidecar in zip(source.files, source.sidecars, strict=False):
        stem = storage.with_suffix(audio.member or audio.path, "")
        twins = (
            File(audio.path, stem + suffix) if audio.member else File(stem + suffix, is_guess=True)
            for suffix in SUFFIXES
            if suffix != ".json"
        )
        found.append([file for file in (sidecar, *twins) if file.exists()])
    return found


def _label_files(recording: Recording) -> list[File]:
    source = recording.source
    if isinstance(source, AudioSource) and source.member and not recording.reading.transcript_path:
        # The archive's stamp covers its members, and planning opens no recording's file.
        return source.files
    return [file for own in candidate_files(recording) for file in own]


def labels_version(recording: Recording) -> list[Any]:
    """Return what must be unchanged for a recording's words and speakers to hold."""
    stamps = [[str(file), file.stamp()] for file in _label_files(recording)]
    return [stamps, storage.stated_fields(recording.reading)]


def change_mark(*recordings: Recording) -> str:
    """Return what changes when a local file is replaced by one of the same size and time."""
    local = (one for one in recordings if not storage.is_uri(one.paths[0]))
    paths = (p for one in local for p in (*one.paths, *(file.path for file in _label_files(one))))
    return storage.fingerprint(*map(storage.change_time, paths))[:12]


def _is_only_notes(file: File) -> bool:
    """Most JSON beside audio only describes the call. One full of times must not go unnoticed."""
    if storage.suffix(file.member or file.path) != ".json":
        return False
    text = file.read_text()
    return len(_TIME_KEY.findall(text)) < MIN_TIME_KEYS or bool(_OWN_KEY.search(text))


def readable_transcripts(
    recording: Recording, files: list[File]
) -> Iterator[tuple[File, Transcript]]:
    """Yield those that hold speech. Should none, raise for any that could not be read."""
    stems = (storage.stem(path) for path in recording.paths)
    names, unknown = (recording.id, *stems), []
    for file in files:
        try:
            if (transcript := transcript_in(file, *names)).spans:
                yield file, transcript
        except UnknownFormatError as error:
            if recording.reading.transcript_path or not _is_only_notes(file):
                unknown.append(error)
    if unknown:
        raise unknown[0]


def joined_transcripts(
    recording: Recording, transcripts: list[Transcript | None], activity: Bools | None
) -> Annotation | None:
    """Put what `transcripts_of` found on the recording's channels."""
    source = recording.source
    if not isinstance(source, AudioSource) or not any(transcripts):
        return None
    if len(transcripts) == 2:
        return one_per_speaker(transcripts, source)
    assert transcripts[0]
    return on_channels(transcripts[0], source, activity)


def transcripts_of(recording: Recording) -> list[Transcript | None]:
    """Return what is written beside each of a recording's audio files."""
    return [
        next(readable_transcripts(recording, own), (None, None))[1]
        for own in candidate_files(recording)
    ]


def read_transcript(recording: Recording, activity: Bools | None = None) -> Annotation | None:
    """Return the recording's timed words or utterances, on its channels, if it has any.

    Where the file names no channels, its words need `activity`.
    """
    return joined_transcripts(recording, transcripts_of(recording), activity)


def read_labels(recording: Recording) -> Annotation | None:
    """Return who speaks when by the transcript alone, for audio that has both in one channel."""
    refusals = []
    for own in candidate_files(recording):
        for file, transcript in readable_transcripts(recording, own):
            try:
                labels = annotation_of(str(file), transcript, recording.given_speakers)
            except InputError as error:
                refusals.append(error)
                continue
            if len(set(labels.channels.tolist())) == 2:
                return labels
            refusals.append(InputError(f"{file} does not tell two speakers apart"))
    if refusals:
        raise refusals[0]
    return None


def read_sidecar_vad(recording: Recording) -> Annotation | None:
    """Return the speech spans that the sidecars list under `vad`, if any."""
    sidecars = recording.source.sidecars if isinstance(recording.source, AudioSource) else []
    return joined_transcripts(
        recording, [read_vad_spans(f) if f.exists() else None for f in sidecars], None
    )
