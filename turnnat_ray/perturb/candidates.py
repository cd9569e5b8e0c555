"""Listing the pairs that a recording can give, and choosing which of them are made."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from turnnat_ray.perturb import insertions, replies
from turnnat_ray.perturb.edit import Candidate, crop
from turnnat_ray.perturb.layout import Site, TurnLayout
from turnnat_ray.perturb.settings import EditSettings, EditType

FINDERS: dict[EditType, Callable[[TurnLayout, EditSettings], Iterator[Site | str]]] = {
    "early_entry": replies.early_entry,
    "late_response": replies.late_response,
    "shift_instead_of_hold": insertions.shift_instead_of_hold,
    "hold_instead_of_shift": replies.hold_instead_of_shift,
    "excessive_backchannel": insertions.excessive_backchannel,
}
DRAWS_PER_SITE = 12


def _unusable(layout: TurnLayout, settings: EditSettings) -> str | None:
    if layout.duration_ms < 1000 * settings.min_context_s:
        return f"the recording is under {settings.min_context_s:g} s"
    if not all(len(spans) for spans in layout.speech_ms):
        return "a channel has no speech"
    return None if len(layout.mutual_silences_ms) else "the two channels are never quiet together"


def _try_site(
    site: Site, layout: TurnLayout, settings: EditSettings, rng: np.random.Generator
) -> Candidate | str:
    for _ in range(DRAWS_PER_SITE):
        edit = site(rng)
        outcome = (
            edit if isinstance(edit, str) else crop(edit, layout.mutual_silences_ms, settings, rng)
        )
        if isinstance(outcome, Candidate):
            break
    return outcome


def find_candidates(
    layout: TurnLayout, edit_type: EditType, settings: EditSettings, seed: int, limit: int
) -> tuple[list[Candidate], Counter[str]]:
    """Return up to `limit` candidates at different places, and why other places failed.

    The order is random but fixed by `seed`, so a smaller `limit` gives a prefix of a larger one.
    """
    if reason := _unusable(layout, settings):
        return [], Counter([reason])
    considered = list(FINDERS[edit_type](layout, settings))
    reasons = Counter(place for place in considered if isinstance(place, str))
    sites = [place for place in considered if not isinstance(place, str)]
    if not considered:
        reasons["no two turns follow each other in the needed way"] += 1
    rng = np.random.default_rng(seed)
    candidates: list[Candidate] = []
    for index in rng.permutation(len(sites)):
        if len(candidates) == limit:
            reasons["not tried, past --max-per-recording"] += 1
        elif isinstance(outcome := _try_site(sites[index], layout, settings, rng), str):
            reasons[outcome] += 1
        else:
            candidates.append(outcome)
    return candidates, reasons


class ChosenPair(NamedTuple):
    """A candidate edit that was picked to become a pair."""

    recording_id: str
    edit_type: EditType
    rank: int
    """The candidate's place among those of its recording and type."""


def choose(counts: Mapping[EditType, Mapping[str, int]], per_type: int) -> list[ChosenPair]:
    """Fill each type's quota, spreading pairs over recordings before reusing any.

    `counts[edit_type][recording_id]` is the number of candidates. Ties go to the recording that
    comes first in it. Scarce types choose first, as they have the least freedom.
    """
    used: Counter[str] = Counter()
    choices: list[ChosenPair] = []
    for edit_type in sorted(counts, key=lambda name: (sum(map(bool, counts[name].values())), name)):
        missing, rank = per_type, 0
        while missing and (able := [r for r, count in counts[edit_type].items() if count > rank]):
            taken = sorted(able, key=used.__getitem__)[:missing]
            choices += [ChosenPair(recording_id, edit_type, rank) for recording_id in taken]
            used.update(taken)
            missing, rank = missing - len(taken), rank + 1
    return sorted(choices)
