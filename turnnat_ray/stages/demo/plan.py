"""The demo's stages."""

from dataclasses import replace
from typing import Any

from turnnat_ray.engine.settings import RunSettings
from turnnat_ray.eot.detectors import livekit
from turnnat_ray.io import storage
from turnnat_ray.stages.catalog import COMMANDS
from turnnat_ray.stages.demo.options import DemoOptions
from turnnat_ray.stages.jobs.job_file import Stage
from turnnat_ray.stages.jobs.plan import run_stages
from turnnat_ray.stages.outcome import Outcome

DEMO_MANIFEST = str(storage.ASSETS / "demo" / "synthetic.csv")
PAIRS_PER_TYPE = 6
NOTICE = "The demo's conversations are synthetic (voiced by Piper), so its figures only illustrate."
NO_LIVEKIT = "The end-of-turn stage was skipped. It needs: pip install 'turnnat-ray[eot]'"


def run_demo(options: DemoOptions) -> Outcome:
    """Cache, score, perturb and evaluate the synthetic conversations, and find turn ends in one."""

    def folder(*names: str) -> str:
        return storage.join(options.output_dir, *names)

    shared = RunSettings.part_of(options).model_dump() | {
        "cache_dir": options.cache_dir or folder("vad")
    }
    steps: dict[str, dict[str, Any]] = {
        "cache vad": {"manifest": DEMO_MANIFEST, "output_dir": folder("vad")},
        "score": {"manifest": DEMO_MANIFEST, "output_dir": folder("calls")},
        "perturb": {
            "natural_csv": DEMO_MANIFEST,
            "out_root": folder("pairs"),
            "split": "synthetic",
            "per_type": PAIRS_PER_TYPE,
        },
        "evaluate": {
            "manifest": folder("pairs", "manifests", "synthetic.csv"),
            "output_dir": folder("scores"),
        },
    }
    notes = [NOTICE]
    if livekit.is_installed():
        steps["eot all"] = {
            "manifest": DEMO_MANIFEST,
            "output_dir": folder("eot"),
            "limit": 1,
            "language": "en",
        }
    else:
        notes.append(NO_LIVEKIT)
    outcome = run_stages(
        Stage(COMMANDS[name], COMMANDS[name].options.model_validate(shared | values))
        for name, values in steps.items()
    )
    return replace(outcome, display=[*outcome.display, *notes])
