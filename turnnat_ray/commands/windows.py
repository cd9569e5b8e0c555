"""Finding when a run's calls took place, and choosing those of `--since` and `--until`."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from turnnat_ray.arrays import Doubles
from turnnat_ray.commands import costs
from turnnat_ray.commands.options.judging import WindowedInput
from turnnat_ray.commands.planning import LookedUp
from turnnat_ray.corpus.call_times import (
    FROM_COLUMN,
    FROM_FILE,
    FROM_LOG,
    LOGGED_TIME,
    TIME_COLUMN,
    call_times,
    in_window,
    logged_time,
    time_cell,
)
from turnnat_ray.corpus.lookup import look_up_together
from turnnat_ray.corpus.manifest import thinned
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.engine.run import Run
from turnnat_ray.measure import format_count
from turnnat_ray.work import FunctionWorker

STEP = "times"
_SOURCES = {
    FROM_COLUMN: f"the column {TIME_COLUMN}",
    FROM_LOG: "logs",
    FROM_FILE: "when files were written",
}


def _logged_s(run: Run, found: LookedUp[Recording]) -> Doubles:
    """Read the logs of the calls that state no time. A rerun reads only the new ones."""
    each = enumerate(zip(found.entries, found.facts, strict=True))
    asked = [n for n, (one, facts) in each if facts.may_have_log and not time_cell(one)]
    items = [replace(one, cost_s=costs.READING_A_LOG_S) for one in found.take(asked).items(STEP)]
    times_s, places = np.full(len(found.entries), np.nan), np.array(asked, np.int64)
    with run.preparatory_step(STEP, keeps_rows=True):
        results = run.map(STEP, items, FunctionWorker(partial(logged_time), LOGGED_TIME))
        for positions, rows in results.batches(LOGGED_TIME.names):
            times_s[places[positions]] = rows[0].to_numpy()
    return times_s


class TimedCalls(NamedTuple):
    """The calls that a run works on."""

    found: LookedUp[Recording]
    times: pa.Table
    """Their rows of `call_times`."""
    n_waiting: int = 0
    """How many more are in the window, but may still be arriving."""
    notes: tuple[str, ...] = ()
    """Sentences that say how they were chosen."""


def likely_calls(recordings: Sequence[Recording], options: WindowedInput) -> Sequence[Recording]:
    """Return the calls in the options' window for an estimate, which reads no log."""
    if not options.has_window:
        return recordings
    recorded_s = np.array([facts.recorded_s for facts in look_up_together(recordings)])
    times = call_times(recordings, np.full(len(recordings), np.nan), recorded_s)
    return thinned(compress(recordings, in_window(times, options.window())), options)


def timed_calls(run: Run, found: LookedUp[Recording], options: WindowedInput) -> TimedCalls:
    """Return the calls in the options' window, or without one all of them, with their times."""
    recorded_s = np.array([facts.recorded_s for facts in found.facts])
    times = call_times(found.entries, _logged_s(run, found), recorded_s)
    if not options.has_window:
        return TimedCalls(found, times)
    is_inside = in_window(times, window := options.window())
    run.record.window_s = window.bounds_s
    ages_s = time.time() - np.array([facts.last_write_s for facts in found.facts])
    is_waiting = is_inside & (np.abs(ages_s) < options.settle_s)
    places = {found.entries[n].id: n for n in np.flatnonzero(is_inside & ~is_waiting).tolist()}
    chosen = [places[one.id] for one in thinned(found.take([*places.values()]).entries, options)]
    times = times.take(pa.array(chosen, pa.int64()))
    notes = [f"There are no calls to judge {window}."]
    if chosen:
        sources = (
            text for name, text in _SOURCES.items() if name in times["source"].unique().tolist()
        )
        notes = [
            f"This is {format_count(len(chosen), 'call')} {window}, by {' and '.join(sources)}."
        ]
    if n_waiting := int(is_waiting.sum()):
        notes.append(
            f"Left for the next run: {format_count(n_waiting, 'call')} whose files were written to "
            f"in the last {options.settle_s:g} s. --settle-s 0 does not wait."
        )
    return TimedCalls(found.take(chosen), times, n_waiting, tuple(notes))
