"""The names of the figures of scored recordings and pairs."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import permutations

import numpy as np

from turnnat_ray.corpus.own_names import own_names
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.corpus.speakers import (
    AGENT_NAMES,
    CHANNEL_NAMES,
    SPEAKERS_COLUMN,
    given_speakers,
    with_role,
)
from turnnat_ray.errors import InputError
from turnnat_ray.limits import Limit
from turnnat_ray.measure import Measure
from turnnat_ray.scoring.distance import DISTANCE, DISTANCE_PARTS
from turnnat_ray.scoring.figure_sets import difference_name
from turnnat_ray.scoring.groups import MAX_NAMED_SPEAKERS, group_names
from turnnat_ray.scoring.measures import catalog
from turnnat_ray.scoring.metrics_file import METRICS_FILE
from turnnat_ray.scoring.pair_metrics import PAIR_MEASURES, SUMMARISED_COLUMNS, summarise_pairs
from turnnat_ray.scoring.roles import AGENT
from turnnat_ray.scoring.summary import flat_figures
from turnnat_ray.scoring.tally import (
    AGENT_RANKING,
    NUM_SCORED,
    RANKING,
    TURN_RANKING,
    UNSCORED_SHARE,
)
from turnnat_ray.settings import name_key
from turnnat_ray.stages import costs
from turnnat_ray.stages.figures.forms import Form, Legend, Names, Part
from turnnat_ray.stages.needs import CanRead
from turnnat_ray.stages.score.options import ScoreOptions

OF_BOTH: list[Measure] = [
    *catalog.RECORDING_SCORES,
    *(one for one in catalog.ROLELESS_FIGURES if one.for_both),
    *catalog.RECORDING_RATES,
    *(UNSCORED_SHARE, NUM_SCORED, RANKING, TURN_RANKING),
]
OF_SPEAKER: list[Measure] = [*catalog.SPEAKER_SCORES, *catalog.ROLELESS_FIGURES]
OF_AGENT = [*catalog.AGENT_FIGURES, AGENT_RANKING]
_DISTANCES = [DISTANCE, *DISTANCE_PARTS]
_BOUNDS = Part(["", "ci95_low", "ci95_high"], before=".", after="")

RECORDINGS = Legend(
    METRICS_FILE,
    {
        "FIGURE": "Of both speakers together, over all recordings.",
        "SPEAKER.FIGURE": "Of a speaker by name, of channel_0 or channel_1 where they have none, "
        "or of the agent under any name: agent.gap_p90_s.",
        "GROUP.[SPEAKER.]FIGURE": "Of one value of --group-by: v2.agent.gap_p90_s.",
        "A-B.[SPEAKER.]FIGURE": "Group A's less group B's, in either order. Add .ci95_low or "
        ".ci95_high for an end of its 95% interval: v2-v1.agent.gap_p90_s.ci95_low is above 0 "
        "if v2 is clearly slower.",
    },
    {
        "Of a voice agent, as agent.FIGURE": OF_AGENT,
        "Of a speaker, or of both together": [one for one in OF_BOTH if one in OF_SPEAKER],
        "Only of a speaker": [one for one in OF_SPEAKER if one not in OF_BOTH],
        "Only of both together": [one for one in OF_BOTH if one not in OF_SPEAKER],
        "With --reference-group, as GROUP.FIGURE": _DISTANCES,
    },
)
PAIRS = Legend(
    METRICS_FILE,
    {
        "METRIC": "Of dialog_nll over all pairs. Every column of metrics.csv is a name.",
        "SCORE_METRIC": "Of another score: timing_surprise_pairwise_accuracy.",
        "TYPE.NAME, GROUP.NAME": "Of one type of edit, or of one value of --group-by: "
        "late_response.c_index.",
        "METRIC_ci95_low": "An end of its 95% interval, like _ci95_high.",
        "SCORE_delta_mean": "The edited clips' mean less the natural ones'; for dialog_nll it is "
        "delta_nll_mean. In place of delta may stand natural or edited, and in place of mean, "
        "var, ci95_low, ci95_high or ci95_half_width.",
    },
    {
        "Metrics": [
            *PAIR_MEASURES,
            Measure("n", "Pairs", "Pairs in which both clips have the score.", is_count=True),
            Measure("n_sources", "Sources", "The recordings that they are from.", is_count=True),
            Measure(
                "shortcut_check",
                "Shortcut check",
                "Far over 0.5 for a score that merely punishes changes of speaker. Needs SCORE_.",
            ),
        ],
        "Scores": catalog.PAIRED_SCORES,
    },
)


def figure_forms(
    groups: Part, differences: Collection[str] | None, speakers: Part, users: Collection[str] = ()
) -> list[Form]:
    """Return the forms of a `FigureSet`'s names. The speakers in `users` are never the agent."""
    agents = speakers._replace(
        words={*speakers.words} - {*users} if AGENT in speakers.words else ()
    )
    own = [(Part.of(OF_BOTH),), (speakers, Part.of(OF_SPEAKER)), (agents, Part.of(OF_AGENT))]
    between = Part(differences or (), is_open=differences is None)
    return [*((groups, *form) for form in own), *((between, *form, _BOUNDS) for form in own)]


def _names(
    options: ScoreOptions,
    groups: Collection[str] | None,
    speakers: Part,
    users: Collection[str] = (),
) -> Names:
    """`groups` is None where they are not known yet."""
    reference, known = options.reference_group, groups or ()
    pairs = (two for two in permutations(known, 2) if reference is None or reference in two)
    differences = None if groups is None else [difference_name(*two) for two in pairs]
    forms = figure_forms(Part(["", *known], groups is None), differences, speakers, users)
    if reference:
        forms.append((Part({*known} - {reference}, groups is None), Part.of(_DISTANCES)))
    remedy = "No speaker is known as the agent; --agent or --speakers caller,agent names one."
    words = {"speakers": speakers.words, "groups": known}
    lacking = () if AGENT in speakers.words else (AGENT, *(one.name for one in OF_AGENT))
    return Names(forms, words, dict.fromkeys(lacking, remedy))


def _with_agent(names: Collection[str], others: Collection[str], options: ScoreOptions) -> set[str]:
    has_agent = options.agent or any(name_key(name) in AGENT_NAMES for name in (*names, *others))
    return {*names, *[AGENT] * bool(has_agent)}


def _stated_speakers(
    options: ScoreOptions, recordings: Sequence[Recording]
) -> tuple[set[str], set[str]]:
    """Return the names that the options and the rows give, and those of them that no agent has."""
    stated, agents = set[str](), set[str]()
    for cell in {one.columns.get(SPEAKERS_COLUMN) for one in recordings}:
        with suppress(InputError):  # A bad cell costs its own row, later.
            names = [one.name for one in given_speakers(cell, options.speakers)] or CHANNEL_NAMES
            place = None if options.agent else with_role(names, AGENT_NAMES)
            stated.update(names)
            agents.update(names if place is None else [names[place]])
    return stated, stated - agents


def recording_names(
    options: ScoreOptions, recordings: Sequence[Recording] | None, can_read: CanRead
) -> Names:
    """Return those of `score`. Without `recordings`, any group and any speaker may turn up."""
    if recordings is None:
        return _names(options, None if options.group_by else (), Part([AGENT], is_open=True))
    groups = set(group_names(recordings, options.group_by) if options.group_by else ())
    stated, users = _stated_speakers(options, recordings)
    # Most limits need no more, and then no file is opened.
    names = _names(options, groups, Part(_with_agent(stated, (), options)), users)
    if all(names.has(Limit.parse(text).figure) for text in options.fail_if):
        return names

    found = [own_names(one, can_read) for one in costs.sample_of(recordings)]
    are_all_seen = len(found) == len(recordings) and None not in found
    own = set[str]().union(*filter(None, found))
    # A file's names count where none are given, and they bring the channels' figures along.
    are_given = stated.isdisjoint(CHANNEL_NAMES)
    speakers = _with_agent(stated if are_given else stated | own, own, options)
    if own or not are_all_seen or len(stated) > MAX_NAMED_SPEAKERS:
        speakers.update(CHANNEL_NAMES)
    if are_given and not are_all_seen:
        speakers.add(AGENT)
    return _names(options, groups, Part(speakers, not (are_given or are_all_seen)), users)


def pair_names(types: Collection[str] | None, groups: Collection[str] = ()) -> Names:
    """Return those of pairs. `types` is None where they, and any groups, are not known yet."""
    no_pairs = dict.fromkeys(SUMMARISED_COLUMNS, np.zeros(0))
    columns = flat_figures(summarise_pairs(no_pairs, np.zeros(0, np.int64)))
    owners = Part({"", *(types or ()), *groups}, is_open=types is None)
    words = {"types": set(types or ()), "groups": set(groups)}
    return Names([(owners, Part(columns, after=""))], words)
