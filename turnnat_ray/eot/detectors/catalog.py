"""The detectors that `--detector` takes. To add one, list its `DetectorSpec` here."""

import inspect
import os
import sys
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any

from turnnat_ray.eot.detectors.base import Detector, DetectorSpec
from turnnat_ray.eot.detectors.fvad import named_model_spec
from turnnat_ray.eot.policies import BASELINE
from turnnat_ray.eot.settings import DetectorSettings
from turnnat_ray.errors import InputError, RunError
from turnnat_ray.io import storage
from turnnat_ray.models.settings import ModelSettings
from turnnat_ray.vad.settings import VadSettings

DETECTORS = {
    "livekit": "turnnat_ray.eot.detectors.livekit:LiveKitSpec",
    "smart-turn": "turnnat_ray.eot.detectors.smart_turn:SmartTurnSpec",
    "words": "turnnat_ray.eot.detectors.words:WordsSpec",
    "timing": "turnnat_ray.eot.detectors.fvad:backend_spec",
    "official-vap": "turnnat_ray.eot.detectors.fvad:backend_spec",
    "official-dualturn": "turnnat_ray.eot.detectors.fvad:backend_spec",
    "fvad-checkpoint": "turnnat_ray.eot.detectors.fvad:backend_spec",
}
"""Each detector is imported only when asked for, and is called with a spec's four fields."""
DEFAULT = "livekit"


@dataclass
class CustomSpec(DetectorSpec):
    """A user's own detector, whose name is `module:Class`."""

    folder: str = field(default_factory=os.getcwd)
    """The driver's working directory, in which the module is looked for too."""

    reads_words = True

    def _class(self) -> Any:
        # Unlike `python -m`, an installed command does not look in the working directory.
        if self.folder not in sys.path:
            sys.path.append(self.folder)
        return resolve_name(self.name)

    def load(self, device: str) -> Detector:
        detector: Detector = self._class()()
        context_s = getattr(detector, "context_s", None)
        if not isinstance(context_s, int | float) or not context_s > 0:
            raise RunError(f"{self.name} needs context_s, the seconds of audio that it hears")
        return detector

    def about(self) -> dict[str, Any]:
        try:
            own = self._class()
        except (ImportError, AttributeError, ValueError) as error:
            raise InputError(f"--detector {self.name} cannot be imported: {error}") from None
        if not inspect.isclass(own) or not hasattr(own, "score"):
            raise InputError(f"--detector {self.name} must be a class with a method score(heard)")
        return {
            "source_sha256": storage.sha256(inspect.getfile(own)),
            "version": str(getattr(own, "version", "")),
        }


def _spec(
    name: str, model: ModelSettings, vad: VadSettings, settings: DetectorSettings
) -> DetectorSpec:
    if ":" in name:
        return CustomSpec(name, model, vad, settings)
    if name not in DETECTORS:
        raise InputError(
            f"--detector {name} is neither module:Class nor one of {', '.join(DETECTORS)}"
        )
    spec: DetectorSpec = resolve_name(DETECTORS[name])(name, model, vad, settings)
    return spec


def chosen_detectors(
    settings: DetectorSettings, model: ModelSettings, vad: VadSettings
) -> list[DetectorSpec]:
    """Return the default, then the FVAD model that `model` names, then those of `--detector`."""
    specs = {DEFAULT: _spec(DEFAULT, model, vad, settings)} if settings.livekit else {}
    if named := named_model_spec(model, vad, taken=(DEFAULT, BASELINE, *settings.detector)):
        specs[named.name] = named
    for name in settings.detector:
        if name not in specs:
            specs[name] = _spec(name, model, vad, settings)
    if not specs and not settings.scores:
        raise InputError("with --no-livekit, name another detector with --detector or --scores")
    return list(specs.values())
