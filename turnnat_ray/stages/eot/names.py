"""The names of the figures of end-of-turn detectors."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from turnnat_ray.eot.held_out import CUTOFF_RATE, CUTOFFS_SAVED, MEAN_WAIT, WAIT_SAVED
from turnnat_ray.eot.metrics import AUC, RATES
from turnnat_ray.eot.summary import SUMMARY_FILE
from turnnat_ray.eot.sweep import BASELINE, BUDGETS
from turnnat_ray.measure import Measure
from turnnat_ray.stages.eot.options import EotOptions
from turnnat_ray.stages.figures.forms import Form, Legend, Names, Part

_COUNTS = [
    Measure("n_eot", "Ends", "Decision points at which the turn has ended.", is_count=True),
    Measure("n_hold", "Holds", "Those after which the user goes on.", is_count=True),
]
DETECTORS = Legend(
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


def detector_names(
    options: EotOptions, levels: Mapping[str, Iterable[float | None]], are_all_known: bool
) -> Names:
    """Take each detector's thresholds. Unread inputs may bring others, and logged detectors."""
    gain = CUTOFFS_SAVED if options.max_wait_ms else WAIT_SAVED
    of_policies = Part.of([*BUDGETS, CUTOFF_RATE, MEAN_WAIT, gain])
    detectors = Part(["", *levels], is_open=bool(options.scores) and not are_all_known)
    forms: list[Form] = [
        (Part.of(_COUNTS),),
        (detectors, Part.of([AUC, *RATES])),
        (detectors._replace(words=[*detectors.words, BASELINE]), of_policies),
    ]
    for name, own in (levels if are_all_known else {"": ()}).items():
        at = Part([str(level) for level in own if level], not are_all_known, "@", "")
        forms.append((Part(["", name]) if are_all_known else detectors, Part.of(RATES), at))
    return Names(forms, {"detectors": [*levels, BASELINE]})
