"""Options of `report`, and those of a run's own report."""

from typing import Annotated, Literal

from turnnat_ray.settings import CommaList, Location, Sense, Settings
from turnnat_ray.stages.command import Command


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
    output: Annotated[Location | None, Sense("a report's file")] = None
    """The file to write; by default report.html in that folder."""
    audio: Annotated[bool, Sense("whether to include audio")] = True
    """Include excerpts of the audio; --no-audio leaves all voices out."""
    quotes: bool = True
    """Include what was said; --no-quotes leaves out all words, written or spoken."""
    export: CommaList[Literal["clips", "markdown", "latex", "svg", "textgrid"]] | None = None
    """Also write, into a folder of that name, the faults as audio clips, the tables as Markdown or
    LaTeX, the charts as SVG, or each recording's findings for Praat and ELAN."""


COMMANDS = [
    Command(
        "report",
        ReportOptions,
        "write_report",
        "needs",
        positionals=("run_dir",),
        examples={
            "A copy without voices": "results/calls --no-audio --output shared.html",
            "Tables and charts for a paper": "results/models --export latex,svg",
        },
    )
]
