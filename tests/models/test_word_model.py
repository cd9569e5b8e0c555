"""The word model: what it reads around an event, its arithmetic, and its file."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.support import ROOT
from tests.wordings import spoken
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.models.words.model import (
    BUILT_IN_WORD_MODEL,
    LEVELS_NATS,
    Inputs,
    calibrated_levels,
    forward,
    read_word_model,
    token_ids,
)
from turnnat_ray.models.words.tokens import TokenTimeline, tokens
from turnnat_ray.timing.events import Category, EventBoundaries, find_events
from turnnat_ray.timing.segments import Segments


def read_around_events(said, activity=None, **options):
    activity = said.activity() if activity is None else activity
    script, events = TokenTimeline(activity, said, "en", **options), find_events(activity)
    found = script.excerpts(EventBoundaries.of(events))
    return [
        (Category(category), *(" ".join(script.tokens[slice(*own)]) for own in both))
        for category, *both in zip(events.category, found.before, found.after, strict=True)
    ]


@pytest.mark.parametrize(
    ("verbatim", "recognised"),
    [
        ("um-hum okay", "Mm-hmm. OK!"),
        ("it's twenty five", "It’s 20, 5."),
        ("[noise] going to", "gonna"),
        ("café", "Cafe\u0301"),
    ],
)
def test_a_transcriber_and_a_recogniser_give_the_same_tokens(verbatim, recognised):
    assert tokens(verbatim, "en") == tokens(recognised, "en") != ()


def test_english_spellings_are_left_to_english():
    assert tokens("er kommt um acht", "de") == ("er", "kommt", "um", "acht")


def test_each_event_gets_the_words_on_its_two_sides():
    said = spoken(
        (0, 0.5, "we drove all night"),
        (0, 0.5, "and then we slept"),
        (1, 0.5, "you must have been tired by then"),
        (0, -0.6, "we were more than tired"),
    )
    assert read_around_events(said) == [
        (Category.PAUSE, "we drove all night", "and then we slept"),
        (
            Category.REPLY,
            "we drove all night _break_ and then we slept",
            "you must have been tired by then",
        ),
        (Category.OVERLAP, "you must have been tired", "we were more than tired"),
    ]


def test_a_segment_gives_words_at_its_edges_and_none_inside():
    lines = (0, 0.5, "we drove all night long"), (1, 0.5, "you must have been tired by then")
    said = spoken(*lines, (0, -0.9, "we were more than tired"), by_word=False)
    assert read_around_events(said) == [
        (Category.REPLY, "we drove all night long", "you must have been tired by then"),
        (Category.OVERLAP, "", "we were more than tired"),
    ]


@pytest.mark.parametrize("by_ms", [-250, 250])
def test_words_hang_on_the_speech_when_their_times_are_loose(by_ms):
    said = spoken((0, 1, "we drove all night"), (0, 0.9, "and then we slept"))
    assert read_around_events(said.shifted(by_ms), said.activity()) == read_around_events(said)


def test_a_sound_without_words_borrows_none_from_afar():
    said = spoken((0, 1, "we drove all night"), (0, 1, "[laugh] " * 9), (1, 1, "so did we all"))
    assert read_around_events(said)[-1] == (Category.REPLY, "", "so did we all")


def test_tidied_text_is_what_a_recogniser_would_write():
    said = spoken((0, 1, "we we dr- drove uh"), (1, 0.5, "um so did we all"))
    assert read_around_events(said, is_tidied=True) == [
        (Category.REPLY, "we drove", "so did we all")
    ]


SPANS = st.tuples(
    st.integers(0, 1), st.floats(0, 20), st.floats(0, 4), st.sampled_from(["", "so", "i do 7", "…"])
)


@given(st.lists(SPANS, max_size=12), st.lists(SPANS, max_size=12))
def test_any_words_on_any_speech_give_a_surprise_or_none(heard, written):
    heard, written = (
        Segments.of([(c, start, start + length, text) for c, start, length, text in rows], 25)
        for rows in (heard, written)
    )
    events = find_events(activity := heard.activity())
    nats = np.array(read_word_model(None).surprise(TokenTimeline(activity, written, "en"), events))
    assert nats.shape == (2, len(events))
    assert (np.isnan(nats) | ((nats >= 0) & (nats <= LEVELS_NATS[-1]))).all()


def test_training_and_scoring_compute_the_same():
    model, said = read_word_model(None), spoken((0, 1, "is it a quokka"), (1, 0.4, "a quokka yes"))
    script = TokenTimeline(said.activity(), said, "en")
    excerpts = script.excerpts(EventBoundaries.of(find_events(said.activity())))
    inputs = Inputs.of(token_ids(script.tokens, model.ids), excerpts)
    assert inputs.cues[0, 3] == 1, "a word outside the vocabulary is seen to recur"
    weights = {name: torch.tensor(one) for name, one in model.weights.items()}
    trained = forward(weights, Inputs(*map(torch.from_numpy, inputs)))
    np.testing.assert_allclose(torch.stack(trained), forward(model.weights, inputs), atol=1e-5)


def test_a_rare_category_is_set_against_itself_as_far_as_its_events_reach():
    categories = np.repeat([Category.REPLY, Category.PAUSE], [100, 10_000])
    found = np.r_[np.linspace(10, 11, 100), np.linspace(0, 1, 10_000)]
    replies, _, pauses, hesitations, *_ = calibrated_levels(np.stack([found] * 2), categories)[0]
    is_shown = np.log(100) >= LEVELS_NATS
    np.testing.assert_allclose(replies[is_shown] - 10, pauses[is_shown], atol=1e-4)
    assert np.isnan(replies[~is_shown]).all()
    assert np.isnan(hesitations).all()


def test_a_file_that_is_no_word_model_is_refused_by_name(tmp_path):
    model = read_word_model(None)
    later = replace(model, about=model.about.model_copy(update={"format": "turnnat-words-v9"}))
    contents = {
        "cut": model.to_safetensors()[:5000],
        "later": later.to_safetensors(),
        "timing": (storage.ASSETS / "timing.safetensors").read_bytes(),
    }
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
        with pytest.raises(InputError, match=f"{name} is no word model"):
            read_word_model(str(tmp_path / name))


def test_the_built_in_model_is_small_and_from_switchboard():
    assert (ROOT / BUILT_IN_WORD_MODEL).stat().st_size < 5_000_000
    assert read_word_model(None).describe().items() >= {("corpus", "Switchboard")}
