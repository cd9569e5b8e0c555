"""`word_surprise`, `turn_surprise`, their findings, and the check that they take no shortcut."""

import json
import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from tests.support import DEMO_CALL, read_csv, run, write_csv, write_timing
from tests.wordings import spoken
from turnnat_ray.call import Call
from turnnat_ray.scoring.analysis import Rules
from turnnat_ray.scoring.judge import judge
from turnnat_ray.scoring.rows import event_rows
from turnnat_ray.stats import BlockSums
from turnnat_ray.summary.pairs import shortcut_check
from turnnat_ray.summary.tally import WordSupply, unlike_words, word_supply
from turnnat_ray.timing.segments import Segments
from turnnat_ray.vad.loading import annotated_speech
from turnnat_ray.vad.settings import VadSettings

OPENING = [
    (1, 0.5, "so how can i help you today"),
    (0, 0.4, "well i would like to move my appointment"),
    (1, 0.4, "okay what day would be better for you"),
]
CLOSING = [(1, 0.4, "all right that should be fine"), (0, 0.4, "oh that's great thanks a lot")]
BEGUN, RESUMED = (0, 0.4, "i was hoping that we could do it on the"), "last day of the month"
NATURAL = [*OPENING, BEGUN, (0, 0.7, RESUMED), *CLOSING]
INSERTED = [
    *OPENING,
    BEGUN,
    (1, 0.35, "and then they sold the house"),
    (0, 0.35, RESUMED),
    *CLOSING,
]
SPANISH = [
    (1, 0.5, "buenos días en qué le puedo ayudar"),
    (0, 0.4, "no me ha llegado la tarjeta a casa"),
    (1, 0.4, "me dice su nombre por favor"),
    (0, 0.4, "claro ahora mismo se lo digo"),
]


def judged(lines, **fields):
    said = spoken(*lines)
    speech = annotated_speech(said, VadSettings())
    return judge(Call(speech, ("caller", "clerk"), **{"words": said} | fields), Rules())


def findings(lines, **fields):
    return [
        row["word_finding"]
        for row in event_rows("call", judged(lines, **fields).analysis)
        if "word_finding" in row
    ]


def test_words_catch_the_inserted_turn_that_timing_prefers():
    natural, inserted = judged(NATURAL).scores, judged(INSERTED).scores
    change = {name: inserted[name] - natural[name] for name in natural if "surprise" in name[-8:]}
    assert change["timing_surprise"] < 0 < 0.5 < change["turn_surprise"]
    assert change["word_surprise"] > 1
    assert inserted["no_words_baseline"] < natural["no_words_baseline"]


def test_a_late_reply_raises_turn_surprise_and_leaves_word_surprise():
    late = [*NATURAL[:-2], (1, 3, CLOSING[0][2]), CLOSING[1]]
    natural, late = judged(NATURAL).scores, judged(late).scores
    assert late["turn_surprise"] > natural["turn_surprise"] + 0.5
    assert late["word_surprise"] == pytest.approx(natural["word_surprise"], abs=0.05)


def test_punctuation_shows_an_unanswered_question_and_a_reply_into_a_sentence():
    def is_odd(ending, channel):
        lines = [(c, gap_s, f"{text}.") for c, gap_s, text in OPENING]
        lines += [
            (0, 0.4, f"can we do it on friday{ending}"),
            (channel, 0.8, "that is a good day."),
        ]
        rows = event_rows("call", judged(lines).analysis)
        return [row["word_surprise"] for row in rows][-1] >= 5

    assert [is_odd(*case) for case in (("?", 0), ("", 1), (".", 0), ("?", 1))] == [1, 1, 0, 0]
    unpunctuated = event_rows("call", judged(OPENING + CLOSING[::-1]).analysis)
    assert max(row["word_surprise"] for row in unpunctuated) < 5


def test_the_baseline_reads_no_words():
    backwards = [(c, wait_s, " ".join(text.split()[::-1])) for c, wait_s, text in NATURAL]
    natural, garbled = judged(NATURAL).scores, judged(backwards).scores
    assert garbled["no_words_baseline"] == natural["no_words_baseline"]
    assert garbled["turn_surprise"] > natural["turn_surprise"]


def test_a_finding_quotes_the_words_that_were_broken_into():
    assert findings(NATURAL) == []
    assert findings(INSERTED) == [
        "0:11 clerk came in after “could do it on the”, where people rarely do"
    ]
    assert findings(INSERTED, may_quote=False) == [
        "0:11 clerk came in after words that seldom end a turn"
    ]


def test_no_finding_blames_a_user_a_long_wait_or_a_sentence_that_ended():
    def around(text, wait_s):
        return [*OPENING, (0, 0.4, text), (1, wait_s, "okay let me have a look at that")]

    assert len(findings(around("and my number is", 0.5), agent=1)) == 1
    assert findings(around("and my number is", 0.5), agent=0) == []
    assert findings(around("and my number is", 4)) == []
    assert findings(around("and my number is?", 0.5)) == []


@pytest.mark.parametrize("hidden", ["[REDACTED]", "****", "<pii>", "… …"])
def test_a_hidden_or_missing_last_word_is_no_ending(hidden):
    lines = [*OPENING, (0, 0.4, f"please send it to the {hidden}"), *CLOSING]
    assert findings([*OPENING, (0, 0.4, "please send it to the"), *CLOSING])
    assert findings(lines) == []
    assert np.isnan(judged(lines).analysis.words.surprise.fit).sum() == 1


def test_a_quote_from_inside_a_long_segment_is_of_that_moment(tmp_path):
    told = " ".join(f"w{n}" for n in range(40))
    said = Segments.of([(0, 0, 3, "so tell me"), (1, 4, 24, told), (0, 8, 13, "hold on now")])
    talk = write_timing(tmp_path / "talk.json", said)
    for speakers, table, column, expected in (
        ("a,b", "events", "said_before", "w0 w1 w2 w3 w4 w5 w6 w7"),
        ("agent,b", "faults", "user_said", "w18 … w19"),
    ):
        flags = "--speakers", speakers, "--output-dir", tmp_path / table
        assert run("score", "--timing", talk, *flags) == 0
        (quote,) = filter(
            None, (row[column] for row in read_csv(tmp_path / table / f"{table}.csv"))
        )
        assert expected in quote
        assert "w39" not in quote


def test_a_prompts_words_are_in_no_figure():
    whole, rest = judged(INSERTED), judged(INSERTED, score_from_s=16)
    assert rest.scores["word_surprise"] < 1 < 1.5 < whole.scores["word_surprise"]
    assert (whole.scores["num_word_findings"], rest.scores["num_word_findings"]) == (1, 0)


def one_sided(said):
    texts = [text * int(channel) for text, channel in zip(said.texts, said.channels, strict=True)]
    return replace(said, texts=texts)


@pytest.mark.parametrize(
    ("lines", "fields", "reason"),
    [
        (NATURAL, {"words": None}, "there are no words"),
        (NATURAL, {"words": None, "excerpts": spoken(*NATURAL)}, "only excerpts"),
        (NATURAL, {"words": one_sided(spoken(*NATURAL))}, "no words at most changes"),
        (NATURAL, {"language": "de"}, "the language is de"),
        (SPANISH, {}, "not in the word model's language, en"),
        (SPANISH, {"language": "en"}, "not in the word model's language, en"),
        ([(c, 0.4, "你好 我想 改一下 明天的 预约") for c in (0, 1, 0, 1)], {}, "not in the word"),
        ([(c, 0.4, "1 2 3 4 5 6") for c in (0, 1, 0, 1)], {}, "not in the word"),
        ([(0, 0.5, "hello there"), (1, 0.4, "hello")], {}, "no timing_surprise either"),
    ],
)
def test_both_scores_are_missing_with_the_reason(lines, fields, reason):
    found = judged(lines, **fields)
    assert reason in found.scores["no_turn_surprise_reason"]
    for scores in (found.scores, *(speaker.scores for speaker in found.speakers)):
        assert scores["turn_surprise"] is scores["word_surprise"] is None


def test_a_call_of_numbers_is_still_english():
    digits = [(0, 0.4, "4 1 5 5 5 5 0 1 9 9"), (1, 0.4, "okay 4 1 5 5 5 5 0 1 9 9")] * 2
    assert judged(digits, language="english").scores["no_turn_surprise_reason"] is None


def test_the_shortcut_check_catches_a_score_that_only_knows_that_shifts_are_rare():
    rng = np.random.default_rng(0)
    is_shift = rng.random((400, 8)) < 0.3
    plain = np.where(is_shift, -np.log(0.3), -np.log(0.7)).mean(axis=1)
    shares, blind = is_shift.mean(axis=1), rng.exponential(size=is_shift.shape).mean(axis=1)
    assert shortcut_check(plain, shares) > 0.99
    assert shortcut_check(blind, shares) == pytest.approx(0.5, abs=0.07)
    assert shortcut_check(plain[:10], shares[:10]) is None


def corpus(folder, **scripts):
    rows = [
        {"id": f"{name}{n}", "timing_path": write_timing(folder / f"{name}{n}.json", said)}
        | {"system": name}
        for name, said in scripts.items()
        for n in range(2)
    ]
    return write_csv(folder / "corpus.csv", rows)


@pytest.mark.slow
def test_groups_show_turn_surprise_only_if_all_have_words_and_never_rank_by_it(tmp_path, capsys):
    def ranked(**scripts):
        flags = "--group-by", "system", "--output-dir", tmp_path / "out"
        assert run("score", "--manifest", corpus(tmp_path, **scripts), *flags) == 0
        groups = json.loads((tmp_path / "out" / "metrics.json").read_text())["groups"]
        return [one["name"] for one in groups], " ".join(capsys.readouterr().out.split())

    sane, odd = spoken(*NATURAL), spoken(*INSERTED)
    order, printed = ranked(sane=sane, odd=odd)
    assert order == ["odd", "sane"]
    assert "Best first by clipped offset" in printed
    assert printed.index("Turn surprise") < printed.index("Timing surprise")
    assert re.search("odd0: 0:1. channel 1 came in after words .* could do it on the”", printed)
    assert "came in after" in (tmp_path / "out" / "report.html").read_text()

    order, printed = ranked(sane=replace(sane, texts=[""] * len(sane.texts)), odd=odd)
    assert order == ["odd", "sane"]
    assert "Recordings 2 2 Timing surprise" in printed
    assert (
        "Not compared: turn surprise. That is because only 0 of 2 scored recordings in sane"
        in printed
    )
    assert "No turn_surprise for 2 recordings, as there are no words" in printed


def test_the_same_calls_get_no_verdict_where_the_worst_lack_words(tmp_path, capsys):
    sane, odd = spoken(*NATURAL), spoken(*INSERTED)
    bare = replace(odd, texts=[""] * len(odd.texts))
    for name, worst in (("all", odd), ("some", bare)):
        (tmp_path / name).mkdir()
        talks = corpus(tmp_path / name, a=sane, b=sane, c=worst)
        assert run("score", "--manifest", talks, "--output-dir", tmp_path / name / "out") == 0
    capsys.readouterr()
    runs = tmp_path / "all" / "out", tmp_path / "some" / "out"
    assert run("compare", *runs, "--fail-if", "new-old.turn_surprise>9") == 4
    printed = " ".join(capsys.readouterr().out.split())
    assert "only 4 of 6 scored recordings in new have a turn_surprise" in printed
    assert "Turn surprise went" not in printed


def supply(source, n_scored=100, n_whisper=0):
    own, sources = BlockSums(1), ["whisper"] * n_whisper + [source] * (100 - n_whisper)
    scores = pa.array([2.0] * n_scored + [None] * (100 - n_scored), pa.float64())
    columns = {"words_from": pa.array(sources, pa.string()), "turn_surprise": scores}
    for name, terms in word_supply(pa.table(columns), np.ones(100, bool)).items():
        own.add(name, np.zeros(100, int), terms)
    return WordSupply.of(own)


@pytest.mark.parametrize(
    ("other", "scores_reason", "faults_reason"),
    [
        (supply("transcript", 99, n_whisper=3), "", ""),
        (supply("transcript", 90), "only 90 of 100", ""),
        (supply("transcript", n_whisper=30), "Whisper heard 0% of v1 and 30% of v2", ""),
        (supply("whisper"), "--transcribe always", "most of v1 has transcripts, and most of v2"),
        (supply(None, 0), "only 0 of 100", "most of v2 no words"),
    ],
)
def test_groups_are_subtracted_only_where_their_words_are_alike(
    other, scores_reason, faults_reason
):
    reasons = unlike_words({"v1": supply("transcript"), "v2": other}, of_agents=True)
    for name, expected in (("turn_surprise", scores_reason), ("faults_per_min", faults_reason)):
        assert expected in reasons[name] if expected else name not in reasons
    assert not reasons.keys() & {"timing_surprise", "gap_p50_s"}
    assert unlike_words({"v1": supply(None, 0), "v2": supply(None, 0)}, of_agents=True) == {}


def test_a_run_without_words_says_so_once_and_fails_a_limit_on_them(tmp_path, capsys):
    said = spoken(*NATURAL)
    talk = write_timing(tmp_path / "talk.json", replace(said, texts=[""] * len(said.texts)))
    flags = "--output-dir", tmp_path / "out", "--fail-if", "turn_surprise>9"
    assert run("score", "--timing", talk, *flags) == 4
    printed = capsys.readouterr().out
    assert printed.count("No turn_surprise, as there are no words") == 1
    assert "Turn surprise" not in printed


def test_no_quotes_keeps_a_findings_words_out(tmp_path):
    talk = write_timing(tmp_path / "talk.json", spoken(*INSERTED))
    assert run("score", "--timing", talk, "--no-quotes", "--output-dir", tmp_path / "out") == 0
    for name in ("events.csv", "summary.md", "highlights.json", "report.html"):
        text = (tmp_path / "out" / name).read_text()
        assert "seldom end a turn" in text
        assert "do it on" not in text


def test_audio_with_a_transcript_beside_it_gets_the_scores(tmp_path):
    assert run("score", DEMO_CALL, "--output-dir", tmp_path) == 0
    (row,) = read_csv(tmp_path / "segment_scores.csv")
    assert float(row["word_surprise"]) > 0
    assert float(row["turn_surprise"]) != float(row["no_words_baseline"])
    assert (row["words_from"], row["no_turn_surprise_reason"]) == ("transcript", "")


@pytest.mark.slow
def test_on_switchboards_dev_part_all_five_types_are_caught_without_the_shortcut(
    shared, tmp_path, capsys
):
    talks = "--natural-csv", shared / "data/timing/switchboard.parquet", "--partition", "dev"
    pairs = "--limit", 60, "--perturbation-type", "all", "--per-type", 30, "--no-report"
    assert run("perturb-and-score", *talks, *pairs, "--output-dir", tmp_path) == 0
    rows = {row["type"]: row for row in read_csv(tmp_path / "scores" / "metrics.csv")}
    accuracy = {kind: float(row["turn_surprise_pairwise_accuracy"]) for kind, row in rows.items()}
    assert len(accuracy) == 6
    assert accuracy["overall"] >= 0.9
    assert min(accuracy.values()) >= 0.75
    assert float(rows["shift_instead_of_hold"]["no_words_baseline_pairwise_accuracy"]) < 0.2
    check = float(rows["overall"]["word_surprise_shortcut_check"])
    assert check < 0.6
    printed = " ".join(capsys.readouterr().out.split())
    assert f"word surprise {check:.2f}" in printed
    assert "No-words baseline" in printed
