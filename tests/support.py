"""Small builders that many tests share."""

import csv
import json
import subprocess
import sys
import time
import zlib
from pathlib import Path

import numpy as np

from turnnat_ray.cli.main import main
from turnnat_ray.commands.command import all_commands
from turnnat_ray.engine import parts, tasks
from turnnat_ray.report.terminal import as_plain_text
from turnnat_ray.timing.segments import Segments

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
DEMO = ROOT / "turnnat_ray" / "assets" / "demo"
DEMO_MANIFEST = DEMO / "synthetic.csv"
DEMO_CALL = DEMO / "synthetic_garden.ogg"
TURNNAT = [sys.executable, "-m", "turnnat_ray"]


def drawn(*channels, frames_per_mark=1):
    """Return activity from strings such as `..###..`."""
    marks = np.array([[mark == "#" for mark in channel] for channel in channels])
    return marks.repeat(frames_per_mark, axis=1)


def golden_noise(name, shape):
    """The golden data's seeded normal values."""
    return np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)


def scripted_talk(seed, duration_s=120):
    """Return plausible timing: turns of a few phrases, with some backchannels."""
    rng, rows, time_s, speaker = np.random.default_rng(seed), [], 1.0, 0
    while time_s < duration_s:
        for _ in range(rng.integers(1, 4)):
            end_s = time_s + rng.uniform(1.4, 3.6)
            rows.append((speaker, time_s, end_s, ""))
            if end_s - time_s > 3:
                rows.append((1 - speaker, time_s + 1.2, time_s + 1.5, ""))
            time_s = end_s + rng.uniform(0.45, 0.8)
        speaker = 1 - speaker
    return Segments.of(rows, time_s + 1)


def agent_call(latencies_s, caller_waits_s=0.5, agent=1):
    """Return a greeting and then an exchange for each of the agent's latencies."""
    rows = [(agent, 0.5, 3, "")]
    for latency_s in latencies_s:
        asked_s = rows[-1][2] + caller_waits_s + 3
        rows.append((1 - agent, asked_s - 3, asked_s, ""))
        rows.append((agent, asked_s + latency_s, asked_s + latency_s + 3, ""))
    return Segments.of(rows, rows[-1][2] + 1)


def write_csv(path, rows):
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def read_csv(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def write_timing(path, annotation):
    document = {"duration": annotation.duration_ms / 1000, "segments": annotation.to_json()}
    path.write_text(json.dumps(document))
    return path


def timing_corpus(folder, n_recordings, duration_s=120):
    """Write timing-only recordings and return their manifest."""
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(n_recordings):
        write_timing(folder / f"talk{number}.json", scripted_talk(number, duration_s))
    rows = [{"id": f"talk{n}", "timing_path": f"talk{n}.json"} for n in range(n_recordings)]
    return write_csv(folder / "corpus.csv", rows)


def result_files(folder):
    """Return the content of a run's results, without its records and working files."""
    return {
        str(path.relative_to(folder)): path.read_bytes()
        for path in sorted(folder.rglob("*"))
        if path.is_file()
        and "shards" not in path.relative_to(folder).parts
        and path.name not in ("run.json", "metrics.prom")
        and not path.name.startswith(".")
    }


def make_large(patch):
    """Cut any run of over three items into parts of about four, summed up in a deep tree."""
    patch.setattr(parts, "MAX_ITEMS_IN_ONE_FILE", 3)
    patch.setattr(parts, "MEAN_ITEMS_PER_PART", 4)
    patch.setattr(parts, "SPAN_COST_S", 0.01)
    patch.setattr(tasks, "FAN_IN", 2)


def run(*arguments):
    """Run the command in this process and return its exit code; without Ray, unless it says."""
    words = [str(argument) for argument in arguments]
    command = all_commands().get(" ".join(words[:2])) or all_commands()[words[0]]
    takes_default = "workers" in command.options.model_fields and "--workers" not in words
    return main([*words, *(["--workers", "0"] if takes_default else [])])


def unwrapped(text):
    """Return a command's output on one line, as where it wraps depends on its paths."""
    return " ".join(text.split())


def shown(outcome):
    """Return what a command would print, with no line wrapped."""
    return as_plain_text(outcome.display, width=10_000)


def turnnat(*arguments, **options):
    """Run the command in a process of its own."""
    command = [*TURNNAT, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)


def wait_until(condition, timeout_s=180):
    deadline = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
