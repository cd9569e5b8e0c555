"""AssemblyAI's transcript, in milliseconds and with channels from 1."""

from turnnat_ray.corpus.formats.draft import Draft, Entry, Json, name_of, seconds, text_of
from turnnat_ray.corpus.formats.vendors.common import at, channel_of, diarised_name, draft_of

_OWN_KEYS = frozenset({"audio_duration", "audio_url", "acoustic_model", "audio_channels"})


def _entry(item: Json) -> Entry:
    speaker, channel = name_of(item.get("speaker")), name_of(item.get("channel"))
    return Entry(
        seconds(item.get("start"), 1000),
        seconds(item.get("end"), 1000),
        text_of(item.get("text")),
        # With `multichannel` alone, the speaker is only the channel again.
        "" if speaker == channel else diarised_name(speaker),
        channel_of(channel, first=1),
        words=[_entry(word) for word in item.get("words") or ()],
    )


def read(document: Json) -> Draft | None:
    """Read the utterances' words, or else the list of all words."""
    if _OWN_KEYS.isdisjoint(document):
        return None
    utterances, words = document.get("utterances"), document.get("words")
    items = utterances if at(utterances, 0, "words") or not words else words
    if at(items, 0, "confidence") is None or not all(
        isinstance(at(item, "end"), int) for item in items or ()
    ):
        return None
    entries = [_entry(item) for item in items or ()]
    # Other tools use these names with seconds, and then the times fit the duration as they are.
    duration_s = seconds(document.get("audio_duration"))
    if isinstance(duration_s, float) and 1000 * max(e.end for e in entries) <= duration_s + 1:
        return None
    # Its duration is left out, as it is rounded to whole seconds.
    return draft_of(entries, are_words=items is words)
