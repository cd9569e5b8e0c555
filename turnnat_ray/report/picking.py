"""Picking a scoring run's highlights: a bounded few recordings, kept as its results pass."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, product, zip_longest
from operator import attrgetter
from typing import NamedTuple, cast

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
from turnnat_ray.io.tables import Row, unnested
from turnnat_ray.report.charts.gaps import gap_counts
from turnnat_ray.report.highlights import (
    MAX_LISTED_PROBLEMS,
    NOTE_LABELS,
    Finding,
    Highlights,
    Note,
    Notes,
    ScoredClip,
    ScoredPair,
    Timeline,
)
from turnnat_ray.report.index import Indexer, event_quotes, fault_quotes
from turnnat_ray.report.moments import FAULT_NAMES, Moment, across_kinds
from turnnat_ray.scoring.groups import Groups
from turnnat_ray.scoring.measures.catalog import HEADLINE, RANKED_BY
from turnnat_ray.scoring.measures.dialog_nll import DIALOG_NLL
from turnnat_ray.scoring.measures.timing_surprise import JUDGED_S
from turnnat_ray.scoring.measures.word_surprise import MISSING_REASON
from turnnat_ray.scoring.quotes import Quote
from turnnat_ray.scoring.roles import AGENT
from turnnat_ray.scoring.tables import ScoredBatch
from turnnat_ray.scoring.timeline import CURVE_STEP_NATS, NO_VALUE
from turnnat_ray.scoring.trend import Trends
from turnnat_ray.timing.norms import Norms
from turnnat_ray.timing.stretch import BreakdownKind

SHOWN_RECORDINGS = 60
SHOWN_PER_KIND = 4
SHOWN_PAIR_TYPES = 10
SHOWN_FINDINGS = 40
SHOWN_MOMENTS = 200
SHOWN_WORD_FINDINGS = 3

CLEAREST, LEAST_CLEAR, NOT_SCORED = "clearest", "least clear", "not scored"


class _Kept(NamedTuple):
    key: float
    position: int
    item: pa.Table
    badness: float = 0
    moments: Sequence[Moment] = ()


def _spoken(quotes: Sequence[Quote]) -> list[tuple[int, str]]:
    return [(channel, words) for channel, words in quotes if words]


def _finding(row: Row) -> Finding:
    return Finding(**row, quotes=_spoken(event_quotes(row)))


def _word_findings(events: Sequence[Row], clip_id: str, timeline: Timeline) -> list[Finding]:
    shown = [
        row | {"finding": row["word_finding"]}
        for row in events
        if row["word_finding"] and row["segment_id"] == clip_id
        if timeline.start_s <= row["start_time"] <= timeline.end_s
    ]
    return [*map(_finding, sorted(shown, key=lambda row: -row["entry_surprise"])[:SHOWN_FINDINGS])]


def _fault(row: Row) -> Finding:
    quotes = _spoken(fault_quotes(row))
    return Finding(**row, kind=row["fault"], finding=row["sentence"], quotes=quotes)


def _worst_faults(moments: Sequence[Moment]) -> list[Note]:
    """Kinds take turns in `moments`, so the first of each is its worst."""
    firsts: dict[str, Note] = {}
    for one in (one for one in moments if one.kind in FAULT_NAMES):
        firsts.setdefault(one.kind, Note(id=one.id, text=one.text, quote=one.quote))
    return list(firsts.values())


def _badness(batch: ScoredBatch) -> Doubles:
    """Return what recordings are ordered by: an agent's faults and then its own timing."""
    scores = pc.coalesce(*batch.segments.select([HEADLINE.name, RANKED_BY.name])).to_numpy().copy()
    if len(agents := np.flatnonzero(batch.speakers["role"].to_numpy() == AGENT)):
        own = np.nan_to_num(batch.speakers[RANKED_BY.name].to_numpy()[agents])
        scores[agents // 2] = own / (1 + own)
        owners = pc.list_parent_indices(batch.items["faults"].combine_chunks()).to_numpy()
        scores += np.bincount(owners, batch.faults["severity"].to_numpy(), len(scores))
    return np.nan_to_num(scores, nan=-np.inf)


def scored_clip(recording: Recording, index: int, item: Row, with_audio: bool) -> ScoredClip:
    """Return what is shown of one of an item's clips."""
    row = item["timelines"][index]
    curve = {"curve": list(row["curve"]), "curve_step": CURVE_STEP_NATS, "no_value": NO_VALUE}
    timeline = Timeline.model_validate(row | curve)
    speakers = item["speaker_scores"][2 * index : 2 * index + 2]
    has_agent = any(row["role"] == AGENT for row in speakers)
    listed = (
        item["faults"] if has_agent else [event for event in item["events"] if event["finding"]]
    )
    listed = [row for row in listed if row["segment_id"] == recording.id]
    shown = [row for row in listed if timeline.start_s <= row["start_time"] <= timeline.end_s]
    shown = sorted(shown, key=lambda row: (-row["severity"], -row["measure_s"]))[:SHOWN_FINDINGS]
    source = recording.source
    return ScoredClip(
        id=recording.id,
        scores=item["segments"][index],
        speakers=[row["speaker"] for row in speakers],
        timeline=timeline,
        findings=[*map(_fault if has_agent else _finding, shown)],
        word_findings=_word_findings(item["events"], recording.id, timeline),
        n_faults=len(listed) if has_agent else None,
        audio=AudioReference.of(source) if with_audio and isinstance(source, AudioSource) else None,
    )


def _edit_span(pair: Pair) -> tuple[float, float] | None:
    with suppress(KeyError, ValueError):
        start_s, end_s = (float(pair.edited.columns[n]) for n in ("edit_start_s", "edit_end_s"))
        return (start_s, end_s) if np.isfinite([start_s, end_s]).all() else None
    return None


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


class HighlightPicker:
    """Keeps the worst recordings, also of each group and kind, or each type's telling pairs."""

    def __init__(
        self,
        entries: Sequence[Entry],
        groups: Sequence[str] | None,
        group_by: str | None,
        with_audio: bool,
    ) -> None:
        """Without audio, no later report can play any."""
        self._with_audio = with_audio
        self._entries = entries
        self._groups = groups
        self._has_pairs = isinstance(entries[0], Pair)
        self._indexer = Indexer()
        self._trends = None if self._has_pairs else Trends(cast(list[Recording], entries), group_by)
        self._worst: list[_Kept] = []
        self._worst_of_group: dict[str, list[_Kept]] = defaultdict(list)
        self._worst_of_kind: dict[str, list[_Kept]] = defaultdict(list)
        self._pairs: dict[tuple[str, str], list[_Kept]] = defaultdict(list)
        """By type and role."""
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

    def _add_pairs(self, batch: ScoredBatch) -> None:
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

    def _add_recordings(self, batch: ScoredBatch) -> None:
        scores = _badness(batch)
        groups = [self._groups[position] if self._groups else "" for position in batch.positions]
        moments = self._indexer.add(batch, groups, scores)

        def keep(row: int) -> _Kept:
            return _kept(batch, row)._replace(badness=scores[row], moments=moments[row])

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

    def add(self, batch: ScoredBatch) -> None:
        """Look through a batch."""
        self._add_notes(batch)
        self._add_words(batch)
        self.n_untrusted += batch.segments[JUDGED_S.name].null_count
        (self._add_pairs if self._has_pairs else self._add_recordings)(batch)
        if self._trends:
            self._trends.add(batch)

    def _recordings(self) -> Iterator[ScoredClip]:
        ranks = [
            *self._worst_of_group.values(),
            *(v for _, v in sorted(self._worst_of_kind.items())),
        ]
        candidates = [*filter(None, chain(*zip_longest(*ranks))), *self._worst]
        chosen = list({kept.position: kept for kept in candidates}.values())[:SHOWN_RECORDINGS]
        for kept in sorted(chosen, key=lambda one: (-one.badness, one.position)):
            (recording,) = clips_of(self._entries[kept.position])
            clip = scored_clip(recording, 0, kept.item.to_pylist()[0], self._with_audio)
            clip.group = self._groups[kept.position] if self._groups else None
            clip.moments = across_kinds(kept.moments)[:SHOWN_MOMENTS]
            yield clip

    def _audio_of(self, ids: set[str]) -> dict[str, AudioReference]:
        wanted = (clips_of(one)[0] for one in self._entries if one.id in ids and self._with_audio)
        return {
            one.id: AudioReference.of(one.source)
            for one in wanted
            if isinstance(one.source, AudioSource)
        }

    def _chosen_pairs(self) -> Iterator[ScoredPair]:
        chosen: dict[int, tuple[str, _Kept]] = {}
        for kind in sorted({kind for kind, _ in self._pairs})[:SHOWN_PAIR_TYPES]:
            # A pair without a score is neither clear nor unclear; it shows only for want of others.
            for role in (CLEAREST, LEAST_CLEAR) if self._pairs[kind, CLEAREST] else (NOT_SCORED,):
                (kept,) = self._pairs[kind, role]
                chosen.setdefault(kept.position, (role, kept))
        for role, kept in chosen.values():
            pair, item = self._entries[kept.position], kept.item.to_pylist()[0]
            assert isinstance(pair, Pair)
            yield ScoredPair(
                id=pair.id,
                edit_type=pair.edit_type,
                role=role,
                edit_span_s=_edit_span(pair),
                clips=(
                    scored_clip(pair.natural, 0, item, self._with_audio),
                    scored_clip(pair.edited, 1, item, self._with_audio),
                ),
            )

    def highlights(self, groups: Groups, norms: Norms) -> Highlights:
        """Return what was picked, with the reply gaps of the `groups` and of the norms."""
        index = None if self._has_pairs else self._indexer.index(self._audio_of)
        return Highlights(
            recordings=list(self._recordings()),
            pairs=list(self._chosen_pairs()),
            notes=dict(self._notes),
            gaps=gap_counts(groups, norms),
            index=index,
            trends=self._trends.finish() if self._trends else [],
            word_findings=[
                Note(id=row["segment_id"], text=row["word_finding"]) for row in self._word_findings
            ],
            without_turn_surprise=dict(self._without_turn_surprise.most_common()),
            worst_faults=_worst_faults(index.moments) if index else [],
        )
