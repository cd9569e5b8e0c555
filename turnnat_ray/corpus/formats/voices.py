"""Speakers that a file names in its text, or on a list apart from its words."""

import re
from bisect import bisect_right
from collections.abc import Sequence

from turnnat_ray.corpus.formats.draft import Entry
from turnnat_ray.corpus.formats.labels import is_no_speaker, is_speech

_NAMED = re.compile(
    r"\[\[(?P<whisperx>[^\]]+)\]\]|\[(?P<bracketed>[^\]]+)\]:"
    r"|(?:>>|-)?\s*(?P<plain>[^:：?!]{1,60})(?::(?!\S)|：)"
)
MAX_NAME_WORDS = 6
MAX_LABELS = 8
# How far back to look for a long turn that shorter ones interrupt.
NEARBY_TURNS = 8


def take_names_from_text(entries: Sequence[Entry]) -> bool:
    """Split `Name: text`, if most entries are written so; a lone colon is punctuation."""
    spoken = [entry for entry in entries if not entry.speaker and is_speech(entry.text)]
    named = [
        (entry, match)
        for entry in spoken
        if (match := _NAMED.match(entry.text)) and len(match[0].split()) <= MAX_NAME_WORDS
    ]
    if 2 * len(named) <= len(spoken):
        return False
    for entry, match in named:
        entry.speaker = match[match.lastindex or 0].strip()
        entry.text = entry.text[match.end() :].strip()
    return True


def take_labels_as_names(entries: Sequence[Entry]) -> bool:
    """Make the labels speakers, if they are a few short ones that recur."""
    if take_names_from_text(entries):
        return True
    spoken = [e for e in entries if e.text and is_speech(e.text) and not is_no_speaker(e.text)]
    labels = {entry.text for entry in spoken}
    if not 2 <= len(labels) <= min(MAX_LABELS, max(2, len(spoken) // 2)) or any(
        len(label.split()) > 3 or label[-1] in "?!" for label in labels
    ):
        return False
    for entry in spoken:
        entry.speaker, entry.text = entry.text, ""
    return True


def inherit_voices(words: Sequence[Entry], turns: Sequence[Entry]) -> None:
    """Give each word the speaker and channel of the turn that it overlaps most."""
    turns = sorted((turn for turn in turns if turn.is_timed), key=lambda turn: turn.start)
    starts = [turn.start for turn in turns]
    for word in (word for word in words if word.is_timed):
        last = bisect_right(starts, word.end)
        nearby = turns[max(0, last - NEARBY_TURNS) : last]
        shared = [min(word.end, turn.end) - max(word.start, turn.start) for turn in nearby]
        if shared and max(shared) >= 0:
            turn = nearby[shared.index(max(shared))]
            word.speaker, word.channel = turn.speaker, turn.channel
