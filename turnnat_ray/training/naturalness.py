"""Scoring pairs with the model as it stands, during training."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from turnnat_ray.corpus.recording import Pair
from turnnat_ray.models.base import FvadModel
from turnnat_ray.scoring.dialog import score_dialog
from turnnat_ray.scoring.listening import listen
from turnnat_ray.scoring.metrics import discrimination
from turnnat_ray.scoring.settings import ScoreSettings
from turnnat_ray.training.audio_recipe import AudioRecipe
from turnnat_ray.training.harness import Harness
from turnnat_ray.vad.settings import VadSettings
from turnnat_ray.vad.speech import load_speech


def judge_pairs(
    model: FvadModel, pairs: Sequence[Pair], recipe: AudioRecipe, cache_dir: str, harness: Harness
) -> dict[str, Any]:
    """Return pairwise accuracy and the C-index. Each worker scores its share of the clips."""
    reduction = recipe.naturalness_bernoulli_reduction
    settings = recipe.under("naturalness_", ScoreSettings, head_reduction=reduction)
    vad = recipe.under("naturalness_", VadSettings)
    clips = [clip for pair in pairs for clip in (pair.natural, pair.edited)]
    own = range(harness.rank, len(clips), harness.world_size)
    find_speech = partial(load_speech, settings=vad, cache_dir=cache_dir)
    heard = listen(
        model, [clips[i] for i in own], find_speech, settings, recipe.naturalness_batch_size
    )
    scores = torch.zeros(len(clips), dtype=torch.float64)
    for index, one in zip(own, heard, strict=True):
        score = None
        if not isinstance(one, Exception) and (activity := one.speech.activity).any():
            duration_s, frame_hz = one.speech.duration_s, model.info.frame_hz
            score = score_dialog(one.nll.joint, frame_hz, activity, duration_s, settings)
        scores[index] = score.dialog_nll if score else torch.nan
    natural, edited = harness.total(scores).view(-1, 2).T.numpy()
    scored = ~np.isnan(edited - natural)
    sources = np.unique([pair.source_id for pair in pairs], return_inverse=True)[1]
    counts = {"n": int(scored.sum()), "n_unscored": int((~scored).sum())}
    return counts | discrimination(natural[scored], edited[scored], sources[scored])
