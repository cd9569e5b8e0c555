"""A call with a voice agent as the fault finders see it: its turns, words and sound.

A transcript's times are loose, one segment may span several utterances, and a recogniser leaves
things out. So a text may well stop where the speaker did not.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, compress, pairwise
from typing import NamedTuple

import numpy as np

from turnnat_ray.arrays import Bools, Doubles, Floats
from turnnat_ray.timing.activity import FRAME_MS
from turnnat_ray.timing.edges import level_dbfs, over_noise_dbfs
from turnnat_ray.timing.faults.english import (
    count_words,
    is_assent,
    is_bare_halt,
    is_farewell,
    is_finished,
    is_protest,
    is_unfinished,
    restarts,
    says_something,
    seldom_ends_so,
    speaks_english,
)
from turnnat_ray.timing.segments import Segment, Segments
from turnnat_ray.timing.turns import SENTENCE_PAUSE_MS, Floor, Utterances
from turnnat_ray.timing.words import ends_sentence, word_boundary, words

MAX_DRIFT_MS = 400
"""How far from its sound a word may be timed."""
MAX_WORDLESS_MS = 1200
"""More sound than this outside all words is speech that the transcript lacks."""
_HIDDEN_END = re.compile(r"([\]>})*#_]|\s\.)[.,?!\s]*$")
"""A tag, a mask or a gap where the last word was: "my number is [REDACTED]"."""


class SpokenText(NamedTuple):
    """The words of an utterance, or of several in a row."""

    text: str = ""
    is_whole: bool = False
    """Whether words account for all of the sound."""
    has_end: bool = False
    """Whether the text's last word is surely the last one spoken."""

    @property
    def ending(self) -> str:
        """The text, if it shows how the speaker ended."""
        return self.text if self.has_end else ""


class _Piece(NamedTuple):
    text: str
    start_ms: int
    end_ms: int
    has_end: bool = True


def _overlap_ms(said: Segment, piece: _Piece) -> int:
    """Negative for the distance between the two."""
    return min(said.end_ms, piece.end_ms) - max(said.start_ms, piece.start_ms)


def _shared_out(segment: _Piece, sharers: Sequence[Segment]) -> Iterator[_Piece]:
    """Divide a transcript's segment among the utterances that it spans, by their lengths."""
    tokens = segment.text.split()
    *inner_ms, total_ms = accumulate(_overlap_ms(said, segment) for said in sharers)
    cuts = [0]
    for time_ms in inner_ms:
        choices = range(min(cuts[-1] + 1, len(tokens) - 1), len(tokens))
        cuts.append(word_boundary(tokens, time_ms / total_ms, choices))
    for first, stop in pairwise([*cuts, len(tokens)]):
        has_end = stop == len(tokens) or ends_sentence(tokens[stop - 1])
        yield segment._replace(text=" ".join(tokens[first:stop]), has_end=has_end)


def _spoken_text(said: Segment, pieces: Sequence[_Piece], is_followed: bool) -> SpokenText:
    covered_ms = sum(max(0, _overlap_ms(said, piece)) for piece in pieces)
    reaches_end = said.end_ms - max(piece.end_ms for piece in pieces) <= MAX_DRIFT_MS
    return SpokenText(
        text := " ".join(piece.text for piece in pieces),
        said.length_ms - covered_ms <= MAX_WORDLESS_MS,
        pieces[-1].has_end and reaches_end and not is_followed and not _HIDDEN_END.search(text),
    )


@dataclass(frozen=True)
class AlignedWords:
    """One speaker's words, each given to the utterance in which it was spoken."""

    utterances: Sequence[Segment] = ()
    own: dict[Segment, SpokenText] = field(default_factory=dict)
    unheard: dict[Segment, str] = field(default_factory=dict)
    """Words too brief or faint to have counted as speech, at the transcript's times."""

    @classmethod
    def of(
        cls, transcript: Segments, channel: int, utterances: Sequence[Segment]
    ) -> "AlignedWords":
        """Give each word to the one utterance that it lies in, or next to."""
        starts_ms, ends_ms = [u.start_ms for u in utterances], [u.end_ms for u in utterances]
        pieces: dict[Segment, list[_Piece]] = {}
        unheard: dict[Segment, str] = {}
        followed: set[Segment] = set()
        texts = compress(transcript.texts, (transcript.channels == channel).tolist())
        rows = zip(texts, transcript.spans_of(channel).tolist(), strict=True)
        for piece in (_Piece(text, *ms) for text, ms in rows if text):
            first = bisect_left(ends_ms, piece.start_ms - MAX_DRIFT_MS)
            near = utterances[first : bisect_right(starts_ms, piece.end_ms + MAX_DRIFT_MS)]
            if len(near) == 1:
                pieces.setdefault(near[0], []).append(piece)
                continue
            sharers = [
                one
                for one in near
                if _overlap_ms(one, piece) > min(one.length_ms / 2, MAX_DRIFT_MS)
            ]
            if not near:
                unheard[Segment(piece.start_ms, piece.end_ms, channel)] = piece.text
                followed.update(utterances[max(0, first - 1) : first])
            elif len(sharers) > 1 and len(piece.text.split()) > 1:
                for said, part in zip(sharers, _shared_out(piece, sharers), strict=True):
                    if part.text:
                        pieces.setdefault(said, []).append(part)
            else:
                nearest = max((_overlap_ms(one, piece), one) for one in near)[1]
                pieces.setdefault(nearest, []).append(piece)
        own = {said: _spoken_text(said, parts, said in followed) for said, parts in pieces.items()}
        return cls(utterances, own, unheard)

    def within(self, span: Segment) -> SpokenText:
        """Return the words of the utterances that start in a span."""
        first, stop = (bisect_left(self.utterances, (ms,)) for ms in (span.start_ms, span.end_ms))
        found = [self.own.get(said, SpokenText()) for said in self.utterances[first:stop]]
        if not (text := " ".join(one.text for one in found if one.text)):
            return SpokenText()
        return SpokenText(text, all(one.is_whole for one in found), found[-1].has_end)


# Speech that is stopped falls from its usual level to nothing at once; a sentence's end fades.
CUT_WITHIN_DB = 18
CUT_FALL_DB = 30
CUT_OVER_NOISE_DB = 6
CUT_SEARCH_FRAMES = 8
SOUND_OVER_NOISE_DB = 8
SOUND_UNDER_SPEECH_DB = 15
PUNCTUATED_SHARE = 0.5
MAX_MURMUR_MS, PER_FURTHER_WORD_MS = 3000, 1000
"""Nobody draws out a word for longer. A recogniser has then written "Okay." for something else."""


@dataclass(frozen=True)
class AgentCall:
    """What an agent's faults are found in: the turns and, if known, the levels and words."""

    floor: Floor
    agent_channel: int
    end_ms: int
    activity: Bools
    levels: Floats | None = None
    words: Segments | None = None
    _known_texts: dict[Segment, SpokenText] = field(default_factory=dict, init=False, compare=False)

    @property
    def agent(self) -> Utterances:
        return self.floor.speakers[self.agent_channel]

    @property
    def user(self) -> Utterances:
        return self.floor.speakers[1 - self.agent_channel]

    @cached_property
    def aligned_words(self) -> tuple[AlignedWords, ...]:
        """Each channel's words, which are empty without an English transcript."""
        if not (transcript := self.words):
            return AlignedWords(), AlignedWords()
        spoken = [words(transcript.text_in(c, 0, self.end_ms)) for c in (0, 1)]
        return tuple(
            AlignedWords.of(transcript, c, own.utterances)
            if speaks_english(spoken[c], spoken[1 - c])
            else AlignedWords()
            for c, own in enumerate(self.floor.speakers)
        )

    def spoken(self, span: Segment) -> SpokenText:
        """Return the words of an utterance, or of several in a row."""
        if (found := self._known_texts.get(span)) is None:
            found = self._known_texts[span] = self.aligned_words[span.channel].within(span)
        return found

    def text(self, span: Segment) -> str:
        """Return what is said in a span; nothing without an English transcript."""
        return self.spoken(span).text

    def is_assent(self, span: Segment) -> bool:
        """Tell whether words show that all of a span is a listener's murmur."""
        text, is_whole, _ = self.spoken(span)
        longest_ms = MAX_MURMUR_MS + PER_FURTHER_WORD_MS * (len(text.split()) - 1)
        return (
            is_whole and is_assent(text) and (self.levels is None or span.length_ms <= longest_ms)
        )

    def next_speech_ms(self, time_ms: int) -> int:
        """Return when either next starts to speak, from a time on, or else the call's end."""
        following = (own.following(time_ms - 1) for own in self.floor.speakers)
        return min((one.start_ms for one in following if one), default=self.end_ms)

    @cached_property
    def is_punctuated(self) -> bool:
        """Whether the transcript marks where the agent's sentences end."""
        texts = list(filter(None, (self.spoken(said).ending for said in self.agent.utterances)))
        return bool(texts) and sum(map(ends_sentence, texts)) >= PUNCTUATED_SHARE * len(texts)

    @cached_property
    def _dbfs(self) -> Doubles:
        assert self.levels is not None
        return level_dbfs(self.levels)

    @cached_property
    def _speech_dbfs(self) -> list[float]:
        return [
            float(np.percentile(own[: len(active)][active], 75)) if active.any() else 0
            for own, active in zip(self._dbfs, self.activity, strict=True)
        ]

    @cached_property
    def _over_noise_dbfs(self) -> list[float]:
        return list(map(over_noise_dbfs, self.activity, self._dbfs))

    @cached_property
    def _is_user_sound(self) -> Bools:
        user = 1 - self.agent_channel
        over_noise = self._over_noise_dbfs[user] + SOUND_OVER_NOISE_DB
        return self._dbfs[user] >= max(over_noise, self._speech_dbfs[user] - SOUND_UNDER_SPEECH_DB)

    def ends_abruptly(self, span: Segment, within_db: float = CUT_WITHIN_DB) -> bool | None:
        """Tell whether speech was stopped short, near its usual level; None without audio."""
        if self.levels is None:
            return None
        end = span.end_ms // FRAME_MS
        near = self._dbfs[span.channel, max(0, end - CUT_SEARCH_FRAMES) : end + 3]
        before, after = near[:-2], np.maximum.accumulate(near[::-1])[::-1][2:]
        noise = self._over_noise_dbfs[span.channel]
        least = max(self._speech_dbfs[span.channel] - within_db, noise + CUT_OVER_NOISE_DB)
        is_gone = after <= np.maximum(before - CUT_FALL_DB, noise)
        return bool(((before >= least) & is_gone).any())

    def user_makes_noise(self, start_ms: int, end_ms: int) -> bool:
        """Tell whether a loud sound, speech or not, sets in on the user's side in a stretch."""
        if self.levels is None:
            return False
        is_sound = self._is_user_sound[max(0, start_ms // FRAME_MS) : end_ms // FRAME_MS]
        return bool(is_sound.any() and not is_sound[0])


AGENT_BACKCHANNEL_MS = 600
MIN_ABANDONED_MS, ABANDONED_WITHIN_DB = 450, 9
"""A crisp "okay" ends fast too, but further below the usual level than speech that is stopped."""
SURE_BACKCHANNEL_MS, USER_BACKCHANNEL_MS = 600, 800
"""Between these, the user's sound may be either, so the agent may stop for it or talk on."""
OVERRULING_WITHIN_DB = 6
"""Where the words could end a sentence, only a stop at nearly full level shows that they do not."""
ECHO_MS = 500
MIN_SENTENCE_WORDS = 2
"""A lone "and" or "the" is as often a murmur that was misheard."""


def bids_for_floor(call: AgentCall, said: Segment) -> bool:
    """Tell the user's barge-in from a backchannel."""
    if call.is_assent(said):
        return False
    return said.length_ms > USER_BACKCHANNEL_MS or is_protest(call.text(said))


def unheard_halts(call: AgentCall) -> list[tuple[Segment, str]]:
    """Return each "stop" of the user's that was too brief or faint to count as speech."""
    if not call.words:
        return []
    return [
        (span, text)
        for span, text in call.aligned_words[1 - call.agent_channel].unheard.items()
        if is_bare_halt(text)
        # Or it is the echo of the agent's own "please wait".
        and set(words(text)).isdisjoint(
            words(call.words.text_in(call.agent_channel, span.start_ms - ECHO_MS, span.end_ms))
        )
    ]


def is_users_backchannel(call: AgentCall, said: Segment) -> bool:
    """Tell whether the user's sound is surely no reason to stop."""
    is_brief = said.length_ms <= SURE_BACKCHANNEL_MS or call.is_assent(said)
    return is_brief and not bids_for_floor(call, said)


def is_agents_backchannel(call: AgentCall, said: Segment) -> bool:
    """Tell whether the agent only shows that it listens."""
    if call.is_assent(said):
        return True
    if says_something(call.text(said)) or said.length_ms > AGENT_BACKCHANNEL_MS:
        return False
    return said.length_ms < MIN_ABANDONED_MS or not call.ends_abruptly(said, ABANDONED_WITHIN_DB)


def breaks_off(call: AgentCall, said: Segment) -> bool | None:
    """Tell the agent's stop in mid-sentence from a sentence's end; None if nothing shows it."""
    text, again = call.spoken(said).ending, call.agent.following(said.start_ms)
    if is_unfinished(text):
        return True
    if is_farewell(call.text(said)):
        return False
    if again and not call.is_assent(said) and restarts(text, call.text(again)):
        return True
    if is_finished(text):
        return False
    if not text:
        return call.ends_abruptly(said)
    # A recogniser may put a full stop after anything, so the sound can overrule it.
    within_db = CUT_WITHIN_DB if seldom_ends_so(text) else OVERRULING_WITHIN_DB
    is_abrupt = call.ends_abruptly(said, within_db)
    return bool(is_abrupt or not ends_sentence(text)) if call.is_punctuated else is_abrupt


def is_left_unfinished(call: AgentCall, said: Segment) -> bool:
    """Tell whether the user's words stop in mid-sentence, be there an "um" after them."""
    earlier = call.user.latest(said.start_ms)
    while earlier and said.start_ms - earlier.end_ms <= SENTENCE_PAUSE_MS:
        said = said._replace(start_ms=earlier.start_ms)
        earlier = call.user.latest(said.start_ms)
    text = call.spoken(said).ending
    return count_words(text) >= MIN_SENTENCE_WORDS and is_unfinished(text)
