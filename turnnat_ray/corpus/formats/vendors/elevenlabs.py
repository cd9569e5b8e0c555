"""ElevenLabs Scribe."""

from turnnat_ray.corpus.formats.draft import Draft, Entry, Json, seconds, text_of
from turnnat_ray.corpus.formats.vendors.common import at, channel_of, diarised_name, draft_of


def _words(transcript: Json) -> list[Entry]:
    names = at(transcript, "speakerNames") or {}
    entries = []
    for word in transcript["words"]:
        if word.get("type", "word") == "word":  # The others are spacing and sounds.
            speaker, channel = at(word, "speakerId"), channel_of(at(word, "channelIndex"))
            entries.append(
                Entry(
                    seconds(word.get("start")),
                    seconds(word.get("end")),
                    text_of(word.get("text")),
                    diarised_name(names.get(speaker) or speaker),
                    channel_of(at(transcript, "channelIndex")) if channel is None else channel,
                )
            )
    return entries


def is_agents_conversation(document: object) -> bool:
    """Tell a conversation of ElevenLabs Agents, whose times are too few to read, from Scribe's."""
    return at(document, "transcript", 0, "timeInCallSecs") is not None


def read(document: Json) -> Draft | None:
    """Read one transcript, or one for each channel."""
    if isinstance(at(document, "transcripts", 0, "words"), list):
        return draft_of([w for part in document["transcripts"] for w in _words(part)], None, True)
    first = at(document, "words", 0)
    if (
        not at(first, "type")
        or not at(document, "languageCode")
        or {"speaker", "channel"} & {*first}
    ):
        return None
    return draft_of(_words(document), at(document, "audioDurationSecs"), are_words=True)
