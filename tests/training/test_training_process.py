"""What `turnnat train` does as a process: the addresses that it uses, and how it stops."""

import ipaddress
import json
import os
import re
import shutil
import signal
import subprocess

import pytest
import yaml

from tests.support import TURNNAT, timing_corpus, wait_until
from turnnat_ray.commands.options.making import TrainOptions
from turnnat_ray.commands.train import train_model

LOOPBACK_ONLY = ["unshare", "--map-root-user", "--net"]
LOOPBACK_ONLY += ["sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
TRACE = ["strace", "--follow-forks", "--seccomp-bpf", "-qq", "--string-limit=0"]
TRACE += ["--trace=bind,connect,sendto,sendmsg"]
ADDRESS = re.compile(r'(\w+)\(\d+, .*?port=htons\((\d+)\).*?"([0-9a-f.:]+)"')
DNS_PORT = "53"


def write_recipe(folder, **arguments):
    arguments |= {
        "backbone": "timing",
        "train_manifest": str(timing_corpus(folder / "train", 1)),
        "val_manifest": str(timing_corpus(folder / "val", 1)),
        "output_dir": str(folder / "out"),
        "hidden_size": 8,
        "batch_size": 2,
        "val_batches": 1,
    }
    (folder / "recipe.yaml").write_text(yaml.safe_dump({"arguments": arguments}))
    return folder / "recipe.yaml"


@pytest.fixture(scope="module")
def traced():
    """The words that run a command in a network of its own, noting each address that it uses."""
    if missing := [tool for tool in ("unshare", "ip", "strace") if not shutil.which(tool)]:
        pytest.skip(f"needs {', '.join(missing)}")
    trial = subprocess.run([*LOOPBACK_ONLY, *TRACE, "true"], capture_output=True, text=True)
    if trial.returncode:
        pytest.skip(f"cannot trace in a network namespace here: {trial.stderr.strip()}")
    return [*LOOPBACK_ONLY, *TRACE]


def is_loopback(host):
    address = ipaddress.ip_address(host)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


@pytest.mark.ray
@pytest.mark.parametrize("n_workers", [1, 2])
def test_training_keeps_to_loopback_and_looks_up_no_name(traced, tmp_path, n_workers):
    command = [*TURNNAT, "train", write_recipe(tmp_path, max_steps=2), f"--workers={n_workers}"]
    done = subprocess.run(
        [*traced, f"--output={tmp_path}/trace", *command],
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    used = set(ADDRESS.findall((tmp_path / "trace").read_text()))
    assert {"bind", "connect"} <= {call for call, _, _ in used}
    assert not [
        (call, host, port) for call, port, host in used if port == DNS_PORT or not is_loopback(host)
    ]


@pytest.mark.ray
@pytest.mark.parametrize(
    ("number", "kill"), [(signal.SIGINT, os.killpg), (signal.SIGTERM, os.kill)], ids=["int", "term"]
)
def test_a_signal_stops_training_and_the_same_command_resumes_it(tmp_path, number, kill):
    recipe = write_recipe(tmp_path, max_steps=200, eval_every_steps=10)
    history = tmp_path / "out/artifacts/history.json"
    with subprocess.Popen(
        [*TURNNAT, "train", recipe],
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as run:
        # Ray Train may have one state queued while it records another. So only the fourth
        # evaluation proves that the state of the first can be resumed from.
        wait_until(lambda: history.exists() and len(json.loads(history.read_text())) >= 4)
        kill(run.pid, number)
        log = run.communicate(timeout=120)[1]
    assert run.returncode == 128 + number, log
    assert "Run the same command to resume" in log
    assert "Traceback" not in log
    assert len(json.loads(history.read_text())) < 20

    (first_curves,) = tmp_path.glob("out/tensorboard/*10")
    written_ns, handler = first_curves.stat().st_mtime_ns, signal.getsignal(signal.SIGINT)
    steps = train_model(TrainOptions(recipe=recipe)).tables["history"]["global_step"]
    assert steps.to_pylist() == list(range(10, 201, 10))
    assert first_curves.stat().st_mtime_ns == written_ns
    assert signal.getsignal(signal.SIGINT) is handler
