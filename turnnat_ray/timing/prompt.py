"""Where a prompt's timing ends, and that of the model which follows it begins."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from turnnat_ray.timing.faults.kinds import Fault
from turnnat_ray.timing.faults.settings import FaultLimits
from turnnat_ray.timing.turns import Floor, Reply

ABOUT_MS = 500
"""A turn that ends within this of the prompt's stated end is what the prompt ends with."""
EAGER_MS = 1000
"""How long before that end the answer to a question may have got the floor to itself."""


class Prompt(NamedTuple):
    """The start of a recording that is only context. The defaults are those of having none.

    It may be a dialogue that a model continues, and then nothing begun in it is the model's. Or
    it is one speaker's question, whose answer is the model's however early or late it comes.
    """

    end_ms: int = 0
    speech_from_ms: tuple[int, int] = (0, 0)
    """By channel, the earliest start of speech that counts."""
    waits_from_ms: int = 0
    """A wait for a reply that began before this counts only from the prompt's end."""
    last_speaker: int | None = None
    is_dialogue: bool = False

    @classmethod
    def of(cls, floor: Floor, end_ms: int) -> "Prompt":
        """Take the turns that start before `end_ms`."""
        turns = [turn for turn in floor.turns if turn.start_ms < end_ms]
        if turns and turns[0].channel == floor.agent_channel:
            del turns[0]  # Its greeting.
        last_speaker = turns[-1].channel if turns else None
        prompt = cls(end_ms, (end_ms, end_ms), end_ms - ABOUT_MS, last_speaker, len(turns) > 1)
        if not turns:
            return prompt
        question, *later = turns
        answerer, answer_ms = 1 - question.channel, later[0].start_ms if later else end_ms
        was_heard = floor.speakers[answerer].latest(answer_ms) is not None
        is_outsider = answerer == floor.agent_channel or not was_heard
        is_eager = (
            len(later) == 1
            and max(question.end_ms, answer_ms) + EAGER_MS >= end_ms
            and later[0].end_ms > end_ms + ABOUT_MS
        )
        if not is_outsider or (later and not is_eager):
            return prompt
        speech_from_ms = (end_ms, answer_ms) if answerer else (answer_ms, end_ms)
        return cls(end_ms, speech_from_ms, 0, question.channel)

    def _wait_from_ms(self, start_ms: int) -> int:
        return start_ms if start_ms >= self.waits_from_ms else self.end_ms

    def later_replies(self, replies: Iterable[Reply]) -> Iterator[Reply]:
        """Yield the model's, each with its own part of the wait."""
        for reply in replies:
            if reply.start_ms >= self.speech_from_ms[reply.channel]:
                yield reply._replace(prompt_end_ms=self._wait_from_ms(reply.prompt_end_ms))

    def later_faults(
        self, faults: Iterable[Fault], agent: int, limits: FaultLimits
    ) -> Iterator[Fault]:
        """Yield the model's. A silence is one only if the model's part of it is too long."""
        from_ms = self.speech_from_ms[agent]
        for fault in faults:
            kind, own = fault.kind, fault._replace(start_ms=self._wait_from_ms(fault.start_ms))
            if kind.needs_both_voices and not fault.is_in_pause:
                is_models = fault.start_ms >= from_ms
            elif own != fault and kind.limit:
                is_models = own.measure_s > getattr(limits, kind.limit)
            else:
                is_models = fault.end_ms >= from_ms
            if is_models:
                yield own
