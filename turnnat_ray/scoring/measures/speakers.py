"""A speaker's usual figures: how often they come in, how soon they yield, how much they talk."""

from functools import partial

import numpy as np
import pyarrow as pa

from turnnat_ray.arrays import Ints
from turnnat_ray.call import Basis
from turnnat_ray.scoring.analysis import Analysis
from turnnat_ray.scoring.measures.kinds import Detail, Quantile, Rate, Sample, per_minute
from turnnat_ray.scoring.measures.latency import REPLIES
from turnnat_ray.stats import ratio
from turnnat_ray.timing.activity import FRAME_HZ
from turnnat_ray.timing.region import has_mute_channel

INTERRUPTION_MS = 500


def _n_overlaps(analysis: Analysis, channel: int, min_ms: int = 0) -> int:
    own = (one for one in analysis.account.overlaps if one.entry.channel == channel)
    return sum(one.both_speak_ms >= min_ms for one in own)


def _n_turns(analysis: Analysis, channel: int) -> int:
    """Count a speaker's replies, and their bids for the floor that fail."""
    account = analysis.account
    starts_ms = {one.start_ms for one in account.replies if one.channel == channel}
    return len(
        starts_ms | {one.entry.start_ms for one in account.overlaps if one.entry.channel == channel}
    )


def _n_backchannels(analysis: Analysis, channel: int) -> int:
    return len(analysis.account.backchannels(channel))


def _yield_ms(analysis: Analysis, channel: int) -> Ints:
    partners = (one for one in analysis.account.overlaps if one.held.channel == channel)
    return np.array([one.held.end_ms - one.entry.start_ms for one in partners], np.int64)


def _unanswered(analysis: Analysis, channel: int) -> int:
    """Count the partner's turns that were followed by a long silence and no reply."""
    if has_mute_channel(analysis.speech.dead_from_s):
        return 0
    return sum(one.owner == channel and one.is_unanswered for one in analysis.account.chances)


def _own_name(analysis: Analysis, channel: int) -> str | None:
    names = analysis.conversation.own_names
    return names[channel] or None if names else None


def _speech_s(analysis: Analysis, channel: int) -> float:
    return np.count_nonzero(analysis.timing.region.judged[channel]) / FRAME_HZ


TURNS = Detail("num_turns", pa.int64(), of_speaker=_n_turns)
OVERLAPS = Detail("num_overlaps", pa.int64(), of_speaker=_n_overlaps)
INTERRUPTIONS = Detail(
    "num_interruptions", pa.int64(), of_speaker=partial(_n_overlaps, min_ms=INTERRUPTION_MS)
)
BACKCHANNELS = Detail("num_backchannels", pa.int64(), of_speaker=_n_backchannels)
MISSED_REPLIES = Detail("num_unanswered", pa.int64(), of_speaker=_unanswered)
SPEECH_S = Detail("speech_s", pa.float64(), of_speaker=_speech_s, basis=Basis.EDGES)
PARTNER_SPEECH_S = Detail(
    "partner_speech_s",
    pa.float64(),
    of_speaker=lambda a, channel: _speech_s(a, 1 - channel),
    basis=Basis.EDGES,
)

DECLARED = (
    Quantile(
        "yield_p50_s",
        "Time to yield",
        "The median time to stop once the partner has come in.",
        unit=" s",
        sample=Sample("yield_ms", _yield_ms),
        rests_on=("latency",),
        share=0.5,
    ),
    Rate(
        "overlap_rate",
        "Overlaps",
        "Turns that start while the partner speaks.",
        unit="%",
        digits=0,
        counts=(OVERLAPS, TURNS),
        rests_on=("latency",),
    ),
    Rate(
        "interruption_rate",
        "Interruptions",
        "Turns that start with 0.5 s or more of both speaking.",
        unit="%",
        digits=0,
        counts=(INTERRUPTIONS, TURNS),
        rests_on=("latency",),
        shown_in=("speaker differences",),
    ),
    Rate(
        "backchannels_per_min",
        "Backchannels",
        "Per minute of the partner's speech.",
        unit="/min",
        digits=1,
        counts=(BACKCHANNELS, PARTNER_SPEECH_S),
        rests_on=("latency", "events"),
        formula=per_minute,
    ),
    Rate(
        "talk_share",
        "Talk share",
        "This speaker's part of all speech.",
        unit="%",
        digits=0,
        counts=(SPEECH_S, PARTNER_SPEECH_S),
        rests_on=("events",),
        formula=lambda own_s, partner_s: ratio(own_s, own_s + partner_s),
        for_both=False,
    ),
    Rate(
        "unanswered_share",
        "Unanswered",
        "The partner's turns that got --no-answer-s of silence and no reply.",
        unit="%",
        digits=0,
        counts=(MISSED_REPLIES, REPLIES),
        rests_on=("latency", "no_answer_s"),
        formula=lambda missed, replies: ratio(missed, replies + missed),
        better="lower",
        shown_in=("groups", "agent groups"),
    ),
    Detail("own_name", pa.string(), of_speaker=_own_name, basis=Basis.NOTHING),
    TURNS,
    OVERLAPS,
    INTERRUPTIONS,
    BACKCHANNELS,
    MISSED_REPLIES,
    SPEECH_S,
    PARTNER_SPEECH_S,
)
