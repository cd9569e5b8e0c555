"""Whisper on one thread, in CPU time: `python -m benchmarks.whisper [MANIFEST [MODEL]]`.

Without a manifest it hears the demo's calls, which have hardly any silence.
"""

import resource
import sys
import time

from benchmarks.harness import show, timed
from turnnat_ray.corpus.manifest import read_recordings
from turnnat_ray.corpus.settings import InputSettings
from turnnat_ray.io import storage
from turnnat_ray.models.whisper.settings import DEFAULT_MODEL, WhisperSettings
from turnnat_ray.models.whisper.transcriber import Transcriber
from turnnat_ray.timing.activity import FRAME_HZ
from turnnat_ray.vad.loading import find_speech
from turnnat_ray.vad.settings import VadSettings


def main(manifest=str(storage.ASSETS / "demo" / "synthetic.csv"), model=DEFAULT_MODEL):
    recordings = read_recordings(manifest, InputSettings())
    speeches = [find_speech(one, VadSettings(), None) for one in recordings]
    transcriber = Transcriber.of(WhisperSettings(whisper_model=model))
    transcriber.setup()
    cpu_s, heard = timed(
        lambda: list(map(transcriber.transcribe, recordings, speeches)), clock=time.process_time
    )
    duration_s = sum(one.duration_s for one in speeches)
    speech_s = sum(one.activity.sum() for one in speeches) / FRAME_HZ
    n_words = sum(len(one.words.texts) for one in heard)
    assert n_words > speech_s
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    detail = (
        f"{cpu_s:.1f} CPU-s for {duration_s:.0f} s, with {speech_s:.0f} s of speech and "
        f"{n_words:,} words; {peak_mb} MB at most"
    )
    show("Whisper's speed over real time", duration_s / cpu_s, at_least=10, detail=detail)


if __name__ == "__main__":
    main(*sys.argv[1:])
