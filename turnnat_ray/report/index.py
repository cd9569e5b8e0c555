"""What a report searches and filters: a run's recordings and moments, and how many there are."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnnat_ray.arrays import Doubles
from turnnat_ray.corpus.recording import AudioReference
from turnnat_ray.corpus.speakers import CHANNEL_NAMES
from turnnat_ray.io.documents import Document
from turnnat_ray.io.tables import Row, unnested
from turnnat_ray.report.moments import (
    BY_WORDS,
    FAULT_NAMES,
    Moment,
    across_kinds,
    faults_or_all,
)
from turnnat_ray.scoring.groups import MAX_NAMED_SPEAKERS
from turnnat_ray.scoring.measures.catalog import shown_in
from turnnat_ray.scoring.measures.timing_surprise import JUDGED_S
from turnnat_ray.scoring.quotes import Quote, quoted
from turnnat_ray.scoring.roles import AGENT
from turnnat_ray.scoring.tables import ScoredBatch

MAX_LISTED = 5000
"""Recordings, and moments."""
MAX_CLIPS = 500
"""The moments whose audio can be found again, for `--export clips`."""


class ListedRecording(NamedTuple):
    """A row of the report's list."""

    id: str
    group: str
    scores: Row
    has_agent: bool
    n_moments: int | None
    """Faults where it has an agent, and else findings; None if nothing was judged."""
    worst: str
    worst_severity: float | None


class MomentCount(NamedTuple):
    """How many moments of a sort the whole run has."""

    kind: str
    speaker: str
    group: str
    n: int


class RunIndex(Document):
    """Of a large run, the lists hold the worst few and the counts hold all."""

    recordings: list[ListedRecording]
    moments: list[Moment]
    counts: list[MomentCount]
    by_channel: bool
    """Whether there are too many speakers to go by their names."""
    audio: dict[str, AudioReference]
    """By recording."""


def event_quotes(event: Row) -> tuple[Quote, Quote]:
    """Return who says what around a row of `events`."""
    earlier = event["channel"] if event["kind"] == "pause" else 1 - event["channel"]
    return (earlier, event["said_before"]), (event["channel"], event["said_after"])


def fault_quotes(fault: Row) -> tuple[Quote, Quote]:
    """Return who says what around a row of `faults`."""
    return (1 - fault["channel"], fault["user_said"]), (fault["channel"], fault["agent_said"])


def _rows_with(column: str, lists: pa.ChunkedArray) -> Iterator[tuple[int, Row]]:
    """Yield the listed rows that have a value in `column`, each with its recording's place."""
    rows, owners = unnested(lists), pc.list_parent_indices(lists.combine_chunks())
    wanted = rows[column].is_valid()
    return zip(owners.filter(wanted).to_pylist(), rows.filter(wanted).to_pylist(), strict=True)


def _moments(batch: ScoredBatch, groups: Sequence[str]) -> list[list[Moment]]:
    """Return each recording's. An agent's own findings are told as its faults."""
    found: list[list[Moment]] = [[] for _ in groups]
    names, roles = batch.speakers["speaker"].to_pylist(), batch.speakers["role"].to_pylist()

    def add(
        place: int, row: Row, kind: str, text: str, severity: str, said: Sequence[Quote]
    ) -> None:
        both = names[2 * place : 2 * place + 2]
        who = row["segment_id"], groups[place], kind, row["speaker"], row["channel"]
        what = row["start_time"], row["end_time"], row[severity], row[text], quoted(said, both)
        found[place].append(Moment(*who, *what))

    for place, row in _rows_with("fault", batch.items["faults"]):
        add(place, row, row["fault"], "sentence", "severity", fault_quotes(row))
    for place, row in _rows_with("finding", batch.items["events"]):
        if roles[2 * place + row["channel"]] != AGENT:
            add(place, row, row["kind"], "finding", "severity", event_quotes(row))
    for place, row in _rows_with("word_finding", batch.items["events"]):
        add(place, row, BY_WORDS.name, "word_finding", "entry_surprise", event_quotes(row))
    return found


def listed_recording(
    scores: Row, group: str, has_agent: bool, moments: Sequence[Moment]
) -> ListedRecording:
    """Sum up a recording, from its row of `segment_scores` and all its moments."""
    counted = [one for one in moments if one.kind in FAULT_NAMES or not has_agent]
    timed = (one for one in counted if one.kind != BY_WORDS.name)
    worst = max(timed, key=lambda one: one.severity, default=next(iter(counted), None))
    n_moments = None if scores[JUDGED_S.name] is None else len(counted)
    names = ["duration_s", *(one.name for one in shown_in("recordings"))]
    shown = {name: scores.get(name) for name in names}
    about = (worst.text, worst.severity) if worst else ("", None)
    return ListedRecording(scores["segment_id"], group, shown, has_agent, n_moments, *about)


class Indexer:
    """Builds the index as a run's results pass, in memory that does not grow."""

    def __init__(self) -> None:
        self._recordings: list[tuple[float, ListedRecording]] = []
        self._moments: list[Moment] = []
        self._counts: Counter[tuple[str, str, int, str]] = Counter()
        """By kind, group, channel and speaker."""
        self._by_channel = False

    def _count(self, moments: Sequence[Moment]) -> None:
        self._counts.update((one.kind, one.group, one.channel, one.speaker) for one in moments)
        self._by_channel |= len({key[-1] for key in self._counts}) > MAX_NAMED_SPEAKERS
        if self._by_channel:
            named, self._counts = self._counts, Counter()
            for (kind, group, channel, _), n in named.items():
                self._counts[kind, group, channel, CHANNEL_NAMES[channel]] += n

    def _prune(self) -> None:
        self._moments = across_kinds(self._moments)[:MAX_LISTED]

    def add(
        self, batch: ScoredBatch, groups: Sequence[str], badness: Doubles
    ) -> list[list[Moment]]:
        """Take a batch of recordings with each one's group and badness, and return its moments."""
        each = _moments(batch, groups)
        has_agent = (batch.speakers["role"].to_numpy() == AGENT).reshape(-1, 2).any(axis=1)
        places = np.arange(len(badness))
        if len(self._recordings) == MAX_LISTED:
            places = places[badness > self._recordings[-1][0]]
        for place, scores in zip(
            places.tolist(), batch.segments.take(places).to_pylist(), strict=True
        ):
            listed = listed_recording(scores, groups[place], has_agent[place], each[place])
            self._recordings.append((badness[place], listed))
        self._recordings = sorted(self._recordings, key=lambda one: -one[0])[:MAX_LISTED]
        self._count(moments := [one for own in each for one in own])
        self._moments += moments
        if len(self._moments) > 4 * MAX_LISTED:
            self._prune()
        return each

    def index(self, audio_of: Callable[[set[str]], dict[str, AudioReference]]) -> RunIndex:
        """Finish it. `audio_of` takes the ids of recordings."""
        self._prune()
        counts: Counter[tuple[str, str, str]] = Counter()
        for (kind, group, _, speaker), n in sorted(self._counts.items()):
            counts[kind, speaker, group] += n
        return RunIndex(
            recordings=[listed for _, listed in self._recordings],
            moments=self._moments,
            counts=[MomentCount(*key, n) for key, n in counts.items()],
            by_channel=self._by_channel,
            audio=audio_of({one.id for one in faults_or_all(self._moments)[:MAX_CLIPS]}),
        )
