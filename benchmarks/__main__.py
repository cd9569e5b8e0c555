"""Run the named benchmarks, or the usual ones, each in a process of its own."""

import os
import subprocess
import sys

USUAL = (
    "silero", "formats", "stages", "vap", "whisper", "ray_overhead", "eot_pool",
    "startup", "versus",
)  # fmt: skip
# They compare one thread with one, but for whole commands, which run as a person runs them.
ONE_THREAD = {"OMP_NUM_THREADS": "1"}

failed = []
for name in sys.argv[1:] or USUAL:
    print(f"\n== {name}", flush=True)
    environment = os.environ | ONE_THREAD
    if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], env=environment).returncode:
        failed.append(name)
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
