"""Retell's call, alone or in a webhook's body."""

from turnnat_ray.corpus.formats.draft import Draft, Entry, Json, name_of, seconds, text_of
from turnnat_ray.corpus.formats.vendors.common import at, draft_of

_KEYS = ("transcript_object", "transcript_with_tool_calls", "scrubbed_transcript_with_tool_calls")
_SPEAKING_ROLES = ("agent", "user", "transfer_target")


def _utterance(item: Json) -> Entry:
    words = [
        Entry(seconds(word.get("start")), seconds(word.get("end")), text_of(word.get("word")))
        for word in item.get("words") or ()
    ]
    return Entry(None, None, text_of(item.get("content")), name_of(item["role"]), words=words)


def read(document: Json) -> Draft | None:
    """Read the utterances, whose words alone have times."""
    for call in (document, document.get("call")):
        for key in _KEYS:
            if isinstance(items := at(call, key), list):
                spoken = [_utterance(item) for item in items if item["role"] in _SPEAKING_ROLES]
                return draft_of(spoken, seconds(at(call, "duration_ms"), 1000))
    return None
