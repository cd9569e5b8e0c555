"""Help that fits a screen, and errors that name the nearest right word."""

import os
import pty
import re
import shlex
import subprocess
import termios

import pytest
from pydantic import ValidationError

from tests.support import DEMO_CALL, TURNNAT, result_files, run, write_csv
from turnnat_ray.cli.main import main
from turnnat_ray.cli.parser import build_parser
from turnnat_ray.commands.command import GROUPS, all_commands
from turnnat_ray.settings import flag_of


@pytest.fixture
def printed(capsys):
    def streams_of(line, exit_code=0):
        with pytest.raises(SystemExit, match=str(exit_code)):
            main(line.split())
        return capsys.readouterr()

    return streams_of


@pytest.mark.parametrize("name", ["", *GROUPS, *all_commands()])
def test_help_fits_a_screen_however_wide_the_terminal(name, printed, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    lines = printed(f"{name} --help").out.splitlines()
    assert lines[0].startswith(f"usage: turnnat {name}")
    assert len(lines) <= 60
    assert max(map(len, lines)) <= 80


@pytest.mark.parametrize("name", ["", *all_commands()])
def test_the_examples_are_taken_as_they_are_printed(name, printed):
    text = printed(f"{name} --help").out.replace("\\\n", " ")
    examples = [one for one in re.findall(r"^  turnnat (.*)", text, re.M) if "--help" not in one]
    assert examples
    for example in examples:
        values = vars(build_parser().parse_args(shlex.split(example, comments=True)))
        command = values.pop("command")
        assert name in ("", command.name)
        assert values.keys() <= set(command.options.model_fields)
        command.options.model_validate(values)


@pytest.mark.parametrize("command", all_commands().values(), ids=all_commands())
def test_help_all_explains_every_option_that_does_something(command, printed):
    fields, text = command.options.model_fields, printed(f"{command.name} --help-all").out
    listed = set(re.findall(r"^  (?:[A-Z_]+, )?(--[\w-]+)", text, re.M))
    assert listed - {"--debug", "--list-experiments"} == set(
        map(flag_of, command.options.model_fields)
    )
    assert max(map(len, text.splitlines())) <= 80
    assert all(field.description for field in fields.values())
    required = {name for name, field in fields.items() if field.is_required()}
    common = {*command.positionals, *(command.common.split() or command.options.model_fields)}
    assert required <= common <= set(command.options.model_fields)


def test_the_first_help_names_every_command(printed):
    listed = set(re.findall(r"^  ([a-z-]+)  ", printed("--help").out, re.M))
    assert listed == {name.split()[0] for name in all_commands()}


@pytest.mark.parametrize(
    ("line", "usage", "complaint"),
    [
        ("score --spekers a,b", "score [AUDIO]", "no option --spekers; did you mean --speakers?"),
        ("score --output=out", "score [AUDIO]", "did you mean --output-dir?"),
        ("score --no-reprot", "score [AUDIO]", "did you mean --no-report?"),
        ("score a.wav b.wav c.wav", "score [AUDIO]", "cannot place 'c.wav'"),
        ("eot all --points", "eot all --manifest X", "--points: expected one argument"),
        ("perturb --manifets m", "perturb --natural-csv X", "did you mean --manifest?"),
        ("eot evalute", "eot COMMAND", "did you mean evaluate?"),
        ("comprae", "COMMAND", "did you mean compare?"),
    ],
)
def test_a_wrong_word_gets_its_own_commands_usage(line, usage, complaint, printed):
    shown = printed(line, exit_code=2)
    assert shown.err.startswith(f"usage: turnnat {usage}")
    assert complaint in shown.err.splitlines()[-1]
    assert not shown.out


def test_a_published_flag_without_effect_is_taken_with_a_warning(tmp_path, capsys):
    manifest, out = write_csv(tmp_path / "m.csv", [{"audio_path": DEMO_CALL}]), tmp_path / "out"
    line = "cache", "vad", "--manifest", manifest, "--output-dir", out
    assert run(*line) == 0
    before = result_files(out)["recordings.csv"]
    assert run(*line, "--skip-existing") == 0
    assert "warning: --skip-existing has no effect in cache vad" in capsys.readouterr().err
    assert result_files(out)["recordings.csv"] == before


@pytest.mark.parametrize(
    ("command", "option"),
    [("eot evaluate", "allow_mono"), ("score-pair", "workers"), ("fetch", "device")],
)
def test_an_inherited_option_without_effect_is_refused(command, option, capsys):
    with pytest.raises(SystemExit, match="2"):
        build_parser().parse_args([*command.split(), f"{flag_of(option)}=1"])
    assert f"has no option {flag_of(option)}" in capsys.readouterr().err
    with pytest.raises(ValidationError, match=option):
        all_commands()[command].options.model_validate({option: 1})


@pytest.mark.slow
def test_errors_break_at_spaces_on_a_terminal_and_never_in_a_pipe():
    line = [*TURNNAT, "score", "--fail-if", "gap"]
    (piped,) = subprocess.run(line, capture_output=True, text=True).stderr.splitlines()
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 40))
    subprocess.run(line, stderr=terminal)
    lines = os.read(screen, 4096).decode().splitlines()
    os.close(screen)
    os.close(terminal)
    assert max(map(len, lines)) <= 40 < len(piped)
    assert " ".join(lines) == piped
