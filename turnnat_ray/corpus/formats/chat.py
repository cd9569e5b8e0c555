"""TalkBank's CHAT, whose bullets give times in milliseconds."""

import re
from dataclasses import replace

from turnnat_ray.corpus.formats.draft import Draft, Entry, seconds
from turnnat_ray.errors import InputError

_BULLET = re.compile(r'[\x15•](?:%\w+:"[^"]*"_)?(\d+)_(\d+)-?[\x15•]|(?<!\S)(\d+)_(\d+)(?!\S)')
# Codes, events, pauses, omitted words, linkers, word classes, and marks of scope and overlap.
_UNSPOKEN = re.compile(
    r"\[[^\[\]]*\]|&[=*]\S+|\([\d:.]+\)|(?<!\S)0\S*|(?<!\S)\+[^\s.?!]*|@\S+|&[-+~]?|[<>()⌈⌉⌊⌋]"
)


def _spoken(text: str) -> str:
    return re.sub(r" (?=[.?!,])", "", " ".join(_UNSPOKEN.sub("", text).split()))


def _bulleted(text: str) -> list[Entry]:
    """Return the text before each bullet with its times, and any after the last without."""
    entries, position = [], 0
    for match in _BULLET.finditer(text):
        start, end = (seconds(time, 1000) for time in match.groups() if time)
        if re.search(r"\w", spoken := _spoken(text[position : match.start()])):
            entries.append(Entry(start, end, spoken))
        position = match.end()
    if (rest := _spoken(text[position:])) and (entries or re.search(r"\w", rest)):
        entries.append(Entry(None, None, rest))
    return entries


def _with_word_times(utterance: Entry, timed: list[Entry]) -> None:
    """Put the words of `%wor` under the main line, whose bullets then cover the untimed ones."""
    if stated := [part for part in utterance.words if part.is_timed]:
        utterance.start, utterance.end = stated[0].start, stated[-1].end
    utterance.text = " ".join(part.text for part in utterance.words)
    utterance.words = words = []
    for part in timed:
        *untimed, last = part.text.split()
        words += [*(Entry(None, None, text) for text in untimed), replace(part, text=last)]


def read(text: str, name: str) -> Draft:
    """Read the main lines, and the times of their words from `%wor`."""
    if not re.search(r"^(?:@Begin|\*[^\s:]+:)", text, re.MULTILINE):
        raise InputError(f"{name} is not a CHAT transcript: it has no @Begin and no *speaker line")
    entries: list[Entry] = []
    number, utterance = 1, None
    for line in re.split(r"\n(?![\t ])", text):
        head, _, body = line.partition(":")
        if head.startswith("*"):
            words = _bulleted(body)
            utterance = Entry(None, None, speaker=head[1:].strip(), words=words, number=number)
            entries += [utterance] if words else []
        elif head == "%wor" and utterance and _BULLET.search(body):
            _with_word_times(utterance, _bulleted(body))
        number += line.count("\n") + 1
    return Draft(entries, "line", is_unit_certain=True)
