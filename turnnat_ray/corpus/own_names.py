"""What a recording's files call its speakers, found without decoding any audio."""

from collections.abc import Callable
from contextlib import suppress

from turnnat_ray.audio.files import File
from turnnat_ray.corpus.annotations import annotation_of, read_annotation
from turnnat_ray.corpus.recording import Recording, TimingSource
from turnnat_ray.corpus.speakers import CHANNEL_NAMES, names_by_channel
from turnnat_ray.corpus.transcripts import candidate_files, readable_transcripts
from turnnat_ray.errors import InputError


def _names(recording: Recording, files: list[File]) -> set[str]:
    source, given = recording.source, recording.given_speakers
    if isinstance(source, TimingSource):
        return {*names_by_channel([], read_annotation(source, given, recording.id).speakers, True)}
    names = set(recording.reading.file_names)
    for file, transcript in readable_transcripts(recording, files):
        names.update(span.speaker for span in transcript.spans)
        with suppress(InputError):  # Only mono audio needs them to be two.
            labels = annotation_of(str(file), transcript, given)
            names.update(names_by_channel([], labels.speakers, True))
    return names


def own_names(recording: Recording, can_read: Callable[[str], bool]) -> set[str] | None:
    """Return every name that a speaker may take from the files; None if they cannot be read."""
    with suppress(InputError):
        files = [file for own in candidate_files(recording) for file in own]
        if all(
            can_read(one.path) and one.exists() for one in (*map(File, recording.paths), *files)
        ):
            return _names(recording, files) - {"", *CHANNEL_NAMES}
    return None
