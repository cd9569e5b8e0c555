"""Finding things in a report: counts, filters, search and links, in a real browser."""

import re

import numpy as np
import soundfile
from playwright.sync_api import expect

from tests.report.pages import MARKUP, score_calls
from tests.support import read_csv, run, write_csv
from turnnat_ray.report import picking


def test_the_page_opens_with_its_answer_and_every_count_opens_its_list(releases, visit):
    page = visit(releases)
    expect(page.locator("main > :first-child p").first).to_contain_text("v9 does clearly better")
    assert page.title().startswith("Turn-taking in releases")
    counts = page.locator("#faults a")
    expect(counts).to_have_text(["12", "12"])
    assert len(read_csv(releases / "faults.csv")) == 12
    for count in counts.all():
        count.click()
        expect(page.locator("#list .line")).to_have_count(12)
        expect(page.locator("#kinds [aria-pressed=true]")).to_have_text("Slow replies 12")
        expect(page.locator("#list")).to_be_in_viewport()
    expect(page.locator("#group")).to_have_value("v10")
    page.evaluate("scrollTo(0, 0)")
    counts.last.click()
    expect(page.locator("#list")).to_be_in_viewport()
    expect(page.locator("#list .line").first).to_contain_text("agent replied after 8.0 s")
    page.go_back()
    page.go_back()
    expect(page.locator("#kinds [aria-pressed=true]")).to_have_text("All faults 12")


def test_only_the_agents_faults_show_until_its_user_is_asked_for(releases, visit):
    page = visit(releases)
    lines, pins = page.locator("#list .line"), page.locator(".pin circle")
    expect(lines.filter(has_text=re.compile(r"\d caller replied"))).to_have_count(0)
    expect(pins).to_have_count(2)
    page.get_by_role("button", name="Everything").click()
    expect(pins).to_have_count(5)
    assert len({pin.get_attribute("stroke") for pin in pins.all()}) == 2
    page.get_by_role("button", name="All faults").click()
    page.get_by_label("Speaker").select_option("caller")
    expect(lines).to_have_count(18)
    expect(lines.filter(has_text=re.compile(r"\d agent replied"))).to_have_count(0)
    page.get_by_label("Group").select_option("v9")
    expect(page.locator("#list")).to_have_text("Nothing matches.")


def test_search_finds_faults_and_clean_calls_by_name_or_by_words(releases, visit):
    page = visit(releases)
    page.keyboard.press("/")
    page.keyboard.type("B3 replied")
    expect(page.locator("#list .line")).to_have_count(2)
    expect(page.locator("#kinds [aria-pressed=true]")).to_have_text("All faults 2")
    page.get_by_label("Search").fill("line 6 of a4")
    page.get_by_role("button", name="Recordings (1)").click()
    page.locator("#list a").click()
    expect(page.locator(".moments")).to_have_text("The agent made no fault here.")
    expect(page.locator(".words .line")).to_have_count(7)
    expect(page.locator(".words .strong")).to_contain_text("agent Line 6 of a4")
    expect(page.locator(".track .said", has_text="Line 6")).to_have_count(1)


def test_a_recording_and_a_moment_have_links_that_survive_a_reload(releases, visit):
    page = visit(releases)
    line = page.locator("#list .line").nth(4)
    text, address = line.locator("span").inner_text().splitlines()[0], line.get_attribute("href")
    page.get_by_label("Group").select_option("v10")
    line.click()
    name = page.locator(".clip h3").inner_text()
    for opened in (page.reload, lambda: visit(releases, address)):
        opened()
        expect(page.locator(".clip h3")).to_have_text(name)
        expect(page.locator(".moments [aria-current]")).to_contain_text(text)
        expect(page.locator("#toggle")).to_be_in_viewport()
    visit(releases, "#recording=a2&at=17")
    expect(page.locator(".clip h3")).to_have_text("a2")
    expect(page.locator("#time")).to_have_text("0:17")
    page.get_by_label("Search").fill("a")
    assert page.evaluate("location.hash") == "#search=a&recording=a2&of=v9&at=17"
    expect(visit(releases, "#recording=zz").locator("#status")).to_contain_text("not list zz")


def test_sorting_puts_the_worst_on_top_and_every_worst_moment_is_listed(releases, visit):
    page = visit(releases)
    page.get_by_role("button", name="Recordings").click()
    names, shown = page.locator("#list td:first-child"), page.locator("#list")
    shown.evaluate("list => { list.scrollTop = 200; }")
    page.get_by_role("button", name="Worst moment", exact=True).click()
    expect(shown).to_have_js_property("scrollTop", 0)
    assert names.all_inner_texts()[:6] == ["b5", "b4", "b3", "b2", "b1", "b0"]
    page.keyboard.press("Enter")
    assert names.all_inner_texts()[:2] == ["b0", "b1"]
    for row in page.locator("#list tbody tr").all():
        row.click()
        worst = row.locator("td").last.inner_text()
        expect(page.locator(".moments")).to_contain_text(worst or "made no fault")


def test_a_large_run_says_what_its_lists_leave_out(tmp_path, visit, monkeypatch):
    monkeypatch.setattr(picking, "MAX_LISTED", 6)
    monkeypatch.setattr(picking, "SHOWN_RECORDINGS", 2)
    calls = {f"c{n:02}": ([3 + n / 10], {}) for n in range(20)}
    page = visit(score_calls(tmp_path, calls))
    expect(page.locator("#faults a")).to_have_text(["20"])
    expect(page.locator("#coverage")).to_contain_text("6 of 20 faults, the worst of each kind")
    page.locator("#list .line").last.click()
    expect(page.locator(".clip")).to_contain_text("c14This report holds no timeline")
    page.get_by_role("button", name="Recordings").click()
    expect(page.locator("#coverage")).to_contain_text("hold 6 of 20 recordings")

    monkeypatch.setattr(picking, "SHOWN_MOMENTS", 2)
    page = visit(score_calls(tmp_path, {"long": ([3] * 9, {})}))
    expect(page.locator(".moments p")).to_contain_text("6 of its 9 are listed")


def test_people_among_agents_have_findings_and_no_faults(tmp_path, visit):
    calls = {"bot": ([2.1], {"speakers": ""}), "people": ([4, 4], {"speakers": "ann,bob"})}
    page = visit(score_calls(tmp_path, calls), "#recording=people")
    assert page.locator("#list td:nth-child(6)").all_inner_texts() == ["-", "1"]
    expect(page.locator(".moments .line")).to_have_count(2)
    for key, chosen in (("j", "0:06"), ("j", "0:17"), ("j", None), ("k", "0:17")):
        page.keyboard.press(key)
        expect(page.locator(".clip h3")).to_have_text("people" if chosen else "bot")
        expect(page.locator(".moments [aria-current]")).to_contain_text([chosen] if chosen else [])


def test_users_text_stays_text_and_failures_are_listed(scored, visit):
    page = visit(scored)
    page.get_by_label("Group").select_option(f"v{MARKUP}")
    page.locator("#list .line").click()
    page.reload()
    expect(page.locator(".moments small").first).to_contain_text(f"caller: “{MARKUP}”")
    expect(page.locator(".words .line").first).to_contain_text(MARKUP)
    expect(page.locator("#problems")).to_contain_text(f"broken{MARKUP}")
    expect(page.locator("#groups figure")).to_have_count(3)
    assert page.locator("img").count() == 0
    assert page.title() == f"Turn-taking in m · {scored.parent.name}/m.csv"


def test_runs_with_nothing_to_score_still_get_a_report(tmp_path, visit):
    soundfile.write(tmp_path / "silent.wav", np.zeros((80_000, 2)), 8000)
    assert run("score", tmp_path / "silent.wav", "--output-dir", tmp_path / "silent") == 1
    page = visit(tmp_path / "silent")
    expect(page.locator("#problems")).to_contain_text("no speech was found")
    for key in ("j", "k", "Space", "+"):
        page.keyboard.press(key)

    row = {"id": "lost", "audio_path": "a.wav", "natural_audio_path": "b.wav", "edit_type": "x"}
    flags = ["--manifest", write_csv(tmp_path / "m.csv", [row]), "--group-by", "edit_type"]
    for command in ("score", "evaluate"):
        assert run(command, *flags, "--output-dir", tmp_path / command) == 1
        expect(visit(tmp_path / command).locator("#problems")).to_contain_text("no such file")
