"""Resample one agent's calls, and see how often `compare --fail-if worse` fails.

    python -m tools.judge_gate --timing calls.parquet --agent 1

Both sides are drawn from the same calls, with replacement, and the new side's are then harmed.
Paired calls are drawn apart too, as if sharing a scenario made them no more alike.
"""

import argparse
from functools import partial

import numpy as np
import pyarrow as pa

import turnnat_ray as tn
from turnnat_ray.corpus.annotations import read_annotation
from turnnat_ray.corpus.manifest import read_recordings
from turnnat_ray.corpus.settings import InputSettings
from turnnat_ray.scoring.rows import SEGMENT
from turnnat_ray.summary.gate import Calls, judge_release

SIZES = (6, 10, 20, 50, 200)


def judged(spans_s, agent):
    return tn.judge([own.tolist() for own in spans_s], agent=str(agent))


def replies_of(spans_s, agent):
    turns = judged(spans_s, agent).turns.to_pylist()
    return [one for one in turns if one["role"] == "agent" and one["latency_s"] > 0]


def moved(spans_s, agent, change_s):
    """Move each reply and all that follows, by what `change_s` gives for its number and wait."""
    result = [own.copy() for own in spans_s]
    for number, reply in enumerate(replies_of(spans_s, agent)):
        for own, original in zip(result, spans_s, strict=True):
            own[original[:, 0] >= reply["start_s"] - 0.001] += change_s(number, reply["latency_s"])
    return result


def hung_up(spans_s, _):
    half_s = max(own.max() for own in spans_s) / 2
    return [own[own[:, 1] <= half_s] for own in spans_s]


HARMS = {
    "none": lambda spans_s, _: spans_s,
    "0.5 s slower": partial(moved, change_s=lambda n, wait_s: 0.5),
    "1 s slower": partial(moved, change_s=lambda n, wait_s: 1),
    "twice as slow": partial(moved, change_s=lambda n, wait_s: wait_s),
    "every fourth reply cuts in": partial(
        moved, change_s=lambda n, wait_s: 0 if n % 4 != 1 else -wait_s - 0.6
    ),
    "hangs up halfway": hung_up,
}


def calls_of(results):
    """Take results of `turnnat_ray.judge`."""
    segments = pa.Table.from_pylist([dict(one.scores) for one in results], SEGMENT)
    return Calls.of(segments, pa.concat_tables(one.speaker_scores for one in results))


def harmed(corpus, agent, harm):
    return calls_of([judged(harm(spans_s, agent), agent) for spans_s in corpus])


def drawn(calls, n_calls, lost_share, rng):
    chosen = rng.integers(len(calls.n_exchanges), size=n_calls)
    lost = np.where(rng.random(n_calls) < lost_share, np.nan, 0)
    return Calls(calls.badness[chosen] + lost[:, None], calls.n_exchanges[chosen] + lost)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--timing", required=True, help="a manifest or a corpus of spans")
    parser.add_argument("--agent", type=int, choices=(0, 1), default=1, help="its channel")
    parser.add_argument("--trials", type=int, default=2000, help="for each figure")
    parser.add_argument("--lost", type=float, default=0, help="the share lost on each side")
    options = parser.parse_args()
    recordings = read_recordings(options.timing, InputSettings())
    annotations = [read_annotation(one.source) for one in recordings]
    corpus = [[one.spans_of(channel) / 1000 for channel in (0, 1)] for one in annotations]
    old, rng = harmed(corpus, options.agent, HARMS["none"]), np.random.default_rng(0)
    print(f"{'failed, paired / unpaired':28}" + "".join(f"{n:>14}" for n in SIZES))
    for name, harm in HARMS.items():
        new, cells = harmed(corpus, options.agent, harm), []
        for n_calls in SIZES:
            sides = [
                [drawn(one, n_calls, options.lost, rng) for one in (old, new)]
                for _ in range(options.trials)
            ]
            shares = (np.mean([judge_release(*two, p).fails for two in sides]) for p in (1, 0))
            cells.append(" /".join(f"{100 * share:5.1f}" for share in shares))
        print(f"{name:28}" + "".join(f"{cell:>14}" for cell in cells), flush=True)


if __name__ == "__main__":
    main()
