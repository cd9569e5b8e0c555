"""Mix two-channel calls down, score them with speaker labels, and compare the reply gaps.

python -m tools.judge_mono calls.csv
"""

import argparse
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile

from turnnat_ray.audio.source import AudioSource, open_audio
from turnnat_ray.call import Call
from turnnat_ray.corpus.manifest import read_recordings
from turnnat_ray.corpus.recording import Reading, Recording
from turnnat_ray.corpus.settings import InputSettings
from turnnat_ray.corpus.transcripts import read_transcript
from turnnat_ray.io import storage
from turnnat_ray.scoring.analysis import Rules
from turnnat_ray.scoring.judge import judge
from turnnat_ray.timing.segments import Segments
from turnnat_ray.timing.turns import Floor
from turnnat_ray.vad.loading import find_speech
from turnnat_ray.vad.settings import VadSettings
from turnnat_ray.vad.speech import Speech

JITTER_S = 0.15
CAPTIONS_LATE_S = 0.5
CLOSE_S = 0.1


def _labels(recording: Recording, speech: Speech) -> Iterator[tuple[str, Segments]]:
    """Yield the call's own transcript, and labels as a diariser or a captioner might give them."""
    if words := read_transcript(recording, speech.activity):
        yield "own transcript", words
    rng, floor = np.random.default_rng(storage.seed_from(recording.id)), Floor.of(speech.edges_ms)
    rows = []
    for said in (said for speaker in floor.speakers for said in speaker.utterances):
        start_s, end_s = np.array(said[:2]) / 1000 + rng.normal(0, JITTER_S, 2)
        rows.append((said.channel, max(0, start_s), max(start_s + 0.1, end_s, 0.1), ""))
    yield "loose labels", Segments.of(rows)
    starts_s = np.array([turn.start_ms / 1000 for turn in floor.turns]) + CAPTIONS_LATE_S
    starts_s = np.sort(np.abs(starts_s + rng.normal(0, 2 * JITTER_S, len(starts_s)))).tolist()
    cues = zip(floor.turns, starts_s, [*starts_s[1:], speech.duration_s + 2], strict=True)
    yield "late captions", Segments.of([(turn.channel, a, b, "") for turn, a, b in cues])


def _gaps_s(speech: Speech) -> list[np.ndarray]:
    judged = judge(Call(speech), Rules())
    return [speaker.samples["gap_ms"] / 1000 for speaker in judged.speakers]


def compare(
    recordings: list[Recording], folder: Path
) -> dict[str, list[tuple[np.ndarray, np.ndarray]]]:
    """Return, by kind of labels, each speaker's gaps from two channels and from one."""
    found, cache = defaultdict(list), str(folder / "cache")
    for recording in recordings:
        assert isinstance(recording.source, AudioSource)
        speech, mixed = find_speech(recording, VadSettings(), cache), folder / f"{recording.id}.wav"
        if not mixed.exists():
            with open_audio(recording.source) as audio:
                samples = np.concatenate(list(audio.blocks()), axis=1)
                soundfile.write(mixed, samples.mean(axis=0), audio.sample_rate)
        for kind, labels in _labels(recording, speech):
            path = str(folder / f"{recording.id} {kind}.json")
            storage.write_json(path, {"segments": labels.to_json()})
            source, reading = AudioSource((str(mixed),)), Reading(transcript_path=path)
            mono = find_speech(
                replace(recording, source=source, reading=reading), VadSettings(), cache
            )
            found[kind] += zip(_gaps_s(speech), _gaps_s(mono), strict=True)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest")
    with tempfile.TemporaryDirectory() as folder:
        found = compare(
            read_recordings(parser.parse_args().manifest, InputSettings()), Path(folder)
        )
    print(
        "| Labels | Speakers | Pooled p50, two channels | Pooled p50, mono | Own p50 within 0.1 s |"
    )
    print("|---|---|---|---|---|")
    for kind, pairs in found.items():
        stereo, mono = (np.median(np.concatenate(side)) for side in zip(*pairs, strict=True))
        n_close = sum(len(b) > 0 and abs(np.median(a) - np.median(b)) <= CLOSE_S for a, b in pairs)
        print(f"| {kind} | {len(pairs)} | {stereo:.2f} s | {mono:.2f} s | {n_close} |")


if __name__ == "__main__":
    main()
