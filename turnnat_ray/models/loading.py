"""From settings to a model: described once by the driver, loaded by each worker."""

from functools import lru_cache
from typing import TYPE_CHECKING

from turnnat_ray.models.info import ModelInfo
from turnnat_ray.models.settings import ModelSettings
from turnnat_ray.models.timing_info import BUILT_IN_WEIGHTS, describe_timing

if TYPE_CHECKING:
    from turnnat_ray.models.base import FvadModel


def describe_model(settings: ModelSettings) -> ModelInfo:
    return describe_timing(settings.checkpoint)


@lru_cache(maxsize=1)
def load_model(info: ModelInfo) -> "FvadModel":
    from turnnat_ray.models.timing import TimingModel

    return TimingModel.load(info.checkpoint or BUILT_IN_WEIGHTS, info)
