"""What to fix first in a voice agent."""

from collections.abc import Iterator, Sequence
from operator import attrgetter
from urllib.parse import urlencode

from turnnat_ray.measure import format_count, format_list, format_share
from turnnat_ray.report.blocks import Block, ListItem
from turnnat_ray.report.highlights import Highlights
from turnnat_ray.report.page import ThingToFix
from turnnat_ray.report.pages.remedies import remedy
from turnnat_ray.scoring.moments import Moment, by_severity, in_turns
from turnnat_ray.summary.priorities import MIN_FAULTS_AFTER, Priority
from turnnat_ray.timing.floor.chances import KIND_NAMED
from turnnat_ray.timing.logged.stages import PART_NAMED, ReplyStage

SHOWN_PRIORITIES, SHOWN_EXAMPLES = 5, 3


def _example(moment: Moment, is_alone: bool) -> tuple[ListItem, str]:
    place = {"recording": moment.id, "at": f"{moment.start_s:.2f}", "is": moment.kind}
    text = moment.text if is_alone else f"{moment.id}: {moment.text}"
    return ListItem(text, moment.quote), urlencode(
        place | ({"of": moment.group} if moment.group else {})
    )


def _examples(highlights: Highlights, kind: str) -> list[Moment]:
    """Take a kind's worst from different calls, of those that have timelines and so audio."""
    drawn = {one.id for one in highlights.recordings}
    own = by_severity(one for one in highlights.index.moments if one.kind == kind)
    return in_turns([one for one in own if one.id in drawn] or own, attrgetter("id"))[
        :SHOWN_EXAMPLES
    ]


def example_moments(highlights: Highlights) -> list[Moment]:
    """Return the moments that the advice points at."""
    kinds = (one.kind for one in highlights.priorities[:SHOWN_PRIORITIES])
    return [moment for kind in kinds for moment in _examples(highlights, kind)]


def _usual_stage(priority: Priority) -> ReplyStage | None:
    """Return the stage that most often took longest, if logs explain half of the faults."""
    if 2 * sum(priority.longest_stages.values()) < priority.n_faults:
        return None
    return PART_NAMED[next(iter(priority.longest_stages))]


def _details(priority: Priority, n_calls: int, is_only: bool) -> Iterator[str]:
    if n_calls > 1:
        yield f"It happens in {priority.n_calls:,} of {n_calls:,} calls."
    if not is_only:
        yield f"It makes up {format_share(priority.cost_share)} of what faults cost the user."
    if priority.longest_stages and priority.n_faults > 1:
        longest = (
            f"{PART_NAMED[name].noun} in {n:,}" for name, n in priority.longest_stages.items()
        )
        yield f"The longest part is {format_list(longest)}."
    if follows := priority.follows:
        noun = format_count(priority.n_chances, KIND_NAMED[priority.kind].chance_noun)
        yield (
            f"{follows.n_faults:,} of the {priority.n_faults:,} come after {follows.what}, "
            f"as only {follows.n_chances:,} of the {noun} do."
        )
    elif priority.n_faults >= MIN_FAULTS_AFTER and not priority.longest_stages:
        yield "It follows nothing in particular."


def advice_on(highlights: Highlights, n_calls: int) -> list[ThingToFix]:
    """Return the agent's few costliest kinds of fault."""
    found = []
    for priority in highlights.priorities[:SHOWN_PRIORITIES]:
        kind, share = KIND_NAMED[priority.kind], priority.n_faults / priority.n_chances
        chances = format_count(priority.n_chances, kind.chance_noun)
        found.append(
            ThingToFix(
                f"{kind.label}: {priority.n_faults:,} in {chances} ({format_share(share)}).",
                " ".join(_details(priority, n_calls, is_only=not highlights.priorities[1:])),
                [_example(one, is_alone=n_calls == 1) for one in _examples(highlights, kind.name)],
                remedy(kind, _usual_stage(priority), highlights.agent_settings),
            )
        )
    return found


def advice_blocks(advice: Sequence[ThingToFix]) -> Iterator[Block]:
    """Yield what the terminal shows of the advice. Only each first example has its quote."""
    if advice:
        yield from (
            "",
            "What to fix first (faults.csv has every fault, and floor.csv every chance):",
        )
    for number, one in enumerate(advice, 1):
        yield from ("", f"{number}. {one.headline} {one.details}".strip())
        yield from (
            item._replace(quote="") if n else item for n, (item, _) in enumerate(one.examples)
        )
        yield ListItem(one.remedy)
