from types import SimpleNamespace

import pyarrow as pa
import pytest
from pydantic import ValidationError

from turnnat_ray.commands.ending import limit_verdicts
from turnnat_ray.commands.outcome import outcome_of
from turnnat_ray.engine.run import FAILURES
from turnnat_ray.engine.settings import RunSettings
from turnnat_ray.figures import Coverage, Figure, Figures, Limit, LimitSettings

FIGURES = {"agent.gap_p90_s": 1.5, "empty": None, "undefined": float("nan")}


def figures_of(values, sides=None):
    sides = sides or {"": Coverage(1, 1)}
    each = ((*name.rpartition(".")[::2], value) for name, value in values.items())
    return Figures(Figure("", *one, sides=sides) for one in each)


def checked(limits, sides=None, n_failed=0, n_usable=1):
    failures = pa.Table.from_pylist([{"id": "a", "reason": "bad"}] * n_failed, FAILURES)
    run = SimpleNamespace(folder="out", path=str, failures=failures, options=RunSettings())
    verdicts = limit_verdicts(LimitSettings(fail_if=limits).fail_if, figures_of(FIGURES, sides))
    return outcome_of(run, n_usable, {}, {}, [], [*verdicts.values()])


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
    outcome = checked("agent.gap_p90_s>9", sides)
    assert outcome.exit_code == exit_code
    assert f"it is 1.5, from {counts[0][0]} " in outcome.display[1].reason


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
    assert [checked(limits, n_failed=1, n_usable=n).exit_code for n in (1, 0)] == [4, 1]


def test_a_misspelt_figure_is_shown_its_nearest_neighbours():
    figures = figures_of(dict.fromkeys(f"{name}.talk_share" for name in "abcdef") | FIGURES)
    failed, reason = Limit.parse("agent.gap90>9").verdict(figures)
    assert failed
    assert "the nearest are agent.gap_p90_s" in reason
    assert "agent.gap_p90_s" not in Limit.parse("z.talk_share>9").verdict(figures)[1]


def test_an_unquoted_limit_is_refused():
    with pytest.raises(ValidationError, match="in quotes"):
        LimitSettings(fail_if="agent.gap_p90_s")
