"""Options of the commands that judge calls and speech models."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from turnnat_ray.commands.command import Command
from turnnat_ray.corpus.settings import InputSettings, Manifest, NamedFiles
from turnnat_ray.corpus.window import ArrivalSettings, Time, WindowSettings
from turnnat_ray.engine.settings import RunSettings
from turnnat_ray.figures import WORSE, LimitSettings
from turnnat_ray.scoring.settings import JudgingSettings, MarkSettings
from turnnat_ray.settings import CommaList, Location, Sense, Settings, TextList
from turnnat_ray.vad.settings import VadSettings
from turnnat_ray.voices.settings import MonoSettings


class ReportSettings(Settings):
    """Report"""

    report: bool = True
    """Write report.html beside the tables."""
    report_audio: bool = True
    """Put excerpts of the audio into the report."""
    csv: bool = False
    """Write CSV beside Parquet even for over 10,000 recordings or pairs."""


class ReportOptions(Settings):
    """Write a finished run's report as one offline file, or serve it with all its audio."""

    run_dir: Location
    """The output folder of a scoring run, an end-of-turn run or a comparison."""
    output: Annotated[Location | None, Sense("a report's file")] = None
    """The file to write; by default report.html in that folder."""
    audio: Annotated[bool, Sense("whether to include audio")] = True
    """Include excerpts of the audio; --no-audio leaves all voices out."""
    quotes: bool = True
    """Include what was said; --no-quotes leaves out all words, written or spoken."""
    export: CommaList[Literal["clips", "markdown", "latex", "svg", "textgrid"]] | None = None
    """Also write, into a folder of that name, the faults as audio clips, the tables as Markdown or
    LaTeX, the charts as SVG, or each recording's findings for Praat and ELAN."""
    serve: bool = False
    """Show the report at a private address on this machine until Ctrl-C. It then plays any moment
    of any recording, and saves your marks."""
    port: Annotated[int, Field(ge=0, le=65535)] = 0
    """The port for --serve, as for an SSH tunnel; by default any that is free."""
    marks: Annotated[Location | None, Sense("the file that marks are saved to")] = None
    """The CSV that --serve saves your marks to; by default the run's own --marks or --points, or
    else one in its folder."""

    @model_validator(mode="after")
    def _serves_or_writes(self) -> Self:
        if self.serve and (self.output or self.export or not (self.audio and self.quotes)):
            raise ValueError("--serve writes no copy, so it takes none of the options for one")
        if not self.serve and (self.marks or self.port):
            raise ValueError(
                "--marks and --port go with --serve; to leave wrong faults out, run "
                "`turnnat score` again with --marks"
            )
        if self.marks and not self.marks.lower().endswith(".csv"):
            raise ValueError("marks are saved as CSV, so --marks must end in .csv")
        return self


class ScoringOptions(JudgingSettings, LimitSettings, ReportSettings, InputSettings, RunSettings):
    """What all scoring commands take."""


class WindowedInput(ArrivalSettings, InputSettings):
    """The input of a command that can choose its calls by their times."""


class ScoreOptions(WindowedInput, NamedFiles, MarkSettings, ScoringOptions):
    """Score one recording, or a manifest of them."""

    segment_id: str | None = None
    """A single recording's id; by default its file's name."""
    output_dir: Location | None = None
    """The folder for results; by default results/<the input's name>."""
    group_by: str | None = None
    """Compare the systems or versions that this column of the manifest names."""
    pair_by: str | None = None
    """Pair the groups' recordings on this column, such as a shared prompt."""
    reference_group: Annotated[str | None, Field(coerce_numbers_to_str=True, min_length=1)] = None
    """Subtract this group, such as the humans, from the others, and rank them by their distance."""

    @model_validator(mode="after")
    def _can_be_grouped(self) -> Self:
        if self.pair_by and not self.group_by:
            raise ValueError("--pair-by needs --group-by")
        if self.reference_group and not self.group_by:
            raise ValueError("--reference-group needs --group-by")
        if self.group_by and not self.manifest:
            raise ValueError("--group-by needs --manifest")
        if self.has_window and not self.manifest:
            raise ValueError("--since and --until need --manifest")
        return self


class ScorePairOptions(
    ScoringOptions,
    # It reads no manifest, and stays in this process.
    without=(
        "limit",
        "sample",
        "sample_seed",
        "partition",
        "path_map",
        "address",
        "workers",
        "max_failed",
        "csv",
    ),
):
    """Score one natural clip against its perturbed twin."""

    natural_audio: Location
    """The natural clip."""
    perturbed_audio: Location
    """The perturbed clip."""
    pair_id: str | None = None
    """By default the perturbed file's name."""
    perturbation_type: str = "unknown"
    """A label for the edit."""
    output_dir: Location | None = None
    """The folder for results; by default results/<the perturbed file's name>."""


class EvaluateOptions(ScoringOptions):
    """Score a manifest of pairs and report how well the model tells them apart."""

    manifest: Manifest
    """The pairs."""
    output_dir: Location
    """The folder for results."""
    group_by: str | None = None
    """Also give the pair metrics for each value of this column of the manifest."""


class CompareOptions(WindowSettings, LimitSettings, ReportSettings, without=("csv",)):
    """Say what got better or worse between two runs of score, or two windows of one."""

    named_limits = (WORSE,)

    old: Location
    """The output folder of the earlier run or, with --since, of the only one."""
    new: Location | None = None
    """The output folder of the later run."""
    baseline: Time = "7d"
    """How far back before --since the old window starts, or its date."""
    output_dir: Location = "results/compare"
    """The folder for results."""
    pair_by: str | None = None
    """Pair the runs' recordings on this column of their manifests, such as a scenario, or on id."""

    @model_validator(mode="after")
    def _has_two_sides(self) -> Self:
        if self.new and (self.has_window or "baseline" in self.model_fields_set):
            raise ValueError(
                "--since, --until and --baseline choose windows of one folder; give only that"
            )
        if not (self.new or self.since):
            raise ValueError("give a second folder, or --since to compare two windows of this one")
        return self


class FiguresOptions(Settings):
    """List the names that --fail-if takes, or a finished run's with their values."""

    run_dir: Location | None = None
    """A run's output folder; or a command such as score or eot, to explain only its names."""
    match: TextList = ()
    """Show only the names that hold all these words."""


class CheckOptions(NamedFiles, MonoSettings, VadSettings, RunSettings):
    """Report each recording's health before a long run, filling the VAD cache on the way."""

    output_dir: Location | None = None
    """The folder for health.csv; by default results/<the input's name>-check."""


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


class DuplexBenchOptions(LimitSettings, InputSettings, RunSettings):
    """Give Full-Duplex-Bench v1's take-over rates, latencies and backchannel frequency."""

    manifest: Manifest
    """The benchmark's folder, a folder with one for each model, or a manifest with the columns
    task and task_time_s."""
    output_dir: Location | None = None
    """The folder for results; by default results/<the input's name>-duplex."""
    group_by: str | None = None
    """Compare the models that this column of the manifest names. Folders need none."""
    pair_by: str | None = None
    """Pair the groups' samples on this column. Folders need none."""


COMMANDS = [
    Command(
        "score",
        ScoreOptions,
        "score:score_recordings",
        "score_spec",
        positionals=("audio", "second_audio"),
        examples={
            "One call, with the agent on the right channel": "call.wav --speakers caller,agent",
            "A transcript alone": "--timing call.json",
            "Compare the versions in a manifest": "--manifest calls.csv --group-by version",
            "Fail a CI job if the agent is slow": (
                "--manifest calls/ --agent 1 --fail-if 'agent.gap_p90_s>1.2'"
            ),
        },
        common=(
            "manifest timing output_dir speakers agent slow_reply_s transcribe group_by pair_by "
            "reference_group fail_if marks since sample address"
        ),
    ),
    Command(
        "score-pair",
        ScorePairOptions,
        "score:score_pair",
        "score_pair_spec",
        examples={"Which scores worse?": "--natural-audio natural.wav --perturbed-audio late.wav"},
        common=(
            "natural_audio perturbed_audio output_dir perturbation_type score_backend checkpoint "
            "transcribe fail_if"
        ),
    ),
    Command(
        "evaluate",
        EvaluateOptions,
        "score:evaluate_pairs",
        "evaluate_spec",
        aliases={"manifest": "--unnatural-manifest"},
        examples={
            "The built-in models": "--manifest pairs.csv --output-dir results/scores",
            "Fail a CI job if your model misses late replies": (
                "--manifest pairs.csv --output-dir results/mine --checkpoint mine.pt "
                "--fail-if 'late_response.pairwise_accuracy<0.9'"
            ),
        },
        common=(
            "manifest output_dir score_backend checkpoint device transcribe group_by fail_if "
            "sample address workers"
        ),
    ),
    Command(
        "compare",
        CompareOptions,
        "compare:compare_runs",
        "spec",
        positionals=("old", "new"),
        examples={
            "Two releases that took the same calls": "results/v1 results/v2 --pair-by id",
            "Fail a CI job if the agent is clearly worse, or cannot be judged": (
                "results/v1 results/v2 --pair-by id --fail-if worse"
            ),
            "The last day against the week before it": "results/calls --since 24h",
        },
    ),
    Command(
        "report",
        ReportOptions,
        "report:write_report",
        "spec",
        positionals=("run_dir",),
        examples={
            "Hear every fault, and mark it right or wrong": "results/calls --serve",
            "A copy without voices": "results/calls --no-audio --output shared.html",
            "Tables and charts for a paper": "results/models --export latex,svg",
        },
    ),
    Command(
        "figures",
        FiguresOptions,
        "figures:list_figures",
        positionals=("run_dir",),
        examples={
            "What the figures of one command mean": "score",
            "A run's own figures": "results/calls",
            "Its differences in the agent's reply gaps": "results/calls --match v2-v1 agent gap",
        },
    ),
    Command(
        "check",
        CheckOptions,
        "check:check_recordings",
        "spec",
        positionals=("audio", "second_audio"),
        examples={
            "One call": "call.wav",
            "A hundred calls of a corpus": "--manifest calls.csv --sample 100",
        },
        common="manifest timing output_dir channels sample max_failed address workers",
    ),
    Command(
        "norms",
        NormsOptions,
        "norms:build_norms",
        "spec",
        examples={
            "From talks between people": "--manifest talks.csv --output-dir norms",
            "From an agent's callers": "--manifest calls.csv --human-channel 0 --output-dir norms",
        },
        common="manifest output_dir human_channel name description sample address workers",
    ),
    Command(
        "duplex-bench",
        DuplexBenchOptions,
        "duplex:score_duplex_bench",
        "spec",
        positionals=("manifest",),
        examples={
            "A folder for each model, laid out as the benchmark does": "outputs/",
            "Two-channel recordings in a manifest": "samples.csv --group-by model",
        },
        common="output_dir group_by pair_by speakers fail_if limit address workers",
    ),
]
