"""Running Whisper: from pieces of speech to their words, a few windows at a time."""

import ctypes
import logging
import os
import platform
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from importlib import metadata
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from turnnat_ray.arrays import Floats
from turnnat_ray.audio.resample import read_resampled
from turnnat_ray.audio.source import ConversationAudio
from turnnat_ray.errors import InputError
from turnnat_ray.models.whisper.weights import (
    QUANTIZATION,
    TOKENIZER_FILE,
    WhisperInfo,
    converted_folder,
    require_extra,
)
from turnnat_ray.models.whisper.windows import (
    WINDOW_MS,
    HeardWord,
    SpeechPiece,
    Window,
    assign,
    doubted_pieces,
    is_invented,
    is_loop,
    pack,
)

KEPT_BYTES = 1 << 29
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8

WORKER_ENVIRONMENT = (("MALLOC_ARENA_MAX", "1"),)
"""Does the work of `keep_buffers` in a Ray worker, which starts its threads before that runs."""


def keep_buffers() -> None:
    """Make glibc keep freed buffers, for the whole process. Without glibc this does nothing.

    It would hand each back to the system, and faulting them in again takes a quarter of the
    encoder's time.
    """
    if platform.libc_ver()[0] == "glibc":
        for option in ((_M_MMAP_MAX, 0), (_M_TRIM_THRESHOLD, KEPT_BYTES), (_M_ARENA_MAX, 1)):
            ctypes.CDLL(None).mallopt(*option)


log = logging.getLogger(__name__)

GPU_REMEDY = (
    "on Linux for x86-64, `pip install nvidia-cublas-cu12` brings the library that it needs"
)
SAMPLE_RATE = 16_000
FEATURE_MS, STEP_MS = 10, 20
"""The step of the model's input, and that of the times which it gives."""
MAX_TOKENS = 440
"""With the prompt, these fit the model's 448 places."""
MAX_TOKENS_PER_S, SPARE_TOKENS = 16, 24
"""Enough for scripts that take several tokens a syllable. It ends a short window's loop early."""
UNREPEATED_TOKENS = 4


def _stored(batches: Sequence[Floats]) -> Any:
    from ctranslate2 import StorageView

    return StorageView.from_array(np.ascontiguousarray(np.concatenate(batches)))


class Whisper:
    """A loaded model. It keeps nothing from one window to the next."""

    def __init__(self, folder: str, device: str) -> None:
        import ctranslate2
        from faster_whisper.feature_extractor import FeatureExtractor
        from tokenizers import Tokenizer

        # Ray sets this to a worker's CPUs. Without it, CTranslate2 chooses.
        n_threads = os.environ.get("OMP_NUM_THREADS", "")
        self._model = ctranslate2.models.Whisper(
            folder,
            device,
            compute_type=QUANTIZATION if device == "cpu" else "auto",
            intra_threads=int(n_threads) if n_threads.isdecimal() else 0,
        )
        self._vocabulary = Tokenizer.from_file(os.path.join(folder, TOKENIZER_FILE))
        self._features = FeatureExtractor(feature_size=self._model.n_mels)

    def encode(self, samples: Floats) -> Floats:
        """Take a whole window at `SAMPLE_RATE`, and return its encoding as a batch of one."""
        features = self._features(samples, padding=0)[None].astype(np.float32)
        return np.array(self._model.encode(_stored([features]), to_cpu=True))

    def languages(self, encoded: Floats) -> dict[str, float]:
        """Return each language's probability."""
        if not self._model.is_multilingual:
            return {"en": 1}
        (found,) = self._model.detect_language(_stored([encoded]))
        return {token.strip("<|>"): probability for token, probability in found}

    def _timed(
        self, encoded: Floats, length_ms: int, tokens: list[int], tokenizer: Any
    ) -> list[HeardWord]:
        (aligned,) = self._model.align(
            _stored([encoded]), tokenizer.sot_sequence, [tokens], length_ms // FEATURE_MS
        )
        token_numbers, steps = np.array(aligned.alignments).T
        # The path has a row for each token, and one for the end of the text.
        starts_ms = STEP_MS * steps[np.searchsorted(token_numbers, np.arange(len(tokens) + 1))]
        texts, grouped = tokenizer.split_tokens_on_unicode(tokens)
        bounds_ms = starts_ms[np.cumsum([0, *map(len, grouped)])].tolist()
        return list(map(HeardWord, texts, bounds_ms, bounds_ms[1:]))

    def tokens(
        self, encoded: Sequence[Floats], lengths_ms: Sequence[int], language: str, may_repeat: bool
    ) -> list[list[HeardWord]]:
        """Return the timed tokens of each of some windows, whose sound ends at `lengths_ms`."""
        from faster_whisper.tokenizer import Tokenizer

        tokenizer = Tokenizer(self._vocabulary, self._model.is_multilingual, "transcribe", language)
        n_tokens = SPARE_TOKENS + MAX_TOKENS_PER_S * max(lengths_ms) // 1000
        results = self._model.generate(
            _stored(encoded),
            [[*tokenizer.sot_sequence, tokenizer.no_timestamps]] * len(encoded),
            beam_size=1,
            max_length=2 * min(MAX_TOKENS, n_tokens),  # CTranslate2 writes at most half of this.
            no_repeat_ngram_size=0 if may_repeat else UNREPEATED_TOKENS,
            suppress_tokens=[-1, *tokenizer.non_speech_tokens],
            return_scores=True,
            return_no_speech_prob=True,
        )
        timed = []
        for own, length_ms, result in zip(encoded, lengths_ms, results, strict=True):
            tokens = [token for token in result.sequences_ids[0] if token < tokenizer.eot]
            is_kept = tokens and not is_invented(result.no_speech_prob, result.scores[0])
            timed.append(self._timed(own, length_ms, tokens, tokenizer) if is_kept else [])
        return timed


def _on_gpu(folder: str) -> Whisper:
    """CTranslate2 needs cuBLAS 12, where PyTorch brings 13. Pip's copy is off the loader's path."""
    with suppress(metadata.PackageNotFoundError):
        files = {file.name: file for file in metadata.files("nvidia-cublas-cu12") or ()}
        for name in filter(files.__contains__, ("libcublasLt.so.12", "libcublas.so.12")):
            ctypes.CDLL(str(files[name].locate()), ctypes.RTLD_GLOBAL)
    whisper = Whisper(folder, "cuda")
    whisper.encode(np.zeros(30 * SAMPLE_RATE, np.float32))  # Only now are the libraries looked for.
    return whisper


@lru_cache(maxsize=1)
def load_whisper(info: WhisperInfo, device: str = "cpu") -> Whisper:
    """Return the model, which stays loaded in this process. The device `auto` tries a GPU first."""
    require_extra()
    folder = converted_folder(info)
    if device != "cpu":
        try:
            return _on_gpu(folder)
        except (RuntimeError, ValueError, OSError) as error:
            problem = f"Whisper cannot use the GPU ({error}); {GPU_REMEDY}"
        if device == "cuda":
            raise InputError(f"{problem}, and --device auto falls back to the CPU")
        log.warning("%s. It runs on the CPU", problem)
    keep_buffers()
    try:
        return Whisper(folder, "cpu")
    except (RuntimeError, ValueError) as error:
        raise InputError(
            f"cannot load Whisper: {error}; remove {folder} to convert it again"
        ) from None


SAMPLES_PER_MS = SAMPLE_RATE // 1000
BATCH_WINDOWS = 6
"""This many windows of a recording are decoded together, which halves the time of a token."""
SECOND_GAP_MS = 1000
"""The silence between pieces on a second try, as the same layout would fail again."""
LANGUAGE_WINDOWS = 2
"""How many of the first windows decide the language."""

Heard = dict[SpeechPiece, list[HeardWord]]


class WindowBatch(NamedTuple):
    """Some windows, and each one's encoding."""

    windows: list[Window]
    encoded: list[Floats]

    @property
    def lengths_ms(self) -> list[int]:
        return [window[-1].heard_to_ms for window in self.windows]


def window_samples(audio: ConversationAudio, window: Window) -> Floats:
    """Return a window's sound: its pieces, each from its own channel, and silence."""
    samples = np.zeros(WINDOW_MS * SAMPLES_PER_MS, np.float32)
    for piece, shift_ms in window:
        first, stop = SAMPLES_PER_MS * piece.heard_from_ms, SAMPLES_PER_MS * piece.heard_to_ms
        own = read_resampled(audio.read, audio.sample_rate, SAMPLE_RATE, first, stop)[piece.channel]
        at = first + SAMPLES_PER_MS * shift_ms
        samples[at : at + len(own)] = own
    return samples


def _batches(
    whisper: Whisper, audio: ConversationAudio, windows: Sequence[Window]
) -> Iterator[WindowBatch]:
    waiting = iter(windows)
    while batch := list(islice(waiting, BATCH_WINDOWS)):
        yield WindowBatch(
            batch, [whisper.encode(window_samples(audio, window)) for window in batch]
        )


def _likeliest_language(whisper: Whisper, batch: WindowBatch) -> str:
    votes: dict[str, float] = defaultdict(float)
    for length_ms, encoded in zip(batch.lengths_ms, batch.encoded[:LANGUAGE_WINDOWS], strict=False):
        for code, probability in whisper.languages(encoded).items():
            votes[code] += probability * length_ms
    return max(votes, key=votes.__getitem__)


def _by_window(
    whisper: Whisper, batches: Iterable[WindowBatch], language: str, may_repeat: bool
) -> Iterator[Heard]:
    for batch in batches:
        tokens = whisper.tokens(batch.encoded, batch.lengths_ms, language, may_repeat)
        yield from map(assign, batch.windows, tokens)


def transcribe_pieces(
    whisper: Whisper, audio: ConversationAudio, pieces: Sequence[SpeechPiece], language: str | None
) -> tuple[Heard, str]:
    """Return each piece's words, and the language, which is detected if none is given.

    Pieces on which Whisper loops, or which it skips, get a second try with repetition forbidden. A
    piece that still loops gets no words.
    """
    batches = _batches(whisper, audio, pack(pieces))
    first = next(batches)
    language = language or _likeliest_language(whisper, first)
    heard: Heard = {}
    doubted: list[SpeechPiece] = []
    for found in _by_window(whisper, chain([first], batches), language, may_repeat=True):
        doubted += doubted_pieces(found)
        heard |= found
    again = _batches(whisper, audio, pack(doubted, SECOND_GAP_MS))
    for found in _by_window(whisper, again, language, may_repeat=False):
        heard |= found
    return {piece: own for piece, own in heard.items() if not is_loop(piece, own)}, language
