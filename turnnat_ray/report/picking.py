"""Picking a scoring run's highlights as its results pass, in memory that does not grow.

Picks from separate batches can be merged. A tie goes to the entry that is earlier in the plan.
"""

import json
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import partial
from itertools import chain, product, zip_longest
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnnat_ray.arrays import Bools, Doubles, Ints
from turnnat_ray.corpus.manifest import item_id
from turnnat_ray.corpus.recording import (
    AudioReference,
    Entry,
    own_clip,
)
from turnnat_ray.corpus.speakers import AGENT, CHANNEL_NAMES
from turnnat_ray.io.tables import Row
from turnnat_ray.report.highlights import (
    AGENT_COLUMNS,
    BIN_S,
    MAX_LISTED_PROBLEMS,
    N_BINS,
    NOTE_LABELS,
    GapCounts,
    Highlights,
    ListedRecording,
    MomentCount,
    Note,
    Notes,
    RunIndex,
)
from turnnat_ray.report.shown import scored_clip, scored_pair
from turnnat_ray.scoring.measures.catalog import HEADLINE, TIMING_SCORE, shown_in
from turnnat_ray.scoring.measures.dialog_nll import DIALOG_NLL
from turnnat_ray.scoring.measures.latency import GAPS
from turnnat_ray.scoring.measures.stages import AGENT_SETTINGS
from turnnat_ray.scoring.measures.timing_surprise import JUDGED_S
from turnnat_ray.scoring.measures.word_surprise import MISSING_REASON
from turnnat_ray.scoring.moments import BY_WORDS, FAULT_NAMES, Moment, across_kinds, faults_or_all
from turnnat_ray.scoring.tables import ScoredBatch
from turnnat_ray.stats import binned
from turnnat_ray.summary.groups import MAX_NAMED_SPEAKERS, Groups
from turnnat_ray.summary.priorities import PriorityCounter
from turnnat_ray.summary.trend import Trend
from turnnat_ray.timing.activity import FRAME_MS
from turnnat_ray.timing.norms import Norms
from turnnat_ray.timing.region import BreakdownKind

MAX_LISTED = 5000
"""Recordings, and moments."""
MAX_CLIPS = 500
"""The moments whose audio can be found again, for `--export clips`."""


_LISTED_SCORES = ["duration_s", *(one.name for one in shown_in("recordings")), *AGENT_COLUMNS]


def listed_recording(
    scores: Row, group: str, has_agent: bool, moments: Sequence[Moment]
) -> ListedRecording:
    """Sum up a recording, from its row of `segment_scores` and all its moments."""
    counted = [one for one in moments if one.kind in FAULT_NAMES or not has_agent]
    timed = (one for one in counted if one.kind != BY_WORDS.name)
    worst = max(timed, key=lambda one: one.severity, default=next(iter(counted), None))
    n_moments = None if scores[JUDGED_S.name] is None else len(counted)
    shown = {name: scores.get(name) for name in _LISTED_SCORES}
    about = (worst.text, worst.severity) if worst else ("", None)
    return ListedRecording(scores["segment_id"], group, shown, has_agent, n_moments, *about)


def _turns(keys: Ints) -> Ints:
    """Count for each key how often it has come before.

    >>> _turns(np.array([7, 7, 3, 7])).tolist()
    [0, 1, 0, 2]
    """
    order, turns = np.argsort(keys, kind="stable"), np.zeros(len(keys), np.int64)
    turns[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return turns


def _codes(column: pa.ChunkedArray) -> Ints:
    return np.asarray(column.combine_chunks().dictionary_encode().indices, np.int64)


def _listable(moments: pa.Table) -> pa.Table:
    """Leave out, in a few passes over the columns, what `across_kinds` would put past the list."""
    if len(moments) <= MAX_LISTED:
        return moments
    moments = moments.sort_by([("severity", "descending"), *product(Moment._fields, ["ascending"])])
    kinds, groups = _codes(moments["kind"]), _codes(moments["group"])
    streams = (kinds * (groups.max() + 1) + groups) * 2 + moments["channel"].to_numpy()
    order = np.argsort(_turns(streams), kind="stable")
    turns = _turns(kinds[order])
    return moments.take(order[turns <= np.sort(turns)[MAX_LISTED]])


def _as_moments(table: pa.Table) -> list[Moment]:
    return [*map(Moment, *(table[name].to_pylist() for name in Moment._fields))]


class Indexer:
    """Builds the index of a run's recordings and moments."""

    def __init__(self) -> None:
        self._recordings: list[pa.Table] = []
        self._their_moments: list[pa.Table] = []
        self._moments: list[pa.Table] = []
        self._counts: Counter[tuple[str, str, int, str]] = Counter()
        """By kind, group, channel and speaker."""
        self._by_channel = False

    def _count(self, counts: Mapping[tuple[str, str, int, str], int]) -> None:
        self._counts.update(counts)
        self._by_channel |= len({key[-1] for key in self._counts}) > MAX_NAMED_SPEAKERS
        if self._by_channel:
            named, self._counts = self._counts, Counter()
            for (kind, group, channel, _), n in named.items():
                self._counts[kind, group, channel, CHANNEL_NAMES[channel]] += n

    def _keep(self, recordings: pa.Table, their_moments: pa.Table, moments: pa.Table) -> None:
        worst_first = [("badness", "descending"), ("position", "ascending")]
        listed = pa.concat_tables([*self._recordings, recordings])
        listed = listed.take(pc.sort_indices(listed, worst_first)[:MAX_LISTED])
        theirs = pa.concat_tables([*self._their_moments, their_moments])
        self._recordings = [listed]
        self._their_moments = [theirs.filter(pc.is_in(theirs["id"], listed["segment_id"]))]
        self._moments = [_listable(pa.concat_tables([*self._moments, moments]))]

    def add(self, recordings: pa.Table, moments: pa.Table) -> None:
        """Take some recordings' scores, positions, badness and groups, and all their moments."""
        keys = ["kind", "group", "channel", "speaker"]
        counts = moments.group_by(keys, use_threads=False).aggregate([([], "count_all")])
        self._count({itemgetter(*keys)(row): row["count_all"] for row in counts.to_pylist()})
        self._keep(recordings, moments, moments)

    def merge(self, later: "Indexer") -> None:
        """Add what another has kept of other recordings."""
        self._by_channel |= later._by_channel
        self._count(later._counts)
        for own in zip(later._recordings, later._their_moments, later._moments, strict=True):
            self._keep(*own)

    def index(self, audio_of: Callable[[set[str]], dict[str, AudioReference]]) -> RunIndex:
        """Finish it. `audio_of` takes the ids of recordings."""
        counts: Counter[tuple[str, str, str]] = Counter()
        for (kind, group, _, speaker), n in sorted(self._counts.items()):
            counts[kind, speaker, group] += n
        by_id = defaultdict(list)
        for one in chain(*map(_as_moments, self._their_moments)):
            by_id[one.id].append(one)
        moments = across_kinds(chain(*map(_as_moments, self._moments)))[:MAX_LISTED]
        return RunIndex(
            recordings=[
                listed_recording(row, row["group"], row["has_agent"], by_id[row["segment_id"]])
                for table in self._recordings
                for row in table.to_pylist()
            ],
            moments=moments,
            counts=[MomentCount(*key, n) for key, n in counts.items()],
            by_channel=self._by_channel,
            audio=audio_of({one.id for one in faults_or_all(moments)[:MAX_CLIPS]}),
        )


_EDGES_MS = round(1000 * BIN_S) * np.arange(N_BINS + 1)
"""The last bin takes everything from 4 s on."""


def gap_counts(groups: Groups, norms: Norms) -> GapCounts:
    """Bin the reply gaps of each group's speakers, and the human ones."""
    human = np.array(norms.gap_counts, np.int64)
    return GapCounts(
        human=binned(FRAME_MS * np.arange(len(human)), human, _EDGES_MS),
        groups={
            name: {
                speaker: own.binned(_EDGES_MS) for speaker, own in tally.histograms(GAPS).items()
            }
            for name, tally in zip(groups.names, groups.tallies, strict=True)
        },
    )


SHOWN_RECORDINGS = 60
SHOWN_PER_KIND = 4
SHOWN_MOMENTS = 200
SHOWN_PAIR_TYPES = 10

CLEAREST, LEAST_CLEAR, NOT_SCORED = "clearest", "least clear", "not scored"


ReadShown = Callable[[Sequence[int]], Mapping[int, Row]]
"""Takes positions in the plan, and returns their rows of the table `shown`."""


class _Kept(NamedTuple):
    rank: float
    """Lower is a better example."""
    position: int
    badness: float


class _Examples:
    """The few entries that are the best examples of each of some things."""

    def __init__(self, n_each: int) -> None:
        self._n_each = n_each
        self.best: dict[Any, list[_Kept]] = defaultdict(list)

    def _keep(self, name: Hashable, found: Iterable[_Kept]) -> None:
        self.best[name] = sorted([*self.best[name], *found])[: self._n_each]

    def add(self, name: Hashable, keys: Doubles, positions: Ints, badness: Doubles) -> None:
        """Take entries, of which those with the highest keys are best. NaN is no candidate."""
        rows = [
            row for row in np.lexsort((positions, -keys))[: self._n_each] if not np.isnan(keys[row])
        ]
        self._keep(name, (_Kept(-keys[row], int(positions[row]), badness[row]) for row in rows))

    def merge(self, later: "_Examples") -> None:
        for name, found in later.best.items():
            self._keep(name, found)


def _owners(ids: pa.ChunkedArray, batch: ScoredBatch) -> Ints:
    """Return the recordings' rows in a batch, by their ids."""
    return np.asarray(pc.index_in(ids, batch.segments["segment_id"].combine_chunks()), np.int64)


def _badness(batch: ScoredBatch, is_agent: Bools) -> Doubles:
    """Return what recordings are ordered by: an agent's faults and then its own timing."""
    scores = (
        pc.coalesce(*batch.segments.select([HEADLINE.name, TIMING_SCORE.name])).to_numpy().copy()
    )
    if len(agents := np.flatnonzero(is_agent)):
        own = np.nan_to_num(batch.speakers[TIMING_SCORE.name].to_numpy()[agents])
        scores[agents // 2] = own / (1 + own)
        owners = _owners(batch.faults["segment_id"], batch)
        scores += np.bincount(owners, batch.faults["severity"].to_numpy(), len(scores))
    return np.nan_to_num(scores, nan=-np.inf)


class WorstRecordings:
    """The worst of all, of each group and of each kind of moment, and the index of the rest."""

    def __init__(self) -> None:
        self.indexer, self._worst = Indexer(), _Examples(SHOWN_RECORDINGS)
        self._of_group, self._of_kind = _Examples(1), _Examples(SHOWN_PER_KIND)

    def add(self, positions: Ints, batch: ScoredBatch, groups: pa.Array) -> None:
        is_agent = np.asarray(pc.equal(batch.speakers["role"], AGENT).fill_null(False))
        badness, owners = _badness(batch, is_agent), _owners(batch.moments["id"], batch)
        moments = batch.moments.drop_columns("group").append_column("group", groups.take(owners))
        scores = {"segment_id", JUDGED_S.name, *_LISTED_SCORES}.intersection(
            batch.segments.column_names
        )
        listed = {name: batch.segments[name] for name in sorted(scores)}
        listed |= {"position": positions, "badness": badness, "group": groups}
        listed["has_agent"] = is_agent.reshape(-1, 2).any(axis=1)
        agents = pa.array(2 * np.arange(len(positions)) + is_agent[1::2], mask=~listed["has_agent"])
        listed |= {key: batch.speakers[one.name].take(agents) for key, one in AGENT_COLUMNS.items()}
        self.indexer.add(pa.table(listed), moments)
        self._worst.add("", badness, positions, badness)
        for group in groups.unique().to_pylist():
            own = np.where(np.asarray(pc.equal(groups, group)), badness, np.nan)
            self._of_group.add(group, own, positions, badness)
        for kind in moments["kind"].unique().to_pylist():
            is_own, own = np.asarray(pc.equal(moments["kind"], kind)), np.full(len(badness), np.nan)
            np.fmax.at(own, owners[is_own], moments["severity"].to_numpy()[is_own])
            self._of_kind.add(kind, own, positions, badness)

    def merge(self, later: "WorstRecordings") -> None:
        self.indexer.merge(later.indexer)
        self._worst.merge(later._worst)
        self._of_group.merge(later._of_group)
        self._of_kind.merge(later._of_kind)

    def chosen(self) -> list[int]:
        """Return the positions of the recordings to show, the worst first."""
        ranks = [
            own for one in (self._of_group, self._of_kind) for _, own in sorted(one.best.items())
        ]
        candidates = [*filter(None, chain(*zip_longest(*ranks))), *self._worst.best[""]]
        chosen = list({kept.position: -kept.badness for kept in candidates}.items())
        return [position for position, _ in sorted(chosen[:SHOWN_RECORDINGS], key=itemgetter(1, 0))]


class ExamplePairs(_Examples):
    """Each type's clearest and least clear pair."""

    def add_pairs(self, positions: Ints, batch: ScoredBatch) -> None:
        natural, edited = batch.segments[DIALOG_NLL.name].to_numpy().reshape(-1, 2).T
        delta, kinds = edited - natural, batch.segments["edit_type"].to_numpy()[::2]
        roles = {
            CLEAREST: delta,
            LEAST_CLEAR: -delta,
            NOT_SCORED: np.where(np.isnan(delta), 0, np.nan),
        }
        for kind, (role, keys) in product(set(kinds), roles.items()):
            own = np.where(kinds == kind, keys, np.nan)
            self.add((kind, role), own, positions, np.zeros(len(own)))

    def chosen(self) -> dict[int, str]:
        """Return why each pair is shown, by its position."""
        chosen: dict[int, str] = {}
        for kind in sorted({kind for kind, _ in self.best})[:SHOWN_PAIR_TYPES]:
            # A pair without a score is neither clear nor unclear; it shows only for want of others.
            for role in (CLEAREST, LEAST_CLEAR) if self.best[kind, CLEAREST] else (NOT_SCORED,):
                chosen.setdefault(self.best[kind, role][0].position, role)
        return chosen


def _audio_of(entries: Sequence[Entry], ids: set[str]) -> dict[str, AudioReference]:
    found = (entries[bisect_left(entries, one, key=item_id)] for one in sorted(ids))
    each = {clip.id: clip.audio_reference() for clip in map(own_clip, found)}
    return {name: audio for name, audio in each.items() if audio}


class HighlightPicker:
    """Gathers a run's examples, notes and priorities."""

    def __init__(self) -> None:
        self._recordings, self._pairs = WorstRecordings(), ExamplePairs(1)
        self._priorities = PriorityCounter()
        self._notes: dict[str, list[tuple[int, str, str]]] = defaultdict(list)
        """By column, the first few: each one's clip in the plan, its id and its text."""
        self._n_notes: Counter[str] = Counter()
        self._without_turn_surprise: Counter[str] = Counter()
        self._settings: Counter[str] = Counter()
        """How many calls have each set of the agent's settings, which is JSON."""
        self.n_untrusted = 0

    def _note(self, column: str, n_notes: int, first: Iterable[tuple[int, str, str]]) -> None:
        self._n_notes[column] += n_notes
        self._notes[column] = sorted([*self._notes[column], *first])[:MAX_LISTED_PROBLEMS]

    def _add_notes(self, clips: Ints, segments: pa.Table) -> None:
        segments = segments.append_column("clip", pa.array(clips))
        for column in NOTE_LABELS:
            is_noted = pc.field(column) != ""
            if column == "breakdown":  # A silent channel has its own warning.
                is_noted &= pc.field("breakdown_kind") != BreakdownKind.MUTE.value
            noted = segments.filter(is_noted).select(["clip", "segment_id", column])
            first = noted.sort_by("clip")[:MAX_LISTED_PROBLEMS]
            self._note(column, len(noted), zip(*first.to_pydict().values(), strict=True))

    def add(self, positions: Ints, batch: ScoredBatch, labels: pa.Array | None) -> None:
        """Look through the entries at some positions. `labels` has every entry's group."""
        segments = batch.segments
        self._add_notes(clips := batch.clips(positions), segments)
        reasons = segments[MISSING_REASON.name].filter(segments[TIMING_SCORE.name].is_valid())
        self._without_turn_surprise.update(reasons.drop_null().to_pylist())
        self.n_untrusted += segments[JUDGED_S.name].null_count
        if len(clips) > len(positions):
            self._pairs.add_pairs(positions, batch)
        else:
            groups = (
                labels.take(positions).dictionary_decode() if labels else pa.repeat("", len(clips))
            )
            self._recordings.add(positions, batch, groups)
        self._settings.update(segments[AGENT_SETTINGS.name].drop_null().to_pylist())
        self._priorities.add(batch.chances, batch.faults)

    def merge(self, later: "HighlightPicker") -> None:
        """Add what another has picked among other entries."""
        self._recordings.merge(later._recordings)
        self._pairs.merge(later._pairs)
        self._priorities.merge(later._priorities)
        for column, first in later._notes.items():
            self._note(column, later._n_notes[column], first)
        self._without_turn_surprise.update(later._without_turn_surprise)
        self._settings.update(later._settings)
        self.n_untrusted += later.n_untrusted

    def _usual_settings(self) -> dict[str, bool | float]:
        counts: Counter[tuple[str, bool | float]] = Counter()
        for cell, n in self._settings.items():
            counts.update(dict.fromkeys(json.loads(cell).items(), n))
        return dict(sorted(one for one, n in counts.items() if 2 * n > self._settings.total()))

    def highlights(
        self,
        entries: Sequence[Entry],
        read_shown: ReadShown,
        with_audio: bool,
        gaps: GapCounts,
        trends: Sequence[Trend],
    ) -> Highlights:
        """Return what was picked. Without audio, no later report can play any."""
        recordings, pairs = self._recordings.chosen(), self._pairs.chosen()
        rows = read_shown([*recordings, *pairs])
        return Highlights(
            format_version=2,
            recordings=[scored_clip(rows[n], 0, SHOWN_MOMENTS) for n in recordings],
            pairs=[scored_pair(rows[n], role, SHOWN_MOMENTS) for n, role in pairs.items()],
            notes={
                column: Notes(
                    n=n, rows=[Note(id=one, text=text) for _, one, text in self._notes[column]]
                )
                for column, n in self._n_notes.items()
            },
            gaps=gaps,
            index=self._recordings.indexer.index(
                partial(_audio_of, entries) if with_audio else lambda _: {}
            ),
            trends=list(trends),
            priorities=self._priorities.priorities(),
            agent_settings=self._usual_settings(),
            without_turn_surprise=dict(self._without_turn_surprise.most_common()),
        )
