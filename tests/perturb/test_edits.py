"""The five edits, checked on the timing that they produce."""

import numpy as np
import pytest

from tests.support import scripted_talk
from turnnat_ray.perturb.candidates import choose, find_candidates
from turnnat_ray.perturb.edit import render_timing
from turnnat_ray.perturb.layout import TurnLayout
from turnnat_ray.perturb.settings import EDIT_TYPES, EditSettings
from turnnat_ray.timing.segments import Segments


def layout_of(annotation):
    return TurnLayout(
        (annotation.speech_ms(0), annotation.speech_ms(1)), annotation.duration_ms, annotation
    )


def pairs(edit_type, **settings):
    talk = scripted_talk(3, duration_s=1200)
    candidates, _ = find_candidates(layout_of(talk), edit_type, EditSettings(**settings), 1, 10)
    assert len(candidates) >= 5
    return [(candidate, *render_timing(candidate, talk)) for candidate in candidates]


def moved_ms(natural, edited):
    """Return how far each span moved, given that both clips hold the same spans."""
    return np.concatenate(
        [
            edited.spans_ms[edited.channels == c] - natural.spans_ms[natural.channels == c]
            for c in (0, 1)
        ]
    )


@pytest.mark.parametrize(
    ("edit_type", "low_ms", "high_ms"),
    [("early_entry", -2500, -1200), ("late_response", 1200, 2000)],
)
def test_a_moved_reply_takes_all_that_follows_along(edit_type, low_ms, high_ms):
    for candidate, natural, edited in pairs(edit_type):
        shift = candidate.edit.growth_ms
        assert low_ms <= shift <= high_ms
        assert set(moved_ms(natural, edited).ravel()) == {0, shift}
        overlap = [clip.activity().all(axis=0).sum() for clip in (natural, edited)]
        assert (overlap[1] > overlap[0] + 10) == (edit_type == "early_entry")


def test_a_removed_reply_leaves_a_compacted_pause():
    for candidate, natural, edited in pairs("hold_instead_of_shift"):
        speaker = "ab".index(candidate.edit.details["speaker_channel"])
        start, end = (time - candidate.start_ms for time in candidate.edit.span_ms)
        assert 500 <= end - start <= 1500
        assert start in edited.speech_ms(speaker)[:, 1]
        assert end in edited.speech_ms(speaker)[:, 0]
        assert layout_of(edited).is_silent(1 - speaker, start - 900, end + 900)
        assert 1200 <= candidate.edit.details["removed_duration_ms"] <= 8000
        assert (edited.channels != speaker).sum() < (natural.channels != speaker).sum()


def test_an_inserted_turn_comes_from_outside_the_clip():
    for candidate, natural, edited in pairs("shift_instead_of_hold"):
        donor = candidate.edit.splices[0]
        assert 1000 <= donor.length_ms <= 4000
        assert len(edited.texts) == len(natural.texts) + 1
        assert not candidate.start_ms < donor.donor_ms < candidate.start_ms + natural.duration_ms


@pytest.mark.parametrize("count", [2, 3])
def test_backchannels_are_distinct_and_800_ms_apart(count):
    for candidate, natural, edited in pairs("excessive_backchannel", bc_insert_count=count):
        splices = candidate.edit.splices
        assert len({splice.donor_ms for splice in splices}) == count
        assert set(np.diff([splice.start_ms for splice in splices])) == {800}
        assert len(edited.texts) == len(natural.texts) + count
        assert edited.duration_ms == natural.duration_ms


def test_with_text_the_same_word_is_not_distinct():
    talk = scripted_talk(3, duration_s=1200)
    texts = ["yeah" if end - start < 500 else "this is a full turn" for start, end in talk.spans_ms]
    layout = layout_of(Segments(talk.channels, talk.spans_ms, texts, talk.duration_ms))
    candidates, reasons = find_candidates(layout, "excessive_backchannel", EditSettings(), 1, 10)
    assert not candidates
    assert reasons == {"a listener has under 2 distinct backchannels": 2}


@pytest.mark.parametrize("edit_type", EDIT_TYPES)
@pytest.mark.parametrize("pair_crop", ["content", "length"])
def test_crops_are_guarded(edit_type, pair_crop):
    for candidate, natural, edited in pairs(edit_type, pair_crop=pair_crop):
        assert 20_000 <= edited.duration_ms <= 25_000
        assert pair_crop == "content" or natural.duration_ms == edited.duration_ms
        edges = np.array(list(candidate.edit.times_ms.values())) - candidate.start_ms
        assert 5000 <= edges.min() <= edges.max() <= edited.duration_ms - 2000
        for clip in (natural, edited):
            assert 350 <= clip.spans_ms.min() <= clip.spans_ms.max() <= clip.duration_ms - 350


def test_quota_spreads_over_recordings_before_reusing_one():
    counts = {"late_response": {"a": 5, "b": 5, "c": 1}, "early_entry": {"a": 9, "b": 0, "c": 0}}
    assert choose(counts, 2) == [
        ("a", "early_entry", 0),
        ("a", "early_entry", 1),
        ("b", "late_response", 0),
        ("c", "late_response", 0),
    ]
