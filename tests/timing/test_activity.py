import numpy as np

from tests.support import drawn
from turnnat_ray.timing.activity import clean, downsample
from turnnat_ray.timing.labels import NO_LABEL, native_targets, state_labels
from turnnat_ray.timing.words import could_be_backchannel, words


def test_cleaning_erases_blips_before_it_fills_gaps():
    before = drawn("...#######..##...#######........###...####...")
    after_ = drawn("##########.......#######.....................")
    # The erased blip leaves a gap of seven frames, which is too long to fill.
    assert np.array_equal(clean(before), after_)


def test_cleaning_keeps_a_short_run_at_the_end_only():
    assert np.array_equal(clean(drawn("##..........##")), drawn("............##"))


def test_downsampling_needs_half_of_what_a_group_has():
    assert np.array_equal(downsample(drawn("##..#...#"), 4), drawn("#.#"))


def test_a_state_has_one_bit_per_speaker_and_bin():
    # Each mark is 200 ms; the bins after the first frame take 1, 2, 3 and 4 marks.
    future = drawn("#..##.....", ".#......##", frames_per_mark=10)
    activity = np.pad(future, ((0, 0), (4, 0)))
    assert state_labels(activity, 12.5, 2).tolist() == [0b1010_0101, NO_LABEL]


def test_native_targets_are_shares_of_each_bin():
    activity = drawn(".##" + "." * 23, "." * 20 + "######", frames_per_mark=4)
    targets, valid = native_targets(activity, 26)
    np.testing.assert_allclose(targets[0], [2 / 3, 0, 0, 0, 0, 0, 0, 6 / 13])
    assert valid.tolist() == [True] + [False] * 25


def test_words_are_counted_in_any_script():
    assert len(words("我想订一张票")) == 6
    assert len(words("मुझे टिकट चाहिए")) == 3
    assert words("[noise] Don't, Ёлка!") == ["don't", "ёлка"]


def test_questions_are_not_backchannels():
    texts = ["Uh-huh.", "", "嗯", "yeah?", "oh why", "Tuesday"]
    assert [could_be_backchannel(text) for text in texts] == [True] * 3 + [False] * 3
