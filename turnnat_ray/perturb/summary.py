"""What a perturbation run found and made, for `<split>_summary.json`."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from turnnat_ray.arrays import Bools
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.io.documents import Document
from turnnat_ray.perturb.settings import EditType
from turnnat_ray.perturb.writing import PlannedPair


class Offer(NamedTuple):
    """What one recording offers for one type of edit."""

    recording: Recording
    edit_type: EditType
    n_candidates: int
    rejected: dict[str, int]
    """How many places failed, by reason."""
    warnings: str


class TypeCounts(Document):
    """The pairs of one type."""

    requested: int
    planned: int
    written: int
    recordings: int
    shortfall: int
    rejected_places: dict[str, int]


class PerturbSummary(Document):
    """The pairs of a split."""

    pairs: int
    recordings: int
    recordings_surveyed: int
    by_type: dict[str, TypeCounts]


def list_reasons(reasons: Mapping[str, int], limit: int | None = None) -> str:
    """List reasons with their counts, the commonest first.

    >>> list_reasons({"too loud": 2, "too short": 1200})
    'too short (1,200); too loud (2)'
    """
    ranked = sorted(reasons.items(), key=lambda entry: (-entry[1], entry[0]))[:limit]
    return "; ".join(f"{reason} ({count:,})" for reason, count in ranked)


def count_type(
    edit_type: EditType,
    n_requested: int,
    offers: Iterable[Offer],
    pairs: Sequence[PlannedPair],
    is_written: Bools,
) -> TypeCounts:
    """Count one type among all the offers and planned pairs."""
    own = [place for place, pair in enumerate(pairs) if pair.edit_type == edit_type]
    rejected: Counter[str] = Counter()
    for offer in offers:
        if offer.edit_type == edit_type:
            rejected.update(offer.rejected)
    return TypeCounts(
        requested=n_requested,
        planned=len(own),
        written=int(is_written[own].sum()),
        recordings=len({pairs[place].recording.id for place in own}),
        shortfall=n_requested - len(own),
        rejected_places=dict(sorted(rejected.items())),
    )
