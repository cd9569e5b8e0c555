"""Human norms: how long each category of event is in a corpus, and how its talk scores."""

from functools import cached_property
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, NonNegativeInt, ValidationError

from turnnat_ray.arrays import Doubles, Ints
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.settings import Settings, explain
from turnnat_ray.timing.events import MAX_MEASURE, Category, Events

BUILT_IN_NORMS = str(storage.ASSETS / "norms.json")
N_MEASURES = MAX_MEASURE + 1
PADDING_FRAMES = 3
PERCENTILES = np.arange(101)


class Distribution(Settings):
    """How long people's events of one category are."""

    corpus: str
    """Differs from the norms' own where that corpus had too few events of the category."""
    counts: Annotated[list[NonNegativeInt], Field(min_length=1, max_length=N_MEASURES)]
    """How many events measured 0, 1, 2... frames."""


class Norms(Settings):
    """How people time their turns in one corpus; the content of a norms file."""

    format: Literal["turnnat-norms-v1"] = "turnnat-norms-v1"
    name: str
    description: str
    n_recordings: int
    hours: float
    distributions: Annotated[
        list[Distribution], Field(min_length=len(Category), max_length=len(Category))
    ]
    """In the order of `Category`."""
    figures: dict[str, float | None] = Field(default_factory=dict)
    """A speaker's usual figures, over the whole corpus."""
    gap_counts: Annotated[list[NonNegativeInt], Field(max_length=N_MEASURES)] | None = None
    """How many reply gaps truly lasted 0, 1, 2... frames; the distributions hold padded ones."""
    score_percentiles: dict[
        int, Annotated[list[float], Field(min_length=len(PERCENTILES), max_length=len(PERCENTILES))]
    ] = Field(default_factory=dict)
    """The percentiles of timing_surprise, by the number of windows in a stretch of talk."""

    @cached_property
    def counts(self) -> Ints:
        """[category, measure]."""
        return np.array(
            [np.pad(one.counts, (0, N_MEASURES - len(one.counts))) for one in self.distributions]
        )

    @cached_property
    def _shares(self) -> Doubles:
        at_least = np.cumsum(self.counts[:, ::-1], axis=1)[:, ::-1]
        # For backchannels it is a short interval that stands out.
        at_least[Category.BACKCHANNEL] = np.cumsum(self.counts[Category.BACKCHANNEL])
        # The event itself counts, so that one beyond all human ones has a finite surprise.
        return (at_least + 1) / (self.counts.sum(axis=1, keepdims=True) + 1)

    @property
    def true_figures(self) -> dict[str, float | None]:
        """Its figures, but not the padded gaps of norms that have no `gap_counts`."""
        is_current = self.gap_counts is not None
        return {n: v for n, v in self.figures.items() if is_current or not n.startswith("gap_")}

    @property
    def true_gap_counts(self) -> Ints:
        """`gap_counts` at full length; failing those, the padded gaps moved by the padding."""
        padded = self.counts[[Category.REPLY, Category.SHORT_REPLY]].sum(axis=0)
        moved = np.r_[[0] * PADDING_FRAMES, padded[:-PADDING_FRAMES]]
        counts = moved if self.gap_counts is None else np.array(self.gap_counts, np.int64)
        return np.pad(counts, (0, N_MEASURES - len(counts)))

    def share_as_extreme(self, events: Events) -> Doubles:
        """Return, per event, the share of its category's human events at least as extreme."""
        return self._shares[events.category, np.minimum(events.measure, MAX_MEASURE)]

    def percentile_of(self, score: float, n_windows: int) -> float | None:
        """Place a score among human stretches of the nearest length, as short ones vary more."""
        if not self.score_percentiles:
            return None
        nearest = min(self.score_percentiles, key=lambda n: max(n / n_windows, n_windows / n))
        return float(np.interp(score, self.score_percentiles[nearest], PERCENTILES))


def read_norms(location: str | None) -> Norms:
    """Read a file that `turnnat norms` wrote, or the built-in norms."""
    try:
        return Norms.model_validate(storage.read_json(location or BUILT_IN_NORMS))
    except ValidationError as error:
        raise InputError(
            f"{location} is not a norms.json from `turnnat norms`: {explain(error)[:200]}"
        ) from None
