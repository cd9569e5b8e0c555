"""Choosing which candidates become pairs."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from turnnat_ray.perturb.settings import EditType


class Choice(NamedTuple):
    """A candidate edit that was picked to become a pair."""

    recording_id: str
    edit_type: EditType
    rank: int
    """The candidate's place among those of its recording and type."""


def choose(counts: Mapping[EditType, Mapping[str, int]], per_type: int) -> list[Choice]:
    """Fill each type's quota, spreading pairs over recordings before reusing any.

    `counts[edit_type][recording_id]` is the number of candidates. Ties go to the recording that
    comes first in it. Scarce types choose first, as they have the least freedom.
    """
    used: Counter[str] = Counter()
    choices: list[Choice] = []
    for edit_type in sorted(counts, key=lambda name: (sum(map(bool, counts[name].values())), name)):
        missing, rank = per_type, 0
        while missing and (able := [r for r, count in counts[edit_type].items() if count > rank]):
            taken = sorted(able, key=used.__getitem__)[:missing]
            choices += [Choice(recording_id, edit_type, rank) for recording_id in taken]
            used.update(taken)
            missing, rank = missing - len(taken), rank + 1
    return sorted(choices)
