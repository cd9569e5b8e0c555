"""Options of `export` and `fetch`."""

from typing import Annotated

from turnnat_ray.models.settings import Experiment, ModelSettings
from turnnat_ray.settings import Location, Sense, Settings
from turnnat_ray.stages.command import Command


class ExportOptions(Settings):
    """Reduce a training checkpoint to what scoring needs."""

    input: Location
    """A best.pt or last.pt."""
    output: Location
    """The file to write."""
    experiment: Annotated[Experiment, Sense("the label of an exported file")] = "auto"
    """Label the file as this experiment, if it has that one's model, mode and losses. auto labels
    only the published checkpoint."""


class FetchOptions(ModelSettings):
    """Download and check the weights that a job, a recipe or a backend needs."""

    job: Location | None = None
    """A job file or a recipe; without one, the model that the flags name."""
    whisper_model: Location | None = None
    """A Whisper to fetch for --transcribe: a size such as base, a Hugging Face id or a folder."""


COMMANDS = [
    Command(
        "export",
        ExportOptions,
        "export_checkpoint",
        "export_needs",
        examples={"For --checkpoint": "--input results/train/checkpoints/best.pt --output mine.pt"},
    ),
    Command(
        "fetch",
        FetchOptions,
        "fetch_weights",
        positionals=("job",),
        examples={
            "All that a job needs": "jobs/benchmark.yaml",
            "One model": "--score-backend official-vap",
            "Whisper": "--whisper-model base",
        },
        # It runs no model, and always downloads.
        unused=(
            "chunk_s chunk_overlap_s precision batch_size device wait_for_nodes mimi_attention "
            "local_files_only"
        ),
    ),
]
