"""Annotations: who speaks when, in place of audio or for audio that cannot show it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from turnnat_ray.audio.files import File
from turnnat_ray.corpus.formats.catalog import GOOGLE, read_file
from turnnat_ray.corpus.formats.draft import TRANSFER_TARGET, Span, Transcript
from turnnat_ray.corpus.pairing import pair_up
from turnnat_ray.corpus.recording import HeldTiming, Recording, TimingSource
from turnnat_ray.corpus.span_corpus import read_conversation
from turnnat_ray.corpus.speakers import GivenSpeaker, names_in_stems
from turnnat_ray.errors import InputError, listed
from turnnat_ray.io import storage
from turnnat_ray.settings import name_key
from turnnat_ray.timing.activity import join_close, lengths
from turnnat_ray.timing.segments import Segments

TOUCHING_MS, CAPTIONS_TOUCHING_MS = 10, 100
"""Captions are kept a frame or two apart."""
MIN_TOUCHES = 3
TOUCHING_SHARE, SUSPECT_TOUCHING_SHARE = 0.5, 0.2
"""Shares of the changes of speaker. Among people, about one in fifty comes within 10 ms."""
MIN_TOUCHING_WORDS, TOUCHING_WORDS_SHARE = 10, 0.8


def why_too_coarse(annotation: Segments, is_captions: bool) -> str | None:
    """Say why an annotation's times cannot show how long a reply took, if they cannot."""
    starts_ms, ends_ms = annotation.spans_ms.T
    is_change = annotation.channels[1:] != annotation.channels[:-1]
    offsets_ms = (starts_ms[1:] - ends_ms[:-1])[is_change]
    n_touching = int(
        (np.abs(offsets_ms) <= (CAPTIONS_TOUCHING_MS if is_captions else TOUCHING_MS)).sum()
    )
    is_rounded = not (annotation.spans_ms % 1000).any()
    remedy = "give word times, or the audio with it"
    if is_rounded and is_captions and len(offsets_ms):
        return f"its times are whole seconds, too coarse for latency; {remedy}"
    share = SUSPECT_TOUCHING_SHARE if is_captions or is_rounded else TOUCHING_SHARE
    if n_touching < max(min(MIN_TOUCHES, max(2, len(offsets_ms))), share * len(offsets_ms)):
        return None
    what = "captions" if is_captions else "whole seconds" if is_rounded else "padded segments"
    return (
        f"its times are too coarse for latency ({what}): {n_touching} of {len(offsets_ms)} "
        f"changes of speaker have no silence at all; {remedy}"
    )


def why_words_hide_silence(annotation: Segments) -> str | None:
    """Say so if nearly every word starts where the last one on its channel, or on any, ends."""
    starts_ms, ends_ms = annotation.spans_ms.T
    n_touching, n_later = int(np.isin(starts_ms[1:], ends_ms).sum()), len(starts_ms) - 1
    if n_later < MIN_TOUCHING_WORDS or n_touching < TOUCHING_WORDS_SHARE * n_later:
        return None
    return (
        f"its words take in the silence before them ({n_touching:,} of {n_later:,} start where "
        "another ends), so quick replies would read as 0 s; give the audio with it"
    )


LOOSELY_TIMED = ("Retell", "Vapi")
OTHERS_BREAK_MS, MIN_OTHERS_MS = 300, 500
"""Less is a diariser's slip, which must not hide a wait."""


@lru_cache(maxsize=2)
def _recordings_in(file: File, *_state: object) -> dict[str, Transcript]:
    whole = read_file(file)
    spans: dict[str, list[Span]] = defaultdict(list)
    for span in whole.spans:
        spans[span.recording].append(span)
    if len(spans.keys() - {""}) <= 1:
        return {"": whole}
    if "" in spans:
        raise InputError(
            f"{file} holds several recordings, and the speech at {spans[''][0].start_s:g} s "
            "names none; fill in its recording"
        )
    return {
        name: replace(whole, spans=own, duration_s=None, untimed_s=())
        for name, own in spans.items()
    }


def list_recordings_in(path: str) -> list[Recording]:
    """Return the recordings of a file that holds several; none if it holds one."""
    recordings = _recordings_in(File(path), storage.status(path))
    return [
        Recording(name, TimingSource(path, name), max(span.end_s for span in own.spans))
        for name, own in recordings.items()
        if name
    ]


def transcript_in(file: File, *names: str) -> Transcript:
    """Return a file's one recording or, if it holds several, the first that has one of `names`."""
    recordings = _recordings_in(file, file.status())
    for name in ("", *names):
        if name in recordings:
            return recordings[name]
    raise InputError(
        f"{file} holds {len(recordings)} recordings ({listed(sorted(recordings))}), and none is "
        f"named {names[0]!r}; give it as the manifest to take each"
    )


def annotation_of(where: str, transcript: Transcript, given: Sequence[GivenSpeaker]) -> Segments:
    """Return the speech of a transcript's two speakers."""
    if not transcript.has_ends:
        raise InputError(
            f"{where} gives only a start for each line, and so shows no silence; give the audio "
            "with it"
        )
    is_wanted = any(TRANSFER_TARGET in one for one in given)
    targets_s = [
        s.start_s for s in transcript.spans if s.speaker == TRANSFER_TARGET and not is_wanted
    ]
    two = [span for span in transcript.spans if not targets_s or span.speaker != TRANSFER_TARGET]
    pairing = pair_up(where, replace(transcript, spans=two), given)
    rows, others_s = [], list(transcript.untimed_s)
    for start_s, end_s, text, speaker, own_channel, _ in transcript.spans:
        if (channel := pairing.channel_of.get((speaker, own_channel))) is None:
            others_s.append((start_s, end_s))
        else:
            rows.append((channel, start_s, end_s, text))
    others_ms = np.rint(1000 * np.reshape(others_s, (-1, 2))).astype(np.int64)
    others_ms = join_close(others_ms, OTHERS_BREAK_MS)
    return replace(
        Segments.of(rows, transcript.duration_s),
        speakers=pairing.names,
        has_channels=pairing.has_channels,
        others_ms=others_ms[lengths(others_ms) >= MIN_OTHERS_MS],
        transfer_ms=round(1000 * min(targets_s)) if targets_s else None,
        warnings=(*transcript.warnings, *pairing.warnings),
    )


def _of_two_files(paths: Sequence[str], recording_id: str) -> Transcript:
    """Join two speakers' own annotations, the first as channel 0."""
    parts = [transcript_in(File(path), recording_id) for path in paths]
    names = []
    for path, part in zip(paths, parts, strict=True):
        if len(voices := {(span.speaker, span.channel) for span in part.spans}) > 1:
            raise InputError(
                f"{path} has {len(voices)} speakers, yet stands for one; give it alone"
            )
        names.append(part.spans[0].speaker if part.spans else "")
    if not all(names) or name_key(names[0]) == name_key(names[1]):
        names = list(names_in_stems([*map(storage.stem, paths)]) or ("", ""))
    first, second = parts
    return Transcript(
        [
            span._replace(speaker=names[channel], channel=channel)
            for channel, part in enumerate(parts)
            for span in part.spans
        ],
        first.format_name,
        max(first.duration_s or 0, second.duration_s or 0) or None,
        first.warnings + second.warnings,
        first.is_captions or second.is_captions,
        first.untimed_s + second.untimed_s,
        first.has_ends and second.has_ends,
    )


def read_annotation(
    source: TimingSource, given: Sequence[GivenSpeaker] = (), recording_id: str = ""
) -> Segments:
    """Read who speaks when from a file in any known format, or from a corpus of spans."""
    name = source.conversation
    where = source.path if name is None else f"{source.path}, conversation {name}"
    if isinstance(source, HeldTiming):
        transcript = source.transcript
    elif source.row_groups:
        transcript = read_conversation(source, where)
    elif source.second_path:
        transcript = _of_two_files(source.paths, recording_id)
    else:
        transcript = transcript_in(File(source.path), name or recording_id)
    annotation = annotation_of(where, transcript, given)
    hidden = why_words_hide_silence(annotation) if transcript.format_name == GOOGLE else None
    if coarse := hidden or why_too_coarse(annotation, transcript.is_captions):
        return replace(annotation, doubts=(coarse,))
    if transcript.is_captions or transcript.format_name in LOOSELY_TIMED:
        loose = f"{transcript.format_name}'s times are approximate; the audio gives exact ones"
        return replace(annotation, warnings=(*annotation.warnings, loose))
    return annotation
