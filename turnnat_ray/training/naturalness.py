"""Scoring pairs with the model as it stands, during training."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import torch

from turnnat_ray.corpus.recording import Pair, clips_of
from turnnat_ray.errors import InputError
from turnnat_ray.models.base import FvadModel
from turnnat_ray.scoring.analysis import Rules
from turnnat_ray.scoring.audio_inference import audio_frame_nll
from turnnat_ray.scoring.conversation import conversation_of
from turnnat_ray.scoring.judge import judge
from turnnat_ray.scoring.measures.dialog_nll import DIALOG_NLL
from turnnat_ray.scoring.pair_metrics import discrimination
from turnnat_ray.scoring.settings import ScoreSettings, TimingSettings
from turnnat_ray.training.audio_recipe import AudioRecipe
from turnnat_ray.training.distributed import DistributedContext
from turnnat_ray.vad.loading import load_speech
from turnnat_ray.vad.settings import VadSettings


def judge_pairs(
    model: FvadModel,
    pairs: Sequence[Pair],
    recipe: AudioRecipe,
    cache_dir: str,
    context: DistributedContext,
) -> dict[str, Any]:
    """Return DialogNLL's pair metrics, as `evaluate` would. Each worker scores a share."""
    reduction = recipe.naturalness_bernoulli_reduction
    rules = Rules(
        recipe.settings_with_prefix("naturalness_", ScoreSettings, head_reduction=reduction)
    )
    vad = recipe.settings_with_prefix("naturalness_", VadSettings)
    clips = [clip for pair in pairs for clip in clips_of(pair)]
    own = range(context.rank, len(clips), context.world_size)
    find_speech = partial(load_speech, settings=vad, cache_dir=cache_dir)
    scored = audio_frame_nll(
        model, [clips[i] for i in own], find_speech, rules.settings, recipe.naturalness_batch_size
    )
    scores = torch.zeros(len(clips), dtype=torch.float64)
    for index, one in zip(own, scored, strict=True):
        score = None
        if not isinstance(one, Exception):
            with suppress(InputError):  # A bad cell costs its pair, as a bad file does.
                conversation = conversation_of(clips[index], one.speech, TimingSettings())
                score = judge(conversation, rules, one.nll).scores[DIALOG_NLL.name]
        scores[index] = torch.nan if score is None else score
    natural, edited = context.total(scores).view(-1, 2).T.numpy()
    sources = np.unique([pair.source_id for pair in pairs], return_inverse=True)[1]
    found = discrimination(natural, edited, sources)
    return found.to_json() | {"n_unscored": len(pairs) - found.n}
