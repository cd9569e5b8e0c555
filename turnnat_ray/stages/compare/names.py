"""The names of the figures of two compared runs."""

from collections.abc import Sequence

from turnnat_ray.corpus.speakers import CHANNEL_NAMES
from turnnat_ray.limits import WORSE
from turnnat_ray.scoring.figure_sets import difference_name
from turnnat_ray.scoring.groups import MAX_NAMED_SPEAKERS
from turnnat_ray.scoring.roles import AGENT
from turnnat_ray.scoring.run_comparison import COMPARISON_FILE, NEW, OLD
from turnnat_ray.scoring.stored_run import StoredRun
from turnnat_ray.stages.figures.forms import Legend, Names, Part
from turnnat_ray.stages.score.names import RECORDINGS, figure_forms

COMPARISON = Legend(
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
    dict([*RECORDINGS.measures.items()][:-1]),
)


def comparison_names(runs: Sequence[StoredRun] | None) -> Names:
    """Without the `runs`, any speaker may turn up."""
    speakers = set[str]() if runs else {AGENT}
    for table in (run.speakers for run in runs or ()):
        speakers.update(table["speaker"].unique().to_pylist())
        speakers.update({AGENT} & set(table["role"].unique().to_pylist()))
        if len(table["own_name"].drop_null()) or len(speakers) > MAX_NAMED_SPEAKERS:
            speakers.update(CHANNEL_NAMES)
    differences = difference_name(NEW, OLD), difference_name(OLD, NEW)
    forms = figure_forms(Part([OLD, NEW]), differences, Part(speakers, is_open=runs is None))
    return Names(forms, {"speakers": speakers})
