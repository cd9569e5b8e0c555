"""Measure Whisper's words against reference transcripts: spelling, and sides of silences.

    python tools/judge_words.py calls.csv [--whisper-model small]

Recordings without a transcript are skipped. Rows count from 0; settings were chosen on even ones.
"""

import argparse
import re
from collections import Counter, defaultdict
from difflib import SequenceMatcher
from itertools import pairwise

import numpy as np
from transformers.models.whisper.english_normalizer import EnglishTextNormalizer

from turnnat_ray.corpus.manifest import read_recordings
from turnnat_ray.corpus.settings import InputSettings
from turnnat_ray.corpus.transcripts import read_transcript
from turnnat_ray.engine.settings import cache_location
from turnnat_ray.models.whisper.settings import DEFAULT_MODEL, WhisperSettings
from turnnat_ray.models.whisper.weights import describe_whisper
from turnnat_ray.timing.activity import FRAME_MS, runs
from turnnat_ray.timing.words import words
from turnnat_ray.vad.loading import find_speech
from turnnat_ray.vad.settings import VadSettings

WHISPERS_RULES = EnglishTextNormalizer({"ok": "okay", "alright": "all right", "centre": "center"})
MIN_WORDS_PER_UTTERANCE = 2


def normalised(text):
    """Apply the Whisper paper's rules, which drop fillers and tags and write numbers in digits.

    Each digit is then a word, so that "five five one" and "55-1" agree.
    """
    text = WHISPERS_RULES(re.sub(r"(?<=\d)[-,:] ?(?=\d)", " ", text))
    return re.findall(r"\d|[^\W\d]+", re.sub(r"\bone\b", "1", text))


def edit_distance(reference, heard):
    heard, places = np.array(heard, str), np.arange(len(heard) + 1)
    row = places
    for word in reference:
        best = np.r_[row[0] + 1, np.minimum(row[1:] + 1, row[:-1] + (heard != word))]
        row = np.minimum.accumulate(best - places) + places
    return int(row[-1])


def timed_words(annotation, channel):
    own = np.flatnonzero(annotation.channels == channel)
    return [(word, *annotation.spans_ms[n]) for n in own for word in words(annotation.texts[n])]


def count_sides(reference, heard, runs_ms):
    """Count the silences between utterances, and those that a recognised word has crossed.

    One counts if the activity has it too, and if the word on each side of it was recognised.
    """
    matcher = SequenceMatcher(None, [w[0] for w in reference], [w[0] for w in heard], False)
    found = {
        a + n: heard[b + n] for a, b, size in matcher.get_matching_blocks() for n in range(size)
    }
    counts = Counter()
    for n, (before, after) in enumerate(pairwise(reference)):
        if before[2] > after[1] or n not in found or n + 1 not in found:
            continue
        starts, ends = runs_ms[:-1, 1], runs_ms[1:, 0]
        if len(between := np.flatnonzero((starts <= after[1]) & (ends >= before[2]))):
            counts["silences"] += 1
            counts["crossed"] += bool(
                found[n][1] >= ends[between[-1]] or found[n + 1][2] <= starts[between[0]]
            )
    return counts


def count(reference, heard, activity):
    counts = Counter(calls=1)
    has_utterances = np.mean([len(t.split()) for t in reference.texts]) >= MIN_WORDS_PER_UTTERANCE
    for channel in (0, 1):
        said, got = (normalised(one.text_in(channel, -1, 1 << 40)) for one in (reference, heard))
        counts.update(words=len(said), errors=edit_distance(said, got))
        # Single words' times are too loose to say on which side of a silence they are.
        if has_utterances:
            timed = (timed_words(one, channel) for one in (reference, heard))
            counts.update(count_sides(*timed, FRAME_MS * runs(activity[channel])))
    return counts


def line(name, counts):
    return (
        f"{name:<22}{counts['calls']:>3} calls {counts['words']:>6,} words  "
        f"WER {counts['errors'] / counts['words']:6.1%}  "
        f"silences crossed {counts['crossed']} of {counts['silences']}"
    )


def main():
    from turnnat_ray.models.whisper.transcriber import Transcriber

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest")
    parser.add_argument("--whisper-model", default=DEFAULT_MODEL)
    parser.add_argument("--cache-dir", default=cache_location(None))
    arguments = parser.parse_args()
    model = describe_whisper(WhisperSettings(whisper_model=arguments.whisper_model))
    transcriber, totals = Transcriber(model, arguments.cache_dir), defaultdict(Counter)
    languages = Counter()
    for row, recording in enumerate(read_recordings(arguments.manifest, InputSettings())):
        speech = find_speech(recording, VadSettings(), arguments.cache_dir)
        if reference := read_transcript(recording, speech.activity):
            heard = transcriber.transcribe(recording, speech)
            counts = count(reference, heard.words, speech.activity)
            languages[heard.language] += 1
            for name in (
                "all",
                ("even rows", "odd rows")[row % 2],
                recording.columns.get("corpus"),
            ):
                totals[name].update(counts)
    print(*(line(name, counts) for name, counts in totals.items() if name), sep="\n")
    print("Languages:", dict(languages))


if __name__ == "__main__":
    main()
