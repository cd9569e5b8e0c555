"""Options of `export` and `fetch`."""

from turnnat_ray.models.settings import ModelSettings
from turnnat_ray.settings import Location, Settings
from turnnat_ray.stages.command import Command


class ExportOptions(Settings):
    """Reduce a training checkpoint to what scoring needs."""

    input: Location
    """A best.pt or last.pt."""
    output: Location
    """The file to write."""


class FetchOptions(ModelSettings):
    """Download and check the weights that a job, a recipe or a backend needs."""

    job: Location | None = None
    """A job file or a recipe; without one, the model that the flags name."""
    whisper_model: Location | None = None
    """A Whisper to fetch for --transcribe: a size such as base, a Hugging Face id or a folder."""


COMMANDS = [
    Command("export", ExportOptions, "export_checkpoint", "export_needs"),
    Command("fetch", FetchOptions, "fetch_weights", positionals=("job",)),
]
