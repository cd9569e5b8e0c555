"""Print the figures of docs/validation.md for a corpus and the pairs made from it.

python -m tools.judge_timing_surprise CORPUS.parquet PAIRS.csv [PARTITION]
"""

import sys

import numpy as np

from turnnat_ray.arrays import Bools
from turnnat_ray.call import Call
from turnnat_ray.corpus.manifest import read_pairs, read_recordings
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.corpus.settings import InputSettings
from turnnat_ray.scoring.analysis import Rules
from turnnat_ray.scoring.judge import Judgement, judge
from turnnat_ray.scoring.rows import event_rows
from turnnat_ray.summary.pairs import discrimination
from turnnat_ray.timing.activity import FRAME_HZ
from turnnat_ray.vad.loading import load_speech
from turnnat_ray.vad.settings import VadSettings
from turnnat_ray.vad.speech import Speech

TIMED_TYPES = ("early_entry", "late_response", "hold_instead_of_shift", "excessive_backchannel")
RULES = Rules()


def activity_of(recording: Recording) -> Bools:
    return load_speech(recording, VadSettings(), None).activity


def judged(activity: Bools) -> Judgement:
    return judge(Call(Speech.of(activity)), RULES)


def score_of(judgement: Judgement) -> float:
    score = judgement.scores["timing_surprise"]
    return np.nan if score is None else score


def top_finding_is_the_edit(judgement: Judgement, edited: Recording) -> bool:
    start_s, end_s = (float(edited.columns[name]) for name in ("edit_start_s", "edit_end_s"))
    top = max(event_rows("", judgement.analysis), key=lambda event: event["severity"], default=None)
    if top is None or not top.get("finding"):
        return False
    return start_s <= (top["start_time"] + top["end_time"]) / 2 <= end_s


def judge_pairs(manifest: str) -> None:
    pairs = read_pairs(manifest, InputSettings())
    clips = [[judged(activity_of(clip)) for clip in (pair.natural, pair.edited)] for pair in pairs]
    scores = np.array([[score_of(one) for one in both] for both in clips])
    kinds = np.array([pair.edit_type for pair in pairs])
    sources = np.unique([pair.source_id for pair in pairs], return_inverse=True)[1]
    chosen = {kind: kinds == kind for kind in np.unique(kinds)}
    for name, own in (chosen | {"the four timed types": np.isin(kinds, TIMED_TYPES)}).items():
        summary = discrimination(*scores[own].T, sources[own]).to_json()
        figures = [
            f"{key} {summary[key]:.3f} [{summary[f'{key}_ci95_low']:.2f}, "
            f"{summary[f'{key}_ci95_high']:.2f}]"
            for key in ("pairwise_accuracy", "c_index")
        ]
        print(f"{name}: {summary['n']} of {own.sum()} pairs,", ", ".join(figures))
    late = np.flatnonzero(kinds == "late_response")
    hits = [top_finding_is_the_edit(clips[n][1], pairs[n].edited) for n in late]
    print(f"the top finding is the edit in {np.mean(hits):.1%} of late_response clips")


def judge_unedited(corpus: str, partition: str) -> None:
    settings = InputSettings.model_validate({"partition": partition})
    talks = [activity_of(recording) for recording in read_recordings(corpus, settings)]
    segments = [judged(talk).scores for talk in talks]
    minutes = sum(one["judged_s"] for one in segments) / 60
    per_minute = sum(one["num_findings"] for one in segments) / minutes
    print(f"{len(talks)} talks, {per_minute:.2f} findings a minute")
    print(
        f"median human percentile: {np.median([one['human_percentile'] for one in segments]):.0f}"
    )
    for length_s in (25, 300):
        n_frames = length_s * FRAME_HZ
        scores = [
            score_of(judged(talk[:, start : start + n_frames]))
            for talk in talks
            for start in range(0, talk.shape[1] - n_frames + 1, n_frames)
        ]
        print(f"median of {len(scores)} stretches of {length_s} s: {np.nanmedian(scores):.3f} nats")


if __name__ == "__main__":
    corpus, pairs, partition = (*sys.argv[1:], "all")[:3]
    judge_pairs(pairs)
    judge_unedited(corpus, partition)
