"""Options of `report` and `norms`."""

from typing import Annotated, Literal

from pydantic import Field

from turnnat_ray.corpus.settings import InputSettings
from turnnat_ray.engine.settings import RunSettings
from turnnat_ray.settings import Location, Settings
from turnnat_ray.stages.options.command import Command
from turnnat_ray.vad.settings import VadSettings


class ReportSettings(Settings):
    """Report"""

    report: bool = True
    """Write report.html beside the tables."""
    report_audio: bool = True
    """Put excerpts of the audio into the report."""


class ReportOptions(Settings):
    """Write a finished run's report: one HTML file that works offline."""

    run_dir: Location
    """The output folder of a scoring or end-of-turn run."""
    output: Location | None = None
    """The file to write; by default report.html in that folder."""
    audio: bool = True
    """Include excerpts of the audio; --no-audio leaves all voices out."""
    export: Literal["textgrid"] | None = None
    """Also write each recording's findings to textgrid/, for Praat and ELAN."""


class NormsOptions(VadSettings, InputSettings, RunSettings):
    """Build timing norms from your own human conversations, for --norms."""

    manifest: Location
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
    Command("report", ReportOptions, "report:write_report", positional="run_dir"),
    Command("norms", NormsOptions, "norms:build_norms"),
]
