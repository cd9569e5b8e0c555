"""Options of the end-of-turn commands."""

from turnnat_ray.commands.command import Command
from turnnat_ray.commands.options.judging import ReportSettings, WindowedInput
from turnnat_ray.corpus.settings import Manifest
from turnnat_ray.engine.settings import RunSettings
from turnnat_ray.eot.settings import AdviceSettings, DetectorSettings
from turnnat_ray.figures import LimitSettings
from turnnat_ray.models.settings import ModelSettings
from turnnat_ray.settings import Location, Settings
from turnnat_ray.vad.settings import VadSettings


class EotSmokeOptions(Settings):
    """Score a fixed input twice with LiveKit's model, and print WITNESS if the scores are equal."""

    output_dir: Location | None = None
    """Gets smoke.json, with the score and the model's hashes."""


class EotOptions(
    DetectorSettings,
    AdviceSettings,
    ModelSettings,
    LimitSettings,
    ReportSettings,
    VadSettings,
    WindowedInput,
    RunSettings,
    # A mono file is always taken, and a detector hears one window.
    without=("allow_mono", "chunk_overlap_s", "batch_size"),
):
    """Evaluation"""

    manifest: Manifest
    """The recordings."""
    output_dir: Location
    """The folder for results."""
    points: Location | None = None
    """A table of id, time_s and label (eot or hold); by default points are derived by rule."""


class EotEvaluateOptions(EotOptions):
    """Judge end-of-turn detectors at decision points."""


class EotAllOptions(EotOptions):
    """Judge end-of-turn detectors, and also score every 200 ms of each recording."""


_CALLS = "--manifest calls.csv --language en --output-dir results/eot"
_COMMON = (
    "manifest output_dir language user_channel detector livekit scores points max_cutoffs "
    "max_wait_ms group_by fail_if sample"
)
COMMANDS = [
    Command(
        "eot evaluate",
        EotEvaluateOptions,
        "eot:evaluate_points",
        "evaluate_spec",
        examples={
            "Which of three detectors to use": f"{_CALLS} --detector smart-turn,timing",
            "The quickest settings with at most 5% cut-offs": f"{_CALLS} --max-cutoffs 5%",
        },
        common=_COMMON,
    ),
    Command(
        "eot all",
        EotAllOptions,
        "eot:score_timelines",
        "timelines_spec",
        examples={"Timelines of three calls": f"{_CALLS} --sample 3"},
        common=_COMMON,
    ),
    Command(
        "eot smoke",
        EotSmokeOptions,
        "eot:smoke_test",
        "smoke_spec",
        examples={"See whether LiveKit's model runs here": ""},
    ),
]
