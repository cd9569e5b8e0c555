"""Options of `check`."""

from typing import Self

from pydantic import model_validator

from turnnat_ray.corpus.settings import InputSettings
from turnnat_ray.engine.settings import RunSettings
from turnnat_ray.settings import Location
from turnnat_ray.stages.command import Command
from turnnat_ray.vad.settings import VadSettings


class CheckOptions(VadSettings, InputSettings, RunSettings):
    """Report each recording's health before a long run, filling the VAD cache on the way."""

    manifest: Location | None = None
    """A manifest of recordings or pairs, or a folder of recordings."""
    audio: Location | None = None
    """A single audio file."""
    output_dir: Location | None = None
    """The folder for health.csv; by default results/<the input's name>-check."""

    @model_validator(mode="after")
    def _has_one_input(self) -> Self:
        if bool(self.manifest) == bool(self.audio):
            raise ValueError("give exactly one of --manifest and --audio")
        return self

    @property
    def location(self) -> str:
        """The one input that was given."""
        return self.manifest or self.audio or ""


COMMANDS = [Command("check", CheckOptions, "check_recordings", "needs", positionals=("audio",))]
