"""`report --serve`: who may ask, what is played, and where marks are saved."""

import io
import json
import shutil
import signal
import time
import urllib.error
import urllib.request
from urllib.parse import urlencode, urlsplit

import numpy as np
import psutil
import pytest
import soundfile
from playwright.sync_api import expect

from tests.eot.calls import write_logged_calls
from tests.report.pages import embedded
from tests.support import ROOT, make_large, read_csv, run, wait_until
from turnnat_ray.report import picking
from turnnat_ray.report.html import excerpts

pytestmark = pytest.mark.slow
AUDIO = "document.getElementById('player')"
ROLES = "--speakers", "caller,agent", "--slow-reply-s", 0.3


def get(address, body=None):
    """Return the status and the content. No proxy may stand between two ports of this machine."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(address, body and json.dumps(body).encode()) as response:
            return response.status, response.read()
    except urllib.error.HTTPError as error:
        return error.code, error.read()


@pytest.fixture
def cut_short(long_calls, tmp_path, monkeypatch):
    """A run in parts whose file lists and draws one of its four calls, and has little audio."""
    calls = shutil.copytree(long_calls, tmp_path / "calls")
    shutil.copy(calls / "call0.wav", calls / "hidden.wav")
    make_large(monkeypatch)
    monkeypatch.setattr(picking, "MAX_LISTED", 1)
    monkeypatch.setattr(picking, "SHOWN_RECORDINGS", 1)
    monkeypatch.setattr(excerpts, "BUDGET_S", 10)
    assert run("score", "--manifest", calls, *ROLES, "--output-dir", tmp_path / "out") == 0
    assert "hidden" not in [row["id"] for row in embedded(tmp_path / "out/report.html")["rows"]]
    return tmp_path / "out"


@pytest.fixture
def listed(long_calls, tmp_path):
    assert run("score", "--manifest", long_calls, *ROLES, "--output-dir", tmp_path / "out") == 0
    return tmp_path / "out"


def test_only_the_token_on_loopback_gets_only_the_runs_own_audio(cut_short, serve, tmp_path):
    address = serve(cut_short)
    (listener,) = psutil.Process(serve.process.pid).net_connections("inet")
    assert listener.laddr == ("127.0.0.1", urlsplit(address).port)
    (row,) = json.loads(get(f"{address}recordings?id=hidden")[1])["rows"]

    def piece(start_s, end_s, audio=row["clips"][0]["audio"]):
        return f"audio?{urlencode({'audio': audio, 'start_s': start_s, 'end_s': end_s})}"

    source, rate = soundfile.read(tmp_path / "calls/hidden.wav")
    samples, served_rate = soundfile.read(io.BytesIO(get(address + piece(100, 102.5))[1]))
    assert served_rate == rate
    np.testing.assert_allclose(samples, source[100 * rate : round(102.5 * rate)], atol=1e-4)
    assert soundfile.info(io.BytesIO(get(address + piece(0, 1e5))[1])).duration == 60

    origin, mark = (
        address.rsplit("/", 2)[0],
        {"key": ["x"], "kind": "stall", "mark": "wrong", "note": ""},
    )
    for start in (f"{origin}/", f"{origin}/{'x' * 32}/", f"{origin}/%C3%A9/"):
        for path in ("", "recordings?id=hidden", piece(0, 1)):
            assert get(start + path)[0] == 404
        assert get(f"{start}marks", mark)[0] == 404
    assert not (cut_short / "marks.csv").exists()
    assert get(address + piece(0, 1, tmp_path / "calls/hidden.wav"))[0] == 404
    assert get(f"{address}run.json")[0] == 404
    assert get(address + piece(-1, 1))[0] == get(address + piece(0, "nan"))[0] == 400

    (tmp_path / "calls/hidden.wav").write_bytes(b"another file")
    status, reason = get(address + piece(0, 1))
    assert (status, b"has changed or gone since it was scored" in reason) == (409, True)


def test_a_recording_that_the_file_leaves_out_is_found_and_played(cut_short, serve, tab):
    tab.goto(address := serve(cut_short))
    tab.get_by_label("Search").fill("HIDD")
    tab.get_by_role("button", name="Show the 1 recording").click()
    expect(tab.locator(".clip h3")).to_have_text("hidden")
    lines = tab.locator(".moments .line")
    n_faults = tab.locator("#list td:nth-child(6)").inner_text()
    expect(lines).to_have_count(int(n_faults))
    lines.last.click()
    expect(tab.locator("#status")).to_have_text("Playing")
    text, link = lines.last.locator("span").inner_text(), tab.url

    tab.goto("about:blank")
    tab.goto(link)
    expect(tab.locator(".moments [aria-current] span")).to_have_text(text)
    tab.goto(f"{address}#recording=nowhere")
    expect(tab.locator("#status")).to_contain_text("does not list nowhere")


def test_playing_goes_on_from_piece_to_piece_and_stops_at_the_end(listed, serve, tab):
    tab.goto(f"{serve(listed)}#recording=call1&at=2")
    expect(tab.locator("#time")).to_have_text("0:02")
    tab.keyboard.press("Space")
    expect(tab.locator("#status")).to_have_text("Playing")
    tab.evaluate(f"{AUDIO}.currentTime = 59.5")
    expect(tab.locator("#time")).to_have_text("1:03")
    assert tab.evaluate(f"{AUDIO}.currentTime") < 3
    tab.keyboard.press("ArrowLeft")
    expect(tab.locator("#time")).to_have_text("0:59")
    tab.evaluate(f"{AUDIO}.defaultPlaybackRate = {AUDIO}.playbackRate = 16")
    expect(tab.locator("#toggle")).to_have_text("Play", timeout=30_000)
    expect(tab.locator("#status")).to_have_text("")


def test_a_key_saves_a_mark_beside_peoples_edits_and_score_takes_the_file(
    listed, long_calls, serve, tab, capsys
):
    marks = listed.parent / "my marks.csv"
    marks.write_text("who;fault_id;mark\nann;other@1.00-4.00:stall;right\n")
    tab.goto(serve(listed, "--marks", marks))
    for key in "jwn":
        tab.keyboard.press(key)
    tab.keyboard.type('=a "note"; with j and w')
    tab.keyboard.press("Enter")
    for key in "jrjww":
        tab.keyboard.press(key)
    expect(tab.locator("#saved")).to_contain_text("1 right and 1 wrong. Saved.")
    first, second = (one["key"][0] for one in embedded(listed / "report.html")["moments"][:2])
    assert marks.read_text().splitlines() == [
        "who;fault_id;mark;note",
        "ann;other@1.00-4.00:stall;right;",
        f';{first};wrong;"\'=a ""note""; with j and w"',
        f";{second};right;",
    ]
    tab.reload()
    expect(tab.locator("#list .mark")).to_have_text(
        ['marked wrong: =a "note"; with j and w', "marked right"]
    )

    whole = marks.read_text()
    marks.write_text(broken := f'{whole}bob;"unclosed')
    tab.keyboard.press("w")
    expect(tab.locator("#saved")).to_contain_text("That mark was not saved")
    expect(tab.locator("#list .mark")).to_have_count(2)
    assert marks.read_text() == broken
    marks.write_text(whole)

    serve.process.send_signal(signal.SIGINT)
    assert "--marks" in serve.process.stdout.read()
    assert serve.process.wait() == 0
    tab.keyboard.press("w")
    expect(tab.locator("#saved")).to_contain_text("no longer answers")
    assert (
        run("score", "--manifest", long_calls, *ROLES, "--marks", marks, "--output-dir", listed)
        == 0
    )
    assert "Your marks took 1 wrong fault" in capsys.readouterr().out


def test_the_same_key_corrects_a_label_in_the_points_file(tmp_path, serve, tab):
    flags = [
        *write_logged_calls(tmp_path, {"sharp": 4}, n_calls=30),
        "--output-dir",
        tmp_path / "out",
    ]
    assert run("eot", "evaluate", *flags) == 0
    before, n_eot = (
        read_csv(tmp_path / "log.csv"),
        json.loads((tmp_path / "out/summary.json").read_text())["n_eot"],
    )
    tab.goto(f"{serve(tmp_path / 'out')}#kind=long wait")
    tab.locator("#list .line").last.click()
    expect(tab.locator("#status")).to_have_text("Playing")
    expect(tab.locator("#question")).to_have_text("Its label says that the user had finished.")
    tab.keyboard.press("w")
    expect(tab.locator("#saved")).to_contain_text("Saved. Evaluate again with --points")
    after = read_csv(tmp_path / "log.csv")
    ((old, new),) = ((o, n) for o, n in zip(before, after, strict=True) if n["checked"])
    assert new == old | {"label": "hold", "checked": "yes", "note": ""}
    assert run("eot", "evaluate", *flags) == 0
    assert json.loads((tmp_path / "out/summary.json").read_text())["n_eot"] == n_eot - 1


def test_any_pair_and_a_run_of_an_earlier_release_are_served(pairs, serve, tmp_path):
    (row,) = json.loads(get(f"{serve(pairs)}recordings?search=Q")[1])["rows"]
    assert [clip["title"] for clip in row["clips"]] == ["Natural", "Edited: late_response"]
    address = serve(shutil.copytree(ROOT / "tests/stored/agents_run", tmp_path / "run"))
    assert b"v2 against v1" in get(address)[1]
    assert json.loads(get(f"{address}recordings?search=a")[1])["rows"] == []


def test_a_run_without_quotes_plays_nothing_and_keeps_no_words(long_calls, listed, serve):
    assert (
        run("score", "--manifest", long_calls, *ROLES, "--no-quotes", "--output-dir", listed) == 0
    )
    found = json.loads(get(f"{serve(listed)}recordings?id=call0")[1])
    assert (found["rows"][0]["clips"][0]["audio"], found["marking"]) == (None, None)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--marks", "m.csv"], "go with --serve"),
        (["--serve", "--no-audio"], "--serve writes no copy"),
        (["--serve", "--marks", "m.xlsx"], "must end in .csv"),
    ],
)
def test_options_that_do_not_go_together(releases, flags, cause, capsys):
    assert run("report", releases, *flags) == 2
    assert cause in capsys.readouterr().err


def test_a_port_that_is_taken_is_named(releases, serve, capsys):
    port = urlsplit(serve(releases)).port
    assert run("report", releases, "--serve", "--port", port) == 2
    assert f"port {port} cannot be used" in capsys.readouterr().err


def test_firefox_plays_from_the_server_and_saves_a_mark(listed, serve, firefox):
    def text_of(name):
        return firefox.evaluate(f"document.getElementById('{name}').textContent")

    firefox.goto(serve(listed))
    firefox.press("j")
    wait_until(lambda: text_of("status") == "Playing", 30)
    started = time.monotonic()
    wait_until(lambda: text_of("toggle") == "Play", 30)
    moment = embedded(listed / "report.html")["moments"][0]
    heard_s = moment["end_s"] - moment["start_s"] + 5
    assert firefox.evaluate(f"{AUDIO}.duration") == pytest.approx(heard_s, abs=0.01)
    assert (text_of("status"), time.monotonic() - started > 1) == ("", True)
    firefox.press("r")
    wait_until((listed / "marks.csv").exists, 30)
    assert read_csv(listed / "marks.csv") == [
        {"fault_id": moment["key"][0], "mark": "right", "note": ""}
    ]
