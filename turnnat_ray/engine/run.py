"""A run: its folder, its record, and the steps that it maps over items."""

import logging
import platform
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from importlib import metadata
from typing import Any, Self

import pyarrow as pa

from turnnat_ray import storage
from turnnat_ray.engine.cluster import connect
from turnnat_ray.engine.executors import ActorExecutor, Executor, Pool, TaskExecutor
from turnnat_ray.engine.progress import progress
from turnnat_ray.engine.results import Results
from turnnat_ray.engine.scheduler import run_on_ray
from turnnat_ray.engine.settings import RunSettings, default_cache_dir
from turnnat_ray.engine.shards import ShardFolder, ShardReport, pack, run_shard
from turnnat_ray.engine.work import Failure, Item, Payload, Worker
from turnnat_ray.errors import InputError, RunError
from turnnat_ray.tables import write_csv
from turnnat_ray.version import __version__

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
RECORDED_PACKAGES = (
    "ray", "torch", "numpy", "scipy", "pyarrow", "soundfile", "av", "silero-vad", "transformers",
    "livekit-agents", "livekit-local-inference",
)  # fmt: skip
# This many failures with no success at all is no longer a matter of bad files.
SYSTEMATIC_FAILURES = 50
FAILURES = pa.schema([("id", pa.string()), ("step", pa.string()), ("reason", pa.string())])


def _package_versions() -> dict[str, str]:
    versions = {"turnnat-ray": __version__, "python": platform.python_version()}
    for name in RECORDED_PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


class Run:
    """Use as a context manager: leaving it writes `failures.csv` and completes `run.json`."""

    def __init__(
        self,
        command: str,
        folder: str,
        options: RunSettings,
        models: Mapping[str, Any],
        in_process: bool = False,
    ) -> None:
        """`models` names each model's version; `in_process` works without Ray."""
        self.folder = storage.absolute(folder)
        self.cache_dir = storage.absolute(options.cache_dir or default_cache_dir())
        self.options = options
        self._in_process = in_process
        self._failures: list[dict[str, str]] = []
        self.record: dict[str, Any] = {
            "format_version": FORMAT_VERSION,
            "command": command,
            "state": "running",
            "started": _now(),
            "settings": options.model_dump(mode="json"),
            "packages": _package_versions(),
            "models": dict(models),
            "steps": {},
        }

    def path(self, *names: str) -> str:
        return storage.join(self.folder, *names)

    @property
    def failures(self) -> pa.Table:
        return pa.Table.from_pylist(self._failures, FAILURES)

    def __enter__(self) -> Self:
        if storage.exists(location := self.path("run.json")):
            earlier = storage.read_json(location)
            if not isinstance(earlier, dict) or not {"format_version", "steps"} <= earlier.keys():
                raise InputError(f"{location} was not written by turnnat; choose another folder")
            if earlier["format_version"] > FORMAT_VERSION:
                raise InputError(
                    f"{location} was written by a newer turnnat-ray; upgrade to use it"
                )
        storage.write_json(location, self.record)
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        self.record |= {"state": "stopped" if error else "finished", "ended": _now()}
        write_csv(self.path("failures.csv"), self.failures)
        storage.write_json(self.path("run.json"), self.record)

    def _execute(
        self,
        folder: ShardFolder,
        items: list[Item[Payload]],
        worker: Worker[Payload],
        pool: Pool | None,
        n_kept: int,
        reports: list[ShardReport],
    ) -> None:
        if not self._in_process:
            connect(self.options.address)
        with progress(folder.step, len(items)) as advance:
            n_done, n_failed = n_kept, 0

            def on_report(report: ShardReport) -> None:
                nonlocal n_done, n_failed
                reports.append(report)
                advance(report.n_done + len(report.failures))
                n_done, n_failed = n_done + report.n_done, n_failed + len(report.failures)
                if not n_done and n_failed >= SYSTEMATIC_FAILURES:
                    raise RunError(
                        f"stopped, as the first {n_failed} items all failed; "
                        f"for example: {report.failures[0].reason}"
                    )

            if self._in_process:
                on_report(run_shard(worker, items, folder))
                return
            workers = self.options.workers
            executor: Executor = (
                ActorExecutor(worker, folder, workers, pool)
                if pool
                else TaskExecutor(worker, folder, workers)
            )
            run_on_ray(pack(items, executor.n_slots()), executor, on_report)

    def map(
        self,
        step: str,
        items: Sequence[Item[Payload]],
        worker: Worker[Payload],
        pool: Pool | None = None,
    ) -> Results:
        """Give every item a result row or a failure, keeping the rows of earlier runs."""
        folder = ShardFolder(self.folder, step)
        results = Results(folder, items)
        n_kept = len(results)
        if n_kept and not self._in_process:
            log.info(
                "%s: %s of %s kept from an earlier run", step, f"{n_kept:,}", f"{len(items):,}"
            )
        missing = [item for item, done in zip(items, results.is_done, strict=True) if not done]
        reports: list[ShardReport] = []
        try:
            if missing:
                self._execute(folder, missing, worker, pool, n_kept, reports)
        finally:
            failures: list[Failure] = sorted(f for report in reports for f in report.failures)
            self._failures += [
                dict(zip(FAILURES.names, (f.item_id, step, f.reason), strict=True))
                for f in failures
            ]
        results.refresh()

        unfinished = {
            item.id for item, done in zip(items, results.is_done, strict=True) if not done
        }
        if lost := unfinished - {failure.item_id for failure in failures}:
            raise RunError(
                f"{len(lost)} item(s), such as {min(lost)!r}, have neither a result nor a failure. "
                f"Can every node reach {self.folder}?"
            )
        counts = self.record["steps"].setdefault(step, {})
        busy_s = round(sum(report.busy_s for report in reports), 3)
        added = {"planned": len(items), "kept": n_kept, "failed": len(failures), "busy_s": busy_s}
        for name, count in added.items():
            counts[name] = counts.get(name, 0) + count
        return results
