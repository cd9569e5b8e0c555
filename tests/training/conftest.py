import pytest

from tests.models.fixtures import golden_files, small
from tests.training.local import LocalHarness
from turnnat_ray.stages import train as stage
from turnnat_ray.stages.options.train import TrainOptions

__all__ = ["golden_files", "small"]


@pytest.fixture
def train_here(monkeypatch):
    """Run the stage with this process as the one worker, which spares Ray Train's start."""

    def run(recipe, saved=None, **options):
        harness = LocalHarness(saved)
        with monkeypatch.context() as patch:
            patch.setattr(stage, "fit", lambda run, loop, *others: loop(harness))
            return stage.train_model(TrainOptions(recipe=recipe, **options)), harness.reported

    return run
