"""The report of an end-of-turn run, in a real browser."""

import json

import pytest
import soundfile
from playwright.sync_api import expect

from tests.eot.calls import write_logged_calls
from tests.support import DEMO_CALL, read_csv, run, write_csv
from turnnat_ray.eot.detectors import livekit


@pytest.mark.skipif(not livekit.is_installed(), reason="needs the eot extra")
def test_an_end_of_turn_run_shows_scores_tradeoff_and_cut_offs(tmp_path, visit):
    samples, rate = soundfile.read(DEMO_CALL)
    soundfile.write(tmp_path / "call.wav", samples[: 16 * rate], rate)
    manifest = write_csv(tmp_path / "m.csv", [{"id": "call", "audio_path": "call.wav"}])
    flags = ["--manifest", manifest, "--language", "en"]
    assert run("eot", "all", *flags, "--output-dir", tmp_path / "out") == 0
    page = visit(tmp_path / "out")
    page.get_by_role("button", name="Fit").click()
    expect(page.locator(".track .said")).to_contain_text(["user", "partner"])
    assert page.locator(".track .speech").count() > 3
    points = read_csv(tmp_path / "out" / "predictions.csv")
    expect(page.locator("#viewer .point")).to_have_count(len(points))
    expect(page.locator("#viewer .reference")).to_have_count(1)
    expect(page.locator("#tradeoff polyline")).to_have_count(2)
    expect(page.locator("#viewer .curve")).to_have_count(1)
    expect(page.locator("#answer p").first).to_contain_text("No recommendation")


def test_an_end_of_turn_report_marks_each_policy_and_plays_its_worst_moments(tmp_path, visit):
    name = "<b>sharp</b>"
    flags = write_logged_calls(tmp_path, {name: 4, "blunt": 0})
    assert run("eot", "evaluate", *flags, "--output-dir", tmp_path / "out") == 0
    page = visit(tmp_path / "out")
    advice = json.loads((tmp_path / "out" / "summary.json").read_text())["recommendation"]
    expect(page.locator(".tile .value").first).to_have_text(name)
    expect(page.locator("#tradeoff .chosen")).to_have_count(3)
    threshold = advice["detectors"][name]["setting"]["threshold"]
    expect(page.locator("#tradeoff .chosen").first).to_contain_text(f"threshold {threshold:g},")
    worst = read_csv(tmp_path / "out" / "mistakes.csv")
    own = [row for row in worst if (row["detector"], row["id"]) == (name, worst[0]["id"])]
    expect(page.locator(".moments .line")).to_have_count(len(own))
    expect(page.locator("#tradeoff text", has_text=f"threshold {threshold:g},")).to_be_visible()
    page.get_by_label("Group").select_option("blunt")
    page.get_by_role("button", name="Cut-offs").click()
    own = [row for row in worst if (row["detector"], row["kind"]) == ("blunt", "cut-off")]
    expect(page.locator("#list .line")).to_have_count(len(own))
    expect(page.locator("#list .line").first).to_contain_text("cut-off: the turn was ended")
    page.locator("#list .line").first.click()
    expect(page.locator("#status")).to_contain_text("Playing")

    flags = write_logged_calls(tmp_path, {"blunt": 0})
    assert run("eot", "evaluate", *flags, "--output-dir", tmp_path / "none") == 0
    advice = json.loads((tmp_path / "none" / "summary.json").read_text())["recommendation"]
    shown = visit(tmp_path / "none").locator("#settings pre").all_text_contents()
    assert shown == list(advice["detectors"]["silence"]["code"].values())
