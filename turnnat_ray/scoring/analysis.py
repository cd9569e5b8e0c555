"""All that is worked out about one call, from which the measures take their values."""

import math
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from turnnat_ray.arrays import Bools
from turnnat_ray.call import Basis, Call
from turnnat_ray.models.words.model import WordModel, read_word_model
from turnnat_ray.scoring.account import Account, account_of
from turnnat_ray.scoring.dialog_nll import DialogScore, FrameNll, score_dialog
from turnnat_ray.scoring.settings import ScoreSettings
from turnnat_ray.scoring.words import WordAnalysis, analyse_words
from turnnat_ray.timing.activity import FRAME_HZ, join_close, lengths
from turnnat_ray.timing.dialogue import Dialogue
from turnnat_ray.timing.floor.chances import Fault, FaultLimits
from turnnat_ray.timing.labels import HORIZON_FRAMES
from turnnat_ray.timing.norms import Norms, read_norms
from turnnat_ray.timing.region import Breakdown, ScoredRegion, first_death_s, scored_region
from turnnat_ray.timing.segments import Segments
from turnnat_ray.timing.surprise import TimingAnalysis, analyse_timing
from turnnat_ray.vad.speech import Speech


@dataclass(frozen=True)
class Rules:
    """The settings, norms and word model by which calls are judged."""

    settings: ScoreSettings = field(default_factory=ScoreSettings)
    norms: Norms = field(default_factory=partial(read_norms, None))
    nll_scale: tuple[float, float] | None = None
    """The DialogNLLs that `score_1_5` maps to 5 and to 1."""
    limits: FaultLimits = field(default_factory=FaultLimits)
    word_model: WordModel = field(default_factory=partial(read_word_model, None))


@dataclass(frozen=True)
class Analysis:
    """A call's turns, faults, events and NLL, without any that the call cannot show."""

    conversation: Call
    rules: Rules
    account: Account
    """Its chances, of which its replies and its agent's faults are views."""
    talk_s: float
    """For how long either speaks. Rates go by this, so that idle time cannot water them down."""
    dialogue: Dialogue
    timing: TimingAnalysis
    breakdown: Breakdown | None
    """Why the call is no whole conversation, if it is none."""
    words: WordAnalysis
    nll: FrameNll
    """The model's NLL, which is NaN in the prompt and where the end or a dead line lies ahead."""
    is_scored_frame: Bools
    """Which of the model's frames have an NLL and lie after its context."""
    dialog: DialogScore | None
    """None without a model, without speech, or if the call is too short."""

    @property
    def speech(self) -> Speech:
        """The speech of the whole recording."""
        return self.conversation.speech

    @property
    def faults(self) -> list[Fault]:
        """The agent's faults in order of start."""
        return self.account.faults


def _dialogue(call: Call, account: Account) -> Dialogue:
    """Find dGSLM's units in the scored part. Without audio, the stated times are taken exactly."""
    speech = call.speech
    stated = speech.annotation if speech.levels is None else None
    said = (stated or Segments.of_spans(speech.edges_ms)).after(account.prompt.end_ms)
    until_ms = round(1000 * min(account.until_s, said.duration_ms / 1000))
    found = Dialogue.of(replace(said, spans_ms=np.minimum(said.spans_ms, until_ms)))
    pauses, gaps = (
        one.where(call.is_theirs_alone(*one.spans_ms.T)) for one in (found.pauses, found.gaps)
    )
    return found._replace(pauses=pauses, gaps=gaps)


def _region(call: Call, account: Account) -> ScoredRegion:
    """Return the scored region, with only the events that the call can show."""
    speech = call.speech
    region = scored_region(
        speech.activity, speech.edges_ms, account.prompt, speech.dead_from_s, account.until_s
    )
    events = region.events
    is_known = np.where(
        events.are_silences,
        call.is_theirs_alone(events.start_ms, events.end_ms) & (not call.lacks(Basis.EDGES)),
        not call.lacks(Basis.OVERLAP),
    )
    return replace(region, events=events[is_known])


def _judged_nll(call: Call, nll: FrameNll | None) -> FrameNll:
    if nll is None or call.lacks(Basis.MODEL):
        return FrameNll.joined([], FRAME_HZ)
    times_s = np.arange(len(nll.joint)) / nll.frame_hz
    end_s = min(first_death_s(call.speech.dead_from_s), call.score_until_s)
    stop_s = end_s - HORIZON_FRAMES / FRAME_HZ
    is_judged = (times_s >= call.score_from_s) & (times_s < stop_s)
    return nll._replace(joint=np.where(is_judged, nll.joint, np.float32("nan")))


def analyse(call: Call, rules: Rules, model_nll: FrameNll | None = None) -> Analysis:
    """Work out everything about a call. `model_nll` is of the whole recording."""
    speech, settings = call.speech, rules.settings

    account = account_of(call, rules.limits)
    scored_ms = min(account.prompt.end_ms, account.end_ms), account.end_ms
    talk_ms = join_close(np.concatenate(speech.edges_ms), 0).clip(*scored_ms)

    region = _region(call, account)
    timing = analyse_timing(region, speech.edges_ms, rules.norms, call.agent, account.faults)

    nll, activity, dialog = _judged_nll(call, model_nll), speech.published_activity, None
    if len(nll.joint) and activity.any():
        dialog = score_dialog(nll.joint, nll.frame_hz, activity, speech.duration_s, settings)
    is_past_context = np.arange(len(nll.joint)) >= math.ceil(settings.context_s * nll.frame_hz)

    return Analysis(
        conversation=call,
        rules=rules,
        account=account,
        talk_s=int(lengths(talk_ms).sum()) / 1000,
        dialogue=_dialogue(call, account),
        timing=timing,
        breakdown=region.breakdown(call.speakers),
        words=analyse_words(call, timing, rules.word_model),
        nll=nll,
        is_scored_frame=~np.isnan(nll.joint) & is_past_context,
        dialog=dialog,
    )
