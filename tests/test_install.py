"""What `make install` and a cluster's nodes do before pip installs the dependencies."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from functools import partial

import pytest
import yaml
from packaging.specifiers import SpecifierSet

from tests.engine.servers import free_port
from tests.support import ROOT
from tools.check_platform import problem_with

SCRIPT = "tools/install_cpu_torch.sh"
NODE_SCRIPT = "deploy/install_dependencies.sh"


def test_make_and_pip_accept_the_same_pythons():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for minor in range(9, 18):
        is_accepted = f"3.{minor}.1" in SpecifierSet(project["requires-python"])
        assert is_accepted == (not problem_with((3, minor), "Linux", "x86_64"))
    assert not problem_with((3, 12), "Darwin", "arm64")
    assert "Apple silicon" in problem_with((3, 12), "Darwin", "x86_64")
    assert "macOS 14" in problem_with((3, 12), "Darwin", "arm64", macos=13)


@pytest.fixture
def install(tmp_path):
    """Run the script in a new environment, against an index whose torch is an empty package."""
    if sys.platform != "linux":
        pytest.skip("only Linux has a choice of builds")
    (tmp_path / "index/torch").mkdir(parents=True)
    name = "torch-1.0+cpu-py3-none-any.whl"
    (tmp_path / "index/torch/index.html").write_text(f'<a href="{name}">{name}</a>')
    with zipfile.ZipFile(tmp_path / "index/torch" / name, "w") as wheel:
        for file, text in {
            "METADATA": "Metadata-Version: 2.1\nName: torch\nVersion: 1.0+cpu\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "RECORD": "",
        }.items():
            wheel.writestr(f"torch-1.0+cpu.dist-info/{file}", text)
    (tmp_path / "constraints.txt").write_text("torch==1.0\n")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    # Lending it our pip is quicker than installing one.
    (tmp_path / "lent").mkdir()
    (tmp_path / "lent/pip").symlink_to(pytest.importorskip("pip").__path__[0])

    def run(has_card=False, script=None, **variables):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\nexit {0 if has_card else 9}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
        environment = {
            "PATH": f"{tmp_path}:{os.environ['PATH']}",
            "PYTHONPATH": str(tmp_path / "lent"),
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "TORCH_CPU_INDEX": (tmp_path / "index").as_uri(),
        }
        command = [ROOT / SCRIPT, tmp_path / "venv/bin/python", tmp_path / "constraints.txt"]
        command = [script, tmp_path / "venv"] if script else command
        done = subprocess.run(
            command, env=environment | variables, capture_output=True, text=True, check=True
        )
        return [path.name for path in tmp_path.glob("venv/lib/*/site-packages/torch*")], done

    return run


@pytest.mark.slow
def test_the_cpu_build_is_installed_once_and_only_where_no_card_is_wanted(install):
    assert not install(has_card=True)[0]
    assert not install(TORCH="cuda")[0]
    assert install()[0] == ["torch-1.0+cpu.dist-info"]
    assert not install()[1].stdout


@pytest.mark.slow
def test_an_index_out_of_reach_leaves_the_choice_to_pip(install):
    installed, done = install(TORCH_CPU_INDEX=f"http://127.0.0.1:{free_port()}")
    assert not installed
    assert "pip will take its default" in done.stderr


@pytest.mark.slow
def test_a_node_installs_only_when_its_versions_or_its_card_have_changed(install, tmp_path):
    for script in (SCRIPT, NODE_SCRIPT):
        (tmp_path / script).parent.mkdir()
        shutil.copy(ROOT / script, tmp_path / script)
    (tmp_path / "pyproject.toml").write_text('[project]\ndependencies = ["torch"]')
    (tmp_path / "venv/bin/pip").touch(0o755)
    node = partial(install, script=tmp_path / NODE_SCRIPT, EXTRAS="", PYTHON=sys.executable)
    # The only PyTorch within reach is the CPU build, which the first script fetches.
    node = partial(node, PIP_INDEX_URL=(tmp_path / "empty").as_uri())
    assert node()[0] == ["torch-1.0+cpu.dist-info"]
    assert node(PYTHONPATH="")[0]  # This one has no pip, and needs none.
    (tmp_path / "constraints.txt").write_text("torch==1.0\nother==2\n")
    with pytest.raises(subprocess.CalledProcessError):
        node(PYTHONPATH="")
    with pytest.raises(subprocess.CalledProcessError) as failure:
        node(has_card=True)
    assert "torch" in failure.value.stderr
    assert not list(tmp_path.glob("venv/lib/*/site-packages/torch*"))


def test_make_chooses_torch_before_pip_does():
    for target in ("install", "install-dev"):
        command = ["make", "--dry-run", "--always-make", target]
        commands = subprocess.check_output(command, cwd=ROOT, text=True)
        assert commands.index(SCRIPT) < commands.index("pip install")


def test_an_aws_node_gets_the_files_of_its_installation_in_the_clones_layout():
    mounts = yaml.safe_load((ROOT / "cluster.yaml").read_text())["file_mounts"]
    needed = [NODE_SCRIPT, *re.findall(r'"\$root/([^"]+)"', (ROOT / NODE_SCRIPT).read_text())]
    assert mounts == {f"~/turnnat/{file}": file for file in needed}
