"""The interface of an end-of-turn detector; finding, loading and questioning one."""

import inspect
import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from pkgutil import resolve_name
from typing import Any, Protocol

from pydantic import ValidationError

from turnnat_ray import storage
from turnnat_ray.eot.hearing import US_PER_S, Excerpt, Heard
from turnnat_ray.eot.livekit import LiveKitDetector, describe_livekit
from turnnat_ray.eot.settings import DetectorSettings
from turnnat_ray.errors import InputError, RunError
from turnnat_ray.models.info import ModelInfo
from turnnat_ray.models.loading import describe_model
from turnnat_ray.models.settings import ModelSettings
from turnnat_ray.settings import explain
from turnnat_ray.vad.settings import VadSettings

# How much later audio is read, for the check to zero.
FUTURE_S = 0.2
NAMING_A_MODEL = {"score_backend", "checkpoint", "vap_ckpt", "model_id", "experiment"}


class Detector(Protocol):
    """Made once per actor, with no arguments. It must carry no state between requests."""

    context_s: float
    """How much audio it hears before a decision time."""

    def score(self, heard: Heard) -> float:
        """Return the probability that the user's turn has ended."""


@dataclass(frozen=True)
class DetectorSpec:
    """A detector that is not loaded yet."""

    name: str
    about: Mapping[str, Any]
    """All that its scores depend on."""
    load: Callable[[], Detector]
    load_on_gpu: Callable[[], Detector] | None = None


def _load_fvad(info: ModelInfo, vad: VadSettings, device: str) -> Detector:
    from turnnat_ray.eot.fvad import FvadDetector

    return FvadDetector(info, vad, device)


def _fvad_spec(model: ModelSettings, vad: VadSettings) -> DetectorSpec:
    info = describe_model(model)
    about = info.version() | {"vad": vad.model_dump(mode="json")}
    on_cpu, on_gpu = (partial(_load_fvad, info, vad, device) for device in ("cpu", "cuda"))
    # A checkpoint may stand beside the built-in or published model of its kind.
    name = storage.safe_name(storage.stem(model.checkpoint)) if model.checkpoint else info.backend
    return DetectorSpec(name, about, on_cpu, on_gpu if info.sample_rate else None)


def _own_class(name: str, folder: str) -> Any:
    # Unlike `python -m`, an installed command does not look in the working directory.
    if folder not in sys.path:
        sys.path.append(folder)
    return resolve_name(name)


def _load_own(name: str, folder: str) -> Detector:
    detector: Detector = _own_class(name, folder)()
    context_s = getattr(detector, "context_s", None)
    if not isinstance(context_s, int | float) or not context_s > 0:
        raise RunError(f"{name} needs context_s, the seconds of audio that it hears")
    return detector


def _own_spec(name: str) -> DetectorSpec:
    folder = os.getcwd()
    try:
        own = _own_class(name, folder)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"--detector {name} cannot be imported: {error}") from None
    if not inspect.isclass(own) or not hasattr(own, "score"):
        raise InputError(f"--detector {name} must be a class with a method score(heard)")
    about = {
        "source_sha256": storage.sha256(inspect.getfile(own)),
        "version": str(getattr(own, "version", "")),
    }
    return DetectorSpec(name, about, partial(_load_own, name, folder))


def describe_detectors(
    settings: DetectorSettings, model: ModelSettings, vad: VadSettings
) -> list[DetectorSpec]:
    """Return LiveKit, then the FVAD model that `model` names, then those of `--detector`."""
    specs = []
    if settings.livekit:
        specs.append(DetectorSpec("livekit", describe_livekit(), LiveKitDetector))
    if model.model_dump(include=NAMING_A_MODEL, exclude_defaults=True):
        spec = _fvad_spec(model, vad)
        is_taken = model.checkpoint and spec.name in ("livekit", "silence", *settings.detector)
        specs.append(replace(spec, name=f"{spec.name}-checkpoint") if is_taken else spec)
    for name in settings.detector:
        if any(spec.name == name for spec in specs):
            continue
        if ":" in name:
            specs.append(_own_spec(name))
            continue
        try:
            backend = ModelSettings.model_validate(
                model.model_dump(exclude=NAMING_A_MODEL) | {"score_backend": name}
            )
        except ValidationError as error:
            raise InputError(
                f"--detector {name} is neither module:Class nor an FVAD backend ({explain(error)})"
            ) from None
        specs.append(_fvad_spec(backend, vad))
    if not specs:
        raise InputError("with --no-livekit, name another detector with --detector")
    return specs


def ask(
    detector: Detector, excerpt: Excerpt, time_us: int, with_partner: bool, checked: bool
) -> float:
    """Return the score at a time. Any fault of the detector's ends the run.

    If `checked`, a second inference, on audio whose future is zeroed, must give the same score.
    """
    near = excerpt.around(time_us, detector.context_s, FUTURE_S)

    def score_of(audio: Excerpt) -> float:
        try:
            score: object = detector.score(audio.heard_by(time_us, with_partner))
        except RunError:
            raise
        except Exception as error:
            raise RunError(f"{type(error).__name__}: {error}") from error
        if not isinstance(score, Real) or not 0 <= float(score) <= 1:
            raise RunError(f"it gave {score!r}, which is no probability")
        return float(score)

    try:
        score = score_of(near)
        if checked and (second := score_of(near.zeroed_from(time_us))) != score:
            repeats = score_of(near) == score and score_of(near.zeroed_from(time_us)) == second
            cause = "zeroing later audio" if repeats else "repeating the request"
            raise RunError(f"{cause} moved the score from {score} to {second}")
    except RunError as error:
        raise RunError(f"at {time_us / US_PER_S} s, {error}") from error
    return score
