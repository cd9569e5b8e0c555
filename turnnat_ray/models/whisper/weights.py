"""Finding Whisper's published weights, and converting them once on each machine."""

import logging
import os
import re
import shutil
from dataclasses import dataclass
from importlib.util import find_spec

from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.io.downloads import (
    CONFIG_FILE,
    HUB,
    WEIGHTS_FILE,
    in_repository,
    local_file,
    pinned,
    weights_dir,
)
from turnnat_ray.models.whisper.settings import WhisperSettings

log = logging.getLogger(__name__)

TOKENIZER_FILE = "tokenizer.json"
GENERATION_FILE = "generation_config.json"
FILES = (CONFIG_FILE, GENERATION_FILE, TOKENIZER_FILE, "tokenizer_config.json", WEIGHTS_FILE)
QUANTIZATION = "int8"
_SIZE = re.compile(r"(tiny|base|small|medium)(\.en)?|large(-v\d)?(-turbo)?")
_PACKAGES = ("ctranslate2", "faster_whisper", "transformers")


@dataclass(frozen=True)
class WhisperInfo:
    """A Whisper model, named so that every node finds the same files."""

    source: str
    """A folder, or a Hugging Face id with its commit."""
    version: str
    """What its words depend on: that id, or a hash of the folder's files."""
    languages: tuple[str, ...]
    local_files_only: bool = False

    def require_language(self, code: str | None) -> None:
        """Raise if a language is stated that it cannot transcribe."""
        if code is not None and code not in self.languages:
            raise InputError(
                f"this Whisper knows no language {code!r}; it takes {', '.join(self.languages)}"
            )


def require_extra() -> None:
    """Raise unless the recogniser's packages are installed."""
    if missing := [name for name in _PACKAGES if not find_spec(name)]:
        raise InputError(
            f"transcribing needs {missing[0]}; install it with: pip install 'turnnat-ray[whisper]'"
        )


def describe_whisper(settings: WhisperSettings) -> WhisperInfo:
    """Pin and check the model that the settings name, without loading it."""
    require_extra()
    name, offline = settings.whisper_model, settings.local_files_only
    if _SIZE.fullmatch(name) and not os.path.isdir(name):
        name = f"openai/whisper-{name}"
    is_on_hub = in_repository(name, CONFIG_FILE).startswith(HUB)
    missing = [f for f in FILES if not is_on_hub and not storage.exists(in_repository(name, f))]
    if missing:
        raise InputError(
            f"--whisper-model {name} is no size (tiny, base, small, medium, large-v3), no "
            f"Hugging Face id, and no folder with {', '.join(missing)}"
        )
    source = pinned(name, offline)

    def path_of(file: str) -> str:
        return local_file(in_repository(source, file), offline)

    config = storage.read_json(path_of(CONFIG_FILE))
    if not isinstance(config, dict) or config.get("model_type") != "whisper":
        raise InputError(f"--whisper-model {name} is no Whisper model in transformers' format")
    tokens = storage.read_json(path_of(GENERATION_FILE)).get("lang_to_id") or ["en"]
    languages = tuple(sorted(token.strip("<|>") for token in tokens))
    if is_on_hub:
        return WhisperInfo(source, source, languages, offline)
    version = storage.fingerprint([storage.sha256(path_of(file)) for file in FILES])
    return WhisperInfo(source, version, languages, offline)


def _convert(info: WhisperInfo, target: str) -> None:
    from ctranslate2.converters import TransformersConverter
    from transformers.utils import logging as transformers_logging

    paths = [local_file(in_repository(info.source, file), info.local_files_only) for file in FILES]
    log.info("Converting %s, once, into %s", info.source, target)
    transformers_logging.disable_progress_bar()
    partial = f"{target}.partial"
    try:
        converter = TransformersConverter(storage.parent(paths[0]), copy_files=[TOKENIZER_FILE])
        converter.convert(partial, quantization=QUANTIZATION, force=True)
        os.rename(partial, target)
    # A damaged file raises whatever its own reader does.
    except Exception as error:
        storage.raise_if_full(error, target)
        raise InputError(f"cannot convert {info.source}: {error}") from None
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def converted_folder(info: WhisperInfo) -> str:
    """Return the model's folder in CTranslate2's format, which is whole if it is there."""
    from filelock import FileLock

    target = storage.join(weights_dir(), "whisper", storage.fingerprint(info.version, QUANTIZATION))
    if not os.path.isdir(target):
        os.makedirs(storage.parent(target), exist_ok=True)
        with FileLock(f"{target}.lock"):
            if not os.path.isdir(target):
                _convert(info, target)
    return target
