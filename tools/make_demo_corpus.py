"""Voice the demo's scripted conversations with Piper and write them into the package.

    pip install piper-tts
    python tools/make_demo_corpus.py

The scripts are in tools/demo_scripts/. A line is `A: text` or `B: text`. Within it, `|` is a
pause, and `[words]` is a backchannel that the listener makes toward the end of that phrase.
All three voices were trained on public-domain speech.
"""

import csv
import json
import re
import zlib
from pathlib import Path

import numpy as np
import soundfile
from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig
from scipy.signal import lfilter, resample_poly

SCRIPTS = Path(__file__).parent / "demo_scripts"
OUTPUT = Path(__file__).parents[1] / "turnnat_ray" / "assets" / "demo"
RATE = 16_000
VOICES = ("en_US-ljspeech-medium", "en_US-john-medium", "en_GB-cori-high")
SPEECH_RMS = 0.07
NOISE_RMS = 0.0008


def load_voice(name):
    locale, speaker, quality = name.split("-")
    path = f"en/{locale}/{speaker}/{quality}/{name}.onnx"
    return PiperVoice.load(
        *(hf_hub_download("rhasspy/piper-voices", p) for p in (path, f"{path}.json"))
    )


def speak(voice, text, length_scale=0.92):
    """Return the phrase at a set level, without Piper's silence around it."""
    chunks = list(voice.synthesize(text, SynthesisConfig(length_scale=length_scale)))
    samples = np.concatenate([chunk.audio_float_array for chunk in chunks])
    samples = resample_poly(samples, RATE, chunks[0].sample_rate)
    loud = np.flatnonzero(np.abs(samples) > 0.02 * np.abs(samples).max())
    samples = samples[max(0, loud[0] - 160) : loud[-1] + 320]
    fade = np.linspace(0, 1, 160)
    samples[:160] *= fade
    samples[-160:] *= fade[::-1]
    return samples * SPEECH_RMS / np.sqrt(np.mean(samples**2))


def arrange(script, voices, rng):
    """Yield (channel, start_s, samples, text), with the gaps and pauses of telephone talk."""
    time_s = 1.0
    for line in script.strip().splitlines():
        channel = "AB".index(line[0])
        for phrase in line[2:].split("|"):
            text = re.sub(r"\[.*\]", "", phrase).strip()
            samples = speak(voices[channel], text)
            yield channel, time_s, samples, text
            length_s = len(samples) / RATE
            if reaction := re.search(r"\[(.*)\]", phrase):
                sound = 0.7 * speak(voices[1 - channel], reaction[1])
                start_s = time_s + max(0.6 * length_s, length_s - rng.uniform(0.5, 0.9))
                yield 1 - channel, start_s, sound, reaction[1]
            end_s = time_s + length_s
            time_s = end_s + rng.uniform(0.4, 0.8)
        time_s = end_s + np.clip(rng.normal(0.42, 0.25), -0.1, 0.9)


def room_noise(n_samples, rng):
    noise = lfilter([1], [1, -0.9], rng.standard_normal((2, n_samples)))
    return NOISE_RMS * noise / noise.std()


def main():
    voices = [load_voice(name) for name in VOICES]
    OUTPUT.mkdir(parents=True, exist_ok=True)
    rows = []
    for number, path in enumerate(sorted(SCRIPTS.glob("*.txt"))):
        name = f"synthetic_{path.stem}"
        rng = np.random.default_rng(zlib.crc32(name.encode()))
        cast = [voices[(number + channel) % len(voices)] for channel in (0, 1)]
        phrases = list(arrange(path.read_text(), cast, rng))
        audio = room_noise(max(int(s * RATE) + len(x) for _, s, x, _ in phrases) + RATE, rng)
        segments = []
        for channel, start_s, samples, text in phrases:
            start = int(start_s * RATE)
            audio[channel, start : start + len(samples)] += samples
            times = {"start": round(start_s, 3), "end": round(start_s + len(samples) / RATE, 3)}
            segments.append({"channel": channel, **times, "text": text})
        with soundfile.SoundFile(
            OUTPUT / f"{name}.ogg", "w", RATE, 2, compression_level=0.4
        ) as file:
            # libsndfile's Vorbis encoder overflows its stack on one large write.
            for block in np.array_split(audio.T, 100):
                file.write(block)
        document = {"synthetic": True, "segments": segments}
        (OUTPUT / f"{name}.json").write_text(json.dumps(document, indent=1) + "\n")
        rows.append([name, f"{name}.ogg", round(audio.shape[1] / RATE, 2), "synthetic", "en"])
    with open(OUTPUT / "synthetic.csv", "w", newline="") as file:
        header = ["id", "audio_path", "duration_sec", "corpus", "language"]
        csv.writer(file, lineterminator="\n").writerows([header, *rows])


if __name__ == "__main__":
    main()
