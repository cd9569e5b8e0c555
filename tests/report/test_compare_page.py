"""The report of `compare`, in a real browser."""

import shutil

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect

from tests.logs import calls
from tests.report.pages import SECRET, embedded, score_calls
from tests.support import DEMO_CALL, ROOT, run, unwrapped, write_csv, write_timing
from turnnat_ray.timing.segments import Segments


def compared(old, new, out, *flags):
    assert run("compare", old, new, "--output-dir", out, *flags) == 0
    return out


def test_the_verdict_the_stage_and_the_calls_that_changed_most(tmp_path, visit, capsys):
    for release, llm_s in (("v1", 0.3), ("v2", 2.2)):
        (folder := tmp_path / release).mkdir()
        rows = []
        for n in range(6):
            (own := folder / f"call{n}").mkdir()
            script = calls.exchanges(llm_s=(llm_s, llm_s * (1 + n / 5)))
            heard = [(c, *span, "") for c, one in enumerate(calls.spans(script)) for span in one]
            timing = write_timing(own / "call.json", Segments.of(heard))
            log = calls.saved(own, calls.table(script))
            rows.append({"id": own.name, "timing_path": timing, "log_path": log})
        manifest = write_csv(folder / "calls.csv", rows)
        assert run("score", "--manifest", manifest, "--output-dir", folder / "out") == 0
    old, new = tmp_path / "v1/out", tmp_path / "v2/out"
    assert visit(old).title() != visit(new).title()
    capsys.readouterr()

    page = visit(compared(old, new, tmp_path / "both", "--pair-by", "id"))
    assert "changed most: call5 old: no fault; new: " in unwrapped(capsys.readouterr().out)
    expect(page.locator("h1")).to_have_text("v2/out against v1/out")
    expect(page.locator("#answer p")).to_contain_text(
        ["is worse, in cost per", "the language model"]
    )
    expect(page.locator(".tile").first).to_contain_text("clearly worse")
    expect(
        page.locator("#changes tr", has_text="Reply gap p50").locator(".strong")
    ).to_contain_text("longer")
    expect(page.locator("#stages th")).to_have_text(["Stage", "old", "new"])
    expect(page.locator(".clip h3")).to_have_text(["Old: call5", "New: call5"])
    before, after = page.locator(".clip").all()
    assert (before.locator(".pin").count(), after.locator(".pin").count() > 3) == (0, True)
    after.locator(".moments .line").first.click()
    assert page.evaluate("location.hash").endswith("&clip=new")
    page.reload()
    expect(after.locator(".moments [aria-current]")).to_have_count(1)


@pytest.mark.parametrize("keeps_audio", [True, False])
def test_one_key_plays_both_releases_even_from_their_stored_excerpts(
    stalled, tmp_path, visit, keeps_audio
):
    for name, path in (("old", DEMO_CALL), ("new", stalled[0])):
        soundfile.write(audio := tmp_path / f"{name}.wav", *soundfile.read(path))
        assert (
            run(
                "score",
                audio,
                "--speakers",
                "caller,agent",
                "--slow-reply-s",
                1.5,
                "--output-dir",
                tmp_path / name,
            )
            == 0
        )
        if not keeps_audio:
            audio.unlink()
    stored = sorted(tmp_path.glob("*/excerpts/*"))
    page = visit(out := compared(tmp_path / "old", tmp_path / "new", tmp_path / "both"))
    page.get_by_role("button", name="Old, then new").click()
    expect(page.locator("#status")).to_have_text("Playing: Old: old")
    page.evaluate("document.getElementById('player').playbackRate = 8")
    expect(page.locator("#status")).to_have_text("Playing: New: new", timeout=20_000)
    assert all(path.exists() for path in stored)
    assert all(clip["excerpts"] for clip in embedded(out / "report.html")["rows"][0]["clips"])


def test_unpaired_calls_are_matched_by_rank_and_a_copy_can_leave_out_their_words(tmp_path):
    runs = []
    for name, first_s in (("old", 0.5), ("new", 2.5)):
        (tmp_path / name).mkdir()
        each = {
            f"{name}{n}": ([first_s + n / 10], {}) for n in np.random.default_rng(0).permutation(20)
        }
        runs.append(score_calls(tmp_path / name, each))
    report = compared(*runs, tmp_path / "both") / "report.html"
    assert [[clip["title"] for clip in row["clips"]] for row in embedded(report)["rows"]] == [
        [f"Old: old{n}", f"New: new{n}"] for n in (9, 19, 17)
    ]
    assert SECRET in report.read_text()
    assert run("report", tmp_path / "both", "--no-quotes") == 0
    assert SECRET not in report.read_text()
    assert SECRET not in (tmp_path / "both/summary.md").read_text()
    assert not (compared(*runs, tmp_path / "both", "--no-report") / "report.html").exists()


@pytest.mark.parametrize("flag", ["--no-report-audio", "--no-report", "--no-quotes"])
def test_voices_that_a_run_left_out_of_its_report_stay_out(tmp_path, flag):
    for name, flags in (("old", [flag]), ("new", [])):
        assert run("score", DEMO_CALL, "--agent", 1, *flags, "--output-dir", tmp_path / name) == 0
    out = compared(tmp_path / "old", tmp_path / "new", tmp_path / "both")
    old, new = embedded(out / "report.html")["rows"][0]["clips"]
    assert (old["audio"], bool(new["audio"])) == (None, True)


def test_runs_of_an_earlier_release_get_a_page(tmp_path):
    old, new = (shutil.copytree(ROOT / "tests/stored/agents_run", tmp_path / n) for n in "ab")
    assert "What changed" in (compared(old, new, tmp_path / "both") / "report.html").read_text()
