import os

import pytest

from tests.support import DEMO, SHARED
from turnnat_ray.corpus.manifest import read_recordings
from turnnat_ray.corpus.settings import InputSettings


@pytest.fixture(scope="session", autouse=True)
def cache_dir(tmp_path_factory):
    """Keep the suite away from the user's own cache and cluster."""
    os.environ.pop("RAY_ADDRESS", None)
    os.environ["TURNNAT_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))
    # Ray's workers must import the test modules whose classes they are sent.
    os.environ["PYTHONPATH"] = str(DEMO.parents[2])
    return os.environ["TURNNAT_CACHE_DIR"]


@pytest.fixture(scope="session")
def shared():
    if not (SHARED / "golden").is_dir():
        pytest.skip("needs the reference data in ../shared, which is not part of the project")
    return SHARED


@pytest.fixture(scope="session")
def demo_recordings():
    return read_recordings(str(DEMO / "synthetic.csv"), InputSettings())
