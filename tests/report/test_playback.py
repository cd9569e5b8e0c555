"""The report's player and timelines, in Chromium and Firefox."""

import time

import pytest
from playwright.sync_api import expect

from tests.report.pages import STALL_S, embedded, heard
from tests.support import run

STALL = "#recording=stalled"
AUDIO = "document.getElementById('player')"


def ticks(clip):
    return clip.locator(".tick").all_text_contents()


def stall_of(scored):
    return next(
        one for one in embedded(scored / "report.html")["moments"] if one["id"] == "stalled"
    )


def test_a_finding_pauses_resumes_and_stops_after_the_reply(scored, stalled, visit):
    page, moment = visit(scored), stall_of(scored)
    assert moment["start_s"] < stalled[1] < moment["end_s"] - STALL_S
    # As in a tab in the background, which draws no frames.
    page.evaluate("window.requestAnimationFrame = () => 0")
    line, status = page.locator("#list .line").first, page.locator("#status")
    line.focus()
    page.keyboard.press("Enter")
    expect(status).to_have_text("Playing")
    page.wait_for_timeout(300)
    top = page.evaluate("scrollY")
    page.keyboard.press("Space")
    expect(status).to_have_text("Paused")
    paused_s = page.evaluate(f"{AUDIO}.currentTime")
    assert moment["start_s"] - 3.001 < paused_s < moment["end_s"]
    page.keyboard.press("ArrowRight")
    page.keyboard.press("Space")
    expect(status).to_have_text("Playing")
    assert page.evaluate(f"{AUDIO}.currentTime") > paused_s + 4.999  # Times are rounded.
    expect(line).to_be_focused()
    assert page.evaluate("scrollY") == top
    expect(page.locator("#toggle")).to_have_text("Play", timeout=20_000)
    assert 1.999 < page.evaluate(f"{AUDIO}.currentTime") - moment["end_s"] < 6


def test_keys_step_through_the_list_and_say_what_has_no_audio(scored, visit):
    page = visit(scored)
    lines, seen = page.locator("#list .line"), set()
    for line in lines.all():
        page.keyboard.press("j")
        expect(line).to_have_attribute("aria-current", "true")
        is_playable = "playable" in line.get_attribute("class")
        expect(page.locator("#status")).to_contain_text("Playing" if is_playable else "no audio")
        assert ("no audio" in line.inner_text()) != is_playable
        seen.add(is_playable)
    assert seen == {True, False}
    page.keyboard.press("k")
    expect(lines.nth(lines.count() - 2)).to_have_attribute("aria-current", "true")


def test_the_timeline_opens_whole_and_a_drag_pans_it_for_good(scored, visit):
    page = visit(scored, STALL)
    clip, status = page.locator(".clip"), page.locator("#status")
    whole, box = ticks(clip), page.locator(".track").bounding_box()
    assert (whole[0], whole[-1][:3]) == ("0:00", "1:1")
    page.get_by_role("button", name="Zoom in").click(click_count=2)
    zoomed, y = ticks(clip), box["y"] + 60

    def drag():
        page.mouse.move(200, y)
        page.mouse.down()
        page.mouse.move(1000, y, steps=4)
        page.mouse.up()

    drag()
    assert ticks(clip)[0] < zoomed[0]
    expect(status).to_have_text("")

    page.mouse.click(1000, y)
    expect(status).to_have_text("Playing")
    page.evaluate(
        "window.changes = 0; new MutationObserver(() => changes++)"
        ".observe(document.getElementById('status'), {childList: true})"
    )
    drag()
    panned = ticks(clip)
    page.wait_for_timeout(500)
    assert (ticks(clip), page.evaluate("changes")) == (panned, 0)
    page.get_by_role("button", name="Fit").click()
    assert ticks(clip) == whole
    page.locator(".pin").first.click()
    expect(page.locator(".moments .line").first).to_have_attribute("aria-current", "true")


def test_a_pair_shares_one_zoom_and_plays_both_clips_at_one_press(pairs, stalled, visit):
    page = visit(pairs)
    natural, edited = page.locator(".clip").all()
    expect(page.locator(".clip h3")).to_have_text(["Natural", "Edited: late_response"])
    band = edited.locator(".edit").bounding_box()
    pins = [pin.bounding_box()["x"] for pin in edited.locator(".pin").all()]
    assert any(band["x"] < x < band["x"] + band["width"] for x in pins)
    whole = ticks(natural)
    page.keyboard.press("+")
    assert whole != ticks(natural) == ticks(edited)

    page.keyboard.press("b")
    expect(page.locator("#status")).to_have_text("Playing: Natural")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#status")).to_have_text("Playing: Edited: late_response", timeout=20_000)
    assert stalled[1] - 3.01 <= page.evaluate(f"{AUDIO}.currentTime") < stalled[1] + STALL_S + 2
    natural.get_by_role("button", name="Play this clip").press("Enter")
    expect(page.locator("#status")).to_have_text("Playing: Natural")


def test_every_place_of_a_recordings_tail_plays(scored, visit):
    (row,) = (row for row in embedded(scored / "report.html")["rows"] if row["id"] == "stalled")
    for early_s in (1.1, 1.5, 2.5):
        page = visit(scored, f"{STALL}&at={row['clips'][0]['span_s'][1] - early_s}")
        page.keyboard.press("Space")
        page.wait_for_function(f"() => {AUDIO}.ended")  # From its start, it would time out.
        assert page.evaluate(f"{AUDIO}.error") is None


def test_the_answer_names_the_moment_that_its_button_plays(scored, visit):
    page = visit(scored)
    page.locator("#play-worst").click()
    at, what = page.locator("#list [aria-current] span").inner_text().splitlines()[0].split(" ", 1)
    expect(page.locator("#answer")).to_contain_text(f"at {at} in stalled: {what}")
    page.get_by_role("button", name="Zoom out").click()
    page.keyboard.press("Space")
    expect(page.locator("#status")).to_have_text("Paused")
    page.get_by_role("button", name="Long gaps").press("Space")
    expect(page.locator("#kinds [aria-pressed=true]")).to_contain_text("Long gaps")
    expect(page.locator("#status")).to_have_text("Paused")


def test_an_example_of_what_to_fix_first_leads_to_its_moment(releases, visit):
    page = visit(releases)
    (link := page.locator("#advice a").first).click()
    chosen = page.locator("#list [aria-current] span")
    expect(chosen).to_contain_text(link.inner_text().partition(": ")[2])


def test_without_audio_nothing_looks_playable(scored, tmp_path, visit):
    assert run("report", scored, "--no-audio", "--output", tmp_path / "report.html") == 0
    page = visit(tmp_path)
    assert page.locator(".line").count() > page.locator(".playable").count() == 0
    expect(page.locator("#play-worst")).to_be_hidden()
    expect(page.locator("#toggle")).to_be_disabled()
    expect(page.locator(".notice")).to_contain_text("it quotes what was said")


def test_firefox_decodes_plays_pauses_and_stops(scored, firefox):
    def wait_for(label):
        deadline = time.monotonic() + 30
        while firefox.evaluate("document.getElementById('toggle').textContent") != label:
            assert time.monotonic() < deadline, label
            time.sleep(0.05)
        return firefox.evaluate(f"{AUDIO}.currentTime")

    moment, report = stall_of(scored), scored / "report.html"
    firefox.goto(report.as_uri())
    firefox.press("j")
    wait_for("Pause")
    # With the focus on a button, Space must pause and not press that too.
    firefox.evaluate("document.getElementById('next').focus()")
    firefox.press(" ")
    assert moment["start_s"] - 3.01 <= wait_for("Resume") < moment["end_s"]
    firefox.press(" ")
    wait_for("Pause")
    assert 1.999 < wait_for("Play") - moment["end_s"] < 6

    (row,) = (row for row in embedded(report)["rows"] if row["id"] == "stalled")
    samples, _ = heard(row["clips"][0]["excerpts"][0])
    # The page may fetch nothing, so its WAV is caught as it is made.
    firefox.goto("about:blank")
    firefox.goto(report.as_uri())
    firefox.evaluate(
        "((make) => { URL.createObjectURL = (blob) => make(window.made = blob); })"
        "(URL.createObjectURL)"
    )
    firefox.press("j")
    decoded = firefox.evaluate(
        "made.arrayBuffer().then((wav) => new OfflineAudioContext(1, 1, 8000).decodeAudioData(wav))"
        ".then((audio) => [...audio.getChannelData(0).slice(40000, 48000)])"
    )
    assert decoded == pytest.approx(samples[40_000:48_000], abs=1e-4)
    assert max(decoded) > 0.05
