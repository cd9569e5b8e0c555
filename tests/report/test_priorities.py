"""What a run says to fix first."""

import pytest

from tests.support import run, unwrapped, write_csv
from turnnat_ray.report.highlights import Highlights
from turnnat_ray.report.pages.priorities import advice_on
from turnnat_ray.report.pages.remedies import REMEDIES
from turnnat_ray.summary.priorities import Priority
from turnnat_ray.timing.floor.chances import FAULT_KINDS

BIRTH, NAME = "What is your date of birth?", "And what is your name?"


def call(exchanges):
    """Take what the agent asks, and how long it then takes to reply to the user's answer."""
    rows, now_s = [], 0.5
    for question, wait_s in [*exchanges, ("Thank you, goodbye.", None)]:
        rows.append({"speaker": "agent", "start": now_s, "end": now_s + 2, "text": question})
        if wait_s is not None:
            answer = {"start": now_s + 2.5, "end": now_s + 5.5, "text": "Let it be this one."}
            rows.append({"speaker": "user", **answer})
            now_s += 5.5 + wait_s
    return rows


@pytest.fixture
def scored(tmp_path):
    def scored(*calls, flags=()):
        for number, exchanges in enumerate(calls):
            write_csv(tmp_path / f"{number}.csv", call(exchanges))
        rows = [{"id": f"call {n}", "timing_path": f"{n}.csv"} for n in range(len(calls))]
        manifest = write_csv(tmp_path / "calls.csv", rows)
        run("score", "--manifest", manifest, "--output-dir", tmp_path / "out", *flags)
        return Highlights.read(str(tmp_path / "out" / "highlights.json"))

    return scored


@pytest.mark.parametrize(
    ("wait_s", "order"), [(2.1, ["cut_off", "slow_reply"]), (3, ["slow_reply", "cut_off"])]
)
def test_problems_are_ranked_by_their_cost_and_not_by_their_number(scored, wait_s, order):
    priorities = scored([(NAME, wait_s)] * 2 + [(NAME, -0.6), (NAME, 0.5)]).priorities
    assert [one.kind for one in priorities] == order
    assert sum(one.cost_share for one in priorities) == pytest.approx(1)


def test_a_problem_says_how_often_where_after_what_and_which_setting(scored, capsys, tmp_path):
    slow, quick = [(BIRTH, 4), (NAME, 0.5), (NAME, 0.5)], [(BIRTH, 0.5), (NAME, 0.5)]
    (advice,) = advice_on(scored(slow, slow, quick, [*slow, (NAME, 5), (NAME, 6)]), 4)
    assert advice.headline == "Slow replies: 5 in 13 user turns (38%)."
    assert advice.details == (
        "It happens in 3 of 4 calls. 3 of the 5 come after the request for a date of birth, "
        "as only 4 of the 13 user turns do."
    )
    assert [item.text[:6] for item, _ in advice.examples] == ["call 3", "call 0", "call 1"]
    shown = unwrapped(capsys.readouterr().out)
    assert f"1. {advice.headline}" in shown
    assert "endpointing.min_delay in LiveKit" in shown
    page = (tmp_path / "out" / "report.html").read_text()
    assert 'href="#recording=call+0&amp;at=6.00&amp;is=slow_reply"' in page


def test_a_request_is_not_blamed_for_a_fault_that_follows_every_request(scored):
    (priority,) = scored([(BIRTH, 4)] * 5 + [(NAME, 4)] * 2).priorities
    assert (priority.n_faults, priority.follows) == (7, None)


def test_at_most_five_are_shown_and_each_kind_has_a_remedy(scored):
    highlights = scored([(NAME, 4)])
    counts = {"n_faults": 1, "n_chances": 2, "n_calls": 1, "cost_share": 0.1, "follows": None}
    highlights.priorities = [Priority(kind=kind.name, **counts) for kind in FAULT_KINDS]
    assert len(advice_on(highlights, 1)) == 5
    assert all("LiveKit" in REMEDIES[kind] and "Pipecat" in REMEDIES[kind] for kind in FAULT_KINDS)
