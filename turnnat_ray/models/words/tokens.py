"""Turning a call's words into tokens, and finding those around each event."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from turnnat_ray.arrays import Bools, Doubles, Ints
from turnnat_ray.corpus.formats.draft import is_speech
from turnnat_ray.timing.activity import FRAME_MS, runs
from turnnat_ray.timing.events import EventBoundaries
from turnnat_ray.timing.segments import Segments
from turnnat_ray.timing.words import words

ENGLISH = "en"
BREAK, FRAGMENT, NUMBER, HIDDEN = "_break_", "_fragment_", "_number_", "_hidden_"
_TAG_OR_MASK = re.compile(r"\[{1,3}[^\[\]]*\]|<[^<>]*>|\{[^{}]*\}|[*#]{2,}")
_FRAGMENT = re.compile(r"(?<!\w)\w++-++(?!\S)")
_ENGLISH_SPELLINGS = {
    variant: usual
    for usual, variants in {
        "uh": "er eh ah uhh",
        "um": "erm ehm em uhm umm",
        "mhm": "um-hum mm-hmm mm-hm mmhmm mhmm",
        "uhhuh": "uh-huh",
        "okay": "ok 'kay",
        "yeah": "yep yup yea aye",
        "all right": "alright",
        "going to": "gonna",
        "want to": "wanna",
        "kind of": "kinda",
        "because": "'cause",
        "until": "'til",
        # Recognisers write digits. "One" is mostly no number.
        NUMBER: "zero two three four five six seven eight nine ten eleven twelve thirteen fourteen "
        "fifteen sixteen seventeen eighteen nineteen twenty thirty forty fifty sixty seventy "
        "eighty ninety hundred thousand",
    }.items()
    for variant in variants.split()
}
_ENGLISH_VARIANT = re.compile(rf"(?<![\w'])({'|'.join(_ENGLISH_SPELLINGS)})(?![\w'])")
_DROPPED_BY_RECOGNISERS = {ENGLISH: frozenset({"uh", "um", FRAGMENT})}


@lru_cache(maxsize=1 << 16)
def tokens(text: str, language: str) -> tuple[str, ...]:
    """Return a text's words, without case or punctuation.

    >>> tokens("Erm, OK: th- that’s 40.", "en")
    ('um', 'okay', '_fragment_', "that's", '_number_')
    >>> tokens("to [REDACTED] [noise]", "en")
    ('to', '_hidden_')
    """
    text = unicodedata.normalize("NFC", text).casefold().replace("’", "'")
    text = _TAG_OR_MASK.sub(lambda found: f" {HIDDEN} " if is_speech(found[0]) else " ", text)
    text = _FRAGMENT.sub(FRAGMENT, text)
    if language == ENGLISH:
        text = _ENGLISH_VARIANT.sub(lambda found: _ENGLISH_SPELLINGS[found[0]], text)
    return tuple(NUMBER if word[0].isdigit() else word for word in words(text))


def survives_recognition(spoken: list[str], language: str) -> list[bool]:
    """Tell which tokens a recogniser would write: no fillers, fragments or repeated words.

    >>> survives_recognition(["i", "i", "uh", "see"], "en")
    [False, True, False, True]
    """
    dropped = _DROPPED_BY_RECOGNISERS.get(language, {FRAGMENT})
    return [
        token not in dropped and (token != following or token == NUMBER)
        for token, following in zip(spoken, [*spoken[1:], ""], strict=False)
    ]


BREAK_MS = 190
"""A longer silence between two words is a token of its own."""
PASSAGE_MS, ANSWERED_PASSAGE_MS = 940, 440
"""A longer silence ends what is read together; sooner if the partner speaks in it."""
ANSWER_LEAD_MS = 200
CONTEXT_MS = 10_000
SNAP_MS = 300
"""How far a transcript's times may miss the speech."""
MAX_WORDLESS_MS = 400
"""More sound than this between a word and an event is speech that the transcript lacks."""
WORD_REACH_MS = 2000
"""Words further from an event than this are not those of the sound beside it."""


def _lengths(ranges: NDArray[Any]) -> NDArray[Any]:
    return ranges[:, 1] - ranges[:, 0]


class TokenRanges(NamedTuple):
    """For each place, [start, end) ranges of a script's tokens, as [places, 2]."""

    before: Ints
    """Empty where the words are not known, like `after`."""
    after: Ints
    own_past: Ints
    """The earlier words of the speaker who follows."""
    partner_past: Ints
    partner_future: Ints

    def at(self, chosen: Bools | Ints) -> "TokenRanges":
        """Return those of some places."""
        return TokenRanges(*(part[chosen] for part in self))

    @property
    def are_known(self) -> Bools:
        return (_lengths(self.before) > 0) & (_lengths(self.after) > 0)


class _Clock:
    """Measures time by how much one speaker has spoken, so that no word falls into a silence."""

    def __init__(self, active: Bools) -> None:
        self.runs_ms = FRAME_MS * runs(active)
        self._ends_ms = _lengths(self.runs_ms).cumsum()
        self._edges_ms = np.append(-1, self.runs_ms.ravel())
        self._spoken_ms = np.append(0, self._ends_ms).repeat(2)[:-1]

    def spoken_ms(self, times_ms: Ints) -> Doubles:
        return np.interp(times_ms, self._edges_ms, self._spoken_ms)

    def run_of(self, spoken_ms: Doubles) -> Ints:
        return np.minimum(self._ends_ms.searchsorted(spoken_ms), len(self._ends_ms) - 1)

    def time_ms(self, spoken_ms: Doubles) -> Doubles:
        run = self.run_of(spoken_ms)
        return self.runs_ms[run, 1] - (self._ends_ms[run] - spoken_ms)

    def extents_ms(self, spans_ms: Ints) -> Doubles:
        """Return the speech that each span covers, or else that which it just misses."""
        extents = self.spoken_ms(spans_ms)
        is_missed = extents[:, :1] == extents[:, 1:]
        widened = self.spoken_ms(spans_ms + np.array([-SNAP_MS, SNAP_MS]))
        return np.where(is_missed, widened, extents)


class _Part:
    """One speaker's tokens. A span's several words are spread evenly over its speech."""

    def __init__(
        self, activity: Bools, channel: int, said: Segments, language: str, is_tidied: bool
    ) -> None:
        self._clock = clock = _Clock(activity[channel])
        own = np.flatnonzero(said.channels == channel)
        extents = clock.extents_ms(said.spans_ms[own])
        is_heard = extents[:, 0] < extents[:, 1]
        each = [tokens(said.texts[index], language) for index in own[is_heard].tolist()]
        counts, extents = np.array([*map(len, each)], np.int64), extents[is_heard]
        self._untimed_ms = np.sort(extents[counts > 1], axis=0)
        self._worded_ms = np.sort(extents[counts > 0], axis=0)

        span = np.repeat(np.arange(len(each)), counts)
        place = np.arange(len(span)) - (np.cumsum(counts) - counts)[span]
        spoken_ms = extents[span, 0] + (place + 0.5) / counts[span] * _lengths(extents)[span]
        spoken = [token for one in each for token in one]
        if is_tidied:
            is_kept = survives_recognition(spoken, language)
            spoken, spoken_ms = [*compress(spoken, is_kept)], spoken_ms[np.array(is_kept, bool)]
        self._spoken_ms = np.maximum.accumulate(spoken_ms)
        self.times_ms = clock.time_ms(self._spoken_ms)
        self._lay_out(spoken, FRAME_MS * runs(activity[1 - channel])[:, 0])

    def _lay_out(self, spoken: Sequence[str], partner_starts_ms: Ints) -> None:
        starts_ms, ends_ms = self._clock.runs_ms[self._clock.run_of(self._spoken_ms)].T
        silent_from_ms = np.append(-np.inf, ends_ms)[:-1]
        silence_ms = starts_ms - silent_from_ms
        is_answered = partner_starts_ms.searchsorted(starts_ms) > np.searchsorted(
            partner_starts_ms, silent_from_ms - ANSWER_LEAD_MS
        )
        opens = silence_ms > np.where(is_answered, ANSWERED_PASSAGE_MS, PASSAGE_MS)
        self._is_legible = np.array([*(token != HIDDEN for token in spoken), False])
        self.follows_silence = silence_ms > 0
        has_break = (silence_ms > BREAK_MS) & ~opens
        slots = np.arange(len(spoken)) + np.cumsum(has_break)
        laid_out = np.full(len(spoken) + has_break.sum(), BREAK, object)
        laid_out[slots] = spoken
        self.tokens: list[str] = laid_out.tolist()
        self._slots = np.append(slots, len(laid_out))
        self._passages = np.append(slots[opens], len(laid_out))

    def _n_words(self, times_ms: Ints) -> Ints:
        return self._spoken_ms.searchsorted(self._clock.spoken_ms(times_ms))

    def _is_known(self, times_ms: Ints, word: Ints) -> Bools:
        """Tell whether a word is legible, near a time, and in no longer span that it cuts."""
        spoken_ms, (firsts, lasts) = self._clock.spoken_ms(times_ms), self._untimed_ms.T
        n_open = np.searchsorted(firsts + SNAP_MS, spoken_ms) - np.searchsorted(
            np.sort(np.maximum(lasts - SNAP_MS, firsts + SNAP_MS)), spoken_ms
        )
        is_near = np.abs(np.append(self.times_ms, np.inf)[word] - times_ms) <= WORD_REACH_MS
        return is_near & (n_open <= 0) & self._is_legible[word]

    def _is_worded(self, times_ms: Ints, first_ms: int, last_ms: int) -> Bools:
        """Tell whether any span has words in the speech between two offsets from each time."""
        spoken_ms, (firsts, lasts) = self._clock.spoken_ms(times_ms), self._worded_ms.T
        n_begun = firsts.searchsorted(spoken_ms + last_ms)
        return n_begun > lasts.searchsorted(spoken_ms + first_ms, side="right")

    def before(self, times_ms: Ints) -> Ints:
        last = self._n_words(times_ms) - 1
        slot = self._slots[last]
        first = self._passages[self._passages.searchsorted(slot, side="right") - 1]
        is_known = self._is_known(times_ms, last) & self._is_worded(times_ms, -MAX_WORDLESS_MS, 0)
        return np.column_stack([first, slot + 1]) * is_known[:, None]

    def after(self, times_ms: Ints) -> Ints:
        slot = self._slots[word := self._n_words(times_ms)]
        end = self._passages.take(self._passages.searchsorted(slot, side="right"), mode="clip")
        is_known = self._is_known(times_ms, word) & self._is_worded(times_ms, 0, MAX_WORDLESS_MS)
        return np.column_stack([slot, end]) * is_known[:, None]

    def between(self, starts_ms: Ints, ends_ms: Ints) -> Ints:
        return self._slots[self._n_words(np.column_stack([starts_ms, ends_ms]))]


class TokenTimeline:
    """Both speakers' tokens: channel 0's, and then channel 1's.

    >>> said = Segments.of([(0, 0, 1, "Any news?"), (1, 1.5, 2, "None.")])
    >>> script = TokenTimeline(said.activity(), said, "en")
    >>> found = script.excerpts(EventBoundaries(*np.array([[0], [1040], [1], [1480]])))
    >>> script.tokens[slice(*found.before[0])], script.tokens[slice(*found.after[0])]
    (['any', 'news'], ['none'])
    """

    def __init__(
        self, activity: Bools, said: Segments, language: str, is_tidied: bool = False
    ) -> None:
        """With `is_tidied`, fillers and repeats are left out, as a recogniser leaves them out."""
        self.parts = [_Part(activity, c, said, language, is_tidied) for c in (0, 1)]
        self.tokens = self.parts[0].tokens + self.parts[1].tokens

    def _of(self, channels: Ints, ranges: Sequence[Ints]) -> Ints:
        return np.where(channels[:, None], ranges[1] + len(self.parts[0].tokens), ranges[0])

    def excerpts(self, places: EventBoundaries) -> TokenRanges:
        """Return the words around some places."""
        onsets_ms = places.after_ms
        pasts = [part.between(onsets_ms - CONTEXT_MS, onsets_ms) for part in self.parts]
        futures = [part.between(onsets_ms, onsets_ms + CONTEXT_MS) for part in self.parts]
        return TokenRanges(
            self._of(places.earlier, [part.before(places.before_ms) for part in self.parts]),
            self._of(places.later, [part.after(onsets_ms) for part in self.parts]),
            self._of(places.later, pasts),
            self._of(1 - places.later, pasts),
            self._of(1 - places.later, futures),
        )

    def within_speech(self) -> EventBoundaries:
        """Return every place between two words that no silence divides."""
        each = [
            ((part.times_ms[1:] + part.times_ms[:-1]) / 2)[~part.follows_silence[1:]]
            for part in self.parts
        ]
        channels = np.repeat([0, 1], [*map(len, each)])
        times_ms = np.concatenate(each).astype(np.int64)
        return EventBoundaries(channels, times_ms, channels, times_ms)
