"""Options of `check`."""

from turnnat_ray.corpus.settings import NamedFiles
from turnnat_ray.engine.settings import RunSettings
from turnnat_ray.settings import Location
from turnnat_ray.stages.command import Command
from turnnat_ray.vad.settings import VadSettings


class CheckOptions(NamedFiles, VadSettings, RunSettings):
    """Report each recording's health before a long run, filling the VAD cache on the way."""

    output_dir: Location | None = None
    """The folder for health.csv; by default results/<the input's name>-check."""


COMMANDS = [
    Command(
        "check",
        CheckOptions,
        "check_recordings",
        "needs",
        positionals=("audio", "second_audio"),
        examples={
            "One call": "call.wav",
            "A hundred calls of a corpus": "--manifest calls.csv --sample 100",
        },
        common="manifest timing output_dir channels sample max_failed address workers",
    )
]
