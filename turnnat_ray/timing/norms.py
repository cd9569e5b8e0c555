"""Human norms: how long each category of event is in a corpus, and how its talk scores."""

from functools import cached_property
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, NonNegativeInt, ValidationError

from turnnat_ray import migrations
from turnnat_ray.arrays import Doubles, Ints
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.io.documents import upgraded
from turnnat_ray.settings import Settings, explain
from turnnat_ray.timing.activity import FRAME_MS
from turnnat_ray.timing.events import MAX_MEASURE_FRAMES, Category, Events

BUILT_IN_NORMS = str(storage.ASSETS / "norms.json")
N_MEASURES = MAX_MEASURE_FRAMES + 1
PERCENTILES = np.arange(101)


def measure_bins(events: Events) -> Ints:
    """Return each event's place in a `Distribution`'s counts."""
    return np.minimum(events.measure_ms // FRAME_MS, MAX_MEASURE_FRAMES)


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
    figures_version: Literal[3] = 3
    gap_counts: Annotated[list[NonNegativeInt], Field(max_length=N_MEASURES)] = Field(
        default_factory=list
    )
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

    @cached_property
    def shares_as_quick(self) -> Doubles:
        """By a gap's frames, the share of changes of speaker with no longer one, or an overlap."""
        gaps = self.counts[[Category.REPLY, Category.SHORT_REPLY]].sum(axis=0)
        at_most = gaps.cumsum() + self.counts[Category.OVERLAP].sum() + 1
        return at_most / at_most[-1]

    def share_as_extreme(self, events: Events) -> Doubles:
        """Return, per event, the share of its category's human events at least as extreme."""
        return self._shares[events.category, measure_bins(events)]

    def percentile_of(self, score: float, n_windows: int) -> float | None:
        """Place a score among human stretches of the nearest length, as short ones vary more."""
        if not self.score_percentiles:
            return None
        nearest = min(self.score_percentiles, key=lambda n: max(n / n_windows, n_windows / n))
        return float(np.interp(score, self.score_percentiles[nearest], PERCENTILES))


def read_norms(location: str | None) -> Norms:
    """Read a file that `turnnat norms` wrote, or the built-in norms."""
    stored = upgraded(storage.read_json(location or BUILT_IN_NORMS), migrations.norms)
    try:
        return Norms.model_validate(stored)
    except ValidationError as error:
        raise InputError(
            f"{location} is not a norms.json from `turnnat norms`: {explain(error)[:200]}"
        ) from None
