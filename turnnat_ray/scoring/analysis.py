"""All that is worked out about one conversation, from which measures take their values."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from turnnat_ray.arrays import Bools, Ints
from turnnat_ray.models.words.model import WordModel, read_word_model
from turnnat_ray.scoring.conversation import Conversation
from turnnat_ray.scoring.dialog import DialogScore, FrameNll, score_dialog
from turnnat_ray.scoring.settings import ScoreSettings
from turnnat_ray.scoring.withholding import Basis, Withheld
from turnnat_ray.scoring.word_analysis import WordAnalysis
from turnnat_ray.timing.activity import FRAME_HZ, FRAME_MS, join_close, lengths
from turnnat_ray.timing.analysis import WORST_MOMENTS, TimingAnalysis
from turnnat_ray.timing.dialogue import Dialogue
from turnnat_ray.timing.events import Events
from turnnat_ray.timing.faults.cost import UserTurn, user_turns
from turnnat_ray.timing.faults.evidence import Evidence
from turnnat_ray.timing.faults.finding import find_faults
from turnnat_ray.timing.faults.kinds import Fault
from turnnat_ray.timing.faults.settings import FaultLimits
from turnnat_ray.timing.labels import HORIZON_FRAMES
from turnnat_ray.timing.norms import Norms, read_norms
from turnnat_ray.timing.prompt import Prompt
from turnnat_ray.timing.stretch import first_death_s, judged_stretch
from turnnat_ray.timing.turns import Floor, Reply
from turnnat_ray.vad.speech import Speech


@dataclass(frozen=True)
class Rules:
    """What conversations are judged by."""

    settings: ScoreSettings = field(default_factory=ScoreSettings)
    norms: Norms = field(default_factory=partial(read_norms, None))
    nll_scale: tuple[float, float] | None = None
    """The DialogNLLs that `score_1_5` maps to 5 and to 1."""
    limits: FaultLimits = field(default_factory=FaultLimits)
    word_model: WordModel = field(default_factory=partial(read_word_model, None))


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
    def withheld(self) -> Withheld:
        """Events, replies and faults that rest on what it lacks are left out below."""
        return Withheld.of(self.speech)

    def _are_own(self, starts_ms: Ints | int, ends_ms: Ints | int) -> Bools:
        """Tell which stretches are the two speakers' alone. A third's turn is nobody's silence."""
        if not (annotation := self.speech.annotation):
            return np.ones(np.shape(starts_ms), bool)
        first, last = annotation.others_ms.T
        return first.searchsorted(ends_ms) <= last.searchsorted(starts_ms, "right")

    def _known(self, events: Events) -> Events:
        is_silence = events.are_silences
        is_own = self._are_own(FRAME_MS * events.start, FRAME_MS * events.end)
        lacks_edges, lacks_overlap = map(self.withheld.affects, (Basis.EDGES, Basis.OVERLAP))
        return events[np.where(is_silence, is_own & (not lacks_edges), not lacks_overlap)]

    @cached_property
    def timing(self) -> TimingAnalysis:
        """The events after the prompt, and before any channel dies."""
        speech, conversation = self.speech, self.conversation
        stretch = judged_stretch(speech.activity, speech.edges_ms, self._prompt, speech.dead_from_s)
        stretch = replace(stretch, events=self._known(stretch.events))
        names, norms = conversation.speakers, self.rules.norms
        return TimingAnalysis(
            stretch, names, norms, speech.edges_ms, conversation.agent, self.faults
        )

    @cached_property
    def words(self) -> WordAnalysis:
        """The words at those events."""
        return WordAnalysis(self.conversation, self.timing, self.rules.word_model, self.withheld)

    @cached_property
    def span_ms(self) -> tuple[int, int]:
        """Where replies and faults count. An agent that falls silent for good is still judged."""
        speech, agent = self.speech, self.conversation.agent
        deaths_s = [dead_s for c, dead_s in enumerate(speech.dead_from_s) if c != agent]
        end_ms = round(1000 * min(first_death_s(deaths_s), speech.duration_s))
        return min(round(1000 * self.conversation.score_from_s), end_ms), end_ms

    @cached_property
    def _floor(self) -> Floor:
        edges_ms = [own[own[:, 0] < self.span_ms[1]] for own in self.speech.turn_edges_ms]
        return Floor.of(edges_ms, self.conversation.agent)

    @cached_property
    def _prompt(self) -> Prompt:
        end_ms = round(1000 * self.conversation.score_from_s)
        return Prompt.of(self._floor, end_ms) if end_ms else Prompt()

    @cached_property
    def replies(self) -> list[Reply]:
        """Those after the prompt."""
        found = [] if self.withheld.affects(Basis.EDGES) else self._floor.replies
        return [
            one
            for one in self._prompt.later_replies(found)
            if one.latency_ms <= 0 or self._are_own(one.prompt_end_ms, one.start_ms)
        ]

    @cached_property
    def dialogue(self) -> Dialogue:
        """Of all that follows the prompt. An annotation's times are taken as they stand."""
        speech_ms, stated = self.speech.edges_ms, self.speech.annotation
        if stated and self.speech.levels is None:
            speech_ms = [stated.spans_of(channel) for channel in (0, 1)]
        found = Dialogue.of(speech_ms, self._prompt.end_ms)
        pauses, gaps = (
            one.where(self._are_own(one.starts_ms, one.ends_ms))
            for one in (found.pauses, found.gaps)
        )
        return found._replace(pauses=pauses, gaps=gaps)

    @cached_property
    def talk_s(self) -> float:
        """For how long either speaks within `span_ms`. Idle time must not water a rate down."""
        spans_ms = join_close(np.concatenate(self.speech.edges_ms), 0).clip(*self.span_ms)
        return int(lengths(spans_ms).sum()) / 1000

    @cached_property
    def _agents_call(self) -> Evidence | None:
        speech, agent, end_ms = self.speech, self.conversation.agent, self.span_ms[1]
        if agent is None or self.withheld.affects(Basis.EDGES):
            return None
        words = self.conversation.words
        return Evidence(self._floor, agent, end_ms, speech.activity, speech.levels, words)

    @cached_property
    def faults(self) -> list[Fault]:
        """The agent's, in order of start; none without an agent."""
        if (call := self._agents_call) is None:
            return []
        found = find_faults(call, self.rules.limits, not self.withheld.affects(Basis.OVERLAP))
        later = self._prompt.later_faults(found, call.agent_channel, self.rules.limits)
        return [fault for fault in later if self._are_own(fault.start_ms, fault.end_ms)]

    @cached_property
    def user_turns(self) -> list[UserTurn]:
        """The user's turns after the prompt, with what each cost; none without an agent."""
        if (call := self._agents_call) is None:
            return []
        return [
            turn
            for turn in user_turns(call, self.replies, self.faults, self.rules.limits)
            if turn.said.end_ms >= self._prompt.waits_from_ms
            and self._are_own(turn.said.end_ms, turn.said.end_ms + turn.wait_ms)
        ]

    @cached_property
    def worst_faults(self) -> list[Fault]:
        """The worst few, in that order."""
        return sorted(self.faults, key=lambda fault: -fault.severity)[:WORST_MOMENTS]

    @cached_property
    def worst_moments(self) -> list[str]:
        """An agent's worst faults or, without an agent, the most unusual events."""
        if self.conversation.agent is None:
            return [str(moment) for moment in self.timing.worst_moments]
        return [fault.sentence(*self.conversation.agent_and_user) for fault in self.worst_faults]

    @cached_property
    def nll(self) -> FrameNll:
        """The joint NLL is NaN in the prompt, and where a frame's future holds a dead channel."""
        nll = self.model_nll
        if nll is None or self.withheld.affects(Basis.MODEL):
            nll = FrameNll.joined([], FRAME_HZ)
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
        activity, nll, settings = self.speech.published_activity, self.nll, self.rules.settings
        if not len(nll.joint) or not activity.any():
            return None
        return score_dialog(nll.joint, nll.frame_hz, activity, self.speech.duration_s, settings)
