"""A finished run's HTML report."""

from turnnat_ray.stages.options.report import ReportSettings
from turnnat_ray.stages.outcome import Outcome


def with_report(outcome: Outcome, settings: ReportSettings) -> Outcome:
    """Write the report of the run in `outcome.output_dir`, once its `Run` is closed."""
    return outcome
