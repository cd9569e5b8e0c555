"""Splice calls with known faults, and controls, and measure how well the faults are found.

    python -m tools.judge_faults --seeds 1000 1300
    python -m tools.judge_faults --manifest calls.csv --seeds 0 50 --keep results/spliced
    python -m tools.judge_faults --worded --seeds 1000 1010 --whisper

Each seed gives a call with one fault of every kind, and a control call in which the agent
does all that resembles one. Voices, times, levels, noise and sample rate vary with the seed.
Settings were chosen on seeds below 1000, so report on others.
"""

import argparse
import json
import tempfile
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import soundfile

from tools import worded_scenes
from tools.judge_floor import MATCH_S, matches
from tools.transcript_forms import FORMS
from turnnat_ray.audio.resample import resample
from turnnat_ray.audio.source import AudioSource
from turnnat_ray.call import Call
from turnnat_ray.commands.demo import DEMO_MANIFEST
from turnnat_ray.corpus.manifest import read_recordings
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.corpus.settings import InputSettings
from turnnat_ray.models.whisper.settings import WhisperSettings
from turnnat_ray.models.whisper.transcriber import Transcriber
from turnnat_ray.perturb.splicing import scenes
from turnnat_ray.perturb.splicing.call import (
    AGENT,
    RATE,
    LineSound,
    Phrase,
    SplicedCall,
    Voice,
    trimmed,
    voices_of,
)
from turnnat_ray.scoring.analysis import Rules, analyse
from turnnat_ray.vad.loading import find_speech
from turnnat_ray.vad.settings import VadSettings

NOISE_BELOW_DB = (np.inf, 40, 30, 20, 15)
SCRIPTED = Path(__file__).parent / "scripted_voices"
NO_WORDS, WHISPER = "audio alone", "Whisper"


def scripted_voices():
    """Yield the voices that tools/make_scripted_voices.py made."""
    script = json.loads((SCRIPTED / "script.json").read_text())
    for name, bounds in json.loads((SCRIPTED / "bounds.json").read_text()).items():
        samples, _ = soundfile.read(SCRIPTED / f"{name}.ogg", dtype="float32")
        sounds = (trimmed(own, 0) for own in np.split(samples, bounds[1:-1]))
        yield Voice(**{use: [Phrase(next(sounds), t) for t in own] for use, own in script.items()})


def spliced(voices, seed, with_faults, play=scenes):
    """Return a call, the scene of each of its faults, and how far below the speech its noise is."""
    rng = np.random.default_rng([seed, with_faults])
    call = SplicedCall(tuple(voices[n] for n in rng.choice(len(voices), 2, replace=False)), rng)
    chosen = list((play.FAULTS if with_faults else play.CONTROLS).items())
    rng.shuffle(chosen)
    hangs_up = with_faults and rng.random() < 0.3 and play is scenes
    chosen.append(("no_answer", scenes.hang_up_unanswered) if hangs_up else ("", scenes.goodbye))
    names, acts = zip(*chosen, strict=True)
    scenes.play(call, acts)
    return call, names[: len(call.faults)], NOISE_BELOW_DB[seed % len(NOISE_BELOW_DB)]


def write(call, noise_below_db, path):
    lines = tuple(LineSound(call.between(-34, -20), noise_below_db) for _ in range(2))
    rate = 8000 if call.either() else RATE
    soundfile.write(path, resample(call.render(lines), RATE, rate).T, rate)
    truth = {"segments": call.annotation().to_json(), "faults": call.faults}
    path.with_suffix(".truth.json").write_text(json.dumps(truth))


class Tally:
    """What was found in the calls so far."""

    def __init__(self):
        self.spliced, self.found, self.false, self.extra = (Counter() for _ in range(4))
        self.control_s = 0

    def add(self, call, names, analysis):
        for name, true in zip(names, call.faults, strict=True):
            self.spliced[name] += 1
            self.found[name] += any(matches(fault, true) for fault in analysis.faults)
        (self.extra if call.faults else self.false).update(
            fault.kind.name
            for fault in analysis.faults
            if not any(matches(fault, true) for true in call.faults)
        )
        self.control_s += 0 if call.faults else analysis.speech.duration_s


def show_tallies(tallies):
    def row(label, cells):
        print(f"{label:32}", *(f"{cell:>12}" for cell in cells))

    own, first = tallies.values(), tallies[NO_WORDS]
    row("\nrecall (spliced)".ljust(33), tallies)
    for name, n in sorted(first.spliced.items()):
        row(f"{name} ({n})", (f"{one.found[name] / n:.1%}" for one in own))
    for kind in sorted({kind for one in own for kind in one.false}):
        row(f"false {kind} in controls", (one.false[kind] for one in own))
    for kind in sorted({kind for one in own for kind in one.extra}):
        row(f"extra {kind} beside faults", (one.extra[kind] for one in own))
    minutes = first.control_s / 60
    row("false faults per 30 minutes", (f"{30 * one.false.total() / minutes:.2f}" for one in own))
    print(f"The controls last {minutes:.0f} minutes.")


def latency_errors_ms(call, analysis):
    """Yield each spliced reply's error; NaN for one that has no row in turns.csv."""
    replies = [reply for reply in analysis.account.replies if reply.channel == AGENT]
    for prompt_end_s, start_s in call.replies_s:
        near = (one for one in replies if abs(one.start_ms / 1000 - start_s) < MATCH_S)
        yield next((one.latency_ms - 1000 * (start_s - prompt_end_s) for one in near), np.nan)


def show_latency(errors_ms):
    print("\nnoise below  replies  no row  mean error  within 60 ms")
    for noise, errors in [*errors_ms.items(), ("all", sum(errors_ms.values(), []))]:  # noqa: RUF017
        found = np.array(errors)[~np.isnan(errors)]
        figures = f"{found.mean():+8.1f} ms {np.mean(np.abs(found) <= 60):13.1%}"
        print(f"{noise!s:>8} dB {len(errors):8} {len(errors) - len(found):7} {figures}")


@dataclass
class Results:
    tallies: dict = field(default_factory=lambda: defaultdict(Tally))
    """By the kind of transcript."""
    errors_ms: dict = field(default_factory=lambda: defaultdict(list))
    """Of latency, by noise level."""
    untrusted: Counter = field(default_factory=Counter)
    """The calls left out, by noise level."""


def judged(speech, words):
    return analyse(Call(speech, agent=AGENT, words=words), Rules())


def judge_spliced(voices, seeds, folder, play=scenes, hear=None):
    """Judge each call without words, with each form of its true ones, and with `hear`'s."""
    results = Results()
    for seed in seeds:
        for with_faults in (False, True):
            call, names, noise_below_db = spliced(voices, seed, with_faults, play)
            path = folder / f"{'faults' if with_faults else 'control'}_{seed}.flac"
            write(call, noise_below_db, path)
            recording = Recording(path.stem, AudioSource((str(path),)))
            speech = find_speech(recording, VadSettings(), str(folder / "cache"))
            if speech.doubts:
                results.untrusted[noise_below_db] += 1
                continue
            forms = {name: form(call.annotation(), call.rng) for name, form in FORMS.items()}
            heard = {WHISPER: hear(recording, speech)} if hear else {}
            for form, words in {NO_WORDS: None, **forms, **heard}.items():
                results.tallies[form].add(call, names, judged(speech, words))
            results.errors_ms[noise_below_db] += latency_errors_ms(call, judged(speech, None))
    return results


def whisper(cache_dir):
    """Return a function from a recording and its speech to Whisper's words."""
    transcriber = Transcriber.of(WhisperSettings(), cache_dir)
    return lambda recording, speech: transcriber.transcribe(recording, speech).words


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--manifest", default=DEMO_MANIFEST, help="where the voices come from")
    source.add_argument("--worded", action="store_true", help="the scenes that turn on words")
    parser.add_argument("--seeds", type=int, nargs=2, default=(1000, 1100), help="first and stop")
    parser.add_argument("--whisper", action="store_true", help="judge with Whisper's words too")
    parser.add_argument("--keep", help="a folder to keep the calls, their truth and the cache in")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(options.keep or scratch).absolute()).mkdir(parents=True, exist_ok=True)
        hear = whisper(str(folder / "cache")) if options.whisper else None
        recordings = read_recordings(options.manifest, InputSettings())
        recorded = (voice for recording in recordings for voice in voices_of(recording, None))
        voices = list(scripted_voices() if options.worded else recorded)
        if len(voices) < 2:
            parser.error("under two speakers have a backchannel, a short and three long phrases")
        play = worded_scenes if options.worded else scenes
        results = judge_spliced(voices, range(*options.seeds), folder, play, hear)
    print(f"{len(voices)} voices. Not trusted, by dB of noise below: {dict(results.untrusted)}")
    show_tallies(results.tallies)
    show_latency(results.errors_ms)


if __name__ == "__main__":
    main()
