"""Options of the commands that make benchmarks and models."""

from typing import Annotated, Literal

from pydantic import (
    BeforeValidator,
    Field,
    PositiveInt,
    field_validator,
)

from turnnat_ray.commands.command import Command
from turnnat_ray.commands.options.judging import ScoringOptions
from turnnat_ray.commands.options.perturbing import SplitName
from turnnat_ray.corpus.settings import InputSettings, Manifest
from turnnat_ray.engine.settings import RunSettings
from turnnat_ray.models.settings import Experiment, ModelSettings
from turnnat_ray.perturb.settings import (
    DEFAULT_SEED,
    EditType,
)
from turnnat_ray.settings import DeviceSettings, Location, Sense, Settings, as_list


class PerturbAndScoreOptions(ScoringOptions):
    """Make pairs from natural conversations, then evaluate them."""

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


Assignment = Annotated[str, Field(pattern=r"^\w+=")]


class TrainOptions(DeviceSettings, InputSettings, RunSettings):
    """Train an FVAD model or a word model from a recipe, with Ray Train."""

    recipe: Location
    """A YAML recipe, such as those in configs/."""
    train_manifest: Location | None = None
    """In place of the recipe's."""
    val_manifest: Location | None = None
    """In place of the recipe's."""
    output_dir: Location | None = None
    """In place of the recipe's."""
    set: Annotated[tuple[Assignment, ...], BeforeValidator(as_list)] = ()
    """Other arguments in place of the recipe's, each as key=value."""
    dry_run: bool = False
    """Check the recipe and its files, and estimate its steps and time; run and write nothing."""

    @field_validator("workers")
    @classmethod
    def _needs_ray(cls, workers: int | None) -> int | None:
        if workers == 0:
            raise ValueError("training runs on Ray Train, so it needs at least 1")
        return workers


class ExportOptions(Settings):
    """Reduce a training checkpoint to what scoring needs."""

    input: Location
    """A best.pt or last.pt."""
    output: Location
    """The file to write."""
    experiment: Annotated[Experiment, Sense("the label of an exported file")] = "auto"
    """Label the file as this experiment, if it has that one's model, mode and losses. auto labels
    only the published checkpoint."""


class FetchOptions(
    ModelSettings,
    # It runs no model, and always downloads.
    without=(
        "chunk_s",
        "chunk_overlap_s",
        "precision",
        "batch_size",
        "device",
        "wait_for_nodes",
        "mimi_attention",
        "local_files_only",
    ),
):
    """Download and check the weights that a job, a recipe or a backend needs."""

    job: Location | None = None
    """A job file or a recipe; without one, the model that the flags name."""
    whisper_model: Location | None = None
    """A Whisper to fetch for --transcribe: a size such as base, a Hugging Face id or a folder."""
    mono: bool = False
    """Also fetch the model that finds the speakers in mono calls. It is fetched anyway if nothing
    else is named."""


COMMANDS = [
    Command(
        "perturb-and-score",
        PerturbAndScoreOptions,
        "perturb_and_score:perturb_and_score",
        "spec",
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
    ),
    Command(
        "train",
        TrainOptions,
        "train:train_model",
        "spec",
        positionals=("recipe",),
        beside_job=("recipe",),
        examples={
            "Check a recipe, and see how long it takes": "configs/train_vap_full.yaml --dry-run",
            "The timing model, on your own calls": (
                "configs/train_timing.yaml --train-manifest train.csv --val-manifest val.csv"
            ),
        },
        common="train_manifest val_manifest output_dir set dry_run device address workers",
    ),
    Command(
        "export",
        ExportOptions,
        "weights:export_checkpoint",
        "export_spec",
        examples={"For --checkpoint": "--input results/train/checkpoints/best.pt --output mine.pt"},
    ),
    Command(
        "fetch",
        FetchOptions,
        "weights:fetch_weights",
        positionals=("job",),
        examples={
            "All that a job needs": "jobs/benchmark.yaml",
            "One model": "--score-backend official-vap",
            "Whisper": "--whisper-model base",
        },
    ),
]
