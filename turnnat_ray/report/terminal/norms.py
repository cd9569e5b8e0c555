"""What `norms` prints."""

from collections.abc import Iterator

import numpy as np

from turnnat_ray.report.formats import format_number, format_value, norms_label
from turnnat_ray.report.views import Printed, TextTable, Verbatim
from turnnat_ray.scoring.measures.latency import USUAL_GAP
from turnnat_ray.scoring.norms_building import MIN_EVENTS
from turnnat_ray.stats import counted_quantile
from turnnat_ray.timing.activity import FRAME_HZ
from turnnat_ray.timing.events import Category
from turnnat_ray.timing.norms import N_MEASURES, Norms


def norms_display(norms: Norms, location: str) -> Iterator[Printed]:
    """Yield the output of `norms`."""
    label = norms_label(norms.name, norms.description)
    yield f"Built the norms {label} from {norms.hours:,.1f} hours."
    if usual_s := norms.true_figures.get(USUAL_GAP.name):
        yield f"In them, a reply usually comes after {format_value(USUAL_GAP, usual_s)}."
    yield Verbatim(f"Score against these with --norms {location}")
    rows, lengths_s = [], np.arange(N_MEASURES) / FRAME_HZ
    for category, counts in zip(Category, norms.counts, strict=True):
        shares = (0.5, 0.1, 0.01) if category == Category.BACKCHANNEL else (0.5, 0.9, 0.99)
        seconds = [float(counted_quantile(lengths_s, counts / 1, one)) for one in shares]
        name, corpus = category.name.lower().replace("_", " "), norms.distributions[category].corpus
        rows.append([name, corpus, f"{counts.sum():,}", *(format_number(s, 2) for s in seconds)])
    yield TextTable(
        "Events",
        ["category", "from", "events", "median s", "1 in 10", "1 in 100"],
        rows,
        n_text_columns=2,
        caption="Their usual length, and the length that 1 in 10 and 1 in 100 go beyond.",
    )
    if any(one.corpus != norms.name for one in norms.distributions):
        yield f"Categories with under {MIN_EVENTS} events keep the built-in norms."
