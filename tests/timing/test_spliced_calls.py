"""Faults and latency in audio, against spliced truth. These seeds chose no setting."""

from collections import Counter

import numpy as np
import pytest

from tools import worded_scenes
from tools.judge_faults import NO_WORDS, judge_spliced, scripted_voices
from tools.transcript_forms import FORMS
from turnnat_ray.perturb.splicing.call import voices_of
from turnnat_ray.timing.edges import heard_edges_ms


@pytest.fixture(scope="module")
def judged(demo_recordings, cache_dir, tmp_path_factory):
    voices = [voice for one in demo_recordings for voice in voices_of(one, cache_dir)]
    return judge_spliced(voices, range(2000, 2005), tmp_path_factory.mktemp("spliced"))


@pytest.mark.slow
def test_spliced_faults_are_found_and_controls_stay_clean(judged):
    without_words, with_words = judged.tallies[NO_WORDS], judged.tallies["segments"]
    assert not judged.untrusted
    assert len(with_words.spliced) == 6
    assert with_words.found == with_words.spliced
    # A stop between two words fades as a sentence's end does, so audio alone misses some.
    assert without_words.spliced - without_words.found <= Counter(false_stop=2)
    # An eager "yes" can pass for the cause of a crisp sentence's end: once in 50 minutes.
    assert without_words.false | with_words.false <= Counter(false_stop=1)


@pytest.mark.slow
def test_words_find_what_audio_alone_cannot(tmp_path):
    tallies = judge_spliced(
        [*scripted_voices()], range(2000, 2003), tmp_path, worded_scenes
    ).tallies
    assert tallies[NO_WORDS].found.total() <= 4
    assert tallies[NO_WORDS].false.total() >= 6
    for with_words in map(tallies.get, FORMS):
        assert with_words.spliced.total() == 18
        # One scripted sentence breaks off where it could have ended.
        assert with_words.found.total() >= 17
        assert with_words.false.total() <= 1


@pytest.mark.slow
def test_latency_is_true_on_noisy_lines_too(judged):
    errors_ms = np.concatenate(list(judged.errors_ms.values()))
    assert len(judged.errors_ms) == 5
    assert np.isnan(errors_ms).mean() < 0.05
    assert abs(np.nanmean(errors_ms)) <= 20
    assert np.mean(np.abs(errors_ms[~np.isnan(errors_ms)]) <= 60) >= 0.9


@pytest.mark.parametrize("noise", [0, 1e-3])
def test_edges_lose_the_padding_and_keep_a_last_consonant(noise):
    levels, active = np.full(200, noise, np.float32), np.zeros(200, bool)
    levels[50:100], levels[104:107] = 0.2, 0.02
    active[47:102] = True
    assert heard_edges_ms(active, levels).tolist() == [[1000, 2140]]
