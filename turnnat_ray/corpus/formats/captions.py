"""WebVTT and SRT."""

import html
import re

from turnnat_ray.corpus.formats.draft import Draft, Entry, clock_s
from turnnat_ray.corpus.formats.voices import take_names_from_text
from turnnat_ray.errors import InputError

_TIMES = re.compile(r"\s*([\d:.,]+)\s*-->\s*([\d:.,]+)(?:\s.*)?")
_VOICE = re.compile(r"<v(?:\.[^\s<>]*+)?\s++([^<>]*+)>")
_MARKUP = re.compile(r"</?(?:[biuvc]|ruby|rt|lang|font)(?:[.\s][^<>]*)?>|<[\d:.]+>|\{\\[^{}]*\}")
_SPEAKER_LINE = re.compile(r"\s*\[(speaker[ _]?\w+)\]\s*", re.IGNORECASE)
"""Deepgram writes one only where the speaker changes."""


def _cue(start_s: float, end_s: float, payload: str, speaker: str, number: int) -> list[Entry]:
    parts = [speaker, *_VOICE.split(payload)]
    return [
        Entry(start_s, end_s, text, html.unescape(voice).strip(), number=number)
        for voice, marked_up in zip(parts[::2], parts[1::2], strict=True)
        if (text := " ".join(html.unescape(_MARKUP.sub("", marked_up)).split()))
    ]


def read(text: str, name: str) -> Draft:
    """Read cues whose speakers are in `<v Name>`, before a colon or on a line of their own."""
    lines, entries, is_note, speaker = [*text.splitlines(), ""], [], False, ""
    if "-->" not in text and text.strip() and not text.lstrip().startswith("WEBVTT"):
        raise InputError(f"{name} has no cue with times such as 00:01.000 --> 00:02.500")
    for index, line in enumerate(lines):
        opens_note = line.split()[:1] == ["NOTE"] and not lines[index - 1].strip()
        is_note = opens_note or (is_note and bool(line.strip()))
        if is_note or not re.match(r"\s*[\d:.,]+\s*-->", line):
            continue
        match = _TIMES.fullmatch(line)
        start_s, end_s = map(clock_s, match.groups()) if match else (None, None)
        if start_s is None or end_s is None:
            raise InputError(
                f"{name}, line {index + 1}: expected times such as 00:01.000 --> 00:02.500"
            )
        last = index + 1
        while lines[last].strip() and not _TIMES.fullmatch(lines[last]):
            last += 1
        payload = lines[index + 1 : last]
        if payload and (named := _SPEAKER_LINE.fullmatch(payload[0])):
            speaker, payload = named[1], payload[1:]
        entries += _cue(start_s, end_s, " ".join(payload), speaker, index + 1)
    if not any(entry.speaker for entry in entries):
        take_names_from_text(entries)
    return Draft(entries, "line", is_captions=True, is_unit_certain=True)
