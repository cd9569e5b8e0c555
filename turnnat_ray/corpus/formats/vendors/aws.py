"""Amazon Transcribe, Bedrock Data Automation, Contact Lens and Transcribe Call Analytics."""

from typing import Any

from turnnat_ray.corpus.formats.draft import Draft, Entry, Json, name_of, seconds, text_of
from turnnat_ray.corpus.formats.vendors.common import at, channel_of, draft_of


def read_transcribe(document: Json) -> Draft | None:
    """Read the items of each channel, or else of the whole. Punctuation has no times."""
    results = document.get("results")
    channels = at(results, "channel_labels", "channels")
    if not channels and (at(results, "items") is None or at(results, "transcripts") is None):
        return None
    labels = at(results, "speaker_labels")
    # Earlier output names a word's speaker only here.
    speakers = {
        (item.get("start_time"), item.get("end_time")): segment.get("speaker_label")
        for part in (labels if isinstance(labels, list) else [labels])
        for segment in at(part, "segments") or ()
        for item in segment.get("items") or ()
    }
    words = []
    for channel in channels or [results]:
        for item in channel.get("items") or ():
            times = item.get("start_time"), item.get("end_time")
            text = text_of(at(item, "alternatives", 0, "content"))
            speaker = name_of(item.get("speaker_label") or speakers.get(times))
            number = channel_of(channel.get("channel_label") or item.get("channel_label"))
            words.append(Entry(seconds(times[0]), seconds(times[1]), text, speaker, number))
    return draft_of(words, are_words=True)


def _turn(turn: Json, speaker: str = "") -> Entry:
    start, end = (seconds(turn.get(f"{edge}OffsetMillis"), 1000) for edge in ("Begin", "End"))
    if turn.get("Type") == "punctuation":
        start = end = None
    words = [_turn(item) for item in turn.get("Items") or ()]
    return Entry(start, end, text_of(turn.get("Content")), speaker, words=words)


def read_call_analysis(document: Json) -> Draft | None:
    """Read the turns under their participants' roles."""
    turns = document.get("Transcript")
    if not isinstance(turns, list) or not (at(turns, 0, "Content") or "Participants" in document):
        return None
    roles = {
        at(person, "ParticipantId"): at(person, "ParticipantRole")
        for person in document.get("Participants") or ()
    }
    entries = []
    for turn in turns:
        identifier = turn.get("ParticipantId")
        role = turn.get("ParticipantRole") or (identifier and roles.get(identifier)) or identifier
        entries.append(_turn(turn, name_of(role)))
    duration_ms = at(document, "ConversationCharacteristics", "TotalConversationDurationMillis")
    return draft_of(entries, seconds(duration_ms, 1000))


def _bedrock_entry(item: Json, text: Any) -> Entry:
    start, end = (seconds(item.get(f"{edge}_timestamp_millis"), 1000) for edge in ("start", "end"))
    speaker, channel = (at(item, name, f"{name}_label") for name in ("speaker", "channel"))
    return Entry(start, end, text_of(text), name_of(speaker), channel_of(channel))


def read_bedrock(document: Json) -> Draft | None:
    """Read the segments of Bedrock Data Automation's output for audio, with any words."""
    if not isinstance(segments := document.get("audio_segments"), list):
        return None
    items = {item.get("item_index"): item for item in document.get("audio_items") or ()}
    entries = []
    for segment in segments:
        entries.append(entry := _bedrock_entry(segment, segment.get("text")))
        own = (items[index] for index in segment.get("audio_item_indices") or () if index in items)
        entry.words = [_bedrock_entry(item, item.get("content")) for item in own]
    return draft_of(entries, seconds(at(document, "metadata", "duration_millis"), 1000))
