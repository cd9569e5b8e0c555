"""Opening a sample of a split's recordings as training would, without finding their speech."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from turnnat_ray.audio.decode import open_tracks
from turnnat_ray.audio.source import AudioSource, open_audio
from turnnat_ray.corpus.annotations import read_annotation
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.corpus.transcripts import read_transcript
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.stages import costs
from turnnat_ray.stages.train.worker import ActivityWorker, require_words
from turnnat_ray.training.workload import Lengths
from turnnat_ray.vad.cache import entry_path


class Survey(NamedTuple):
    """What a sample says of a split."""

    n_recordings: int
    n_opened: int
    lengths: Lengths
    cold_s: float
    """The audio whose speech is still to be found."""
    decoding_s: float
    """The CPU time to decode that."""
    failures: list[tuple[str, str]]
    """The id and the reason of each opened recording that training would leave out."""


def _audio_duration_s(source: AudioSource) -> float:
    stated_s = []
    for file in source.files:
        with open_tracks(file) as tracks:
            stated_s += [track.stated_s for track in tracks]
    if all(stated_s):
        return max(filter(None, stated_s))
    with open_audio(source) as audio:
        return sum(block.shape[1] for block in audio.blocks()) / audio.sample_rate


def _duration_s(recording: Recording, worker: ActivityWorker, needs_words: bool) -> float:
    worker.try_inputs(recording)
    if worker.source.vad_cache_dir:
        return worker.source.read(recording)[1]
    if isinstance(source := recording.source, AudioSource):
        duration_s, said = _audio_duration_s(source), None
    else:
        said = read_annotation(source, recording.given_speakers, recording.id)
        duration_s = said.duration_ms / 1000
    if needs_words:
        require_words(said or read_transcript(recording))
    return duration_s


def survey_split(
    recordings: Sequence[Recording], worker: ActivityWorker, needs_words: bool, entries: set[str]
) -> Survey:
    """`entries` has the cache entries that earlier splits will add, and gets this one's."""
    sample = costs.sample_of(recordings)
    durations_s, cold_s, decoding_s, failures = [], 0.0, 0.0, []
    for recording in sample:
        try:
            durations_s.append(_duration_s(recording, worker, needs_words))
        except InputError as error:
            failures.append((recording.id, str(error)))
            continue
        if isinstance(recording.source, AudioSource) and not worker.source.vad_cache_dir:
            entry = entry_path(recording.source, worker.source.cache_dir)
            if entry not in entries and not storage.exists(entry):
                cold_s += durations_s[-1]
                decoding_s += durations_s[-1] * costs.read_header(recording.source).decoding_rate
            entries.add(entry)
    scale = len(recordings) / len(sample)
    lengths = Lengths(np.array(durations_s), scale)
    stated_s = [one.stated_duration_s for one in recordings]
    if scale > 1 and all(stated_s):
        lengths = Lengths(np.array(stated_s), len(durations_s) / len(sample))
    return Survey(
        len(recordings), len(sample), lengths, cold_s * scale, decoding_s * scale, failures
    )
