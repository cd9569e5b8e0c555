"""Quotes from transcripts reach every output, and `--no-quotes` keeps them out of all."""

import json
from dataclasses import replace

import pyarrow.parquet as pq
import pytest

from tests.support import DEMO_CALL, agent_call, read_csv, run, write_csv, write_timing
from turnnat_ray.cli.parser import build_parser
from turnnat_ray.commands.options.judging import ScoreOptions

SECRET = "zanzibar"


def everything_in(folder):
    """Return each file's text by name, with Parquet decoded, as it is compressed."""
    return {
        str(path.relative_to(folder)): str(pq.read_table(path).to_pylist())
        if path.suffix == ".parquet"
        else path.read_bytes().decode(errors="replace")
        for path in folder.rglob("*")
        if path.is_file()
    }


def holding(folder, text):
    return {name.split("/")[0] for name, own in everything_in(folder).items() if text in own}


def call_with(path, texts):
    call = agent_call([0.5, 4, 0.5])
    return write_timing(path, replace(call, texts=[texts(n) for n in range(len(call.texts))]))


@pytest.mark.parametrize(
    ("speakers", "table", "columns"),
    [
        ("caller,agent", "faults", ("user_said", "agent_said")),
        ("caller,clerk", "events", ("said_before", "said_after")),
    ],
)
def test_quotes_are_everywhere_or_nowhere(tmp_path, capsys, speakers, table, columns):
    call_with(tmp_path / "call.json", lambda n: f"This is {SECRET} number {n}.")
    manifest = write_csv(tmp_path / "m.csv", [{"timing_path": "call.json", "Text": SECRET}])
    out = tmp_path / "out"
    command = ["score", "--manifest", manifest, "--speakers", speakers, "--output-dir", out]
    assert run(*command) == 0
    (row,) = [row for row in read_csv(out / f"{table}.csv") if row[columns[0]]]
    assert [row[name] for name in columns] == [f"This is {SECRET} number {n}." for n in (3, 4)]
    assert f"    caller: “This is {SECRET} number 3.”  " in capsys.readouterr().out
    assert holding(out, f"{SECRET} number 3") >= {
        *(f"{table}.csv", f"{table}.parquet", "shards"),
        *("summary.md", "report.html", "highlights.json"),
    }
    figures = json.loads((out / "metrics.json").read_text())["figures"]

    assert run(*command, "--no-quotes") == 0
    assert run("report", out, "--export", "textgrid") == 0
    assert not holding(out, SECRET)
    assert SECRET not in "".join(capsys.readouterr())
    assert json.loads((out / "metrics.json").read_text())["figures"] == figures
    (scores,) = read_csv(out / "segment_scores.csv")
    assert (scores["judged_from"], scores["words_from"]) == ("timing and words", "transcript")


def test_without_quotes_no_report_plays_the_words(tmp_path):
    command = ["score", DEMO_CALL, "--output-dir", tmp_path]
    assert run(*command) == 0
    assert holding(tmp_path, '"mulaw":') == {"report.html"}
    assert holding(tmp_path, "WAVEfmt \x12") == {"excerpts"}
    assert run(*command, "--no-quotes", "--no-report") == 0
    assert not holding(tmp_path, "WAVEfmt \x12")
    assert run("report", tmp_path) == 0
    assert not holding(tmp_path, '"mulaw":')


def test_what_was_said_stays_text(tmp_path, capsys):
    said = "=SUM(A1) </script><img src=x> [a](http://b) *bold* \x1b[2J\nend"
    call, out = call_with(tmp_path / "call.json", lambda _: said), tmp_path / "out"
    assert run("score", "--timing", call, "--output-dir", out) == 0
    printed = capsys.readouterr().out
    assert "=SUM(A1) </script><img src=x> [a](http://b) *bold* [2J end" in printed
    assert "\x1b" not in printed
    assert {row["said_before"][:5] for row in read_csv(out / "events.csv")} == {"", "'=SUM"}
    assert "<img src=x>" not in (out / "report.html").read_text()
    assert r"\<img src=x\> [a]\(http\://b) \*bold\*" in (out / "summary.md").read_text()


@pytest.mark.parametrize(
    ("words", "mode"),
    [
        ("call.wav", "never"),
        ("call.wav --transcribe", "missing"),
        ("--transcribe call.wav", "missing"),
        ("--transcribe findings call.wav", "findings"),
        ("call.wav --transcribe always", "always"),
    ],
)
def test_the_flag_may_stand_before_the_file(words, mode):
    values = vars(build_parser().parse_args(["score", *words.split()]))
    options = values.pop("command").options.model_validate(values)
    assert (options.audio, options.transcribe) == ("call.wav", mode)


def test_job_files_and_python_may_say_true():
    modes = [ScoreOptions(audio="a.wav", transcribe=one).transcribe for one in (True, "false")]
    assert modes == ["missing", "never"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--transcribe finding", "--transcribe: Input should be 'never', 'missing', 'always' or"),
        ("--transcribe findings --no-quotes", "only gives quotes"),
        ("--transcribe --whisper-model huge", "--whisper-model huge is no size"),
        ("--transcribe --whisper-model nobody/nothing --local-files-only", "it is not cached"),
    ],
)
def test_bad_options_are_named(tmp_path, capsys, flags, message):
    assert run("score", DEMO_CALL, "--output-dir", tmp_path, *flags.split()) == 2
    assert message in capsys.readouterr().err
