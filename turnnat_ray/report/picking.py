"""Picking a scoring run's highlights: all that its report needs, gathered as its results pass."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import pyarrow.compute as pc

from turnnat_ray.corpus.recording import (
    Entry,
    Recording,
)
from turnnat_ray.io.tables import Row, unnested
from turnnat_ray.report.charts.gaps import gap_counts
from turnnat_ray.report.examples import TellingPairs, WorstRecordings
from turnnat_ray.report.highlights import (
    MAX_LISTED_PROBLEMS,
    NOTE_LABELS,
    Highlights,
    Note,
    Notes,
)
from turnnat_ray.report.moments import FAULT_NAMES, Moment
from turnnat_ray.scoring.groups import Groups
from turnnat_ray.scoring.measures.catalog import RANKED_BY
from turnnat_ray.scoring.measures.timing_surprise import JUDGED_S
from turnnat_ray.scoring.measures.word_surprise import MISSING_REASON
from turnnat_ray.scoring.tables import ScoredBatch
from turnnat_ray.scoring.trend import Trends
from turnnat_ray.timing.norms import Norms
from turnnat_ray.timing.stretch import BreakdownKind

SHOWN_WORD_FINDINGS = 3


def _worst_faults(moments: Sequence[Moment]) -> list[Note]:
    """Kinds take turns in `moments`, so the first of each is its worst."""
    firsts: dict[str, Note] = {}
    for one in (one for one in moments if one.kind in FAULT_NAMES):
        firsts.setdefault(one.kind, Note(id=one.id, text=one.text, quote=one.quote))
    return list(firsts.values())


class HighlightPicker:
    """Gathers a run's examples, notes and trends."""

    def __init__(
        self,
        entries: Sequence[Entry],
        groups: Sequence[str] | None,
        group_by: str | None,
        with_audio: bool,
    ) -> None:
        """Without audio, no later report can play any."""
        recordings = [one for one in entries if isinstance(one, Recording)]
        self._recordings = WorstRecordings(recordings, groups, with_audio)
        self._pairs = TellingPairs(entries, with_audio)
        self._trends = Trends(recordings, group_by)
        self._has_pairs = not recordings
        self._notes: dict[str, Notes] = defaultdict(lambda: Notes(n=0, rows=[]))
        self._word_findings: list[Row] = []
        self._without_turn_surprise: Counter[str] = Counter()
        self.n_untrusted = 0

    def _add_words(self, batch: ScoredBatch) -> None:
        scored = batch.segments.filter(pc.field(RANKED_BY.name).is_valid())
        self._without_turn_surprise.update(scored[MISSING_REASON.name].drop_null().to_pylist())
        found = unnested(batch.items["events"]).filter(pc.field("word_finding").is_valid())
        worst = found.sort_by([("entry_surprise", "descending")])[:SHOWN_WORD_FINDINGS].to_pylist()
        worst = sorted(self._word_findings + worst, key=lambda row: -row["entry_surprise"])
        self._word_findings = worst[:SHOWN_WORD_FINDINGS]

    def _add_notes(self, batch: ScoredBatch) -> None:
        segments = batch.segments.append_column("kind", batch.timelines["breakdown_kind"])
        for column in NOTE_LABELS:
            is_noted = pc.field(column) != ""
            if column == "breakdown":  # A silent channel has its own warning.
                is_noted &= pc.field("kind") != BreakdownKind.MUTE.value
            noted, notes = segments.filter(is_noted), self._notes[column]
            notes.n += len(noted)
            listed = noted.slice(0, MAX_LISTED_PROBLEMS - len(notes.rows)).to_pylist()
            notes.rows += [Note(id=row["segment_id"], text=row[column]) for row in listed]

    def add(self, batch: ScoredBatch) -> None:
        """Look through a batch."""
        self._add_notes(batch)
        self._add_words(batch)
        self.n_untrusted += batch.segments[JUDGED_S.name].null_count
        (self._pairs if self._has_pairs else self._recordings).add(batch)
        self._trends.add(batch)

    def highlights(self, groups: Groups, norms: Norms) -> Highlights:
        """Return what was picked, with the reply gaps of the `groups` and of the norms."""
        index = None if self._has_pairs else self._recordings.index()
        return Highlights(
            recordings=list(self._recordings.chosen()),
            pairs=list(self._pairs.chosen()),
            notes=dict(self._notes),
            gaps=gap_counts(groups, norms),
            index=index,
            trends=self._trends.finish(),
            word_findings=[
                Note(id=row["segment_id"], text=row["word_finding"]) for row in self._word_findings
            ],
            without_turn_surprise=dict(self._without_turn_surprise.most_common()),
            worst_faults=_worst_faults(index.moments) if index else [],
        )
