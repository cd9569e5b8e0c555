"""Google Cloud Speech-to-Text, versions 1 and 2."""

from typing import Any

from turnnat_ray.corpus.formats.draft import Draft, Entry, Json, seconds, text_of
from turnnat_ray.corpus.formats.vendors.common import at, channel_of, diarised_name, draft_of
from turnnat_ray.io import storage


def _time(word: Json, edge: str) -> Any:
    time = at(word, f"{edge}Time")
    time = at(word, f"{edge}Offset") if time is None else time
    if isinstance(time, dict):
        return float(time.get("seconds", 0)) + float(time.get("nanos", 0)) / 1e9
    return seconds(time)


def _words(results: list[Json], recording: str) -> list[Entry]:
    words: list[Entry] = []
    earlier: dict[tuple[Any, ...], Entry] = {}
    for result in results:
        channel = channel_of(at(result, "channelTag"), first=1)
        own = {}
        if not (items := at(result, "alternatives", 0, "words") or ()) and (
            text := at(result, "alternatives", 0, "transcript")
        ):
            words.append(Entry(None, None, text_of(text), channel=channel))
        for item in items:
            start, end, text = _time(item, "start"), _time(item, "end"), text_of(item.get("word"))
            start = 0.0 if start is None else start  # A time of 0 is not written.
            speaker = diarised_name(at(item, "speakerLabel") or at(item, "speakerTag") or None)
            # With diarisation, the last result repeats every word to add its speaker.
            same = earlier.get(key := (str(start), str(end), text))
            if speaker and same and (not same.speaker or same.channel == channel):
                same.speaker = speaker
            else:
                own[key] = Entry(start, end, text, speaker, channel, recording)
                words.append(own[key])
        earlier |= own
    return words


def read(document: Json) -> Draft | None:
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
    return draft_of([w for name, found in lists.items() for w in _words(found, name)], None, True)
