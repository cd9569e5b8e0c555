"""Which events are worth a listen, and how to say so."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from turnnat_ray.arrays import Doubles
from turnnat_ray.timing.activity import FRAME_HZ
from turnnat_ray.timing.events import Category, Events
from turnnat_ray.timing.norms import Norms

FINDING_SEVERITY = 2.7
"""With Switchboard's norms, a reply after about 1.25 s."""
# A late reply matters more than an equally rare pause, and that more than a rare hesitation.
_SALIENCE = {
    Category.REPLY: 1.0,
    Category.SHORT_REPLY: 0.6,
    Category.PAUSE: 0.75,
    Category.HESITATION: 0.6,
    Category.OVERLAP: 0.75,
    Category.BACKCHANNEL: 0.75,
}


_WORDING = {
    Category.REPLY: ("replied after {length}", "slower than {share} of replies"),
    Category.SHORT_REPLY: (
        "replied briefly after {length}",
        "slower than {share} of short replies",
    ),
    Category.PAUSE: (
        "paused for {length} while {partner} stayed silent",
        "longer than {share} of pauses",
    ),
    Category.HESITATION: (
        "fell silent for {length} and went on",
        "longer than {share} of hesitations",
    ),
    Category.OVERLAP: ("talked over {partner} for {length}", "longer than {share} of overlaps"),
    Category.BACKCHANNEL: (
        "backchannelled again after {length}",
        "sooner than {share} of backchannels",
    ),
}


class Sentence(NamedTuple):
    """An event in words; as a string, both parts together."""

    event: str
    """When it happened, and what."""
    comparison: str
    """How rare that is among people."""

    def __str__(self) -> str:
        return f"{self.event}, {self.comparison}"


def severity(events: Events, surprise: Doubles) -> Doubles:
    """Return what findings are ranked by."""
    return surprise * np.array([_SALIENCE[one] for one in Category])[events.category]


def clock(time_s: float) -> str:
    """Write a time as a player shows it: 83.4 gives `1:23`, and 3723 gives `1:02:03`."""
    minutes, seconds = divmod(int(time_s), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02d}:{seconds:02d}" if hours else f"{minutes}:{seconds:02d}"


def share_text(percentile: float) -> str:
    """Round down, so that the sentence stays true and never says 100%."""
    return "99.9%" if percentile >= 99.9 else f"{math.floor(percentile)}%"


def describe(
    events: Events, lengths_s: Doubles, percentile: Doubles, names: Sequence[str], norms: Norms
) -> list[Sentence]:
    """Put each event into a sentence that starts with its time. `names` are by channel."""
    columns = (events.category, events.channel, events.start, lengths_s, percentile)
    sentences = []
    for category, channel, start, length, rank in zip(*(c.tolist() for c in columns), strict=True):
        action, comparison = _WORDING[category]
        action = action.format(length=f"{length:.1f} s", partner=names[1 - channel])
        corpus = norms.distributions[category].corpus
        sentences.append(
            Sentence(
                f"{clock(start / FRAME_HZ)} {names[channel]} {action}",
                f"{comparison.format(share=share_text(rank))} in {corpus}",
            )
        )
    return sentences
