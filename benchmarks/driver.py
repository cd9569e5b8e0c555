"""What the driver alone does in a large run, which more workers cannot speed up.

python -m benchmarks.driver calls [N ...]   its CPU time and memory for 20,000 clips and 200,000
python -m benchmarks.driver long_calls [N]  the same for 50,000 that are planned as six minutes each
python -m benchmarks.driver pairs [N]       its CPU time to reduce a million pairs
python -m benchmarks.driver eot [N]         its CPU time for 20,000 calls' ends of turn
python -m benchmarks.driver added [N]       adding 20 calls to 20,000, against adding them to 200
python -m benchmarks.driver bucket [N]      planning with a folder for each call, at 20 ms a request

The clips are links to a few files. To fill a large run in minutes, each worker judges a file once
and repeats its rows. The driver's work is all real, and so are the 20 added calls.
"""

import os
import sys
import tempfile
from functools import partial
from pathlib import Path
from unittest import mock

from benchmarks.harness import in_turn, python, set_apart, show, write_corpus
from benchmarks.linked_corpus import linked_clips
from benchmarks.processes import measure
from benchmarks.versus import ROOT, check_out
from tests.engine.servers import BUCKET, S3Server
from tests.eot.calls import write_logged_calls
from turnnat_ray.io import buckets, storage
from turnnat_ray.perturb.settings import EDIT_TYPES

FLAGS = "--speakers", "caller,agent", "--group-by", "version"
RELEASE = "04a884e"
N_ADDED = 20
LATENCY_S = 0.02
# The program keeps pandas out of its process, which it must do before all other imports.
REPEATING = (
    "from turnnat_ray.libraries import import_lean; import_lean(); "
    "from benchmarks.repeating import main; main()"
)


def _filled(command, manifest, output, *flags):
    places = "--manifest", manifest, "--output-dir", output, "--cache-dir", output.parent / "cache"
    return measure("-c", REPEATING, command, *places, *flags)


def calls(folder, *sizes):
    sizes, spent_s = [*map(int, sizes or (20_000, 200_000))], []
    for n_clips in sizes:
        manifest = linked_clips(folder / f"corpus{n_clips}", n_clips)
        usage = _filled("score", manifest, folder / f"scores{n_clips}", *FLAGS)
        spent_s.append(usage.driver_cpu_s)
        each_ms = 1000 * usage.driver_cpu_s / n_clips
        show(
            f"Driver's CPU for each of {n_clips:,}", each_ms, " ms", at_most=0.2, detail=str(usage)
        )
        show("  Its memory", usage.driver_mb, " MB", at_most=1000)
    if len(sizes) > 1:
        further_ms = 1000 * (spent_s[-1] - spent_s[0]) / (sizes[-1] - sizes[0])
        show("For each further clip", further_ms, " ms", at_most=0.2)


def long_calls(folder, n_calls=50_000):
    """The manifest states six minutes for each clip, which gives as many shards as such calls."""
    manifest = linked_clips(folder / "corpus", int(n_calls))
    header, *rows = manifest.read_text().split("\n")
    manifest.write_text("\n".join([f"{header},duration_s", *(f"{row},360" for row in rows)]))
    print(_filled("score", manifest, folder / "scores", *FLAGS))


def pairs(folder, n_pairs=1_000_000):
    linked_clips(folder / "corpus", n_files := 50)
    with open(manifest := folder / "corpus" / "pairs.csv", "w") as file:
        file.write("id,audio_path,natural_audio_path,edit_type\n")
        file.writelines(
            f"call{n // 5:07d}__{n % 5},{n % n_files}.flac,0.flac,{EDIT_TYPES[n % 5]}\n"
            for n in range(int(n_pairs))
        )
    print(_filled("evaluate", manifest, folder / "scores"))


def eot(folder, n_calls=20_000):
    """Each call has ten given points with two logged scores, so no model takes the time."""
    flags = write_logged_calls(folder, {"a": 1, "b": 2}, int(n_calls))
    places = "--output-dir", folder / "eot", "--cache-dir", folder / "cache"
    print(measure("-m", "turnnat_ray", "eot", "evaluate", *flags, *places))


def _adding(folder, n_clips):
    """Fill a run, and return a function that times adding calls to it."""
    manifest = linked_clips(folder / "corpus", n_clips)
    _filled("score", manifest, folder / "scores", *FLAGS)
    rows = manifest.read_text().split("\n")

    def add(duration_s, are_scattered):
        # Each round adds further calls, which no cache has seen.
        own = write_corpus(folder / str(len(rows)), N_ADDED, duration_s, 8000).parent
        for path in sorted(own.glob("*.flac")):
            set_apart(path, number := len(rows))
            place = storage.seed_from(number) % n_clips if are_scattered else number
            rows.append(f"clip{place:07d}-{number},{path},v1")
        manifest.write_text("\n".join(rows))
        places = "--output-dir", folder / "scores", "--cache-dir", folder / "cache"
        return python("-m", "turnnat_ray", "score", "--manifest", manifest, *places, *FLAGS).wall_s

    return add


def added(folder, n_clips=20_000):
    """Ids that do not rise with time change many parts of the tables, and rising ones the last."""
    runs = [_adding(folder / f"run{size}", size) for size in (int(n_clips), 200)]
    for duration_s, are_scattered in ((93, False), (93, True), (20, False)):
        large_s, small_s = in_turn(3, *(partial(add, duration_s, are_scattered) for add in runs))
        name = (
            f"Adding calls of {duration_s} s with {'scattered' if are_scattered else 'rising'} ids"
        )
        show(name, large_s / small_s, at_most=2, detail=f"{large_s:.1f} s against {small_s:.1f} s")


PLAN = """
import sys, time
from turnnat_ray import ScoreOptions, score_recordings
from turnnat_ray.engine.run import Run

def stop(run, folder, *_):
    print(time.perf_counter() - started, file=open(sys.argv[3], "w"))
    raise SystemExit

import s3fs
Run._execute, started = stop, time.perf_counter()
score_recordings(ScoreOptions(manifest=sys.argv[1], output_dir=sys.argv[2], workers=0))
"""


def bucket(folder, n_calls=300):
    """The release is timed on a tenth of the calls, as its time is in proportion to them."""
    (server := S3Server()).start()
    try:
        with mock.patch.dict(os.environ, server.variables):
            buckets.filesystem(top := f"s3://{BUCKET}").mkdir(BUCKET)
            paths = [f"{top}/calls/{number:07d}/audio.wav" for number in range(int(n_calls))]
            list(storage.for_each(partial(storage.write_bytes, content=b"sound"), paths))
            server.latency_s = LATENCY_S

            def planning_ms(source, own):
                (manifest := folder / "calls.csv").write_text(
                    "\n".join(["id,audio_path", *(f"{n},{path}" for n, path in enumerate(own))])
                )
                server.requests.clear()
                output = tempfile.mkdtemp(dir=folder)
                python("-c", PLAN, manifest, output, folder / "time", cwd=source)
                each_ms = 1000 * float((folder / "time").read_text()) / len(own)
                return each_ms, len(server.requests) / len(own)

            before = planning_ms(check_out(RELEASE, folder / "release"), paths[::10])
            now = planning_ms(ROOT, paths)
    finally:
        server.stop()
    detail = "{:.1f} ms and {:.1f} requests a call, against {:.0f} and {:.1f}".format(*now, *before)
    show("Planning's speed over the release's", before[0] / now[0], at_least=50, detail=detail)


def main(check="calls", *arguments):
    with tempfile.TemporaryDirectory() as folder:
        {one.__name__: one for one in (calls, long_calls, pairs, eot, added, bucket)}[check](
            Path(folder), *arguments
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
