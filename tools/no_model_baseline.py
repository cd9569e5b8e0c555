"""Write the no-model baseline: a timing checkpoint that always predicts the states' frequencies.

python tools/no_model_baseline.py data/switchboard.parquet checkpoints/no-model.safetensors
"""

import sys

import numpy as np
import torch

from turnnat_ray.corpus.manifest import read_recordings
from turnnat_ray.corpus.settings import InputSettings
from turnnat_ray.io import storage
from turnnat_ray.models.timing import STRIDE, TIMING_INFO
from turnnat_ray.timing.labels import N_STATES, NO_LABEL, state_labels
from turnnat_ray.training.timing_task import TimingNetwork
from turnnat_ray.vad.loading import load_speech
from turnnat_ray.vad.settings import VadSettings


def main(manifest, checkpoint):
    model, counts = TimingNetwork(hidden_size=1), np.ones(N_STATES)
    for recording in read_recordings(manifest, InputSettings(partition="train")):
        activity = load_speech(recording, VadSettings(), None).activity
        labels = state_labels(activity, TIMING_INFO.frame_hz, activity.shape[1] // STRIDE)
        counts += np.bincount(labels[labels != NO_LABEL], minlength=N_STATES)
    with torch.no_grad():
        model.head.weight.zero_()
        model.head.bias.copy_(torch.from_numpy(np.log(counts / counts.sum())))
    storage.write_bytes(checkpoint, model.to_safetensors(global_step=0))


if __name__ == "__main__":
    main(*sys.argv[1:])
