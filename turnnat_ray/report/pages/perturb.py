"""What `perturb` says of the pairs that it made."""

from collections.abc import Iterable, Iterator

from turnnat_ray.measure import format_count
from turnnat_ray.perturb.tables import Offer, PerturbSummary, list_reasons
from turnnat_ray.report.blocks import Block, Table, Verbatim

SHOWN_REJECTIONS = 3


def perturb_display(
    summary: PerturbSummary, offers: Iterable[Offer], manifest: str
) -> Iterator[Block]:
    """Yield the output of `perturb`."""
    n_written, n_requested = (
        sum(getattr(one, count) for one in summary.by_type.values())
        for count in ("written", "requested")
    )
    yield f"Made {n_written:,} of the {format_count(n_requested, 'pair')} that were asked for."
    yield Table.of_texts(
        "Pairs",
        ["type", "requested", "planned", "written", "recordings"],
        [
            [kind, *(f"{n:,}" for n in (one.requested, one.planned, one.written, one.recordings))]
            for kind, one in summary.by_type.items()
        ],
    )
    for kind, one in summary.by_type.items():
        if one.shortfall:
            why = list_reasons(one.rejected_places, SHOWN_REJECTIONS)
            yield f"{kind} is {one.shortfall:,} short: {why}"
    if warned := {offer.recording.id: offer.warnings for offer in offers if offer.warnings}:
        first = min(warned)
        yield f"{len(warned):,} recording(s) have warnings, such as {first}: {warned[first]}"
    yield Verbatim(f"Manifest: {manifest}")
