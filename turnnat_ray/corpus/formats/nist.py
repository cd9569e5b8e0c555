"""NIST's formats with a span on each line: RTTM, STM and CTM."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from turnnat_ray.corpus.formats.draft import Draft, Entry, end_of, name_of
from turnnat_ray.errors import InputError

_NUMBER = re.compile(r"[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?")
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
    return float(fields[0].replace(",", ".")), float(fields[1].replace(",", "."))


def _draft(found: Sequence[tuple[Entry, str]], are_words: bool = False) -> Draft:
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
        entry = Entry(start, end_of(start, length), "", speaker, None, recording, number=number)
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
        entry = Entry(start, end, " ".join(words), fields[2], None, fields[0], number=number)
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
                (Entry(start, end, fields[4], speaker, None, fields[0], (), number), fields[1])
            )
    return _draft(found, are_words=True)
