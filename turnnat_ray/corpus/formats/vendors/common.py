"""What the services' readers share."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

from turnnat_ray.corpus.formats.draft import Draft, Entry, name_of

SLACK_S = 1


@cache
def _snake_case(key: str) -> str:
    return re.sub(r"(?<=[a-z])([A-Z])", r"_\1", key).lower()


def at(value: Any, *path: str | int) -> Any:
    """Return what lies down a path, or None. SDKs save camelCase keys in snake_case."""
    for step in path:
        if isinstance(step, int):
            value = value[step] if isinstance(value, list) and step < len(value) else None
        elif isinstance(value, dict):
            value = value[step] if step in value else value.get(_snake_case(step))
        else:
            return None
    return value


def diarised_name(label: Any) -> str:
    """Return a diariser's label as a name that cannot pass for a channel's number."""
    name = name_of(label)
    return f"speaker_{name}" if name.isdecimal() else name


def channel_of(label: Any, first: int = 0) -> int | None:
    """Return the channel of a label such as 1, "1" or "ch_1", counted from `first`."""
    number = name_of(label).removeprefix("ch_")
    return int(number) - first if number.isdecimal() and int(number) >= first else None


def draft_of(entries: Sequence[Entry], duration_s: Any = None, are_words: bool = False) -> Draft:
    """Return a recogniser's entries, whose times are in seconds."""
    # Azure fills a listener's silence with phrases in which nothing was recognised.
    entries = [entry for entry in entries if entry.text or entry.words]
    # Channels are diarised apart, so a label on two of them is not one person.
    seats = {(e.speaker, e.channel) for e in entries if e.speaker and e.channel is not None}
    if len({speaker for speaker, _ in seats}) < len(seats):
        for entry in entries:
            for part in (entry, *entry.words):
                part.speaker = ""
    return Draft(
        list(entries),
        "word" if are_words else "utterance",
        duration_s,
        are_words=are_words,
        is_recognised=True,
        is_unit_certain=True,
        slack_s=SLACK_S,
    )
