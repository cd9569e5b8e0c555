"""Picking a scoring run's highlights as its results pass, in memory that does not grow."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, product, zip_longest
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnnat_ray.arrays import Doubles
from turnnat_ray.audio.source import AudioSource
from turnnat_ray.corpus.recording import (
    AudioReference,
    Entry,
    Pair,
    Recording,
    clips_of,
)
from turnnat_ray.corpus.speakers import AGENT, CHANNEL_NAMES
from turnnat_ray.io.tables import Row, unnested
from turnnat_ray.report.highlights import (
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
    ScoredClip,
    ScoredPair,
    Timeline,
)
from turnnat_ray.scoring.measures.catalog import HEADLINE, RANKED_BY, shown_in
from turnnat_ray.scoring.measures.dialog_nll import DIALOG_NLL
from turnnat_ray.scoring.measures.latency import GAPS
from turnnat_ray.scoring.measures.stages import AGENT_SETTINGS
from turnnat_ray.scoring.measures.timing_surprise import JUDGED_S
from turnnat_ray.scoring.measures.word_surprise import MISSING_REASON
from turnnat_ray.scoring.moments import BY_WORDS, FAULT_NAMES, Moment, across_kinds, faults_or_all
from turnnat_ray.scoring.tables import ScoredBatch
from turnnat_ray.scoring.timeline import CURVE_STEP_NATS, NO_VALUE
from turnnat_ray.stats import binned
from turnnat_ray.summary.groups import MAX_NAMED_SPEAKERS, Groups
from turnnat_ray.summary.priorities import PriorityCounter
from turnnat_ray.summary.trend import Trends
from turnnat_ray.timing.activity import FRAME_MS
from turnnat_ray.timing.norms import Norms
from turnnat_ray.timing.region import BreakdownKind

MAX_LISTED = 5000
"""Recordings, and moments."""
MAX_CLIPS = 500
"""The moments whose audio can be found again, for `--export clips`."""


def _moments(batch: ScoredBatch, groups: Sequence[str]) -> list[list[Moment]]:
    """Return the moments of each recording in a batch."""
    each = zip(groups, batch.items["moments"].to_pylist(), strict=True)
    return [[Moment(**row | {"group": group}) for row in rows] for group, rows in each]


def scored_clip(recording: Recording, index: int, item: Row, with_audio: bool) -> ScoredClip:
    """Return what is shown of one of the clips in a row of `ITEM`."""
    row, source = item["timelines"][index], recording.source
    curve = {"curve": list(row["curve"]), "curve_step": CURVE_STEP_NATS, "no_value": NO_VALUE}
    speakers = item["speaker_scores"][2 * index : 2 * index + 2]
    moments = [Moment(**one) for one in item["moments"] if one["id"] == recording.id]
    has_agent = any(one["role"] == AGENT for one in speakers)
    return ScoredClip(
        id=recording.id,
        scores=item["segments"][index],
        speakers=[one["speaker"] for one in speakers],
        timeline=Timeline.model_validate(row | curve),
        moments=across_kinds(moments)[:SHOWN_MOMENTS],
        n_faults=sum(one.kind in FAULT_NAMES for one in moments) if has_agent else None,
        audio=AudioReference.of(source) if with_audio and isinstance(source, AudioSource) else None,
    )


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


class _Kept(NamedTuple):
    key: float
    position: int
    item: pa.Table
    badness: float = 0


def _best(
    kept: list[_Kept], limit: int, keys: Doubles, keep: Callable[[int], _Kept]
) -> list[_Kept]:
    """Return those with the highest keys, among `kept` and a batch's rows. NaN is no candidate."""
    rows = [row for row in np.argsort(-keys, kind="stable")[:limit] if not np.isnan(keys[row])]
    rows = [row for row in rows if len(kept) < limit or keys[row] > kept[-1].key]
    found = [keep(row)._replace(key=keys[row]) for row in rows]
    return sorted(kept + found, key=lambda one: -one.key)[:limit]


def _kept(batch: ScoredBatch, row: int) -> _Kept:
    return _Kept(0, batch.positions[row], batch.items.take([row]))


def _badness(batch: ScoredBatch) -> Doubles:
    """Return what recordings are ordered by: an agent's faults and then its own timing."""
    scores = pc.coalesce(*batch.segments.select([HEADLINE.name, RANKED_BY.name])).to_numpy().copy()
    if len(agents := np.flatnonzero(batch.speakers["role"].to_numpy() == AGENT)):
        own = np.nan_to_num(batch.speakers[RANKED_BY.name].to_numpy()[agents])
        scores[agents // 2] = own / (1 + own)
        owners = pc.list_parent_indices(batch.items["faults"].combine_chunks()).to_numpy()
        scores += np.bincount(owners, batch.faults["severity"].to_numpy(), len(scores))
    return np.nan_to_num(scores, nan=-np.inf)


class WorstRecordings:
    """The worst of all, of each group and of each kind of moment, and the index of the rest."""

    def __init__(
        self, entries: Sequence[Recording], groups: Sequence[str] | None, with_audio: bool
    ) -> None:
        self._entries, self._groups, self._with_audio = entries, groups, with_audio
        self._indexer = Indexer()
        self._worst: list[_Kept] = []
        self._worst_of_group: dict[str, list[_Kept]] = defaultdict(list)
        self._worst_of_kind: dict[str, list[_Kept]] = defaultdict(list)

    def add(self, batch: ScoredBatch) -> None:
        scores = _badness(batch)
        groups = [self._groups[position] if self._groups else "" for position in batch.positions]
        moments = self._indexer.add(batch, groups, scores)

        def keep(row: int) -> _Kept:
            return _kept(batch, row)._replace(badness=scores[row])

        self._worst = _best(self._worst, SHOWN_RECORDINGS, scores, keep)
        for group in set(groups):
            own = np.where(np.array(groups) == group, scores, np.nan)
            self._worst_of_group[group] = _best(self._worst_of_group[group], 1, own, keep)
        severities: dict[str, Doubles] = defaultdict(lambda: np.full(len(scores), np.nan))
        for row, own_moments in enumerate(moments):
            for one in sorted(own_moments, key=attrgetter("severity")):
                severities[one.kind][row] = one.severity
        for kind, own in severities.items():
            self._worst_of_kind[kind] = _best(self._worst_of_kind[kind], SHOWN_PER_KIND, own, keep)

    def chosen(self) -> Iterator[ScoredClip]:
        ranks = [
            *self._worst_of_group.values(),
            *(v for _, v in sorted(self._worst_of_kind.items())),
        ]
        candidates = [*filter(None, chain(*zip_longest(*ranks))), *self._worst]
        chosen = list({kept.position: kept for kept in candidates}.values())[:SHOWN_RECORDINGS]
        for kept in sorted(chosen, key=lambda one: (-one.badness, one.position)):
            recording = self._entries[kept.position]
            clip = scored_clip(recording, 0, kept.item.to_pylist()[0], self._with_audio)
            clip.group = self._groups[kept.position] if self._groups else None
            clip.moments = [one._replace(group=clip.group or "") for one in clip.moments]
            yield clip

    def _audio_of(self, ids: set[str]) -> dict[str, AudioReference]:
        wanted = (one for one in self._entries if one.id in ids and self._with_audio)
        return {
            one.id: AudioReference.of(one.source)
            for one in wanted
            if isinstance(one.source, AudioSource)
        }

    def index(self) -> RunIndex:
        return self._indexer.index(self._audio_of)


def _edit_span(pair: Pair) -> tuple[float, float] | None:
    with suppress(KeyError, ValueError):
        start_s, end_s = (float(pair.edited.columns[n]) for n in ("edit_start_s", "edit_end_s"))
        return (start_s, end_s) if np.isfinite([start_s, end_s]).all() else None
    return None


class ExamplePairs:
    """Each type's clearest and least clear pair."""

    def __init__(self, entries: Sequence[Entry], with_audio: bool) -> None:
        self._entries, self._with_audio = entries, with_audio
        self._pairs: dict[tuple[str, str], list[_Kept]] = defaultdict(list)
        """By type and role."""

    def add(self, batch: ScoredBatch) -> None:
        natural, edited = batch.segments[DIALOG_NLL.name].to_numpy().reshape(-1, 2).T
        delta, kinds = edited - natural, batch.segments["edit_type"].to_numpy()[::2]
        roles = {
            CLEAREST: delta,
            LEAST_CLEAR: -delta,
            NOT_SCORED: np.where(np.isnan(delta), 0, np.nan),
        }
        for kind, (role, keys) in product(set(kinds), roles.items()):
            own = np.where(kinds == kind, keys, np.nan)
            self._pairs[kind, role] = _best(self._pairs[kind, role], 1, own, partial(_kept, batch))

    def chosen(self) -> Iterator[ScoredPair]:
        chosen: dict[int, tuple[str, _Kept]] = {}
        for kind in sorted({kind for kind, _ in self._pairs})[:SHOWN_PAIR_TYPES]:
            # A pair without a score is neither clear nor unclear; it shows only for want of others.
            for role in (CLEAREST, LEAST_CLEAR) if self._pairs[kind, CLEAREST] else (NOT_SCORED,):
                (kept,) = self._pairs[kind, role]
                chosen.setdefault(kept.position, (role, kept))
        for role, kept in chosen.values():
            pair, item = self._entries[kept.position], kept.item.to_pylist()[0]
            assert isinstance(pair, Pair)
            natural, edited = (
                scored_clip(clip, side, item, self._with_audio)
                for side, clip in enumerate(clips_of(pair))
            )
            for side, clip in enumerate((natural, edited)):
                place: dict[str, Any] = {"id": pair.id, "group": pair.edit_type, "side": side}
                clip.moments = [one._replace(**place) for one in clip.moments]
            yield ScoredPair(
                id=pair.id,
                edit_type=pair.edit_type,
                role=role,
                edit_span_s=_edit_span(pair),
                clips=(natural, edited),
            )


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
        self._pairs = ExamplePairs(entries, with_audio)
        self._trends = Trends(recordings, group_by)
        self._priorities = PriorityCounter()
        self._has_pairs = not recordings
        self._notes: dict[str, Notes] = defaultdict(lambda: Notes(n=0, rows=[]))
        self._without_turn_surprise: Counter[str] = Counter()
        self._settings: Counter[tuple[str, bool | float]] = Counter()
        self._n_with_settings = 0
        self.n_untrusted = 0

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
        scored = batch.segments.filter(pc.field(RANKED_BY.name).is_valid())
        self._without_turn_surprise.update(scored[MISSING_REASON.name].drop_null().to_pylist())
        self.n_untrusted += batch.segments[JUDGED_S.name].null_count
        (self._pairs if self._has_pairs else self._recordings).add(batch)
        self._trends.add(batch)
        for cell in batch.segments[AGENT_SETTINGS.name].drop_null().to_pylist():
            self._settings.update(json.loads(cell).items())
            self._n_with_settings += 1
        self._priorities.add(unnested(batch.items["floor"]), batch.faults)

    def highlights(self, groups: Groups, norms: Norms) -> Highlights:
        """Return what was picked, with the reply gaps of the `groups` and of the norms."""
        return Highlights(
            format_version=2,
            recordings=list(self._recordings.chosen()),
            pairs=list(self._pairs.chosen()),
            notes=dict(self._notes),
            gaps=gap_counts(groups, norms),
            index=self._recordings.index(),
            trends=self._trends.finish(),
            priorities=self._priorities.priorities(),
            agent_settings=dict(
                sorted(one for one, n in self._settings.items() if 2 * n > self._n_with_settings)
            ),
            without_turn_surprise=dict(self._without_turn_surprise.most_common()),
        )
