"""Hold many calls at once, each in a process of its own, and write what each one leaves."""

import asyncio
import csv
import gc
import importlib
import json
import multiprocessing
import os
import time
from collections.abc import Iterable
from dataclasses import asdict
from multiprocessing.connection import wait
from pathlib import Path

import numpy as np
import soundfile

from tools.rig.line import LONGEST_CALL_S, Line
from tools.rig.script import FRAMEWORKS, Script
from tools.rig.speech import RATE
from tools.rig.stages import Stages
from tools.rig.truth import Fault, judge, waits

STAGGER_S = 0.7
"""Calls start this far apart, because loading their models at once would make the clocks late."""


def truth_of(stages: Stages) -> dict:
    script, line, record = stages.script, stages.line, stages.line.record

    def fault_rows(faults: list[Fault]) -> list[dict]:
        return [{k: v for k, v in asdict(fault).items() if k != "limit_s"} for fault in faults]

    replies = []
    for said, _, start_s, by in waits(record):
        if by == "agent":
            reply = next(run.reply for run in record.runs if run.end_s > start_s)
            delays = {k: v for k, v in asdict(script.replies[reply]).items() if k.endswith("_s")}
            replies.append(
                {"prompt_end_s": said.end_s, "start_s": start_s, "reply": reply} | delays
            )
    faults, borderline = judge(record)
    return {
        "settings": script.settings,
        "started_at": line.started_at,
        "clock_lag_s": round(max(line.lags_s), 3),
        "clock_lag_p99_s": round(float(np.percentile(line.lags_s, 99)), 3),
        "cpu_s": round(time.process_time(), 1),
        "end_s": record.end_s,
        "caller": [asdict(said) for said in record.caller],
        "agent": [asdict(run) | {"is_cut": run.is_cut} for run in record.runs],
        "stops_s": record.stops_s,
        "replies": replies,
        "marks": [(name, round(at - line.started_at, 3)) for name, at in stages.marks],
        "faults": fault_rows(faults),
        "borderline": fault_rows(borderline),
    }


def hold(script: Script, folder: Path) -> None:
    """Hold one call. Its truth is written last, and marks it as finished."""
    agent = importlib.import_module(f"tools.rig.{script.framework}_agent")
    # Linux shares the processors among sessions first, so calls in one would starve each other.
    os.setsid()
    gc.freeze()  # A full collection would stop the line for a tenth of a second.
    line = Line(script)
    stages = Stages(script, line)
    for name in ("logs", "truth"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    asyncio.run(asyncio.wait_for(agent.hold_call(stages, folder / "logs"), 2 * LONGEST_CALL_S))
    if stages.unknown_texts:
        raise RuntimeError(f"The script has no sentence {stages.unknown_texts[0]!r}.")
    soundfile.write(folder / f"{script.id}.flac", line.recording(), RATE)
    partial = folder / "truth" / f"{script.id}.partial"
    partial.write_text(json.dumps(truth_of(stages), indent=1) + "\n")
    partial.replace(partial.with_suffix(".json"))


def read_truths(folder: Path) -> dict[str, dict]:
    return {p.stem: json.loads(p.read_text()) for p in sorted(folder.glob("truth/*.json"))}


def write_manifest(folder: Path) -> None:
    rows = []
    for name, truth in read_truths(folder).items():
        framework, seed = name.split("-")
        row = {"id": name, "audio_path": f"{name}.flac", "speakers": "caller,agent"}
        row |= {"framework": framework, "seed": int(seed), "split": ("tune", "test")[int(seed) % 2]}
        rows.append(row | truth["settings"])
    with open(folder / "calls.partial", "w", newline="") as file:
        writer = csv.DictWriter(file, list({key: None for row in rows for key in row}))
        writer.writeheader()
        writer.writerows(rows)
    (folder / "calls.partial").replace(folder / "calls.csv")


def hold_all(calls: Iterable[tuple[Script, Path]], n_at_once: int) -> list[str]:
    """Hold the calls that their folders lack, and return the ids of those that failed."""
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, *(f"tools.rig.{name}_agent" for name in FRAMEWORKS)])
    running, failed = {}, []

    def collect(n_most: int) -> None:
        while len(running) > n_most:
            for sentinel in wait(list(running)):
                process, folder = running.pop(sentinel)
                process.join()
                if process.exitcode:
                    failed.append(process.name)
                else:
                    write_manifest(folder)

    for script, folder in calls:
        if not (folder / "truth" / f"{script.id}.json").exists():
            collect(n_at_once - 1)
            process = context.Process(
                target=hold, args=(script, folder), name=script.id, daemon=True
            )
            process.start()
            running[process.sentinel] = process, folder
            time.sleep(STAGGER_S)
    collect(0)
    return failed
