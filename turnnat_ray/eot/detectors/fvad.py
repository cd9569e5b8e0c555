"""An FVAD model as an end-of-turn detector: the partner's share of the next 0.6 s of speech."""

import math
import os
from collections.abc import Collection
from functools import cached_property
from typing import Any

import numpy as np

from turnnat_ray.arrays import Floats
from turnnat_ray.audio.resample import resample
from turnnat_ray.eot.context import Heard, excerpt_activity
from turnnat_ray.eot.detectors.base import Detector, DetectorSpec
from turnnat_ray.eot.settings import DetectorSettings
from turnnat_ray.io import storage
from turnnat_ray.models.info import CPU_COSTS, ModelInfo
from turnnat_ray.models.loading import backend_named, describe_model, expected_backbone, load_model
from turnnat_ray.models.settings import ModelSettings
from turnnat_ray.models.timing import TimingModel, load_timing_model
from turnnat_ray.timing.labels import bits_of_every_state
from turnnat_ray.vad.settings import VadSettings
from turnnat_ray.vad.silero import SAMPLE_RATE

# Whole Silero windows and model frames, so that the last of each ends at the decision time.
STEP_MS = 160
NEAR_BINS = 2
_STATE_BITS = bits_of_every_state()


class FvadDetector:
    """Finds the speech in what it hears, and asks the model who will speak next."""

    def __init__(self, info: ModelInfo, vad: VadSettings, context_s: float, device: str) -> None:
        self._model = load_model(info, device) if info.sample_rate else load_timing_model(info)
        self._info = info
        self._vad = vad
        self.context_s = min(context_s, info.window_s)

    def _ending_now(self, heard: Heard, sample_rate: int) -> Floats:
        """Return both channels at `sample_rate`, padded at the front to whole steps."""
        n_steps = math.ceil(len(heard.user) * 1000 / (heard.sample_rate * STEP_MS))
        n_samples = n_steps * STEP_MS * sample_rate // 1000
        samples = resample(np.stack([heard.user, heard.partner]), heard.sample_rate, sample_rate)
        return np.pad(samples, ((0, 0), (n_samples - samples.shape[1], 0)))

    def _last_logits(self, heard: Heard) -> Floats:
        activity = excerpt_activity(self._ending_now(heard, SAMPLE_RATE), self._vad)
        if isinstance(self._model, TimingModel):
            return next(self._model.logits([activity]))[-1]
        import torch

        from turnnat_ray.models.base import Batch

        waveform = self._ending_now(heard, self._info.sample_rate or 0)
        batch = Batch(torch.from_numpy(activity)[None], torch.from_numpy(waveform)[None])
        return self._model.predict(batch)[0, -1].numpy()

    def score(self, heard: Heard) -> float:
        logits = self._last_logits(heard).astype(np.float64)
        if self._info.scheme == "shared-binary":
            bins = np.exp(logits - logits.max()) @ _STATE_BITS  # A share needs no normalising.
        else:
            bins = np.exp(-np.logaddexp(0, -logits))
        user, partner = bins.reshape(2, -1)[:, :NEAR_BINS].sum(axis=1).tolist()
        return partner / (user + partner)


CONTEXT_S = 20
# Finding the speech in that much audio, for each request anew.
ACTIVITY_COST_S = 0.008
NAMING_A_MODEL = {"score_backend", "checkpoint", "vap_ckpt", "model_id", "experiment"}


class FvadSpec(DetectorSpec):
    """The model that the run's model options name."""

    @cached_property
    def info(self) -> ModelInfo:
        """The model's description, which travels to the actors once the driver has it."""
        return describe_model(self.model)

    def load(self, device: str) -> Detector:
        return FvadDetector(self.info, self.vad, CONTEXT_S, device)

    def about(self) -> dict[str, Any]:
        return self.info.version() | {"vad": self.vad.model_dump(mode="json")}

    def request_cost_s(self) -> float | None:
        backbone = expected_backbone(self.model)
        return ACTIVITY_COST_S + CONTEXT_S * CPU_COSTS[backbone] if backbone else None

    def models(self) -> list[ModelSettings]:
        return [self.model]

    def can_use_gpu(self) -> bool:
        return self.info.sample_rate is not None


def backend_spec(
    name: str, model: ModelSettings, vad: VadSettings, settings: DetectorSettings
) -> FvadSpec:
    """Return a backend's built-in or published model, whichever other one the options name."""
    values = model.model_dump(exclude=NAMING_A_MODEL) | {"score_backend": name}
    return FvadSpec(name, ModelSettings.model_validate(values), vad, settings)


def named_model_spec(
    model: ModelSettings, vad: VadSettings, taken: Collection[str]
) -> FvadSpec | None:
    """Return the model that the options name, if any. A checkpoint avoids the names `taken`."""
    if not model.model_dump(include=NAMING_A_MODEL, exclude_defaults=True):
        return None
    spec = FvadSpec(backend_named(model), model, vad)
    if model.checkpoint:
        # It may stand beside the built-in or published model of its kind.
        name = storage.safe_name(storage.stem(model.checkpoint))
        spec.name = f"{name}-checkpoint" if name in taken else name
    elif model.vap_ckpt and os.path.isfile(model.vap_ckpt):
        spec.name = spec.info.backend  # The file may hold a trained model.
    return spec
