"""An FVAD model as an end-of-turn detector: the partner's share of the next 0.6 s of speech."""

import math

import numpy as np
import torch

from turnnat_ray.arrays import Floats
from turnnat_ray.audio.resample import resample
from turnnat_ray.eot.activity import excerpt_activity
from turnnat_ray.eot.context import Heard
from turnnat_ray.models.base import Batch
from turnnat_ray.models.info import ModelInfo
from turnnat_ray.models.loading import load_model
from turnnat_ray.timing.labels import bits_of_every_state
from turnnat_ray.vad.settings import VadSettings
from turnnat_ray.vad.weights import SAMPLE_RATE

# Whole Silero windows and model frames, so that the last of each ends at the decision time.
STEP_MS = 160
NEAR_BINS = 2
_STATE_BITS = torch.from_numpy(bits_of_every_state())


class FvadDetector:
    """Finds the speech in what it hears, and asks the model who will speak next."""

    def __init__(self, info: ModelInfo, vad: VadSettings, context_s: float, device: str) -> None:
        self._model = load_model(info, device)
        self._info = info
        self._vad = vad
        self.context_s = min(context_s, info.window_s)

    def _ending_now(self, heard: Heard, sample_rate: int) -> Floats:
        """Return both channels at `sample_rate`, padded at the front to whole steps."""
        n_steps = math.ceil(len(heard.user) * 1000 / (heard.sample_rate * STEP_MS))
        n_samples = n_steps * STEP_MS * sample_rate // 1000
        samples = resample(np.stack([heard.user, heard.partner]), heard.sample_rate, sample_rate)
        return np.pad(samples, ((0, 0), (n_samples - samples.shape[1], 0)))

    def score(self, heard: Heard) -> float:
        activity = excerpt_activity(self._ending_now(heard, SAMPLE_RATE), self._vad)
        rate = self._info.sample_rate
        waveform = torch.from_numpy(self._ending_now(heard, rate))[None] if rate else None
        logits = self._model.predict(Batch(torch.from_numpy(activity)[None], waveform))[0, -1]
        if self._info.scheme == "shared-binary":
            bins = logits.softmax(0) @ _STATE_BITS
        else:
            bins = logits.sigmoid()
        user, partner = bins.reshape(2, -1)[:, :NEAR_BINS].sum(1).tolist()
        return partner / (user + partner)
