"""Starting and following a job through the Ray Jobs API."""

import logging
import math
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from turnnat_ray.errors import InputError, RunError
from turnnat_ray.io.redaction import redact

log = logging.getLogger(__name__)

DEFAULT_URL = "http://127.0.0.1:8265"
URL_VARIABLE = "RAY_API_SERVER_ADDRESS"
SCHEMES = ("http://", "https://")
POLL_S = 0.5
PATIENCE_S = 120
SLOW_START_S = 30
# A driver that reserves anything may otherwise be put on a worker, which can be taken away.
ON_THE_HEAD = {"node:__internal_head__": 0.001}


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
    """A client whose errors say what to do, and which shows no secret of the jobs that it sends."""

    def __init__(self, address: str | None, runtime_env: Mapping[str, Any]) -> None:
        self.url, self._runtime_env = _url(address), runtime_env
        from ray.job_submission import JobSubmissionClient

        logging.getLogger("ray").setLevel(logging.ERROR)
        logging.getLogger("ray.dashboard.modules.dashboard_sdk").setLevel(logging.ERROR)
        # The client prefers the environment's address to its argument.
        with self._explaining(), _variable_set(URL_VARIABLE, self.url):
            self._client = JobSubmissionClient(self.url)

    def _redacted(self, text: object) -> str:
        return redact(str(text), self._runtime_env.get("env_vars", {}))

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
            problem = self._redacted(error)
            raise RunError(f"cannot use the Jobs API at {self.url}: {problem}") from None

    def submit(self, entrypoint: str, working_dir: str, job_id: str, memory_bytes: int) -> None:
        """Start a job. `memory_bytes`, unless 0, are reserved for its driver."""
        from ray.runtime_env import RuntimeEnv

        for key in sorted(self._runtime_env.keys() - RuntimeEnv.known_fields, key=str):
            log.warning("Ray ignores %s in a runtime environment, unless a plugin takes it", key)
        try:
            with self._explaining():
                self._client.submit_job(
                    entrypoint=entrypoint,
                    submission_id=job_id,
                    runtime_env={**self._runtime_env, "working_dir": working_dir},
                    entrypoint_memory=memory_bytes or None,
                    entrypoint_resources=ON_THE_HEAD if memory_bytes else None,
                )
        except (TypeError, ValueError) as error:
            raise InputError(f"the runtime environment: {self._redacted(error)}") from None

    def follow(self, job_id: str, on_text: Callable[[str], object]) -> int:
        """Pass on a job's log until it ends, and return its exit code.

        Polling outlasts a dropped tunnel, which the API's log stream does not.
        """
        n_shown, answered = 0, time.monotonic()
        overdue = answered + SLOW_START_S
        while True:
            try:
                with self._explaining():
                    job = self._client.get_job_info(job_id)
                    text = self._client.get_job_logs(job_id)
            except RunError as error:
                if time.monotonic() - answered > PATIENCE_S:
                    raise RunError(f"{error}; the job {job_id} may still be running") from None
            else:
                # A line that is still being written may end in half of a secret.
                end = len(text) if job.status.is_terminal() else text.rfind("\n") + 1
                on_text(self._redacted(text[n_shown:end]))
                n_shown, answered = max(n_shown, end), time.monotonic()
                if job.status.is_terminal():
                    break
                if job.status == "PENDING" and answered > overdue:
                    log.info("%s", self._redacted(job.message))
                    overdue = math.inf
            time.sleep(POLL_S)
        if job.status == "SUCCEEDED":
            return 0
        if job.status == "FAILED" and (job.driver_exit_code or 0) > 0:
            return int(job.driver_exit_code or 0)
        raise RunError(f"the job {job_id} ended as {job.status}: {self._redacted(job.message)}")
