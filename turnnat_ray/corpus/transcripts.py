"""Transcripts beside audio. They are used where present and never required."""

from collections.abc import Iterator
from typing import Any

from turnnat_ray.arrays import Bools
from turnnat_ray.audio.decoder import MAX_DURATION_S
from turnnat_ray.audio.files import File
from turnnat_ray.audio.source import AudioSource
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.errors import InputError
from turnnat_ray.io.text import parse_json
from turnnat_ray.timing.activity import FRAME_HZ
from turnnat_ray.timing.annotation import Annotation

Timed = tuple[float, float, str]


def _sidecars(recording: Recording) -> list[File | None]:
    source = recording.source
    if not isinstance(source, AudioSource):
        return []
    return [sidecar if sidecar.exists() else None for sidecar in source.sidecars]


def transcript_paths(recording: Recording) -> list[str | None]:
    """Return the file that holds each audio file's sidecar, or None where there is none."""
    return [sidecar.path if sidecar else None for sidecar in _sidecars(recording)]


def _entries(document: Any, *keys: str) -> list[dict[str, Any]]:
    """Find a list under a key, in any of Seamless Interaction's three spellings."""
    if not isinstance(document, dict):
        return []
    nested = document.get("metadata")
    for key in keys:
        for found in (
            document.get(f"metadata:{key}"),
            document.get(key),
            nested.get(key) if isinstance(nested, dict) else None,
        ):
            if found and isinstance(found, list):
                return [entry for entry in found if isinstance(entry, dict)]
    return []


def _timed(entry: dict[str, Any]) -> Timed | None:
    if entry.get("start") is None or entry.get("end") is None:
        return None
    start_s, end_s = float(entry["start"]), float(entry["end"])
    if not (abs(start_s) <= MAX_DURATION_S and abs(end_s) <= MAX_DURATION_S):
        raise ValueError(f"{start_s} to {end_s} is not within 24 hours")
    text = str(entry.get("word") or entry.get("text") or entry.get("transcript") or "").strip()
    # Recognisers now and then end a word before its start.
    return max(0, start_s), max(0, start_s, end_s), text


def _timed_texts(utterance: dict[str, Any]) -> list[Timed]:
    """Return an utterance's words if they all have times, else the utterance whole."""
    words = [_timed(word) for word in _entries(utterance, "words")]
    return list(filter(None, words if words and all(words) else [_timed(utterance)]))


def _sole_speaker(activity: Bools, start_s: float, end_s: float) -> int | None:
    """Return the channel that speaks more in a span, if either does."""
    first, second = activity[:, int(start_s * FRAME_HZ) : int(end_s * FRAME_HZ) + 1].sum(axis=1)
    return None if first == second else int(second > first)


def _spans(
    entries: list[dict[str, Any]], speaker: int | None, source: AudioSource, activity: Bools | None
) -> Iterator[tuple[int, float, float, str]]:
    places = {channel: place for place, channel in enumerate(source.channels or (0, 1))}
    for entry in entries:
        for start_s, end_s, text in _timed_texts(entry):
            channel = speaker
            if channel is None and entry.get("channel") is not None:
                channel = places.get(int(entry["channel"]))
                if channel is None and not source.channels:
                    raise ValueError(f"the channel must be 0 or 1, not {entry['channel']}")
            elif channel is None and activity is not None:
                channel = _sole_speaker(activity, start_s, end_s)
            if channel is not None:
                yield channel, start_s, end_s, text


def _read_sidecars(recording: Recording, activity: Bools | None, *keys: str) -> Annotation | None:
    source, sidecars = recording.source, _sidecars(recording)
    spans: list[tuple[int, float, float, str]] = []
    for speaker, sidecar in enumerate(sidecars):
        if sidecar is None or not isinstance(source, AudioSource):
            continue
        entries = _entries(parse_json(sidecar.read_text(), str(sidecar)), *keys)
        try:
            spans += _spans(entries, speaker if len(sidecars) == 2 else None, source, activity)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"{sidecar} has a bad start, end or channel ({error}); "
                "mend it, or use --no-transcripts"
            ) from None
    return Annotation.of(spans) if spans else None


def read_transcript(recording: Recording, activity: Bools | None = None) -> Annotation | None:
    """Return the recording's timed words or utterances, if it has any.

    Whisper names no channels, so in a file for both speakers its words need `activity`.
    """
    return _read_sidecars(recording, activity, "transcript", "words", "segments")


def read_sidecar_vad(recording: Recording) -> Annotation | None:
    """Return the speech spans that the sidecars list under `vad`, if any."""
    return _read_sidecars(recording, None, "vad")
