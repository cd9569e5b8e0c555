import pytest
from pydantic import ValidationError

from turnnat_ray.limits import Coverage, Limit, LimitSettings
from turnnat_ray.stages.outcome import Outcome, apply_limits

FIGURES = {"agent.gap_p90_s": 1.5, "empty": None, "undefined": float("nan")}


def of_one_call(_):
    return {"": Coverage(1, 1)}


def checked(limits, exit_code=0, sides_of=of_one_call):
    outcome = Outcome("", exit_code=exit_code)
    return apply_limits(outcome, LimitSettings(fail_if=limits), FIGURES, sides_of)


@pytest.mark.parametrize(
    ("counts", "exit_code"),
    [
        ([(7, 12)], 0),
        ([(6, 12)], 4),
        ([(5, 5), (5, 5)], 0),
        ([(4, 4), (40, 40)], 4),
        ([(10, 12), (12, 12)], 0),
        ([(9, 12), (12, 12)], 4),
        ([(8, 12), (9, 12)], 0),
    ],
)
def test_a_figure_of_too_few_recordings_fails(counts, exit_code):
    sides = {f"v{n}": Coverage(*own) for n, own in enumerate(counts)}
    outcome = checked("agent.gap_p90_s>9", sides_of=lambda _: sides)
    assert outcome.exit_code == exit_code
    assert f"it is 1.5, from {counts[0][0]} " in outcome.display[1]


@pytest.mark.parametrize(
    ("limit", "exit_code"),
    [
        ("agent.gap_p90_s>1.2", 4),
        ("agent.gap_p90_s > 1.5", 0),
        ("agent.gap_p90_s>=1.5", 4),
        ("agent.gap_p90_s<-1e1", 0),
        ("empty>1", 4),
        ("undefined>1", 4),
        ("agent.gap_p90>9", 4),
    ],
)
def test_a_crossed_or_missing_figure_fails(limit, exit_code):
    assert checked(limit).exit_code == exit_code


def test_a_limit_outranks_failed_items_but_not_an_empty_run():
    limits = ["agent.gap_p90_s>1", "agent.gap_p90_s>2"]
    assert [checked(limits, code).exit_code for code in (3, 1)] == [4, 1]


def test_a_misspelt_figure_is_shown_its_nearest_neighbours():
    figures = dict.fromkeys(f"{name}.talk_share" for name in "abcdef") | FIGURES
    failed, reason = Limit.parse("agent.gap90>9").verdict(figures, of_one_call)
    assert failed
    assert "the nearest are agent.gap_p90_s, " in reason
    assert "agent.gap_p90_s" not in Limit.parse("z.talk_share>9").verdict(figures, of_one_call)[1]


def test_an_unquoted_limit_is_refused():
    with pytest.raises(ValidationError, match="in quotes"):
        LimitSettings(fail_if="agent.gap_p90_s")
