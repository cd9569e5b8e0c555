import subprocess
import tempfile
import uuid

import pytest

from tests.engine.servers import BUCKET, LocalCluster, S3Server
from turnnat_ray.io import buckets


@pytest.fixture(scope="package")
def s3():
    server = S3Server()
    with pytest.MonkeyPatch.context() as patch:
        for name, value in server.variables.items():
            patch.setenv(name, value)
        server.start()
        # Moto keeps its buckets for as long as the process lives.
        buckets.filesystem("s3://").makedirs(BUCKET, exist_ok=True)
        yield server
        # fsspec would hand this server's client to the next one, which has another port.
        buckets.filesystem("s3://").clear_instance_cache()
        server.stop()


@pytest.fixture
def bucket(s3):
    """An empty folder on the S3 server."""
    return f"s3://{BUCKET}/{uuid.uuid4().hex[:8]}"


@pytest.fixture(scope="package")
def cluster(s3):
    # Pytest's own folders have paths too long for Ray's sockets.
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder:
        cluster = LocalCluster(folder, s3.variables)
        try:
            cluster.start()
            cluster.add_node()
            cluster.add_node()
            yield cluster
        finally:
            cluster.stop()


@pytest.fixture(scope="session")
def with_own_disk():
    """Return a prefix that runs a command with a disk of its own mounted on a folder."""

    def prefix(folder, size="50m"):
        script = f'mount -t tmpfs -o size={size} none "$0" && exec "$@"'
        return ["unshare", "--map-root-user", "--mount", "sh", "-c", script, str(folder)]

    try:
        subprocess.run([*prefix(tempfile.gettempdir()), "true"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("needs Linux user namespaces, to mount a small private disk")
    return prefix
