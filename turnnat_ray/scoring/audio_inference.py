"""Running a model that hears audio over many recordings, in batches of windows of like length."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import tee
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from turnnat_ray.arrays import Floats
from turnnat_ray.audio.source import AudioSource, read_excerpt
from turnnat_ray.call import Call
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.errors import InputError, RunError, attempt
from turnnat_ray.models.base import Batch, FvadModel
from turnnat_ray.models.info import ModelInfo
from turnnat_ray.scoring.dialog_nll import FrameNll
from turnnat_ray.scoring.frames import Targets, Window, batches_by_length, count_frames, windows
from turnnat_ray.scoring.settings import ScoreSettings
from turnnat_ray.timing.labels import frame_stride

Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]
"""Like `map`, but free to work elsewhere and ahead."""

# Windows in one batch differ by less than this.
LENGTH_BUCKET_S = 5


class ScoredAudio(NamedTuple):
    """A call, and the model's NLL of it."""

    call: Call
    nll: FrameNll


@dataclass
class _Clip:
    index: int
    source: AudioSource
    call: Call
    targets: Targets
    parts: dict[Window, FrameNll] = field(default_factory=dict)


_Piece = tuple[_Clip, Window]


def read_window(info: ModelInfo, source: AudioSource, window: Window) -> Floats:
    """Return the [2, samples] audio of a window of frames, at the model's sample rate."""
    start, stop = (frame * info.samples_per_frame for frame in (window.start, window.stop))
    return read_excerpt(source, info.sample_rate or 0, start, stop)


def _read_batch(info: ModelInfo, wanted: list[tuple[AudioSource, Window]]) -> list[Any]:
    return [attempt(read_window, info, *one) for one in wanted]


def _predict(model: FvadModel, pieces: list[_Piece], audio: list[Floats]) -> list[Tensor]:
    """Return each piece's logits, halving a batch that does not fit the GPU."""
    n_samples, stride = max(one.shape[1] for one in audio), frame_stride(model.info.frame_hz)
    waveform = np.zeros((len(audio), 2, n_samples), np.float32)
    activity = np.zeros((len(audio), 2, n_samples // model.info.samples_per_frame * stride), bool)
    for row, ((clip, window), samples) in enumerate(zip(pieces, audio, strict=True)):
        own = clip.call.speech.published_activity[:, window.start * stride : window.stop * stride]
        waveform[row, :, : samples.shape[1]], activity[row, :, : own.shape[1]] = samples, own
    try:
        return list(model.predict(Batch(torch.from_numpy(activity), torch.from_numpy(waveform))))
    except torch.OutOfMemoryError:
        if len(pieces) == 1:
            raise RunError("one window does not fit the GPU's memory; lower --chunk-s") from None
    # Outside the handler, whose traceback would keep the failed batch's memory.
    halves = slice(len(pieces) // 2), slice(len(pieces) // 2, None)
    return [logits for half in halves for logits in _predict(model, pieces[half], audio[half])]


def audio_frame_nll(
    model: FvadModel,
    recordings: Sequence[Recording],
    load: Callable[[Recording], Call],
    settings: ScoreSettings,
    batch_size: int = 1,
    mapper: Mapper = map,
) -> list[ScoredAudio | Exception]:
    """Return each recording's NLL, or what went wrong with it.

    All decoding and speech detection goes through `mapper`. Only the audio of the batches that
    it has in hand is in memory, however long the recordings are.
    """
    info, clips = model.info, list[_Clip]()
    errors: dict[int, Exception] = {}

    def pieces() -> Iterator[_Piece]:
        for index, call in enumerate(mapper(partial(attempt, load), recordings)):
            if isinstance(call, Exception):
                errors[index] = call
            elif not isinstance(source := recordings[index].source, AudioSource):
                errors[index] = InputError(f"{info.name} needs audio, and this is only timing")
            else:
                speech, activity = call.speech, call.speech.published_activity
                n_frames = count_frames(info, activity, speech.duration_s)
                targets = Targets(activity, n_frames, info, settings)
                source = replace(source, allow_mono=speech.is_mono)
                clips.append(clip := _Clip(index, source, call, targets))
                yield from ((clip, window) for window in windows(n_frames, info))

    bucket_frames = LENGTH_BUCKET_S * info.frame_hz
    batches, ahead = tee(batches_by_length(pieces(), lambda n: n // bucket_frames, batch_size))
    wanted = ([(clip.source, window) for clip, window in batch] for batch in ahead)
    for batch, audio in zip(batches, mapper(partial(_read_batch, info), wanted), strict=True):
        readable, samples = [], []
        for piece, read in zip(batch, audio, strict=True):
            if isinstance(read, Exception):
                errors[piece[0].index] = read
            else:
                readable.append(piece)
                samples.append(read)
        predicted = _predict(model, readable, samples) if readable else []
        for (clip, window), logits in zip(readable, predicted, strict=True):
            kept = logits[window.first_kept - window.start : window.length]
            if not kept.isfinite().all():
                errors[clip.index] = InputError(f"{info.name} gave NaN or infinite outputs")
            clip.parts[window] = clip.targets.nll(kept.numpy(), window.first_kept)

    results: dict[int, ScoredAudio | Exception] = {
        clip.index: ScoredAudio(
            clip.call, FrameNll.joined([clip.parts[w] for w in sorted(clip.parts)], info.frame_hz)
        )
        for clip in clips
    }
    return [errors.get(index) or results[index] for index in range(len(recordings))]
