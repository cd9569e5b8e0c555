"""What `norms` prints."""

from collections.abc import Iterator

import numpy as np

from turnnat_ray.report.formats import format_number, norms_label
from turnnat_ray.report.views import Printed, TextTable
from turnnat_ray.scoring.norms_building import MIN_EVENTS
from turnnat_ray.stats import counted_quantile
from turnnat_ray.timing.activity import FRAME_HZ
from turnnat_ray.timing.events import Category
from turnnat_ray.timing.norms import N_MEASURES, Norms


def norms_display(norms: Norms, location: str) -> Iterator[Printed]:
    """Yield the output of `norms`."""
    rows, lengths_s = [], np.arange(N_MEASURES) / FRAME_HZ
    for category, counts in zip(Category, norms.counts, strict=True):
        shares = (0.5, 0.1, 0.01) if category == Category.BACKCHANNEL else (0.5, 0.9, 0.99)
        seconds = [float(counted_quantile(lengths_s, counts / 1, one)) for one in shares]
        name, corpus = category.name.lower().replace("_", " "), norms.distributions[category].corpus
        rows.append([name, corpus, f"{counts.sum():,}", *(format_number(s, 2) for s in seconds)])
    yield TextTable(
        f"Norms of {norms_label(norms.name, norms.description)}: {norms.hours:,.1f} hours",
        ["category", "from", "events", "median s", "1 in 10", "1 in 100"],
        rows,
    )
    if any(one.corpus != norms.name for one in norms.distributions):
        yield f"Categories with under {MIN_EVENTS} events keep the built-in norms."
    yield f"Score against these with --norms {location}"
