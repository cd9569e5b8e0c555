"""Transcripts as services and editors really write them give the true times, or a clear error."""

import gzip
import json

import numpy as np
import pytest

import turnnat_ray as tn
from tests.support import DEMO_CALL, read_csv, run, write_csv
from turnnat_ray.errors import InputError
from turnnat_ray.models.whisper.transcriber import language_code
from turnnat_ray.models.words import tokens
from turnnat_ray.timing.words import words

TURNS = [(0, 1, 3), (1, 4, 6), (0, 6.5, 9), (1, 10, 12)]
LATENCIES_S = [1, 0.5, 1]


@pytest.fixture
def saved(tmp_path):
    def saved(name, content):
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return str(tmp_path / name)

    return saved


def latencies_s(*paths, **options):
    return tn.judge(*paths, **options).turns["latency_s"].to_pylist()


def timed_words(n_each=4):
    edges = ((who, np.linspace(start, end, n_each + 1).tolist()) for who, start, end in TURNS)
    return [(who, own[n], own[n + 1]) for who, own in edges for n in range(n_each)]


def test_azures_phrases_without_words_are_silence(saved):
    phrases = [
        {"channel": who, "offsetInTicks": 1e7 * start, "durationInTicks": 1e7 * (end - start)}
        | {"nBest": [{"display": text}]}
        for text, spans in (("Right then.", TURNS), ("", [(0, 3, 6.5), (1, 6, 10)]))
        for who, start, end in spans
    ]
    assert latencies_s(saved("a.json", {"recognizedPhrases": phrases})) == LATENCIES_S


def test_googles_words_give_no_latency_if_they_hide_the_silences(saved):
    def response(spans):
        said = [
            {"word": "so", "startTime": f"{start}s", "endTime": f"{end}s", "speakerTag": who + 1}
            for who, start, end in spans
        ]
        return {"results": [{"alternatives": [{"words": said}]}]}

    true = timed_words(8)
    padded = [(who, true[n - 1][2] if n == 16 else a, b) for n, (who, a, b) in enumerate(true)]
    judged = tn.judge(saved("padded.json", response(padded)))
    assert (len(judged.turns), judged.scores["timing_surprise"]) == (0, None)
    assert "silence before them" in judged.scores["unscored_reason"]
    assert latencies_s(saved("apart.json", response(TURNS))) == LATENCIES_S


def test_the_wait_before_words_that_share_an_instant_is_left_out(saved):
    said = [
        {"text": "so", "type": "word", "speaker_id": f"speaker_{who}"}
        | ({"start": 3, "end": 3} if 4 <= start < 5.5 else {"start": start, "end": end})
        for who, start, end in timed_words()
    ]
    judged = tn.judge(saved("a.json", {"language_code": "en", "words": said}))
    assert judged.turns["latency_s"].to_pylist() == LATENCIES_S[1:]
    assert "share one instant" in judged.scores["warnings"]


@pytest.mark.parametrize("tier", ["we {} walked down there .", "we walked down {} there ."])
def test_a_chat_utterance_keeps_its_length_where_words_lack_times(saved, tier):
    lines = [
        f"*P{who}:\twe walked down there . {start}_{end}\n%wor:\t"
        + tier.format(f"{start + shift}_{start + shift + 300}")
        for who, start, end in (map(int, (w, 1000 * a, 1000 * b)) for w, a, b in TURNS)
        for shift in [0 if tier.startswith("we {}") else 900]
    ]
    assert latencies_s(saved("a.cha", "\n".join(["@Begin", *lines, "@End"]))) == LATENCIES_S


def elan(spans, origin_ms, stated_origin_ms):
    slots, tiers = [], {"caller": [], "agent": []}
    for n, span in enumerate(spans):
        for edge in ("start", "end"):
            time_ms = round(1000 * span[edge]) - origin_ms
            slots.append(f'<TIME_SLOT TIME_SLOT_ID="{edge}{n}" TIME_VALUE="{time_ms}"/>')
        tiers[list(tiers)[span["channel"]]].append(
            f'<ALIGNABLE_ANNOTATION TIME_SLOT_REF1="start{n}" TIME_SLOT_REF2="end{n}">'
            "<ANNOTATION_VALUE>right then</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION>"
        )
    body = "".join(f'<TIER TIER_ID="{name}">{"".join(own)}</TIER>' for name, own in tiers.items())
    media = f'<MEDIA_DESCRIPTOR MIME_TYPE="audio/*" TIME_ORIGIN="{stated_origin_ms}"/>'
    return f"<ANNOTATION_DOCUMENT>{media}{''.join(slots)}{body}</ANNOTATION_DOCUMENT>"


def test_elans_media_offset_is_added_and_a_transcript_that_fits_badly_is_named(saved):
    spans = json.loads(DEMO_CALL.with_suffix(".json").read_text())["segments"]
    spans = [span for span in spans if span["start"] >= 3]
    fitting, shifted = (
        tn.judge(str(DEMO_CALL), timing=saved(f"{ms}.eaf", elan(spans, 3000, ms)))
        for ms in (3000, 0)
    )
    assert fitting.speaker_scores["role"].to_pylist() == ["user", "agent"]
    assert ["each fit a channel" in one.scores["warnings"] for one in (fitting, shifted)] == [0, 1]


@pytest.mark.slow
def test_an_annotation_for_each_speaker_makes_one_conversation(saved, tmp_path, capsys):
    doctor, patient = (
        saved(f"{name}.csv", "speaker,start,end\n" + "".join(f"x,{a},{b}\n" for a, b in own))
        for name, own in (("doctor", [(1, 3), (6.5, 9)]), ("patient", [(4, 6), (10, 12)]))
    )
    row = {"id": "visit", "timing_path": doctor, "second_timing_path": patient}
    for given in (
        [doctor, patient],
        ["--timing", doctor, "--timing", patient],
        ["--manifest", write_csv(tmp_path / "m.csv", [row])],
    ):
        assert run("score", *given, "--output-dir", tmp_path / "out") == 0
        turns = read_csv(tmp_path / "out" / "turns.csv")
        found = [(one["speaker"], float(one["latency_s"])) for one in turns]
        assert found == [("patient", 1), ("doctor", 0.5), ("patient", 1)]
    both = saved("both.csv", "speaker,start,end\na,1,3\nb,4,6\n")
    assert run("score", doctor, both, "--output-dir", tmp_path / "out") == 2
    assert "stands for one" in capsys.readouterr().err
    with pytest.raises(SystemExit):
        run("score", *["--timing", doctor] * 3)


def test_bedrocks_segments_and_words_are_read(saved):
    def entry(who, start, end):
        times = {"start_timestamp_millis": 1000 * start, "end_timestamp_millis": 1000 * end}
        return times | {"speaker": {"speaker_label": f"spk_{who}"}}

    segments = [entry(*turn) | {"text": "Right then."} for turn in TURNS]
    assert latencies_s(saved("a.json", {"audio_segments": segments})) == LATENCIES_S
    items = [
        entry(who, start + 0.25, end) | {"item_index": n, "content": "Right"}
        for n, (who, start, end) in enumerate(TURNS)
    ]
    segments = [one | {"audio_item_indices": [n]} for n, one in enumerate(segments)]
    path = saved("b.json", {"audio_segments": segments, "audio_items": items})
    assert latencies_s(path) == [1.25, 0.75, 1.25]


def test_an_elevenlabs_conversation_is_refused_for_its_lack_of_ends(saved):
    turns = [{"role": "agent", "message": "Hello", "time_in_call_secs": 0}]
    with pytest.raises(InputError, match="no end times; score the recording, with this"):
        tn.judge(saved("a.json", {"conversation_id": "c", "transcript": turns}))


def test_teams_times_need_no_padding(saved):
    cues = (f"0:0:{a:.2f} --> 0:0:{b:.2f}\n<v P{who}>Right then.</v>\n" for who, a, b in TURNS)
    assert latencies_s(saved("a.vtt", "\n".join(["WEBVTT\n", *cues]))) == LATENCIES_S


def test_deepgrams_speaker_holds_until_the_next(saved):
    cues = [(0, 1, 3), (1, 4, 5), (None, 5, 6), (0, 6.5, 9), (1, 10, 12)]
    text = "\n".join(
        f"{n}\n00:00:{a:06.3f} --> 00:00:{b:06.3f}\n{f'[speaker {who}]' * (who is not None)}\nSo.\n"
        for n, (who, a, b) in enumerate(cues, 1)
    )
    assert latencies_s(saved("a.srt", text.replace("\n\nSo", "\nSo"))) == LATENCIES_S


def test_languages_are_found_under_whispers_codes():
    stated = ("nb-NO", "fil-PH", "eng", "deu", "cmn", "yue", "tl")
    assert [*map(language_code, stated)] == ["no", "tl", "en", "de", "zh", "yue", "tl"]


@pytest.mark.slow
@pytest.mark.parametrize("piece", ["a", "[", "<", "(", "{", "[ ", "<v "])
def test_a_megabyte_of_one_mark_is_read_to_its_end(saved, piece):
    """A pattern that started afresh at every mark would never finish."""
    text = piece * (1_000_000 // len(piece))
    cues = (f"00:{a:06.3f} --> 00:{b:06.3f}\n<v P{who}>so\n" for who, a, b in TURNS)
    path = saved("a.vtt", "\n".join(["WEBVTT\n", *cues]).replace(">so", f">{text} so", 1))
    assert latencies_s(path) == LATENCIES_S
    assert words(f"{text} so")[-1] == tokens.tokens(f"{text} so", "en")[-1] == "so"


@pytest.mark.slow
def test_a_table_of_endless_empty_rows_is_refused(tmp_path):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"speaker,start,end\n" + b"\n" * 30_000_000))
    with pytest.raises(InputError, match="empty rows"):
        tn.judge(str(tmp_path / "a.csv.gz"))
