"""Measure what voices show in two-channel calls: notices, transfers and swapped sides.

    python -m tools.judge_voices --manifest calls.csv --half 1

Each row names its `speakers`, and may have a `corpus`. The columns `notice_end_s` and `transfer_s`
say where a notice ends on the agent's channel, and where another voice begins. Every other channel
counts as a single voice. Settings were chosen on the even rows of each corpus (`--half 0`).
"""

import argparse
from collections import Counter, defaultdict

import numpy as np

from tools.judge_diarisation import half_of
from turnnat_ray.call import load_call
from turnnat_ray.engine.settings import cache_location
from turnnat_ray.scoring.other_voices import find_other_voices
from turnnat_ray.scoring.sides import judge_sides, prints_row
from turnnat_ray.vad.settings import VadSettings

NOTICE_WITHIN_MS, TRANSFER_WITHIN_MS = 500, 1500
SWAPPED_SHARE, N_DRAWS = 0.2, 200


def load(recording):
    return load_call(recording, VadSettings(), cache_location(None))


def count_changes(recording, call):
    counts = Counter()
    for channel, edges_ms in enumerate(call.speech.turn_edges_ms):
        span_ms, transfer_ms = find_other_voices(call.speech, channel, edges_ms)
        notice_ms = span_ms[1] if span_ms else 0
        cells = (recording.columns.get(name) for name in ("notice_end_s", "transfer_s"))
        true_notice_ms, true_transfer_ms = (
            1000 * float(cell) if cell and channel == call.agent else None for cell in cells
        )
        if true_notice_ms:
            counts["notices"] += 1
            counts["notices found"] += abs(notice_ms - true_notice_ms) <= NOTICE_WITHIN_MS
        if true_transfer_ms:
            counts["transfers"] += 1
            error_ms = abs(true_transfer_ms - (transfer_ms or np.inf))
            counts["transfers found"] += int(error_ms <= TRANSFER_WITHIN_MS)
        counts["channels"] += 1
        is_split = (notice_ms and not true_notice_ms) or (transfer_ms and not true_transfer_ms)
        counts["channels split wrongly"] += bool(is_split)
    return counts


def count_swaps(rows):
    """Swap a fifth of the calls' stated sides at random, many times over, and once none."""
    prints = np.array([row["prints"] for row in rows], np.float32).reshape(len(rows), 2, -1)
    true, rng = np.array([row["agent"] for row in rows]), np.random.default_rng(0)
    counts = Counter({"calls": len(rows)})
    counts["flagged as they are"] = int((judge_sides(prints, true, False) != true).sum())
    for _ in range(N_DRAWS):
        is_swapped = rng.permutation(len(rows)) < round(SWAPPED_SHARE * len(rows))
        is_flagged = judge_sides(prints, true ^ is_swapped, False) != true ^ is_swapped
        counts["swaps found, %"] += 100 * is_flagged[is_swapped].mean() / N_DRAWS
        counts["others flagged, %"] += 100 * is_flagged[~is_swapped].mean() / N_DRAWS
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--manifest", required=True)
    parser.add_argument("--half", type=int, choices=(0, 1), default=1, help="even or odd rows")
    options, changes, rows = parser.parse_args(), defaultdict(Counter), defaultdict(list)
    for corpus, recording in half_of(options.manifest, options.half):
        changes[corpus].update(count_changes(recording, load(recording)))
        rows[corpus].append(prints_row(recording, load))
    rows["all as one run"] = [row for own in rows.values() for row in own]
    for corpus, own in rows.items():
        counts = {**changes[corpus], **count_swaps(own)}
        print(f"{corpus}: {', '.join(f'{name} {value:.3g}' for name, value in counts.items())}")


if __name__ == "__main__":
    main()
