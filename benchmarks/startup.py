"""How long a person waits for the commands that should feel quick, start-up included."""

import tempfile
from pathlib import Path

from benchmarks.harness import in_turn, python, show, turnnat, write_corpus

PLAIN_VAD = """
import sys, silero_vad, soundfile
from benchmarks.silero import stock_loop
from turnnat_ray.audio.resample import resample
model = silero_vad.load_silero_vad()
for path in sys.argv[1:]:
    samples, rate = soundfile.read(path, dtype="float32")
    stock_loop(model, resample(samples.T, rate, 16_000))
"""


def import_torch():
    return python("-c", "import torch").wall_s


def over(name, baseline, function, at_most, n_rounds):
    ours_s, baseline_s = in_turn(n_rounds, lambda: function().wall_s, baseline)
    show(
        name,
        ours_s / baseline_s,
        at_most=at_most,
        detail=f"{ours_s:.2f} s against {baseline_s:.2f} s",
    )


def main(folder):
    call = write_corpus(folder / "one", 1, 50, 8000).with_name("call0.flac")
    turnnat("score", call)  # Compiles the bytecode, as installing does.
    (help_s,) = in_turn(5, lambda: python("-m", "turnnat_ray", "--help").wall_s)
    show("turnnat --help", help_s, " s", at_most=0.5)
    over(
        "One 50 s call over `import torch`", import_torch, lambda: turnnat("score", call), 0.35, 11
    )

    calls = "score", "--manifest", write_corpus(folder / "twenty", 20, 93, 8000)
    over("20 calls, 31 minutes, over `import torch`", import_torch, lambda: turnnat(*calls), 2.5, 5)

    manifest = write_corpus(folder / "twelve", 12, 64)

    def pairs():
        return turnnat("perturb", "--natural-csv", manifest, output="--out-root")

    def plain_vad():
        return python("-c", PLAIN_VAD, *manifest.parent.glob("*.flac")).wall_s

    # The published tool took 20 such imports for this work. The plain loop does only part of it.
    over("50 pairs from 12 calls at 48 kHz over `import torch`", import_torch, pairs, 2, 5)
    over("The same over the stock Silero loop alone", plain_vad, pairs, 0.1, 1)
    show("turnnat demo", turnnat("demo").wall_s, " s", at_most=20)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
