"""What Play plays, what the address holds, and how search, sorting and the keyboard behave."""

import re
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from tests.eot.calls import write_logged_calls
from tests.report.pages import embedded
from tests.support import agent_call, run, write_csv, write_timing
from turnnat_ray.report.html import excerpts

AUDIO = "document.getElementById('player')"


@pytest.fixture(scope="module")
def scarce(long_calls, tmp_path_factory):
    """A run with far more faults than its file has room to play."""
    out, flags = tmp_path_factory.mktemp("scarce"), ["--speakers", "caller,agent"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(excerpts, "BUDGET_S", 45)
        assert (
            run(
                "score",
                "--manifest",
                long_calls,
                *flags,
                "--slow-reply-s",
                0.3,
                "--output-dir",
                out,
            )
            == 0
        )
    return out


@pytest.fixture(scope="module")
def spoken(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("spoken"), []
    sayings = {"polite": "No, thank you.", "mixed": "Thank you, I know.", "cut": "Well, no thank"}
    for name, text in sayings.items():
        call = agent_call([0.5] * 30 + [3])
        texts = [f"Line {n}." for n in range(len(call.texts))]
        texts[3], texts[4] = text, "You are welcome."
        rows.append(
            {
                "id": name,
                "timing_path": write_timing(folder / f"{name}.json", replace(call, texts=texts)),
            }
        )
    flags = ["--speakers", "caller,agent", "--output-dir", folder / "out"]
    assert run("score", "--manifest", write_csv(folder / "m.csv", rows), *flags) == 0
    return folder / "out"


def test_the_examples_and_each_calls_worst_are_heard_and_the_page_says_how_to_hear_more(
    scarce, visit
):
    page, moments = visit(scarce), embedded(scarce / "report.html")["moments"]
    expect(page.locator("#unheard")).to_have_text(re.compile(r"plays \d of \d\d faults.*--serve"))
    worst = {one["id"]: one for one in reversed(moments) if one["key"]}
    links = [one.get_attribute("href") for one in page.locator("#advice li li a").all()][:3]
    for address in (*links, *(f"#recording={n}&at={one['start_s']}" for n, one in worst.items())):
        expect(visit(scarce, address).locator(".moments [aria-current]")).to_contain_class(
            "playable"
        )


def test_play_never_plays_another_moment_than_the_one_that_is_shown(scarce, visit):
    page = visit(scarce)
    status, silent = page.locator("#status"), page.locator("#list .line:not(.playable)").first
    page.locator("#toggle").click()
    expect(page.locator("#list .line").first).to_have_attribute("aria-current", "true")
    silent.click()
    page.locator("#toggle").click()
    expect(status).to_contain_text("no audio of that moment. turnnat report --serve plays it.")

    visit(scarce, "#recording=call0&at=1").keyboard.press("Space")
    expect(status).to_contain_text("no audio at 0:01")

    visit(scarce).keyboard.press("j")
    other = "call1" if page.locator(".clip h3").inner_text() == "call2" else "call2"
    page.get_by_label("Search").fill(other)
    expect(status).to_have_text("")
    page.locator("#toggle").click()
    expect(status).to_have_text("Playing")
    expect(page.locator(".clip h3")).to_have_text(other)


def test_the_address_follows_clicks_on_words_and_outlasts_the_menu(spoken, visit):
    page = visit(spoken)
    page.locator("#list .line").first.click()
    page.locator(".words .line", has_text="Line 2.").click()
    assert page.evaluate("location.hash") == (address := "#recording=cut&at=7")
    expect(page.locator(".moments [aria-current]")).to_have_count(0)
    page.get_by_role("link", name="Speakers").click()
    expect(page.locator("#speakers h2")).to_be_in_viewport()
    assert page.evaluate("location.hash") == address

    expect(visit(spoken, "#recording=cut&at=-5").locator("#time")).to_have_text("0:00")
    expect(visit(spoken, "#recording=cut&at=9999").locator("#time")).to_have_text("3:43")
    visit(spoken, "#search=welcome&recording=cut&at=200")
    expect(page.locator(".words [aria-current]")).to_be_in_viewport()


@pytest.mark.parametrize("query", ["no thank you", "“No, thank you”", '"no thank you" polite'])
def test_a_phrase_finds_only_the_calls_that_say_it_and_shows_the_line(spoken, visit, query):
    page = visit(spoken)
    page.get_by_label("Search").fill(query)
    expect(page.locator("#list p")).to_have_text("No such fault matches.")
    page.get_by_role("button", name="Show the 1 recording").click()
    expect(page.locator("#list td:first-child")).to_have_text(["polite0:10 No, thank you."])
    expect(page.locator("#time")).to_have_text("0:10")


def test_moments_are_listed_worst_first_or_as_asked_and_calls_have_their_figures(releases, visit):
    page = visit(releases)

    def waits_s():
        return [
            float(re.search(r"after (\S+) s", one)[1])
            for one in page.locator("#list .line").all_inner_texts()
        ]

    assert waits_s() == [8, 7, 6, 5, 4, 3, *[2.5] * 6]
    page.get_by_label("Order").select_option("By name and time")
    assert waits_s()[:4] == [3, 2.5, 4, 2.5]
    expect(page.locator(".tile", has_text="Over the limit")).to_contain_text("longer than 2 s.")
    page.get_by_role("button", name="Recordings").click()
    page.get_by_role("button", name="Reply gap p50").click()
    page.get_by_role("button", name="Fault rate").click()
    expect(page.locator("#list tbody tr").first).to_contain_text("2.50 s")


def test_few_presses_of_tab_lead_from_search_to_play_and_arrows_go_through_a_list(releases, visit):
    page = visit(releases)
    page.get_by_label("Search").press("Enter")
    page.keyboard.press("ArrowDown")
    expect(page.locator("#list .line").nth(1)).to_be_focused()
    page.get_by_label("Search").focus()
    for _ in range(9):
        page.keyboard.press("Tab")
    expect(page.locator("#next")).to_be_focused()  # Play, before it, is off without audio.


def test_plain_silence_has_its_mistakes_and_its_code_can_be_copied(tmp_path, visit):
    flags = write_logged_calls(tmp_path, {"blunt": 0})
    assert run("eot", "evaluate", *flags, "--output-dir", tmp_path / "out") == 0
    page = visit(tmp_path / "out")
    expect(page.locator(".tile .value").first).to_have_text("silence")
    expect(page.locator(".clip-head")).to_contain_text("Waiting for silence uses no scores")
    page.keyboard.press("j")
    expect(page.locator("#list [aria-current]")).to_contain_text("silence")
    expect(page.locator("#status")).to_have_text("Playing")
    expect(page.locator("#list .line:not(.playable)")).to_have_count(0)

    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.get_by_role("button", name="Copy").first.click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert (
        page.evaluate("navigator.clipboard.readText()") == page.locator("pre").first.text_content()
    )
