"""Judge turn-taking in two-channel conversations, on one machine or a Ray cluster.

Each command is a function that takes its options and returns an `Outcome` with Arrow tables.
`judge`, `perturb_clip` and `compare_groups` work on what a program holds in memory.
"""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from turnnat_ray.errors import InputError, RunError, TurnNatError
from turnnat_ray.version import __version__

_ELSEWHERE = {
    "memory.comparing": ("Compared", "compare_groups"),
    "memory.judged": ("Judged",),
    "memory.judging": ("JudgeOptions", "judge"),
    "memory.perturbing": ("PerturbClipOptions", "PerturbedClip", "perturb_clip"),
    "stages.outcome": ("Outcome",),
}
"""The names that are no command's, by module."""

if TYPE_CHECKING:
    from turnnat_ray.memory.comparing import Compared, compare_groups
    from turnnat_ray.memory.judged import Judged
    from turnnat_ray.memory.judging import JudgeOptions, judge
    from turnnat_ray.memory.perturbing import PerturbClipOptions, PerturbedClip, perturb_clip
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
    from turnnat_ray.stages.duplex.options import DuplexBenchOptions
    from turnnat_ray.stages.duplex.plan import score_duplex_bench
    from turnnat_ray.stages.eot.options import EotAllOptions, EotEvaluateOptions, EotSmokeOptions
    from turnnat_ray.stages.eot.plan import evaluate_points, score_timelines, smoke_test
    from turnnat_ray.stages.figures.options import FiguresOptions
    from turnnat_ray.stages.figures.plan import list_figures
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
        for module, names in _ELSEWHERE.items():
            if name in names:
                return resolve_name(f"{__name__}.{module}:{name}")
        commands = resolve_name(f"{__name__}.stages.catalog:COMMANDS") if name in __all__ else {}
        for command in commands.values():
            if name == command.function:
                return command.resolve(name)
            if name == command.options.__name__:
                return command.options
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__]


__all__ = [
    "CacheMimiOptions",
    "CacheSignalsOptions",
    "CacheTranscriptsOptions",
    "CacheVadOptions",
    "CheckOptions",
    "CompareOptions",
    "Compared",
    "DemoOptions",
    "DuplexBenchOptions",
    "EotAllOptions",
    "EotEvaluateOptions",
    "EotSmokeOptions",
    "EvaluateOptions",
    "ExportOptions",
    "FetchOptions",
    "FiguresOptions",
    "InputError",
    "JobOptions",
    "JudgeOptions",
    "Judged",
    "NormsOptions",
    "Outcome",
    "PerturbAndScoreOptions",
    "PerturbClipOptions",
    "PerturbOptions",
    "PerturbedClip",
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
    "compare_groups",
    "compare_runs",
    "evaluate_pairs",
    "evaluate_points",
    "export_checkpoint",
    "fetch_weights",
    "generate_pairs",
    "judge",
    "list_figures",
    "perturb_and_score",
    "perturb_clip",
    "run_demo",
    "run_job",
    "score_duplex_bench",
    "score_pair",
    "score_recordings",
    "score_timelines",
    "show_status",
    "smoke_test",
    "submit_job",
    "train_model",
    "write_report",
]
