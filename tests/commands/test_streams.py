"""Output that nobody takes changes neither a run nor its exit code."""

import os
import subprocess

import pytest

from tests.support import TURNNAT, read_csv, timing_corpus


@pytest.mark.parametrize(
    "redirection", ["", ">&- 2>&-", ">/dev/full"], ids=["pipe", "closed", "full"]
)
def test_unwritable_output_leaves_the_exit_code_alone(tmp_path, redirection):
    if "full" in redirection and not os.path.exists("/dev/full"):
        pytest.skip("needs /dev/full")
    manifest = timing_corpus(tmp_path, 2, duration_s=20)
    (tmp_path / "talk1.json").unlink()
    command = *TURNNAT, "check", "--manifest", manifest, "--output-dir", tmp_path, "--workers", "0"
    reading, unread = os.pipe()
    os.close(reading)
    done = subprocess.run(
        ["sh", "-c", f'exec "$@" {redirection}', "sh", *command],
        stdout=unread,
        stderr=subprocess.PIPE if redirection else unread,
        text=True,
    )
    os.close(unread)
    assert done.returncode == 3
    assert len(read_csv(tmp_path / "health.csv")) == 2
    if "full" in redirection:
        assert done.stderr.endswith("warning: cannot print the output: No space left on device\n")
