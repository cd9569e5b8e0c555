"""The JSON of speech services, in the variants that their makers describe."""

import copy
import json

import pytest

from turnnat_ray.audio.files import File
from turnnat_ray.corpus.formats.catalog import read_file
from turnnat_ray.corpus.formats.draft import UnknownFormatError
from turnnat_ray.errors import InputError

WORDS = [(0.0, 0.5, "Any", 0), (0.5, 1.25, "music?", 0), (2.0, 2.5, "Silence", 1)]
BY_CHANNEL = [("", 0), ("", 1)]
DIARISED = [("speaker_0", None), ("speaker_1", None)]
FROM_1 = [("speaker_1", None), ("speaker_2", None)]
EPOCH_MS = 1_700_000_000_000


def words(make, who=None):
    return [make(a, b, text, n) for a, b, text, n in WORDS if who in (None, n)]


def deepgram(who=None, **more):
    def word(a, b, text, n):
        return {"word": "x", "punctuated_word": text, "start": a, "end": b, "speaker": n, **more}

    return words(word, who)


def assembly(speaker, channel, who=None):
    def word(a, b, text, n):
        times = {"start": round(1000 * a), "end": round(1000 * b), "confidence": 1}
        return {"text": text, "speaker": speaker[n], "channel": channel[n], **times}

    return words(word, who)


def aws(who=None):
    items = []
    for a, b, text, _ in words(lambda *word: word, who):
        times = {"start_time": str(a), "end_time": str(b)}
        items.append({"alternatives": [{"content": text.rstrip("?")}], **times})
        items += [{"type": "punctuation", "alternatives": [{"content": "?"}]}] * ("?" in text)
    return items


def analysed(who):
    def item(a, b, text, _):
        return {"Content": text, "BeginOffsetMillis": 1000 * a, "EndOffsetMillis": 1000 * b}

    return {**item(0, 9, "ja", 0), "Items": words(item, who)}


def google(who=None, start="startTime", end="endTime", time="{}s".format, speaker=None, **result):
    def word(a, b, text, n):
        return {"word": text, end: time(b), **({start: time(a)} if a else {})} | (
            {speaker: n + 1} if speaker else {}
        )

    return {"alternatives": [{"words": words(word, who)}], **result}


def azure(who, key, unit="InTicks", per_second=1e7, change=str):
    def word(a, b, text, _):
        times = {f"offset{unit}": a * per_second, f"duration{unit}": (b - a) * per_second}
        return {key: change(text), **times}

    return words(word, who)


def scribe(who=None):
    def word(a, b, text, n):
        return {"text": text, "start": a, "end": b, "type": "word", "speaker_id": f"speaker_{n}"}

    others = [(" ", "spacing"), ("(thud)", "audio_event")]
    return words(word, who) + [{**word(1.25, 2, text, 0), "type": kind} for text, kind in others]


def plain(who):
    return words(lambda a, b, text, _: {"word": text, "start": a, "end": b}, who)


def nanos(time_s):
    return {"seconds": str(int(time_s)), "nanos": round(time_s % 1 * 1e9)}


SHOWN = ["Any music?", "Silence"]
BOTH = (0, 1)
DOCUMENTS = {
    "Deepgram: diarize": (DIARISED, {"results": {
        "channels": [{"alternatives": [{"words": deepgram()}]}]}}),
    "Deepgram: multichannel and diarize": (BY_CHANNEL, {"results": {
        "channels": [{"alternatives": [{"words": deepgram(n, speaker=0)}]} for n in BOTH]}}),
    "Deepgram: utterances": (DIARISED, {"results": {"utterances": [
        {"transcript": "ja", "channel": 0, "speaker": n, "words": deepgram(n)} for n in BOTH]}}),
    "AssemblyAI: words": ([("A", None), ("B", None)], {
        "audio_duration": 3, "utterances": None, "words": assembly("AB", [None, None])}),
    "AssemblyAI: multichannel": (BY_CHANNEL, {"audio_url": "a", "utterances": [
        {**assembly("12", "12", n)[0], "words": assembly("12", "12", n)} for n in BOTH]}),
    "Amazon Transcribe: channels": (BY_CHANNEL, {"results": {"channel_labels": {
        "channels": [{"channel_label": f"ch_{n}", "items": aws(n)} for n in BOTH]}}}),
    "Amazon Transcribe: speakers": ([("spk_0", None), ("spk_1", None)], {"results": {
        "transcripts": [], "items": aws(), "speaker_labels": {"segments": [
            {"speaker_label": f"spk_{n}", "items": aws(n)[:2]} for n in BOTH]}}}),
    "Contact Lens or Call Analytics: ids": ([("AGENT", None), ("CUSTOMER", None)], {
        "Participants": [{"ParticipantId": "p0", "ParticipantRole": "AGENT"},
                         {"ParticipantId": "p1", "ParticipantRole": "CUSTOMER"}],
        "Transcript": [{**analysed(n), "ParticipantId": f"p{n}"} for n in BOTH]}),
    "Contact Lens or Call Analytics: roles": ([("R0", None), ("R1", None)], {
        "Transcript": [{**analysed(n), "ParticipantRole": f"R{n}"} for n in BOTH]}),
    "Google Speech-to-Text: channels": (BY_CHANNEL, {"response": {
        "results": [google(n, channelTag=n + 1) for n in BOTH]}}),
    "Google Speech-to-Text: diarised": (FROM_1, {
        "results": [google(0), google(1), google(speaker="speakerTag")]}),
    "Google Speech-to-Text: snake_case": (FROM_1, {
        "results": [google(None, "start_time", "end_time", nanos, "speaker_tag", channel_tag=0)]}),
    "Google Speech-to-Text: version 2 batch": (FROM_1, {"results": {"gs://b/c.wav": {
        "inlineResult": {"transcript": {"results": [
            {}, google(None, "startOffset", "endOffset", speaker="speakerLabel")]}}}}}),
    "Azure Speech: display words": (BY_CHANNEL, {"recognizedPhrases": [
        {"channel": n, "nBest": [{"displayWords": azure(n, "displayText")}]} for n in BOTH]}),
    "Azure Speech: lexical words": (FROM_1, {"recognizedPhrases": [{"speaker": n + 1, "nBest": [
        {"display": SHOWN[n], "words": azure(n, "word", change=str.lower)}]} for n in BOTH]}),
    "Azure Speech: fast": (BY_CHANNEL, {"combinedPhrases": [], "phrases": [
        {"channel": n, "words": azure(n, "text", "Milliseconds", 1000)} for n in BOTH]}),
    "ElevenLabs Scribe: one": (DIARISED, {"language_code": "en", "words": scribe()}),
    "ElevenLabs Scribe: multichannel": ([("speaker_0", 0), ("speaker_1", 1)], {
        "transcripts": [{"channel_index": n, "words": scribe(n)} for n in BOTH]}),
    "Retell: webhook": ([("agent", None), ("user", None)], {"call": {"transcript_object": [
        {"role": role, "words": plain(n)} for n, role in enumerate(("agent", "user"))]}}),
    "Vapi: report": ([("user", None), ("bot", None)], {"message": {"artifact": {"messages": [
        {"role": "system", "message": "Be kind", "time": EPOCH_MS, "secondsFromStart": 0},
        {"role": "user", "message": SHOWN[0], "secondsFromStart": 0,
         "metadata": {"wordLevelConfidence": plain(0)}},
        {"role": "tool_calls", "message": "x", "secondsFromStart": 1.5},
        {"role": "bot", "message": SHOWN[1], "secondsFromStart": 2, "duration": 400,
         "time": EPOCH_MS + 2000, "endTime": EPOCH_MS + 2500}]}}}),
}  # fmt: skip


@pytest.fixture
def read(tmp_path):
    def read(document):
        (tmp_path / "a.json").write_text(json.dumps(document))
        return read_file(File(str(tmp_path / "a.json")))

    return read


@pytest.mark.parametrize("name", DOCUMENTS)
def test_each_gives_the_words_in_seconds(read, name):
    voices, document = DOCUMENTS[name]
    transcript = read(document)
    assert (transcript.format_name, transcript.warnings) == (name.split(":")[0], ())
    assert [span[:5] for span in transcript.spans] == [(*w[:3], *voices[w[3]]) for w in WORDS]


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(2, len(value))):
            yield from places(value[key], (*path, key))


@pytest.mark.parametrize("name", DOCUMENTS)
def test_a_wrong_value_anywhere_is_read_or_named(read, name):
    document = DOCUMENTS[name][1]
    for *parents, key in filter(None, places(document)):
        for wrong in (None, "x", [7], {"a": 1}, -1e99):
            changed = parent = copy.deepcopy(document)
            for step in parents:
                parent = parent[step]
            parent[key] = wrong
            try:
                spans = read(changed).spans
            except InputError:
                continue
            assert all(0 <= span.start_s <= span.end_s < 10 for span in spans)


@pytest.mark.parametrize("duration", [1.5, 1500])
def test_vapi_ignores_words_that_cover_only_part_of_a_message(read, duration):
    message = {"role": "user", "message": "Any music? Jazz?", "secondsFromStart": 0}
    message |= {"duration": duration, "metadata": {"wordLevelConfidence": plain(0)}}
    assert [span[:3] for span in read({"messages": [message]}).spans] == [
        (0, 1.5, "Any music? Jazz?")
    ]


def test_seconds_under_assemblyais_names_stay_seconds(read):
    word = {"text": "ja", "start": 1, "end": 2, "confidence": 1}
    assert read({"audio_duration": 3, "words": [word]}).spans[0].end_s == 2


@pytest.mark.parametrize(
    "document",
    [
        {"transcript_object": [{"role": "user", "content": "ja"}]},
        {"results": [{"alternatives": [{"transcript": "ja"}]}]},
    ],
)
def test_a_transcript_without_times_says_so(read, document):
    with pytest.raises(UnknownFormatError, match="export it with times"):
        read(document)
