"""Azure Speech: batch transcription in ticks of 100 ns, and fast transcription in milliseconds."""

from typing import Any

from turnnat_ray.corpus.formats.draft import Draft, Entry, Json, end_of, seconds, text_of
from turnnat_ray.corpus.formats.vendors.common import at, channel_of, diarised_name, draft_of

TICKS_PER_SECOND = 10_000_000


def _time(item: Json, key: str) -> Any:
    if (ticks := at(item, f"{key}InTicks")) is not None:
        return seconds(ticks, TICKS_PER_SECOND)
    return seconds(at(item, f"{key}Milliseconds"), 1000)


def _entry(item: Json, text: Any) -> Entry:
    start = _time(item, "offset")
    return Entry(start, end_of(start, _time(item, "duration")), text_of(text))


def _phrase(phrase: Json) -> Entry:
    best = at(phrase, "nBest", 0) or phrase
    entry = _entry(phrase, best.get("display") or best.get("text") or best.get("lexical"))
    entry.speaker = diarised_name(phrase.get("speaker"))
    entry.channel = channel_of(phrase.get("channel"))
    entry.words = words = [
        _entry(word, at(word, "displayText") or word.get("text") or word.get("word"))
        for word in at(best, "displayWords") or best.get("words") or ()
    ]
    # A batch's `words` are lexical, without the punctuation of the display form.
    if len(shown := entry.text.split()) == len(words):
        for word, text in zip(words, shown, strict=True):
            word.text = text
    elif words and (mark := entry.text[-1:]) in ".?!。？！" and not words[-1].text.endswith(mark):
        words[-1].text += mark
    return entry


def read(document: Json) -> Draft | None:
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
    return draft_of(entries, _time(document, "duration"))
