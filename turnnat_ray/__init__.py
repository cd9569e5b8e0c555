"""Judge turn-taking in two-channel conversations, on one machine or a Ray cluster.

Each command is a function that takes its options and returns an `Outcome` with Arrow tables.
"""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from turnnat_ray.errors import InputError, RunError, TurnNatError
from turnnat_ray.version import __version__

if TYPE_CHECKING:
    from turnnat_ray.stages.cache.options import (
        CacheMimiOptions,
        CacheSignalsOptions,
        CacheTranscriptsOptions,
        CacheVadOptions,
    )
    from turnnat_ray.stages.cache.plan import (
        cache_mimi,
        cache_signals,
        cache_transcripts,
        cache_vad,
    )
    from turnnat_ray.stages.check.options import CheckOptions
    from turnnat_ray.stages.check.plan import check_recordings
    from turnnat_ray.stages.compare.options import CompareOptions
    from turnnat_ray.stages.compare.plan import compare_runs
    from turnnat_ray.stages.demo.options import DemoOptions
    from turnnat_ray.stages.demo.plan import run_demo
    from turnnat_ray.stages.eot.options import EotAllOptions, EotEvaluateOptions, EotSmokeOptions
    from turnnat_ray.stages.eot.plan import evaluate_points, score_timelines, smoke_test
    from turnnat_ray.stages.jobs.options import JobOptions
    from turnnat_ray.stages.jobs.plan import run_job
    from turnnat_ray.stages.norms.options import NormsOptions
    from turnnat_ray.stages.norms.plan import build_norms
    from turnnat_ray.stages.outcome import Outcome
    from turnnat_ray.stages.perturb.options import PerturbOptions
    from turnnat_ray.stages.perturb.plan import generate_pairs
    from turnnat_ray.stages.perturb_and_score.options import PerturbAndScoreOptions
    from turnnat_ray.stages.perturb_and_score.plan import perturb_and_score
    from turnnat_ray.stages.report.options import ReportOptions
    from turnnat_ray.stages.report.plan import write_report
    from turnnat_ray.stages.score.options import EvaluateOptions, ScoreOptions, ScorePairOptions
    from turnnat_ray.stages.score.plan import evaluate_pairs, score_pair, score_recordings
    from turnnat_ray.stages.status.options import StatusOptions
    from turnnat_ray.stages.status.plan import show_status
    from turnnat_ray.stages.submit.options import SubmitOptions
    from turnnat_ray.stages.submit.plan import submit_job
    from turnnat_ray.stages.train.options import TrainOptions
    from turnnat_ray.stages.train.plan import train_model
    from turnnat_ray.stages.weights.options import ExportOptions, FetchOptions
    from turnnat_ray.stages.weights.plan import export_checkpoint, fetch_weights
else:

    def __getattr__(name: str) -> Any:
        """Import a stage on first use, since together they take seconds."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        for command in resolve_name("turnnat_ray.stages.catalog:COMMANDS").values():
            if name == command.function:
                return command.resolve(name)
            if name == command.options.__name__:
                return command.options
        return resolve_name(f"turnnat_ray.stages.outcome:{name}")


__all__ = [
    "CacheMimiOptions",
    "CacheSignalsOptions",
    "CacheTranscriptsOptions",
    "CacheVadOptions",
    "CheckOptions",
    "CompareOptions",
    "DemoOptions",
    "EotAllOptions",
    "EotEvaluateOptions",
    "EotSmokeOptions",
    "EvaluateOptions",
    "ExportOptions",
    "FetchOptions",
    "InputError",
    "JobOptions",
    "NormsOptions",
    "Outcome",
    "PerturbAndScoreOptions",
    "PerturbOptions",
    "ReportOptions",
    "RunError",
    "ScoreOptions",
    "ScorePairOptions",
    "StatusOptions",
    "SubmitOptions",
    "TrainOptions",
    "TurnNatError",
    "__version__",
    "build_norms",
    "cache_mimi",
    "cache_signals",
    "cache_transcripts",
    "cache_vad",
    "check_recordings",
    "compare_runs",
    "evaluate_pairs",
    "evaluate_points",
    "export_checkpoint",
    "fetch_weights",
    "generate_pairs",
    "perturb_and_score",
    "run_demo",
    "run_job",
    "score_pair",
    "score_recordings",
    "score_timelines",
    "show_status",
    "smoke_test",
    "submit_job",
    "train_model",
    "write_report",
]
