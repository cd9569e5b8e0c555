"""Defaults of other libraries that do not suit this program."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

KEPT_BLOCK_BYTES = 30 << 20
NO_HELP_VARIABLE = "_TURNNAT_NO_HELP"
"""Pydantic finds an option's help by parsing its class's source, as the class is made. The program
sets this variable to spare itself and its workers that."""


def silence_onnx_runtime() -> None:
    """Call before its import, or ONNX Runtime reports its use to its makers."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def onnx_session(model: str | bytes) -> Any:
    """Load an ONNX model from its path or its content, to run on one thread of the CPU."""
    silence_onnx_runtime()
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


class _WithoutPandas:
    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


def import_lean() -> None:
    """Import NumPy without a pool of threads, and Arrow without pandas. Both hold until exit."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    import pyarrow

    # Arrow's first array would import pandas, to ask whether the values are a Series.
    sys.meta_path.insert(0, finder := _WithoutPandas())
    try:
        pyarrow.array([0])
    finally:
        sys.meta_path.remove(finder)


def keep_freed_memory() -> None:
    """Have glibc reuse the memory of large arrays, and not ask the kernel for new pages each time.

    It keeps blocks up to the size of the largest that was ever freed, as mallopt(3) describes.
    """
    bytes(KEPT_BLOCK_BYTES)


@contextmanager
def frozen_heap() -> Iterator[None]:
    """Keep the objects that exist so far out of garbage collections.

    Ray asks a busy driver for full collections, and each takes seconds if it has to search the
    plan of a million items.
    """
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


@cache
def _numpys_threads() -> Any:
    import numpy  # noqa: F401  (Only a library that is loaded can be found.)
    from threadpoolctl import ThreadpoolController

    # By name, since on ARM another copy of OpenBLAS serves PyTorch, whose models want threads.
    return ThreadpoolController().select(prefix="libscipy_openblas")


@contextmanager
def one_numpy_thread() -> Iterator[None]:
    """Small products gain nothing from more, and they spin while another program has a core."""
    with _numpys_threads().limit(limits=1):
        yield
