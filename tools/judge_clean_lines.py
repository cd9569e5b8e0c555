"""Measure how much speech is lost from recordings that have nothing to leave out.

    python -m tools.judge_clean_lines calls.csv

A speaker's loss is the share of their published activity that the rules on echo, music and other
voices remove. Those rules also let a faint sound take no turn. Where a recording has a transcript,
such sounds are listed if they lie among its words, as they were then probably speech.
"""

import re
import sys

from turnnat_ray.corpus.manifest import read_recordings
from turnnat_ray.corpus.settings import InputSettings
from turnnat_ray.corpus.transcripts import read_transcript
from turnnat_ray.engine.settings import cache_location
from turnnat_ray.timing.activity import FRAME_MS, runs
from turnnat_ray.vad.loading import find_speech
from turnnat_ray.vad.settings import VadSettings

TAG = re.compile(r"\[.*?\]|<.*?>")


def largest_loss(speech):
    left_out = (speech.published_activity & ~speech.activity).sum(axis=1)
    return (left_out / speech.published_activity.sum(axis=1).clip(min=1)).max()


def passed_over_ms(speech, transcript):
    """Yield the length of each sound that takes no turn, though the transcript has words there."""
    for channel, doubtful in enumerate(speech.doubtful):
        for start_ms, end_ms in FRAME_MS * runs(doubtful):
            if TAG.sub("", transcript.text_in(channel, start_ms, end_ms)).strip():
                yield int(end_ms - start_ms)


def main(manifest):
    n_distrusted, n_transcribed, losses, lengths_ms = 0, 0, {}, []
    for recording in read_recordings(manifest, InputSettings()):
        speech = find_speech(recording, VadSettings(), cache_location(None))
        n_distrusted += bool(speech.doubts)
        losses[recording.id] = largest_loss(speech)
        if transcript := read_transcript(recording, speech.activity):
            n_transcribed += 1
            lengths_ms += passed_over_ms(speech, transcript)
    worst = max(losses, key=losses.get)
    print(f"{n_distrusted} of {len(losses)} recordings are distrusted.")
    print(f"The most that a speaker loses is {losses[worst]:.2%}, in {worst}.")
    print(f"In {n_transcribed} transcribed ones, words take no turn for {lengths_ms} ms.")


if __name__ == "__main__":
    main(*sys.argv[1:])
