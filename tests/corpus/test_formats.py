"""Annotations in open formats, and the rules that hold for all of them."""

import gzip
import json
import tarfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from praatio import textgrid

from turnnat_ray.audio.files import File
from turnnat_ray.corpus.formats.catalog import SUFFIXES, is_span_table, read_file, read_vad_spans
from turnnat_ray.corpus.formats.draft import Span, UnknownFormatError, is_speech
from turnnat_ray.errors import InputError

TURNS = [(0.5, 2.0, "Ann"), (2.75, 4.0, "Bo"), (4.5, 6.25, "Ann"), (7.0, 9.0, "Bo")]
SENTENCES = ["good morning", "who is it", "the baker", "come on up", "which floor", "the third"]


@pytest.fixture
def read(tmp_path):
    def read(name, content):
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return read_file(File(str(tmp_path / name)))

    return read


@pytest.fixture
def read_tiers(tmp_path, read):
    def read_tiers(tiers, layout="long_textgrid", edit=lambda text: text):
        grid = textgrid.Textgrid()
        for name, entries in tiers.items():
            grid.addTier(textgrid.IntervalTier(name, entries, 0, 10))
        grid.save(str(tmp_path / "a.TextGrid"), layout, includeBlankSpaces=True)
        return read("a.TextGrid", edit((tmp_path / "a.TextGrid").read_text()))

    return read_tiers


def turns(transcript):
    return sorted((span.start_s, span.end_s, span.speaker) for span in transcript.spans)


def lines(pattern, head=""):
    fields = [
        {"a": a, "b": b, "d": b - a, "who": who, "a_ms": round(1e3 * a), "b_ms": round(1e3 * b)}
        for a, b, who in TURNS
    ]
    return head + "".join(pattern.format(d_ms=f["b_ms"] - f["a_ms"], **f) + "\n" for f in fields)


def own(who, label="ja"):
    return [(a, b, label) for a, b, speaker in TURNS if speaker == who]


LAYOUTS = {
    "plain.rttm": lines("SPEAKER c 1 {a} {d} <NA> <NA> {who} <NA> <NA>", ";; note\n"),
    "confidence.rttm": lines("SPEAKER c 1 {a} {d} <NA> <NA> {who} 0.9 <NA>"),
    "short.rttm": lines("SPEAKER c 1 {a} {d} <NA> <NA> {who}"),
    "rttm.txt": lines("SPEAKER c 1 {a} {d} <NA> <NA> {who} <NA> <NA>"),
    "a.stm": lines("c A {who} {a} {b} <o,f0,male> ja", "c A inter_segment_gap 0 0.5\n"),
    "speakers.ctm": lines("c 1 {a} {d} ja 0.9 lex {who}"),
    "duration.csv": lines("{who},{a},{d}", "Speaker,Start (s),Duration (s)\n"),
    "ms.csv": lines("{who},{a_ms},{d_ms}", "speaker,start_ms,duration_ms\n"),
    "both.csv": lines("{who},{a},{b},{d_ms},noon", "speaker,start,end,duration_ms,start_time\n"),
    "clock.csv": lines("{who},00:00:0{a},0:0{b}", "A title\n\nspeaker,start,end\n"),
    "sides.csv": lines("{who},{a},{b}", "channel,onset,offset\n"),
    "nemo.json": lines(
        '{{"audio_filepath": "c.wav", "offset": {a}, "duration": {d}, "label": "{who}"}}'
    ),
    "labels.txt": lines("{a:f}\t{b:f}\t{who}\n\\\t100.0\t900.0"),
    "named.txt": lines("{a:f}\t{b:f}\t{who}: so, number {a}"),
    "whisperx.aud": lines("{a}\t{b}\t[[{who}]]ja"),
    "elan.txt": lines("{who}\t\t00:00:0{a}\t{a}\t00:00:0{b}\t{b}\t00:00:0{d}\t{d}\tja"),
    "elan_ms.txt": lines("tx{who}\t{who}\t{a_ms}\t{b_ms}\t{d_ms}\t"),
    "voices.vtt": lines(
        "00:0{a} --> 00:0{b} line:0\n<v.loud {who}>ja</v>\n", "WEBVTT\n\nNOTE\n1 --> 2\n\n"
    ),
    "zoom.vtt": lines("1\n00:00:0{a} --> 00:00:0{b}\n{who}: ja\n", "WEBVTT\n\n"),
    "a.srt": lines("1\n00:00:0{a} --> 00:00:0{b}\n[{who}]: ja\n").replace(".", ","),
    "a.cha": lines("*{who}:\tja\n\tja . \x15{a_ms}_{b_ms}\x15\n%com:\tx", "@UTF8\n@Begin\n"),
    "camel.json": [{"speakerId": w, "startMs": 1000 * a, "endMs": 1000 * b} for a, b, w in TURNS],
    "null.json": [
        {"channel": None, "speaker": w, "start": a, "duration": b - a} for a, b, w in TURNS
    ],
    "sidecar.txt": {
        "metadata": {"words": [{"speaker": w, "start": a, "end": b} for a, b, w in TURNS]}
    },
    "chronological.TextGrid": lines(
        '! {who}:\n{who} {a} {b}\n   "say ""ja""!"',
        '"Praat chronological TextGrid text file"\n0 9 ! Time domain.\n3\n'
        '"IntervalTier" "ann" 0 9\n"IntervalTier" "bo" 0 9\n"TextTier" "x" 0 9\n3 0.1 "door"\n',
    )
    .replace("Ann", "1")
    .replace("Bo", "2")
    .replace("ann", "Ann")
    .replace("bo", "Bo"),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_gives_the_same_turns(read, name):
    transcript = read(name, LAYOUTS[name])
    assert turns(transcript) == TURNS
    assert transcript.is_captions == name.endswith((".vtt", ".srt"))


def test_a_member_of_an_archive_and_a_gzipped_file_are_read(tmp_path):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(LAYOUTS["ms.csv"].encode()))
    (tmp_path / "a.stm").write_text(LAYOUTS["a.stm"])
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        for name in ("a.csv.gz", "a.stm"):
            archive.add(tmp_path / name, name)
    for name in ("a.csv.gz", "a.stm"):
        assert turns(read_file(File(str(tmp_path / "a.tar"), name))) == TURNS
    (tmp_path / "b.jsonl.gz").write_bytes(gzip.compress(b"{}" * 99)[:-9])
    with pytest.raises(InputError, match="not a whole gzip file"):
        read_file(File(str(tmp_path / "b.jsonl.gz")))


def test_rttm_keeps_names_channels_and_recordings_with_spaces(read):
    text = (
        "SPEAKER call 7 2 1 2 <NA> <NA> Speaker 1 <NA> <NA>\n"
        "SPEAKER call 8 1 4,5 1 <NA> <NA> Mary Ann 0.5 <NA>\n"
        "SPEAKER call 8 2 6 1 <NA> <NA> <NA> <NA> <NA>\n"
    )
    assert read("a.rttm", text).spans == [
        Span(1, 3, "", "Speaker 1", 1, "call 7"),
        Span(4.5, 5.5, "", "Mary Ann", 0, "call 8"),
        Span(6, 7, "", "", 1, "call 8"),
    ]


def test_ctm_counts_channels_from_0_and_takes_the_first_alternative(read):
    text = "c A * * <ALT_BEGIN>\nc A 1 1 um\nc A * * <ALT>\nc A 1 1 uh\nc A * * <ALT_END>\n"
    spans = read("a.ctm", f"{text}c B 2 1 <eps>\nc B 3 1 music 0.9\n").spans
    assert spans == [Span(1, 2, "um", "", 0, "c"), Span(3, 4, "music", "", 1, "c")]
    assert [span.channel for span in read("a.ctm", "c 0 1 1 a\nc 1 2 1 b").spans] == [0, 1]


def test_a_table_keeps_its_numbers_and_recordings(read):
    text = "id,call_id,channel,speaker,start,end\n1,a,1.0,1.0,0,1\n2,b,2,,1,2\n"
    assert read("a.csv", text).spans == [Span(0, 1, "", "1", 1, "a"), Span(1, 2, "", "", 2, "b")]


@pytest.mark.parametrize(
    ("files", "recordings"), [("aabb", {"a", "b"}), ("abab", {""}), ("abcd", {""})]
)
def test_files_of_tracks_and_clips_are_no_recordings(read, files, recordings):
    rows = "".join(f"{f},{who},{a},{b}\n" for f, (a, b, who) in zip(files, TURNS, strict=True))
    spans = read("a.csv", f"file,speaker,start,end\n{rows}").spans
    assert {span.recording for span in spans} == recordings


def test_lhotse_alignments_outrank_their_supervision(read):
    base = {"id": "x", "recording_id": "c", "start": 1, "duration": 9, "speaker": "Ann"}
    aligned = {"word": [["", 1, 1, None], ["ja", 2, 0.5, None], {"symbol": "so", "a": 3, "d": 1}]}
    rows = [{**base, "channel": [0, 1], "alignment": aligned}, {**base, "channel": [1]}]
    transcript = read("a.jsonl", "\n".join(map(json.dumps, rows)))
    assert transcript.format_name == "lhotse supervisions"
    assert transcript.spans == [
        Span(2, 2.5, "ja", "Ann", None, "c"),
        Span(3, 4, "so", "Ann", None, "c"),
        Span(1, 10, "", "Ann", 1, "c"),
    ]


def test_whole_seconds_on_a_clock_are_as_coarse_as_captions(read):
    for transcript in (
        read("a.csv", "speaker,start,end\nAnn,00:58,01:04\n"),
        read("a.json", [{"speaker": "Ann", "start": "00:58", "end": "01:04"}]),
    ):
        assert (turns(transcript), transcript.is_captions) == ([(58, 64, "Ann")], True)


def test_a_colon_in_one_caption_names_nobody(read):
    cues = enumerate(["Listen: it rains", "<i>so</i> &amp; so", "♪ ♪", "yes"])
    text = "".join(f"00:0{n}.0 --> 00:0{n}.5\n{cue}\n\n" for n, cue in cues)
    found = [(span.text, span.speaker) for span in read("a.vtt", f"WEBVTT\n\n{text}").spans]
    assert found == [("Listen: it rains", ""), ("so & so", ""), ("yes", "")]


def test_chat_gives_spoken_words_and_their_own_times(read):
    text = (
        "@Begin\n*ANN:\t<are you> [/] &-um (.) there ? \x151000_2000\x15\n"
        "*BO:\t&=laughs . \x152000_3000\x15\n*BO:\t0 [=! nods] .\n"
        "*BO:\tyes xxx . \x153000_9000\x15\n%wor:\tyes \x153100_3500\x15 xxx .\n@End\n"
    )
    assert read("a.cha", text).spans == [
        Span(1, 2, "are you um there?", "ANN"),
        Span(3.1, 9, "yes xxx.", "BO"),
    ]


def eaf(*tiers):
    slots = "".join(f'<TIME_SLOT TIME_SLOT_ID="t{n}" TIME_VALUE="{500 * n}"/>' for n in range(9))
    body = "".join(
        f'<TIER {attributes}><ANNOTATION><ALIGNABLE_ANNOTATION TIME_SLOT_REF1="t{a}" '
        f'TIME_SLOT_REF2="t{b}"><ANNOTATION_VALUE/></ALIGNABLE_ANNOTATION></ANNOTATION></TIER>'
        for attributes, a, b in tiers
    )
    return f"<ANNOTATION_DOCUMENT><TIME_ORDER>{slots}</TIME_ORDER>{body}</ANNOTATION_DOCUMENT>"


def test_elan_tiers_belong_to_their_participants(read):
    text = eaf(
        ('TIER_ID="words-1" PARENT_REF="one"', 1, 2),
        ('TIER_ID="one" PARTICIPANT="Ann"', 0, 3),
        ('TIER_ID="Bo"', 4, 6),
        ('TIER_ID="tone" PARENT_REF="Bo"', 4, 5),
        ('TIER_ID="gaze" PARTICIPANT="Ann"', 0, 8),
    )
    transcript = read("a.eaf", text)
    assert turns(transcript) == [(0.5, 1, "Ann"), (2, 3, "Bo")]
    assert transcript.warnings == ("the tier 'gaze' was not taken for a speaker",)


def test_elans_export_with_a_column_for_each_tier(read):
    text = "Begin Time - msec\tEnd Time - msec\tAnn\tBo\n500\t2000\tja\t\n2750\t4000\t\tso\n"
    assert turns(read("a.txt", text)) == TURNS[:2]


@pytest.mark.parametrize("names", [("{} - words", "{} - phones"), ("{} - word", "phone@{}")])
def test_an_aligners_words_outrank_its_other_tiers(read_tiers, names):
    tiers = {}
    for who in ("Ann", "Bo"):
        tiers[f"{who} - utterances"] = [(0, 10, "ja ja")]
        tiers[names[0].format(who)] = [(0, 0.5, "<eps>"), *own(who, "silence")]
        tiers[names[1].format(who)] = [(0, 10, "a")]
    transcript = read_tiers(tiers)
    assert (turns(transcript), transcript.warnings, transcript.duration_s) == (TURNS, (), 10)


@pytest.mark.parametrize("names", [("phone", "word"), ("Ann", "words", "phones")])
def test_one_persons_tiers_are_one_speaker(read_tiers, names):
    assert len({span.speaker for span in read_tiers(dict.fromkeys(names, own("Ann"))).spans}) == 1


def test_someone_may_be_on_the_phone(read_tiers):
    spans = read_tiers({"phone": own("Ann"), "desk": own("Bo")}).spans
    assert {span.speaker for span in spans} == {"phone", "desk"}


def test_a_tier_of_speakers(read_tiers):
    assert turns(read_tiers({"speaker": [*TURNS, (9, 10, "music")]})) == TURNS
    words = [(0.5, 1, "ja"), (3, 4, "so")]
    found = read_tiers({"speaker": TURNS, "words": words}).spans
    assert found == [Span(0.5, 1, "ja", "Ann"), Span(3, 4, "so", "Bo")]


def test_a_tier_of_comments_is_left_out_with_a_warning(read_tiers):
    transcript = read_tiers({"Ann": own("Ann"), "Bo": own("Bo"), "Comments": [(0, 9, "hum")]})
    assert turns(transcript) == TURNS
    assert "'Comments'" in transcript.warnings[0]


@pytest.mark.parametrize("layout", ["long_textgrid", "short_textgrid"])
def test_two_tiers_of_one_name_and_exponents(read_tiers, layout):
    tiers = {"X": [(0.25, 1, "sounding"), (1, 9, "silent")], "Y": [(2, 3, "sounding")]}

    def edit(text):
        return (
            text.replace('"X"', '"silences"').replace('"Y"', '"silences"').replace("0.25", "5e-05")
        )

    found = read_tiers(tiers, layout, edit).spans
    assert found == [Span(5e-5, 1, "", "silences 1"), Span(2, 3, "", "silences 2")]


def test_words_outrank_their_segment_and_keep_untimed_text(read):
    words = [
        {"word": "12"},
        {"word": " rolls", "start": 1, "end": 2},
        {"word": "[cough]", "start": 2, "end": 3},
        {"word": "at", "start": 3, "end": 2.9, "speaker": "Bo"},
        {"word": "9?"},
    ]
    segment = {"start": 0, "end": 9, "speaker": "Ann", "channel": 1, "words": words}
    assert read("a.json", {"segments": [segment]}).spans == [
        Span(0, 2, "12 rolls", "Ann", 1),
        Span(3, 9, "at 9?", "Bo", 1),
    ]


def test_words_beside_segments_take_their_speakers(read):
    document = {
        "words": [{"word": "ja", "start": -0.1, "end": 1}, {"word": "so", "start": 3, "end": 4}],
        "segments": [{"speaker": who, "start": a, "end": b} for a, b, who in TURNS],
    }
    assert turns(read("a.json", document)) == [(0, 1, "Ann"), (3, 4, "Bo")]


def test_seamless_interactions_lists(read, tmp_path):
    utterance = {"transcript": "ja", "start": 1, "end": 2, "words": [{"word": "ja", "start": None}]}
    document = {
        "words": [{"word": "no", "start": 5, "end": 6}],
        "metadata:transcript": [utterance],
        "metadata:vad": [{"start": 0.5, "end": 2.5}],
    }
    assert read("a.json", document).spans == [Span(1, 2, "ja")]
    assert read_vad_spans(File(str(tmp_path / "a.json"))).spans == [Span(0.5, 2.5)]
    for name, content in (("b.json", {"segments": []}), ("a.stm", LAYOUTS["a.stm"])):
        read(name, content)
        assert read_vad_spans(File(str(tmp_path / name))) is None


@pytest.mark.parametrize(
    "text",
    [
        "[noise]", "<eps>", "[SILENCE]", "(laughs)", "<sil>", "{NS}", "sp", "[vocalized-noise]",
        "[BLANK_AUDIO]", "(phone ringing)", "[cough] [breath].", "*sighs*", "(0.4)", "♪♪", "<p:>",
    ],
)  # fmt: skip
def test_labels_of_sounds(text):
    assert not is_speech(text)


@pytest.mark.parametrize(
    "text",
    [
        "", "[inaudible]", "<unk>", "<UNIN/>", "[PII]", "[redacted]", "[laughter-yes]", "music",
        "[laughter-noise]", "silence", "what a noise", "sp is short", "[noise] yes", "(it's so)",
        "[PHONE_NUMBER]", "<SPOKEN_NOISE>", "####", "***", "[noise] [inaudible]",
    ],
)  # fmt: skip
def test_speech(text):
    assert is_speech(text)


def test_a_bare_label_is_a_sound_among_utterances_and_a_word_among_words(read):
    def texts(others):
        rows = "".join(f"A,{n},{n + 1},{text}\n" for n, text in enumerate([*others, "music"]))
        transcript = read("a.csv", f"speaker,start,end,text\n{rows}")
        return [span.text for span in transcript.spans], len(transcript.warnings)

    assert texts(SENTENCES) == (SENTENCES, 1)
    words = " ".join(SENTENCES).split()
    assert texts(words) == ([*words, "music"], 0)


def test_a_type_or_a_speaker_may_mark_a_sound(read):
    text = "speaker,start,end,type\nSP,0,1,word\nSP,1,2,spacing\nSP,2,3,audio_event\n[noise],3,4,\n"
    assert turns(read("a.csv", text)) == [(0, 1, "SP")]


def scaled(per_second, n_turns=6, with_text=True):
    return [
        {
            "speaker": "AB"[n % 2],
            "start": round((2 * n + 0.5) * per_second),
            "end": round((2 * n + 1.7) * per_second),
            "text": SENTENCES[n % 6] * with_text,
        }
        for n in range(n_turns)
    ]


@pytest.mark.parametrize("with_text", [True, False])
@pytest.mark.parametrize("n_turns", [2, 6, 900])
def test_unstated_milliseconds_are_read_with_a_warning(read, n_turns, with_text):
    transcript = read("a.json", scaled(1000, n_turns, with_text))
    assert turns(transcript)[-1][:2] == pytest.approx((2 * n_turns - 1.5, 2 * n_turns - 0.3))
    assert "milliseconds" in transcript.warnings[0]


@pytest.mark.parametrize("with_text", [True, False])
@pytest.mark.parametrize("per_second", [100, 8000, 48_000, 10_000_000])
def test_frames_samples_and_ticks_are_refused(read, per_second, with_text):
    with pytest.raises(InputError, match="start_ms and end_ms"):
        read("a.json", scaled(per_second, with_text=with_text))


def test_long_spans_may_be_seconds(read):
    assert read("a.csv", "speaker,start,end\nA,0,300\nB,301,600\n").spans[1].end_s == 600
    rows = "".join(f"A,{1000 * n},{1000 * n + 900}\n" for n in range(6))
    assert read("a.csv", f"speaker,start_s,end_s\n{rows}").spans[0].end_s == 900


@pytest.mark.parametrize(("stated", "duration_s"), [(9, 9), (2000, None), ("PT9S", None)])
def test_a_duration_that_is_not_seconds_is_left_out(read, stated, duration_s):
    transcript = read("a.json", {"duration": stated, "segments": [{"start": 1, "end": 2}]})
    assert (transcript.duration_s, bool(transcript.warnings)) == (duration_s, not duration_s)


@pytest.mark.parametrize("document", [{"segments": []}, {"metadata:transcript": []}, []])
def test_an_empty_list_is_a_transcript(read, document):
    assert read("a.json", document).spans == []


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", {"caller": "x"}),
        ("a.json", [1, 2]),
        ("a.json", {"transcript": "plain text"}),
        ("a.json", {"transcript": [{"role": "user", "text": "ja"}], "results": {"a": 1}}),
        ("a.csv", "id,audio_path\n1,a.wav\n"),
        ("a.txt", "Ann: good morning\nBo: well, well, well\n"),
        ("a.docx", "PK\x03\x04"),
    ],
)
def test_anything_else_is_refused_with_what_is_read(read, name, content):
    with pytest.raises(UnknownFormatError, match=f"{name}.*RTTM.*Deepgram.*Parquet"):
        read(name, content)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.rttm", "SPEAKER call 1 0.5\n", "line 1: expected the fields"),
        ("a.stm", ";;\nc A Ann soon 2 ja\n", "line 2: expected the fields"),
        ("a.ctm", "c A 1 2\n", "line 1: expected the fields"),
        ("a.csv", "channel,start,end\n0,1,2\n1,5,3\n", "row 3: 5.0 to 3.0 is not a span"),
        ("a.csv", "channel,start,end\n0,1,2\n1,5,900000\n", "row 3: .*within 24 hours"),
        ("a.csv", "channel,onset,offset,duration\n0,,2,1\n", "row 2: needs a number under onset"),
        ("a.csv", "channel,start,duration_ms\n0,1,2\n", "row 2: .*one states no unit"),
        ("a.jsonl", '{"start": 0, "duration": 1, "supervisions": []}', "row 1: .*lhotse cut"),
        ("a.json", '{"segments": [], "duration": 1e12}', "duration must be seconds"),
        ("a.json", '{"segments": [1]}', "list of objects"),
        ("a.json", [{"start": "soon", "end": 1}], "span 1: start and end must be numbers"),
        ("a.json", [{"start": 9, "end": 1}], "span 1: 9.0 to 1.0 is not a span"),
        ("a.json", '[{"start": 0, "end": Infinity}]', "span 1: 0.0 to inf is not a span"),
        ("a.json", [{"start": 0, "end": 1}, {"start": 2}], "no start and end for 1 of its 2"),
        ("a.json", "{", "not valid JSON"),
        ("a.TextGrid", "hello", "not a TextGrid"),
        ("a.TextGrid", LAYOUTS["chronological.TextGrid"] + "1 9", "breaks off"),
        ("a.vtt", "WEBVTT\n\n1 --> 2\nja\n", "line 3: expected times"),
        ("a.srt", "hello", "no cue"),
        ("a.cha", "hello", "not a CHAT"),
        ("a.cha", "@Begin\n*ANN:\tja .\n", "no start and end"),
        ("a.eaf", '<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', "document type"),
        ("a.eaf", "<html/>", "not an ELAN file"),
        ("a.txt", "1.0\t2.0\tAnn\nso\n", "line 2: expected a start"),
        ("a.wav", "", "is audio, where an annotation of timing was expected"),
    ],
)
def test_bad_content_is_named(read, name, content, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read(name, content)


def test_a_table_of_spans_is_told_from_a_manifest(tmp_path):
    spans = {"speaker": ["A"], "start": [0], "end": [1]}
    pq.write_table(pa.table(spans), tmp_path / "a.parquet")
    pq.write_table(pa.table({**spans, "audio_path": ["a.wav"]}), tmp_path / "b.parquet")
    (tmp_path / "a.csv").write_text(LAYOUTS["clock.csv"])
    (tmp_path / "b.csv").write_text("id,start,end\n1,2,3\n")
    (tmp_path / "c.parquet").write_text("no")
    found = [path.name for path in sorted(tmp_path.iterdir()) if is_span_table(str(path))]
    assert found == ["a.csv", "a.parquet"]
    assert not is_span_table(str(tmp_path / "absent.csv"))


def test_json_is_preferred_beside_audio():
    assert SUFFIXES[:3] == (".json", ".rttm", ".TextGrid")


@pytest.mark.parametrize("corpus", ["maptask", "primock57", "switchboard"])
def test_real_talk_is_speech_in_seconds_and_in_milliseconds(shared, read, corpus):
    table = pq.read_table(shared / "data" / "timing" / f"{corpus}.parquet")
    assert all(map(is_speech, table["text"].drop_null().unique().to_pylist()))
    rows = table.slice(0, 3000).to_pylist()
    in_ms = [{**r, "start": round(1000 * r["start"]), "end": round(1000 * r["end"])} for r in rows]
    for records in (rows, in_ms):
        ends_s = [span.end_s for span in read("a.json", records).spans]
        assert ends_s == pytest.approx([row["end"] for row in rows], abs=0.001)
