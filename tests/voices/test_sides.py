"""Swapped sides are found by the voices of a run's calls, and the prints stay in the cache."""

import json
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest

import turnnat_ray as tn
from tests.support import read_csv, run, unwrapped
from tests.voices.calls import CORI, JOHN, LJ, greeted, spliced
from tools import judge_voices
from turnnat_ray.corpus.speakers import SWAPPED_SIDES
from turnnat_ray.scoring.sides import judge_sides
from turnnat_ray.voices.prints import unit

SLOW_S, SWAPPED = 2.5, 3


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    """Six calls with one slow agent and two callers. One has the agent on the left."""
    folder = tmp_path_factory.mktemp("calls")
    for number in range(6):
        call = spliced(greeted([SLOW_S] * 2, (JOHN, CORI)[number % 2], LJ), number)
        turned = call._replace(samples=call.samples[::-1]) if number == SWAPPED else call
        turned.write(folder / f"{number}.wav")
    return folder


def score(calls, folder, *flags):
    assert run("score", "--manifest", calls, "--output-dir", folder, "--no-report", *flags) == 0
    return read_csv(folder / "segment_scores.csv")


def agents(folder):
    rows = [row for row in read_csv(folder / "speaker_scores.csv") if row["role"] == "agent"]
    return [(int(row["channel"]), round(float(row["gap_p50_s"] or 0), 0)) for row in rows]


@pytest.mark.parametrize("flags", [("--speakers", "caller,agent"), ("--agent", 1)])
def test_a_swapped_call_is_withheld_with_the_remedy(calls, tmp_path, flags):
    reasons = [row["unscored_reason"] for row in score(calls, tmp_path, *flags)]
    assert [number for number, reason in enumerate(reasons) if "swapped" in reason] == [SWAPPED]
    assert "--agent auto" in reasons[SWAPPED]


@pytest.mark.parametrize("flags", [("--speakers", "caller,agent"), ()])
def test_auto_turns_it_round(calls, tmp_path, flags):
    rows = score(calls, tmp_path, "--agent", "auto", *flags)
    assert [channel for channel, _ in agents(tmp_path)] == [1, 1, 1, 0, 1, 1]
    assert len(read_csv(tmp_path / "faults.csv")) == 12
    assert ("turned round" in rows[SWAPPED]["warnings"]) == bool(flags)


def test_auto_needs_calls_to_go_by(calls, tmp_path, capsys):
    assert run("score", calls / "0.wav", "--agent", "auto", "--output-dir", tmp_path) == 2
    assert "add --speakers caller,agent" in unwrapped(capsys.readouterr().err)
    with pytest.raises(tn.InputError, match="only score does"):
        tn.judge(calls / "0.wav", agent="auto")


def test_prints_stay_in_the_cache_and_are_taken_once(calls, tmp_path, capsys):
    flags = "--speakers", "caller,agent", "--cache-dir", tmp_path / "cache"
    score(calls, tmp_path / "out", *flags)
    assert "voices: 6" in capsys.readouterr().err
    assert len(list((tmp_path / "cache" / "voices").iterdir())) == 1
    tables = list((tmp_path / "out").rglob("*.parquet"))
    assert tables
    assert not any("prints" in str(pq.read_schema(path)) for path in tables)
    assert list(json.loads((tmp_path / "out" / "run.json").read_text())["steps"]) == ["score"]

    score(calls, tmp_path / "out", *flags)
    assert "voices:" not in capsys.readouterr().err


def test_compare_refuses_runs_whose_agents_are_each_others_callers(calls, tmp_path, capsys):
    cache = "--cache-dir", tmp_path / "cache"
    for name, speakers in ("a", "caller,agent"), ("b", "caller,agent"), ("c", "agent,caller"):
        score(calls, tmp_path / name, "--speakers", speakers, *cache)

    def compare(new):
        return run("compare", tmp_path / "a", tmp_path / new, "--output-dir", tmp_path / "o")

    assert (compare("b"), compare("c")) == (0, 2)
    assert "is the caller's in the other" in unwrapped(capsys.readouterr().err)
    shutil.rmtree(tmp_path / "cache")
    assert compare("b") == 0
    assert "sides were not checked" in unwrapped(capsys.readouterr().err)


def random_prints(n_calls, n_agent_voices):
    rng = np.random.default_rng(0)
    voices = rng.normal(size=(n_agent_voices, 32))[np.arange(n_calls) % n_agent_voices]
    both = np.stack([rng.normal(size=(n_calls, 32)), voices], axis=1)
    return unit(both + rng.normal(0, 0.2, both.shape)).astype(np.float32)


@pytest.mark.parametrize("n_agent_voices", [1, 5])
def test_a_fifth_of_many_calls_are_turned_whatever_their_order(n_agent_voices):
    prints, rng = random_prints(5000, n_agent_voices), np.random.default_rng(1)
    stated, order = (rng.random(5000) > 0.2).astype(int), rng.permutation(5000)
    assert (judge_sides(prints, stated, True) == 1).all()
    withheld = judge_sides(prints[order], stated[order], False)
    assert np.array_equal(withheld == SWAPPED_SIDES, stated[order] == 0)


def test_half_and_half_is_withheld_even_by_auto():
    assert (judge_sides(random_prints(8, 1), np.arange(8) % 2, True) == SWAPPED_SIDES).all()


def test_auto_finds_the_agent_of_rows_that_name_none():
    prints, stated = random_prints(8, 1), np.array([1, 1, 1, 1, 1, -1, -1, -1])
    prints[6], prints[7] = prints[6, ::-1].copy(), 0
    assert judge_sides(prints, stated, True).tolist() == [1, 1, 1, 1, 1, 1, 0, -1]
    assert np.array_equal(judge_sides(prints, stated, False), stated)


def test_trust_withholds_nothing_and_clears_the_prints_of_a_stopped_run(calls, tmp_path):
    flags = "--speakers", "caller,agent", "--trust-timing"
    score(calls, tmp_path, *flags)
    (left := tmp_path / "shards" / "voices" / f"{'0' * 16}-{'0' * 16}.parquet").parent.mkdir()
    left.touch()
    assert not any(row["unscored_reason"] for row in score(calls, tmp_path, *flags))
    assert not left.exists()


def test_calls_without_a_shared_voice_are_taken_as_stated():
    stated = np.arange(50) % 2
    assert np.array_equal(judge_sides(random_prints(50, 50), stated, False), stated)


def test_the_tool_counts_the_swaps():
    counts = judge_voices.count_swaps(
        [{"prints": p.ravel(), "agent": 1} for p in random_prints(10, 1)]
    )
    assert (round(counts["swaps found, %"]), counts["others flagged, %"]) == (100, 0)
