"""Starting and following a job through the Ray Jobs API."""

import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from turnnat_ray.errors import InputError, RunError

log = logging.getLogger(__name__)

DEFAULT_URL = "http://127.0.0.1:8265"
URL_VARIABLE = "RAY_API_SERVER_ADDRESS"
SCHEMES = ("http://", "https://")
POLL_S = 0.5
PATIENCE_S = 120


def _url(address: str | None) -> str:
    general = os.environ.get("RAY_ADDRESS", "")
    url = address or os.environ.get(URL_VARIABLE) or (general.startswith(SCHEMES) and general)
    if url and not url.startswith(SCHEMES):
        raise InputError(f"expected the Jobs API's URL, such as {DEFAULT_URL}, not {url}")
    return url or DEFAULT_URL


@contextmanager
def _variable_set(name: str, value: str) -> Iterator[None]:
    before = os.environ.get(name)
    os.environ[name] = value
    try:
        yield
    finally:
        if before is None:
            del os.environ[name]
        else:
            os.environ[name] = before


class JobsApi:
    """A client whose errors say what to do."""

    def __init__(self, address: str | None) -> None:
        self.url = _url(address)
        from ray.job_submission import JobSubmissionClient

        logging.getLogger("ray").setLevel(logging.ERROR)
        logging.getLogger("ray.dashboard.modules.dashboard_sdk").setLevel(logging.ERROR)
        # The client prefers the environment's address to its argument.
        with self._explaining(), _variable_set(URL_VARIABLE, self.url):
            self._client = JobSubmissionClient(self.url)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        from ray.exceptions import AuthenticationError

        try:
            yield
        except AuthenticationError:
            raise RunError(
                f"{self.url} needs the cluster's token; put it in RAY_AUTH_TOKEN, or its file's "
                "path in RAY_AUTH_TOKEN_PATH. If the cluster has no tokens, set "
                "RAY_AUTH_MODE=disabled"
            ) from None
        except (OSError, RuntimeError) as error:
            raise RunError(f"cannot use the Jobs API at {self.url}: {error}") from None

    def submit(self, entrypoint: str, working_dir: str, job_id: str) -> None:
        with self._explaining():
            self._client.submit_job(
                entrypoint=entrypoint,
                submission_id=job_id,
                runtime_env={"working_dir": working_dir},
            )

    def follow(self, job_id: str, on_text: Callable[[str], object]) -> int:
        """Pass on a job's log until it ends, and return its exit code.

        Polling outlasts a dropped tunnel, which the API's log stream does not.
        """
        n_shown, answered = 0, time.monotonic()
        while True:
            try:
                with self._explaining():
                    job = self._client.get_job_info(job_id)
                    text = self._client.get_job_logs(job_id)
            except RunError as error:
                if time.monotonic() - answered > PATIENCE_S:
                    raise RunError(f"{error}; the job {job_id} may still be running") from None
            else:
                on_text(text[n_shown:])
                n_shown, answered = max(n_shown, len(text)), time.monotonic()
                if job.status.is_terminal():
                    break
            time.sleep(POLL_S)
        if job.status == "SUCCEEDED":
            return 0
        if job.status == "FAILED" and (job.driver_exit_code or 0) > 0:
            return int(job.driver_exit_code or 0)
        raise RunError(f"the job {job_id} ended as {job.status}: {job.message}")
