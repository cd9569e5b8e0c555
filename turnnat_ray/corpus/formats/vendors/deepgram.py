"""Deepgram's response for recorded audio."""

from turnnat_ray.corpus.formats.draft import Draft, Entry, Json, seconds, text_of
from turnnat_ray.corpus.formats.vendors.common import at, channel_of, diarised_name, draft_of


def _entry(item: Json, channel: int | None) -> Entry:
    text = item.get("punctuated_word") or item.get("word") or item.get("transcript")
    start, end = seconds(item.get("start")), seconds(item.get("end"))
    words = [_entry(word, channel) for word in item.get("words") or ()]
    return Entry(start, end, text_of(text), diarised_name(item.get("speaker")), channel, "", words)


def read(document: Json) -> Draft | None:
    """Read each channel's words, or else the utterances."""
    channels = at(document, "results", "channels") or []
    utterances = at(document, "results", "utterances") or []
    if at(channels, 0, "alternatives") is None and at(utterances, 0, "transcript") is None:
        return None
    # Without `multichannel` all channels are mixed into one, which is none of the audio's.
    is_split = len(channels) > 1 or any(item.get("channel") for item in utterances)
    words = [
        _entry(word, number if is_split else None)
        for number, channel in enumerate(channels)
        for word in at(channel, "alternatives", 0, "words") or ()
    ]
    entries = words or [
        _entry(item, channel_of(item.get("channel")) if is_split else None) for item in utterances
    ]
    return draft_of(entries, at(document, "metadata", "duration"), are_words=bool(words))
