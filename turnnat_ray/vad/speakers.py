"""Speaker labels for mono audio that has none: finding them once, and keeping them in the cache."""

import json
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import count

import numpy as np

from turnnat_ray.arrays import Bools, Floats
from turnnat_ray.artefacts import Artefact
from turnnat_ray.audio.source import AudioSource
from turnnat_ray.timing.activity import (
    FRAME_MS,
    counts,
    join_close,
    lengths,
    runs,
    speaks_alone,
    widened,
)
from turnnat_ray.timing.floor.overlaps import RECORDED_FROM_MS
from turnnat_ray.timing.segments import Segments
from turnnat_ray.vad.profile import (
    BLOCK_SAMPLES,
    FRAME_SAMPLES,
    AudioProfile,
    cleaned,
    decoded_again,
    raw_activity,
)
from turnnat_ray.vad.settings import VadSettings
from turnnat_ray.vad.silero import weights_sha256
from turnnat_ray.voices.changes import MIN_VOICE_FRAMES, UtterancePrints, n_in_notice
from turnnat_ray.voices.diarisation import MIN_SPEAKER_FRAMES, Voices, find_voices
from turnnat_ray.voices.encoder import edition
from turnnat_ray.voices.prints import likeness, print_of, prints_in, vectors
from turnnat_ray.voices.segmentation import MODEL_SHA256, segment
from turnnat_ray.voices.settings import MonoSettings

KEPT_PAUSE_FRAMES = 15
"""The models hear this much around speech. Longer silences would cost time, and hide a partner."""
MIN_FIRST_TURN_FRAMES, MIN_FIRST_TURN_LIKENESS = 15, 0.5
"""A first turn lasts this long, and is this like the rest of its speaker's speech."""
OPENING_BREAK_FRAMES = 10
RECORDED_FROM_FRAMES, RECORDED_LENIENCY = RECORDED_FROM_MS // FRAME_MS, 0.14
"""Speech that begins this soon was likely recorded, so less of a difference makes it a notice."""
HEARD_APART_SHARES, MAX_LIKENESSES = (0.15, 0.5, 0.8), (0.56, 0.7, 0.9)
"""Two speakers' prints may be the more alike, the more often pyannote hears them as two."""
REMEDY = "give a transcript or RTTM with speaker labels, or record each speaker on a channel"
ONE_VOICE = f"it is mono and has one voice, or two that cannot be told apart; {REMEDY}"


def _listen(
    source: AudioSource, profile: AudioProfile, heard: Bools, kept: Bools, settings: MonoSettings
) -> Voices | None:
    """Decode the audio in blocks, and tell the voices apart in its kept frames."""
    encoded, n_block = [], BLOCK_SAMPLES // FRAME_SAMPLES

    def kept_blocks() -> Iterator[Floats]:
        for start, (samples, _) in zip(count(0, n_block), decoded_again(source, profile)):
            own = kept[start : start + n_block]
            encoded.append(vectors(samples, heard[start : start + n_block], FRAME_SAMPLES)[own])
            yield samples[: len(own) * FRAME_SAMPLES].reshape(-1, FRAME_SAMPLES)[own].ravel()

    windows = segment(kept_blocks(), settings)
    return find_voices(windows, np.concatenate(encoded), heard[kept])


def _are_two(voices: Voices, activity: Bools) -> bool:
    limit = np.interp(voices.heard_apart_share, HEARD_APART_SHARES, MAX_LIKENESSES)
    is_alone = speaks_alone(activity)
    return bool(voices.likeness < limit and is_alone.sum(axis=1).min() >= MIN_SPEAKER_FRAMES)


def first_turns(cells: Floats, activity: Bools) -> list[int]:
    """Return the frame at which each first speaks alone, in a voice that is plainly theirs.

    A cough or a rustle goes to either speaker by chance, and must not decide their order.
    """
    firsts = []
    for alone in speaks_alone(activity):
        spans = runs(alone)
        is_plain = (
            likeness(prints_in(cells, alone, spans), print_of(cells, alone))
            >= MIN_FIRST_TURN_LIKENESS
        )
        starts = spans[is_plain & (lengths(spans) >= MIN_FIRST_TURN_FRAMES), 0]
        firsts.append(int(starts.min(initial=len(alone))))
    return firsts


def _opening_end(cells: Floats, activity: Bools, others: Bools) -> int:
    """Return the end of a recorded notice, with any talk over it; or 0. It must be no first turn.

    It shows as a third voice, as long overlap, or as a voice unlike the speaker whom it was given.
    """
    sounds = join_close(runs(activity.any(axis=0) | others), OPENING_BREAK_FRAMES)
    is_mixed = others | activity.all(axis=0)
    is_clear = 3 * counts(is_mixed, sounds) < lengths(sounds)
    n_unclear = int(np.r_[is_clear & (lengths(sounds) >= MIN_FIRST_TURN_FRAMES), True].argmax())
    if counts(is_mixed, sounds[:n_unclear]).sum() >= MIN_VOICE_FRAMES:
        return int(sounds[n_unclear - 1, 1])
    first = int(np.argmin(first_turns(cells, activity)))
    said = UtterancePrints.of(cells, activity[first])
    leniency = RECORDED_LENIENCY * activity[first, :RECORDED_FROM_FRAMES].any()
    n_notice = n_in_notice(said, activity[1 - first], leniency)
    return int(said.spans[n_notice - 1, 1]) if n_notice else 0


def _find_labels(source: AudioSource, profile: AudioProfile, settings: MonoSettings) -> Segments:
    heard = cleaned(raw_activity(profile, VadSettings()), VadSettings())[0]
    kept = widened(heard, KEPT_PAUSE_FRAMES, KEPT_PAUSE_FRAMES)
    labelled, others = np.zeros((2, len(heard)), bool), np.zeros_like(heard)
    if voices := _listen(source, profile, heard, kept, settings) if heard.any() else None:
        others[kept] = voices.voice_of_frame >= 2
        labelled[:, kept] = (voices.voice_of_frame == [[0], [1]]) | voices.is_overlap
        labelled &= ~others
    else:
        labelled[0] = kept

    end = _opening_end(cells := profile.prints[0], labelled & heard, others & heard)
    others[:end], labelled[:, :end] = True, False
    labelled = labelled[np.argsort(first_turns(cells, labelled & heard), kind="stable")]
    labels = Segments.of_spans([FRAME_MS * runs(own) for own in labelled])
    doubts = () if voices and _are_two(voices, labelled & heard) else (ONE_VOICE,)
    return replace(labels, others_ms=FRAME_MS * runs(others & heard), doubts=doubts)


def _to_bytes(labels: Segments) -> bytes:
    spans_ms = [*(labels.spans_of(channel) for channel in (0, 1)), labels.others_ms]
    return json.dumps([[own.tolist() for own in spans_ms], bool(labels.doubts)]).encode()


def _from_bytes(content: bytes) -> Segments:
    listed, is_doubted = json.loads(content)
    *spans_ms, others_ms = (np.array(own, np.int64).reshape(-1, 2) for own in listed)
    doubts = (ONE_VOICE,) if is_doubted else ()
    return replace(Segments.of_spans(spans_ms), others_ms=others_ms, doubts=doubts)


SPEAKERS = Artefact("speakers", 1, ".json", _to_bytes, _from_bytes)


def found_labels(
    source: AudioSource, profile: AudioProfile, settings: MonoSettings, cache_dir: str | None
) -> Segments:
    """Return whose speech is where, with the speakers in the order of their first turns."""
    source = replace(source, suppress_leakage=False)
    compute = partial(_find_labels, source, profile, settings)
    return SPEAKERS.load(cache_dir, source, compute, weights_sha256(), MODEL_SHA256, edition())
