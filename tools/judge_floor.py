"""Measure the account of the floor against truth that comes from outside our own rules.

    python -m tools.judge_floor rig results/rig --split test [--whisper]
    python -m tools.judge_floor labels clones --split test [--whisper]
    python -m tools.judge_floor audit clones --audit clinic_audit.csv [--whisper]
    python -m tools.judge_floor clips barge_ins.csv [--whisper]
    python -m tools.judge_floor tau tau

`rig` takes a folder that tools/rig wrote. `labels` and `audit` take a folder in which the public
repositories of tools/labels/real_calls.csv are cloned, each under its own name. Rules were chosen
on the split `tune`, so report on `test`.
"""

import argparse
import csv
import json
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from scipy.stats import binomtest

from turnnat_ray.audio.source import AudioSource
from turnnat_ray.call import load_call
from turnnat_ray.corpus.manifest import read_recordings
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.corpus.settings import InputSettings
from turnnat_ray.engine.settings import cache_location
from turnnat_ray.measure import clock
from turnnat_ray.models.whisper.settings import WhisperSettings
from turnnat_ray.models.whisper.transcriber import Transcriber
from turnnat_ray.scoring.analysis import Rules, analyse
from turnnat_ray.vad.settings import VadSettings

LABELS = Path(__file__).parent / "labels" / "real_calls.csv"
AGENT_CHANNELS = {"sushree-n/PGAI-VoiceAI-Testing": "1"}
"""In the other repositories the agent is channel 0."""
MATCH_S = 0.5
NO_FAULTS = ("fine", "excused")


class Truth(NamedTuple):
    kind: str
    """A kind of fault, or blank for a stretch in which any verdict is accepted."""
    start_s: float
    end_s: float
    is_required: bool = True
    """False for a fault that need not be found, though to find it is no mistake."""


def matches(fault, true):
    start_s, end_s = fault.start_ms / 1000, fault.end_ms / 1000
    is_near = start_s < true.end_s + MATCH_S and end_s > true.start_s - MATCH_S
    return is_near and true.kind in (fault.kind.name, "")


def share(n, n_all):
    if not n_all:
        return "-"
    low, high = binomtest(n, n_all).proportion_ci(method="wilson")
    return f"{n / n_all:.0%} [{low:.0%}, {high:.0%}] of {n_all}"


class Tally:
    """Recall and precision by kind of fault."""

    def __init__(self):
        self.true, self.found, self.named, self.right = (Counter() for _ in range(4))
        self.n_withheld = 0

    def add(self, analysis, truths):
        """Count one call. The faults of a call that is withheld count as missed."""
        self.n_withheld += bool(analysis.conversation.withheld_reason)
        for true in (one for one in truths if one.is_required):
            self.true[true.kind] += 1
            self.found[true.kind] += any(matches(fault, true) for fault in analysis.faults)
        for fault in analysis.faults:
            met = [true for true in truths if matches(fault, true)]
            if not met or any(true.is_required for true in met):
                self.named[fault.kind.name] += 1
                self.right[fault.kind.name] += bool(met)

    def show(self):
        kinds = sorted(self.true | self.named)
        rows = {kind: [kind] for kind in kinds}
        rows["all but slow_reply"] = [kind for kind in kinds if kind != "slow_reply"]
        print(f"{'':20}{'recall':28}precision")
        for name, own in rows.items():
            found, true, right, named = (
                sum(counts[kind] for kind in own)
                for counts in (self.found, self.true, self.right, self.named)
            )
            print(f"{name:20}{share(found, true):28}{share(right, named)}")
        print(f"{self.n_withheld} call(s) were withheld.")


def read_rows(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def recording_at(path):
    return Recording(path.stem, AudioSource((str(path.absolute()),)))


def rig_calls(folder, split):
    """Yield each of the rig's recordings, its agent's channel and its truth."""
    for row in read_rows(folder / "calls.csv"):
        if split in (row["split"], "all"):
            truth = json.loads((folder / "truth" / f"{row['id']}.json").read_text())
            listed = [(one, one["by_sound"]) for one in truth["faults"]]
            listed += [(one, False) for one in truth["borderline"]]
            truths = [Truth(f["kind"], f["start_s"], f["end_s"], needed) for f, needed in listed]
            yield recording_at(folder / row["audio_path"]), "1", truths


def by_recording(rows, clones):
    """Yield each public recording, its agent's channel, and its rows of a table."""
    grouped = defaultdict(list)
    for row in rows:
        grouped[row["repository"], row["path"]].append(row)
    for (repository, path), own in grouped.items():
        recording = recording_at(clones / repository.partition("/")[2] / path)
        yield recording, AGENT_CHANNELS.get(repository, "0"), own


def labelled_calls(clones, split):
    rows = (row for row in read_rows(LABELS) if split in (row["split"], "all"))
    for recording, agent, own in by_recording(rows, clones):
        each = ((row["label"], float(row["start_s"]), float(row["end_s"])) for row in own)
        truths = [
            Truth("", *span_s, False) if label == "unclear" else Truth(label, *span_s)
            for label, *span_s in each
            if label not in NO_FAULTS
        ]
        yield recording, agent, truths


def show_audit(rows, clones, judge):
    """Count how many of the audited moments are named, by the audit's verdict on them."""
    n_all, n_named = Counter(), Counter()
    for recording, agent, own in by_recording(rows, clones):
        faults = judge(recording, agent).faults
        for row in own:
            true = Truth(row["fault"], float(row["start_time"]), float(row["end_time"]))
            n_all[key := (row["verdict"], row["fault"])] += 1
            n_named[key] += any(matches(fault, true) for fault in faults)
    for key, n in sorted(n_all.items()):
        print(f"{key[0]:16}{key[1]:12}{n_named[key]} of {n} named")


def describe(chance):
    verdict = chance.fault.name if chance.fault else chance.verdict.outcome
    return f"{clock(chance.start_ms / 1000)} {chance.kind} {verdict}: {chance.verdict.reason}"


def show_clips(recordings, judge):
    """List each clip's labels beside its contested moments and its faults."""
    for recording in recordings:
        cells = (recording.columns.get(name) for name in ("onset_s", "should_yield", "did_yield"))
        print(recording.id, *filter(None, cells))
        analysis = judge(recording, "1")
        print(*filter(None, [analysis.conversation.withheld_reason]), end="")
        for chance in analysis.account.chances:
            if not chance.is_judged or chance.fault or chance.kind not in ("reply", "own_turn"):
                print("   ", describe(chance))


def show_tau(folder, judge):
    """Count the verdicts on the user's sounds in the agent's speech, by what each sound was."""
    events, counts = read_rows(folder / "user_events.csv"), Counter()
    for recording in read_recordings(str(folder / "timing.parquet"), InputSettings()):
        own = [row for row in events if row["id"] == recording.id]
        for chance in judge(recording, "1").account.chances:
            if chance.fault or chance.kind in ("barge_in", "backchannel", "both_start"):
                begun = [r for r in own if float(r["start_s"]) <= chance.start_ms / 1000 + 0.1]
                verdict = chance.fault.name if chance.fault else chance.verdict.outcome
                counts[begun[-1]["kind"] if begun else "", chance.kind, verdict] += 1
    for key, n in sorted(counts.items()):
        print(*key, n)


def judge_with(has_whisper):
    """Return a function from a recording and its agent's channel to its analysis."""
    cache_dir, rules = cache_location(None), Rules()
    transcriber = Transcriber.of(WhisperSettings(language="en"), cache_dir) if has_whisper else None

    def judge(recording, agent):
        call = replace(load_call(recording, VadSettings(), cache_dir, agent), words=None)
        if transcriber and not call.withheld_reason:
            call = replace(call, words=transcriber.transcribe(recording, call.speech).words)
        return analyse(call, rules)

    return judge


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("evidence", choices=("rig", "labels", "audit", "clips", "tau"))
    parser.add_argument("path", type=Path)
    parser.add_argument("--split", choices=("tune", "test", "all"), default="test")
    parser.add_argument("--audit", help="the table of audited moments")
    parser.add_argument("--whisper", action="store_true", help="judge with Whisper's words")
    options = parser.parse_args()
    judge, path = judge_with(options.whisper), options.path
    if options.evidence == "audit":
        show_audit(read_rows(options.audit), path, judge)
    elif options.evidence == "clips":
        show_clips(read_recordings(str(path), InputSettings()), judge)
    elif options.evidence == "tau":
        show_tau(path, judge)
    else:
        tally, calls = Tally(), rig_calls if options.evidence == "rig" else labelled_calls
        for recording, agent, truths in calls(path, options.split):
            tally.add(judge(recording, agent), truths)
        tally.show()


if __name__ == "__main__":
    main()
