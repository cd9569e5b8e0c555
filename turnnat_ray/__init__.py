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
    "memory.judging": ("JudgeOptions", "Judged", "judge"),
    "memory.perturbing": ("PerturbClipOptions", "PerturbedClip", "perturb_clip"),
    "commands.outcome": ("Outcome",),
}
"""The names that are no command's, by module."""

if TYPE_CHECKING:
    from turnnat_ray.commands.cache import cache_mimi, cache_signals, cache_transcripts, cache_vad
    from turnnat_ray.commands.check import check_recordings
    from turnnat_ray.commands.compare import compare_runs
    from turnnat_ray.commands.demo import run_demo
    from turnnat_ray.commands.duplex import score_duplex_bench
    from turnnat_ray.commands.eot import evaluate_points, score_timelines, smoke_test
    from turnnat_ray.commands.figures import list_figures
    from turnnat_ray.commands.jobs import run_job
    from turnnat_ray.commands.norms import build_norms
    from turnnat_ray.commands.options.end_of_turn import (
        EotAllOptions,
        EotEvaluateOptions,
        EotSmokeOptions,
    )
    from turnnat_ray.commands.options.judging import (
        CheckOptions,
        CompareOptions,
        DuplexBenchOptions,
        EvaluateOptions,
        FiguresOptions,
        NormsOptions,
        ReportOptions,
        ScoreOptions,
        ScorePairOptions,
    )
    from turnnat_ray.commands.options.making import (
        ExportOptions,
        FetchOptions,
        PerturbAndScoreOptions,
        TrainOptions,
    )
    from turnnat_ray.commands.options.perturbing import PerturbOptions
    from turnnat_ray.commands.options.running import (
        CacheMimiOptions,
        CacheSignalsOptions,
        CacheTranscriptsOptions,
        CacheVadOptions,
        DemoOptions,
        JobOptions,
        StatusOptions,
        SubmitOptions,
    )
    from turnnat_ray.commands.outcome import Outcome
    from turnnat_ray.commands.perturb import generate_pairs
    from turnnat_ray.commands.perturb_and_score import perturb_and_score
    from turnnat_ray.commands.report import write_report
    from turnnat_ray.commands.score import evaluate_pairs, score_pair, score_recordings
    from turnnat_ray.commands.status import show_status
    from turnnat_ray.commands.submit import submit_job
    from turnnat_ray.commands.train import train_model
    from turnnat_ray.commands.weights import export_checkpoint, fetch_weights
    from turnnat_ray.memory.comparing import Compared, compare_groups
    from turnnat_ray.memory.judging import Judged, JudgeOptions, judge
    from turnnat_ray.memory.perturbing import PerturbClipOptions, PerturbedClip, perturb_clip
else:

    def __getattr__(name: str) -> Any:
        """Import a stage on first use, since together they take seconds."""
        for module, names in _ELSEWHERE.items():
            if name in names:
                return resolve_name(f"{__name__}.{module}:{name}")
        commands = resolve_name(f"{__name__}.commands.command:all_commands")
        for command in commands().values() if name in __all__ else ():
            if command.function.endswith(f":{name}"):
                return command.resolve()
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
