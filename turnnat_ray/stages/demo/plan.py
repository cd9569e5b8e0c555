"""The demo's stages, and the one screen that sums them up."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from turnnat_ray.corpus.manifest import read_recordings
from turnnat_ray.corpus.settings import InputSettings
from turnnat_ray.engine.settings import RunSettings
from turnnat_ray.eot.detectors import livekit
from turnnat_ray.io import storage
from turnnat_ray.perturb.splicing.voices import voices_of
from turnnat_ray.report.highlights import HIGHLIGHTS_FILE, Highlights
from turnnat_ray.report.terminal.comparison import verdict_lines
from turnnat_ray.report.terminal.scores import worst_faults
from turnnat_ray.report.views import Printed
from turnnat_ray.scoring.gate import Gate
from turnnat_ray.stages.catalog import COMMANDS
from turnnat_ray.stages.demo.agents import N_CALLS, write_calls
from turnnat_ray.stages.demo.options import DemoOptions
from turnnat_ray.stages.jobs.job_file import Stage
from turnnat_ray.stages.jobs.plan import run_stages
from turnnat_ray.stages.outcome import Outcome, chain

DEMO_MANIFEST = str(storage.ASSETS / "demo" / "synthetic.csv")
PAIRS_PER_TYPE = 6
OPENING = f"Two versions of a synthetic agent took {N_CALLS} calls each; the second has faults."
NOTICE = "The demo's conversations are synthetic (voiced by Piper), so its figures only illustrate."
NO_LIVEKIT = "The end-of-turn stage was skipped. It needs: pip install 'turnnat-ray[eot]'"

Step = tuple[str, str, dict[str, Any]]
"""The folder that it fills, the command, and its other options."""


def _steps(top: str, cache_dir: str) -> Iterator[Step]:
    """Yield each step once those before it have run."""
    yield "vad", "cache vad", {"manifest": DEMO_MANIFEST}
    recordings = read_recordings(DEMO_MANIFEST, InputSettings())
    voices = [voice for recording in recordings for voice in voices_of(recording, cache_dir)]
    for version in ("v1", "v2"):
        manifest = write_calls(storage.join(top, "audio", version), voices, version == "v2")
        yield version, "score", {"manifest": manifest}
    runs = {"old": storage.join(top, "v1"), "new": storage.join(top, "v2")}
    yield "comparison", "compare", runs | {"pair_by": "id"}
    yield "calls", "score", {"manifest": DEMO_MANIFEST}
    pairs = {"natural_csv": DEMO_MANIFEST, "split": "synthetic", "per_type": PAIRS_PER_TYPE}
    yield "pairs", "perturb", pairs
    manifest = storage.join(top, "pairs", "manifests", "synthetic.csv")
    yield "scores", "evaluate", {"manifest": manifest}
    if livekit.is_installed():
        points = {"manifest": DEMO_MANIFEST, "limit": 1, "language": "en", "checks": "sample"}
        # Its page would blame the detector for what only synthetic voices do to it.
        yield "eot", "eot evaluate", points | {"report": False}


def _agents(done: dict[str, Outcome]) -> Iterator[Printed]:
    highlights = Highlights.read(storage.join(done["v2"].output_dir, HIGHLIGHTS_FILE))
    yield from (OPENING, "", "The second version (turnnat score):")
    yield from (f"  {sentence}" for sentence in done["v2"].display[:2])
    yield from worst_faults(highlights, is_alone=False)
    gate = Gate.model_validate(done["comparison"].summary["gate"])
    yield from ("", "Against the first version (turnnat compare):")
    yield from (f"  {line}" for line in verdict_lines(gate))


def _end_of_turn(outcome: Outcome) -> str:
    return (
        f"  LiveKit's detector ran, and scored {outcome.summary['n_points']} silences. Its error "
        "rates are not shown, as it cannot tell pauses from ends in these synthetic voices; "
        "judge it on calls with people."
    )


def _story(done: dict[str, Outcome]) -> Iterator[Printed]:
    yield from _agents(done)
    yield from ("", "Perturbed conversations (turnnat perturb, evaluate):")
    yield f"  {done['scores'].display[0]}"
    yield from ("", "End of turn (turnnat eot evaluate):")
    yield _end_of_turn(done["eot"]) if "eot" in done else f"  {NO_LIVEKIT}"
    yield from ("", NOTICE)


def run_demo(options: DemoOptions) -> Outcome:
    """Compare two versions of a synthetic agent, then perturb, evaluate and find turn ends."""
    cache_dir = storage.absolute(options.cache_dir or storage.join(options.output_dir, "vad"))
    shared = RunSettings.part_of(options).model_dump() | {"cache_dir": cache_dir}

    def stage(name: str, command: str, values: dict[str, Any]) -> Stage:
        kind, folder = COMMANDS[command].options, storage.join(options.output_dir, name)
        common = shared | {"output_dir": folder, "out_root": folder}
        taken = {key: value for key, value in common.items() if key in kind.model_fields}
        return Stage(COMMANDS[command], kind.model_validate(values | taken))

    outcomes = run_stages(stage(*step) for step in _steps(options.output_dir, cache_dir))
    outcome, done = chain(outcomes), {storage.stem(one.output_dir): one for one in outcomes}
    return outcome if outcome.exit_code else replace(outcome, display=list(_story(done)))
