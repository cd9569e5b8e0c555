"""The transcripts of speech services and of voice-agent platforms."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

from turnnat_ray.corpus.formats.draft import (
    TRANSFER_TARGET,
    Draft,
    Json,
    RawSpan,
    end_of,
    name_of,
    seconds,
    text_of,
)
from turnnat_ray.io import storage

SLACK_S = 1


@cache
def _snake_case(key: str) -> str:
    return re.sub(r"(?<=[a-z])([A-Z])", r"_\1", key).lower()


def at(value: Any, *path: str | int) -> Any:
    """Return the value at a path of keys and indices, or None. A key may also be in snake_case."""
    for step in path:
        if isinstance(step, int):
            value = value[step] if isinstance(value, list) and step < len(value) else None
        elif isinstance(value, dict):
            value = value[step] if step in value else value.get(_snake_case(step))
        else:
            return None
    return value


def calls_in(document: Json) -> tuple[Any, ...]:
    """Return the places where a platform's answer, or its webhook's message, may hold the call."""
    return document, document.get("message"), document.get("call")


def diarised_name(label: Any) -> str:
    """Return a diariser's label as a name that cannot pass for a channel's number."""
    name = name_of(label)
    return f"speaker_{name}" if name.isdecimal() else name


def channel_of(label: Any, first: int = 0) -> int | None:
    """Return the channel of a label such as 1, "1" or "ch_1", counted from `first`."""
    number = name_of(label).removeprefix("ch_")
    return int(number) - first if number.isdecimal() and int(number) >= first else None


def draft_of(entries: Sequence[RawSpan], duration_s: Any = None, are_words: bool = False) -> Draft:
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


_OWN_KEYS = frozenset({"audio_duration", "audio_url", "acoustic_model", "audio_channels"})


def _assemblyai_entry(item: Json) -> RawSpan:
    speaker, channel = name_of(item.get("speaker")), name_of(item.get("channel"))
    return RawSpan(
        seconds(item.get("start"), 1000),
        seconds(item.get("end"), 1000),
        text_of(item.get("text")),
        # With `multichannel` alone, the speaker is only the channel again.
        "" if speaker == channel else diarised_name(speaker),
        channel_of(channel, first=1),
        words=[_assemblyai_entry(word) for word in item.get("words") or ()],
    )


def read_assemblyai(document: Json) -> Draft | None:
    """Read the utterances' words, or else the list of all words."""
    if _OWN_KEYS.isdisjoint(document):
        return None
    utterances, words = document.get("utterances"), document.get("words")
    items = utterances if at(utterances, 0, "words") or not words else words
    if at(items, 0, "confidence") is None or not all(
        isinstance(at(item, "end"), int) for item in items or ()
    ):
        return None
    entries = [_assemblyai_entry(item) for item in items or ()]
    # Other tools use these names with seconds, and then the times fit the duration as they are.
    duration_s = seconds(document.get("audio_duration"))
    if isinstance(duration_s, float) and 1000 * max(e.end for e in entries) <= duration_s + 1:
        return None
    # Its duration is left out, as it is rounded to whole seconds.
    return draft_of(entries, are_words=items is words)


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
            words.append(RawSpan(seconds(times[0]), seconds(times[1]), text, speaker, number))
    return draft_of(words, are_words=True)


def _turn(turn: Json, speaker: str = "") -> RawSpan:
    start, end = (seconds(turn.get(f"{edge}OffsetMillis"), 1000) for edge in ("Begin", "End"))
    if turn.get("Type") == "punctuation":
        start = end = None
    words = [_turn(item) for item in turn.get("Items") or ()]
    return RawSpan(start, end, text_of(turn.get("Content")), speaker, words=words)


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


def _bedrock_entry(item: Json, text: Any) -> RawSpan:
    start, end = (seconds(item.get(f"{edge}_timestamp_millis"), 1000) for edge in ("start", "end"))
    speaker, channel = (at(item, name, f"{name}_label") for name in ("speaker", "channel"))
    return RawSpan(start, end, text_of(text), name_of(speaker), channel_of(channel))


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


TICKS_PER_SECOND = 10_000_000


def _azure_time(item: Json, key: str) -> Any:
    if (ticks := at(item, f"{key}InTicks")) is not None:
        return seconds(ticks, TICKS_PER_SECOND)
    return seconds(at(item, f"{key}Milliseconds"), 1000)


def _azure_entry(item: Json, text: Any) -> RawSpan:
    start = _azure_time(item, "offset")
    return RawSpan(start, end_of(start, _azure_time(item, "duration")), text_of(text))


def _phrase(phrase: Json) -> RawSpan:
    best = at(phrase, "nBest", 0) or phrase
    entry = _azure_entry(phrase, best.get("display") or best.get("text") or best.get("lexical"))
    entry.speaker = diarised_name(phrase.get("speaker"))
    entry.channel = channel_of(phrase.get("channel"))
    entry.words = words = [
        _azure_entry(word, at(word, "displayText") or word.get("text") or word.get("word"))
        for word in at(best, "displayWords") or best.get("words") or ()
    ]
    # A batch's `words` are lexical, without the punctuation of the display form.
    if len(shown := entry.text.split()) == len(words):
        for word, text in zip(words, shown, strict=True):
            word.text = text
    elif words and (mark := entry.text[-1:]) in ".?!。？！" and not words[-1].text.endswith(mark):
        words[-1].text += mark
    return entry


def read_azure(document: Json) -> Draft | None:
    """Read the phrases that were recognised."""
    phrases = at(document, "recognizedPhrases")
    if phrases is None and (
        at(document, "combinedPhrases") is not None
        or at(document, "phrases", 0, "offsetMilliseconds") is not None
    ):
        phrases = document.get("phrases")
    if phrases is None:
        return None
    entries = [_phrase(p) for p in phrases if at(p, "recognitionStatus") in (None, "Success")]
    return draft_of(entries, _azure_time(document, "duration"))


def _deepgram_entry(item: Json, channel: int | None) -> RawSpan:
    text = item.get("punctuated_word") or item.get("word") or item.get("transcript")
    start, end = seconds(item.get("start")), seconds(item.get("end"))
    words = [_deepgram_entry(word, channel) for word in item.get("words") or ()]
    return RawSpan(
        start, end, text_of(text), diarised_name(item.get("speaker")), channel, "", words
    )


def read_deepgram(document: Json) -> Draft | None:
    """Read each channel's words, or else the utterances."""
    channels = at(document, "results", "channels") or []
    utterances = at(document, "results", "utterances") or []
    if at(channels, 0, "alternatives") is None and at(utterances, 0, "transcript") is None:
        return None
    # Without `multichannel` all channels are mixed into one, which is none of the audio's.
    is_split = len(channels) > 1 or any(item.get("channel") for item in utterances)
    words = [
        _deepgram_entry(word, number if is_split else None)
        for number, channel in enumerate(channels)
        for word in at(channel, "alternatives", 0, "words") or ()
    ]
    entries = words or [
        _deepgram_entry(item, channel_of(item.get("channel")) if is_split else None)
        for item in utterances
    ]
    return draft_of(entries, at(document, "metadata", "duration"), are_words=bool(words))


def _elevenlabs_words(transcript: Json) -> list[RawSpan]:
    names = at(transcript, "speakerNames") or {}
    entries = []
    for word in transcript["words"]:
        if word.get("type", "word") == "word":  # The others are spacing and sounds.
            speaker, channel = at(word, "speakerId"), channel_of(at(word, "channelIndex"))
            entries.append(
                RawSpan(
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


def read_elevenlabs(document: Json) -> Draft | None:
    """Read one transcript, or one for each channel."""
    if isinstance(at(document, "transcripts", 0, "words"), list):
        return draft_of(
            [w for part in document["transcripts"] for w in _elevenlabs_words(part)], None, True
        )
    first = at(document, "words", 0)
    if (
        not at(first, "type")
        or not at(document, "languageCode")
        or {"speaker", "channel"} & {*first}
    ):
        return None
    return draft_of(_elevenlabs_words(document), at(document, "audioDurationSecs"), are_words=True)


def _google_time(word: Json, edge: str) -> Any:
    time = at(word, f"{edge}Time")
    time = at(word, f"{edge}Offset") if time is None else time
    if isinstance(time, dict):
        return float(time.get("seconds", 0)) + float(time.get("nanos", 0)) / 1e9
    return seconds(time)


def _google_words(results: list[Json], recording: str) -> list[RawSpan]:
    words: list[RawSpan] = []
    earlier: dict[tuple[Any, ...], RawSpan] = {}
    for result in results:
        channel = channel_of(at(result, "channelTag"), first=1)
        own = {}
        if not (items := at(result, "alternatives", 0, "words") or ()) and (
            text := at(result, "alternatives", 0, "transcript")
        ):
            words.append(RawSpan(None, None, text_of(text), channel=channel))
        for item in items:
            start = _google_time(item, "start")
            end = _google_time(item, "end")
            text = text_of(item.get("word"))
            start = 0.0 if start is None else start  # A time of 0 is not written.
            speaker = diarised_name(at(item, "speakerLabel") or at(item, "speakerTag") or None)
            # With diarisation, the last result repeats every word to add its speaker.
            same = earlier.get(key := (str(start), str(end), text))
            if speaker and same and (not same.speaker or same.channel == channel):
                same.speaker = speaker
            else:
                own[key] = RawSpan(start, end, text, speaker, channel, recording)
                words.append(own[key])
        earlier |= own
    return words


def read_google(document: Json) -> Draft | None:
    """Read a response, an operation that holds one, or a batch with a result for each file."""
    results = at(document, "results") or at(document, "response", "results")
    by_file = {"": results}
    if isinstance(results, dict):
        by_file = {
            storage.stem(uri): at(at(file, "inlineResult") or file, "transcript", "results")
            for uri, file in results.items()
        }
    lists = {name: found for name, found in by_file.items() if isinstance(found, list)}
    # Speechmatics has results with alternatives too, but a word in each.
    if not any(
        at(result, "alternatives", 0, key) is not None
        for found in lists.values()
        for result in found
        for key in ("transcript", "words")
    ):
        return None
    return draft_of(
        [w for name, found in lists.items() for w in _google_words(found, name)], None, True
    )


_KEYS = ("transcript_object", "transcript_with_tool_calls", "scrubbed_transcript_with_tool_calls")
_RETELL_ROLES = ("agent", "user", TRANSFER_TARGET)


def _utterance(item: Json) -> RawSpan:
    words = [
        RawSpan(seconds(word.get("start")), seconds(word.get("end")), text_of(word.get("word")))
        for word in item.get("words") or ()
    ]
    return RawSpan(None, None, text_of(item.get("content")), name_of(item["role"]), words=words)


def read_retell(document: Json) -> Draft | None:
    """Read the utterances, whose words alone have times."""
    for call in (document, document.get("call")):
        for key in _KEYS:
            if isinstance(items := at(call, key), list):
                spoken = [_utterance(item) for item in items if item["role"] in _RETELL_ROLES]
                return draft_of(spoken, seconds(at(call, "duration_ms"), 1000))
    return None


_VAPI_ROLES = ("bot", "assistant", "user")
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


def _vapi_entry(message: Json) -> RawSpan:
    text, start = text_of(message.get("message")), seconds(at(message, "secondsFromStart"))
    entry = RawSpan(start, end_of(start, _length_s(message, text)), text, message["role"])
    words = [
        RawSpan(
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


def read_vapi(document: Json) -> Draft | None:
    """Read what the user and the bot say, without prompts and tool calls."""
    for call in calls_in(document):
        messages = at(call, "artifact", "messages") or at(call, "messages")
        if isinstance(messages, list) and any(
            at(message, "secondsFromStart") is not None for message in messages
        ):
            spoken = [m for m in messages if m.get("role") in _VAPI_ROLES and m.get("message")]
            return draft_of([_vapi_entry(message) for message in spoken])
    return None
