"""What the benchmarks share: audio to work on, clocks and one way to print a ratio."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
import psutil
import soundfile

from turnnat_ray.audio.resample import resample
from turnnat_ray.io import storage

DEMO_CALLS = sorted((storage.ASSETS / "demo").glob("*.ogg"))
CODECS = {".mp3": "libmp3lame", ".m4a": "aac", ".opus": "libopus"}
BIT_RATES = {8000: 32_000, 22_050: 64_000, 24_000: 64_000, 44_100: 128_000, 48_000: 128_000}
NO_USERS_VARIABLES = ("OMP_NUM_THREADS", "PYTHONDONTWRITEBYTECODE", "PYTHONPATH")


class Times(NamedTuple):
    wall_s: float
    cpu_s: float


def conversation(duration_s, rate, first_call=0):
    """Return [2, n] samples: the synthetic demo calls end to end, from a given one on."""
    calls = [soundfile.read(path, dtype="float32") for path in np.roll(DEMO_CALLS, -first_call)]
    samples = resample(np.concatenate([call for call, _ in calls]).T, calls[0][1], rate)
    return np.ascontiguousarray(samples[:, np.arange(duration_s * rate) % samples.shape[1]])


def set_apart(path, number):
    """Give a link a cache entry of its own, by a redaction that silences nothing."""
    nothing = {"start_sec": number, "end_sec": number}
    path.with_suffix(".json").write_text(json.dumps({"redacted_segments": [nothing]}))


def _write_audio(path, samples, rate):
    if path.suffix not in CODECS:
        soundfile.write(path, samples.T, rate)
        return
    with av.open(path, "w") as container:
        stream = container.add_stream(CODECS[path.suffix], rate=rate, layout="stereo")
        stream.bit_rate = BIT_RATES[rate]
        frame = av.AudioFrame.from_ndarray(samples, format="fltp", layout="stereo")
        frame.sample_rate, frame.pts = rate, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])


def write_corpus(folder, n_recordings, duration_s, rate=48_000, suffix=".flac", n_distinct=4):
    """Write recordings, 16-bit FLAC by default, and return their manifest."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"call{number}{suffix}" for number in range(n_recordings)]
    for number, path in enumerate(paths):
        if number < n_distinct:
            _write_audio(path, conversation(duration_s, rate, number), rate)
        else:
            path.hardlink_to(paths[number % n_distinct])
            set_apart(path, number)
    (folder / "manifest.csv").write_text("\n".join(["audio_path", *(path.name for path in paths)]))
    return folder / "manifest.csv"


def write_timing_corpus(folder, n_recordings):
    """Write copies of the demo's transcripts, of about a minute each, and return their manifest."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    names = [f"call{number}.json" for number in range(n_recordings)]
    for name, call in zip(names, cycle(DEMO_CALLS), strict=False):
        shutil.copy(call.with_suffix(".json"), folder / name)
    (folder / "manifest.csv").write_text("\n".join(["timing_path", *names]))
    return folder / "manifest.csv"


def python(*arguments, cwd=None, **variables):
    """Run Python as a user would, and return its time on the clock and its CPU time."""
    environment = {k: v for k, v in os.environ.items() if k not in NO_USERS_VARIABLES} | variables
    before, started = os.times(), time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True, env=environment, cwd=cwd)
    return Times(time.perf_counter() - started, sum(os.times()[2:4]) - sum(before[2:4]))


def turnnat(*arguments, output="--output-dir", **setting):
    """Time a command that starts from an empty folder and a cold cache."""
    with tempfile.TemporaryDirectory() as folder:
        places = output, folder, "--cache-dir", f"{folder}/cache"
        return python("-m", "turnnat_ray", *arguments, *places, **setting)


def in_turn(n_rounds, *functions):
    """Return each one's median. Taking turns spreads a shared machine's slow spells over all."""
    return np.median([[function() for function in functions] for _ in range(n_rounds)], axis=0)


def family_cpu_s():
    """Return the CPU time of this process and all that it started, Ray's included."""
    total_s = time.process_time()
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            total_s += sum(child.cpu_times()[:2])
    return total_s


def timed(function, repeats=1, clock=time.perf_counter):
    """Return the least time of some calls, and the last result."""
    times_s = []
    for _ in range(repeats):
        started = clock()
        result = function()
        times_s.append(clock() - started)
    return min(times_s), result


def show(name, value, unit="×", at_least=None, at_most=None, detail=""):
    if at_least is not None:
        target, met = f"at least {at_least:.3g}", value >= at_least
    else:
        target, met = f"at most {at_most:.3g}", value <= at_most
    verdict = "met" if met else "MISSED"
    print(f"{name}: {value:.2f}{unit} ({target}{unit}: {verdict}) {detail}".rstrip(), flush=True)
