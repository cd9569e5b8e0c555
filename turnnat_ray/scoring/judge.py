"""Judging one call: a plain function, which needs no files and no Ray."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from turnnat_ray.arrays import Ints
from turnnat_ray.call import Basis, Call
from turnnat_ray.scoring.analysis import Analysis, Rules, analyse
from turnnat_ray.scoring.dialog_nll import FrameNll
from turnnat_ray.scoring.measures.catalog import (
    PER_RECORDING_COLUMNS,
    PER_SPEAKER_COLUMNS,
    SAMPLES,
    SPEAKER_FIGURES,
)
from turnnat_ray.scoring.measures.kinds import Quantile, Rate
from turnnat_ray.stats import plain


@dataclass(frozen=True)
class SpeakerJudgement:
    """One speaker's part of a `Judgement`."""

    name: str
    scores: Mapping[str, Any]
    """By column of `speaker_scores`."""
    samples: Mapping[str, Ints]
    """The lengths behind the quantiles, in milliseconds, so that they can be pooled."""


@dataclass(frozen=True)
class Judgement:
    """A call's scores. A score that the call cannot give is None."""

    scores: Mapping[str, Any]
    """By column of `segment_scores`."""
    speakers: tuple[SpeakerJudgement, SpeakerJudgement]
    """By channel."""
    unscored_reason: str | None
    withheld_reason: str | None
    """Why some figures are missing, although the call is scored."""
    warnings: tuple[str, ...]
    analysis: Analysis
    """The events, units and frames behind the scores."""


def pooled_alone(
    figures: Sequence[Rate | Quantile], counts: Mapping[str, Any], samples: Mapping[str, Ints]
) -> dict[str, Any]:
    """Return figures of one recording's or speaker's own counts and samples, by name."""
    rates = (one for one in figures if isinstance(one, Rate))
    totals = {c.name: np.array(counts[c.name], float) for rate in rates for c in rate.counts}
    for sample in {one.sample for one in figures if isinstance(one, Quantile)}:
        lengths_ms = np.sort(samples[sample.name])
        totals |= sample.totals(lengths_ms, np.ones(len(lengths_ms)))
    # Most samples are empty without an agent's log, and a quantile is slow even of nothing.
    empty = {f.name for f in figures if isinstance(f, Quantile) and not len(samples[f.sample.name])}
    return {one.name: None if one.name in empty else plain(one.pool(totals)) for one in figures}


def _judge_speaker(analysis: Analysis, channel: int) -> SpeakerJudgement:
    lacks = analysis.conversation.lacks
    scores = {
        one.name: None if lacks(one.basis) else one.of_speaker(analysis, channel)
        for one in PER_SPEAKER_COLUMNS
        if one.of_speaker
    }
    samples = {
        one.name: np.zeros(0, np.int64) if lacks(one.basis) else one.of_speaker(analysis, channel)
        for one in SAMPLES
    }
    scores = pooled_alone(SPEAKER_FIGURES, scores, samples) | scores
    return SpeakerJudgement(analysis.conversation.speakers[channel], scores, samples)


def _unscored_reason(analysis: Analysis, has_model: bool) -> str | None:
    call = analysis.conversation
    if call.lacks(Basis.EDGES):
        return call.withheld_reason
    if not call.speech.activity.any():
        return "no speech was found"
    if call.withheld_reason:
        return None
    if has_model and not analysis.dialog:
        skipped_s = max(analysis.rules.settings.context_s, call.score_from_s)
        return f"too short: DialogNLL skips the first {skipped_s:g} s and the last 2 s"
    if analysis.timing.score is None:
        cause = analysis.breakdown.text if analysis.breakdown else "too little talk"
        return f"no timing_surprise: {cause}"
    return None


def judge(call: Call, rules: Rules, nll: FrameNll | None = None) -> Judgement:
    """Take every declared measure of a call. Without a model's `nll`, its scores are None.

    >>> from turnnat_ray.vad.speech import Speech
    >>> activity = np.zeros((2, 500), bool)
    >>> activity[0, :200] = activity[1, 300:] = True
    >>> judged = judge(Call(Speech.of(activity), ("caller", "agent")), Rules())
    >>> judged.speakers[1].scores["gap_p50_s"], judged.scores["num_findings"]
    (2.0, 1)
    """
    analysis = analyse(call, rules, nll)
    scores = {
        one.name: None if call.lacks(one.basis) else one.of_recording(analysis)
        for one in PER_RECORDING_COLUMNS
        if one.of_recording
    }
    speakers = _judge_speaker(analysis, 0), _judge_speaker(analysis, 1)

    warnings = call.warnings + analysis.account.warnings
    if analysis.dialog and analysis.dialog.units[0].unit.utterance is None:
        warnings += ("no utterance edge could be scored, so the score is a fallback",)
    unscored_reason = _unscored_reason(analysis, has_model=nll is not None)
    withheld_reason = None if unscored_reason else call.withheld_reason
    return Judgement(scores, speakers, unscored_reason, withheld_reason, warnings, analysis)
