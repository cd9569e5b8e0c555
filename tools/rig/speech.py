"""The recorded speech of callers, and the synthetic voices of agents."""

import csv
import json
import re
import zlib
from collections import defaultdict
from dataclasses import dataclass
from itertools import groupby, pairwise
from pathlib import Path

import numpy as np
import soundfile
from scipy.signal import resample_poly

RATE = 16_000
FRAME = 320
FRAME_S = FRAME / RATE
SPEECH_RMS = 0.07
LONGEST_GAP_FRAMES = 12
SENTENCES: dict[str, list[str]] = json.loads(Path(__file__).with_name("sentences.json").read_text())
TAKES = (0.9, 0.96)
"""Piper's length scale for each take of a sentence."""

MURMUR = re.compile(r"(okay|alright|all right|right|yeah|sure|mhm|mm hmm|uh huh|oh)")
GOODBYE = re.compile(r"\b(bye|goodbye|you too)\b")
CLOSING = re.compile(r"^(uh |um )?no .* |that was|that's all")
NO_TURN = re.compile(r"\b(uh|um|my|is|and|thank you|thanks|wonderful)$|thank you|\[")


@dataclass(frozen=True)
class Clip:
    """Sound without silence around it, in whole frames."""

    samples: np.ndarray
    text: str
    speaker: str = ""

    @property
    def length_s(self) -> float:
        return len(self.samples) / RATE


Speech = dict[str, list[tuple[Clip, ...]]]
"""What callers can say, by its use. An entry of two clips is a turn with a pause in it."""


def loud_frames(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the frames, and which of them are within 30 dB of the loudest."""
    frames = np.pad(samples, (0, -len(samples) % FRAME)).reshape(-1, FRAME)
    power = np.mean(frames**2, axis=1)
    return frames, power > power.max() / 1000


def trimmed(samples: np.ndarray, text: str, speaker: str = "") -> Clip:
    """Trim and level a clip. Its own gaps are shortened, so that the script knows every pause."""
    frames, is_loud = loud_frames(samples)
    loud = np.flatnonzero(is_loud)
    # A click or a lip smack well before the voice is not its start.
    gaps = np.flatnonzero(np.diff(loud[:4]) > 4)
    loud = loud[gaps[-1] + 1 :] if len(gaps) and len(loud) > 8 else loud
    kept = [loud[0]]
    for before, after in pairwise(loud):
        kept += [*range(before + 1, min(after, before + 1 + LONGEST_GAP_FRAMES)), after]
    sound = frames[kept].ravel() * SPEECH_RMS / np.sqrt(np.mean(frames[loud] ** 2))
    sound[:80] *= np.linspace(0, 1, 80)
    sound[-80:] *= np.linspace(1, 0, 80)
    return Clip(sound.astype(np.float32), text, speaker)


def read_channels(path: Path) -> np.ndarray:
    samples, rate = soundfile.read(path, always_2d=True)
    return resample_poly(samples, RATE, rate).T


def use_of(text: str, clip: Clip) -> str | None:
    if MURMUR.fullmatch(text):
        return "murmur"
    if text in ("hi", "hello"):
        return "prompt"
    if GOODBYE.search(text):
        return "goodbye"
    if CLOSING.search(text):
        return "closing"
    if NO_TURN.search(text):
        return None
    if " " not in text:
        return "answer"
    return "turn" if 0.7 <= clip.length_s <= 5 else None


def read_call(path: Path, speech: Speech) -> None:
    """Add the caller (channel 0) of one transcribed call, and both sides' murmurs and hellos."""
    document = json.loads(path.with_suffix(".json").read_text())
    channels = read_channels(path)

    def cut(span: dict, margin_s: float = 0.08) -> Clip:
        start, end = max(0, span["start"] - margin_s), span["end"] + margin_s
        text = " ".join(re.findall(r"[\w'\[\]]+", span["text"].lower()))
        return trimmed(
            channels[span["channel"], int(start * RATE) : int(end * RATE)], text, path.stem
        )

    segments = sorted(document["segments"], key=lambda segment: segment["start"])
    for segment, following in zip(segments, [*segments[1:], None], strict=True):
        clip = cut(segment)
        use = use_of(clip.text, clip)
        if use in ("murmur", "prompt"):
            # A word with a gap in it has caught some other sound.
            speech[use] += [(clip,)] * bool(loud_frames(clip.samples)[1].mean() > 0.8)
        elif segment["channel"] != 0:
            continue
        elif following and following["channel"] == 0 and following["start"] < segment["end"] + 2:
            rest = cut(following)
            ends_turn = use_of(rest.text, rest) in ("turn", "answer")
            if ends_turn and use not in ("closing", "goodbye") and clip.length_s > 0.6:
                speech["paused"].append((clip, rest))
        elif use:
            speech[use] += [(clip,)] * (4 if clip.text in ("yes", "no") else 1)
        if use != "turn" or segment["channel"] != 0:
            continue
        # A turn can also be parted between two words, where the voice dips by 20 dB.
        words = [
            word
            for word in document.get("asr_words", [])
            if word["channel"] == 0 and segment["start"] - 0.05 <= word["start"] < segment["end"]
        ]
        frames, _ = loud_frames(channels[0])
        power = np.mean(frames**2, axis=1)
        peak = power[int(segment["start"] / FRAME_S) : int(segment["end"] / FRAME_S)].max()
        for index in range(2, len(words) - 1):
            first = max(0, int(words[index]["start"] / FRAME_S) - 3)
            dip = first + int(power[first : first + 6].argmin())
            at_s = (dip + 0.5) * FRAME_S
            if power[dip] < peak / 100 and segment["start"] + 0.7 < at_s < segment["end"] - 0.7:
                head, tail = (
                    " ".join(w["text"] for w in ws) for ws in (words[:index], words[index:])
                )
                halves = {"end": at_s, "text": head}, {"start": at_s, "text": tail}
                speech["paused"].append(tuple(cut(segment | half, 0) for half in halves))
    hellos = [word for word in document.get("asr_words", []) if word["text"] == "hello"]
    speech["prompt"] += [(cut(word, 0),) for word in hellos if word["end"] - word["start"] > 0.35]


def read_speech(folder: Path, murmurs: Path | None = None) -> Speech:
    """Read a folder of calls, each beside a JSON file of `segments`, and a table of murmurs.

    The table has `audio_path`, `corpus`, `onset_s`, `should_yield` and `caller_says`. The first
    sound of each of its AMI backchannels is used.
    """
    speech: Speech = defaultdict(list)
    for path in sorted(folder.iterdir()):
        if path.suffix in (".flac", ".ogg", ".wav"):
            read_call(path, speech)
    for row in csv.DictReader(murmurs.read_text().splitlines()) if murmurs else ():
        if row["corpus"] == "ami" and row["should_yield"] == "False":
            start = int(float(row["onset_s"]) * RATE)
            samples = read_channels(murmurs.parent / row["audio_path"])[0, start : start + RATE]
            # The first gap of 0.1 s ends the murmur.
            marks = "".join("x" if loud else " " for loud in loud_frames(samples)[1])
            end = re.match(r" *x+( {1,4}x+)*", marks).end()
            if 10 <= end < 45:
                text = row["caller_says"].split()[0].lower()
                speech["murmur"].append((trimmed(samples[: end * FRAME], text),))
    if not speech["turn"]:
        raise ValueError(f"{folder} holds no transcribed turn of a caller on channel 0.")
    return dict(speech)


def voice_path(folder: Path, voice: str, text: str, take: int) -> Path:
    return folder / f"{voice}-{zlib.crc32(text.encode()):08x}-{take}.flac"


def make_voices(folder: Path) -> None:
    """Synthesise two takes of each of the agent's sentences, in each of the demo's voices."""
    from tools.make_demo_corpus import VOICES, load_voice, speak

    folder.mkdir(parents=True, exist_ok=True)
    for name in VOICES:
        voice = load_voice(name)
        for text in (text for texts in SENTENCES.values() for text in texts):
            for take, length_scale in enumerate(TAKES):
                if not (path := voice_path(folder, name, text, take)).exists():
                    soundfile.write(path, speak(voice, text, length_scale), RATE)


def read_voices(folder: Path) -> list[dict[str, list[Clip]]]:
    """Return the takes of each sentence, for each voice in the folder."""
    names = [
        name for name, _ in groupby(p.name.rsplit("-", 2)[0] for p in sorted(folder.glob("*.flac")))
    ]
    if not names:
        raise ValueError(f"{folder} holds no voices. Make them with `voices {folder}`.")
    return [
        {
            text: [
                trimmed(read_channels(voice_path(folder, name, text, take))[0], text)
                for take in range(len(TAKES))
            ]
            for texts in SENTENCES.values()
            for text in texts
        }
        for name in names
    ]
