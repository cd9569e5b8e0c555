"""The one type that every format of log is read into. Its times are seconds on the log's clock."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import inf
from typing import Any, NamedTuple

from turnnat_ray.timing.logged.stages import ENDPOINTING, LLM, STT, TOOL, TTS, ReplyStage

MAX_WAIT_S = 60
"""No caller waits for longer, so a greater delay comes from a stale timestamp."""
ROUNDING_S = 0.05
"""Two logged times that are this close belong to one event."""
EXACT_S, ROUGH_S = 0.08, 0.45
"""How far a logged start of speech usually lies from the heard one, once the clocks are set:
by a framework's own timestamps, and by whole seconds or a transcript.
"""


class LoggedSpeech(NamedTuple):
    """The agent starts to speak."""

    start_s: float
    latency_s: float | None = None
    """How long before that the user stopped, if it is a reply."""
    text: str = ""
    is_interrupted: bool = False
    until_s: float = inf
    """By when it has surely ended."""


class LoggedStage(NamedTuple):
    """A stretch in which a stage is at work, on the log's clock."""

    start_s: float
    end_s: float
    stage: ReplyStage

    @property
    def length_s(self) -> float:
        return self.end_s - self.start_s


class UserWords(NamedTuple):
    """What the agent's recogniser heard."""

    start_s: float
    end_s: float
    text: str


@dataclass
class AgentLog:
    """What an agent says that it did in one call. A reader fills it in any order."""

    precision_s: float | None = EXACT_S
    """None if the log has no clock, and only lists its replies in order."""
    origin_s: float = 0
    """The likeliest time of the recording's start."""
    usual_channel: int | None = None
    """Where the framework's own recording has the agent."""
    times_tools: bool = True
    """Whether a log without a tool's stage shows that no tool ran."""
    least_timer_s: float = 0
    """The shortest silence after which the framework would end a turn."""
    speeches: list[LoggedSpeech] = field(default_factory=list)
    transcribed_starts_s: list[float] = field(default_factory=list)
    """Without a clock, when the agent's turns start by the transcript in the same file."""
    stages: list[LoggedStage] = field(default_factory=list)
    dropped_s: list[tuple[float, float]] = field(default_factory=list)
    """From when to when it worked on each reply that it then did not speak."""
    user_words: list[UserWords] = field(default_factory=list)
    settings: dict[str, float | bool] = field(default_factory=dict)
    """Under the names that the framework's documentation uses today."""
    warnings: list[str] = field(default_factory=list)
    n_absurd: int = 0

    def delay_s(self, value: Any, per_second: int = 1) -> float | None:
        """Return a logged delay. One that cannot be true is counted, and left out."""
        if value is None:
            return None
        if isinstance(value, int | float) and -ROUNDING_S <= value / per_second <= MAX_WAIT_S:
            return max(0, value / per_second)
        self.n_absurd += 1
        return None

    def add_from(self, start_s: float, stage: ReplyStage, length_s: float | None) -> float:
        """Add a stage that starts at a time, if its length is known, and return its end."""
        if (length_s := self.delay_s(length_s)) is None:
            return start_s
        self.stages.append(LoggedStage(start_s, start_s + length_s, stage))
        return start_s + length_s

    def add_until(self, end_s: float, stage: ReplyStage, length_s: float | None) -> float:
        """Add a stage that ends at a time, if its length is known, and return its start."""
        if (length_s := self.delay_s(length_s)) is None:
            return end_s
        self.stages.append(LoggedStage(end_s - length_s, end_s, stage))
        return end_s - length_s

    def add_in_sequence(
        self, speech: LoggedSpeech, lengths_s: Mapping[ReplyStage, float | None]
    ) -> None:
        """Add a speech of which the log gives only the stages' lengths, one after the other."""
        self.speeches.append(speech)
        time_s = speech.start_s
        for stage in (TTS, LLM, TOOL):
            time_s = self.add_until(time_s, stage, lengths_s.get(stage))
        # What the log leaves out then lies between the user's turn and the work on the reply.
        time_s -= sum(lengths_s.get(stage) or 0 for stage in (ENDPOINTING, STT))
        time_s = min(time_s, speech.start_s - (speech.latency_s or 0))
        for stage in (ENDPOINTING, STT):
            time_s = self.add_from(time_s, stage, lengths_s.get(stage))

    def stages_at_work(self) -> list[LoggedStage]:
        """Return the stages, with endpointing cut short where it only waited for the transcript.

        A framework ends the user's turn once its timer has run out and the transcript has come.
        Where it did so on the transcript's arrival, the log hides the timer. That is then taken
        to be the shortest that the call shows.
        """
        finals_s = {start_s: end_s for start_s, end_s, stage in self.stages if stage is STT}
        decisions = [one for one in self.stages if one.stage is ENDPOINTING]
        held_up = {
            one for one in decisions if finals_s.get(one.start_s, -inf) >= one.end_s - ROUNDING_S
        }
        timers_s = [one.length_s for one in decisions if one not in held_up]
        found = [one for one in self.stages if one not in held_up]
        for start_s, end_s, _ in sorted(held_up):
            fitting_s = (one for one in timers_s if one <= end_s - start_s + ROUNDING_S)
            ran_out_s = min(end_s, start_s + min(fitting_s, default=self.least_timer_s))
            found += [
                LoggedStage(start_s, ran_out_s, ENDPOINTING),
                LoggedStage(ran_out_s, end_s, STT),
            ]
        return found
