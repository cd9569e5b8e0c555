"""Marks in a report that is opened as a file, and so downloads them."""

import shutil

from playwright.sync_api import expect

from tests.eot.calls import write_logged_calls
from tests.report.pages import MARKUP, embedded, score_calls
from tests.support import read_csv, run, write_csv
from turnnat_ray.report.html import data
from turnnat_ray.report.sheets import FaultSheet

CALLS = {"=a": ([0.5, 6], {}), "b": ([4, 3], {})}


def downloaded(page, target):
    with page.expect_download() as download:
        page.locator("#download").click()
    return download.value.suggested_filename, shutil.copy(download.value.path(), target)


def test_a_download_is_the_file_that_the_server_would_have_saved(tmp_path, visit):
    earlier = [
        {"Fault ID": "b@6.55-10.50:slow_reply", "mark": "right", "Heard by": "ann, twice"},
        {"Fault ID": "elsewhere@1.00-4.00:stall", "mark": "wrong", "Heard by": MARKUP},
    ]
    marks = write_csv(tmp_path / "ours.csv", earlier)
    marks.write_text(f"# Heard in March\n{marks.read_text()}# More to come\n")
    page = visit(score_calls(tmp_path, CALLS, "--marks", marks))
    expect(page.locator("#list .mark")).to_have_text(["marked right"])
    for key in "jwjwn":
        page.keyboard.press(key)
    page.keyboard.type(MARKUP)
    page.locator("#list .line").last.click()  # The note stays with the fault that it was typed on.
    expect(page.locator("#list .mark")).to_have_text(["marked wrong", f"marked wrong: {MARKUP}"])
    expect(page.locator("#saved")).to_contain_text("0 right and 2 wrong. Download them before")
    is_guarded = "!dispatchEvent(new Event('beforeunload', {cancelable: true}))"
    assert page.evaluate(is_guarded)
    name, path = downloaded(page, tmp_path / "downloaded.csv")
    assert not page.evaluate(is_guarded)

    sheet = FaultSheet(str(marks))
    sheet.put(("=a@13.50-19.50:slow_reply",), "slow_reply", "wrong", None)
    sheet.put((earlier[0]["Fault ID"],), "slow_reply", "wrong", MARKUP)
    assert (name, path.read_text()) == ("ours.csv", marks.read_text())
    out = score_calls(tmp_path, CALLS, "--marks", path)
    assert [row["fault_id"] for row in read_csv(out / "faults.csv")] == ["b@17.00-20.00:slow_reply"]
    expect(visit(out).locator("#marks td")).to_have_text(["Slow replies", "0", "2", "0% [0, 66]"])


def test_saving_keeps_all_that_people_have_written(tmp_path):
    (path := tmp_path / "marks.csv").write_text("# Ours\nfault_id\tmark\theard by\n")
    sheet, key = FaultSheet(str(path)), ("a@1.00-4.00:stall",)
    sheet.put(key, "stall", None, "typed elsewhere")
    path.write_text(f"{path.read_text()}# More to come\n")
    sheet.put(key, "stall", "wrong", None)
    assert path.read_text().splitlines() == [
        "# Ours",
        "fault_id\tmark\theard by\tnote",
        "a@1.00-4.00:stall\twrong\t\ttyped elsewhere",
        "# More to come\t\t\t",
    ]


def test_a_corrected_label_downloads_with_all_the_other_points(tmp_path, visit, monkeypatch):
    flags = [*write_logged_calls(tmp_path, {"sharp": 4}), "--output-dir", tmp_path / "out"]
    assert run("eot", "evaluate", *flags) == 0
    page = visit(tmp_path / "out", "#kind=cut-off")
    for key in "jw":
        page.keyboard.press(key)
    _, path = downloaded(page, tmp_path / "corrected.csv")
    both = list(zip(read_csv(tmp_path / "log.csv"), read_csv(path), strict=True))
    assert [(o["label"], n["label"]) for o, n in both if not o.items() <= n.items()] == [
        ("hold", "eot")
    ]

    monkeypatch.setattr(data, "MAX_SHEET_BYTES", 100)
    assert run("report", tmp_path / "out") == 0
    expect(visit(tmp_path / "out").locator("#saved")).to_contain_text("use turnnat report --serve")


def test_findings_take_no_mark_and_a_copy_to_share_holds_no_notes(tmp_path, visit):
    row = {"fault_id": "b@6.50-10.50:slow_reply", "mark": "right", "note": "she says her PIN"}
    calls = CALLS | {"c": ([0.5] * 3, {"caller_waits_s": 2.5})}
    out = score_calls(tmp_path, calls, "--marks", write_csv(tmp_path / "m.csv", [row]))
    page = visit(out, "#kind=gap")
    for key in "jw":
        page.keyboard.press(key)
    expect(page.locator(".moments [aria-current]")).to_contain_text("caller replied")
    expect(page.locator("#marking")).to_be_hidden()
    for flag in ("--no-audio", "--no-quotes"):
        assert run("report", out, flag, "--output", shared := tmp_path / "shared.html") == 0
        assert (embedded(shared)["marking"], "her PIN" in shared.read_text()) == (None, False)
