"""One snapshot of what each command prints. Other tests assert typed results, not this wording."""

import re
import shutil

import pytest
import yaml
from rich.cells import cell_len

from tests.eot.calls import write_logged_calls
from tests.printed import assert_as_snapshot, shows
from tests.report.test_terminal import LONG_NAME
from tests.scoring.test_duplex_bench import PAUSE, TURN, words, write_sample
from tests.support import (
    DEMO_CALL,
    DEMO_MANIFEST,
    ROOT,
    agent_call,
    run,
    timing_corpus,
    write_csv,
    write_timing,
)


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """A folder with something for every command to work on."""
    folder = tmp_path_factory.mktemp("inputs")
    timing_corpus(folder, 6)
    rows = []
    for version, wait_s in (("old", 0.6), ("new", 2.5), (LONG_NAME, 1.2), ("v4", 0.9)):
        for call in range(6):
            name = f"{version}{call}"
            write_timing(folder / f"{name}.json", agent_call([wait_s + call / 10] * 4))
            rows.append({"id": name, "timing_path": f"{name}.json", "version": version})
    write_csv(folder / "agents.csv", rows)
    for version in ("old", "new"):
        manifest = write_csv(
            folder / f"{version}.csv", [r for r in rows if r["version"] == version]
        )
        run("score", "--manifest", manifest, "--agent", 1, "--output-dir", folder / version)
    one_of_each = "--natural-csv", DEMO_MANIFEST, "--per-type", 1, "--split", "test"
    assert run("perturb", *one_of_each, "--out-root", folder / "pairs") == 0
    for model in ("eager", LONG_NAME):
        for task in (PAUSE, TURN):
            for sample in range(2):
                write_sample(folder / "bench" / model / task / str(sample), words(5.5 + sample, 9))
    shutil.copytree(ROOT / "tests" / "stored" / "agents_run", folder / "stored")
    job = {"stages": [{"score": {"manifest": str(DEMO_MANIFEST), "output_dir": "job"}}]}
    (folder / "job.yaml").write_text(yaml.safe_dump(job))
    return folder


AGENTS = "score --manifest agents.csv --group-by version"
TWINS = f"--natural-audio {DEMO_CALL} --perturbed-audio {DEMO_CALL}"
COMMANDS = {
    "score_people": f"score {DEMO_CALL}",
    "score_agent": f"score {DEMO_CALL} --agent 1 --slow-reply-s 0.1 "
    "--fail-if agent.gap_p50_s>0 agent.num_cut_off>9",
    "score_corpus": "score --manifest corpus.csv",
    "score_agents": "score --manifest agents.csv --agent 1",
    "score_releases": f"{AGENTS} --agent 1",
    "score_groups": AGENTS,
    "score_reference": f"{AGENTS} --reference-group old",
    "compare": "compare old new",
    "evaluate": "evaluate --manifest pairs/manifests/test.csv",
    "score_pair": f"score-pair {TWINS}",
    "perturb": "perturb --natural-csv corpus.csv --per-type 1",
    "perturb_and_score": "perturb-and-score --natural-csv corpus.csv --per-type 2",
    "check": f"check --manifest {DEMO_MANIFEST}",
    "norms": "norms --manifest corpus.csv",
    "duplex_bench": "duplex-bench bench",
    "cache_vad": "cache vad --manifest corpus.csv",
    "cache_signals": "cache signals --manifest corpus.csv",
    "status": "status stored",
    "report": "report old",
    "figures": "figures old",
    "run_dry": "run job.yaml --dry-run",
    "train_dry": f"train {ROOT}/configs/train_timing.yaml --dry-run --workers 1 --set "
    "train_manifest=corpus.csv val_manifest=corpus.csv train_partition=all val_partition=all",
}
OUTPUT_FLAGS = {"perturb": "--out-root"} | dict.fromkeys(
    ["status", "report", "figures", "run", "train"]
)


def check(printed, name, folder):
    """Only a path may run over 80 columns, on a line that holds no more than its label."""
    for line in printed.splitlines():
        is_path = re.fullmatch(rf"(\w+: |Score .* --norms )?{folder}\S*", line)
        assert cell_len(line) <= 80 or is_path, line
    assert_as_snapshot(printed.replace(str(folder), "FOLDER").replace(str(ROOT), "CLONE"), name)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_prints_its_snapshot(inputs, monkeypatch, capsys, name):
    monkeypatch.chdir(inputs)
    command, *flags = COMMANDS[name].split()
    if flag := OUTPUT_FLAGS.get(command, "--output-dir"):
        flags += [flag, name]
    capsys.readouterr()
    assert run(command, *flags) == (4 if "--fail-if" in flags else 0)
    check(capsys.readouterr().out, name, inputs)


def test_an_end_of_turn_run_prints_its_snapshot(tmp_path, capsys):
    flags = write_logged_calls(tmp_path, {"sharp": 4, LONG_NAME: 0}, columns=lambda n: {"v": n % 2})
    assert run("eot", "evaluate", *flags, "--group-by", "v", "--output-dir", tmp_path / "o") == 0
    check(capsys.readouterr().out, "eot_evaluate", tmp_path)


@pytest.mark.parametrize(
    ("sample", "is_shown"),
    [
        ("made 3 faults, 4.79\n a minute", True),
        ("made 3 faults, 4.80 a minute", True),
        ("made 3 faults, 4.81 a minute", False),
        ("made 3 faults, 4.8 a minute", False),
        ("made 4 faults, 4.79 a minute", False),
        ("made 3 errors, 4.79 a minute", False),
        ("at 0:4", False),
    ],
)
def test_a_sample_with_a_wrong_figure_is_caught(sample, is_shown):
    assert shows("It made 3 faults, 4.79 a minute, the worst at 0:40.", sample) == is_shown
