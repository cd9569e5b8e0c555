"""Options of `norms`."""

from typing import Annotated

from pydantic import Field

from turnnat_ray.corpus.listed import Manifest
from turnnat_ray.corpus.settings import InputSettings
from turnnat_ray.engine.settings import RunSettings
from turnnat_ray.settings import Location
from turnnat_ray.stages.command import Command
from turnnat_ray.vad.settings import VadSettings


class NormsOptions(VadSettings, InputSettings, RunSettings):
    """Build timing norms from your own human conversations, for --norms."""

    manifest: Manifest
    """The recordings."""
    output_dir: Location
    """Gets norms.json."""
    human_channel: Annotated[int, Field(ge=0, le=1)] | None = None
    """Take only this channel's events, where the other is a machine."""
    name: str | None = None
    """What findings call the corpus; by default the manifest's name."""
    description: str = ""
    """What kind of talk it is, shown wherever the norms are used."""


COMMANDS = [
    Command(
        "norms",
        NormsOptions,
        "build_norms",
        "needs",
        examples={
            "From talks between people": "--manifest talks.csv --output-dir norms",
            "From an agent's callers": "--manifest calls.csv --human-channel 0 --output-dir norms",
        },
        common="manifest output_dir human_channel name description sample address workers",
    )
]
