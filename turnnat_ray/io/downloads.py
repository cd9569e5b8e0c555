"""Getting a file of weights onto this machine, from a path, a URI, a URL or Hugging Face.

A Hugging Face file is written `hf://owner/name@revision/file`.
"""

import os
import posixpath
import re
import shutil
import urllib.request
from http.client import HTTPException
from typing import BinaryIO

from platformdirs import user_cache_dir

from turnnat_ray.errors import InputError
from turnnat_ray.io import storage

CONFIG_FILE = "config.json"
WEIGHTS_FILE = "model.safetensors"
HUB = "hf://"
HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*(@[\w.-]+)?")
TIMEOUT_S = 60
FETCH_ADVICE = "`turnnat fetch` downloads weights ahead of time"


class NotDownloadedError(InputError):
    """Weights that are not on this machine yet, where downloading was ruled out."""

    def __init__(self, message: str, location: str = "") -> None:
        super().__init__(message)
        self.location = location


def weights_dir() -> str:
    """Return `TURNNAT_WEIGHTS_DIR`, or else `weights` in the user's cache folder."""
    return os.environ.get("TURNNAT_WEIGHTS_DIR") or storage.join(
        user_cache_dir("turnnat-ray"), "weights"
    )


def _is_web(location: str) -> bool:
    return location.startswith(("http://", "https://"))


def is_in_bucket(location: str) -> bool:
    """Tell whether weights would be copied from storage, as opposed to downloaded or read here."""
    return storage.is_uri(location) and not _is_web(location) and not location.startswith(HUB)


def require_in_bucket(location: str) -> None:
    """Raise unless a bucket holds this file, or this folder of a model."""
    if not (storage.stamp(storage.join(location, WEIGHTS_FILE)) or storage.stamp(location)):
        raise InputError(f"{location}: no such file")


def _copy(stream: BinaryIO, n_bytes: int | None, target: str) -> None:
    from rich.console import Console
    from rich.progress import DownloadColumn, Progress

    columns = *Progress.get_default_columns(), DownloadColumn()
    with (
        Progress(*columns, console=Console(stderr=True)) as bar,
        storage.write_atomically(target) as file,
    ):
        label = f"Downloading {os.path.basename(target)}"
        counted = bar.wrap_file(stream, n_bytes, description=label) if n_bytes else stream
        shutil.copyfileobj(counted, file)
        if n_bytes and file.tell() != n_bytes:
            raise ConnectionError(f"it broke off after {file.tell():,} of {n_bytes:,} bytes")


def _download(url: str, target: str) -> None:
    try:
        with urllib.request.urlopen(url, timeout=TIMEOUT_S) as response:
            if response.headers.get_content_type() == "text/html":
                raise ConnectionError("the answer was a web page")
            _copy(response, response.length, target)
    except (OSError, HTTPException) as error:
        raise InputError(
            f"cannot download {url}: {error}. Get it another way and save it as {target}"
        ) from None


def _hub_file(location: str, local_files_only: bool) -> str:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    owner, model, name = location.removeprefix(HUB).split("/", 2)
    repository, _, revision = f"{owner}/{model}".partition("@")

    def refusal(reason: str) -> str:
        return (
            f"cannot get {name} of {repository}, which is no folder here: {reason}. Name a folder "
            f"that holds the files of https://huggingface.co/{repository}; {FETCH_ADVICE}"
        )

    try:
        if not local_files_only:
            return hf_hub_download(repository, name, revision=revision or None)
        # The download's own `local_files_only` still contacts the Hub, for its telemetry.
        path = try_to_load_from_cache(repository, name, revision=revision or None)
    # Its errors share no base class: they are the HTTP client's, the system's and its own.
    except Exception as error:
        raise InputError(refusal(str(error).strip().partition("\n")[0])) from None
    if not isinstance(path, str):
        raise NotDownloadedError(refusal("it is not cached"), f"{repository} from Hugging Face")
    return path


def local_file(location: str, local_files_only: bool = False) -> str:
    """Return a path to the file, downloading it to the user's cache if need be."""
    if location.startswith(HUB):
        return _hub_file(location, local_files_only)
    stamp = None if _is_web(location) else storage.stamp(location)
    if not stamp and not _is_web(location):
        raise InputError(f"{location}: no such file")
    if not storage.is_uri(location):
        return location
    # Files of one folder stay together, as transformers needs its two to.
    folder, name = posixpath.split(location)
    target = storage.join(weights_dir(), storage.fingerprint(folder), storage.safe_name(name))
    if stamp:
        copied = f"{target}.stamp"
        is_there = storage.exists(target) and storage.exists(copied)
        if not is_there or storage.read_json(copied) != list(stamp):
            with storage.open_read(location) as stream:
                _copy(stream, stamp.size_bytes, target)
            storage.write_json(copied, stamp)
    elif not storage.exists(target):
        if local_files_only:
            raise NotDownloadedError(f"{location} is not yet at {target}; {FETCH_ADVICE}", location)
        _download(location, target)
    return target


def in_repository(source: str, name: str) -> str:
    """Return the location of a file in a folder or a Hugging Face repository."""
    if HUB_ID.fullmatch(source) and not os.path.isdir(source):
        return f"{HUB}{source}/{name}"
    return storage.join(storage.absolute(source), name)


def pinned(source: str, local_files_only: bool) -> str:
    """Return a name for a folder or repository that means the same files on every node."""
    location = in_repository(source, CONFIG_FILE)
    if not location.startswith(HUB):
        return storage.parent(location)
    commit = os.path.basename(storage.parent(local_file(location, local_files_only)))
    return f"{source.partition('@')[0]}@{commit}"
