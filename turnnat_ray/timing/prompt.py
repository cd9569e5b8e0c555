"""Where a prompt's timing ends, and that of the model which follows it begins."""

from typing import NamedTuple

from turnnat_ray.timing.faults.kinds import Fault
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
    """The earliest start of a silence before a reply that counts."""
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
        is_outsider = answerer == floor.agent_channel or not floor.speakers[answerer].latest(
            answer_ms
        )
        is_eager = (
            len(later) == 1
            and max(question.end_ms, answer_ms) + EAGER_MS >= end_ms
            and later[0].end_ms > end_ms + ABOUT_MS
        )
        if not is_outsider or (later and not is_eager):
            return prompt
        speech_from_ms = (end_ms, answer_ms) if answerer else (answer_ms, end_ms)
        return cls(end_ms, speech_from_ms, 0, question.channel)

    def admits_reply(self, reply: Reply) -> bool:
        """Tell whether both a reply and the wait for it come after the prompt."""
        is_later = reply.start_ms >= self.speech_from_ms[reply.channel]
        return is_later and reply.prompt_end_ms >= self.waits_from_ms

    def admits_fault(self, fault: Fault, agent: int) -> bool:
        """Tell whether a fault is the model's doing."""
        from_ms = self.speech_from_ms[agent]
        if fault.kind.needs_both_voices and not fault.is_in_pause:
            return fault.start_ms >= from_ms
        return fault.start_ms >= self.waits_from_ms and fault.end_ms >= from_ms
