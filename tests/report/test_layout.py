"""The report on paper, on a phone and in the dark."""

import io
import re
from unicodedata import normalize

import pytest
from playwright.sync_api import expect
from pypdf import PdfReader

from tests.logs import calls
from tests.report.pages import score_calls
from tests.support import run, write_timing
from turnnat_ray.timing.segments import Segments

PHONE = {"width": 390, "height": 800}
A4_WIDTH_PT = 595


@pytest.fixture(scope="module")
def many_groups(tmp_path_factory):
    each = {f"c{n}": ([0.5] * 8 + [3], {"release": f"nightly_build_{n}"}) for n in range(14)}
    return score_calls(tmp_path_factory.mktemp("many"), each, "--group-by", "release")


def squeezed(text):
    return re.sub(r"\s", "", normalize("NFKC", text))  # A PDF has ligatures.


def test_paper_has_every_column_the_whole_timeline_and_its_colours(many_groups, visit):
    page = visit(many_groups)
    last_tick = page.locator(".tick").last.text_content()
    page.keyboard.press("j")
    zoomed = page.locator(".tick").all_text_contents()
    pdf = PdfReader(io.BytesIO(page.pdf(prefer_css_page_size=True)))
    assert round(pdf.pages[0].mediabox.width) in (A4_WIDTH_PT, A4_WIDTH_PT + 1)
    printed = squeezed("".join(one.extract_text(extraction_mode="plain") for one in pdf.pages))
    # Text beyond a scrolling box's edge is clipped, and so never reaches a PDF.
    for row in page.locator(".scrolls tr").all_text_contents():
        assert squeezed(row) in printed
    assert last_tick >= "1:00"
    assert re.search(r"0:00(0:\d\d)+1:0", printed)
    assert page.locator(".tick").all_text_contents() == zoomed
    assert page.locator("details[open]").count() == 0

    page.emulate_media(media="print", color_scheme="dark")
    expect(page.locator("#search")).to_be_hidden()
    page.evaluate("location.hash = 'search=c1'")
    expect(page.locator("#search")).to_be_visible()
    expect(page.locator(".legend i").first).to_have_css("print-color-adjust", "exact")
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")


@pytest.mark.parametrize("name", ["many_groups", "scored", "pairs"])
def test_a_phone_scrolls_only_the_figures(name, request, visit):
    page = visit(request.getfixturevalue(name))
    page.set_viewport_size(PHONE)
    page.wait_for_function("() => document.querySelector('.track svg').viewBox.baseVal.width < 390")
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    table = page.locator("#speakers .scrolls").first
    table.evaluate("box => { box.scrollLeft = 1000; }")
    assert table.evaluate("box => box.scrollLeft") > 100
    cell = table.locator("td", has_text="Switchboard")
    assert cell.bounding_box()["x"] == table.bounding_box()["x"]
    n_lines = "cell => { const all = new Range(); all.selectNodeContents(cell); "
    assert cell.evaluate(n_lines + "return all.getClientRects().length; }") == 1


def test_the_dark_scheme_reaches_the_charts(releases, visit):
    def brightness(selector, name):
        colour = page.locator(selector).first.evaluate(f"node => getComputedStyle(node).{name}")
        return sum(map(int, re.findall(r"\d+", colour)[:3])) / 3

    page = visit(releases)
    inks = [("h1", "color"), ("figure text", "fill"), (".track .said", "fill")]
    assert all(brightness(*ink) < 110 for ink in inks)
    assert brightness("section", "backgroundColor") > 240
    page.emulate_media(color_scheme="dark")
    assert all(brightness(*ink) > 160 for ink in inks)
    assert brightness("section", "backgroundColor") < 50


def test_the_stages_are_drawn_inside_their_gaps(tmp_path, visit):
    script = calls.exchanges(llm_s=(1.5, 2))
    heard = [(c, *span, "") for c, own in enumerate(calls.spans(script)) for span in own]
    timing = write_timing(tmp_path / "call.json", Segments.of(heard))
    log = calls.saved(tmp_path, calls.table(script))
    assert run("score", "--timing", timing, "--log", log, "--output-dir", tmp_path / "out") == 0
    page = visit(tmp_path / "out")
    page.set_viewport_size(PHONE)
    page.wait_for_function("() => document.querySelector('.track svg').viewBox.baseVal.width < 390")
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    expect(page.locator("#stages svg title").nth(2)).to_contain_text("Language model: 1.")
    page.set_viewport_size({"width": 1400, "height": 800})
    page.wait_for_function("() => document.querySelector('.track svg').viewBox.baseVal.width > 900")
    stages, speech = page.locator(".track .stage"), page.locator(".track .speech")
    expect(stages).to_have_count(3 * len(script))
    assert stages.nth(1).text_content() == f"Language model: {script[0].llm_s:.2f} s"
    asked, model, reply = (
        one.bounding_box() for one in (speech.first, stages.nth(1), speech.nth(8))
    )
    assert asked["x"] + asked["width"] < model["x"] < model["x"] + model["width"] < reply["x"]
