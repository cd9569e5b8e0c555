"""Train the network behind voice prints, on synthetic voices alone.

    pip install piper-tts
    apt-get install flite festival festvox-{italp16k,itapc16k,kdlpc16k,ca-ona-hts} \\
        festvox-czech-{dita,krb,machac,ph} festvox-suopuhe-{lj,mv}
    python -m tools.train_voices SPEECH_FOLDER

Seventeen voices read the demo's scripts, which are kept in SPEECH_FOLDER for the next run. Each
step makes new speakers of them: another pitch, another length of vocal tract, another line, and
sometimes a room. The network learns to match two stretches of each speaker's speech.
"""

import argparse
import re
import subprocess
from pathlib import Path

import numpy as np
import safetensors.numpy
import soundfile
import torch
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import resample_poly

from tools.line_sounds import in_room
from turnnat_ray.voices import encoder

RATE = 16_000
SCRIPTS = Path(__file__).parent / "demo_scripts"
PIPER = "en_US-ljspeech-medium", "en_US-john-medium", "en_GB-cori-high"
FLITE = "awb", "rms", "slt", "kal16"
FESTIVAL = (
    "suo_fi_lj_diphone", "hy_fi_mv_diphone", "pc_diphone", "lp_diphone", "ked_diphone",
    "upc_ca_ona_hts", "czech_dita", "czech_krb", "czech_machac", "czech_ph",
)  # fmt: skip
SPEEDS = 1.05 ** np.arange(-6, 7)
"""Resampling moves the pitch. The formants are then moved on their own."""
HOP_SAMPLES, FRAMES_PER_TAKE, N_BINS = 512, 5000, 256
N_ENVELOPE_TERMS = 20
HIDDEN_UNITS = 160, 128
N_SPEAKERS, SPEAKERS_PER_LINE, ROOM_SHARE = 192, 6, 0.15
STRETCH_FRAMES = 8, 16, 24, 40


def spoken(name, folder):
    """Return the scripts in one voice."""
    if not (path := folder / f"{name}.wav").exists():
        scripts = "\n".join(one.read_text() for one in sorted(SCRIPTS.iterdir()))
        text = re.sub(r"^[AB]:|[\[\]|']", "", scripts, flags=re.MULTILINE)
        if name in PIPER:
            from tools.make_demo_corpus import load_voice, speak

            voice, lines = load_voice(name), filter(str.strip, text.splitlines())
            soundfile.write(path, np.concatenate([speak(voice, one) for one in lines]), RATE)
        elif name in FLITE:
            subprocess.run(["flite", "-voice", name, "-t", text, "-o", path], check=True)
        else:
            command = ["text2wave", "-eval", f"(voice_{name})", "-o", path]
            subprocess.run(command, input=text, text=True, check=True)
    samples, rate = soundfile.read(path, dtype="float32")
    return resample_poly(samples, RATE, rate)


def take(samples, speed):
    """Return the log power spectra of a voice's audible frames, at one speed."""
    resampled = resample_poly(samples, 100, round(100 * speed)).astype(np.float32)
    frames = sliding_window_view(resampled, encoder.HEARD_SAMPLES)[::HOP_SAMPLES]
    power = np.square(encoder.magnitudes(frames)[:, :N_BINS])
    loudness = power.mean(axis=1)
    usual = np.quantile(loudness, 0.8)
    audible = np.log(power[loudness > usual / 3000] / usual + 1e-9)
    return np.resize(audible, (FRAMES_PER_TAKE, N_BINS)).astype(np.float16)


def cosines(n_terms, places):
    """Return smooth curves over frequency, as [..., terms, bins]."""
    return torch.cos(
        torch.pi * torch.arange(n_terms)[:, None] * (places[..., None, :] + 0.5) / N_BINS
    )


BINS = torch.arange(N_BINS, dtype=torch.float32)
BAND = BINS[encoder.BAND]
TO_ENVELOPE = torch.linalg.pinv(cosines(N_ENVELOPE_TERMS, BINS))


def uniform(low, high, *shape):
    return low + (high - low) * torch.rand(shape)


def colouring(n_curves, spread):
    """Return random smooth gains, in nepers of power."""
    terms = torch.randn(n_curves, 12) * spread / (1 + torch.arange(12) / 2)
    return terms @ cosines(12, BAND)


def lines(n_lines):
    """Return the gains of microphones and lines, most of which cut the lowest and highest bins."""
    low, high = uniform(2, 16, n_lines, 1), uniform(150, 220, n_lines, 1)
    edges = torch.log1p((low / BAND) ** uniform(2, 12, n_lines, 1)) + torch.log1p(
        (BAND / high) ** 60
    )
    return colouring(n_lines, 1.2) - edges


def batch(takes, n_frames):
    """Return two stretches of each of some new speakers, as [speakers, 2, frames, bins].

    Several speakers share a line and a voice, so that neither alone tells them apart.
    """
    n, n_lines = N_SPEAKERS, N_SPEAKERS // SPEAKERS_PER_LINE
    voice, is_far = torch.randint(len(takes), (n, 1, 1)), torch.rand(n, 1, 1) < ROOM_SHARE
    # A speaker's pitch, formants and effort all vary from one stretch to the next.
    speed = torch.randint(len(SPEEDS), (n, 1, 1)) + (1.3 * torch.randn(n, 2, 1)).round().long()
    speed = speed.clamp(0, len(SPEEDS) - 1)
    formants = torch.exp(uniform(-0.17, 0.17, n, 1) + 0.01 * torch.randn(n, 2))
    frames = torch.randint(FRAMES_PER_TAKE - n_frames, (n, 2, 1)) + torch.arange(n_frames)
    spectra = takes[voice, is_far.long(), speed, frames].float()
    moved = BAND * (torch.tensor(SPEEDS).float()[speed] / formants[..., None])
    change = cosines(N_ENVELOPE_TERMS, moved.clamp(max=N_BINS - 1)) - cosines(
        N_ENVELOPE_TERMS, BAND
    )
    spectra = spectra[..., encoder.BAND] + spectra @ TO_ENVELOPE @ change
    line = lines(n_lines).repeat_interleave(SPEAKERS_PER_LINE, 0) + colouring(n, 0.4)
    spectra += line[:, None, None] + colouring(2 * n, 0.35).reshape(n, 2, 1, -1)
    power = torch.exp(spectra)
    hiss = torch.exp(line[:, None] / 2 + colouring(n, 1)[:, None] + uniform(-13, -5, n, 2, 1))
    grain = -torch.log(torch.rand(n_frames, len(BAND)) + 1e-9)
    power += power.mean(dim=(2, 3), keepdim=True) * hiss[:, :, None] * grain
    return torch.from_numpy(encoder.shapes(power.numpy()))


def train(takes, n_steps):
    torch.manual_seed(0)
    sizes = len(BAND), *HIDDEN_UNITS, encoder.N_DIMENSIONS
    layers = torch.nn.ModuleList(map(torch.nn.Linear, sizes, sizes[1:]))
    optimiser = torch.optim.AdamW(layers.parameters(), weight_decay=0.02)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, 4e-3, total_steps=n_steps, pct_start=0.1
    )
    losses = []
    for step in range(n_steps):
        n_frames = STRETCH_FRAMES[step % len(STRETCH_FRAMES)]
        values = batch(takes, n_frames)
        for layer in layers[:-1]:
            values = layer(values).relu()
        prints = torch.nn.functional.normalize(layers[-1](values.mean(dim=2)), dim=2)
        # Longer stretches give surer prints.
        logits = 5 * n_frames**0.33 * prints[:, 0] @ prints[:, 1].T
        loss = -(logits.log_softmax(0).diag() + logits.log_softmax(1).diag()).mean() / 2
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        losses.append(loss.item())
        if step % 400 == 399:
            print(f"step {step + 1}: loss {np.mean(losses[-400:]):.3f}", flush=True)
    weights = {f"weight_{n}": one.weight.T for n, one in enumerate(layers)}
    weights |= {f"bias_{n}": one.bias for n, one in enumerate(layers)}
    return {name: np.ascontiguousarray(one.detach().numpy()) for name, one in weights.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("speech_folder", type=Path)
    parser.add_argument("--steps", type=int, default=8000)
    parser.add_argument("--output", default=encoder.WEIGHTS_PATH)
    options = parser.parse_args()
    options.speech_folder.mkdir(parents=True, exist_ok=True)
    rng, takes = np.random.default_rng(0), []
    for name in (*PIPER, *FLITE, *FESTIVAL):
        near = spoken(name, options.speech_folder)
        far = np.concatenate([in_room(part, RATE, rng) for part in np.array_split(near, 10)])
        takes.append([[take(samples, speed) for speed in SPEEDS] for samples in (near, far)])
    safetensors.numpy.save_file(
        train(torch.from_numpy(np.array(takes)), options.steps), options.output
    )


if __name__ == "__main__":
    main()
