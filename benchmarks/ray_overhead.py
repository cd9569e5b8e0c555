"""Two cores against one, and Ray against two plain processes. It needs two idle cores.

Each side fills a cold VAD cache from the same audio, after a small run that starts its workers.
"""

import multiprocessing
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import show
from benchmarks.linked_corpus import linked_corpus
from turnnat_ray.commands.cache import cache_vad
from turnnat_ray.commands.options.running import CacheVadOptions
from turnnat_ray.corpus.manifest import read_recordings
from turnnat_ray.corpus.settings import InputSettings
from turnnat_ray.training.caches import OutputFolder, vad_row
from turnnat_ray.vad.settings import VadSettings

WARM_UP_RECORDINGS = 4


def _on_ray(manifest: Path, output: Path, n_workers: int | None, limit: int | None = None) -> float:
    started = time.monotonic()
    cache_vad(CacheVadOptions(manifest=manifest, output_dir=output, workers=n_workers, limit=limit))
    return time.monotonic() - started


def _in_plain_processes(manifest: Path, output: Path, n_processes: int) -> float:
    recordings = read_recordings(str(manifest), InputSettings())
    warm, cold = (
        partial(vad_row, vad=VadSettings(), cache_dir=f, output=OutputFolder(f, frozenset()))
        for f in (str(output / "a"), str(output / "b"))
    )
    with ProcessPoolExecutor(n_processes, multiprocessing.get_context("spawn")) as processes:
        list(processes.map(warm, recordings[:WARM_UP_RECORDINGS]))
        started = time.monotonic()
        list(processes.map(cold, recordings))
        return time.monotonic() - started


def _activities(folder: Path) -> np.ndarray:
    return np.stack([np.load(path)["vad_50hz"] for path in sorted(folder.glob("*.npz"))])


def main(hours: str = "9.6") -> None:
    os.environ["OMP_NUM_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        manifest = linked_corpus(folder / "corpus", float(hours))
        alone_s, plain_s = (_in_plain_processes(manifest, folder / f"plain{n}", n) for n in (1, 2))
        _on_ray(manifest, folder / "warm", 2, WARM_UP_RECORDINGS)
        two_s, one_s = (_on_ray(manifest, folder / f"ray{n}", n) for n in (2, 1))
        assert np.array_equal(_activities(folder / "ray2"), _activities(folder / "plain2" / "b"))
    detail = f"{two_s:.1f} s against {plain_s:.1f} s for {hours} h"
    show("Ray's time over two plain processes'", two_s / plain_s, at_most=1.1, detail=detail)
    detail = f"plain processes reach {alone_s / plain_s:.2f}×"
    show("Two Ray workers' speed over one", one_s / two_s, at_least=1.8, detail=detail)


if __name__ == "__main__":
    main(*sys.argv[1:])
