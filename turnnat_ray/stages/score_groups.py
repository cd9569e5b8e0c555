"""A scoring run's figures with intervals: overall, per group, and between groups."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnnat_ray.arrays import Ints
from turnnat_ray.corpus.recording import Pair, Recording
from turnnat_ray.errors import InputError
from turnnat_ray.scoring.tally import MAX_BLOCKS, Draws, Estimate, Tally
from turnnat_ray.stages.options.score import CHANNEL_NAMES
from turnnat_ray.stages.score_rows import SPEAKERS_COLUMN

log = logging.getLogger(__name__)

MAX_GROUPS = 30
MAX_NAMED_SPEAKERS = 8
"""More names than this are people, not roles, so figures go by channel."""
MIN_BLOCKS_TO_DECIDE = 5
BLANK = "(blank)"


class Scope(NamedTuple):
    """One group's figures."""

    name: str
    tally: Tally
    group: Draws
    speakers: dict[str, Draws]


def cells_of(recordings: Sequence[Recording], column: str, flag: str) -> list[str]:
    if not any(column in recording.columns for recording in recordings):
        known = ", ".join(recordings[0].columns) or "none"
        raise InputError(f"{flag}: there is no column {column!r}; the columns are: {known}")
    return [recording.columns.get(column) or BLANK for recording in recordings]


def group_names(recordings: Sequence[Recording], column: str) -> list[str]:
    """Return each recording's group."""
    names = cells_of(recordings, column, "--group-by")
    if (n_groups := len(set(names))) > MAX_GROUPS:
        raise InputError(
            f"--group-by: {column!r} has {n_groups:,} values; at most {MAX_GROUPS} can be compared"
        )
    return names


def _codes(values: Sequence[str]) -> tuple[list[str], Ints]:
    distinct = sorted(set(values))
    places = {value: place for place, value in enumerate(distinct)}
    return distinct, np.array([places[value] for value in values], np.int64)


@dataclass
class Groups:
    """Deals a run's clips, in the order of the plan, into groups and blocks."""

    names: list[str]
    group: Ints
    """Per clip, its place in `names`, or -1 to leave it out."""
    block: Ints
    paired: bool
    by_channel: bool

    def __post_init__(self) -> None:
        self._tallies = [Tally(self.block[self.group == n]) for n in range(len(self.names))]

    @staticmethod
    def _has_many_speakers(recordings: Sequence[Recording]) -> bool:
        cells = {recording.columns.get(SPEAKERS_COLUMN, "") for recording in recordings}
        return len({n.strip() for cell in cells for n in cell.split(",")}) > MAX_NAMED_SPEAKERS

    @classmethod
    def of_recordings(
        cls, recordings: Sequence[Recording], group_by: str | None, pair_by: str | None
    ) -> "Groups":
        labels = group_names(recordings, group_by) if group_by else ["all"] * len(recordings)
        names, group = _codes(labels)
        unit = np.zeros(len(group), np.int64)
        if pair_by is None:
            for number in range(len(names)):
                unit[group == number] = np.arange((group == number).sum())
        else:
            prompts, prompt = _codes(cells_of(recordings, pair_by, "--pair-by"))
            n_groups = np.bincount(np.unique(prompt * len(names) + group) // len(names))
            is_shared = (n_groups == len(names)) & (np.array(prompts) != BLANK)
            if not is_shared.any():
                raise InputError(f"--pair-by: no value of {pair_by!r} is in every group")
            if n_left_out := int((~is_shared[prompt]).sum()):
                log.warning(
                    "%s recording(s) stay out of the comparison: not every group has their %s",
                    f"{n_left_out:,}",
                    pair_by,
                )
            group = np.where(is_shared[prompt], group, -1)
            unit = (np.cumsum(is_shared) - 1)[prompt]
        by_channel = cls._has_many_speakers(recordings)
        return cls(names, group, unit % MAX_BLOCKS, pair_by is not None, by_channel)

    @classmethod
    def of_pairs(cls, pairs: Sequence[Pair]) -> "Groups":
        """Set the natural clips against the edited ones."""
        _, source = _codes([pair.source_id for pair in pairs])
        by_channel = cls._has_many_speakers([pair.edited for pair in pairs])
        group, block = np.tile([0, 1], len(pairs)), np.repeat(source % MAX_BLOCKS, 2)
        return cls(["natural", "edited"], group, block, True, by_channel)

    def add(self, clips: Ints, segments: pa.Table, speakers: pa.Table) -> None:
        """Take the rows of the clips at these places in the plan; two speaker rows each."""
        is_whole = pc.and_(segments["timing_surprise"].is_valid(), segments["breakdown"].is_null())
        added = {"block": self.block[clips], "is_whole": is_whole.to_numpy()}
        if self.by_channel:
            names = pa.array(CHANNEL_NAMES).take(speakers["channel"])
            speakers = speakers.drop_columns("speaker").append_column("speaker", names)
        for name, values in added.items():
            segments = segments.append_column(name, pa.array(values))
            speakers = speakers.append_column(name, pa.array(values.repeat(2)))
        for number, tally in enumerate(self._tallies):
            if (own := self.group[clips] == number).any():
                tally.add(segments.filter(own), speakers.filter(own.repeat(2)))

    def scopes(self) -> list[Scope]:
        return [
            Scope(name, tally, *tally.draws(seed=0 if self.paired else number))
            for number, (name, tally) in enumerate(zip(self.names, self._tallies, strict=True))
        ]


def _estimates(draws: Draws) -> dict[str, dict[str, float | None]]:
    return {name: Estimate.of(values)._asdict() for name, values in draws.items()}


def describe(scope: Scope) -> dict[str, Any]:
    return {
        "name": scope.name,
        "n": scope.tally.n_recordings,
        "figures": _estimates(scope.group),
        "speakers": {name: _estimates(draws) for name, draws in scope.speakers.items()},
    }


def ranked(scopes: Sequence[Scope]) -> list[dict[str, Any]]:
    """Describe the groups, best first. One without any whole conversation gets no rank."""
    ordered = sorted(scopes, key=lambda scope: scope.group["ranking_score"][0])
    return [
        describe(scope) | {"rank": rank if scope.group["unscored_share"][0] < 1 else None}
        for rank, scope in enumerate(ordered, 1)
    ]


def _minus(one: Draws, other: Draws) -> Draws:
    # A group of one recording has no draws, so its differences get no interval.
    return {
        name: values[: len(other[name])] - other[name][: len(values)]
        for name, values in one.items()
    }


def differences(scopes: Sequence[Scope]) -> list[dict[str, Any]]:
    """Subtract each group from each whose name sorts after it."""
    found = []
    for earlier, later in combinations(scopes, 2):
        shared = [name for name in later.speakers if name in earlier.speakers]
        n_blocks = min(earlier.tally.n_blocks, later.tally.n_blocks)
        found.append(
            {
                "name": f"{later.name} - {earlier.name}",
                "group": later.name,
                "minus": earlier.name,
                "enough_recordings": n_blocks >= MIN_BLOCKS_TO_DECIDE,
                "figures": _estimates(_minus(later.group, earlier.group)),
                "speakers": {
                    name: _estimates(_minus(later.speakers[name], earlier.speakers[name]))
                    for name in shared
                },
            }
        )
    return found


def long_table(described: Sequence[Mapping[str, Any]], keys: Sequence[str]) -> pa.Table:
    """Return a row per figure. `speaker` is empty for both speakers together."""
    rows = [
        {key: one[key] for key in keys} | {"speaker": speaker, "figure": name} | estimate
        for one in described
        for speaker, figures in ((None, one["figures"]), *one["speakers"].items())
        for name, estimate in figures.items()
    ]
    types = {key: pa.int64() if key in ("n", "rank") else pa.string() for key in keys}
    types |= dict.fromkeys(("speaker", "figure"), pa.string())
    return pa.Table.from_pylist(
        rows, pa.schema(types | dict.fromkeys(Estimate._fields, pa.float64()))
    )


def flat_figures(
    described: Mapping[str, Any], prefix: str = "", with_bounds: bool = False
) -> dict[str, float | None]:
    """Name figures as `--fail-if` does: [group.][speaker.]figure, with `_` for spaces."""
    flat = {}
    for speaker, figures in (("", described["figures"]), *described["speakers"].items()):
        for name, estimate in figures.items():
            key = ".".join(filter(None, (prefix, speaker, name))).replace(" ", "_")
            flat[key] = estimate["value"]
            if with_bounds:
                flat |= {f"{key}.{end}": estimate[end] for end in ("ci95_low", "ci95_high")}
    return flat
