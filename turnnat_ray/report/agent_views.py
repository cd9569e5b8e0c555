"""What is shown of a voice agent: who it is, its faults by kind, and its groups."""

from collections import Counter
from collections.abc import Sequence

from turnnat_ray.corpus.speakers import CHANNEL_NAMES
from turnnat_ray.report.formats import format_count, format_rate, format_value
from turnnat_ray.report.views import Cell, Table
from turnnat_ray.scoring.casts import Cast
from turnnat_ray.scoring.figure_sets import GroupFigures
from turnnat_ray.scoring.measures.faults import BY_KIND, NUM_FAULTS
from turnnat_ray.scoring.roles import role_of
from turnnat_ray.stats import NO_ESTIMATE

SHOWN_CASTS = 3


def _speaker(cast: Cast, channel: int) -> str:
    """Say who is on a channel: the role, and the names that add something to it."""
    role = role_of(channel, cast.agent)
    obvious = {role, CHANNEL_NAMES[channel], str(channel)}
    given = filter(None, (cast.own_names[channel], cast.names[channel]))
    distinct = {name.casefold(): name for name in given if name.casefold() not in obvious}
    names = " or ".join(f'"{name}"' for name in distinct.values())
    if role is None:
        return f"{CHANNEL_NAMES[channel]} is {names}" if names else ""
    return f"{CHANNEL_NAMES[channel]} is the {role}" + (f" ({names})" if names else "")


def _cast(cast: Cast) -> str:
    parts = [_speaker(cast, 0), _speaker(cast, 1), "neither is an agent" * (cast.agent is None)]
    return ", ".join(filter(None, parts))


def who_is_who(casts: Sequence[Cast], lead: str = "Speakers") -> str:
    """Say in a sentence which speaker has which role."""
    alike: Counter[str] = Counter()
    for cast in casts:
        alike[_cast(cast)] += cast.n
    shown = [
        text + (f", in {format_count(n, 'recording')}" if len(alike) > 1 else "")
        for text, n in alike.most_common(SHOWN_CASTS)
    ]
    shown += ["the rest are in speaker_scores.csv"] if len(alike) > SHOWN_CASTS else []
    hint = " (--agent names one)" if casts and all(c.agent is None for c in casts) else ""
    return f"{lead}: {'; '.join(shown) or 'not recorded'}{hint}."


def faults_table(groups: Sequence[GroupFigures]) -> Table:
    """Return a row for each kind of fault, with its count and rate in each group."""

    def cell(group: GroupFigures, count: str, rate: str) -> Cell:
        n, per_min = ((group.agent or {}).get(name, NO_ESTIMATE).value for name in (count, rate))
        if n == 0:
            return Cell("none")
        return Cell(format_value(NUM_FAULTS, n), f"({format_rate(per_min)}/min)" if per_min else "")

    return Table(
        "Faults by kind",
        [Cell("Fault"), *(Cell(group.name if len(groups) > 1 else "Count") for group in groups)],
        [
            [Cell(kind.name), *(cell(group, count.name, rate.name) for group in groups)]
            for kind, (count, rate) in BY_KIND.items()
        ],
        caption="All are in faults.csv.",
    )
