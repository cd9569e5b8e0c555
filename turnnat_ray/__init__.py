"""Judge turn-taking in two-channel conversations, on one machine or a Ray cluster.

Each command is a function that takes its options and returns an `Outcome` with Arrow tables.
"""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from turnnat_ray.errors import InputError, RunError, TurnNatError
from turnnat_ray.version import __version__

if TYPE_CHECKING:
    from turnnat_ray.stages.check import check_recordings
    from turnnat_ray.stages.demo import run_demo
    from turnnat_ray.stages.eot import evaluate_points, score_timelines
    from turnnat_ray.stages.eot_smoke import smoke_test
    from turnnat_ray.stages.job import run_job
    from turnnat_ray.stages.norms import build_norms
    from turnnat_ray.stages.options.check import CheckOptions
    from turnnat_ray.stages.options.cluster import StatusOptions, SubmitOptions
    from turnnat_ray.stages.options.eot import EotAllOptions, EotEvaluateOptions, EotSmokeOptions
    from turnnat_ray.stages.options.job import DemoOptions, JobOptions
    from turnnat_ray.stages.options.perturb import PerturbOptions
    from turnnat_ray.stages.options.report import NormsOptions, ReportOptions
    from turnnat_ray.stages.options.score import (
        EvaluateOptions,
        PerturbAndScoreOptions,
        ScoreOptions,
        ScorePairOptions,
    )
    from turnnat_ray.stages.options.train import (
        CacheMimiOptions,
        CacheSignalsOptions,
        ExportOptions,
        FetchOptions,
        TrainOptions,
    )
    from turnnat_ray.stages.options.vad import CacheVadOptions
    from turnnat_ray.stages.outcome import Outcome
    from turnnat_ray.stages.perturb import generate_pairs
    from turnnat_ray.stages.perturb_and_score import perturb_and_score
    from turnnat_ray.stages.report import write_report
    from turnnat_ray.stages.score import evaluate_pairs, score_pair, score_recordings
    from turnnat_ray.stages.status import show_status
    from turnnat_ray.stages.submit import submit_job
    from turnnat_ray.stages.train import train_model
    from turnnat_ray.stages.train_caches import cache_mimi, cache_signals
    from turnnat_ray.stages.train_weights import export_checkpoint, fetch_weights
    from turnnat_ray.stages.vad import cache_vad
else:

    def __getattr__(name: str) -> Any:
        """Import a stage on first use, since together they take seconds."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        places = {"Outcome": "turnnat_ray.stages.outcome"}
        for command in resolve_name("turnnat_ray.stages.options.catalog:COMMANDS").values():
            module, _, function = command.function.partition(":")
            places[function] = f"turnnat_ray.stages.{module}"
            places[command.options.__name__] = command.options.__module__
        return resolve_name(f"{places[name]}:{name}")


__all__ = [
    "CacheMimiOptions",
    "CacheSignalsOptions",
    "CacheVadOptions",
    "CheckOptions",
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
    "cache_vad",
    "check_recordings",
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
