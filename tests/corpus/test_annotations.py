"""Annotations and transcripts in the formats of other tools."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from praatio import textgrid

from tests.audio.media import source_of, talk, write_plain
from tests.support import drawn, scripted_talk, write_csv, write_timing
from turnnat_ray.audio.source import AudioSource
from turnnat_ray.corpus.annotations import read_annotation
from turnnat_ray.corpus.manifest import read_recordings
from turnnat_ray.corpus.recording import Recording, TimingSource
from turnnat_ray.corpus.settings import InputSettings
from turnnat_ray.corpus.transcripts import read_transcript
from turnnat_ray.errors import InputError
from turnnat_ray.perturb.layout import load_layout
from turnnat_ray.perturb.settings import TurnSettings

TALK = scripted_talk(0, duration_s=30)
SPANS = [(s["channel"], s["start"], s["end"]) for s in TALK.to_json()]
NAMES = ("Anna", "bo")


def read(path):
    return read_annotation(TimingSource(str(path)))


def rttm(spans=SPANS, names=NAMES, recording="call"):
    return "".join(
        f"SPEAKER {recording} 1 {start} {end - start:.3f} <NA> <NA> {names[speaker]} <NA> <NA>\n"
        for speaker, start, end in spans
    )


def write_textgrid(path, layout):
    grid = textgrid.Textgrid()
    for speaker in (1, 0):
        own = [(start, end, "ja") for channel, start, end in SPANS if channel == speaker]
        for level in ("words", "phones"):
            grid.addTier(textgrid.IntervalTier(f"{NAMES[speaker]} - {level}", own, 0, 60))
    grid.addTier(textgrid.PointTier("events", [(1.0, "door")], 0, 60))
    grid.save(str(path), layout, includeBlankSpaces=True)
    return path


def test_every_format_gives_the_same_spans(tmp_path):
    rows = [{"channel": c, "start": start, "end": end} for c, start, end in SPANS]
    named = [{"Speaker": NAMES[c], "Onset": a, "Duration": round(b - a, 3)} for c, a, b in SPANS]
    in_ms = [{"channel": c + 1.0, "start_ms": 1000 * a, "end_ms": 1000 * b} for c, a, b in SPANS]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "a.parquet")
    (tmp_path / "a.rttm").write_text(f";; a comment\n{rttm(SPANS[::-1])}")
    from_windows = write_textgrid(tmp_path / "c.TextGrid", "long_textgrid")
    from_windows.write_text(from_windows.read_text(), "utf-16", newline="\r\n")
    for path in (
        write_timing(tmp_path / "a.json", TALK),
        write_csv(tmp_path / "a.csv", rows),
        write_csv(tmp_path / "b.csv", named),
        write_csv(tmp_path / "c.csv", in_ms),
        tmp_path / "a.parquet",
        tmp_path / "a.rttm",
        write_textgrid(tmp_path / "a.TextGrid", "long_textgrid"),
        write_textgrid(tmp_path / "b.TextGrid", "short_textgrid"),
        from_windows,
    ):
        annotation = read(path)
        assert annotation.spans_ms.tolist() == TALK.spans_ms.tolist(), path
        assert annotation.channels.tolist() == TALK.channels.tolist(), path


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.rttm", rttm(names="AA"), r"1 speaker\(s\) \(A\)"),
        ("a.rttm", rttm() + rttm(names="CC"), r"3 speaker\(s\) \(Anna, bo, C\)"),
        ("a.rttm", rttm() + rttm(recording="other"), r"2 recordings \(call, other\)"),
        ("a.rttm", "SPEAKER call 1 0.5\n", "line 1: expected the fields"),
        ("a.csv", "channel,start,end\n0,1,2\n1,5,3\n", "row 3: 5.0 to 3.0 is not a span"),
        ("a.csv", "channel,start,end\n0,1,2\n1,5,900000\n", "row 3: .*within 24 hours"),
        ("a.csv", "start,end\n1,2\n", "100% of its speech needs a channel or a speaker"),
        ("a.json", '{"segments": [], "duration": 1e12}', "duration must be seconds"),
        ("a.json", '{"segments": [1]}', "list of objects"),
        ("a.TextGrid", "hello", "not a TextGrid"),
        ("a.wav", "", "is audio"),
    ],
    ids=range(11),
)
def test_a_bad_annotation_is_named(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read(tmp_path / name)


@pytest.mark.parametrize("layout", ["long_textgrid", "short_textgrid"])
def test_a_textgrid_that_breaks_off_is_refused(tmp_path, layout):
    path = write_textgrid(tmp_path / "a.TextGrid", layout)
    text = path.read_text()
    path.write_text(text[: text.index('"ja"', int(0.6 * len(text))) + 5])
    with pytest.raises(InputError, match="fewer intervals than it states"):
        read(path)


def test_an_oversized_sidecar_is_refused_unread(tmp_path):
    with open(tmp_path / "a.json", "wb") as file:
        file.truncate(101_000_000)
    with pytest.raises(InputError, match="over the limit of 100 MB"):
        read(tmp_path / "a.json")


def transcript(tmp_path, documents, activity=None):
    for name, document in documents.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(document), "utf-8-sig")
    source = AudioSource(tuple(str(tmp_path / f"{name}.wav") for name in documents))
    return read_transcript(Recording("call", source), activity)


def whisper(*words):
    timed = [{"word": f" {word}", "start": start, "end": end} for word, start, end in words]
    return {"text": "", "segments": [{"id": 0, "start": 0, "end": 9, "text": "", "words": timed}]}


def test_whisper_files_serve_one_speaker_each(tmp_path):
    found = transcript(tmp_path, {"a": whisper(("你好", 0, 1)), "b": whisper(("привет", 2, 1.9))})
    assert [found.text_in(channel, 0, 9000) for channel in (0, 1)] == ["你好", "привет"]


def test_whisper_words_of_a_stereo_file_go_to_whoever_speaks(tmp_path):
    document = whisper(("hello", 0.1, 0.9), ("hi", 2.1, 2.6), ("thanks", 3.2, 3.5))
    found = transcript(tmp_path, {"a": document}, drawn("#...", "..#.", frames_per_mark=50))
    assert [found.text_in(channel, 0, 9000) for channel in (0, 1)] == ["hello", "hi"]


def test_a_calls_json_names_its_channels(tmp_path):
    found = transcript(tmp_path, {"a": {"segments": TALK.to_json()}})
    assert np.array_equal(found.channels, TALK.channels)


@pytest.mark.parametrize("document", [{"caller": "x"}, [1, 2], {"transcript": "plain text"}])
def test_other_json_beside_the_audio_is_no_transcript(tmp_path, document):
    assert transcript(tmp_path, {"a": document}) is None


def test_a_broken_transcript_is_named(tmp_path):
    with pytest.raises(InputError, match=r"a\.json, span 1: start and end must be numbers"):
        transcript(tmp_path, {"a": {"words": [{"channel": 0, "start": "soon", "end": 1}]}})
    recording = Recording("a", source_of(write_plain(tmp_path / "a.wav", talk(5))))
    with pytest.raises(InputError, match=r"a\.json, span 1: .*--no-transcripts"):
        load_layout(recording, TurnSettings(), None)


@pytest.mark.parametrize("fault", [None, "milliseconds", "[noise]", "silence", "names"])
def test_a_parquet_corpus_is_held_to_the_same_rules(tmp_path, fault):
    scale = 1000 if fault == "milliseconds" else 1
    rows = [(c, scale * start, scale * end, "") for c, start, end in SPANS]
    rows += [(1, 0.1, 0.9, fault)] if fault in ("[noise]", "silence") else []
    table = pa.table([*zip(*rows, strict=True)], ["channel", "start", "end", "text"])
    if fault == "names":
        table = table.append_column("speaker", [[NAMES[row[0]] for row in rows]])
    pq.write_table(table.append_column("conversation", [["a"] * len(rows)]), tmp_path / "a.parquet")
    (recording,) = read_recordings(str(tmp_path / "a.parquet"), InputSettings())
    annotation = read_annotation(recording.source)
    assert annotation.spans_ms.tolist() == TALK.spans_ms.tolist()
    assert annotation.speakers == (NAMES if fault == "names" else ("0", "1"))


def test_an_rttms_channels_order_its_speakers_and_leave_them_their_names(tmp_path):
    (path := tmp_path / "a.rttm").write_text(
        "SPEAKER c 2 0 1 <NA> <NA> agent <NA> <NA>\nSPEAKER c 1 2 1 <NA> <NA> caller <NA> <NA>\n"
    )
    assert read(path).speakers == ("caller", "agent")
