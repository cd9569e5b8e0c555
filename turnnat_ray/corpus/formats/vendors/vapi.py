"""Vapi's call, or its end-of-call report."""

from typing import Any

from turnnat_ray.corpus.formats.draft import Draft, Entry, Json, end_of, seconds, text_of
from turnnat_ray.corpus.formats.vendors.common import at, draft_of

_SPEAKING_ROLES = ("bot", "assistant", "user")
# No word lasts this many seconds, and none so few milliseconds.
MAX_WORD_S = 20
MAX_CLOCK_SHIFT_S = 0.1


def _length_s(message: Json, text: str) -> Any:
    begun_s, ended_s = (seconds(at(message, key), 1000) for key in ("time", "endTime"))
    if isinstance(begun_s, float) and isinstance(ended_s, float):
        return round(ended_s - begun_s, 3)
    # `duration` is second best, as it omits pauses. The schema says seconds; calls give ms.
    length = seconds(message.get("duration"))
    is_ms = isinstance(length, float) and length > MAX_WORD_S * max(1, len(text.split()))
    return length / 1000 if is_ms else length


def _entry(message: Json) -> Entry:
    text, start = text_of(message.get("message")), seconds(at(message, "secondsFromStart"))
    entry = Entry(start, end_of(start, _length_s(message, text)), text, message["role"])
    words = [
        Entry(
            seconds(word.get("start")),
            seconds(word.get("end")),
            text_of(word.get("punctuated_word") or word.get("word")),
        )
        for word in at(message, "metadata", "wordLevelConfidence") or ()
    ]
    # A merged message lists only the words of its first part, and some transcribers use
    # another clock.
    if (
        len(words) >= max(1, len(text.split()))
        and isinstance(start, float)
        and isinstance(words[0].start, float)
        and abs(words[0].start - start) <= MAX_CLOCK_SHIFT_S
    ):
        entry.words = words
    return entry


def read(document: Json) -> Draft | None:
    """Read what the user and the bot say, without prompts and tool calls."""
    for call in (document, document.get("message"), document.get("call")):
        messages = at(call, "artifact", "messages") or at(call, "messages")
        if isinstance(messages, list) and any(
            at(message, "secondsFromStart") is not None for message in messages
        ):
            spoken = [m for m in messages if m.get("role") in _SPEAKING_ROLES and m.get("message")]
            return draft_of([_entry(message) for message in spoken])
    return None
