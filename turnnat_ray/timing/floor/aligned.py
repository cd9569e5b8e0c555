"""Giving each word of a transcript to the utterance in which it was spoken.

A transcript's times are loose, one segment may span several utterances, and a recogniser leaves
things out. So a text may well stop where the speaker did not.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, compress, pairwise
from typing import NamedTuple

from turnnat_ray.timing.segments import Segment, Segments
from turnnat_ray.timing.words import ends_sentence, word_boundary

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
