"""Whether two groups' words are alike enough for the figures that rest on them to be compared."""

from collections import Counter
from collections.abc import Mapping

import pyarrow as pa

from turnnat_ray.scoring.measures.catalog import AGENT_FIGURES, FIGURES, HEADLINE
from turnnat_ray.scoring.measures.word_source import TRANSCRIPT, WHISPER, WORDS_FROM

MIN_SCORED_SHARE = 0.98
"""The recordings that lack a score may be the worst ones."""
MAX_WHISPER_DIFFERENCE = 0.05
"""The same audio scores otherwise with Whisper's words than with a transcript's."""
REMEDY = "--transcribe always gives all the same words"
_SOURCES = {TRANSCRIPT: "transcripts", WHISPER: "Whisper's words"}
_WORD_SCORES = [one.name for one in FIGURES if one.needs_words]
_FAULT_FIGURES = [one.name for one in AGENT_FIGURES if "words" in one.rests_on]


class WordSupply:
    """Counts where a group's words come from, and how many of its recordings they score."""

    def __init__(self) -> None:
        self._sources: Counter[str] = Counter()
        self.n_whole = self.n_scored = self._n_heard = 0

    def add(self, segments: pa.Table) -> None:
        """Take rows of `segment_scores`, with `is_whole` added."""
        sources = segments[WORDS_FROM.name].to_pylist()
        self._sources.update(_SOURCES.get(source, "no words") for source in sources)
        whole = segments.filter(segments["is_whole"])
        scored = whole.filter(whole[HEADLINE.name].is_valid())[WORDS_FROM.name].to_pylist()
        self.n_whole += len(whole)
        self.n_scored += len(scored)
        self._n_heard += scored.count(WHISPER)

    @property
    def is_full(self) -> bool:
        return self.n_scored >= MIN_SCORED_SHARE * self.n_whole

    @property
    def whisper_share(self) -> float:
        return self._n_heard / max(1, self.n_scored)

    @property
    def usual_source(self) -> str | None:
        return max(sorted(self._sources), key=self._sources.__getitem__, default=None)


def _why_scores_differ(supplies: Mapping[str, WordSupply]) -> str | None:
    (name, one), (other_name, other) = supplies.items()
    if not (one.n_scored or other.n_scored) or not (one.n_whole and other.n_whole):
        return None
    for whose, own in supplies.items():
        if not own.is_full:
            counted = f"{own.n_scored:,} of {own.n_whole:,} scored recordings"
            return f"only {counted} in {whose} have a {HEADLINE.name}"
    if abs(one.whisper_share - other.whisper_share) > MAX_WHISPER_DIFFERENCE:
        shares = f"{one.whisper_share:.0%} of {name} and {other.whisper_share:.0%} of {other_name}"
        return f"Whisper heard {shares} ({REMEDY})"
    return None


def _why_faults_differ(supplies: Mapping[str, WordSupply]) -> str | None:
    (name, one), (other_name, other) = ((n, own.usual_source) for n, own in supplies.items())
    if one == other:
        return None
    return f"most of {name} has {one}, and most of {other_name} {other} ({REMEDY})"


def unlike_words(supplies: Mapping[str, WordSupply], of_agents: bool) -> dict[str, str]:
    """Take two groups by name, and return why each figure cannot be subtracted."""
    reasons = dict.fromkeys(_WORD_SCORES, _why_scores_differ(supplies))
    reasons |= dict.fromkeys(_FAULT_FIGURES, _why_faults_differ(supplies) if of_agents else None)
    return {name: reason for name, reason in reasons.items() if reason}
