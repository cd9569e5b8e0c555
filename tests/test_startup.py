"""What the program loads, and what it must not pay for."""

import json
import os
import subprocess
import sys

import pytest

from tests.support import DEMO_CALL, DEMO_MANIFEST, turnnat

HEAVY = {"torch", "scipy", "pandas", "ray", "onnx"}


def after_the_program(arguments, expression):
    code = (
        "import json, os, sys; from turnnat_ray.__main__ import program\n"
        f"assert program() == 0\nprint(json.dumps({expression}))"
    )
    command = [sys.executable, "-c", code, *map(str, arguments)]
    environment = {k: v for k, v in os.environ.items() if k != "ORT_DISABLE_TELEMETRY"}
    done = subprocess.run(command, capture_output=True, text=True, check=True, env=environment)
    return json.loads(done.stdout.splitlines()[-1])


@pytest.mark.slow
@pytest.mark.parametrize(
    "words",
    [
        ["score", DEMO_CALL, "--agent", 1, "--output-dir"],
        ["score", "--manifest", DEMO_MANIFEST, "--output-dir"],
        ["check", "--manifest", DEMO_MANIFEST, "--output-dir"],
        ["perturb", "--natural-csv", DEMO_MANIFEST, "--per-type", 1, "--out-root"],
    ],
    ids=["one call", "a manifest", "check", "perturb"],
)
def test_the_default_path_imports_nothing_heavy(tmp_path, words):
    arguments = [*words, tmp_path / "out", "--cache-dir", tmp_path / "cold"]
    modules, telemetry_switch = after_the_program(
        arguments, "[list(sys.modules), os.environ.get('ORT_DISABLE_TELEMETRY')]"
    )
    assert not HEAVY.intersection(modules)
    assert "onnxruntime" in modules
    assert telemetry_switch == "1"


@pytest.mark.slow
def test_a_users_own_code_can_still_have_pandas(tmp_path):
    frame = "sys.modules['pyarrow'].table({'a': [1, 2]}).to_pandas()"
    arguments = "score", DEMO_CALL, "--output-dir", tmp_path
    assert after_the_program(arguments, f"{frame}['a'].tolist()") == [1, 2]


@pytest.mark.parametrize("flag", ["-h", "--help"])
def test_the_program_reads_the_options_help_when_it_is_asked_for(flag):
    assert "Compare the systems or versions" in turnnat("score", flag).stdout


def test_every_command_is_offered_where_the_first_word_is_none_of_them():
    refusal = turnnat("scor").stderr
    assert all(name in refusal for name in ("score", "eot", "status"))
