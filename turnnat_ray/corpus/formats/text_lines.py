"""Formats with a span on each line or cue: Audacity, WebVTT, SRT, CHAT, RTTM, STM and CTM."""

import html
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

from turnnat_ray.corpus.formats.draft import (
    Draft,
    RawSpan,
    clock_s,
    end_of,
    name_of,
    seconds,
    take_labels_as_names,
    take_names_from_text,
)
from turnnat_ray.errors import InputError
from turnnat_ray.io.text import parse_number
from turnnat_ray.patterns import regex

# Whole numbers would also fit a table without a header: channel, start and end.
AUDACITY_LINE = regex(r"-?\d+[.,]\d+\t\d+[.,]\d+(?:\t.*)?")
_LINE = regex(r"(-?\d+(?:[.,]\d+)?)\t(-?\d+(?:[.,]\d+)?)(?:\t(.*))?")


def read_audacity(text: str, name: str) -> Draft:
    """Read labels that are speakers, text, or `Name: text`."""
    entries = []
    for number, line in enumerate(text.splitlines(), 1):
        # A backslash starts the frequencies of the label above.
        if not line.strip() or line.startswith("\\"):
            continue
        if not (match := _LINE.fullmatch(line)):
            raise InputError(f"{name}, line {number}: expected a start, an end and a label")
        start, end = (seconds(time.replace(",", ".")) for time in match.group(1, 2))
        if start != end:  # Else it marks a point.
            entries.append(RawSpan(start, end, (match[3] or "").strip(), number=number))
    take_labels_as_names(entries)
    return Draft(entries, "line")


_TIMES = regex(r"\s*([\d:.,]+)\s*-->\s*([\d:.,]+)(?:\s.*)?")
_VOICE = regex(r"<v(?:\.[^\s<>]*+)?\s++([^<>]*+)>")
_MARKUP = regex(r"</?(?:[biuvc]|ruby|rt|lang|font)(?:[.\s][^<>]*)?>|<[\d:.]+>|\{\\[^{}]*\}")
_SPEAKER_LINE = regex(r"\s*\[(speaker[ _]?\w+)\]\s*", re.IGNORECASE)
"""Deepgram writes one only where the speaker changes."""


def _cue(start_s: float, end_s: float, payload: str, speaker: str, number: int) -> list[RawSpan]:
    parts = [speaker, *_VOICE.split(payload)]
    return [
        RawSpan(start_s, end_s, text, html.unescape(voice).strip(), number=number)
        for voice, marked_up in zip(parts[::2], parts[1::2], strict=True)
        if (text := " ".join(html.unescape(_MARKUP.sub("", marked_up)).split()))
    ]


def read_captions(text: str, name: str) -> Draft:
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


_BULLET = regex(r'[\x15•](?:%\w+:"[^"]*"_)?(\d+)_(\d+)-?[\x15•]|(?<!\S)(\d+)_(\d+)(?!\S)')
# Codes, events, pauses, omitted words, linkers, word classes, and marks of scope and overlap.
_UNSPOKEN = regex(
    r"\[[^\[\]]*\]|&[=*]\S+|\([\d:.]+\)|(?<!\S)0\S*|(?<!\S)\+[^\s.?!]*|@\S+|&[-+~]?|[<>()⌈⌉⌊⌋]"
)


def _spoken(text: str) -> str:
    return re.sub(r" (?=[.?!,])", "", " ".join(_UNSPOKEN.sub("", text).split()))


def _bulleted(text: str) -> list[RawSpan]:
    """Return the text before each bullet with its times, and any after the last without."""
    entries, position = [], 0
    for match in _BULLET.finditer(text):
        start, end = (seconds(time, 1000) for time in match.groups() if time)
        if re.search(r"\w", spoken := _spoken(text[position : match.start()])):
            entries.append(RawSpan(start, end, spoken))
        position = match.end()
    if (rest := _spoken(text[position:])) and (entries or re.search(r"\w", rest)):
        entries.append(RawSpan(None, None, rest))
    return entries


def _with_word_times(utterance: RawSpan, timed: list[RawSpan]) -> None:
    """Put the words of `%wor` under the main line, whose bullets then cover the untimed ones."""
    if stated := [part for part in utterance.words if part.is_timed]:
        utterance.start, utterance.end = stated[0].start, stated[-1].end
    utterance.text = " ".join(part.text for part in utterance.words)
    utterance.words = words = []
    for part in timed:
        *untimed, last = part.text.split()
        words += [*(RawSpan(None, None, text) for text in untimed), replace(part, text=last)]


def read_chat(text: str, name: str) -> Draft:
    """Read the main lines, and the times of their words from `%wor`."""
    if not re.search(r"^(?:@Begin|\*[^\s:]+:)", text, re.MULTILINE):
        raise InputError(f"{name} is not a CHAT transcript: it has no @Begin and no *speaker line")
    entries: list[RawSpan] = []
    number, utterance = 1, None
    for line in re.split(r"\n(?![\t ])", text):
        head, _, body = line.partition(":")
        if head.startswith("*"):
            words = _bulleted(body)
            utterance = RawSpan(None, None, speaker=head[1:].strip(), words=words, number=number)
            entries += [utterance] if words else []
        elif head == "%wor" and utterance and _BULLET.search(body):
            _with_word_times(utterance, _bulleted(body))
        number += line.count("\n") + 1
    return Draft(entries, "line", is_unit_certain=True)


_NUMBER = regex(r"[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?")
_SIDES = {"a": 0, "b": 1, "l": 0, "r": 1, "left": 0, "right": 1}
_ABSENT = ("<NA>", "NA")
_NOBODY = ("inter_segment_gap", "excluded_region")


def _lines(text: str) -> Iterator[tuple[int, list[str]]]:
    for number, line in enumerate(text.splitlines(), 1):
        if (fields := line.split()) and not fields[0].startswith((";;", "#")):
            yield number, fields


def _times(fields: Sequence[str], where: str, expected: str) -> tuple[float, float]:
    if len(fields) != 2 or not all(map(_NUMBER.fullmatch, fields)):
        raise InputError(f"{where}: expected the fields {expected}")
    return parse_number(fields[0]), parse_number(fields[1])


def _draft(found: Sequence[tuple[RawSpan, str]], are_words: bool = False) -> Draft:
    """Number the channels from 0. The formats count from 1 or A, but some tools from 0."""
    first = 0 if any(channel == "0" for _, channel in found) else 1
    for entry, channel in found:
        if channel.isdecimal() and len(channel) < 10:
            entry.channel = max(0, int(channel) - first)
        elif channel.lower() in _SIDES:
            entry.channel = _SIDES[channel.lower()]
        elif channel not in _ABSENT:
            entry.speaker = entry.speaker or channel
    return Draft([entry for entry, _ in found], "line", are_words=are_words)


@lru_cache(maxsize=256)
def _rttm_name(*fields: str) -> str:
    """Return a name that may hold spaces, without the confidence and the lookahead after it."""
    n_words = next((n for n, field in enumerate(fields) if n and field in _ABSENT), len(fields))
    fewest = 2 if fields[0].lower() == "speaker" else 1
    while n_words > max(fewest, len(fields) - 2) and _NUMBER.fullmatch(fields[n_words - 1]):
        n_words -= 1
    return "" if fields[0] == "<NA>" else name_of(" ".join(fields[:n_words]))


def _place_of_times(fields: Sequence[str]) -> int:
    """A file's id may hold spaces, so the times are the two numbers that no number follows."""
    is_number = _NUMBER.fullmatch
    for at in range(3, len(fields) - 4):
        if is_number(fields[at]) and is_number(fields[at + 1]) and not is_number(fields[at + 2]):
            return at
    return 3


def read_rttm(text: str, name: str) -> Draft:
    """Read the `SPEAKER` lines."""
    found = []
    for number, fields in _lines(text):
        if fields[0].upper() != "SPEAKER":
            continue
        at = _place_of_times(fields)
        start, length = _times(
            fields[at : at + 2] if fields[at + 4 :] else (),
            f"{name}, line {number}",
            "SPEAKER file channel start duration <NA> <NA> name",
        )
        speaker, recording = _rttm_name(*fields[at + 4 :]), " ".join(fields[1 : at - 1])
        entry = RawSpan(start, end_of(start, length), "", speaker, None, recording, number=number)
        found.append((entry, fields[at - 1]))
    return _draft(found)


def read_stm(text: str, name: str) -> Draft:
    """Read the segments. Among transcribed ones, a segment without text is silence."""
    found = []
    for number, fields in _lines(text):
        where = f"{name}, line {number}"
        start, end = _times(fields[3:5], where, "file channel speaker start end text")
        # The optional sixth field, such as <o,f0,male>, is no text.
        words = fields[6:] if re.fullmatch(r"<.*,.*>|<\w?>", "".join(fields[5:6])) else fields[5:]
        entry = RawSpan(start, end, " ".join(words), fields[2], None, fields[0], number=number)
        if entry.speaker.lower() not in _NOBODY:
            found.append((entry, fields[1]))
    return _draft([pair for pair in found if pair[0].text] or found)


def read_ctm(text: str, name: str) -> Draft:
    """Read the words, with the first of any alternatives."""
    found, is_alternative = [], False
    for number, fields in _lines(text):
        if fields[2:4] == ["*", "*"]:
            is_alternative = fields[4:5] == ["<ALT>"]
            continue
        where, expected = f"{name}, line {number}", "file channel start duration word"
        start, length = _times(fields[2:4] if fields[4:] else (), where, expected)
        # The longer form goes on with a confidence, a type and a speaker.
        kind, speaker = fields[6:8] if len(fields) == 8 else ("", "")
        if not is_alternative and kind != "non-lex":
            speaker = "" if speaker in (*_ABSENT, "unknown", "null") else speaker
            end = end_of(start, length)
            found.append(
                (RawSpan(start, end, fields[4], speaker, None, fields[0], (), number), fields[1])
            )
    return _draft(found, are_words=True)
