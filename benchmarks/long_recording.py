"""Peak memory of each command on one long 48 kHz recording: `[HOURS]`, by default 4.

It needs 0.7 GB of scratch space an hour.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.harness import conversation, show
from benchmarks.processes import measure
from turnnat_ray.io.tables import read_parquet

RATE = 48_000
# A whole number of the models' frames and of Silero's windows, so that every repeat is alike.
REPEAT_S = 240
LIMIT_MB = 1500


def write_recording(path, n_repeats):
    pcm = np.round(32767 * conversation(REPEAT_S, RATE).T.clip(-1, 1)).astype(np.int16)
    with soundfile.SoundFile(path, "w", RATE, 2, "PCM_16", format="RF64") as file:
        for _ in range(n_repeats):
            file.write(pcm)


def compare_first_and_last(folder, n_repeats):
    units = read_parquet(f"{folder}/units.parquet")
    repeats, nll = units["end_time"].to_numpy() // REPEAT_S, units["unit_nll"].to_numpy()
    # The very first and last repeats have no context before them, or no future after.
    early, late = (nll[repeats == repeat].mean() for repeat in (1, n_repeats - 2))
    detail = f"{early:.3f} and {late:.3f}"
    show("The same audio's NLL, early and late", abs(late - early), "", at_most=0.02, detail=detail)


def main(hours):
    n_repeats = round(hours * 3600 / REPEAT_S)
    with tempfile.TemporaryDirectory() as scratch:
        corpus = Path(scratch, "corpus")
        corpus.mkdir()
        write_recording(corpus / "long.wav", n_repeats)
        for command in ("score", "perturb", "eot evaluate"):
            output = f"{scratch}/{command}"
            # Each command gets an empty cache, as decoding is where memory could grow.
            folders = ("--manifest", corpus, "--output-dir", output, "--cache-dir", f"{output}/vad")
            usage = measure("-m", "turnnat_ray", *command.split(), *folders)
            name = f"{command} on {hours:g} h, largest worker"
            show(name, usage.worker_mb, " MB", at_most=LIMIT_MB, detail=str(usage))
        compare_first_and_last(f"{scratch}/score", n_repeats)


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 4)
