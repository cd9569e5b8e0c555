"""Splice calls with known faults, and controls, and measure how well the faults are found.

    python -m tools.judge_faults --seeds 1000 1300
    python -m tools.judge_faults --manifest calls.csv --seeds 0 50 --keep results/spliced

Each seed gives a call with one fault of every kind, and a control call in which the agent
does all that resembles one. Voices, times, levels, noise and sample rate vary with the seed.
Settings were chosen on seeds below 1000, so report on others.
"""

import argparse
import json
import tempfile
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile

from turnnat_ray.audio.resample import resample
from turnnat_ray.audio.source import AudioSource
from turnnat_ray.corpus.manifest import read_recordings
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.corpus.settings import InputSettings
from turnnat_ray.perturb.splicing import scenes
from turnnat_ray.perturb.splicing.call import AGENT, Call, Line
from turnnat_ray.perturb.splicing.voices import RATE, voices_of
from turnnat_ray.scoring.analysis import Analysis, Rules
from turnnat_ray.scoring.conversation import Conversation
from turnnat_ray.stages.demo.plan import DEMO_MANIFEST
from turnnat_ray.vad.loading import find_speech
from turnnat_ray.vad.settings import VadSettings

NOISE_BELOW_DB = (np.inf, 40, 30, 20, 15)
MATCH_S = 0.5


def spliced(voices, seed, with_faults):
    """Return a call, and how far its noise lies below the speech."""
    rng = np.random.default_rng([seed, with_faults])
    call = Call(tuple(voices[n] for n in rng.choice(len(voices), 2, replace=False)), rng)
    chosen = list((scenes.FAULTS if with_faults else scenes.CONTROLS).values())
    rng.shuffle(chosen)
    hangs_up = with_faults and rng.random() < 0.3
    scenes.play(call, [*chosen, scenes.hang_up_unanswered if hangs_up else scenes.goodbye])
    return call, NOISE_BELOW_DB[seed % len(NOISE_BELOW_DB)]


def write(call, noise_below_db, path):
    lines = tuple(Line(call.between(-34, -20), noise_below_db) for _ in range(2))
    rate = 8000 if call.either() else RATE
    soundfile.write(path, resample(call.render(lines), RATE, rate).T, rate)
    truth = {"segments": call.annotation().as_segments(), "faults": call.faults}
    path.with_suffix(".truth.json").write_text(json.dumps(truth))


def matches(fault, true):
    start_s, end_s = fault.start_ms / 1000, fault.end_ms / 1000
    is_near = start_s < true.end_s + MATCH_S and end_s > true.start_s - MATCH_S
    return is_near and fault.kind.name == true.kind


class Tally:
    """What was found in the calls so far."""

    def __init__(self):
        self.spliced, self.found, self.false, self.extra = (Counter() for _ in range(4))
        self.control_s = 0

    def add(self, call, analysis):
        for true in call.faults:
            self.spliced[true.kind] += 1
            self.found[true.kind] += any(matches(fault, true) for fault in analysis.faults)
        (self.extra if call.faults else self.false).update(
            fault.kind.name
            for fault in analysis.faults
            if not any(matches(fault, true) for true in call.faults)
        )
        self.control_s += 0 if call.faults else analysis.speech.duration_s

    def show(self, title):
        print(f"\n{title}\nkind         recall  spliced  false in controls  extra beside faults")
        for kind, n in sorted(self.spliced.items()):
            counts = f"{n:8} {self.false[kind]:18} {self.extra[kind]:20}"
            print(f"{kind:12} {self.found[kind] / n:6.1%} {counts}")
        minutes = self.control_s / 60
        rate = 30 * self.false.total() / minutes
        print(f"{rate:.2f} false faults per 30 minutes, in {minutes:.0f} minutes of controls")


def latency_errors_ms(call, analysis):
    """Yield each spliced reply's error; NaN for one that has no row in turns.csv."""
    replies = [reply for reply in analysis.replies if reply.channel == AGENT]
    for prompt_end_s, start_s in call.replies_s:
        near = (one for one in replies if abs(one.start_ms / 1000 - start_s) < MATCH_S)
        yield next((one.latency_ms - 1000 * (start_s - prompt_end_s) for one in near), np.nan)


def show_latency(errors_ms):
    print("\nnoise below  replies  no row  mean error  within 60 ms")
    for noise, errors in [*errors_ms.items(), ("all", sum(errors_ms.values(), []))]:  # noqa: RUF017
        found = np.array(errors)[~np.isnan(errors)]
        figures = f"{found.mean():+8.1f} ms {np.mean(np.abs(found) <= 60):13.1%}"
        print(f"{noise!s:>8} dB {len(errors):8} {len(errors) - len(found):7} {figures}")


def judge_spliced(voices, seeds, folder):
    """Return a `Tally` without words, one with them, and by noise level the latency errors
    and the number of calls left out as not trusted.
    """
    without_words, with_words, errors_ms = Tally(), Tally(), defaultdict(list)
    untrusted = Counter()
    for seed in seeds:
        for with_faults in (False, True):
            call, noise_below_db = spliced(voices, seed, with_faults)
            path = folder / f"{'faults' if with_faults else 'control'}_{seed}.flac"
            write(call, noise_below_db, path)
            recording = Recording(path.stem, AudioSource((str(path),)))
            speech = find_speech(recording, VadSettings(), str(folder / "cache"))
            if speech.doubts:
                untrusted[noise_below_db] += 1
                continue
            heard = Conversation(speech, agent=AGENT)
            without_words.add(call, analysis := Analysis(heard, Rules()))
            with_words.add(call, Analysis(replace(heard, words=call.annotation()), Rules()))
            errors_ms[noise_below_db] += latency_errors_ms(call, analysis)
    return without_words, with_words, errors_ms, untrusted


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--manifest", default=DEMO_MANIFEST, help="where the voices come from")
    parser.add_argument("--seeds", type=int, nargs=2, default=(1000, 1100), help="first and stop")
    parser.add_argument("--keep", help="a folder to keep the calls and their truth in")
    options = parser.parse_args()
    recordings = read_recordings(options.manifest, InputSettings())
    voices = [voice for recording in recordings for voice in voices_of(recording, None)]
    if len(voices) < 2:
        parser.error("under two speakers there have a backchannel, a short and three long phrases")
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(options.keep or scratch).absolute()).mkdir(parents=True, exist_ok=True)
        seeds = range(*options.seeds)
        without_words, with_words, errors_ms, untrusted = judge_spliced(voices, seeds, folder)
    print(f"Calls left out as not trusted, by dB of noise below: {dict(untrusted)}")
    without_words.show(f"{len(voices)} voices, audio alone")
    with_words.show("With a transcript")
    show_latency(errors_ms)


if __name__ == "__main__":
    main()
