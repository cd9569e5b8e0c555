"""Every measure and column. To add some, list a module that has them in its `DECLARED`."""

from collections import Counter
from importlib import import_module

from turnnat_ray.scoring.measures.kinds import (
    CallMeasure,
    Count,
    Detail,
    Quantile,
    Rate,
    Sample,
    Score,
    View,
)
from turnnat_ray.scoring.measures.timing_surprise import TIMING_SURPRISE
from turnnat_ray.scoring.measures.word_surprise import TURN_SURPRISE

MODULES = (
    "turnnat_ray.scoring.measures.dialog_nll",
    "turnnat_ray.scoring.measures.timing_surprise",
    "turnnat_ray.scoring.measures.word_surprise",
    "turnnat_ray.scoring.measures.faults",
    "turnnat_ray.scoring.measures.word_source",
    "turnnat_ray.scoring.measures.latency",
    "turnnat_ray.scoring.measures.speakers",
    "turnnat_ray.scoring.measures.dialogue",
    "turnnat_ray.scoring.measures.offset",
    "turnnat_ray.scoring.measures.turn_cost",
    "turnnat_ray.scoring.measures.stages",
)

TIMING_SCORE = TIMING_SURPRISE
"""A recording without it is unscored. Without words, recordings are ordered by it."""
HEADLINE = TURN_SURPRISE
"""It takes that place where there are words."""

_LISTED = [one for module in MODULES for one in import_module(module).DECLARED]
# The counts of a rate are columns, whether or not its module lists them.
_DECLARED = list(
    dict.fromkeys([*_LISTED, *(c for one in _LISTED if isinstance(one, Rate) for c in one.counts)])
)
_NAMES = Counter(one.name for one in _DECLARED if not isinstance(one, Count))
if _twice := [name for name, n in _NAMES.items() if n > 1]:
    raise ValueError(f"{_twice[0]} is declared twice")

FIGURES = [one for one in _DECLARED if isinstance(one, CallMeasure)]
_COLUMNS = [one for one in _DECLARED if isinstance(one, Detail | Score)]
_SCORES = [one for one in _DECLARED if isinstance(one, Score)]
_RATES = [one for one in _DECLARED if isinstance(one, Rate)]
_RANKED_FIRST = sorted(
    _SCORES, key=lambda score: (score is not HEADLINE, score is not TIMING_SCORE)
)

PER_RECORDING_COLUMNS = [one for one in _COLUMNS if one.of_recording]
RECORDING_SCORES = [score for score in _RANKED_FIRST if score.of_recording]
RECORDING_RATES = [rate for rate in _RATES if not rate.is_per_speaker]
PAIRED_COLUMNS = [one for one in PER_RECORDING_COLUMNS if one.in_pairs]
PAIRED_SCORES = [one for one in PAIRED_COLUMNS if isinstance(one, Score)]

PER_SPEAKER_COLUMNS = [one for one in _COLUMNS if one.of_speaker]
SPEAKER_SCORES = [score for score in _RANKED_FIRST if score.of_speaker and not score.of_agent]
AGENT_SCORES = [score for score in _SCORES if score.of_agent]
AGENT_FIGURES = [one for one in FIGURES if one.of_agent]
SPEAKER_FIGURES: list[Rate | Quantile] = [
    one
    for one in _DECLARED
    if isinstance(one, Quantile) or (isinstance(one, Rate) and one.is_per_speaker)
]
"""The figures that pool a speaker's counts and samples."""
ROLELESS_FIGURES = [one for one in SPEAKER_FIGURES if not one.of_agent]
"""The speaker figures that people have as well as agents."""
USUAL_FIGURES = [one for one in ROLELESS_FIGURES if "dialogue" not in one.shown_in]
"""The figures by which speakers are compared with the human norms."""
SPEAKER_COUNTS = list({c: None for rate in _RATES if rate.is_per_speaker for c in rate.counts})
SAMPLES = list({one.sample: None for one in _DECLARED if isinstance(one, Quantile)})
SAMPLES += [one for one in _DECLARED if isinstance(one, Sample) and one not in SAMPLES]


def shown_in(view: View) -> list[CallMeasure]:
    """Return the measures of a table: scores first, as they sum up the rest."""
    every: list[CallMeasure] = [*_RANKED_FIRST, *SPEAKER_FIGURES, *RECORDING_RATES]
    return [one for one in every if view in one.shown_in]
