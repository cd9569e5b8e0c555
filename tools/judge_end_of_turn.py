"""Set end-of-turn labels, and any policy that the agent ran, against the rig's truth.

python -m tools.judge_end_of_turn RIG_FOLDER
"""

import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tools.rig.calls import read_truths
from turnnat_ray.audio.source import AudioSource
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.engine.settings import cache_location
from turnnat_ray.eot.labels import derive_points
from turnnat_ray.eot.points import EOT, HOLD, UNCLEAR, Point
from turnnat_ray.stats import Z_95, wilson
from turnnat_ray.vad.loading import load_speech
from turnnat_ray.vad.settings import VadSettings

NO_TURN = "no turn"
SOFT_END_S = 0.3
"""A silence that starts this near the end of the caller's clip is the one after it."""


def true_label(truth: dict, point: Point) -> str:
    """Say what the caller's script had them do. A murmur, a noise or an echo is no turn."""
    start_s, sounds = point.silence_start_us / 1e6, truth["caller"]
    index = sum(sound["start_s"] < start_s for sound in sounds) - 1
    said = sounds[index]
    if index < 0 or said["act"] in ("murmur", "noise") or start_s > said["end_s"] + SOFT_END_S:
        return NO_TURN
    if point.silence_end_us / 1e6 < said["end_s"]:
        return HOLD
    later = [sound["act"] for sound in sounds[index + 1 : index + 2]]
    return HOLD if said["act"] == "given_up" or later in (["continuation"], ["given_up"]) else EOT


def labelled(folder: Path) -> Iterator[tuple[dict, Point]]:
    for name, truth in read_truths(folder).items():
        recording = Recording(name, AudioSource((str(folder / f"{name}.flac"),)))
        speech = load_speech(recording, VadSettings(), cache_location(None))
        if not speech.doubts:
            yield from ((truth, point) for point in derive_points(speech, user=0))


def print_outcome(points: list[tuple[str, dict, Point]]) -> None:
    """Print the cut-offs and the wait that came, by the times at which the framework decided."""
    are_cut, waits_ms = [], []
    for label, truth, point in points:
        start_s, end_s = point.silence_start_us / 1e6, point.silence_end_us / 1e6
        marks = truth["marks"]
        decided = [at for name, at in marks if name == "decision" and start_s < at <= end_s]
        if label == HOLD:
            are_cut.append(bool(decided))
        elif decided:
            waits_ms.append(1000 * (decided[0] - start_s))
    low, high = wilson(share := np.mean(are_cut), len(are_cut))
    print(f"cut-offs: {share:.1%} [{low:.1%}, {high:.1%}] of {len(are_cut)} holds")
    error_ms = Z_95 * np.std(waits_ms) / len(waits_ms) ** 0.5
    print(f"mean wait: {np.mean(waits_ms):.0f} ± {error_ms:.0f} ms after {len(waits_ms)} ends")


def main(folder: str) -> None:
    points = [(true_label(truth, one), truth, one) for truth, one in labelled(Path(folder))]
    counts = Counter((label, point.label) for label, _, point in points)
    for true in (EOT, HOLD, NO_TURN):
        print(f"truly {true}:", {label: counts[true, label] for label in (EOT, HOLD, UNCLEAR)})
    n_labelled = sum(n for (_, label), n in counts.items() if label != UNCLEAR)
    print(f"{(counts[EOT, EOT] + counts[HOLD, HOLD]) / n_labelled:.1%} of {n_labelled} are right")
    # A true hold counts even where being cut off has made its label wrong or unclear.
    print_outcome([one for one in points if one[0] == HOLD or one[0] == one[2].label == EOT])


if __name__ == "__main__":
    main(*sys.argv[1:])
