"""Options of `perturb-and-score`."""

from typing import Literal

from pydantic import PositiveInt

from turnnat_ray.corpus.listed import Manifest
from turnnat_ray.perturb.settings import DEFAULT_SEED, EditType
from turnnat_ray.settings import Location
from turnnat_ray.stages.command import Command
from turnnat_ray.stages.perturb.options import SplitName
from turnnat_ray.stages.score.options import ScoringOptions


class PerturbAndScoreOptions(ScoringOptions):
    """Make pairs of one type from natural conversations, then evaluate them."""

    natural_csv: Manifest
    """The manifest of recordings."""
    output_dir: Location
    """Gets generated/ and scores/."""
    perturbation_type: EditType | Literal["all"] = "late_response"
    """The perturbation to make."""
    per_type: PositiveInt = 1
    """How many pairs to make."""
    split: SplitName = "test"
    """The name of this set of pairs."""
    seed: int = DEFAULT_SEED
    """Decides the places, amounts and crops."""
    turn_source: Literal["silero", "rms", "metadata", "metadata_vad"] = "silero"
    """Where the perturbation's turns come from."""


COMMANDS = [
    Command(
        "perturb-and-score",
        PerturbAndScoreOptions,
        "perturb_and_score",
        "needs",
        legend="score.names:PAIRS",
        examples={
            "Which edits do the scores catch?": (
                "--natural-csv calls.csv --perturbation-type all --per-type 10 "
                "--output-dir results/pairs"
            )
        },
        common=(
            "natural_csv output_dir perturbation_type per_type seed score_backend checkpoint "
            "transcribe fail_if address workers"
        ),
    )
]
