"""The stages of an agent's reply, and each one's part of a wait."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple


class ReplyStage(NamedTuple):
    """A step between the user's last word and the agent's first."""

    name: str
    label: str
    noun: str
    """What a sentence calls it."""
    meaning: str


ENDPOINTING = ReplyStage(
    "endpointing", "Endpointing", "endpointing", "waiting to be sure that the user has finished"
)
STT = ReplyStage(
    "stt", "Transcription", "transcription", "waiting further for the final transcript"
)
LLM = ReplyStage(
    "llm", "Language model", "the language model", "the language model, up to its first sentence"
)
TOOL = ReplyStage("tool", "Tools", "a tool", "tool calls")
TTS = ReplyStage("tts", "Speech synthesis", "speech synthesis", "synthesis, up to its first audio")
UNEXPLAINED = ReplyStage(
    "unexplained",
    "Unexplained",
    "unexplained time",
    "what the log does not time, such as the network or a turn that the agent missed",
)
STAGES = ENDPOINTING, STT, LLM, TOOL, TTS
PARTS = (*STAGES, UNEXPLAINED)
PART_NAMED = {one.name: one for one in PARTS}
_PRECEDENCE = ENDPOINTING, STT, LLM, TTS, TOOL
"""Where stages run at once, the time goes to the first of these, as the others add nothing then."""


class StageSpan(NamedTuple):
    """A stretch in which a stage is at work."""

    start_ms: int
    end_ms: int
    stage: ReplyStage


def without_overlap(spans: Iterable[StageSpan], start_ms: int, end_ms: int) -> list[StageSpan]:
    """Return the spans within a stretch, in order, giving each moment to one stage at most.

    >>> both = StageSpan(0, 600, ENDPOINTING), StageSpan(200, 1500, LLM)
    >>> [(first, last, stage.name) for first, last, stage in without_overlap(both, 100, 2000)]
    [(100, 600, 'endpointing'), (600, 1500, 'llm')]
    """
    free, found = [(start_ms, end_ms)], []
    for from_ms, to_ms, stage in sorted(spans, key=lambda one: _PRECEDENCE.index(one.stage)):
        taken = ((max(first, from_ms), min(last, to_ms)) for first, last in free)
        found += [StageSpan(first, last, stage) for first, last in taken if first < last]
        sides = (((a, min(b, from_ms)), (max(a, to_ms), b)) for a, b in free)
        free = [(first, last) for both in sides for first, last in both if first < last]
    return sorted(found)


@dataclass(frozen=True)
class Wait:
    """A silence that the user heard, with what the agent's log says was going on in it."""

    length_ms: int
    spans: Sequence[StageSpan]
    """On the recording's clock. They do not overlap."""
    logged_ms: int | None = None
    """How long the log says that the wait was."""
    timed: Collection[ReplyStage] = STAGES
    """The stages that the log times at all. Any other's time is unexplained."""

    @cached_property
    def parts_ms(self) -> dict[ReplyStage, int]:
        """Each stage's part and the unexplained rest, which add up to the whole."""
        parts_ms = {stage: 0 for stage in STAGES if stage in self.timed}
        for start_ms, end_ms, stage in self.spans:
            parts_ms[stage] += end_ms - start_ms
        return parts_ms | {UNEXPLAINED: self.length_ms - sum(parts_ms.values())}

    @property
    def longest(self) -> ReplyStage:
        return max(self.parts_ms, key=self.parts_ms.__getitem__)

    def describe(self) -> str:
        """Name the longest part, as the end of a sentence about the wait.

        >>> Wait(2400, [StageSpan(600, 1900, LLM)]).describe()
        'of which the language model took 1.3 s'
        """
        took = f"{self.parts_ms[self.longest] / 1000:.1f} s"
        if self.longest is UNEXPLAINED:
            return f"of which its log leaves {took} unexplained"
        return f"of which {self.longest.noun} took {took}"
