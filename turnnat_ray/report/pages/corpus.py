"""What `check` and `norms` say of a corpus."""

from collections.abc import Iterator, Sequence

import numpy as np

from turnnat_ray.io import storage
from turnnat_ray.io.tables import Row
from turnnat_ray.measure import MISSING, format_number, format_value, norms_label
from turnnat_ray.report.blocks import Block, ListItem, Table, Verbatim
from turnnat_ray.scoring.health import HealthSummary
from turnnat_ray.scoring.measures.latency import USUAL_GAP
from turnnat_ray.scoring.norms import MIN_EVENTS
from turnnat_ray.stats import counted_quantile
from turnnat_ray.timing.activity import FRAME_HZ
from turnnat_ray.timing.events import Category
from turnnat_ray.timing.norms import N_MEASURES, Norms


def health_display(summary: HealthSummary, worst: Sequence[Row], folder: str) -> Iterator[Block]:
    """Yield the output of `check`, from the worst rows of its table."""

    def both(row: Row, name: str, scale: float = 1) -> str:
        values = (row[f"channel_{channel}_{name}"] for channel in (0, 1))
        return "/".join(format_number(value and scale * value, 0) for value in values)

    yield (
        f"{summary.ok:,} ok, {summary.warning:,} with warnings, {summary.unusable:,} unusable; "
        f"{summary.hours:,.2f} h in all."
    )
    # Those that could not be measured are listed as failures.
    measured = (row for row in worst if row["problems"] and row["format"])
    yield from (ListItem(f"{row['id']}: {row['problems']}") for row in measured)
    header = ["id", "status", "format", "Hz", "seconds", "speech %", "speech dBFS", "noise dBFS"]
    cells = [
        [
            row["id"],
            row["status"],
            row["format"] or MISSING,
            format_number(row["sample_rate"], 0),
            format_number(row["duration_s"], 1),
            both(row, "speech_share", 100),
            both(row, "speech_dbfs"),
            both(row, "noise_dbfs"),
        ]
        for row in worst
    ]
    is_part = summary.total > len(worst)
    part = f", {len(worst)} of {summary.total:,} with the worst first" if is_part else ""
    yield Table.of_texts(f"Recordings (channel 0/1){part}", header, cells)
    yield f"Every measure is in {storage.join(folder, 'health.csv')}"


def norms_display(norms: Norms, location: str) -> Iterator[Block]:
    """Yield the output of `norms`."""
    label = norms_label(norms.name, norms.description)
    yield f"Built the norms {label} from {norms.hours:,.1f} hours."
    if usual_s := norms.figures.get(USUAL_GAP.name):
        yield f"In them, a reply usually comes after {format_value(USUAL_GAP, usual_s)}."
    yield Verbatim(f"Score against these with --norms {location}")
    rows, lengths_s = [], np.arange(N_MEASURES) / FRAME_HZ
    for category, counts in zip(Category, norms.counts, strict=True):
        shares = (0.5, 0.1, 0.01) if category == Category.BACKCHANNEL else (0.5, 0.9, 0.99)
        seconds = [float(counted_quantile(lengths_s, counts / 1, one)) for one in shares]
        name, corpus = category.name.lower().replace("_", " "), norms.distributions[category].corpus
        rows.append([name, corpus, f"{counts.sum():,}", *(format_number(s, 2) for s in seconds)])
    yield Table.of_texts(
        "Events",
        ["category", "from", "events", "median s", "1 in 10", "1 in 100"],
        rows,
        n_text_columns=2,
        caption="Their usual length, and the length that 1 in 10 and 1 in 100 go beyond.",
    )
    if any(one.corpus != norms.name for one in norms.distributions):
        yield f"Categories with under {MIN_EVENTS} events keep the built-in norms."
