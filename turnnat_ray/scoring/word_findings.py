"""Where someone came in after words that seldom end a turn, and how to say so."""

import re

import numpy as np

from turnnat_ray.arrays import Bools, Ints
from turnnat_ray.scoring.analysis import Analysis
from turnnat_ray.scoring.quotes import printable
from turnnat_ray.timing.activity import FRAME_HZ
from turnnat_ray.timing.events import Category
from turnnat_ray.timing.faults.endings import ends_sentence
from turnnat_ray.timing.findings import clock
from turnnat_ray.timing.places import Places

FINDING_NATS = 3.5
"""One natural entry in 33 follows words as unfinished."""
MAX_WAIT_FRAMES = 3 * FRAME_HZ
"""Whoever waits longer has left room enough for the sentence's end."""
QUOTE_MS, QUOTE_WORDS = 2000, 5
UNQUOTED = "after words at which"


def _last_words(analysis: Analysis, chosen: Ints) -> list[str]:
    places, said = Places.of(analysis.timing.events[chosen]), analysis.conversation.words
    each = zip(places.earlier.tolist(), places.before_ms.tolist(), strict=True)
    before = [said.words_until(who, at - QUOTE_MS, at) if said else [] for who, at in each]
    return [" ".join(words[-QUOTE_WORDS:]) for words in before]


def is_word_finding(analysis: Analysis) -> Bools:
    """Tell which events are worth a listen for their words. An agent's user is not judged."""
    events, agent = analysis.timing.events, analysis.conversation.agent
    is_prompt = (events.category == Category.REPLY) & (events.measure <= MAX_WAIT_FRAMES)
    is_found = (is_prompt | events.are("overlap")) & (analysis.words.surprise.entry >= FINDING_NATS)
    if agent is not None:
        is_found &= events.channel == agent
    # The model reads no punctuation, and a transcript that has some knows better.
    chosen = np.flatnonzero(is_found)
    is_found[chosen] = [not ends_sentence(text) for text in _last_words(analysis, chosen)]
    return is_found


def unquoted(sentence: str) -> str:
    """Return one of `word_findings` as it reads without quotes.

    >>> unquoted("0:07 agent came in after “my name is”, where people rarely do")
    '0:07 agent came in after words at which people rarely do'
    """
    return re.sub("after “.*”, where", UNQUOTED, sentence)


def word_findings(analysis: Analysis) -> list[str | None]:
    """Return a sentence for each event that is such a finding, and None for the others."""
    events, conversation = analysis.timing.events, analysis.conversation
    sentences: list[str | None] = [None] * len(events)
    chosen = np.flatnonzero(is_word_finding(analysis))
    onsets_ms = Places.of(events[chosen]).after_ms
    for row, onset_ms, text in zip(chosen, onsets_ms, _last_words(analysis, chosen), strict=True):
        quote = printable(text) if conversation.quotable else None
        place = f"after “{quote}”, where" if quote else UNQUOTED
        name = conversation.speakers[events.channel[row]]
        sentences[row] = f"{clock(onset_ms / 1000)} {name} came in {place} people rarely do"
    return sentences
