"""What `turnnat figures` says: what each command's figures mean, or a run's own values."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from turnnat_ray.corpus.duplex_bench import Task
from turnnat_ray.eot.metrics import AUC, RATES
from turnnat_ray.eot.policies import BASELINE, BUDGETS
from turnnat_ray.eot.recommendation import CUTOFF_RATE, CUTOFFS_SAVED, MEAN_WAIT, WAIT_SAVED
from turnnat_ray.eot.summary import SUMMARY_FILE
from turnnat_ray.figures import WORSE, FigureValues
from turnnat_ray.measure import Measure
from turnnat_ray.report.wrapping import listing, paragraph
from turnnat_ray.scoring.measures.catalog import AGENT_FIGURES, PAIRED_SCORES
from turnnat_ray.settings import name_key
from turnnat_ray.summary.distance import DISTANCE, DISTANCE_PARTS
from turnnat_ray.summary.duplex import LATENCY, TAKEOVER_RATE, measures_of
from turnnat_ray.summary.metrics import METRICS_FILE
from turnnat_ray.summary.pairs import PAIR_MEASURES
from turnnat_ray.summary.releases import COMPARISON_FILE
from turnnat_ray.summary.tally import AGENT_RANKING, OF_BOTH, Whose, measures_for

COLUMN = 28
MAX_UNFOLDED = 120
MAX_OWNERS = 40
_ENDS = (".ci95_low", ".ci95_high")
_DETAIL = re.compile(r"_var$|_ci95_|c_index_")
"""The pair metrics that only support another."""
_UNITS = {"%": "0 to 1", " s": "seconds", " ms": "milliseconds"}


_UNITS |= {"/min": "per minute", "/s": "per second", " s/min": "seconds per minute"}


_OPENING = (
    "A limit is a name, one of > >= < <= and a number, in quotes: --fail-if 'agent.gap_p90_s>1.2'. "
    "Spaces in names become _. `turnnat figures RUN_DIR` lists a run's own names with their values."
)


class FigureHelp(NamedTuple):
    """What `turnnat figures` says of one kind of run."""

    file: str
    """Holds a finished run's `figures`."""
    forms: Mapping[str, str]
    """Each way to build a name, with what it is about."""
    measures: Mapping[str, Sequence[Measure]]
    """Under their headings."""


_OF_SPEAKER = measures_for(Whose("speakers"), is_agent=False)
_OF_AGENT = [*AGENT_FIGURES, AGENT_RANKING]


_RECORDINGS = FigureHelp(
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
        "Of a voice agent, as agent.FIGURE": _OF_AGENT,
        "Of a speaker, or of both together": [one for one in OF_BOTH if one in _OF_SPEAKER],
        "Only of a speaker": [one for one in _OF_SPEAKER if one not in OF_BOTH],
        "Only of both together": [one for one in OF_BOTH if one not in _OF_SPEAKER],
        "With --reference-group, as GROUP.FIGURE": [DISTANCE, *DISTANCE_PARTS],
    },
)
_PAIRS = FigureHelp(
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
        "Scores": PAIRED_SCORES,
    },
)


_COMPARISON = FigureHelp(
    COMPARISON_FILE,
    {
        WORSE: "A limit by itself, with no bound: the new agent is clearly worse in its waits, its "
        "faults or its completed replies, or cannot be judged.",
        "old.[SPEAKER.]FIGURE": "Of the earlier run, with the speakers and figures of score.",
        "new.[SPEAKER.]FIGURE": "Of the later run.",
        "new-old.[SPEAKER.]FIGURE": "The later less the earlier; old-new is the reverse. Add "
        ".ci95_low or .ci95_high for an end of its 95% interval: "
        "new-old.agent.faults_per_min.ci95_low is above 0 if there are clearly more faults.",
    },
    dict([*_RECORDINGS.measures.items()][:-1]),
)


def _with_directions(task: Task) -> list[Measure]:
    """A take-over is right in some tasks and wrong in others."""
    rate = replace(TAKEOVER_RATE, unit="%", better="higher" if task.wants_answer else "lower")
    directed = {TAKEOVER_RATE: rate, LATENCY: replace(LATENCY, better="lower")}
    return [directed.get(one, one) for one in measures_of(task)]


_DUPLEX = FigureHelp(
    METRICS_FILE,
    {
        "[GROUP.]TASK.FIGURE": "TASK is a task's folder, such as candor_turn_taking, or a "
        "manifest's cell. GROUP is a model's folder, or a value of --group-by."
    },
    {f"Of the task {task}": _with_directions(task) for task in Task},
)


_COUNTS = [
    Measure("n_eot", "Ends", "Decision points at which the turn has ended.", is_count=True),
    Measure("n_hold", "Holds", "Those after which the user goes on.", is_count=True),
]
_DETECTORS = FigureHelp(
    SUMMARY_FILE,
    {
        "FIGURE": "Of the first detector, at its first threshold.",
        "DETECTOR.FIGURE": f"Of one detector: timing.auc. Waiting without one is {BASELINE}.",
        "[DETECTOR.]RATE@LEVEL": "At another of the run's thresholds: missed_end_rate@0.5.",
    },
    {
        "Rates at a threshold": RATES,
        "Over all thresholds": [AUC, *(replace(one, better="lower") for one in BUDGETS)],
        "Of the recommended settings, on recordings that they were not chosen on": [
            CUTOFF_RATE,
            MEAN_WAIT,
            WAIT_SAVED,
        ],
        "With --max-wait-ms, in place of wait_saved_ms": [CUTOFFS_SAVED],
        "Of the run, without a detector": _COUNTS,
    },
)


FIGURE_HELP = {
    "score": _RECORDINGS,
    **dict.fromkeys(("score-pair", "evaluate"), _PAIRS),
    "compare": _COMPARISON,
    "duplex-bench": _DUPLEX,
    **dict.fromkeys(("eot evaluate", "eot all"), _DETECTORS),
    "perturb-and-score": _PAIRS,
}
"""What `turnnat figures` says of each command that takes limits."""


def holds_words(name: str, words: Sequence[str]) -> bool:
    """Tell whether a name holds all of some words, whatever their case."""
    return all(name_key(word) in name_key(name) for word in words)


def _meaning(measure: Measure) -> str:
    unit = "a count" if measure.is_count else _UNITS.get(measure.unit, measure.unit.strip())
    notes = "; ".join(filter(None, [unit, measure.better and f"{measure.better} is better"]))
    return f"{measure.label}. {measure.meaning}" + (f" ({notes})" if notes else "")


def explained_figures(
    commands: Sequence[str], words: Sequence[str]
) -> tuple[list[str], dict[Measure, str]]:
    """Return the lines that explain some commands' figures, and the meaning of each measure.

    Only measures whose names hold all the `words` are shown.
    """
    lines, meanings = paragraph(_OPENING), dict[Measure, str]()
    seen = set[tuple[object, ...]]()
    for own in {id(FIGURE_HELP[name]): FIGURE_HELP[name] for name in commands}.values():
        sections = list[str]()
        for title, measures in own.measures.items():
            found = {one: _meaning(one) for one in measures if holds_words(one.name, words)}
            # `compare` has the figures of `score`, and one list of them is enough.
            if found and (title, *found) not in seen:
                seen.add((title, *found))
                sections += listing(f"{title}:", ((m.name, t) for m, t in found.items()), COLUMN)
            meanings |= found
        if sections or not words:
            names = ", ".join(name for name, other in FIGURE_HELP.items() if other is own)
            lines += [*listing(f"== {names} ==", own.forms.items(), COLUMN), *sections]
    return lines, meanings


def _number(value: float | None) -> str:
    return "missing" if value is None else str(value) if isinstance(value, int) else f"{value:.4g}"


def _value(figures: FigureValues, name: str) -> str:
    low, high = (figures.get(name + end) for end in _ENDS)
    ends = "" if low is None else f" [{_number(low)}, {_number(high)}]"
    return _number(figures[name]) + ends


def _owner(name: str) -> str:
    """Return whose figure it is. A threshold has a dot of its own."""
    return re.sub(r"@[\d.e-]+$", "", name).rpartition(".")[0]


def figure_values(figures: FigureValues, found: Collection[str], may_fold: bool) -> Iterator[str]:
    """Yield the lines that list some of a run's figures, or of very many only the first owner's."""
    # An interval's end stands beside its figure, unless it alone was asked for.
    names = [n for n in found if not n.endswith(_ENDS) or n.rpartition(".")[0] not in found]
    owners = Counter(map(_owner, names) if may_fold and len(names) > MAX_UNFOLDED else ())
    first = next(iter(owners), None)
    shown = [n for n in names if not owners or (_owner(n) == first and not _DETAIL.search(n))]
    column = min(48, max(map(len, shown)) + 4)
    title = "Values as limits test them, so shares run from 0 to 1."
    if any(name + _ENDS[0] in figures for name in shown):
        title += " In brackets are NAME.ci95_low and NAME.ci95_high."
    yield from [*listing(title, ((name, _value(figures, name)) for name in shown), column)][1:]
    if others := [
        f"{one}." for one in owners if one != first and (_owner(one) or None) not in owners
    ]:
        yield ""
        yield from paragraph(
            f"{len(names) - len(shown):,} more, which --match WORD shows. Most start with: "
            + " ".join(others[:MAX_OWNERS] + (["..."] if others[MAX_OWNERS:] else []))
        )
