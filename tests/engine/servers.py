"""A Ray cluster of several nodes and an S3 server, both on loopback."""

import logging
import multiprocessing
import os
import socket
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from turnnat_ray.engine.cluster import private_environment

SECRET_KEY = "not-a-real-secret-key"
BUCKET = "turnnat"
MODULES = "JobHead,NodeHead,StateHead"
PATIENT_START = {
    "RAY_DASHBOARD_STARTUP_TIMEOUT_S": "180",
    "RAY_DASHBOARD_SUBPROCESS_MODULE_WAIT_READY_TIMEOUT": "180",
}


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def _set_environment(variables):
    os.environ.update(variables)


def process_with(variables):
    """Return one new process to run functions in. Ray reads its variables on import."""
    context = multiprocessing.get_context("spawn")
    return ProcessPoolExecutor(1, context, _set_environment, (variables,))


class S3Server:
    def __init__(self):
        self._port = free_port()
        self.variables = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self._port}",
            "AWS_ACCESS_KEY_ID": "not-a-real-key-id",
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            # Or the client's own retries would hide a short outage.
            "AWS_MAX_ATTEMPTS": "1",
        }
        self.requests = []
        self.latency_s = 0

    def start(self):
        from moto.server import DomainDispatcherApplication, create_backend_app
        from werkzeug.serving import make_server

        application = DomainDispatcherApplication(create_backend_app)

        def recording(environ, start_response):
            request = f"{environ['REQUEST_METHOD']} {environ['PATH_INFO']}"
            self.requests.append((request, environ.get("HTTP_RANGE")))
            time.sleep(self.latency_s)
            return application(environ, start_response)

        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        self._server = make_server("127.0.0.1", self._port, recording, threaded=True)
        self._thread = threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True)
        self._thread.start()

    def stop(self):
        """Refuse connections. The objects are still there after the next start."""
        self._server.shutdown()
        self._thread.join()

    @contextmanager
    def away(self):
        self.stop()
        try:
            yield
        finally:
            self.start()


_cluster = None


def _start_head():
    global _cluster
    from ray._private import services
    from ray.cluster_utils import Cluster

    start_process = services.start_ray_process

    def start_lean(command, process_type, *arguments, **options):
        # Each of the dashboard's many modules is a process that takes seconds to start.
        modules = [f"--modules-to-load={MODULES}"] if process_type == "dashboard" else []
        return start_process([*command, *modules], process_type, *arguments, **options)

    quick_to_notice = {
        "health_check_initial_delay_ms": 0,
        "health_check_period_ms": 300,
        "health_check_failure_threshold": 4,
    }
    head = {
        "num_cpus": 0,
        "include_dashboard": True,
        "dashboard_host": "127.0.0.1",
        "dashboard_port": free_port(),
        "dashboard_agent_listen_port": free_port(),
        "_system_config": quick_to_notice,
    }
    with mock.patch.object(services, "start_ray_process", start_lean):
        _cluster = Cluster(initialize_head=True, head_node_args=head)
    return _cluster.address, f"http://{_cluster.webui_url}"


def _add_node():
    return _cluster.add_node(num_cpus=1).node_id


def _remove_node(node_id):
    (node,) = (node for node in _cluster.worker_nodes if node.node_id == node_id)
    _cluster.remove_node(node, allow_graceful=False)


def _shut_down():
    if _cluster:
        _cluster.shutdown()


class LocalCluster:
    """A head with no CPUs and the Jobs API, and nodes of one CPU each."""

    def __init__(self, folder, variables):
        # A head that finds this file in its HOME asks no cloud metadata address.
        Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
        self.variables = private_environment() | variables | {"HOME": folder, "RAY_TMPDIR": folder}
        self.variables |= PATIENT_START
        self.environment = os.environ | self.variables
        self._host = process_with(self.variables)
        self.nodes = set()

    def start(self):
        self.address, self.jobs_url = self._host.submit(_start_head).result()

    def add_node(self):
        self.nodes.add(node_id := self._host.submit(_add_node).result())
        return node_id

    def remove_node(self, node_id):
        self._host.submit(_remove_node, node_id).result()
        self.nodes.remove(node_id)

    def stop(self):
        with self._host:
            self._host.submit(_shut_down).result()
