"""Dealing a run's recordings into the groups that are compared, and into blocks."""

import logging
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from turnnat_ray.arrays import Bools, Ints
from turnnat_ray.corpus.recording import BLANK, Pair, Recording
from turnnat_ray.corpus.speakers import CHANNEL_NAMES, SPEAKERS_COLUMN, parse_given
from turnnat_ray.errors import InputError
from turnnat_ray.settings import name_key
from turnnat_ray.summary.tally import MAX_BLOCKS, Summands, Tally

log = logging.getLogger(__name__)

MAX_GROUPS = 30
MAX_NAMED_SPEAKERS = 8
"""More names than this are people, not roles, so figures go by channel."""


def cells_of(recordings: Sequence[Recording], column: str, flag: str) -> list[str]:
    """Return each recording's cell of the column that a flag names."""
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


def in_natural_order(name: str) -> tuple[list[str | int], str]:
    """Return a key by which the numbers in names sort as numbers.

    >>> sorted(["1.10", "1.9", "v2"], key=in_natural_order)
    ['1.9', '1.10', 'v2']
    """
    parts = re.split(r"([0-9]{1,18})", name)
    return [int(part) if odd % 2 else part for odd, part in enumerate(parts)], name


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
    n_absent: Mapping[str, int] = field(default_factory=dict)
    """By group, how many prompts it lacks that another group has."""

    def __post_init__(self) -> None:
        self.tallies = [
            Tally(self.block[self.group == n], self.n_absent.get(name, 0))
            for n, name in enumerate(self.names)
        ]
        self._spellings: dict[str, str] = {}
        self.has_own_names = False
        """Whether files have named speakers, whose figures are then given by channel as well."""

    @staticmethod
    def _has_many_speakers(recordings: Sequence[Recording]) -> bool:
        cells = {recording.columns.get(SPEAKERS_COLUMN, "") for recording in recordings}
        names = {name_key(one.name) for cell in cells for one in parse_given(cell.split(","))}
        return len(names) > MAX_NAMED_SPEAKERS

    @classmethod
    def of_recordings(
        cls, recordings: Sequence[Recording], group_by: str | None, pair_by: str | None
    ) -> "Groups":
        """Group by a column, or not at all. With `pair_by`, a block holds whole prompts."""
        labels = group_names(recordings, group_by) if group_by else ["all"] * len(recordings)
        prompts = cells_of(recordings, pair_by, "--pair-by") if pair_by else None
        names = sorted(set(labels), key=in_natural_order)
        return cls.of_labels(names, labels, prompts, cls._has_many_speakers(recordings), pair_by)

    @classmethod
    def of_labels(
        cls,
        names: Sequence[str],
        labels: Sequence[str],
        pairing: Sequence[str] | None,
        by_channel: bool,
        pair_by: str | None,
    ) -> "Groups":
        """Take each recording's group and, to pair them, its cell of the column `pair_by`.

        Without pairing, a recording whose label is none of `names` is left out.
        """
        places = {name: place for place, name in enumerate(names)}
        group = np.array([places.get(label, -1) for label in labels], np.int64)
        unit, n_absent = np.zeros(len(group), np.int64), {}
        if pairing is None:
            for number in range(len(names)):
                unit[group == number] = np.arange((group == number).sum())
        else:
            prompts, prompt = _codes(pairing)
            has_prompt = np.zeros((len(names), len(prompts)), bool)
            has_prompt[group, prompt] = True
            is_named = np.array(prompts) != BLANK
            is_shared = has_prompt.all(axis=0) & is_named
            n_absent = dict(zip(names, (~has_prompt & is_named).sum(axis=1).tolist(), strict=True))
            if not is_shared.any():
                raise InputError(f"--pair-by: no value of {pair_by!r} is in every group")
            if n_left_out := int((~is_shared[prompt]).sum()):
                log.warning(
                    "%s recording(s) stay out of the comparison: not every group has their %s",
                    f"{n_left_out:,}",
                    pair_by,
                )
            group = np.where(is_shared[prompt], group, -1)
            place_among_shared = np.cumsum(is_shared) - 1
            unit = place_among_shared[prompt]
        return cls(list(names), group, unit % MAX_BLOCKS, pairing is not None, by_channel, n_absent)

    @classmethod
    def of_pairs(cls, pairs: Sequence[Pair]) -> "Groups":
        """Set the natural clips against the edited ones."""
        _, source = _codes([pair.source_id for pair in pairs])
        by_channel = cls._has_many_speakers([pair.edited for pair in pairs])
        group, block = np.tile([0, 1], len(pairs)), np.repeat(source % MAX_BLOCKS, 2)
        return cls(["natural", "edited"], group, block, True, by_channel)

    def speakers(self, recordings: Sequence[Recording]) -> list[set[str]]:
        """Return the names under which each group's speakers will have figures."""
        if self.by_channel:
            return [set(CHANNEL_NAMES) for _ in self.names]
        found = [set[str]() for _ in self.names]
        each = zip(self.group.tolist(), recordings, strict=True)
        for (number, _), recording in {(n, one.stated_speakers): one for n, one in each}.items():
            with suppress(InputError):  # A bad cell costs its own row, later.
                if number >= 0:
                    found[number].update(
                        [g.name for g in recording.given_speakers] or CHANNEL_NAMES
                    )
        return found

    def _spelling(self, name: str) -> str:
        """Return the spelling under which a speaker's name was first seen."""
        return self._spellings.setdefault(name_key(name), name)

    def _go_by_channel(self) -> None:
        self.by_channel = True
        for tally in self.tallies:
            tally.forget_names()

    def _rows_by_name(self, rows: Summands) -> dict[str, Bools]:
        """Return whose figures the speakers add to: one spelling of each name, or the channel's."""
        if not self.by_channel:
            spellings = np.array([*map(self._spelling, rows.names.dictionary.to_pylist())], object)
            if len(self._spellings) <= MAX_NAMED_SPEAKERS:
                self.has_own_names |= rows.has_own_names
                codes = rows.names.indices.to_numpy()
                return {name: (spellings == name)[codes] for name in spellings.tolist()}
            self._go_by_channel()
        return {name: rows.channels == channel for channel, name in enumerate(CHANNEL_NAMES)}

    def add(self, clips: Ints, rows: Summands) -> None:
        """Take the clips at these places in the plan."""
        rows_by_name = self._rows_by_name(rows)
        for number, tally in enumerate(self.tallies):
            if (is_own := self.group[clips] == number).any():
                tally.add(rows, self.block[clips], is_own, rows_by_name)

    def forget_plan(self) -> None:
        """Keep only the sums, which is all that `merge` needs of a worker's copy."""
        self.group = self.block = np.zeros(0, np.int64)

    def merge(self, later: "Groups") -> None:
        """Add what a copy of these groups has counted of other clips, as on another worker."""
        for tally, other in zip(self.tallies, later.tallies, strict=True):
            tally.merge(other, self._spelling)
        self.has_own_names |= later.has_own_names
        if self.by_channel or later.by_channel or len(self._spellings) > MAX_NAMED_SPEAKERS:
            self._go_by_channel()
