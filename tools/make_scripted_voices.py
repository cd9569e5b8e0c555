"""Voice the phrases of the spliced scenes that turn on words, with the demo's three voices.

    pip install piper-tts
    python -m tools.make_scripted_voices

The script is tools/scripted_voices/script.json, whose keys are the fields of `Voice`.
"""

import json
from pathlib import Path

import numpy as np
import soundfile

from tools.make_demo_corpus import RATE, VOICES, load_voice, speak

FOLDER = Path(__file__).parent / "scripted_voices"
DRAWN_OUT_S = 1.2
"""Long enough to be a barge-in by timing."""


def spoken(voice, use, text):
    if use == "unfinished":
        return speak(voice, f"{text},")  # A comma keeps the pitch up.
    samples, length_scale = speak(voice, text), 1
    while use == "drawn_out" and len(samples) < DRAWN_OUT_S * RATE:
        samples = speak(voice, text, length_scale := length_scale + 0.25)
    return samples


def main():
    script = json.loads((FOLDER / "script.json").read_text())
    bounds = {}
    for name in VOICES:
        voice = load_voice(name)
        phrases = [spoken(voice, use, text) for use, texts in script.items() for text in texts]
        bounds[name] = np.cumsum([0, *map(len, phrases)]).tolist()
        with soundfile.SoundFile(
            FOLDER / f"{name}.ogg", "w", RATE, 1, "OPUS", compression_level=0.93
        ) as file:
            for phrase in phrases:
                file.write(phrase)
    (FOLDER / "bounds.json").write_text(json.dumps(bounds) + "\n")


if __name__ == "__main__":
    main()
