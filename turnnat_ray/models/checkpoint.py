"""Reading files of weights without running anything in them."""

import pickle
import re
import zipfile
from dataclasses import dataclass, field
from pathlib import PurePath, PurePosixPath, PureWindowsPath
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.models.base import Weights
from turnnat_ray.models.sources import local_file

# The reference's trainer stores its options, paths among them. Pure paths touch no file.
ALLOWED_CLASSES: list[Any] = [
    (pure, f"{module}.{name}")
    for module in ("pathlib", "pathlib._local")
    for name, pure in (("PosixPath", PurePosixPath), ("WindowsPath", PureWindowsPath))
]


@dataclass(frozen=True)
class Checkpoint:
    """A checkpoint file's weights, and whatever else was saved with them."""

    location: str
    path: str
    """Of the copy on this machine."""
    weights: Weights
    """Named as in the file, and mapped into memory, so processes share them."""
    is_trained: bool = False
    """False for a bare state dict."""
    args: dict[str, Any] = field(default_factory=dict)
    """The trainer's options, with paths as text."""
    rest: dict[str, Any] = field(default_factory=dict)
    """The file's other top-level entries."""


def is_safetensors(path: str) -> bool:
    """Tell from a file's first bytes, not its name, whether it is safetensors."""
    with storage.open_read(path) as stream:
        return stream.read(10)[8:] == b'{"'


def _unpickle(path: str) -> Any:
    try:
        with torch.serialization.safe_globals(ALLOWED_CLASSES):
            return torch.load(path, "cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    except pickle.UnpicklingError as error:
        if named := re.search(r"GLOBAL (\S+)", str(error)):
            raise InputError(
                f"{path} is refused: loading it would call {named[1]}, and a checkpoint may hold "
                "only tensors and plain data"
            ) from None
        raise


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_plain(part) for part in value]
    return str(value) if isinstance(value, PurePath) else value


def read_checkpoint(location: str, local_files_only: bool = False) -> Checkpoint:
    """Read a PyTorch or safetensors checkpoint, fetching a remote one unless told not to."""
    path = local_file(location, local_files_only)
    try:
        content: Any = (safetensors.torch.load_file if is_safetensors(path) else _unpickle)(path)
    except InputError:
        raise
    # A damaged pickle can raise nearly anything.
    except Exception as error:
        raise InputError(
            f"{path} is not a whole PyTorch or safetensors file ({type(error).__name__}); "
            "was its download cut short?"
        ) from error
    is_trained = isinstance(content, dict) and "model_state" in content
    weights = content.pop("model_state") if is_trained else content
    if not isinstance(weights, dict) or not all(isinstance(t, Tensor) for t in weights.values()):
        raise InputError(f"{location} is neither a state dict nor a checkpoint with model_state")
    if not is_trained:
        return Checkpoint(location, path, weights)
    args = {key: _plain(value) for key, value in (content.pop("args", None) or {}).items()}
    return Checkpoint(location, path, weights, True, args, content)


def write_checkpoint(location: str, content: dict[str, Any]) -> None:
    """Save `content` in PyTorch's format, atomically."""
    with storage.write_atomically(location) as stream:
        torch.save(content, stream)
