"""Which of a transcript's words belong to each utterance, and how far they can be relied on.

A transcript's times are loose, one segment may span several utterances, and a recogniser leaves
things out. So a text may well stop where the speaker did not.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, compress, pairwise
from typing import NamedTuple

from turnnat_ray.timing.annotation import Annotation
from turnnat_ray.timing.faults.endings import ends_sentence
from turnnat_ray.timing.turns import Span

MAX_DRIFT_MS = 400
"""How far from its sound a word may be timed."""
MAX_WORDLESS_MS = 1200
"""More sound than this outside all words is speech that the transcript lacks."""
SNAP_LETTERS = 12
"""A pause within a segment is put at a sentence's end that is this near to its share of time."""
_HIDDEN_END = re.compile(r"([\]>})*#_]|\s\.)[.,?!\s]*$")
"""A tag, a mask or a gap where the last word was: "my number is [REDACTED]"."""


class Saying(NamedTuple):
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


def _overlap_ms(said: Span, piece: _Piece) -> int:
    """Negative for the distance between the two."""
    return min(said.end_ms, piece.end_ms) - max(said.start_ms, piece.start_ms)


def _shared_out(segment: _Piece, sharers: Sequence[Span]) -> Iterator[_Piece]:
    """Give each utterance as many of a segment's letters as it has of its speech."""
    tokens = segment.text.split()
    letters = [0, *accumulate(len(token) + 1 for token in tokens)]
    *inner_ms, total_ms = accumulate(_overlap_ms(said, segment) for said in sharers)
    sure = {n + 1 for n, token in enumerate(tokens) if ends_sentence(token)} | {len(tokens)}
    cuts = [0]
    for time_ms in inner_ms:
        due = letters[-1] * time_ms / total_ms
        free = range(min(cuts[-1] + 1, len(tokens) - 1), len(tokens))
        near = [n for n in free if n in sure and abs(letters[n] - due) <= SNAP_LETTERS]
        cuts.append(min((abs(letters[n] - due), n) for n in near or free)[1])
    for first, stop in pairwise([*cuts, len(tokens)]):
        yield segment._replace(text=" ".join(tokens[first:stop]), has_end=stop in sure)


def _saying(said: Span, pieces: Sequence[_Piece], is_followed: bool) -> Saying:
    covered_ms = sum(max(0, _overlap_ms(said, piece)) for piece in pieces)
    reaches_end = said.end_ms - max(piece.end_ms for piece in pieces) <= MAX_DRIFT_MS
    return Saying(
        text := " ".join(piece.text for piece in pieces),
        said.length_ms - covered_ms <= MAX_WORDLESS_MS,
        pieces[-1].has_end and reaches_end and not is_followed and not _HIDDEN_END.search(text),
    )


@dataclass(frozen=True)
class Sayings:
    """One speaker's words, by utterance."""

    utterances: Sequence[Span] = ()
    own: dict[Span, Saying] = field(default_factory=dict)
    unheard: dict[Span, str] = field(default_factory=dict)
    """Words too brief or faint to have counted as speech, at the transcript's times."""

    @classmethod
    def of(cls, transcript: Annotation, channel: int, utterances: Sequence[Span]) -> "Sayings":
        """Give each word to the one utterance that it lies in, or next to."""
        starts_ms, ends_ms = [u.start_ms for u in utterances], [u.end_ms for u in utterances]
        pieces: dict[Span, list[_Piece]] = {}
        unheard: dict[Span, str] = {}
        followed: set[Span] = set()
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
                unheard[Span(piece.start_ms, piece.end_ms, channel)] = piece.text
                followed.update(utterances[max(0, first - 1) : first])
            elif len(sharers) > 1 and len(piece.text.split()) > 1:
                for said, part in zip(sharers, _shared_out(piece, sharers), strict=True):
                    if part.text:
                        pieces.setdefault(said, []).append(part)
            else:
                nearest = max((_overlap_ms(one, piece), one) for one in near)[1]
                pieces.setdefault(nearest, []).append(piece)
        own = {said: _saying(said, parts, said in followed) for said, parts in pieces.items()}
        return cls(utterances, own, unheard)

    def within(self, span: Span) -> Saying:
        """Return the words of the utterances that start in a span."""
        first, stop = (bisect_left(self.utterances, (ms,)) for ms in (span.start_ms, span.end_ms))
        found = [self.own.get(said, Saying()) for said in self.utterances[first:stop]]
        if not (text := " ".join(one.text for one in found if one.text)):
            return Saying()
        return Saying(text, all(one.is_whole for one in found), found[-1].has_end)
