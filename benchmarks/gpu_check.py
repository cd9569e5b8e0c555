"""Check a GPU's results against the CPU's, and time it: `python -m benchmarks.gpu_check [STEP...]`.

The models have their published sizes and seeded weights. Without a card, the same steps run on the
CPU at a tiny size. A wrong result or an idle card gives exit code 1; a missed speed is only shown.
"""

import argparse
import gc
import logging
import os
import struct
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from contextlib import suppress
from difflib import SequenceMatcher
from functools import cached_property
from pathlib import Path
from shutil import rmtree
from typing import NamedTuple

import numpy as np
import psutil
import pyarrow.parquet as pq
import soundfile
import torch
from tensorboardX.proto.event_pb2 import Event

from benchmarks.harness import conversation, show, write_corpus
from tests.models import weights
from tests.support import ROOT, write_csv
from tests.training.local import LocalContext, audio_task, training_recordings
from turnnat_ray.commands.cache import cache_transcripts
from turnnat_ray.commands.options.judging import ScoreOptions
from turnnat_ray.commands.options.making import TrainOptions
from turnnat_ray.commands.options.running import CacheTranscriptsOptions
from turnnat_ray.commands.score import score_recordings
from turnnat_ray.commands.train import recipe_of, train_model
from turnnat_ray.corpus.manifest import read_recordings
from turnnat_ray.corpus.settings import InputSettings
from turnnat_ray.engine.record import read_record
from turnnat_ray.errors import InputError, RunError
from turnnat_ray.models.checkpoint import read_checkpoint
from turnnat_ray.models.loading import load_model
from turnnat_ray.models.mimi import load_mimi
from turnnat_ray.models.whisper.settings import WhisperSettings
from turnnat_ray.models.whisper.weights import describe_whisper
from turnnat_ray.training.audio_task import LAST_FILE
from turnnat_ray.training.loop import CURVES_FOLDER, train

# How far a result may be from the CPU's in fp32. docs/models.md says what each one measures.
NLL_TOLERANCES = {"fp32": 1e-3, "bf16": 0.5}
LOSS_TOLERANCES = {"fp32": 1e-4, "bf16": 0.02}
GRADIENT_TOLERANCES = {"fp32": 1e-3, "bf16": 0.3}
WORD_TOLERANCE = 0.1
TARGET_PERCENT, IDLE_PERCENT = 80, 1
SAMPLE_EVERY_S = 0.1
SAMPLE_RATE = 16_000
RECIPES = {"vap": "train_vap_full.yaml", "dualturn": "train_turnnat_released.yaml"}
# A CPU can afford this much training. Dropout is off, as a GPU draws other random numbers.
BRIEF = {
    "max_train_batches": 2, "train_batch_size": 2, "chunk_seconds": 4, "eval_chunk_seconds": 4,
    "dropout": 0, "matmul_precision": "highest", "backbone_lr": 1e-5,
}  # fmt: skip


class Size(NamedTuple):
    durations_s: tuple[int, int]
    """The corpus repeats two clips, which share a batch but differ, so that one is padded."""
    n_clips: dict[str, int]
    scoring: dict[str, int]
    training: dict[str, int]


# Training is timed from its twentieth step, where its curve begins.
FULL = Size(
    durations_s=(59, 56),
    n_clips={"eager": 24, "vap": 256, "dualturn": 128, "whisper": 16},
    scoring={},
    training={"max_train_batches": 70},
)
TINY = Size(
    durations_s=(9, 7),
    n_clips={"eager": 4, "vap": 8, "dualturn": 8, "whisper": 2},
    scoring={"batch_size": 2},
    training={"max_train_batches": 30, "train_batch_size": 2, "chunk_seconds": 1},
)


class Work(NamedTuple):
    """A stretch of steady work, after the model has been loaded and has warmed up."""

    start_s: float
    stop_s: float
    audio_s: float

    @property
    def speed(self):
        return self.audio_s / (self.stop_s - self.start_s)


def ask_card(card, field):
    command = ["nvidia-smi", f"--id={card}", f"--query-gpu={field}", "--format=csv,noheader"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


def find_card():
    """Return the first card that this user may use. PyTorch is not asked, as it may be at fault."""
    card = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    try:
        return card if card not in ("", "-1") and ask_card(card, "name") else None
    except (OSError, subprocess.CalledProcessError) as error:
        if torch.cuda.is_available():
            sys.exit(f"PyTorch finds a GPU, but nvidia-smi cannot watch it: {error}")
        return None


class Meter(threading.Thread):
    """Samples how busy the card is, or the CPUs if there is none."""

    def __init__(self, card):
        super().__init__(daemon=True)
        self.card, self.samples, self.done = card, [], threading.Event()

    def run(self):
        while not self.done.wait(SAMPLE_EVERY_S):
            try:
                read = ask_card(self.card, "utilization.gpu") if self.card else psutil.cpu_percent()
                percent = float(str(read).removesuffix("%"))
            except (subprocess.CalledProcessError, ValueError):  # Some cards answer "[N/A]".
                percent = np.nan
            self.samples.append((time.time(), percent))

    def percent(self, work):
        times_s = np.linspace(work.start_s, work.stop_s, 1000)
        return np.interp(times_s, *np.array(list(self.samples)).T).mean()


def work_in_shards(folder, clip_s):
    """The first shard pays for loading and warming up, so the clock starts when it is written."""
    shards = sorted((path.stat().st_mtime, path) for path in folder.glob("shards/*/*.parquet"))
    ids = [name for _, path in shards[1:] for name in pq.read_table(path, columns=["id"])["id"]]
    return Work(shards[0][0], shards[-1][0], sum(clip_s(name.as_py()) for name in ids))


def work_in_curves(folder, step_s):
    """Return the work between the first and the last point of the training loss's curve."""
    points = []
    for path in (folder / CURVES_FOLDER).iterdir():
        content = path.read_bytes()
        while content:
            # A record is its length, a checksum, the event and another checksum.
            (length,) = struct.unpack_from("<Q", content)
            event, content = Event.FromString(content[12 : 12 + length]), content[16 + length :]
            if any(value.tag == "train/loss" for value in event.summary.value):
                points.append(event)
    first, *_, last = sorted(points, key=lambda event: event.step)
    return Work(first.wall_time, last.wall_time, (last.step - first.step) * step_s)


def gradients(optimizer_state):
    """Return Adam's running means of the gradients, as one vector."""
    states = sorted(optimizer_state["state"].items())
    return torch.cat([one["exp_avg"].flatten().cpu().double() for _, one in states])


def release():
    """Leave the card to Ray's workers, and undo what a recipe has set in this process."""
    load_model.cache_clear()
    load_mimi.cache_clear()
    gc.collect()
    torch.cuda.empty_cache()
    torch.set_float32_matmul_precision("highest")


class GpuCheck:
    def __init__(self, folder, card, size):
        self.folder, self.size, self.device = folder, size, "cuda" if card else "cpu"
        self.meter, self.failures, self.cache_dir = Meter(card), [], str(folder / "cache")
        for number, duration_s in enumerate(size.durations_s):
            samples = conversation(duration_s, SAMPLE_RATE, number).T
            soundfile.write(folder / f"{number}.flac", samples, SAMPLE_RATE)
        numbers = range(max(size.n_clips.values()))
        rows = [{"id": f"{number:04d}", "audio_path": f"{number % 2}.flac"} for number in numbers]
        self.manifest = str(write_csv(folder / "clips.csv", rows))
        # This also fills the cache of speech activity, so that no step waits for Silero.
        recordings = read_recordings(self.manifest, InputSettings())
        self.calls = training_recordings(recordings, self.cache_dir)

    @cached_property
    def precisions(self):
        lacks_bf16 = self.device == "cuda" and not torch.cuda.is_bf16_supported(False)
        return ["fp32"] if lacks_bf16 else ["fp32", "bf16"]

    @cached_property
    def vap(self):
        write = weights.write_vap if self.size is FULL else weights.write_small_vap
        return {"vap_ckpt": str(write(self.folder / "vap.pt"))}

    @cached_property
    def dualturn(self):
        write, write_mimi = weights.write_small_dualturn, weights.write_small_mimi
        if self.size is FULL:
            write, write_mimi = weights.write_dualturn, weights.write_mimi
        mimi = write_mimi(self.folder / "mimi")
        return {"model_id": str(write(self.folder / "dualturn")), "mimi_model": str(mimi)}

    def fail(self, problem):
        print(f"FAILED: {problem}", flush=True)
        self.failures.append(problem)

    def compare(self, name, difference, tolerance):
        text = f"{name}: {difference:.1e} from the CPU's (at most {tolerance:g})"
        if difference <= tolerance:
            print(text, flush=True)
        else:
            self.fail(text)

    def report(self, name, work, eager=None):
        percent = self.meter.percent(work)
        text = f"{name}: {work.speed:,.0f}× real time over {work.stop_s - work.start_s:.1f} s"
        text += f", {work.speed / eager.speed:.1f}× eager" if eager else ""
        if self.device == "cuda" and eager:
            show(f"{text}; GPU busy", percent, "%", at_least=TARGET_PERCENT)
        else:
            print(f"{text}; {'GPU' if self.meter.card else 'CPU'} busy: {percent:.0f}%", flush=True)
        if self.device == "cuda" and not percent >= IDLE_PERCENT:
            self.fail(f"{name}: nvidia-smi saw no work on the card")

    def run(self, command, options):
        """Run one of the product's commands, and return its outcome and its folder."""
        outcome = command(options)
        release()
        if len(outcome.failures):
            raise RunError(f"items failed, such as {outcome.failures.to_pylist()[0]}")
        if (used := read_record(outcome.output_dir).device) != options.device:
            raise RunError(f"{command.__name__} ran on {used}, not on {options.device}")
        return outcome, Path(outcome.output_dir)

    def places(self, **others):
        output_dir = tempfile.mkdtemp(dir=self.folder)
        return {
            "output_dir": output_dir,
            "cache_dir": self.cache_dir,
            "device": self.device,
        } | others

    def scored(self, model, n_clips, **options):
        """Return each clip's NLL by frame, and the work that it took."""
        options |= getattr(self, model) | {"manifest": self.manifest, "limit": n_clips}
        options = ScoreOptions(**self.places(**options), save_frame_scores=True)
        _, folder = self.run(score_recordings, options)
        frames = pq.read_table(folder / "frame_scores.parquet").drop_null()
        ids, nll = frames["segment_id"].to_numpy().astype(int), frames["nll"].to_numpy()
        work = work_in_shards(folder, lambda name: self.size.durations_s[int(name) % 2])
        return [nll[ids == number] for number in range(n_clips)], work

    def score(self, model):
        expected, _ = self.scored(model, 2, device="cpu", workers=0)

        def check(name, precision, n_clips, eager=None, **options):
            found, work = self.scored(model, n_clips, precision=precision, **options)
            worst = np.max([np.abs(nll - expected[n % 2]).max() for n, nll in enumerate(found)])
            self.compare(f"{name}, NLL", worst, NLL_TOLERANCES[precision])
            self.report(name, work, eager)
            return work

        n_clips = self.size.n_clips["eager"]
        eager = check("Eager batch of one in fp32", "fp32", n_clips, workers=0, batch_size=1)
        for precision in self.precisions:
            name, n_clips = f"Ray's actor in {precision}", self.size.n_clips[model]
            check(name, precision, n_clips, eager, workers=1, **self.size.scoring)

    def training(self, model, arguments, **others):
        arguments = getattr(self, model) | {"epochs": 1, "max_val_batches": 1} | arguments
        arguments["dualturn_model_id"] = arguments.pop("model_id", "null")
        return TrainOptions(
            recipe=str(ROOT / "configs" / RECIPES[model]),
            train_manifest=self.manifest,
            val_manifest=self.manifest,
            set=[f"{key}={value}" for key, value in arguments.items()],
            **self.places(workers=1, **others),
        )

    def trained_here(self, options):
        """Run the loop without Ray and without checkpoints. Return the task and its work."""
        recipe, context = recipe_of(options), LocalContext(device=options.device)
        task, times_s = audio_task(recipe, self.calls, context), []
        task.after_step = lambda *_: times_s.append(time.time())
        train(task, context)
        steady_s, step_s = (
            times_s[len(times_s) // 4 :],
            recipe.train_batch_size * recipe.chunk_seconds,
        )
        return task, Work(steady_s[0], steady_s[-1], (len(steady_s) - 1) * step_s)

    def compare_training(self, model):
        # LoRA's gradients pass through all of Qwen too, with checkpoints a third of the size.
        brief = BRIEF | ({"train_mode": "adapter"} if model == "dualturn" else {})

        def here(precision, device):
            options = self.training(model, brief | {"precision": precision}, device=device)
            task, _ = self.trained_here(options)
            return task.evaluate("val", 1)["loss"], gradients(task.optimizer.state_dict())

        def check(name, precision, loss, found):
            self.compare(f"{name}, loss", abs(loss / cpu_loss - 1), LOSS_TOLERANCES[precision])
            difference = ((found - expected).norm() / expected.norm()).item()
            self.compare(f"{name}, gradients", difference, GRADIENT_TOLERANCES[precision])

        cpu_loss, expected = here("fp32", "cpu")
        outcome, folder = self.run(train_model, self.training(model, brief | {"precision": "fp32"}))
        saved = read_checkpoint(str(folder / LAST_FILE)).rest["optimizer_state"]
        check("Ray Train in fp32", "fp32", outcome.summary["val"]["loss"], gradients(saved))
        rmtree(folder)
        if "bf16" in self.precisions:
            check("Training in bf16", "bf16", *here("bf16", self.device))

    def train(self, model):
        self.compare_training(model)
        one = self.size.training | {"train_batch_size": 1}
        eager = self.trained_here(self.training(model, one))[1]
        self.report("Eager batch of one", eager)
        release()
        options = self.training(model, self.size.training)
        recipe, (_, folder) = recipe_of(options), self.run(train_model, options)
        work = work_in_curves(folder, recipe.train_batch_size * recipe.chunk_seconds)
        self.report(f"Ray Train, batch of {recipe.train_batch_size}", work, eager)
        rmtree(folder)

    def transcribe(self, model):
        if not (whisper := cached_whisper("base" if self.size is FULL else "tiny")):
            print("Skipped, as no Whisper has been downloaded.")
            return
        n_clips, duration_s = self.size.n_clips[model], self.size.durations_s[0]
        manifest = write_corpus(self.folder / "calls", n_clips, duration_s, SAMPLE_RATE)

        def heard(**options):
            # The cache would otherwise hand one run's words to the next.
            options |= {"manifest": str(manifest), "cache_dir": tempfile.mkdtemp(dir=self.folder)}
            options = CacheTranscriptsOptions(**self.places(**options), **whisper)
            _, folder = self.run(cache_transcripts, options)
            words = pq.read_table(folder / "words.parquet").to_pylist()
            own = [word["text"] for word in words if word["conversation"] == "call0"]
            return ["".join(filter(str.isalnum, text.lower())) for text in own], folder

        (expected, _), (found, folder) = heard(device="cpu", workers=0, limit=1), heard(workers=1)
        name = f"Ray's actor with Whisper {whisper['whisper_model']}"
        same = SequenceMatcher(None, found, expected, autojunk=False).ratio() if expected else 0
        self.compare(f"{name}, words", 1 - same, WORD_TOLERANCE)
        self.report(name, work_in_shards(folder, lambda _: duration_s))


def cached_whisper(preferred):
    """Return the settings of a Whisper that needs no download, if there is one."""
    for name in (preferred, "base", "tiny"):
        settings = {"whisper_model": name, "local_files_only": True}
        with suppress(InputError):
            describe_whisper(WhisperSettings(**settings))
            return settings
    return None


STEPS = ("score-vap", "train-vap", "score-dualturn", "train-dualturn", "transcribe-whisper")


def main(steps=STEPS):
    started_s = time.time()
    os.environ.pop("RAY_ADDRESS", None)
    # CUDA then numbers the cards as nvidia-smi does.
    os.environ["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"
    if card := find_card():
        os.environ["CUDA_VISIBLE_DEVICES"] = card
        print(f"Checking {ask_card(card, 'name,memory.total')} with PyTorch {torch.__version__}.")
        if not torch.cuda.is_available():
            print("FAILED: this PyTorch cannot use the card; it needs a CUDA build and its driver.")
            return 1
    with tempfile.TemporaryDirectory() as folder:
        check = GpuCheck(Path(folder), card, FULL if card else TINY)
        check.meter.start()
        for step in steps:
            print(f"\n== {step}, at {time.time() - started_s:.0f} s", flush=True)
            action, model = step.split("-")
            try:
                getattr(check, action)(model)
            except Exception as error:
                traceback.print_exc()
                check.fail(f"{step} stopped: {error}")
            release()
        check.meter.done.set()
    where = "on the card" if card else "at a tiny size on the CPU, as no card was found"
    verdict = f"{len(check.failures)} check(s) FAILED" if check.failures else "All checks passed"
    print(f"\n{verdict} {where}. It took {time.time() - started_s:.0f} s.")
    return 1 if check.failures else 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", nargs="*", metavar="STEP", help=f"any of {', '.join(STEPS)}")
    if unknown := set(steps := parser.parse_args().steps) - set(STEPS):
        parser.error(f"there is no step {min(unknown)}; choose from {', '.join(STEPS)}")
    # Training would warn that it validates on its own data.
    logging.getLogger("turnnat_ray").setLevel(logging.ERROR)
    sys.exit(main(steps or STEPS))
