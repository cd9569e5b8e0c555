"""Rules of the source that the import contracts cannot state."""

import re

import grimp
import pytest

from tests.support import ROOT
from turnnat_ray.engine.source_code import source_hashes
from turnnat_ray.eot.detectors.livekit import LiveKitSpec
from turnnat_ray.models.settings import ModelSettings
from turnnat_ray.scoring.measures.catalog import MODULES
from turnnat_ray.stages.catalog import COMMANDS
from turnnat_ray.stages.eot.worker import DetectorWorker
from turnnat_ray.vad.settings import VadSettings

SOURCES = sorted(ROOT.glob("turnnat_ray/**/*.py"))
WORKERS = [
    f"turnnat_ray.stages.{path.parent.name}.worker" for path in SOURCES if path.stem == "worker"
]


@pytest.fixture(scope="module")
def imports():
    return grimp.build_graph("turnnat_ray", cache_dir=None)


@pytest.mark.parametrize("worker", WORKERS)
def test_a_workers_fingerprint_covers_all_that_it_imports_and_no_display(imports, worker):
    hashed = source_hashes([worker]).keys()
    assert {
        name for name in imports.find_upstream_modules(worker) if not imports.find_children(name)
    } <= hashed
    assert not [
        name for name in hashed if name.startswith(("turnnat_ray.report", "turnnat_ray.cli"))
    ]


def test_fingerprints_cover_the_modules_that_only_a_table_names():
    assert set(MODULES) <= source_hashes(["turnnat_ray.stages.score.worker"]).keys()
    spec = LiveKitSpec("livekit", ModelSettings(), VadSettings())
    hashed = source_hashes(DetectorWorker(spec, "cpu", 0, False).modules())
    assert "turnnat_ray.eot.window" in hashed
    assert "turnnat_ray.eot.detectors.fvad_model" not in hashed


def test_rays_private_interface_is_used_in_one_file():
    private = re.compile(r"ray\._private|ray\.train\.v2|unittest")
    assert [path.name for path in SOURCES if private.search(path.read_text())] == ["ray_compat.py"]


@pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)
def test_what_a_command_names_exists(command):
    named = filter(None, (command.function, command.needs, command.page))
    assert all(callable(command.resolve(name)) for name in named)
