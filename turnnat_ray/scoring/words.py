"""From the surprise of each event's words to `word_surprise` and `turn_surprise`."""

from dataclasses import dataclass

import numpy as np

from turnnat_ray.arrays import Bools, Doubles
from turnnat_ray.call import Basis, Call
from turnnat_ray.models.words.model import WordModel, WordSurprise
from turnnat_ray.models.words.tokens import TokenTimeline
from turnnat_ray.timing.events import Category, EventBoundaries, Events
from turnnat_ray.timing.segments import Segments
from turnnat_ray.timing.surprise import MINOR, Pooling, TimingAnalysis, pooling_of, soft_means
from turnnat_ray.timing.turns import USUAL_OVERLAP_MS
from turnnat_ray.timing.words import ends_sentence

# The constants below were chosen on Switchboard's dev partition, on half of Map Task and of the 20
# calls, and on two rounds of ratings.
USUAL_NATS = 1.0
"""The mean surprise of natural words, at which they leave the timing's as it is."""
_POOLING = {
    Category.REPLY: Pooling(1),
    Category.SHORT_REPLY: MINOR,
    Category.PAUSE: Pooling(1.2),
    Category.HESITATION: MINOR,
    Category.OVERLAP: Pooling(0.6, occurrence_nats=1.6),
    Category.BACKCHANNEL: Pooling(0.25, part=2),
}
_WORDS_PART = np.array([0.7, 0, 0.8, 0, 0.5, 0.5])
"""By category, how much of the words' excess goes into `turn_surprise`."""
_WORD_WEIGHTS = np.array([1, 0.1, 0.5, 0.02, 0.3, 0.05])
"""By category, its weight in `word_surprise`."""
RETURN_PART, RETURN_MS = 0.6, 8000
"""A turn that does not belong shows at both its ends, so a reply shares in the partner's next."""
AGAINST_PUNCTUATION_NATS = 5.0
MAX_SENTENCE_WORDS = 30
"""Text whose sentences are longer than this on average is not punctuated."""

MIN_READ_SHARE = 0.5
NO_TIMING = "there is no timing_surprise either"
NO_WORDS = "there are no words; give a transcript, or --transcribe"
ONLY_EXCERPTS = "only excerpts were transcribed; --transcribe hears it all"
TOO_FEW_WORDS = "the transcript has no words at most changes of speaker"
FINDING_NATS = 3.5
"""One natural entry in 33 follows words as unfinished as this."""
MAX_WAIT_MS = 3000
"""Whoever waits longer has left room enough for the sentence's end."""
LAST_WORDS_MS, N_LAST_WORDS = 2000, 5


@dataclass(frozen=True)
class WordAnalysis:
    """How well the words fit each of a call's events. Arrays have one entry for each event."""

    timing: TimingAnalysis
    surprise: WordSurprise
    """All NaN if the model cannot read the words."""
    excess_nats: Doubles
    """How much odder than usual each event's words are, and 0 where they are not known."""
    missing_reason: str | None
    """Why the call has no scores of its words."""
    findings: dict[int, str]
    """By an event's place, the unfinished words after which someone came in."""

    def _pooled(self, weight: Doubles, nats: Doubles, channel: int | None) -> float | None:
        if self.missing_reason:
            return None
        events, region = self.timing.events, self.timing.region
        if channel is not None:
            weight = weight * (events.channel == channel)
        span_ms = region.start_ms, region.end_ms
        return soft_means(events.start_ms, weight, nats, *span_ms).score()

    def word_score(self, channel: int | None = None) -> float | None:
        """Return the `word_surprise` of both speakers' events, or of one's."""
        weight = _WORD_WEIGHTS[self.timing.events.category] * ~np.isnan(self.surprise.fit)
        return self._pooled(weight, USUAL_NATS + self.excess_nats, channel)

    def turn_score(self, channel: int | None = None, reads_words: bool = True) -> float | None:
        """Return `turn_surprise`, or what it would be if all words were usual."""
        timing = self.timing
        weight, nats = pooling_of(timing.events, timing.surprise, timing.haste, _POOLING)
        if reads_words:
            nats += _WORDS_PART[timing.events.category] * self.excess_nats
        return self._pooled(weight, nats, channel)


def _last_words(words: Segments, channel: int, time_ms: int) -> str:
    return " ".join(words.words_until(channel, time_ms - LAST_WORDS_MS, time_ms)[-N_LAST_WORDS:])


def _against_punctuation(words: Segments, events: Events) -> Bools:
    """Find the pauses after a question, and the entries into a sentence that is not about to end.

    The model reads no punctuation, and a transcript that has it knows better.
    """
    found, places = np.zeros(len(events), bool), EventBoundaries.of(events)
    spoken = " ".join(words.texts).split()
    if sum(map(ends_sentence, spoken)) * MAX_SENTENCE_WORDS < len(spoken):
        return found
    is_entry = events.are("overlap") & (events.measure_ms > USUAL_OVERLAP_MS)
    is_entry |= events.category == Category.REPLY
    for index in np.flatnonzero(is_entry | (events.category == Category.PAUSE)):
        if text := _last_words(words, places.earlier[index], places.before_ms[index]):
            found[index] = not ends_sentence(text) if is_entry[index] else text.endswith("?")
    return found


def _read_words(call: Call, events: Events, model: WordModel) -> tuple[WordSurprise, str | None]:
    """Return the surprise of each event's words, or NaN with the reason that they are unread."""
    unread = WordSurprise(*np.full((2, len(events)), np.nan))
    if call.lacks(Basis.TIMING):
        return unread, NO_TIMING
    if not call.words:
        return unread, ONLY_EXCERPTS if call.excerpts else NO_WORDS
    tokens = TokenTimeline(call.speech.activity, call.words, model.about.language)
    if (reason := model.why_unreadable(tokens, call.language)) or not len(events):
        return unread, reason
    fit, entry = model.surprise(tokens, events)
    least_nats = AGAINST_PUNCTUATION_NATS * _against_punctuation(call.words, events)
    return WordSurprise(np.maximum(fit, least_nats), entry), None


def _excess_nats(events: Events, fit: Doubles) -> Doubles:
    own = np.nan_to_num(fit - USUAL_NATS)
    shifts = np.flatnonzero(events.are_replies)
    earlier, later = shifts[:-1], shifts[1:]
    returns = (
        (events.category[earlier] == Category.REPLY)
        & (events.channel[earlier] != events.channel[later])
        & (events.start_ms[later] - events.end_ms[earlier] <= RETURN_MS)
    )
    earlier, later, excess = earlier[returns], later[returns], own.copy()
    excess[earlier] = (own[earlier] + RETURN_PART * own[later]) / np.hypot(1, RETURN_PART)
    return excess


def _findings(call: Call, events: Events, entry_nats: Doubles) -> dict[int, str]:
    """Find the entries after words that seldom end a turn. An agent's user is not judged."""
    is_prompt = (events.category == Category.REPLY) & (events.measure_ms <= MAX_WAIT_MS)
    is_found = (is_prompt | events.are("overlap")) & (entry_nats >= FINDING_NATS)
    if call.agent is not None:
        is_found &= events.channel == call.agent
    found = {}
    for index in np.flatnonzero(is_found).tolist():
        assert call.words
        partner, time_ms = 1 - events.channel[index], events.start_ms[index]
        if not ends_sentence(text := _last_words(call.words, partner, time_ms)):
            found[index] = text
    return found


def analyse_words(call: Call, timing: TimingAnalysis, model: WordModel) -> WordAnalysis:
    """Ask the word model how well the words around each event fit it."""
    events = timing.events
    surprise, reason = _read_words(call, events, model)
    is_read, is_shift = ~np.isnan(surprise.fit), events.are_replies
    if timing.score is None:
        reason = NO_TIMING
    elif not is_read.any() or is_read[is_shift].sum() < MIN_READ_SHARE * is_shift.sum():
        reason = reason or TOO_FEW_WORDS
    excess_nats = _excess_nats(events, surprise.fit)
    return WordAnalysis(
        timing, surprise, excess_nats, reason, _findings(call, events, surprise.entry)
    )
