"""How long a person waits for the commands that should feel quick."""

import subprocess
import sys
import tempfile

from benchmarks.harness import show, timed, write_corpus


def turnnat(*arguments):
    command = [sys.executable, "-m", "turnnat_ray", *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True)


def in_a_new_folder(*arguments):
    with tempfile.TemporaryDirectory() as folder:
        turnnat(*arguments, "--output-dir", folder, "--cache-dir", f"{folder}/cache")


if __name__ == "__main__":
    show("turnnat --help", timed(lambda: turnnat("--help"), 5)[0], " s", at_most=0.5)
    with tempfile.TemporaryDirectory() as scratch:
        call = write_corpus(scratch, 1, 60).with_name("call0.flac")
        score_s, _ = timed(lambda: in_a_new_folder("score", "--audio", call), 3)
    show("Scoring a one-minute call, cold cache", score_s, " s", at_most=4)
    show("turnnat demo", timed(lambda: in_a_new_folder("demo"))[0], " s", at_most=60)
