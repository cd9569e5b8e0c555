import os

import pytest

from tests.support import DEMO, SHARED
from turnnat_ray.corpus.manifest import read_recordings
from turnnat_ray.corpus.settings import InputSettings
from turnnat_ray.engine import cluster as ray_cluster
from turnnat_ray.engine import small_jobs


@pytest.fixture(scope="session", autouse=True)
def cache_dir(tmp_path_factory):
    """Keep the suite away from the user's own cache, cluster and terminal."""
    os.environ.pop("RAY_ADDRESS", None)
    os.environ.pop("COLUMNS", None)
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


MARKERS_OF_FIXTURES = {
    "cluster": "cluster",
    "s3": "cluster",
    "browser": "browser",
    "firefox": "browser",
    "dualturn": "large_model",
}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        for fixture in MARKERS_OF_FIXTURES.keys() & item.fixturenames:
            item.add_marker(MARKERS_OF_FIXTURES[fixture])


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Keep Ray out of the quick tests, and out of the fixtures that they set up."""

    def refuse(address):
        pytest.fail("this test reached Ray: mark it `ray`, or give the stage 0 workers")

    with pytest.MonkeyPatch.context() as patch:
        if not any(map(item.get_closest_marker, ("ray", "cluster"))):
            patch.setattr(ray_cluster, "connect", refuse)
        else:  # Or it would depend on whether an earlier test has started Ray.
            patch.setattr(small_jobs, "RAY_START_S", 0)
        return (yield)
