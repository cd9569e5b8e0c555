"""What scoring costs in each format, beside decoding alone and beside `--dry-run`'s price."""

import tempfile
import time
from pathlib import Path

import av
import yaml

from benchmarks.harness import CODECS, in_turn, show, timed, write_corpus, write_timing_corpus
from turnnat_ray import JobOptions, ScoreOptions, run_job, score_recordings

N_RECORDINGS, DURATION_S = 8, 225
HOURS = N_RECORDINGS * DURATION_S / 3600
RATES = (8000, 22_050, 44_100, 48_000)
# Opus takes neither of the two middle rates, and is always decoded at 48 kHz.
FORMATS = {
    ".wav": (8000, 48_000),
    ".flac": (8000, 48_000),
    ".mp3": RATES,
    ".m4a": RATES,
    ".opus": (8000, 24_000, 48_000),
}


def cpu_s(function):
    return timed(function, clock=time.process_time)[0]


def score(manifest):
    """With faults and latency, from a cold cache. The report costs no more for a larger corpus."""
    with tempfile.TemporaryDirectory() as folder:
        options = ScoreOptions(
            manifest=manifest, output_dir=folder, cache_dir=folder, agent=1, workers=0, report=False
        )
        assert score_recordings(options).exit_code == 0


def decode(paths):
    """FFmpeg's decoders alone: no sample is even copied out."""
    for path in paths:
        with av.open(path) as container:
            for _ in container.decode(audio=0):
                pass


def show_price(manifest, scoring_s):
    stage = {"manifest": str(manifest), "cache_dir": str(manifest.with_name("cold"))}
    (job := manifest.with_name("job.yaml")).write_text(yaml.dump({"stages": [{"score": stage}]}))
    share = 3600 * run_job(JobOptions(job=job, dry_run=True)).summary["cpu_hours"] / scoring_s
    detail = f"it says {share:.0%} of the time taken"
    show("  --dry-run's error", max(share, 1 / share), at_most=2, detail=detail)


def audio(folder, suffix, rate):
    manifest = write_corpus(folder, N_RECORDINGS, DURATION_S, rate, suffix, n_distinct=1)
    paths = list(folder.glob(f"*{suffix}"))
    scoring_s, decoding_s = in_turn(
        3, lambda: cpu_s(lambda: score(manifest)), lambda: cpu_s(lambda: decode(paths))
    )
    name = f"{suffix[1:]} at {rate / 1000:g} kHz"
    print(f"{name}: {scoring_s / HOURS:.1f} CPU-s an hour, decoding alone {decoding_s / HOURS:.1f}")
    if suffix in CODECS:
        show("  scoring over decoding", scoring_s / decoding_s, at_most=3.5)
    show_price(manifest, scoring_s)


def timing(folder, n_recordings=500):
    manifest = write_timing_corpus(folder, n_recordings)
    (scoring_s,) = in_turn(3, lambda: cpu_s(lambda: score(manifest)))
    print(f"timing only: {1000 * scoring_s / n_recordings:.1f} CPU-ms a file")
    show_price(manifest, scoring_s)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        timing(Path(scratch))
    for suffix, rates in FORMATS.items():
        for rate in rates:
            with tempfile.TemporaryDirectory() as scratch:
                audio(Path(scratch), suffix, rate)
