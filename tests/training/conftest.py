from functools import partial

import pytest

from tests.models.fixtures import golden_files, small
from tests.training.local import LocalContext
from turnnat_ray.commands import train as stage
from turnnat_ray.commands.options.making import TrainOptions
from turnnat_ray.engine.run import Run
from turnnat_ray.engine.train import TrainWorkers

__all__ = ["golden_files", "small"]


@pytest.fixture
def train_here(monkeypatch):
    """Run the stage with this process as the one worker, which spares Ray's start."""

    def run(recipe, saved=None, **options):
        context = LocalContext(saved)
        with monkeypatch.context() as patch:
            patch.setattr(stage, "Run", partial(Run, in_process=True))
            patch.setattr(stage, "plan_workers", lambda *_: TrainWorkers(1, "cpu"))
            patch.setattr(stage, "fit", lambda run, loop, *others: loop(context))
            return stage.train_model(TrainOptions(recipe=recipe, **options)), context.reported

    return run
