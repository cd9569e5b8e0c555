"""What `perturb` says of the pairs that it made."""

from collections.abc import Iterable, Iterator

from turnnat_ray.measure import format_count
from turnnat_ray.perturb.tables import Offer, PerturbSummary, list_reasons
from turnnat_ray.report.blocks import Block, Table, Verbatim

SHOWN_REJECTIONS = 3


def _answer(summary: PerturbSummary, shard_index: int, num_shards: int) -> str:
    n_written, n_planned, n_requested = (
        sum(getattr(one, count) for one in summary.by_type.values())
        for count in ("written", "planned", "requested")
    )
    of_all = f"{n_written:,} of the {format_count(n_requested, 'pair')} that were asked for"
    if num_shards == 1:
        return f"Made {of_all}."
    n_own = len(range(shard_index, n_planned, num_shards))
    return (
        f"Of {format_count(n_planned, 'planned pair')} in {num_shards:,} shards, shard "
        f"{shard_index} has {n_own or 'none'}. With any other shards that ran here, the folder "
        f"holds {of_all}."
    )


def perturb_display(
    summary: PerturbSummary,
    offers: Iterable[Offer],
    manifest: str,
    shard_index: int,
    num_shards: int,
) -> Iterator[Block]:
    """Yield the output of `perturb`."""
    yield _answer(summary, shard_index, num_shards)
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
