import json
import shutil
import subprocess
from contextlib import ExitStack
from itertools import pairwise
from subprocess import PIPE

import numpy as np
import pytest
import soundfile
from playwright.sync_api import sync_playwright

from tests.report.firefox import started
from tests.report.pages import MARKUP, STALL_S, score_calls
from tests.support import DEMO_CALL, TURNNAT, run, write_csv, write_timing
from turnnat_ray.timing.segments import Segments

QUIET_BROWSER = [
    "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync",
]  # fmt: skip


@pytest.fixture(scope="session")
def stalled(tmp_path_factory):
    """A demo call with silence put before one reply, and the time of that silence."""
    segments = json.loads(DEMO_CALL.with_suffix(".json").read_text())["segments"]
    at_s = next(
        (before["end"] + after["start"]) / 2
        for before, after in pairwise(segments)
        if before["channel"] != after["channel"]
        and after["start"] > max(15, before["end"] + 0.3)
        and min(one["end"] - one["start"] for one in (before, after)) > 1.5
    )
    samples, rate = soundfile.read(DEMO_CALL)
    path = tmp_path_factory.mktemp("audio") / "stalled.wav"
    soundfile.write(path, np.insert(samples, [int(at_s * rate)] * STALL_S * rate, 0, axis=0), rate)
    return path, at_s


@pytest.fixture(scope="session")
def scored(stalled, tmp_path_factory):
    """People's calls in groups, with audio, awkward names and a failure."""
    folder = tmp_path_factory.mktemp("scored")
    spoken = Segments.of([(0, 1, 4, MARKUP), (1, 5.6, 9, "well"), (0, 9.3, 12, "so")])
    (folder / "broken.wav").write_text("not audio")
    rows = [
        {"id": "smooth", "audio_path": DEMO_CALL, "timing_path": "", "bot": "old"},
        {"id": "stalled", "audio_path": stalled[0], "bot": "new"},
        {"id": MARKUP, "timing_path": write_timing(folder / "t.json", spoken), "bot": f"v{MARKUP}"},
        {"id": f"broken{MARKUP}", "audio_path": "broken.wav", "bot": "new"},
    ]
    flags = ["--group-by", "bot", "--speakers", f"caller,{MARKUP}", "--output-dir", folder / "out"]
    assert run("score", "--manifest", write_csv(folder / "m.csv", rows), *flags) == 3
    return folder / "out"


@pytest.fixture(scope="session")
def releases(tmp_path_factory):
    """Six calls of a prompt agent, and six with two slow replies each and a slow caller."""
    calls = {f"a{n}": ([0.5, 0.6, 0.5], {"version": "v9"}) for n in range(6)}
    late = {"version": "v10", "caller_waits_s": 2}
    calls |= {f"b{n}": ([0.5, 3 + n, 2.5], dict(late)) for n in range(6)}
    return score_calls(tmp_path_factory.mktemp("releases"), calls, "--group-by", "version")


@pytest.fixture(scope="session")
def pairs(stalled, tmp_path_factory):
    (path, at_s), folder = stalled, tmp_path_factory.mktemp("pairs")
    row = {"id": "p", "audio_path": path, "natural_audio_path": DEMO_CALL}
    row |= {"edit_type": "late_response"}
    rows = [row | {"edit_start_s": at_s, "edit_end_s": at_s + STALL_S}, row | {"id": "q"}]
    manifest = write_csv(folder / "m.csv", rows)
    assert run("evaluate", "--manifest", manifest, "--output-dir", folder / "out") == 0
    return folder / "out"


@pytest.fixture(scope="session")
def long_calls(tmp_path_factory):
    """A folder of three recordings, each over two minutes long."""
    folder = tmp_path_factory.mktemp("long_calls")
    samples, rate = soundfile.read(DEMO_CALL)
    for number in range(3):
        soundfile.write(folder / f"call{number}.wav", np.tile(samples, (2, 1))[number:], rate)
    return folder


@pytest.fixture
def serve():
    """Start `turnnat report --serve` on a run, and return its address."""
    with ExitStack() as stack:

        def serve(folder, *flags):
            command = [*TURNNAT, "report", folder, "--serve", *flags]
            process = stack.enter_context(subprocess.Popen(command, stdout=PIPE, text=True))
            stack.callback(process.terminate)
            serve.process = process
            return next(line.strip() for line in process.stdout if line.startswith("http://"))

        yield serve


@pytest.fixture
def tab(browser):
    """A page that may reach only its own server, and fails on any script error."""
    page, faults = browser.new_page(), []
    page.on("pageerror", faults.append)
    page.on(
        "request",
        lambda r: r.url.startswith(("http://127.0.0.1:", "blob:")) or faults.append(r.url),
    )
    yield page
    page.close()
    assert not faults


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET_BROWSER)


@pytest.fixture
def firefox(tmp_path):
    if not (program := shutil.which("firefox") or shutil.which("firefox-esr")):
        pytest.skip("needs firefox on PATH")
    with started(program, tmp_path) as tab:
        yield tab


@pytest.fixture
def visit(browser):
    """Open reports offline, and fail on any script error or request beyond the file."""
    page, faults = browser.new_page(offline=True), []
    page.on("pageerror", faults.append)
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda r: r.url.startswith(("file:", "blob:")) or faults.append(r.url))
    page.on("dialog", lambda dialog: dialog.accept())

    def visit(folder, address=""):
        page.goto("about:blank")
        page.goto((folder / "report.html").as_uri() + address)
        return page

    yield visit
    page.close()
    assert not faults
