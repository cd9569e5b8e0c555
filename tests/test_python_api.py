import re

import pytest

import turnnat_ray
from tests.support import ROOT
from turnnat_ray.stages.catalog import COMMANDS

MANUAL = (ROOT / "docs" / "python.md").read_text()


@pytest.mark.ray
def test_the_manuals_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(re.search(r"```python\n(.*?)```", MANUAL, re.DOTALL)[1], names)
    assert isinstance(names["judged"], turnnat_ray.Outcome)
    assert names["scores"].tables["segment_scores"].num_rows == 4
    assert names["judged"].summary["overall"]["n"] == 10


def test_every_command_is_exported_and_listed():
    for name, command in COMMANDS.items():
        function, options = command.function, command.options.__name__
        assert getattr(turnnat_ray, function).__doc__
        assert getattr(turnnat_ray, options) is command.options
        assert f"| `{name}` | `{function}` | `{options}` |" in MANUAL
