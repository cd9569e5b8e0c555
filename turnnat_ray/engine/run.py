"""A run: its folder, its record, and the steps that it maps over items."""

import logging
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from itertools import compress
from typing import Any, Literal, Self

import pyarrow as pa

from turnnat_ray.engine import cluster, ownership, record
from turnnat_ray.engine.executors import (
    GROWTH,
    ActorExecutor,
    Executor,
    Pool,
    SpareActors,
    TaskExecutor,
)
from turnnat_ray.engine.lock import locked
from turnnat_ray.engine.ownership import remove_abandoned_files
from turnnat_ray.engine.ray_compat import JOB_SCRATCH
from turnnat_ray.engine.record import FAILURES_FILE, VERDICT_FILE, RunRecord, StepCounts
from turnnat_ray.engine.restart import restarting_after_crash
from turnnat_ray.engine.results import Results
from turnnat_ray.engine.scheduler import run_here, run_on_ray
from turnnat_ray.engine.settings import RunSettings, cache_location
from turnnat_ray.engine.shards import SHARD_NAME, ShardFolder, ShardReport, pack
from turnnat_ray.engine.small_jobs import (
    RAY_START_S,
    may_be_small,
    run_while_small,
    say_that_ray_was_skipped,
)
from turnnat_ray.engine.tasks import Tasks
from turnnat_ray.engine.watch import progress, read_notes
from turnnat_ray.errors import InputError, RunError, TurnNatError
from turnnat_ray.io import storage
from turnnat_ray.io.cache_folder import PARTIAL_FOLDER, CacheFolder, make_private
from turnnat_ray.io.tables import write_csv
from turnnat_ray.libraries import one_numpy_thread
from turnnat_ray.work import Failure, Item, Payload, Worker

log = logging.getLogger(__name__)

# This many failures with no success at all is no longer a matter of bad files.
SYSTEMATIC_FAILURES = 50
# But bad files sit together and fail fast, so the good ones are given a chance first.
TRIAL_SHARE = 0.25
TRIAL_S = 300
FAILURES = pa.schema([("id", pa.string()), ("step", pa.string()), ("reason", pa.string())])
RECORDED_FAILURES = 5
SAVE_EVERY_S = 2
MIN_COST_OF_TASKS_S = 0.25
"""Less work than this is done sooner than sent to workers."""
TABLES_STEP = "tables"


class Run:
    """Use as a context manager, which holds the folder against other runs.

    Leaving it writes `failures.csv` and completes `run.json`.
    """

    def __init__(
        self,
        command: str,
        folder: str,
        options: RunSettings,
        models: Mapping[str, Any],
        files: Sequence[str] = (),
        in_process: bool = False,
    ) -> None:
        """`models` names each model's version; `in_process` works without Ray, as 0 workers do.

        `files` are the results that it may write or remove, as paths from its folder.
        """
        self.folder = storage.absolute(folder)
        cache_dir = cache_location(options.cache_dir)
        self.cache_dir = CacheFolder.for_run(cache_dir, options.recompute)
        self.options = options
        self.in_process = in_process or options.workers == 0
        if options.workers == 0 and options.address:
            log.warning("With 0 workers the run stays in this process, not on %s", options.address)
        self._failures: list[dict[str, str]] = []
        self._checked: set[str] = set()
        self._files = [FAILURES_FILE, *files]
        self._results: dict[str, list[Results]] = {}
        self._has_lost_workers = self._has_skipped_ray = False
        self._spares: SpareActors | None = None
        self.record = RunRecord(
            format_version=record.FORMAT_VERSION,
            command=command,
            state="running",
            settings=options.model_dump(mode="json"),
            packages=record.package_versions(),
            models=dict(models),
            files=[],
            steps={},
            first_failures=[],
        )

    def path(self, *names: str) -> str:
        return storage.join(self.folder, *names)

    @property
    def result_files(self) -> list[str]:
        """The results that it may write or remove, as paths from its folder."""
        return self._files

    @property
    def failures(self) -> pa.Table:
        return pa.Table.from_pylist(self._failures, FAILURES)

    @property
    def earlier_models(self) -> Mapping[str, Any]:
        """The `models` of the last run of this command in this folder."""
        own = (one.models for one in self._earlier if one.command == self.record.command)
        return next(own, {})

    def reasons(self, step: str) -> dict[str, str]:
        """Return why items of a step have failed, by their ids."""
        return {one["id"]: one["reason"] for one in self._failures if one["step"] == step}

    def save(self) -> None:
        """Write `run.json` as it stands, for `turnnat status`."""
        self._lock.confirm()
        record.write_record(self.folder, self.record)
        self._saved_at = time.monotonic()

    def __enter__(self) -> Self:
        if JOB_SCRATCH in self.folder:
            raise InputError(
                f"{self.folder} is in the job's own copy of the code, which Ray deletes when the "
                "job ends. Give an absolute path or a URI, or --base-dir"
            )
        with ExitStack() as stack:
            stack.enter_context(one_numpy_thread())
            self._lock = stack.enter_context(locked(self.folder))
            if earlier := record.read_record(self.folder):
                ownership.take_over(self.folder, self.record, earlier, self._files)
            self._earlier = earlier.with_others if earlier else []
            ownership.claim(self.folder, self.record, self._files)
            # Files without a size were being written when their process was killed.
            if earlier and (
                earlier.state != "finished" or {*earlier.files} - {*earlier.file_bytes}
            ):
                remove_abandoned_files(self.folder)
                for location in read_notes(self.folder):
                    storage.remove(location)
            make_private(self.cache_dir)
            if os.path.isdir(self.cache_dir) and not os.access(self.cache_dir, os.W_OK):
                log.info("%s is read-only, so nothing is added; see --cache-dir", self.cache_dir)
            remove_abandoned_files(storage.join(self.cache_dir, PARTIAL_FOLDER))
            self.record.started = record.now()
            self.save()
            if VERDICT_FILE in self._files:
                storage.remove(self.path(VERDICT_FILE))
            self._held = stack.pop_all()
        return self

    def _close(self, state: Literal["finished", "stopped"]) -> None:
        ownership.claim(self.folder, self.record, [FAILURES_FILE])
        self.save()  # A file written before its claim is stored would pass for the user's.
        write_csv(self.path(FAILURES_FILE), self.failures)
        self.record.state, self.record.ended = state, record.now()
        ownership.settle(self.folder, self.record)
        self.record.own_files = [name for name in self.record.files if name in self._files]
        self.save()

    def finish(self) -> None:
        """Complete the run, but hold its folder still, for a report to be added."""
        self._close("finished")
        if self._has_skipped_ray and not cluster.is_connected():
            say_that_ray_was_skipped()
        if self._has_lost_workers:
            remove_abandoned_files(self.folder)
        # A trial on some rows must not cost the work on all the others.
        is_subset = getattr(self.options, "is_subset", False)
        for step, (*others, last) in self._results.items():
            if step == TABLES_STEP or not is_subset:
                last.prune(others, self.reasons(step))

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        with self._held:
            if self.record.state == "running" and error is None:
                self.finish()
            elif self.record.state == "running":
                self.record.error = str(error) if isinstance(error, Exception) else "interrupted"
                # What stopped the run, such as a full disk, may stop this too but must be seen.
                with suppress(TurnNatError, OSError):
                    self._close("stopped")

    def claim_item_files(self, step: str, names: Iterable[str]) -> None:
        """Refuse to replace files named after items, unless this step has run here before."""
        if not any(step in one.steps for one in self._earlier):
            ownership.claim_item_files(ShardFolder(self.folder, step, code=""), names)

    def _check_nodes(self, items: list[Item[Payload]], worker: Worker[Payload]) -> tuple[str, ...]:
        """Check that the live nodes see the folders and inputs, and return those locations."""
        required = [cluster.mark(self.folder), *cluster.input_files(worker, items)]
        # Workers can fill caches of their own, unless the user has named one.
        wanted: list[str] = []
        with suppress(OSError, InputError):  # A finished cache may be read-only.
            marker = cluster.mark(self.cache_dir)
            (required if self.options.cache_dir else wanted).append(marker)
        if not self._checked.issuperset(required) and cluster.check_nodes(required, wanted):
            log.warning(
                "The nodes do not share %s, so later stages may decode the audio again; "
                "set --cache-dir to shared storage",
                self.cache_dir,
            )
        self._checked.update(required)
        return tuple(required)

    @contextmanager
    def _reporting(
        self, step: str, n_items: int, failures: list[Failure]
    ) -> Iterator[Callable[[ShardReport], None]]:
        """Yield a function that counts a shard into the progress bar and the record."""
        counts = self.record.steps[step]
        started = time.monotonic() - counts.elapsed_s

        def on_report(report: ShardReport) -> None:
            failures.extend(report.failures)
            advance(report.n_done + len(report.failures))
            counts.done += report.n_done
            counts.failed += len(report.failures)
            counts.busy_s = round(counts.busy_s + report.busy_s, 3)
            counts.elapsed_s = round(time.monotonic() - started, 3)
            shown = self.record.first_failures
            shown += [f"{i}: {why}" for i, why in report.failures[: RECORDED_FAILURES - len(shown)]]
            are_many = len(failures) >= max(SYSTEMATIC_FAILURES, self.options.max_failed + 1)
            is_fair_trial = len(failures) >= TRIAL_SHARE * n_items or counts.elapsed_s >= TRIAL_S
            if are_many and is_fair_trial and not counts.done + counts.kept:
                raise RunError(
                    f"stopped, as the first {len(failures)} items all failed "
                    f"(a higher --max-failed goes on); for example: {failures[-1].reason}"
                )
            # In this process nothing would save it while the next shard is stuck.
            is_here = self.in_process or not cluster.is_connected()
            if is_here or time.monotonic() - self._saved_at >= SAVE_EVERY_S:
                self.save()

        with progress(step, n_items) as advance:
            yield on_report

    def _may_skip_ray(self) -> bool:
        is_asked_for = self.options.workers or cluster.named_address(self.options.address)
        # What killed the last run may be one of its files, which only Ray's workers can survive.
        was_killed = any(one.state == "running" for one in self._earlier)
        return not (is_asked_for or was_killed or cluster.is_connected())

    def tasks(self, cost_s: float) -> Tasks:
        """Return where to do work of this CPU time."""
        if self.in_process or cost_s < (
            RAY_START_S if self._may_skip_ray() else MIN_COST_OF_TASKS_S
        ):
            return Tasks()
        cluster.connect(self.options.address)
        if not cluster.is_private():
            self._check_nodes([], Worker())
        if self._spares:  # They would hold the CPUs that the tasks wait for.
            self._spares.take(None)
        return Tasks(self.options.workers or GROWTH * max(1, cluster.cpu_count()))

    def _execute(
        self,
        folder: ShardFolder,
        items: list[Item[Payload]],
        worker: Worker[Payload],
        pool: Pool | None,
        failures: list[Failure],
    ) -> None:
        if self.in_process:
            with self._reporting(folder.step, len(items), failures) as on_report:
                run_here(pack(items, n_slots=1), worker, folder, on_report)
            return
        if self._may_skip_ray() and may_be_small(items, pool):
            reporting = self._reporting(folder.step, len(items), failures)
            with reporting as on_report, restarting_after_crash():
                items = run_while_small(items, worker, pool, folder, on_report)
            if not items:
                self._has_skipped_ray = True
                return
        cluster.connect(self.options.address)
        if not cluster.is_private():
            folder = replace(folder, must_see=self._check_nodes(items, worker))
        workers = self.options.workers
        if self._spares and not pool:
            self._spares.take(None)
        executor: Executor = (
            ActorExecutor(worker, folder, workers, pool, self._spares)
            if pool
            else TaskExecutor(worker, folder, workers)
        )
        with self._reporting(folder.step, len(items), failures) as on_report:
            shards = pack(items, executor.n_slots())
            self._has_lost_workers |= run_on_ray(shards, executor, folder, on_report)

    @contextmanager
    def keeping_actors(self) -> Iterator[None]:
        """Let steps with the same pool pass their actors on, which saves starting processes."""
        self._spares = spares = SpareActors()
        try:
            yield
        finally:
            self._spares = None
            spares.take(None)

    @contextmanager
    def _without_claims(self) -> Iterator[None]:
        """Release the results' names during a step, so that a file put there meanwhile is the
        user's.
        """
        ownership.settle(self.folder, self.record)
        self.save()
        yield
        ownership.claim(self.folder, self.record, self._files)
        self.save()

    def _shard_folder(self, step: str, worker: Worker[Any]) -> ShardFolder:
        code, timeout_s = worker.code_fingerprint(), self.options.item_timeout_s
        return ShardFolder(self.folder, step, code, item_timeout_s=timeout_s)

    def stored(self, step: str, items: Sequence[Item[Payload]], worker: Worker[Payload]) -> Results:
        """Return the rows that this folder already holds for these items, and do no work."""
        results = Results(self._shard_folder(step, worker), items, self.tasks)
        self._results.setdefault(step, []).append(results)
        return results

    def discard(self, step: str) -> bool:
        """Remove the shards that earlier runs stored for a step, and tell if there were any."""
        folder = ShardFolder(self.folder, step, code="")
        names = filter(SHARD_NAME.fullmatch, storage.list_names(folder.path()))
        return bool([*storage.for_each(storage.remove, [*map(folder.path, names)])])

    @contextmanager
    def preparatory_step(self, step: str, keeps_rows: bool) -> Iterator[None]:
        """Leave a step off the record once its rows are read. A later one reports what failed."""
        yield
        if not keeps_rows:
            self.discard(step)
            self._results.pop(step, None)
        self.record.steps.pop(step, None)
        self.record.first_failures.clear()
        self._failures = [one for one in self._failures if one["step"] != step]

    def map(
        self,
        step: str,
        items: Sequence[Item[Payload]],
        worker: Worker[Payload],
        pool: Pool | None = None,
    ) -> Results:
        """Give every item a result row or a failure, keeping the rows of earlier runs."""
        if self.options.recompute and step not in self.record.steps:
            self.discard(step)
        results = self.stored(step, items, worker)
        counts = self.record.steps.setdefault(
            step, StepCounts(planned=0, kept=0, done=0, failed=0, busy_s=0, elapsed_s=0)
        )
        counts.planned += len(items)
        counts.kept += len(results)
        if len(results) and len(items) > 1:
            log.info(
                "%s: %s of %s kept from an earlier run",
                step,
                f"{len(results):,}",
                f"{len(items):,}",
            )
        failures: list[Failure] = []
        try:
            if missing := list(compress(items, ~results.is_done)):
                with self._without_claims():
                    self._execute(self._shard_folder(step, worker), missing, worker, pool, failures)
                results.refresh()
        finally:
            self._failures += [
                dict(zip(FAILURES.names, (f.item_id, step, f.reason), strict=True))
                for f in sorted(failures)
            ]
        unfinished = {item.id for item in compress(items, ~results.is_done)}
        if lost := unfinished - {failure.item_id for failure in failures}:
            raise RunError(
                f"{len(lost)} item(s), such as {min(lost)!r}, have neither a result nor a failure. "
                f"Can every node reach {self.folder}?"
            )
        return results
