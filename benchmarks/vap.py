"""VAP from a file to frame NLL on one thread, against plain modules and Silero's stock loop."""

import tempfile
import time
from pathlib import Path

import numpy as np
import silero_vad
import soundfile
import torch
from torch.nn import functional

from benchmarks.harness import show, timed, write_corpus
from turnnat_ray.audio.resample import resample
from turnnat_ray.call import load_call
from turnnat_ray.corpus.manifest import read_recordings
from turnnat_ray.corpus.settings import InputSettings
from turnnat_ray.models.audio_info import VAP_INFO
from turnnat_ray.models.vap import CONVOLUTIONS, Vap
from turnnat_ray.scoring.audio_inference import audio_frame_nll
from turnnat_ray.scoring.settings import ScoreSettings
from turnnat_ray.timing.activity import clean, fill
from turnnat_ray.timing.labels import NO_LABEL, state_labels
from turnnat_ray.vad.settings import VadSettings

# As long as the clips of TurnNat's benchmark.
DURATION_S = 25
N_CLIPS = 2


class PlainVap:
    """The architecture as it is usually written, over the same weights."""

    def __init__(self, model):
        self.weights = model.state_dict()
        self.lstm = model.get_submodule("encoder.encoder.gAR.baseNet")

    def pair(self, name):
        return self.weights[f"{name}.weight"], self.weights.get(f"{name}.bias")

    def linear(self, name, x):
        return functional.linear(x, *self.pair(name))

    def norm(self, name, x):
        return functional.layer_norm(x, [256], *self.pair(name))

    def encode(self, channel):
        x, prefix = channel[None, None], "encoder.encoder.gEncoder"
        for number, (_, stride, padding) in enumerate(CONVOLUTIONS):
            x = functional.conv1d(x, *self.pair(f"{prefix}.conv{number}"), stride, padding)
            gain, bias = self.pair(f"{prefix}.batchNorm{number}")
            x = (x - x.mean(1, keepdim=True)) * torch.rsqrt(x.var(1, keepdim=True) + 1e-5)
            x = functional.relu(x * gain + bias)
        x = functional.pad(self.lstm(x.mT)[0].mT, (4, 0))
        x = functional.conv1d(x, *self.pair("encoder.downsample.1"), 2)
        return functional.gelu(self.norm("encoder.downsample.2.ln", x[0].T))

    def attend(self, name, x, source, bias):
        query, key, value = (
            self.linear(f"{name}.{part}", one).view(-1, 4, 64).transpose(0, 1)
            for part, one in (("query", x), ("key", source), ("value", source))
        )
        attended = (query @ key.mT / 16 + bias).softmax(dim=2) @ value
        return self.linear(f"{name}.proj", attended.transpose(0, 1).flatten(1))

    def layer(self, name, x, partner, bias):
        normed = self.norm(f"{name}.ln_self_attn", x)
        x = x + self.attend(f"{name}.mha", normed, normed, bias)
        if partner is not None:
            normed = self.norm(f"{name}.ln_src_attn", x)
            x = x + self.attend(f"{name}.mha_cross", normed, partner, bias)
        hidden = self.linear(f"{name}.ffnetwork.0", self.norm(f"{name}.ln_ffnetwork", x))
        return x + self.linear(f"{name}.ffnetwork.3", functional.gelu(hidden))

    def __call__(self, waveform):
        a, b = map(self.encode, waveform)
        distance = torch.arange(len(a))[:, None] - torch.arange(len(a))
        slopes = self.weights["transformer.ar_channel.layers.0.mha.m"]
        bias = (-slopes[:, None, None] * distance).masked_fill(distance < 0, -torch.inf)
        a, b = (self.layer("transformer.ar_channel.layers.0", x, None, bias) for x in (a, b))
        for name in (f"transformer.ar.layers.{number}" for number in range(3)):
            a, b = self.layer(name, a, b, bias), self.layer(name, b, a, bias)
        name = "transformer.ar.combinator"
        a, b = self.linear(f"{name}.h0_a", a), self.linear(f"{name}.h0_b", b)
        return self.linear(
            "vap_head", sum(functional.gelu(self.norm(f"{name}.ln", x)) for x in (a, b))
        )


@torch.inference_mode()
def plain_nll(vap, silero, path):
    samples, rate = soundfile.read(path, dtype="float32")
    waveform = torch.from_numpy(resample(samples.T, rate, 16_000))
    activity = []
    for channel in waveform:
        found = silero_vad.get_speech_timestamps(
            channel, silero, min_speech_duration_ms=100, min_silence_duration_ms=50
        )
        spans = np.array([[span["start"], span["end"]] for span in found], int).reshape(-1, 2)
        activity.append(fill(spans // 320, len(channel) // 320))
    logits = vap(waveform)
    labels = state_labels(clean(np.stack(activity)), 50, len(logits))
    nll = functional.cross_entropy(logits, torch.from_numpy(labels), reduction="none")
    return nll.numpy()[labels != NO_LABEL]


def tuned_nll(model, recordings):
    heard = audio_frame_nll(
        model, recordings, lambda one: load_call(one, VadSettings(), None), ScoreSettings()
    )
    return [nll.joint[~np.isnan(nll.joint)] for _, nll in heard]


def compare(folder):
    torch.manual_seed(0)
    model, silero = Vap(VAP_INFO).eval(), silero_vad.load_silero_vad()
    recordings = read_recordings(str(write_corpus(folder, N_CLIPS, DURATION_S)), InputSettings())
    plain, clock = PlainVap(model), time.process_time
    plain_s, expected = timed(
        lambda: [plain_nll(plain, silero, one.paths[0]) for one in recordings], 3, clock
    )
    tuned_s, found = timed(lambda: tuned_nll(model, recordings), 4, clock)
    error = np.abs(np.concatenate(found) - np.concatenate(expected)).max()
    assert error < 1e-4
    detail = (
        f"{tuned_s:.2f} s against {plain_s:.2f} s of CPU time, "
        f"{N_CLIPS * DURATION_S / tuned_s:.0f}× real time, NLL within {error:.0e}"
    )
    show("VAP's speed over a plain version", plain_s / tuned_s, at_least=3, detail=detail)


if __name__ == "__main__":
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        compare(Path(scratch))
