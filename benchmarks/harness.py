"""What the benchmarks share: audio to work on, clocks and one way to print a ratio."""

import json
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import soundfile

from turnnat_ray.audio.resample import resample
from turnnat_ray.io import storage

DEMO_CALLS = sorted((storage.ASSETS / "demo").glob("*.ogg"))


def conversation(duration_s, rate, first_call=0):
    """Return [2, n] samples: the synthetic demo calls end to end, from a given one on."""
    calls = [soundfile.read(path, dtype="float32") for path in np.roll(DEMO_CALLS, -first_call)]
    samples = resample(np.concatenate([call for call, _ in calls]).T, calls[0][1], rate)
    return np.ascontiguousarray(samples[:, np.arange(duration_s * rate) % samples.shape[1]])


def set_apart(path, number):
    """Give a link a cache entry of its own, by a redaction that silences nothing."""
    nothing = {"start_sec": number, "end_sec": number}
    path.with_suffix(".json").write_text(json.dumps({"redacted_segments": [nothing]}))


def write_corpus(folder, n_recordings, duration_s, rate=48_000):
    """Write 16-bit FLAC recordings and return their manifest."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(n_recordings):
        path = folder / f"call{number}.flac"
        if number < len(DEMO_CALLS):
            soundfile.write(path, conversation(duration_s, rate, number).T, rate)
        else:
            path.hardlink_to(folder / f"call{number % len(DEMO_CALLS)}.flac")
            set_apart(path, number)
    rows = "".join(f"call{number}.flac\n" for number in range(n_recordings))
    (folder / "manifest.csv").write_text(f"audio_path\n{rows}")
    return folder / "manifest.csv"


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
