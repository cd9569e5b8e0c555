"""Reading a report without a browser, and making runs whose faults are known."""

import base64
import io
import json
import re
from dataclasses import replace

import soundfile

from tests.support import agent_call, run, write_csv, write_timing

MARKUP = '</script><img src=x onerror="document.title=1"><!--'
STALL_S = 4
SECRET = "Ms Quillfeather"


def embedded(report):
    data = json.loads(re.search(r'id="data">(.*?)</script>', report.read_text("utf-8"))[1])
    data["moments"] = [
        dict(zip(data["moment_fields"], one, strict=True)) for one in data["moments"]
    ]
    for clip in (clip for row in data["rows"] for clip in row["clips"]):
        clip["excerpts"] = data["excerpts"].get(clip["audio"], [])
    return data


def heard(excerpt):
    bare = {"format": "RAW", "subtype": "ULAW", "samplerate": 8000, "channels": 1}
    return soundfile.read(io.BytesIO(base64.b64decode(excerpt["mulaw"])), **bare)


def score_calls(folder, calls, *flags):
    """Score bare timing. `calls` has each id's reply latencies and its other columns."""
    rows = []
    for name, (latencies_s, columns) in calls.items():
        call = agent_call(latencies_s, caller_waits_s=columns.pop("caller_waits_s", 0.5))
        texts = [f"Line {n} of {name} with {SECRET}." for n in range(len(call.texts))]
        path = write_timing(folder / f"{name}.json", replace(call, texts=texts))
        rows.append({"id": name, "timing_path": path, **columns})
    manifest, out = write_csv(folder / "manifest.csv", rows), folder / "out"
    flags = ["--speakers", "caller,agent", "--workers", 0, "--output-dir", out, *flags]
    assert run("score", "--manifest", manifest, *flags) == 0
    return out
