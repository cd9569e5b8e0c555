"""How well the words fit who spoke next, alone and together with the timing."""

from functools import partial

import pyarrow as pa

from turnnat_ray.call import Basis
from turnnat_ray.scoring.analysis import Analysis
from turnnat_ray.scoring.measures.kinds import Detail, Score

_Score = partial(
    Score,
    better="lower",
    rests_on=("events", "surprise", "norms", "words", "word model"),
    needs_words=True,
)


def _shift_share(analysis: Analysis) -> float | None:
    events = analysis.timing.events
    is_shift = events.are_replies[~events.are("backchannel")]
    return float(is_shift.mean()) if len(is_shift) else None


def _count_findings(analysis: Analysis) -> int | None:
    return None if analysis.words.missing_reason else len(analysis.words.findings)


TURN_SURPRISE = _Score(
    "turn_surprise",
    "Turn surprise",
    "How unusual timing and words are together, in nats.",
    of_recording=lambda a: a.words.turn_score(),
    of_speaker=lambda a, channel: a.words.turn_score(channel),
)
WORD_SURPRISE = _Score(
    "word_surprise",
    "Word surprise",
    "How badly the words fit who spoke next, in nats.",
    of_recording=lambda a: a.words.word_score(),
    of_speaker=lambda a, channel: a.words.word_score(channel),
    shown_in=("headline", "recordings"),
)
NO_WORDS_BASELINE = _Score(
    "no_words_baseline",
    "No-words baseline",
    "Turn surprise with the words left unread. What it tells apart is no merit of theirs.",
    of_recording=lambda a: a.words.turn_score(reads_words=False),
    shown_in=(),
)
SHIFT_SHARE = Detail("shift_share", pa.float64(), _shift_share, in_pairs=True)
MISSING_REASON = Detail(
    "no_turn_surprise_reason", pa.string(), lambda a: a.words.missing_reason, basis=Basis.NOTHING
)

DECLARED = (
    TURN_SURPRISE,
    WORD_SURPRISE,
    NO_WORDS_BASELINE,
    SHIFT_SHARE,
    Detail("num_word_findings", pa.int64(), _count_findings),
    MISSING_REASON,
)
