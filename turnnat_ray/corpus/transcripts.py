"""Transcripts beside audio. They are used where present and never required."""

from typing import Any

from turnnat_ray import storage
from turnnat_ray.corpus.annotations import annotation_of
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.errors import InputError
from turnnat_ray.timing.annotation import Annotation


def transcript_paths(recording: Recording) -> list[str | None]:
    """Return the stated sidecars, or else each audio file's `.json` twin (None if absent)."""
    if recording.transcript_paths or not recording.has_audio:
        return [path or None for path in recording.transcript_paths]
    twins = [storage.with_suffix(path, ".json") for path in recording.paths]
    return [path if storage.exists(path) else None for path in twins]


def _entries(document: dict[str, Any], *keys: str) -> list[dict[str, Any]]:
    """Find a list under a key, in any of Seamless Interaction's three spellings."""
    nested = document.get("metadata")
    for key in keys:
        for found in (
            document.get(f"metadata:{key}"),
            document.get(key),
            nested.get(key) if isinstance(nested, dict) else None,
        ):
            if found and isinstance(found, list):
                return found
    return []


def _timed_texts(utterance: dict[str, Any]) -> list[tuple[Any, Any, Any]]:
    """Return an utterance's words if they all have times, else the utterance whole."""
    words = utterance.get("words") or []
    timed = words and all(w.get("start") is not None and w.get("end") is not None for w in words)
    return [
        (entry.get("start"), entry.get("end"), _text(entry))
        for entry in (words if timed else [utterance])
    ]


def _text(entry: dict[str, Any]) -> str:
    return str(entry.get("word") or entry.get("text") or entry.get("transcript") or "").strip()


def _read_sidecars(recording: Recording, *keys: str) -> Annotation | None:
    paths = transcript_paths(recording)
    spans = []
    for speaker, path in enumerate(paths):
        if path is None:
            continue
        document = storage.read_json(path)
        try:
            for entry in _entries(document, *keys):
                # A speaker's own file needs no channels; a shared one is useless without them.
                channel = speaker if len(paths) == 2 else entry.get("channel")
                if channel is not None:
                    spans += [(channel, *timed) for timed in _timed_texts(entry)]
        except AttributeError:
            raise InputError(f"{path} is not a transcript: expected lists of objects") from None
    return annotation_of(" and ".join(filter(None, paths)), spans) if spans else None


def read_transcript(recording: Recording) -> Annotation | None:
    """Return the recording's timed words or utterances, if it has any."""
    return _read_sidecars(recording, "transcript", "words", "segments")


def read_sidecar_vad(recording: Recording) -> Annotation | None:
    """Return the speech spans that the sidecars list under `vad`, if any."""
    return _read_sidecars(recording, "vad")
