"""Options of `report` and `norms`."""

from turnnat_ray.settings import Settings
from turnnat_ray.stages.options.command import Command


class ReportSettings(Settings):
    """Report"""

    report: bool = True
    """Write report.html beside the tables."""
    report_audio: bool = True
    """Put excerpts of the audio into the report."""


COMMANDS: list[Command] = []
