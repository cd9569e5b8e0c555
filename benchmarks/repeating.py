"""The program, with workers that judge each distinct file once and repeat its rows."""

import os
import sys
import time
from dataclasses import dataclass
from functools import partial
from unittest import mock

from turnnat_ray.__main__ import program
from turnnat_ray.commands import scoring_run, sides
from turnnat_ray.corpus.recording import Pair, own_clip
from turnnat_ray.scoring.rows import ITEM
from turnnat_ray.scoring.sides import prints_row
from turnnat_ray.scoring.worker import ScoreWorker, make_worker
from turnnat_ray.work import FunctionWorker, Worker

_known = {}


def _once(function, recording):
    key = function.func, os.path.realpath(recording.paths[0])
    if key not in _known:
        _known[key] = function()
    return _known[key]


class RepeatingPrints(FunctionWorker):
    __class_getitem__ = classmethod(lambda cls, _: cls)

    def process(self, recording):
        return _once(partial(prints_row, recording, **self.function.keywords), recording)


def _first_row(worker, entry):
    (row,) = worker.process_all([entry])
    return row


@dataclass(frozen=True)
class RepeatingWorker(Worker):
    real: ScoreWorker
    schema = ITEM

    def code_fingerprint(self):
        return self.real.code_fingerprint()

    def process(self, entry):
        row = _once(partial(_first_row, self.real, entry), own_clip(entry))
        if isinstance(entry, Pair):
            return row
        return {
            name: [one | dict.fromkeys(one.keys() & {"id", "segment_id"}, entry.id) for one in rows]
            for name, rows in row.items()
        }


def main():
    """Run the command line, and say what the driver spent from the last shard on."""

    def timed_reduction(*arguments):
        started.append(time.process_time())
        return reduce_scores(*arguments)

    reduce_scores, started = scoring_run.reduce_scores, []
    with (
        mock.patch.object(scoring_run, "make_worker", lambda *a: RepeatingWorker(make_worker(*a))),
        mock.patch.object(sides, "FunctionWorker", RepeatingPrints),
        mock.patch.object(scoring_run, "reduce_scores", timed_reduction),
    ):
        exit_code = program()
    reducing_s = time.process_time() - started[0]
    print(f"From the last shard on, the driver took {reducing_s:.1f} CPU-s", file=sys.stderr)
    sys.exit(exit_code)
