from dataclasses import replace

import pytest

from tests.support import DEMO_CALL, drawn
from turnnat_ray.audio.source import AudioSource, open_audio
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.eot.labels import derive_points, place_points
from turnnat_ray.eot.points import Point, read_points
from turnnat_ray.errors import InputError
from turnnat_ray.vad.loading import load_speech
from turnnat_ray.vad.settings import VadSettings
from turnnat_ray.vad.speech import ChannelHealth, Speech

# A mark is 0.2 s. Each drawing is about the user's first silence.
SCENES = {
    "the user goes on": ("hold", "#####...#####", "............."),
    "after a backchannel": ("hold", "######...######", ".....##........"),
    "the partner replies": ("eot", "#####................###", "......########.........."),
    "briefly": ("eot", "#####.......######", "......####........"),
    "very late": ("eot", "#####" + "." * 36, "." * 33 + "########"),
    "in slight overlap": ("eot", "######...........", ".....########...."),
    "in two breaths": ("eot", "#####............", "......###..###..."),
    "a bot barges in": ("hold", "#####....########....", ".......###########..."),
    "or is barged in on": (
        "user_went_on_after_takeover",
        "######......########....",
        ".......##############...",
    ),
    "the user gives way": ("user_was_interrupted", "########.........", "...###########..."),
    "the user's backchannel": ("partner_had_the_floor", "......##........", "#####....######."),
    "the user gets no answer": ("nobody_went_on", "###" + "." * 18 + "###", "." * 24),
    "the recording ends": ("nobody_went_on", "#####....", "........."),
}


def points_of(user, partner, frames_per_mark=10, **fields):
    speech = Speech.of(drawn(user, partner, frames_per_mark=frames_per_mark))
    return list(derive_points(replace(speech, **fields), user=0))


@pytest.mark.parametrize("scene", SCENES)
def test_a_silence_is_labelled_by_what_follows(scene):
    expected, user, partner = SCENES[scene]
    point = points_of(user, partner)[0]
    assert (point.reason or point.label) == expected
    assert (point.label == "unclear") == (expected not in ("eot", "hold"))
    start_us = 200_000 * (user.index("#.") + 1)
    assert (point.silence_start_us, point.time_us) == (start_us, start_us + 200_000)


def test_pauses_are_no_holds_once_the_partners_line_is_dead():
    points = points_of(
        "#####..#####..#####",
        "." * 19,
        health=[ChannelHealth(1, None, None, dead_from_s=s) for s in (None, 2)],
    )
    assert [point.reason or point.label for point in points] == ["hold", "partner_line_was_dead"]


def test_a_turn_runs_through_holds_and_starts_anew_after_the_partners():
    user, partner = "##..###..................##...#", ".........########.............."
    points = points_of(user, partner)
    assert [(point.label, point.turn_us) for point in points] == [
        ("hold", 400_000),
        ("eot", 1_400_000),
        ("hold", 400_000),
    ]


def test_a_silence_too_short_to_ask_about_gives_no_point():
    def n_points(gap):
        return len(points_of("#" * 50 + "." * gap + "#" * 50, "." * (100 + gap), 1))

    assert (n_points(9), n_points(10)) == (0, 1)
    assert not points_of("....", "####")


def test_given_points_get_the_silences_and_labels_of_the_whole_recording():
    source = AudioSource((str(DEMO_CALL),))
    speech = load_speech(Recording("call", source), VadSettings(), None)
    derived = [p for p in derive_points(speech, user=1) if p.time_us > 30e6]
    in_speech = Point(derived[0].silence_start_us - 300_000, "hold")
    marked_early = [Point(p.silence_start_us - 60_000, "hold") for p in derived]
    with open_audio(source) as audio:
        first, *placed = place_points(audio, 1, [in_speech, *marked_early], VadSettings())
    assert first == in_speech
    assert {point.rule_label for point in placed} >= {"eot", "hold"}
    assert [point.rule_label for point in placed] == [point.label for point in derived]
    assert [point.silence_start_us for point in placed] == pytest.approx(
        [point.silence_start_us for point in derived], abs=40_000
    )


def points_in(tmp_path, text, skip_others=False):
    (tmp_path / "points.csv").write_text(text)
    return read_points(str(tmp_path / "points.csv"), {"a", "-b"}, skip_others)


def test_a_typed_id_finds_a_decomposed_file_name(tmp_path):
    (path := tmp_path / "points.csv").write_text("id,time_s,label\nzo\u00eb,1,eot\n", "utf-8")
    assert list(read_points(str(path), {"zoe\u0308"}, False)) == ["zoe\u0308"]


def test_points_are_read_as_people_write_them(tmp_path):
    text = (
        "id,time_s,label,silence_start_s,silence_end_s\n"
        'a,"8,0305", EOT ,,\na,2.3,hold,2.1,2.9\na,5,unclear,,\n\'-b,4,hold,2.1,2.9\nc,1,eot,,\n'
    )
    assert points_in(tmp_path, text, skip_others=True) == {
        "a": [Point(2_300_000, "hold", 2_100_000, 2_900_000), Point(8_030_500, "eot")],
        "-b": [Point(4_000_000, "hold")],
    }


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,1,end", "row 2: label must be eot, hold or unclear, not 'end'"),
        ("a,1:30,eot", "row 2: time_s must be a number"),
        ("a,0,eot", "row 2: time_s must be a time after the recording's start"),
        ("c,1,eot", "row 2: the manifest has no recording with the id 'c'"),
        ("a,1,eot\na,1.0,hold", "row 3: row 2 already has this id and time"),
        ("a,1,unclear", "has no eot or hold point"),
    ],
)
def test_a_bad_point_is_named(tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        points_in(tmp_path, f"id,time_s,label\n{rows}\n")


def test_a_missing_column_is_named(tmp_path):
    with pytest.raises(InputError, match="lacks time_s"):
        points_in(tmp_path, "id,time,label\na,1,eot\n")
