"""The rig's commands."""

import argparse
import json
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from tools import rig
from tools.rig.calls import hold_all, read_truths
from tools.rig.experiments import EXPERIMENTS, QUIET, Experiment
from tools.rig.script import FRAMEWORKS, draw_settings, write_script
from tools.rig.speech import make_voices, read_speech, read_voices

SIDES = ("before", "after")


def seed_range(text: str) -> range:
    start, stop = text.split(":")
    return range(int(start), int(stop))


def assignment(text: str) -> tuple[str, Any]:
    name, value = text.split("=", 1)
    try:
        return name, json.loads(value.lower())
    except json.JSONDecodeError:
        return name, value


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m tools.rig",
        description=rig.__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("voices", help="synthesise the agent's sentences").add_argument(
        "folder", type=Path
    )
    calls = commands.add_parser("calls", help="hold the calls that the folder lacks")
    calls.add_argument("--framework", choices=FRAMEWORKS, help="by default, each holds half")
    calls.add_argument(
        "--set",
        type=assignment,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="a setting of script.py; true, false and null are as in JSON",
    )
    settings = commands.add_parser("settings", help="hold the before and after experiments")
    settings.add_argument("--kind", choices=sorted({e.kind for e in EXPERIMENTS}))
    for command, n_seeds in ((calls, 200), (settings, 8)):
        command.add_argument("folder", type=Path)
        command.add_argument("--voices", type=Path, required=True, help="what `voices` made")
        command.add_argument("--speech", type=Path, required=True, help="transcribed human calls")
        command.add_argument("--murmurs", type=Path, help="a table of further backchannels")
        command.add_argument(
            "--seeds", type=seed_range, default=range(n_seeds), metavar="START:STOP"
        )
        command.add_argument("--at-once", type=int, default=12)
    return parser


def audible_faults(folder: Path) -> Counter[str]:
    truths = read_truths(folder).values()
    return Counter(f["kind"] for truth in truths for f in truth["faults"] if f["by_sound"])


def folder_of(root: Path, experiment: Experiment, side: str) -> Path:
    return root / f"{experiment.kind}-{experiment.framework}-{side}"


def main(argv: list[str] | None = None) -> int:
    args = parser().parse_args(argv)
    if args.command == "voices":
        make_voices(args.folder)
        return 0
    if args.command == "calls":
        # Parity gives the split, so the next bit gives the framework.
        plan = [
            (args.folder, args.framework or FRAMEWORKS[seed // 2 % 2], seed, dict(args.set))
            for seed in args.seeds
        ]
        titles = {args.folder: str(args.folder)}
    else:
        plan, titles = [], {}
        for experiment in (e for e in EXPERIMENTS if args.kind in (None, e.kind)):
            for side in SIDES:
                folder, value = folder_of(args.folder, experiment, side), getattr(experiment, side)
                overrides = QUIET | experiment.held | {experiment.setting: value}
                plan += [(folder, experiment.framework, seed, overrides) for seed in args.seeds]
                titles[folder] = f"{folder.name}, {experiment.setting}={value}"
    try:
        for _, framework, seed, overrides in plan:
            draw_settings(framework, seed, overrides)
        speech, voices = read_speech(args.speech, args.murmurs), read_voices(args.voices)
    except (ValueError, OSError) as error:
        print(error, file=sys.stderr)
        return 2
    calls = (
        (write_script(name, seed, speech, voices, overrides), folder)
        for folder, name, seed, overrides in plan
    )
    failed = hold_all(calls, args.at_once)
    for folder, title in titles.items():
        counts = ", ".join(f"{n} {kind}" for kind, n in audible_faults(folder).most_common())
        print(f"{title}: {counts or 'no audible fault'}")
    if failed:
        print(f"These calls failed: {', '.join(failed)}", file=sys.stderr)
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
