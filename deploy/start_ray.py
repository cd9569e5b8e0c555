#!/usr/bin/env python
"""Run `ray start` behind a new token, with no usage reports and no cloud metadata probes.

    source "$(deploy/start_ray.py)"    # returns once the head is up
    kill $RAY_HEAD_PID                 # ends it, and removes its folder

It prints the path of a file of variables, by which a shell finds the head. Other flags, such as
--num-cpus, go to `ray start`.
"""

import argparse
import ipaddress
import os
import shlex
import signal
import site
import socket
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from turnnat_ray.engine.cluster import (
    connect,
    live_nodes,
    loopback_environment,
    node_size,
    private_environment,
)
from turnnat_ray.engine.resources import scratch_folder

PATIENCE_S = 300
REAL_HOME = str(Path.home())
# Other people's Ray may run on the same machine, so no port is fixed.
ANY_PORTS = "--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0"


def adjust(parameters: Any, is_head: bool) -> None:
    """Set what `ray start` has no flags for. It calls this before it starts anything."""
    del os.environ["RAY_START_HOOK"]
    if not any(word.startswith("--ray-client-server-port") for word in sys.argv):
        parameters.ray_client_server_port = None
    # Workers and jobs are given the user's own HOME, with its caches and credentials.
    parameters.env_vars = (parameters.env_vars or {}) | {"HOME": REAL_HOME}


def run_node(folder: str, flags: Sequence[str]) -> None:
    """Become `ray start`, sized to the CPUs and memory that are allotted, until it is ended."""
    # A head that finds this file in its HOME asks no cloud metadata address where it runs.
    Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
    os.environ.update(
        PYTHONUSERBASE=site.getuserbase(),
        HOME=folder,
        RAY_TMPDIR=folder,
        RAY_START_HOOK=f"__main__.{adjust.__name__}",
        # A run resumes from its shards, so it need not be given time to finish.
        RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S="0",
    )
    from ray.scripts.scripts import start

    n_cpus, memory_bytes, store_bytes = node_size()
    size = f"--num-cpus={n_cpus}", f"--memory={memory_bytes}"
    store = f"--object-store-memory={store_bytes}", f"--temp-dir={folder}/ray"
    start.main([*size, *store, *ANY_PORTS, *flags, "--block"], "ray start")


def _free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return int(listener.getsockname()[1])


def _address_once_up(pid: int, folder: str) -> str | None:
    """Wait for the head. If it does not come up, it has ended by the time this returns."""
    address, deadline = Path(folder, "ray", "ray_current_cluster"), time.monotonic() + PATIENCE_S
    try:
        while time.monotonic() < deadline:
            if os.waitpid(pid, os.WNOHANG)[0]:
                return None
            if address.exists() and address.read_text():
                return address.read_text()
            time.sleep(0.1)
        print(f"Ray did not start within {PATIENCE_S} s.", file=sys.stderr)
    except KeyboardInterrupt:
        pass
    os.kill(pid, signal.SIGTERM)
    os.waitpid(pid, 0)
    return None


def start_head(ip: str | None, flags: Sequence[str]) -> None:
    """Leave a head running in a process of its own, and print the path of its variables."""
    variables, own = private_environment(), ["--head", "--port=0"]
    if ip:
        variables = {k: v for k, v in variables.items() if k not in loopback_environment()}
        own += [f"--node-ip-address={ip}", "--include-dashboard=false"]
    else:
        port = _free_port()
        variables["RAY_API_SERVER_ADDRESS"] = f"http://127.0.0.1:{port}"
        own += ["--include-dashboard=true", f"--dashboard-port={port}"]
    # These may be left from an earlier head.
    stale = "RAY_ADDRESS", "RAY_API_SERVER_ADDRESS", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"
    for name in stale:
        os.environ.pop(name, None)
    os.environ.update(variables)
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    # Only its owner can open the folder, which will hold the token.
    with scratch_folder() as folder, open(Path(folder, "start.log"), "a+") as log:
        if not (pid := os.fork()):
            os.setsid()
            os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
            for stream in (sys.stdout, sys.stderr):
                os.dup2(log.fileno(), stream.fileno())
            run_node(folder, [*own, *flags])
        if not (address := _address_once_up(pid, folder)):
            log.seek(0)
            print(f"{log.read()}error: the Ray head did not start", file=sys.stderr, flush=True)
            os._exit(1)
        variables |= {"RAY_TMPDIR": folder, "RAY_HEAD_PID": str(pid)}
        variables |= {"RAY_ADDRESS": address} if ip else {}
        lines = [f"export {name}={shlex.quote(value)}\n" for name, value in variables.items()]
        (file := Path(folder, "variables.sh")).write_text(
            f"unset {' '.join(stale)}\n" + "".join(lines)
        )
        reach = "open to the network" if ip else "loopback only"
        print(f"Started a Ray head at {address} ({reach}, behind a token)", file=sys.stderr)
        print(f"In another terminal: source {file}\nTo end it: kill {pid}", file=sys.stderr)
        print(file, flush=True)
        os._exit(0)  # The folder is now the head's to remove.


def await_nodes(n_nodes: int) -> None:
    """Return once so many nodes are up, or else exit with a message."""
    connect(os.environ["RAY_ADDRESS"])
    deadline = time.monotonic() + PATIENCE_S
    while (n_up := len(live_nodes())) < n_nodes:
        if time.monotonic() > deadline:
            sys.exit(f"error: only {n_up} of {n_nodes} nodes came up within {PATIENCE_S} s")
        time.sleep(1)


def network_ip(text: str) -> str:
    """Refuse a loopback address, which Ray would replace with one of its own choice."""
    if ipaddress.ip_address(text).is_loopback:
        raise argparse.ArgumentTypeError(f"other machines cannot reach {text}")
    return text


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    add = parser.add_mutually_exclusive_group().add_argument
    add("--network-ip", type=network_ip, help="listen on every interface, and go by this address")
    add("--join", action="store_true", help="be a node of such a head, until ended")
    add("--await-nodes", type=int, metavar="N", help="wait until such a head has N nodes in all")
    given, flags = parser.parse_known_args()
    if not given.join and given.await_nodes is None:
        start_head(given.network_ip, flags)
    elif not os.environ.get("RAY_ADDRESS"):
        parser.error("first source the variables of a head that was started with --network-ip")
    elif given.join:
        with scratch_folder() as folder:
            run_node(folder, [f"--address={os.environ['RAY_ADDRESS']}", *flags])
    else:
        await_nodes(given.await_nodes)


if __name__ == "__main__":
    main()
