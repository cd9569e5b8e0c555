"""Following each guide as a new user would, in a copy of the clone where the demo has run.

Left out are the commands that install, and those that need a real cluster.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from tests.guides import GUIDES, blocks_of, change_files
from tests.printed import shows
from tests.support import ROOT, TURNNAT

pytestmark = [pytest.mark.ray, pytest.mark.large_model]


def shell(script, clone):
    """Run a script in the clone, where `turnnat` is the clone's own code."""
    programs = {"turnnat": TURNNAT, "pytest": [sys.executable, "-m", "pytest"]}
    script = "".join(f'{n}() {{ {shlex.join(p)} "$@"; }}\n' for n, p in programs.items()) + script
    variables = os.environ | {"PYTHONPATH": str(clone), "COLUMNS": "80"}
    return subprocess.run(
        ["bash", "-e", "-c", script],
        cwd=clone,
        env=variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
    )


@pytest.fixture(scope="module")
def after_the_demo(tmp_path_factory):
    clone = tmp_path_factory.mktemp("clone")
    for folder in ("turnnat_ray", "jobs"):
        shutil.copytree(ROOT / folder, clone / folder)
    (clone / "data").mkdir()
    done = shell("turnnat demo", clone)
    assert done.returncode == 0, done.stdout
    return clone


def assert_shown(sample, printed):
    for part in sample.split("...\n"):
        assert shows(printed, part), f"{part}\nis not in:\n{printed}"


@pytest.mark.parametrize("name", ["perturb-and-score", "score"])
def test_the_readme_gives_what_it_shows(name, after_the_demo, tmp_path):
    text = (ROOT / "README.md").read_text()
    found = re.findall(r"```sh\n(turnnat (\S+) [^`]*)```\s+```text\n([^`]*)", text)
    assert len(found) == text.count("```text")
    ((command, sample),) = [(command, sample) for command, own, sample in found if own == name]
    done = shell(command, shutil.copytree(after_the_demo, tmp_path / "clone"))
    assert done.returncode == 0, done.stdout
    assert_shown(sample, done.stdout)


@pytest.mark.parametrize("guide", sorted(path.name for path in GUIDES.glob("*.md")))
def test_a_guide_gives_what_it_shows(guide, after_the_demo, tmp_path):
    clone, printed = shutil.copytree(after_the_demo, tmp_path / "clone"), None
    for block in blocks_of(guide):
        change_files(block, clone)
        if block.kind == "sh":
            done, code = shell(block.text, clone), re.search(r"# exits with (\d+)", block.text)
            assert done.returncode == (int(code[1]) if code else 0), block.text + done.stdout
            printed = done.stdout
        elif block.kind == "text":
            assert_shown(block.text, printed)
    assert printed is not None
