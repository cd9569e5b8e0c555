"""Looking up a recording's files once, for all that planning needs to know of them."""

import hashlib
import math
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from turnnat_ray.audio.files import File
from turnnat_ray.audio.source import AudioSource
from turnnat_ray.corpus.formats.catalog import SUFFIXES
from turnnat_ray.corpus.logs.finding import BESIDE
from turnnat_ray.corpus.recording import Entry, Pair, Recording, clips_of
from turnnat_ray.io import buckets, storage
from turnnat_ray.io.buckets import Status

_SUFFIXES_BESIDE_AUDIO = (*SUFFIXES, *BESIDE)
MIN_FILES_PER_LISTING = 500
_LOG_SUFFIXES = (".json", *BESIDE)


class FileFacts(NamedTuple):
    """What a recording's files show without being opened."""

    version: str
    """It changes with the source's settings, and with any file that the recording may read."""
    size_bytes: int
    """Of the audio or the annotation."""
    duration_s: float
    """A guess."""
    recorded_s: float
    """When the audio or annotation was written, in Unix seconds; NaN if it is missing."""
    last_write_s: float
    """The same for the newest of its local files. An object in a bucket only ever appears whole."""
    may_have_log: bool


def stated_paths(recording: Recording) -> list[str]:
    """Return the files that were named for a recording, its audio or annotation first."""
    source, reading = recording.source, recording.reading
    named = [*source.paths, reading.transcript_path, reading.log_path]
    if isinstance(source, AudioSource):
        # The sidecars of an archive's member are members too.
        named += [source.session_json, *(() if source.member else source.stated_sidecars)]
    return [path for path in named if path]


def suffixes_by_folder(paths: Iterable[str]) -> Mapping[str, Sequence[str]]:
    """List the local folders that hold many of these files, to see what is worth looking for."""
    found = {}
    for folder, n_files in Counter(path.rpartition("/")[0] for path in paths).items():
        if n_files >= MIN_FILES_PER_LISTING and not storage.is_uri(folder):
            with suppress(OSError, ValueError):  # Reading may be allowed where listing is not.
                names = "/".join([*os.listdir(folder), ""]).lower()
                found[folder] = [
                    one for one in _SUFFIXES_BESIDE_AUDIO if f"{one.lower()}/" in names
                ]
    return found


def _files_beside(path: str, suffixes: Mapping[str, Sequence[str]]) -> Iterator[tuple[str, Status]]:
    stem, is_local = storage.with_suffix(path, ""), not storage.is_uri(path)
    for suffix in suffixes.get(path.rpartition("/")[0], _SUFFIXES_BESIDE_AUDIO):
        # Most are absent, which this tells in a fraction of the time.
        is_absent = is_local and not os.access(stem + suffix, os.F_OK)
        if not is_absent and (found := File(stem + suffix, is_guess=True).status()):
            yield stem + suffix, found


def _look_up(recording: Recording, suffixes: Mapping[str, Sequence[str]]) -> FileFacts:
    """Return the facts of a recording's files, and of any that lie beside its audio."""
    source, paths = recording.source, recording.paths
    files = {path: File(path).status() for path in stated_paths(recording)}
    if isinstance(source, AudioSource) and not source.member:
        for path in filter(files.get, paths):
            files.update(_files_beside(path, suffixes))
    picks = None if recording.has_audio else recording.stated_speakers
    state = source, recording.expected_duration_s, recording.reading.trust_timing, picks
    marks = [(path, found and (*found.stamp, found.changed_ns)) for path, found in files.items()]
    there = {path: found for path, found in files.items() if found}
    own = [there[path] for path in paths if path in there]
    size_bytes = sum(one.stamp.size_bytes for one in own)
    return FileFacts(
        hashlib.sha256(repr((state, marks)).encode()).hexdigest()[:24],
        size_bytes,
        recording.estimated_duration_s(size_bytes),
        min((one.modified_s for one in own), default=math.nan),
        max((one.modified_s for one in there.values() if one.changed_ns), default=math.nan),
        # A pipe has no size, and can be read only once.
        any(
            found.stamp.size_bytes
            for path, found in there.items()
            if path == recording.reading.log_path or path.endswith(_LOG_SUFFIXES)
        ),
    )


def look_up(entry: Entry, suffixes: Mapping[str, Sequence[str]] = {}) -> FileFacts:
    """Return the facts of a recording, or of both clips of a pair together."""
    if not isinstance(entry, Pair):
        return _look_up(entry, suffixes)
    natural, edited = (_look_up(clip, suffixes) for clip in clips_of(entry))
    version = storage.fingerprint(entry.id, natural.version, edited.version)[:24]
    return edited._replace(version=version, duration_s=natural.duration_s + edited.duration_s)


def look_up_together(
    entries: Sequence[Entry], suffixes: Mapping[str, Sequence[str]] = {}
) -> list[FileFacts]:
    """Look up several entries, with few requests to a bucket."""
    clips = (clip for one in entries for clip in clips_of(one) if storage.is_uri(clip.paths[0]))
    with buckets.listed_ahead(path for clip in clips for path in stated_paths(clip)):
        return [look_up(entry, suffixes) for entry in entries]
