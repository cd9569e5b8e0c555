"""Add background sound, echo and offsets to clean calls, and see what becomes of their figures.

    python -m tools.judge_lines --manifest calls.csv --half 1 --seeds 100 102
    python -m tools.judge_lines --manifest calls.csv --only echo --keep results/lines

Settings were chosen on the even rows (`--half 0`) and seeds below 100, so report on the others.
"""

import argparse
import tempfile
import zlib
from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from tools import line_sounds as sounds
from turnnat_ray.audio.resample import resample
from turnnat_ray.audio.source import AudioSource, open_audio
from turnnat_ray.call import Call
from turnnat_ray.corpus.manifest import read_recordings
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.corpus.settings import InputSettings
from turnnat_ray.errors import InputError
from turnnat_ray.scoring.account import account_of
from turnnat_ray.timing.activity import FRAME_MS
from turnnat_ray.timing.events import find_events
from turnnat_ray.timing.floor.chances import FaultLimits
from turnnat_ray.vad.loading import find_speech
from turnnat_ray.vad.settings import VadSettings
from turnnat_ray.vad.speech import Speech

RATE = 8000
RIGHT_MS, NEAR_MS = 100, 300
MIN_WAIT_MS = 1000
OUTCOMES = ("right", "near", "withheld", "wrong")


def heard(source, cache_dir):
    """Return the own voices, and the published activity in their form."""
    own = find_speech(Recording("call", source), VadSettings(), cache_dir)
    return own, replace(Speech.of(own.published_activity), levels=own.profile.levels)


def replies(voices):
    return account_of(Call(voices), FaultLimits()).replies


def figures(voices):
    """Return per speaker the replies, the interruptions, and the gaps' p50 and p90."""
    events, found, rows = find_events(voices.activity), replies(voices), []
    for channel in (0, 1):
        latencies_ms = [one.latency_ms for one in found if one.channel == channel]
        gaps_ms = [latency_ms for latency_ms in latencies_ms if latency_ms >= 0] or [0]
        n_overlaps = np.sum(events.are("overlap") & (events.channel == channel))
        rows.append([len(latencies_ms), n_overlaps, *np.percentile(gaps_ms, [50, 90])])
    return np.array(rows).T


def outcome(voices, true):
    """Say how a disturbed call's figures stand to the clean call's."""
    if voices.doubts:
        return "withheld"
    expected = figures(true)
    more_replies, more_overlaps, *errors_ms = figures(voices) - expected
    error_ms = np.abs(errors_ms).max()
    if error_ms > NEAR_MS or more_overlaps.max() > 0:
        return "wrong"
    is_right = error_ms <= RIGHT_MS and (np.abs(more_replies) <= expected[0] / 10).all()
    return "right" if is_right else "near"


class CleanCall(NamedTuple):
    """A clean call."""

    name: str
    samples: np.ndarray
    own: Speech
    published: Speech

    def speech_rms(self, channel):
        activity = self.own.activity[channel]
        return np.sqrt(np.square(self.own.levels[channel, : len(activity)][activity]).mean())

    def waits(self, channel):
        """Return the [start, end) samples of the long gaps before a speaker's replies."""
        return [
            ((one.prompt_end_ms + 200) * RATE // 1000, (one.start_ms - 100) * RATE // 1000)
            for one in replies(self.own)
            if one.channel == channel and one.latency_ms >= MIN_WAIT_MS
        ]


def with_background(kind, is_in_waits, under_db, call, others, rng):
    samples, channel = call.samples.copy(), rng.integers(2)
    make = {
        "music": sounds.music,
        "office": sounds.office,
        "talk": partial(sounds.talk, others=others),
        "babble": partial(sounds.talk, others=others, n_talks=6),
    }[kind]
    sound = make(samples.shape[1], RATE, rng)
    sound *= call.speech_rms(channel) / sounds.sounding_rms(sound, RATE) * 10 ** (-under_db / 20)
    for start, end in call.waits(channel) if is_in_waits else [(0, None)]:
        samples[channel, start:end] += sound[start:end]
    return samples


def with_blips(under_db, call, others, rng):
    """Put 0.2 s of a voice early in each wait."""
    samples, channel, n_blip = call.samples.copy(), rng.integers(2), RATE // 5
    for start, _ in call.waits(channel):
        tried = sounds.talk(20 * n_blip, RATE, rng, others).reshape(-1, n_blip)
        blip = tried[tried.std(axis=1).argmax()]
        gain = call.speech_rms(channel) / (blip.std() or 1) * 10 ** (-under_db / 20)
        samples[channel, start : start + n_blip] += gain * blip
    return samples


def with_echo(is_in_room, n_delays, under_db, call, _, rng):
    """Echo one channel or both. The level is set against that of the speaker it falls on."""
    samples = call.samples.copy()
    for channel in ([0], [1], [0, 1])[rng.integers(3)]:
        delays_s = np.clip(rng.uniform(0, 2) + rng.uniform(-0.3, 0.3, n_delays), 0, 2)
        echo = sounds.late(call.samples[1 - channel], RATE, delays_s)
        gain = call.speech_rms(channel) / call.speech_rms(1 - channel) * 10 ** (-under_db / 20)
        samples[channel] += gain * (sounds.in_room(echo, RATE, rng) if is_in_room else echo)
    return samples


def with_offset(under_db, call, _, rng):
    signs = ([1, 0], [0, -1], [1, 1])[rng.integers(3)]
    offsets = [sign * call.speech_rms(c) * 10 ** (-under_db / 20) for c, sign in enumerate(signs)]
    return call.samples + np.array(offsets)[:, None]


DISTURBANCES = {
    **{
        kind + " in waits" * is_in_waits: partial(with_background, kind, is_in_waits)
        for kind, is_in_waits in product(("music", "office", "babble", "talk"), (False, True))
    },
    "blips": with_blips,
    "echo": partial(with_echo, False, 1),
    "echo, room": partial(with_echo, True, 1),
    "echo, room, steps": partial(with_echo, True, 3),
    "offset": with_offset,
}
UNDER_DB = (6, 12, 20, 30, 40)


def read_calls(manifest, half, cache_dir):
    calls = []
    for recording in list(read_recordings(manifest, InputSettings()))[half::2]:
        with open_audio(recording.source) as audio:
            samples = resample(np.concatenate(list(audio.blocks()), 1), audio.sample_rate, RATE)
        calls.append(CleanCall(recording.id, samples, *heard(recording.source, cache_dir)))
    return calls


def disturbed(calls, name, under_db, seeds, folder):
    """Yield each call with the source of a disturbed copy, which is written only once."""
    for seed, (number, call) in product(seeds, enumerate(calls)):
        key = zlib.crc32(f"{name} {under_db} {call.name}".encode())
        if not (path := folder / f"{key}_{seed}.flac").exists():
            others = [one.samples.sum(axis=0) for one in calls[:number] + calls[number + 1 :]]
            samples = DISTURBANCES[name](under_db, call, others, np.random.default_rng([seed, key]))
            steps = np.clip(np.rint(32768 * samples), -32768, 32767).astype(np.int16)
            soundfile.write(path, steps.T, RATE)
        yield call, AudioSource((str(path),))


def count(tally, voices, true, spoken):
    """Add a call's outcome and, unless it is withheld, which backchannels of `spoken` are kept."""
    tally[outcome(voices, true)] += 1
    events = find_events(spoken.activity)
    brief = events[events.are("backchannel")]
    for channel, start, end in zip(
        brief.channel, brief.start_ms // FRAME_MS, brief.end_ms // FRAME_MS, strict=True
    ):
        tally["backchannels"] += not voices.doubts
        tally["kept"] += not voices.doubts and voices.activity[channel, start:end].any()


def shares(tally):
    n_calls = sum(tally[name] for name in OUTCOMES)
    kept = f"{tally['kept'] / tally['backchannels']:.0%}" if tally["backchannels"] else "-"
    return "".join(f"{tally[name] / n_calls:9.0%}" for name in OUTCOMES) + f"{kept:>9}"


def judge(pairs, cache_dir):
    """Return a tally for the own voices, and one for the published activity."""
    own_tally, published_tally = Counter(), Counter()
    for call, source in pairs:
        try:
            own, published = heard(source, cache_dir)
        except InputError:
            own_tally["withheld"] += 1
            published_tally["withheld"] += 1
        else:
            count(own_tally, own, call.own, call.own)
            count(published_tally, published, call.published, call.own)
    return own_tally, published_tally


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--manifest", required=True, help="of four or more clean calls")
    parser.add_argument("--half", type=int, choices=(0, 1), default=1, help="even or odd rows")
    parser.add_argument("--seeds", type=int, nargs=2, default=(100, 101), help="first and stop")
    parser.add_argument("--only", default="", help="the disturbances with this in their name")
    parser.add_argument("--keep", help="a folder to keep the calls and their cache in")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(options.keep or scratch).absolute()).mkdir(parents=True, exist_ok=True)
        cache_dir, totals = str(folder / "cache"), (Counter(), Counter())
        calls = read_calls(options.manifest, options.half, cache_dir)
        heads = "".join(f"{name:>9}" for name in (*OUTCOMES, "kept"))
        print(f"{'':24}{'own voices':>45} |{'published':>45}\n{'dB under':>24}{heads} |{heads}")
        for name, under_db in product(DISTURBANCES, UNDER_DB):
            if options.only in name:
                pairs = disturbed(calls, name, under_db, range(*options.seeds), folder)
                tallies = judge(pairs, cache_dir)
                print(f"{name:20}{under_db:4}{' |'.join(map(shares, tallies))}", flush=True)
                totals = tuple(a + b for a, b in zip(totals, tallies, strict=True))
        print(f"{'all':24}{' |'.join(map(shares, totals))}")


if __name__ == "__main__":
    main()
