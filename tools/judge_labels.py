"""Print how the end-of-turn labels compare with the rig's truth, for docs/validation.md.

python -m tools.judge_labels RIG_FOLDER
"""

import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from tools.rig.calls import read_truths
from turnnat_ray.audio.source import AudioSource
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.engine.settings import cache_location
from turnnat_ray.eot.labels import derive_points
from turnnat_ray.eot.points import EOT, HOLD, UNCLEAR, Point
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


def labelled(folder: Path) -> Iterator[tuple[str, dict, Point]]:
    for name, truth in read_truths(folder).items():
        recording = Recording(name, AudioSource((str(folder / f"{name}.flac"),)))
        speech = load_speech(recording, VadSettings(), cache_location(None))
        if not speech.doubts:
            yield from ((name, truth, point) for point in derive_points(speech, user=0))


def main(folder: str) -> None:
    counts = Counter((true_label(t, point), point.label) for _, t, point in labelled(Path(folder)))
    for true in (EOT, HOLD, NO_TURN):
        print(f"truly {true}:", {label: counts[true, label] for label in (EOT, HOLD, UNCLEAR)})
    n_labelled = sum(n for (_, label), n in counts.items() if label != UNCLEAR)
    print(f"{(counts[EOT, EOT] + counts[HOLD, HOLD]) / n_labelled:.1%} of {n_labelled} are right")


if __name__ == "__main__":
    main(*sys.argv[1:])
