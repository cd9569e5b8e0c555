"""`turnnat_ray.judge`: one conversation, by the very worker that `score` runs."""

from contextlib import nullcontext
from functools import lru_cache
from typing import Any

from turnnat_ray.engine.devices import local_device
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.libraries import one_numpy_thread
from turnnat_ray.memory.guest import as_guest_of_torch
from turnnat_ray.memory.inputs import HeldSettings, recording_of
from turnnat_ray.memory.judged import Judged
from turnnat_ray.models.info import ModelInfo
from turnnat_ray.models.loading import backend_named, describe_model
from turnnat_ray.models.settings import ModelSettings
from turnnat_ray.models.whisper.settings import WhisperSettings
from turnnat_ray.models.whisper.transcriber import Transcriber
from turnnat_ray.scoring.tables import TableLayout
from turnnat_ray.stages.score.options import JudgingSettings
from turnnat_ray.stages.score.steps import make_worker, require_audio, rules_of


class JudgeOptions(HeldSettings, JudgingSettings):
    """What `judge` takes as keywords."""


@lru_cache(maxsize=1)
def _model(settings: ModelSettings, *_stamps: object) -> ModelInfo:
    return describe_model(settings)


@lru_cache(maxsize=1)
def _transcriber(settings: WhisperSettings) -> Transcriber:
    return Transcriber.of(settings)


def judge(
    audio: Any, second_audio: Any = None, *, sample_rate: float | None = None, **options: Any
) -> Judged:
    """Judge one conversation as `turnnat score` does, in this process and with no file written.

    `audio` is an array or a tensor of [2, samples] or [samples, 2], two mono ones, a path, two
    paths, or a list of (start_s, end_s[, text]) for each speaker. Arrays need their `sample_rate`.
    `options` are those of `JudgeOptions`, such as `speakers`, `score_from` and `checkpoint`.

    >>> judged = judge([(0, 3), (9, 12)], [(5.5, 8.5)], speakers="caller,agent")
    >>> judged.faults["sentence"].to_pylist()
    ['0:03 agent replied after 2.5 s']
    """
    settings = JudgeOptions(**options)
    recording = recording_of(audio, second_audio, sample_rate, settings)
    may_need_torch = settings.whisper or backend_named(settings) != "timing"
    with one_numpy_thread(), as_guest_of_torch() if may_need_torch else nullcontext():
        # A training loop may write its checkpoint anew under the same name.
        weights = filter(None, (settings.checkpoint, settings.vap_ckpt))
        model = _model(ModelSettings.part_of(settings), *map(storage.stamp, weights))
        require_audio(model, [recording])
        transcriber = _transcriber(settings.whisper) if settings.whisper else None
        device = local_device(settings) if model.sample_rate or transcriber else None
        worker = make_worker(settings, model, rules_of(settings), transcriber, device, None, map)
        worker.setup()
        (row,) = worker.process_all([recording])
    if isinstance(row, str):
        raise InputError(row)
    return Judged(recording, row, TableLayout(settings, single=True))
