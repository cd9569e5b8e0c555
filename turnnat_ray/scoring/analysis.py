"""All that is worked out about one conversation, from which measures take their values."""

import math
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from turnnat_ray.arrays import Bools
from turnnat_ray.scoring.conversation import Conversation
from turnnat_ray.scoring.dialog import DialogScore, FrameNll, score_dialog
from turnnat_ray.scoring.settings import ScoreSettings
from turnnat_ray.timing.activity import FRAME_HZ
from turnnat_ray.timing.analysis import WORST_MOMENTS, TimingAnalysis
from turnnat_ray.timing.faults.evidence import Evidence
from turnnat_ray.timing.faults.finding import find_faults
from turnnat_ray.timing.faults.kinds import Fault
from turnnat_ray.timing.faults.settings import FaultLimits
from turnnat_ray.timing.labels import HORIZON_FRAMES
from turnnat_ray.timing.norms import Norms, read_norms
from turnnat_ray.timing.stretch import first_death_s, judged_stretch
from turnnat_ray.timing.turns import Floor, Reply
from turnnat_ray.vad.speech import Speech

QUICK_REPLY_MS = 500
"""A reply that began in the prompt counts if it goes on for this long after it."""


@dataclass(frozen=True)
class Rules:
    """What conversations are judged by."""

    settings: ScoreSettings = field(default_factory=ScoreSettings)
    norms: Norms = field(default_factory=partial(read_norms, None))
    nll_scale: tuple[float, float] | None = None
    """The DialogNLLs that `score_1_5` maps to 5 and to 1."""
    limits: FaultLimits = field(default_factory=FaultLimits)


@dataclass(frozen=True)
class Analysis:
    """Each part is computed when first asked for."""

    conversation: Conversation
    rules: Rules
    model_nll: FrameNll | None = None
    """Of the whole recording; None if no model has seen it."""

    @property
    def speech(self) -> Speech:
        """Of the whole recording."""
        return self.conversation.speech

    @cached_property
    def timing(self) -> TimingAnalysis:
        """The events after the prompt, and before any channel dies."""
        speech, conversation = self.speech, self.conversation
        stretch = judged_stretch(speech.activity, conversation.score_from_s, speech.dead_from_s)
        names, norms = conversation.speakers, self.rules.norms
        return TimingAnalysis(
            stretch, names, norms, speech.edges_ms, conversation.agent, self.faults
        )

    @cached_property
    def span_ms(self) -> tuple[int, int]:
        """Where replies and faults count. An agent that falls silent for good is still judged."""
        speech, agent = self.speech, self.conversation.agent
        deaths_s = [dead_s for c, dead_s in enumerate(speech.dead_from_s) if c != agent]
        end_ms = round(1000 * min(first_death_s(deaths_s), speech.duration_s))
        return min(round(1000 * self.conversation.score_from_s), end_ms), end_ms

    @cached_property
    def _floor(self) -> Floor:
        edges_ms = [own[own[:, 0] < self.span_ms[1]] for own in self.speech.edges_ms]
        return Floor.of(edges_ms, self.conversation.agent)

    @cached_property
    def replies(self) -> list[Reply]:
        """Those after the prompt, and a quick one that began before its end."""
        first_ms = self.span_ms[0]
        return [
            one
            for one in self._floor.replies
            if one.start_ms >= first_ms or one.end_ms > first_ms + QUICK_REPLY_MS
        ]

    @cached_property
    def faults(self) -> list[Fault]:
        """The agent's, in order of start; none without an agent."""
        speech, agent, (first_ms, end_ms) = self.speech, self.conversation.agent, self.span_ms
        if agent is None:
            return []
        levels = speech.profile.own_levels if speech.profile else None
        call = Evidence(
            self._floor, agent, end_ms, speech.activity, levels, self.conversation.words
        )
        return [fault for fault in find_faults(call, self.rules.limits) if fault.end_ms > first_ms]

    @cached_property
    def worst_moments(self) -> list[str]:
        """An agent's worst faults or, without an agent, the most unusual events."""
        if self.conversation.agent is None:
            return [str(moment) for moment in self.timing.worst_moments]
        worst = sorted(self.faults, key=lambda fault: -fault.severity)[:WORST_MOMENTS]
        return [fault.sentence(*self.conversation.agent_and_user) for fault in worst]

    @cached_property
    def nll(self) -> FrameNll:
        """The joint NLL is NaN in the prompt, and where a frame's future holds a dead channel."""
        nll = self.model_nll or FrameNll.joined([], FRAME_HZ)
        times_s = np.arange(len(nll.joint)) / nll.frame_hz
        stop_s = first_death_s(self.speech.dead_from_s) - HORIZON_FRAMES / FRAME_HZ
        is_judged = (times_s >= self.conversation.score_from_s) & (times_s < stop_s)
        return nll._replace(joint=np.where(is_judged, nll.joint, np.float32("nan")))

    @cached_property
    def is_scored_frame(self) -> Bools:
        """Per model frame, whether it has an NLL and lies after the model's context."""
        joint, first = self.nll.joint, math.ceil(self.rules.settings.context_s * self.nll.frame_hz)
        return ~np.isnan(joint) & (np.arange(len(joint)) >= first)

    @cached_property
    def dialog(self) -> DialogScore | None:
        """None without a model, without speech, or if the recording is too short."""
        speech, nll = self.speech, self.nll
        if self.model_nll is None or not speech.activity.any():
            return None
        settings = self.rules.settings
        return score_dialog(nll.joint, nll.frame_hz, speech.activity, speech.duration_s, settings)
