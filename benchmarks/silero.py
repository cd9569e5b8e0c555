"""Silero on one thread: against its own two paths, and the cache against decoding alone."""

import tempfile
from itertools import count

import numpy as np
import silero_vad
import soundfile
import torch

from benchmarks.harness import conversation, show, timed, write_corpus
from turnnat_ray.audio.source import AudioSource
from turnnat_ray.vad.cache import cached_profile
from turnnat_ray.vad.profile import BLOCK_SAMPLES
from turnnat_ray.vad.silero import SileroStream

DURATION_S = 240


def stock_loop(model, samples):
    """One call per 32 ms window and channel, as `get_speech_timestamps` makes them."""
    probabilities = []
    with torch.no_grad():
        for channel in torch.from_numpy(samples):
            model.reset_states()
            probabilities.append([model(window, 16_000).item() for window in channel.split(512)])
    return np.array(probabilities)


def in_blocks(samples):
    stream, starts = SileroStream(), range(0, samples.shape[1], BLOCK_SAMPLES)
    return np.hstack([stream.push(samples[:, start : start + BLOCK_SAMPLES]) for start in starts])


def against_silero():
    samples = conversation(DURATION_S, 16_000)
    stock, sequence = silero_vad.load_silero_vad(), silero_vad.load_silero_vad(sequence=True)
    ours_s, ours = timed(lambda: in_blocks(samples), 5)
    for name, baseline, repeats, target in (
        ("the stock loop", lambda: stock_loop(stock, samples), 2, 20),
        ("sequence=True", lambda: [sequence.audio_forward(one) for one in samples], 3, 2.5),
    ):
        baseline_s, expected = timed(baseline, repeats)
        error = np.abs(ours - np.reshape(expected, ours.shape)).max()
        assert error < 1e-4
        detail = f"{ours_s:.3f} s against {baseline_s:.2f} s, within {error:.0e}"
        show(f"Silero's speed over {name}", baseline_s / ours_s, at_least=target, detail=detail)


def against_decoding(folder):
    path, numbers = write_corpus(folder, 1, DURATION_S).with_name("call0.flac"), count()

    def decode():
        with soundfile.SoundFile(path) as file:
            return sum(map(len, file.blocks(16 * file.samplerate, dtype="float32")))

    decode_s, n_samples = timed(decode, 4)
    cache_s, profile = timed(
        lambda: cached_profile(AudioSource((str(path),)), f"{folder}/{next(numbers)}"), 4
    )
    assert profile.n_samples == n_samples
    detail = f"{cache_s:.2f} s against {decode_s:.2f} s, {DURATION_S / cache_s:.0f}× real time"
    show("VAD cache's time over decoding", cache_s / decode_s, at_most=3.5, detail=detail)


if __name__ == "__main__":
    against_silero()
    with tempfile.TemporaryDirectory() as scratch:
        against_decoding(scratch)
