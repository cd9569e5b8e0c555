"""Train the model that tells chopped speech from natural endings, or evaluate it on real calls.

    pip install piper-tts && apt-get install flite
    python -m tools.train_endings train SPEECH_FOLDER
    python -m tools.train_endings evaluate CALLS.csv [--audit AUDIT.csv]

Training uses synthetic voices alone, and keeps their sentences in SPEECH_FOLDER for the next run.
The model sees only levels, so cuts and lines are simulated on each sentence's power envelope.
Evaluation cuts the calls' real audio at random, and compares the cuts with the speakers' own ends.
"""

import argparse
import csv
import io
import json
import subprocess
import zlib
from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np
import safetensors.numpy
import soundfile
from scipy.signal import butter, lfilter, resample_poly, sosfilt
from scipy.stats import mannwhitneyu

from turnnat_ray.audio.source import AudioSource, open_audio
from turnnat_ray.timing import endings
from turnnat_ray.timing.activity import FRAME_MS, clean, fill
from turnnat_ray.timing.edges import SILENCE_DBFS, heard_edges_ms, level_dbfs, over_noise_dbfs
from turnnat_ray.vad.silero import SileroStream, speech_spans

RATE, SAMPLES_PER_MS = 16_000, 16
STEP_MS = 4
STEPS = FRAME_MS // STEP_MS
"""How many steps of a power envelope make a frame."""
N_STEP, N_FRAME = SAMPLES_PER_MS * STEP_MS, SAMPLES_PER_MS * FRAME_MS
BANDS_HZ = (60, 7500), (100, 3800), (300, 3400)
AUDIBLE_WITHIN_DB = 22
N_LINES, SENTENCES_PER_LINE = 8000, 8
SLOT_FRAMES, SPEECH_FRAMES = 65, 40
"""A line gives each sentence a slot, in which its speech ends after `SPEECH_FRAMES`."""
HIDDEN_UNITS, N_UPDATES, BATCH_SIZE = (32, 16), 8000, 256
UNDISTURBED_MS, SETTLED_MS = 1500, 300
"""An end counts as natural if the partner was quiet before it, and the speaker after it."""

OPENINGS = (
    "I can help with|Is that|We have|Do you mean|Let me check|It should be|How about|I was after"
    "|Could you confirm|That leaves|Please send|They moved it to|Would you like|So you said"
    "|Sorry, I missed|Well, maybe|Nobody mentioned|Thanks for|Why not|She usually handles"
)
OBJECTS = (
    "that|this|it|eight|six|the address|your account|next week|the clinic|a refund|the receipt"
    "|nine o'clock|Tuesday|the morning|both|a large box|the garage|your date of birth|lunch"
    "|the second step|a cab|the red bag|five|the manager|something else|today|tomorrow|a table"
    "|the wrong form|cash|the last visit|another doctor|half|three|those|the code|you|them|a map"
    "|the number|an appointment|the details|April|your name|the office|two tickets|it now|coffee"
)
ANSWERS = (
    "Okay|Yes|No|Yep|Nope|Right|Sure|Eight|Six|Great|Got it|Thanks|Thank you|Perfect|Correct|Hello"
    "|Bye|Sorry|What|Wait|Stop|Uh-huh|Yeah|Oh|I see|All right|Of course|Exactly|Please|Really|Fine"
    "|Good|Hi|Two|Ten|One moment|Go ahead|Maybe|Um|Well"
)
PIPER_VOICES = {"en_US-ljspeech-medium": 330, "en_US-john-medium": 330, "en_GB-cori-high": 140}
FLITE_VOICES = {"slt": 100, "rms": 100, "awb": 100, "kal16": 100}
"""How many sentences each voice says."""


def sentence(rng):
    """Return a short statement, question, clause or answer."""
    parts = [ANSWERS] if rng.random() < 0.25 else [OPENINGS, OBJECTS]
    words = " ".join(rng.choice(part.split("|")) for part in parts)
    return words + rng.choice([".", "?", ",", "!"], p=[0.4, 0.3, 0.2, 0.1])


@cache
def piper_voice(name, seed):
    """Load a voice whose random variations repeat with the seed."""
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from piper import PiperConfig, PiperVoice

    locale, speaker, quality = name.split("-")
    path = f"en/{locale}/{speaker}/{quality}/{name}.onnx"
    model, config = (hf_hub_download("rhasspy/piper-voices", p) for p in (path, f"{path}.json"))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    onnxruntime.set_seed(seed)
    session = onnxruntime.InferenceSession(model, options)
    return PiperVoice(session, PiperConfig.from_dict(json.loads(Path(config).read_text())))


def speak(voice, text, stretch, seed):
    """Return a sentence at 16 kHz, with its ending as the engine made it."""
    if voice in FLITE_VOICES:
        options = ["-voice", voice, "--setf", f"duration_stretch={stretch}", "-t", text]
        wave = subprocess.check_output(["flite", *options, "-o", "/dev/stdout"])
        samples, rate = soundfile.read(io.BytesIO(wave))
    else:
        from piper import SynthesisConfig

        (chunk,) = piper_voice(voice, seed).synthesize(text, SynthesisConfig(length_scale=stretch))
        samples, rate = chunk.audio_float_array, chunk.sample_rate
    return 0.5 * resample_poly(samples, RATE, rate)


def power(db):
    """Return decibels as a ratio of powers."""
    return 10 ** (db / 10)


def frame_db(envelope):
    """Return the level of each whole frame."""
    frames = envelope[: len(envelope) // STEPS * STEPS].reshape(-1, STEPS)
    return 10 * np.log10(frames.mean(axis=1) + power(SILENCE_DBFS))


def envelopes(samples):
    """Return a sentence's power in each step, through each band, with its usual level at 0 dB."""
    for band in BANDS_HZ:
        passed = sosfilt(butter(3, band, "bandpass", fs=RATE, output="sos"), samples)
        envelope = np.square(passed[: len(passed) // N_STEP * N_STEP]).reshape(-1, N_STEP).mean(1)
        db = frame_db(envelope)
        yield envelope / power(np.percentile(db[db > db.max() - 40], 75))


def stopped(envelope, at, fade_ms):
    """Return the envelope up to a step, and a linear fade after it."""
    fade = np.linspace(1, 0, int(fade_ms / STEP_MS))[: len(envelope) - at] ** 2
    return np.r_[envelope[:at], envelope[at : at + len(fade)] * fade]


def noise(n_steps, rng):
    """Return the envelope of a noise at 0 dB, from steady hiss to restless room tone."""
    swings_db = rng.normal(0, rng.uniform(0.3, 3), n_steps // STEPS + 1)
    return power(swings_db).repeat(STEPS)[:n_steps]


def delivered(envelope, rng):
    """Return a sentence at another pace, and with more or less contrast."""
    steps = np.arange(len(envelope))
    paced = np.interp(np.arange(0, len(envelope), rng.uniform(0.8, 1.25)), steps, envelope)
    return paced ** rng.uniform(0.85, 1.1)


def chopped(envelope, rng):
    """Cut a sentence where it is audible, or return None if it is too short.

    A cut in a silence leaves a natural end, so it would only teach the model to guess.
    """
    audible = np.flatnonzero(frame_db(envelope) > -AUDIBLE_WITHIN_DB)
    inner = audible[(audible >= audible[0] + 5) & (audible < audible[-1] - 5)]
    if not len(inner):
        return None
    fade_ms = rng.choice([0, rng.uniform(5, 25), rng.uniform(25, 60)], p=[0.65, 0.28, 0.07])
    return stopped(envelope, rng.choice(inner) * STEPS + rng.integers(STEPS), fade_ms)


def finished(envelope, rng):
    """Let a sentence end, perhaps with the breath or the trimmed tail of a synthetic voice."""
    db, kind = frame_db(envelope), rng.random()
    if kind < 0.2:
        last = np.flatnonzero(db > -rng.uniform(22, 40))[-1]
        return stopped(envelope, (last + 1) * STEPS, rng.uniform(0, 30))
    envelope = envelope[: (np.flatnonzero(db > -50)[-1] + 1) * STEPS]
    if kind > 0.75:
        envelope = np.r_[envelope, np.zeros(rng.integers(12 * STEPS))]
        return envelope + power(-rng.uniform(24, 45)) * noise(len(envelope), rng)
    return envelope


def ringing(envelope, decay_ms):
    """Return the envelope's tail in a room or a codec, which falls by 60 dB in `decay_ms`."""
    kept = power(-60 * STEP_MS / decay_ms)
    return lfilter([1 - kept], [1, -kept], envelope)


def over_line(envelope, rng):
    """Return the levels, in dBFS, of speech at 0 dB as a random line would carry it."""
    n_steps = len(envelope)
    if rng.random() < 0.1:  # A room reverberates.
        envelope = envelope + power(-rng.uniform(18, 35)) * ringing(envelope, rng.uniform(100, 400))
    if rng.random() < 0.8:
        envelope = envelope + power(-rng.uniform(20, 60)) * noise(n_steps, rng)
    if rng.random() < 0.15:  # Someone types.
        keys = (rng.random(n_steps) < STEP_MS / 300) * power(-rng.uniform(0, 25, n_steps))
        envelope = envelope + ringing(keys, rng.uniform(30, 150))
    if rng.random() < 0.5:  # A codec smears each fall.
        envelope = envelope + power(-rng.uniform(10, 30)) * ringing(envelope, rng.uniform(20, 80))
    db = frame_db(envelope)
    if rng.random() < 0.1:  # A compressor evens out the level.
        db -= rng.uniform(0.2, 0.5) * lfilter([0.3], [1, -0.7], db.clip(-25, None))
    if rng.random() < 0.15:  # A gate closes soon after the level has fallen.
        held = np.convolve(db > -rng.uniform(24, 42), np.ones(rng.integers(2, 9)))
        db -= rng.uniform(15, 80) * (held[: len(db)] == 0)
    return np.maximum(db - rng.uniform(18, 32), SILENCE_DBFS)


def examples(sentences, rng):
    """Return the windows of one line's ends, and which of them were chopped."""
    said = []
    for number in rng.integers(len(sentences), size=SENTENCES_PER_LINE):
        envelope = delivered(sentences[number], rng)
        said.append((finished(envelope, rng), False))
        if (part := chopped(envelope, rng)) is not None:
            said.append((part, True))
    line = np.zeros((len(said), SLOT_FRAMES * STEPS))
    for slot, (envelope, _) in zip(line, said, strict=True):
        end = SPEECH_FRAMES * STEPS - rng.integers(STEPS)
        slot[max(0, end - len(envelope)) : end] = envelope[-end:] * power(rng.normal(0, 2.5))
    # A stand-in for Silero, which holds on for a varying time after the speech.
    is_loud = frame_db(line.ravel()).reshape(len(said), -1) > -22
    first, stop = is_loud.argmax(axis=1), SLOT_FRAMES - is_loud[:, ::-1].argmax(axis=1)
    spans = np.c_[first, np.minimum(stop + rng.integers(0, 9, len(said)), SLOT_FRAMES - 2)]
    active = fill(spans + SLOT_FRAMES * np.arange(len(said))[:, None], is_loud.size)
    dbfs = over_line(line.ravel(), rng)
    ends_ms = heard_edges_ms(active, 10 ** (dbfs / 20))[:, 1]
    ends_ms += FRAME_MS * rng.integers(-3, 7, len(said)) * (rng.random(len(said)) < 0.3)
    return endings.end_windows(dbfs, active, ends_ms), np.array([label for _, label in said])


def fit(windows, is_chopped, rng):
    """Return the weights of the network, fitted at even prior odds."""
    import torch

    torch.manual_seed(rng.integers(2**31))
    _, n_places, n_inputs = endings.patches(windows[:1]).shape
    first, second = torch.nn.Linear(n_inputs, HIDDEN_UNITS[0]), torch.nn.Linear(*HIDDEN_UNITS)
    last = torch.nn.Linear(HIDDEN_UNITS[1], 1, bias=False)
    network = torch.nn.ModuleDict({"first": first, "second": second, "last": last})
    network.places = torch.nn.Parameter(torch.zeros(n_places))
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=N_UPDATES)
    loss = torch.nn.BCEWithLogitsLoss(pos_weight=torch.tensor(1 / is_chopped.mean() - 1))
    for update in range(N_UPDATES):
        batch = rng.integers(len(windows), size=BATCH_SIZE)
        values = torch.from_numpy(endings.patches(windows[batch]))
        scores = last(second(first(values).relu()).relu())[..., 0] + network.places
        # A soft maximum lets every place learn, before the hard one that judging uses.
        logits = scores.logsumexp(1) if update < N_UPDATES // 2 else scores.amax(1)
        optimizer.zero_grad()
        loss(logits, torch.from_numpy(is_chopped[batch]).float()).backward()
        optimizer.step()
        schedule.step()
    return {name: values.numpy() for name, values in network.state_dict().items()}


def train(folder, output, seed):
    """Voice the sentences that `folder` lacks, fit the network, and write its weights."""
    folder.mkdir(parents=True, exist_ok=True)
    sentences = []
    for voice, n_sentences in (PIPER_VOICES | FLITE_VOICES).items():
        for number in range(n_sentences):
            if not (path := folder / f"{voice}-{seed}-{number}.flac").exists():
                rng = np.random.default_rng([seed, zlib.crc32(voice.encode()), number])
                samples = speak(voice, sentence(rng), rng.uniform(0.8, 1.1), seed)
                soundfile.write(path, samples, RATE)
            sentences += envelopes(soundfile.read(path)[0])
    rng = np.random.default_rng(seed)
    lines = [examples(sentences, rng) for _ in range(N_LINES)]
    windows, is_chopped = map(np.concatenate, zip(*lines, strict=True))
    output.write_bytes(safetensors.numpy.save(fit(windows, is_chopped, rng)))


def hear(samples):
    """Return each channel's levels in dBFS, its activity, and its utterances' edges."""
    frames = samples[:, : samples.shape[1] // N_FRAME * N_FRAME].reshape(2, -1, N_FRAME)
    levels = np.sqrt(np.square(frames).mean(axis=2))
    spans = [speech_spans(own, samples.shape[1]) for own in SileroStream().push(samples)]
    activity = clean(np.stack([fill(own // N_FRAME, levels.shape[1]) for own in spans]))
    return [
        (level_dbfs(own), active, heard_edges_ms(active, own))
        for own, active in zip(levels, activity, strict=True)
    ]


def with_cuts(samples, dbfs, active, edges_ms, rng):
    """Return a channel whose utterances fade into its own noise at random times, and the times."""
    samples, noise_dbfs, times_ms = samples.copy(), over_noise_dbfs(active, dbfs), []
    frames = samples[: len(dbfs) * N_FRAME].reshape(-1, N_FRAME)
    quiet = frames[~active & (dbfs <= noise_dbfs)].ravel()
    audible = np.flatnonzero(dbfs >= max(np.percentile(dbfs[active], 75) - 25, noise_dbfs + 6))
    following_ms = np.r_[edges_ms[1:, 0], FRAME_MS * len(dbfs)]
    for (start, end), next_start in zip(edges_ms, following_ms, strict=True):
        inner = audible[(audible >= start // FRAME_MS + 15) & (audible < end // FRAME_MS - 15)]
        if len(inner):
            at = rng.choice(inner) * N_FRAME + rng.integers(N_FRAME)
            rest = samples[at : SAMPLES_PER_MS * min(end + SETTLED_MS, next_start - 2 * FRAME_MS)]
            n_fade = SAMPLES_PER_MS * rng.choice([0.1, 5, 10, 20, 40])
            filler = np.resize(np.roll(quiet, rng.integers(len(quiet))), len(rest))
            rest += (filler - rest) * np.minimum(1, np.arange(len(rest)) / n_fade)
            times_ms.append(at // SAMPLES_PER_MS)
    return samples, times_ms


def undisturbed_ends(own, partner):
    """Return the ends that the partner cannot have caused, which are taken to be natural."""
    (_, active, edges_ms), (partner_dbfs, partner_active, _) = own, partner
    is_loud = partner_active | (partner_dbfs > np.percentile(partner_dbfs[partner_active], 75) - 12)
    following_ms = np.r_[edges_ms[1:, 0], FRAME_MS * len(active)]
    return [
        end
        for end in edges_ms[following_ms - edges_ms[:, 1] >= SETTLED_MS, 1]
        if not is_loud[max(0, end - UNDISTURBED_MS) // FRAME_MS : end // FRAME_MS].any()
    ]


def nearest_ends(edges_ms, times_ms):
    """Return the utterance's end that is nearest to each time, where there is one close by."""
    nearest = (edges_ms[np.abs(edges_ms[:, 1] - time).argmin(), 1] for time in times_ms)
    return [end for end, at in zip(nearest, times_ms, strict=True) if abs(end - at) <= SETTLED_MS]


def fall_heights_db(dbfs, active, ends_ms):
    """Return the baseline's score: the highest level that falls by 30 dB or into noise in 40 ms."""
    usual, noise_dbfs, heights = np.percentile(dbfs[active], 75), over_noise_dbfs(active, dbfs), []
    for end in ends_ms // FRAME_MS:
        near = dbfs[max(0, end - 8) : end + 3]
        before, after = near[:-2], np.maximum.accumulate(near[::-1])[::-1][2:]
        falls = (after <= np.maximum(before - 30, noise_dbfs)) & (before >= noise_dbfs + 6)
        heights.append(np.max(before[falls] - usual, initial=SILENCE_DBFS))
    return np.array(heights)


def labelled_ends(path, audit):
    """Yield a kind, a channel's levels and activity, and its ends of that kind, for one call.

    In an audited call the agent is channel 0. A false stop starts where the agent's speech ended,
    and a cut-off ends where the caller's did.
    """
    with open_audio(AudioSource((str(path),))) as audio:
        samples = np.concatenate(list(audio.blocks()), axis=1)
        samples = resample_poly(samples, RATE, audio.sample_rate, axis=1)
    whole, rng = hear(samples), np.random.default_rng(zlib.crc32(path.name.encode()))
    cuts = [with_cuts(own, *heard, rng) for own, heard in zip(samples, whole, strict=True)]
    cut = hear(np.stack([own for own, _ in cuts]))
    rows = [row for row in audit if Path(row["path"]).name == path.name]
    for channel, (fault, time) in enumerate([("false_stop", "start"), ("cut_off", "end")]):
        own, listed = whole[channel], []
        for row in (row for row in rows if row["fault"] == fault):
            listed += (ends := nearest_ends(own[2], [1000 * float(row[f"{time}_time"])]))
            yield f"audited as {row['verdict']}", *own[:2], ends
        natural = [end for end in undisturbed_ends(own, whole[1 - channel]) if end not in listed]
        yield "natural", *own[:2], natural
        yield "cut", *cut[channel][:2], nearest_ends(cut[channel][2], cuts[channel][1])


def evaluate(manifest, audit_path):
    """Print how many ends of each kind the model and the baseline call chopped."""
    audit = list(csv.DictReader(audit_path.read_text().splitlines())) if audit_path else []
    model, rule = defaultdict(list), defaultdict(list)
    for row in csv.DictReader(manifest.read_text().splitlines()):
        for kind, dbfs, active, ends in labelled_ends(manifest.parent / row["audio_path"], audit):
            model[kind].extend(endings.chopped_probabilities(dbfs, active, np.array(ends, int)))
            rule[kind].extend(fall_heights_db(dbfs, active, np.array(ends, int)))

    def show(title, scores, least):
        counts = (
            f"{kind} {np.sum(np.array(own) > least)}/{len(own)}" for kind, own in scores.items()
        )
        print(f"{title:<32}", ", ".join(sorted(counts)))

    for name, scores in (("model", model), ("baseline", rule)):
        n_wins = mannwhitneyu(scores["cut"], scores["natural"]).statistic
        print(f"AUC of the {name}: {n_wins / len(scores['cut']) / len(scores['natural']):.3f}")
    for within_db in (18, 9, 6):
        show(f"baseline within {within_db} dB", rule, -within_db)
        n_false = np.sum(np.array(rule["natural"]) > -within_db)
        matched = np.sort([0, *model["natural"]])[-1 - n_false]
        show("  model at as many false alarms", model, matched)
    for least in (0.05, 0.1, 0.2, 0.5, 0.8, 0.9, 0.95, 0.98):
        show(f"model over {least}", model, least)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    commands = parser.add_subparsers(dest="command", required=True)
    training = commands.add_parser("train", help="rebuild the weights")
    training.add_argument("folder", type=Path, help="where the synthetic sentences are kept")
    training.add_argument("--output", type=Path, default=endings.WEIGHTS_PATH)
    training.add_argument("--seed", type=int, default=0)
    evaluation = commands.add_parser("evaluate", help="judge the weights on two-channel calls")
    evaluation.add_argument("manifest", type=Path, help="a CSV file with an audio_path column")
    evaluation.add_argument("--audit", type=Path, help="a CSV file of faults with verdicts")
    arguments = parser.parse_args()
    if arguments.command == "train":
        train(arguments.folder, arguments.output, arguments.seed)
    else:
        evaluate(arguments.manifest, arguments.audit)


if __name__ == "__main__":
    main()
