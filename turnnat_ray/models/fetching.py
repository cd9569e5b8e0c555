"""Getting a model's weights onto this machine ahead of need."""

from collections.abc import Iterator

from turnnat_ray.io.downloads import WEIGHTS_FILE, in_repository, local_file
from turnnat_ray.models.audio_info import describe_mimi
from turnnat_ray.models.loading import describe_model, load_model
from turnnat_ray.models.settings import MimiSettings, ModelSettings
from turnnat_ray.models.timing import load_timing_model
from turnnat_ray.models.whisper.settings import WhisperSettings
from turnnat_ray.models.whisper.transcriber import Transcriber
from turnnat_ray.models.whisper.weights import converted_folder


def fetch(settings: MimiSettings | WhisperSettings) -> Iterator[str]:
    """Download and check the weights of a model, Mimi or Whisper, and yield their paths."""
    settings = settings.model_copy(update={"local_files_only": False})
    if not isinstance(settings, MimiSettings):
        (transcriber := Transcriber.of(settings)).setup()
        yield converted_folder(transcriber.model)
        return
    if isinstance(settings, ModelSettings):
        info = describe_model(settings)
        (load_model if info.sample_rate else load_timing_model)(info)
        if info.checkpoint:
            yield local_file(info.checkpoint)
        mimi = info.mimi
    else:
        mimi = describe_mimi(settings)
    if mimi:
        yield local_file(in_repository(mimi.source, WEIGHTS_FILE))
