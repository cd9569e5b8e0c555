"""Opening a sample of a split's recordings as training would, without finding their speech."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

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
    hearing_s: float
    """The CPU time for that."""
    failures: list[tuple[str, str]]
    """The id and the reason of each opened recording that training would leave out."""


def _decoded_s(source: AudioSource) -> float:
    with open_audio(source) as audio:
        return sum(block.shape[1] for block in audio.blocks()) / audio.sample_rate


def _opened(recording: Recording, worker: ActivityWorker, needs_words: bool) -> tuple[float, float]:
    """Return its duration, and the rate of hearing it if training would have to."""
    worker.try_inputs(recording)
    if worker.source.vad_cache_dir:
        return worker.source.read(recording)[1], 0
    if isinstance(source := recording.source, AudioSource):
        header, said = costs.read_header(source), None
        duration_s, rate = header.duration_s or _decoded_s(source), header.hearing_rate
    else:
        said = read_annotation(source, recording.given_speakers, recording.id)
        duration_s, rate = said.duration_ms / 1000, 0
    if needs_words:
        require_words(said or read_transcript(recording))
    return duration_s, rate


def survey_split(
    recordings: Sequence[Recording], worker: ActivityWorker, needs_words: bool, entries: set[str]
) -> Survey:
    """`entries` has the cache entries that earlier splits will add, and gets this one's."""
    sample = costs.sample_of(recordings)
    durations_s, cold_s, hearing_s, failures = [], 0.0, 0.0, []
    for recording in sample:
        try:
            duration_s, rate = _opened(recording, worker, needs_words)
        except InputError as error:
            failures.append((recording.id, str(error)))
            continue
        durations_s.append(duration_s)
        if rate and isinstance(recording.source, AudioSource):
            entry = entry_path(recording.source, worker.source.cache_dir)
            if entry not in entries and not storage.exists(entry):
                cold_s += duration_s
                hearing_s += duration_s * rate
            entries.add(entry)
    scale = len(recordings) / len(sample)
    lengths = Lengths(np.array(durations_s), scale)
    stated_s = [one.stated_duration_s for one in recordings]
    if scale > 1 and all(stated_s):
        lengths = Lengths(np.array(stated_s), len(durations_s) / len(sample))
    return Survey(
        len(recordings), len(sample), lengths, cold_s * scale, hearing_s * scale, failures
    )
