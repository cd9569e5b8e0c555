"""Seeded stand-ins for what a line carries beside its speaker: music, an office, talk and echo."""

import numpy as np
from scipy.signal import fftconvolve

from turnnat_ray.timing.activity import FRAME_HZ


def sounding_rms(samples, rate):
    """Return the RMS of the frames within 30 dB of the loud ones, so that pauses do not count."""
    n_frame = rate // FRAME_HZ
    power = np.square(samples[: len(samples) // n_frame * n_frame]).reshape(-1, n_frame).mean(1)
    return np.sqrt(power[power >= np.quantile(power, 0.99) / 1000].mean()) or 1.0


def in_room(samples, rate, rng):
    """Add a reverberation of 0.2 to 0.6 s, within 3 dB of the direct sound's energy."""
    time_s = np.arange(int((decay_s := rng.uniform(0.2, 0.6)) * rate)) / rate
    tail = rng.normal(size=len(time_s)) * 10 ** (-3 * time_s / decay_s)
    response = np.r_[1, tail / np.linalg.norm(tail) * 10 ** (rng.uniform(-3, 3) / 20)]
    return fftconvolve(samples, response / np.linalg.norm(response))[: len(samples)]


def music(n_samples, rate, rng):
    """Return a tune over a bass, plucked or held, with a vibrato."""
    beat_s, decay_hz, parts = rng.uniform(0.25, 0.6), rng.uniform(0.5, 6), []
    for beats, root_hz in ((1, 262), (4, 131)):
        time_s = np.arange(int(beats * beat_s * rate)) / rate
        shape = np.minimum(1, time_s / 0.01) * np.exp(-decay_hz * time_s / beats)
        phase = 2 * np.pi * root_hz * (time_s + 0.0003 * np.sin(2 * np.pi * 5.5 * time_s))
        notes = [
            shape * sum(np.sin(k * 2 ** (step / 12) * phase) / k for k in range(1, 7))
            for step in (0, 2, 4, 7, 9, 12)
        ]
        parts.append(rng.choice(notes, n_samples // len(time_s) + 1).ravel()[:n_samples])
    return parts[0] + parts[1] / 2


def office(n_samples, rate, rng):
    """Return bursts of typing and a telephone, over a fan."""
    time_s, keys = np.arange(n_samples) / rate, np.zeros(n_samples)
    pauses_s = rng.uniform(0.07, 0.25, 10 * n_samples // rate + 1)
    pauses_s += rng.uniform(0.3, 2, len(pauses_s)) * (rng.random(len(pauses_s)) < 0.08)
    struck = (np.cumsum(pauses_s) * rate).astype(int)
    keys[struck[struck < n_samples]] = rng.uniform(0.3, 1, np.sum(struck < n_samples))
    click = rng.normal(size=rate // 25) * np.exp(-np.arange(rate // 25) / (0.006 * rate))
    rings = (time_s + rng.uniform(0, 15)) % 15 < 1.5
    bell = np.sin(2 * np.pi * np.where(time_s % 0.1 < 0.05, 1000, 1300) * time_s) * rings
    sound = fftconvolve(keys, click)[:n_samples] + 0.15 * bell
    return in_room(sound, rate, rng) + rng.normal(0, 0.01, n_samples)


def talk(n_samples, rate, rng, others, n_talks=1):
    """Return some of the one-channel recordings `others`, heard across a room."""
    chosen = (others[n] for n in rng.choice(len(others), n_talks))
    turned = (np.roll(one, rng.integers(len(one))) / sounding_rms(one, rate) for one in chosen)
    return in_room(sum(np.resize(one, n_samples) for one in turned), rate, rng)


def late(samples, rate, delays_s):
    """Delay each of as many equal parts as there are delays."""
    parts = np.array_split(np.arange(len(samples)), len(delays_s))
    at = np.concatenate([part - round(s * rate) for part, s in zip(parts, delays_s, strict=True)])
    return samples[np.maximum(at, 0)] * (at >= 0)
