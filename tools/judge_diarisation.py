"""Mix two-channel calls down, let the speakers be found, and compare with the two channels.

    python -m tools.judge_diarisation --manifest calls.csv --half 1

Each row names its `speakers`, and may have a `corpus`. Settings were chosen on the even rows of
each corpus (`--half 0`), so report on the odd ones. The user's channel is also tried alone, as a
call with one voice, which should be withheld.
"""

import argparse
import tempfile
import time
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile

from turnnat_ray.audio.source import AudioSource, open_audio
from turnnat_ray.call import Call, load_call
from turnnat_ray.corpus.manifest import read_recordings
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.corpus.settings import InputSettings
from turnnat_ray.scoring.account import account_of
from turnnat_ray.timing.floor.chances import CUT_OFF, TALK_OVER, FaultLimits
from turnnat_ray.vad.settings import VadSettings
from turnnat_ray.voices.settings import MonoSettings

RIGHT_MS, SAME_MOMENT_MS = 150, 1000
SHARES = {
    "replies right": "replies",
    "medians right": "judged",
    "withheld": "calls",
    "in order": "judged",
    "one voice withheld": "one voice",
    "overlap faults found": "overlap faults",
    "overlap faults true": "overlap faults named",
}
"""Each count, and that of which it is a share."""


def half_of(manifest, half):
    """Return every other recording of each corpus, with the corpus's name."""
    by_corpus = defaultdict(list)
    for recording in read_recordings(manifest, InputSettings()):
        by_corpus[recording.columns.get("corpus", "")].append(recording)
    return [(corpus, one) for corpus, own in by_corpus.items() for one in own[half::2]]


def mono_call(recording, channels, folder):
    """Load the mean of some channels as a call, and also return the CPU time that this took."""
    if not (path := folder / f"{recording.id} {channels}.flac").exists():
        with open_audio(recording.source) as audio:
            samples = np.concatenate(list(audio.blocks()), axis=1)
            soundfile.write(path, samples[channels].mean(axis=0).clip(-1, 1), audio.sample_rate)
    started, mixed = time.process_time(), Recording(recording.id, AudioSource((str(path),)))
    call = load_call(mixed, VadSettings(), None, mono=MonoSettings())
    return call, time.process_time() - started


def matched(mono, stereo):
    """Give the found speakers the channels that they fit best, and tell whether they had them."""
    speech, true = mono.speech, stereo.speech.activity
    n_frames = min(true.shape[1], speech.activity.shape[1])
    found, true = speech.activity[:, :n_frames], true[:, :n_frames]
    if (found & true).sum() < (found[::-1] & true).sum():
        turned = {name: getattr(speech, name)[::-1] for name in ("activity", "levels", "doubtful")}
        return Call(replace(speech, **turned, health=speech.health[::-1]), agent=stereo.agent), 1
    return Call(speech, agent=stereo.agent), 0


def _is_near(one, others):
    return any(abs(one.start_ms - other.start_ms) < SAME_MOMENT_MS for other in others)


def _is_right(true, replies):
    same = (one for one in replies if one.channel == true.channel and _is_near(one, [true]))
    return any(abs(one.latency_ms - true.latency_ms) <= RIGHT_MS for one in same)


def _median_ms(account, channel):
    own = (one.latency_ms for one in account.replies if one.channel == channel)
    return np.median([ms for ms in own if ms >= 0] or [np.inf])


def _overlap_faults(account):
    return [
        one for one in account.faults if one.kind in (CUT_OFF, TALK_OVER) and not one.is_in_pause
    ]


def compare(mono, stereo):
    """Count what a mixed call gets right. One that is withheld gets none of its replies."""
    true = account_of(stereo, FaultLimits())
    counts = Counter({"calls": 1, "replies": len(true.replies)})
    if mono.speech.doubts:
        return counts + Counter(withheld=1)
    mono, first_channel = matched(mono, stereo)
    found = account_of(mono, FaultLimits())
    # What the faults of both speaking would be, if mono were allowed to name them.
    trusted = replace(mono.speech, is_mono=False)
    named, faults = (
        _overlap_faults(account_of(replace(mono, speech=trusted), FaultLimits())),
        _overlap_faults(true),
    )
    medians_ms = _median_ms(found, stereo.agent), _median_ms(true, stereo.agent)
    return counts + Counter(
        {
            "judged": 1,
            "replies right": sum(_is_right(one, found.replies) for one in true.replies),
            "medians right": medians_ms[0] == medians_ms[1]
            or abs(np.subtract(*medians_ms)) <= RIGHT_MS,
            "in order": first_channel == true.floor.turns[0].channel,
            "overlap faults": len(faults),
            "overlap faults found": sum(_is_near(one, named) for one in faults),
            "overlap faults named": len(named),
            "overlap faults true": sum(_is_near(one, faults) for one in named),
        }
    )


def judge(recording, folder):
    """Return a recording's counts; none if its two channels cannot be trusted."""
    stereo = replace(
        load_call(recording, VadSettings(), str(folder / "cache")), words=None, log=None
    )
    if stereo.speech.doubts:
        return Counter()
    mono, cpu_s = mono_call(recording, [0, 1], folder)
    counts = compare(mono, stereo) + Counter(cpu_s=cpu_s, hours=mono.speech.duration_s / 3600)
    alone, _ = mono_call(recording, [1 - stereo.agent], folder)
    return counts + Counter({"one voice": 1, "one voice withheld": bool(alone.speech.doubts)})


def describe(counts):
    shares = (
        f"{part} {counts[part]}/{counts[whole]} ({counts[part] / max(1, counts[whole]):.0%})"
        for part, whole in SHARES.items()
    )
    return f"{', '.join(shares)}, {counts['cpu_s'] / counts['hours']:.0f} CPU-s an hour"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--manifest", required=True)
    parser.add_argument("--half", type=int, choices=(0, 1), default=1, help="even or odd rows")
    options, totals = parser.parse_args(), defaultdict(Counter)
    with tempfile.TemporaryDirectory() as folder:
        for corpus, recording in half_of(options.manifest, options.half):
            totals[corpus] += judge(recording, Path(folder))
    for corpus, counts in {**totals, "all": sum(totals.values(), Counter())}.items():
        print(f"{corpus}: {describe(counts)}")


if __name__ == "__main__":
    main()
