"""FigureValues over dates and versions."""

import json
from datetime import date, timedelta

import pytest

from tests.report.pages import score_calls
from tests.support import DEMO, run, scripted_talk, write_csv, write_timing
from turnnat_ray.report.highlights import Highlights
from turnnat_ray.report.pages.trends import trend_section
from turnnat_ray.summary.trend import periods_of


def trends(out):
    return json.loads((out / "highlights.json").read_text())["trends"]


def test_versions_go_by_their_numbers(releases):
    (trend,) = trends(releases)
    assert [one["name"] for one in trend["points"]] == ["v9", "v10"]
    page = (releases / "report.html").read_text()
    assert "From v9 to v10, the agent&#39;s cost per turn went from 0." in page
    assert "clearly worse" in page


def test_scores_of_words_are_left_out_if_a_middle_point_has_none(tmp_path):
    def page(*transcripts):
        rows = [
            {"id": number, "timing_path": path, "version": f"v{number}"}
            for number, path in enumerate(transcripts)
        ]
        manifest, out = write_csv(tmp_path / "calls.csv", rows), tmp_path / "out"
        assert run("score", "--manifest", manifest, "--output-dir", out, "--no-report") == 0
        (trend,) = Highlights.read(str(out / "highlights.json")).trends
        return [cell.text for cell in trend_section(trend, 1).folded[0].header]

    worded = DEMO / "synthetic_garden.json"
    assert "Turn surprise" in page(worded, worded, worded)
    wordless = write_timing(tmp_path / "bare.json", scripted_talk(0))
    assert "Turn surprise" not in page(worded, wordless, worded)


def test_a_date_column_gives_a_trend_unasked(tmp_path):
    days = {"2026-03-02T09:00:00Z": 3, "2026-03-04 23:59": 0.5, "n/a": 9}
    calls = {
        f"c{day}{n}": (
            [latency_s, 0.5],
            {
                "day": f"Day {n}",
                "birth_date": f"199{n}-01-01",
                "Call date": cell,
                "version": "old" if n else "new",
            },
        )
        for day, (cell, latency_s) in enumerate(days.items())
        for n in range(5)
    }
    by_date, by_version = trends(out := score_calls(tmp_path, calls))
    counts = {one["name"]: one["agent"]["num_faults"]["value"] for one in by_date["points"]}
    assert (counts, by_date["n_left_out"]) == ({"2026-03-02": 5, "2026-03-04": 0}, 5)
    assert "not numbered alike" in by_version["missing_reason"]
    page = (out / "report.html").read_text()
    assert ": clearly better." in page[: page.index("<nav>")]
    assert "Left out: 5 recordings with no usable Call date" in page


@pytest.mark.parametrize(
    ("n_days", "step", "last"),
    [(30, "day", "2026-01-30"), (31, "week", "2026-01-26"), (365, "month", "2026-12")],
)
def test_many_days_are_joined_into_longer_periods(n_days, step, last):
    found, periods = periods_of({str(date(2026, 1, 1) + timedelta(n)) for n in range(n_days)})
    assert (found, max(periods.values())) == (step, last)


def test_a_date_that_can_be_read_two_ways_is_not_guessed_at():
    with pytest.raises(ValueError, match="'03/04/2026' does not start with a date"):
        periods_of({"03/04/2026", "1703101200", "2026-03-05"})
