"""`--recompute` reaches the cache, from every stage and on every worker."""

import shutil

import pytest

from tests.support import DEMO_CALL, run, write_csv
from turnnat_ray.vad import cache

DETECTOR = "--no-livekit --detector tests.eot.detectors:Quietness --no-report"


@pytest.fixture(autouse=True)
def call(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_csv("m.csv", [{"audio_path": shutil.copy(DEMO_CALL, "call.ogg")}])


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        "score call.ogg --output-dir out --no-report",
        "check call.ogg --output-dir out",
        "cache vad --manifest m.csv --output-dir out",
        "cache signals --manifest m.csv --output-dir out",
        "perturb --natural-csv m.csv --out-root out --per-type 1",
        f"eot evaluate --manifest m.csv --output-dir out {DETECTOR}",
    ],
)
def test_a_run_decodes_once_more_however_many_steps_it_has(command, monkeypatch):
    decoded, real = [], cache.measure
    monkeypatch.setattr(cache, "measure", lambda source: decoded.append(source) or real(source))
    for flags, n_decoded in [("", 1), ("--recompute", 2), ("", 2)]:
        assert run(*f"{command} --cache-dir cache {flags}".split()) == 0
        assert len(decoded) == n_decoded


@pytest.mark.ray
def test_rays_workers_replace_the_entry_too(tmp_path):
    flags = ["--manifest", "m.csv", "--output-dir", "out", "--cache-dir", "cache"]
    assert run("check", *flags) == 0
    (entry,) = tmp_path.glob("cache/profiles/*/*")
    written = entry.stat().st_mtime_ns
    assert run("check", *flags, "--recompute", "--workers", 1) == 0
    assert entry.stat().st_mtime_ns > written
