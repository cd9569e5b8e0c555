import re

import pytest

import turnnat_ray
from tests.support import ROOT
from turnnat_ray.commands.command import all_commands

MANUAL = (ROOT / "docs" / "python.md").read_text()
IN_MEMORY, COMMANDS_EXAMPLE = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)


@pytest.mark.slow
def test_the_manual_goes_from_arrays_to_a_papers_table(capsys):
    names = {}
    exec(IN_MEMORY, names)
    shown = capsys.readouterr().out
    assert re.findall(r"^\| ([a-z ]+) \| (\w+) \| 8 \|", shown, re.MULTILINE) == [
        ("ground", "reference"),
        ("a little late", "1"),
        ("late", "2"),
    ]
    figures = names["compared"].figures
    assert f"late & {figures['late.ipus_per_min']:.1f} & " in shown
    assert figures["late-ground.overlaps_per_min.ci95_low"] > 0
    assert "a little late" in repr(names["compared"])
    assert "<td>a little late</td>" in names["compared"]._repr_html_()


def test_dir_lists_what_is_exported():
    assert {"judge", "perturb_clip", "score_recordings"} < set(dir(turnnat_ray))
    assert all(getattr(turnnat_ray, name) for name in dir(turnnat_ray))
    assert not hasattr(turnnat_ray, "judges")


@pytest.mark.ray
def test_the_manuals_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(COMMANDS_EXAMPLE, names)
    assert isinstance(names["judged"], turnnat_ray.Outcome)
    assert names["scores"].tables["segment_scores"].num_rows == 4
    assert names["judged"].summary["overall"]["n"] == 10


def test_every_command_is_exported_and_listed():
    for name, command in all_commands().items():
        function, options = command.function.partition(":")[2], command.options.__name__
        assert getattr(turnnat_ray, function).__doc__
        assert getattr(turnnat_ray, options) is command.options
        assert f"| `{name}` | `{function}` | `{options}` |" in MANUAL
