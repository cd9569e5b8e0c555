"""Rules of the source that the import contracts cannot state."""

import re
from collections import Counter
from functools import partial

import grimp
import pytest

from tests.support import ROOT
from turnnat_ray.commands.command import all_commands
from turnnat_ray.eot.detectors.livekit import LiveKitSpec
from turnnat_ray.eot.requests import DetectorWorker
from turnnat_ray.models.settings import ModelSettings
from turnnat_ray.scoring.health import MEASURED, health_row
from turnnat_ray.scoring.measures.catalog import MODULES
from turnnat_ray.vad.settings import VadSettings
from turnnat_ray.work import FunctionWorker, source_hashes

SOURCES = sorted(ROOT.glob("turnnat_ray/**/*.py"))
WORKERS = [
    f"turnnat_ray.{name}"
    for name in (
        "scoring.worker", "scoring.health", "scoring.norms", "scoring.duplex",
        "scoring.transcripts", "eot.point_table", "eot.requests", "eot.words", "perturb.writing",
        "training.caches", "training.gathering",
    )
]  # fmt: skip
"""The modules that compute the rows of some step."""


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
    assert set(MODULES) <= source_hashes(["turnnat_ray.scoring.worker"]).keys()
    spec = LiveKitSpec("livekit", ModelSettings(), VadSettings())
    hashed = source_hashes(DetectorWorker(spec, "cpu", 0, False).modules())
    assert "turnnat_ray.eot.detectors.livekit" in hashed
    assert "turnnat_ray.eot.detectors.fvad" not in hashed


def test_rays_private_interface_is_used_in_one_file():
    private = re.compile(r"ray\._private|ray\.train\.v2|unittest")
    assert [path.name for path in SOURCES if private.search(path.read_text())] == ["ray_compat.py"]


@pytest.mark.parametrize("command", all_commands().values(), ids=all_commands())
def test_what_a_command_names_exists(command):
    assert all(callable(command.resolve(name)) for name in (None, command.spec))


def test_a_function_worker_is_fingerprinted_by_its_functions_code():
    worker = FunctionWorker(partial(health_row, vad=VadSettings(), cache_dir=""), MEASURED)
    assert {"turnnat_ray.scoring.health", "turnnat_ray.call"} <= source_hashes(
        worker.modules()
    ).keys()


def test_no_class_name_has_two_meanings():
    names = Counter(
        name for p in SOURCES for name in re.findall(r"^class ([A-Z]\w*)", p.read_text(), re.M)
    )
    assert [name for name, n in names.items() if n > 1] == []
