"""Keeping the few recordings or pairs that a report draws, as a run's results pass."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, product, zip_longest
from operator import attrgetter
from typing import NamedTuple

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
)
from turnnat_ray.report.highlights import (
    ScoredClip,
    ScoredPair,
)
from turnnat_ray.report.index import Indexer, RunIndex
from turnnat_ray.report.moments import Moment, across_kinds
from turnnat_ray.report.scored_clip import scored_clip
from turnnat_ray.scoring.measures.catalog import HEADLINE, RANKED_BY
from turnnat_ray.scoring.measures.dialog_nll import DIALOG_NLL
from turnnat_ray.scoring.roles import AGENT
from turnnat_ray.scoring.tables import ScoredBatch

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
    moments: Sequence[Moment] = ()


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
            clip.moments = across_kinds(kept.moments)[:SHOWN_MOMENTS]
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


class TellingPairs:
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
