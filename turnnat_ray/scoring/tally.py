"""Figures over many recordings, with bootstrap intervals, in memory that does not grow.

Recordings are dealt into at most `MAX_BLOCKS` blocks. Only each block's sums are kept, and the
bootstrap resamples blocks. Up to that many recordings, each is a block of its own.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnnat_ray.arrays import Doubles, Ints
from turnnat_ray.scoring.metrics import BOOTSTRAP_DRAWS
from turnnat_ray.timing.figures import COUNTS, SAMPLES, plain, ratio, speaker_figures
from turnnat_ray.timing.norms import N_MEASURES

MAX_BLOCKS = 500
UNSCORED_SURPRISE = 15.0
"""What a recording without a whole conversation counts as in a ranking: worse than any score."""
RECORDING_MEANS = ("timing_surprise", "dialog_nll", "human_percentile")
SPEAKER_MEANS = ("timing_surprise", "nll")

Sums = dict[str, Any]
"""Arrays by name, whose first axis is the block."""
Draws = dict[str, Doubles]
"""Per figure: its value, then its value in each bootstrap draw."""


class Estimate(NamedTuple):
    value: float | None
    ci95_low: float | None
    ci95_high: float | None

    @classmethod
    def of(cls, draws: Doubles) -> "Estimate":
        resampled = draws[1:][~np.isnan(draws[1:])]
        if not len(resampled):
            return cls(plain(draws[0]), None, None)
        return cls(plain(draws[0]), *np.quantile(resampled, [0.025, 0.975]).tolist())


def _numbers(table: pa.Table, name: str) -> Doubles:
    return table[name].to_numpy().astype(np.float64)


def _mean_parts(table: pa.Table, names: Iterable[str]) -> dict[str, Doubles]:
    """Return sums and counts for means over the whole conversations."""
    parts: dict[str, Doubles] = {}
    for name in names:
        values = _numbers(table, name)
        counted = table["is_whole"].to_numpy() & ~np.isnan(values)
        parts |= {name: np.where(counted, values, 0), f"n_{name}": counted.astype(np.float64)}
    return parts


def _means(sums: Sums, names: Iterable[str]) -> Draws:
    return {name: ratio(sums[name], sums[f"n_{name}"]) for name in names}


class Tally:
    """The running sums of one group of recordings."""

    def __init__(self, planned_blocks: Ints) -> None:
        """`planned_blocks` has the block of every recording, even one that will fail."""
        self._planned = np.bincount(planned_blocks).astype(np.float64)
        self.n_blocks, self.n_recordings = len(self._planned), len(planned_blocks)
        self._recordings = self._new_sums()
        self._speakers: dict[str, Sums] = {}

    def _new_sums(self) -> Sums:
        return defaultdict(lambda: np.zeros(self.n_blocks))

    def _add(self, sums: Sums, table: pa.Table, parts: Mapping[str, Doubles]) -> None:
        for name, values in parts.items():
            sums[name] += np.bincount(table["block"].to_numpy(), values, self.n_blocks)

    def add(self, segments: pa.Table, speakers: pa.Table) -> None:
        """Take rows of the result tables, with `block` and `is_whole` columns added."""
        totals = {name: _numbers(segments, name) for name in ("judged_s", "num_findings")}
        self._add(self._recordings, segments, totals | _mean_parts(segments, RECORDING_MEANS))
        for name in pc.unique(speakers["speaker"]).to_pylist():
            own = speakers.filter(pc.field("speaker") == name)
            sums = self._speakers.setdefault(name, self._new_sums())
            counts = {count: _numbers(own, count) for count in COUNTS}
            self._add(sums, own, counts | _mean_parts(own, SPEAKER_MEANS))
            for sample in SAMPLES:
                lists = own[sample].combine_chunks()
                blocks = own["block"].to_numpy()[pc.list_parent_indices(lists).to_numpy()]
                if sample not in sums:
                    sums[sample] = np.zeros((self.n_blocks, N_MEASURES), np.float32)
                np.add.at(sums[sample], (blocks, pc.list_flatten(lists).to_numpy()), 1)

    def gap_counts(self) -> dict[str, Ints]:
        """Return each speaker's histogram of reply gaps, by frames."""
        return {
            name: sums["gap_frames"].sum(axis=0, dtype=np.int64)
            for name, sums in self._speakers.items()
        }

    def _weights(self, seed: int) -> Doubles:
        """Return [1 + draws, blocks]: each block once, then the resamples."""
        n_draws = BOOTSTRAP_DRAWS if self.n_blocks > 1 else 0
        evenly = np.full(self.n_blocks, 1 / self.n_blocks)
        drawn = np.random.default_rng(seed).multinomial(self.n_blocks, evenly, n_draws)
        return np.vstack([np.ones(self.n_blocks), drawn])

    def draws(self, seed: int) -> tuple[Draws, dict[str, Draws]]:
        """Return the group's figures and each speaker's. Equal seeds pair two groups' draws."""
        weights = self._weights(seed)

        def resampled(parts: Sequence[Sums], names: Iterable[str]) -> Sums:
            return {n: weights @ sum((p[n] for p in parts), np.zeros(self.n_blocks)) for n in names}

        def usual(speakers: Sequence[Sums]) -> Draws:
            histograms = {}
            for name in SAMPLES:
                both = sum((one[name] for one in speakers), np.zeros((self.n_blocks, N_MEASURES)))
                n_used = np.flatnonzero(both.any(axis=0)).max(initial=0) + 1
                histograms[name] = weights @ both[:, :n_used]
            return speaker_figures(resampled(speakers, COUNTS), histograms)

        sums = {name: weights @ values for name, values in self._recordings.items()}
        sums = defaultdict(lambda: np.zeros(len(weights)), sums)
        planned = weights @ self._planned
        unscored = planned - sums["n_timing_surprise"]
        together = usual(list(self._speakers.values()))
        del together["talk_share"]
        group = _means(sums, RECORDING_MEANS) | together
        group |= {
            "findings_per_min": ratio(sums["num_findings"], sums["judged_s"] / 60),
            "unscored_share": unscored / planned,
            "ranking_score": (sums["timing_surprise"] + UNSCORED_SURPRISE * unscored) / planned,
        }
        mean_parts = [*SPEAKER_MEANS, *(f"n_{name}" for name in SPEAKER_MEANS)]
        return group, {
            name: _means(resampled([own], mean_parts), SPEAKER_MEANS) | usual([own])
            for name, own in self._speakers.items()
        }
