"""Drawing a command's output in a terminal of any width, and as Markdown."""

import os
import pty
import re
import subprocess
import sys
import termios

import pytest
from markdown_it import MarkdownIt
from rich.cells import cell_len

from tests.support import (
    ROOT,
    unwrapped,
)
from turnnat_ray.report.blocks import Cell, LimitVerdict, Table, Verbatim
from turnnat_ray.report.markdown import markdown
from turnnat_ray.report.pages.runs import history_display
from turnnat_ray.report.terminal import as_plain_text, show

LONG_NAME = "a_release_with_a_name_that_goes_on_and_on_for_most_of_a_line"
CELL = "1,646 ms [1,411 to 1,859]"


def lines_of(*display, width=80):
    return as_plain_text(display, width).splitlines()


def test_prose_wraps_at_spaces_under_a_hanging_indent():
    assert lines_of("  the timing_surprise of well-known calls is 2.5 s [2.1, 3.0]", width=24) == [
        "  the timing_surprise of",
        "    well-known calls is",
        "    2.5 s [2.1, 3.0]",
    ]


def test_a_number_keeps_its_unit_and_an_interval_stays_whole():
    for width in range(18, 40):
        text = "\n".join(lines_of(f"the mean wait is about {CELL} today", width=width))
        assert "1,646 ms" in text
        assert "[1,411 to 1,859]" in text


def test_what_is_copied_stays_whole():
    path, code = "/" + "folder/" * 15, "x = f(" + "1, " * 40 + ")"
    assert lines_of(f"It is in {path} now", Verbatim(code)) == ["It is in", path, "  now", code]


def test_chinese_wraps_by_its_width_on_screen():
    lines = lines_of("    caller: “" + "请问你们几点开门" * 12 + "”")
    assert len(lines) == 3
    assert max(map(cell_len, lines)) <= 80
    assert "".join(lines).count("请问你们几点开门"[0]) == 12


def test_control_characters_in_names_reach_no_terminal():
    table = Table.of_texts("T\x1b[2J", ["a\nb", "c"], [["d\x1b[0m\ne", "1"]])
    assert "\x1b" not in as_plain_text([table, "x\x1b[1m"])
    assert lines_of(table)[-1].split() == ["d", "[0m", "e", "1"]


def test_a_table_that_fits_is_drawn_as_it_is():
    table = Table.of_texts("Title", ["Name", "Gap"], [["v1", "0.5 s"], ["v10", "12.0 s"]])
    assert lines_of(table) == [
        "Title",
        "Name     Gap",
        "------------",
        "v1     0.5 s",
        "v10   12.0 s",
    ]


@pytest.mark.parametrize("width", [40, 60, 80, 200])
@pytest.mark.parametrize(("n_rows", "n_columns"), [(1, 9), (2, 2), (9, 3), (9, 12)])
@pytest.mark.parametrize(("name", "n_names"), [("v", 1), (LONG_NAME, 1), ("two words ", 2)])
def test_any_table_fits_and_keeps_every_word(width, n_rows, n_columns, name, n_names):
    header = ["Group"] * n_names + [f"Measure number m{column}" for column in range(n_columns)]
    rows = [
        [f"{name}{row}"] * n_names + [f"{row}.{column:02d}{CELL}" for column in range(n_columns)]
        for row in range(n_rows)
    ]
    cells = [[Cell(*re.split(r" (?=\[)", text)) for text in row] for row in rows]
    lines = lines_of(Table("Title", [*map(Cell, header)], cells, n_names), width=width)
    assert all(len(line) <= width or line.strip().startswith(LONG_NAME) for line in lines)
    shown = set(" ".join(lines).split())
    assert {word for row in (header, *rows) for cell in row for word in cell.split()} <= shown


def test_each_block_of_a_wide_table_repeats_the_names():
    header = ["Group", *(f"m{column}" for column in range(8))]
    rows = [[f"group{r}", *(f"{r}.{c}000000000000" for c in range(8))] for r in range(7)]
    own = [line.split() for line in lines_of(Table.of_texts("T", header, rows)) if "group3" in line]
    assert own == [["group3", *rows[3][1:5]], ["group3", *rows[3][5:]]]


@pytest.mark.parametrize(("columns", "n_lines"), [(None, 3), ("200", 1), ("50", 4), ("wide", 3)])
def test_a_pipe_gets_80_columns_unless_the_variable_says(monkeypatch, capsys, columns, n_lines):
    if columns:
        monkeypatch.setenv("COLUMNS", columns)
    show(["word " * 36], [])
    assert len(capsys.readouterr().out.splitlines()) == n_lines


def test_a_terminal_gives_its_own_width_and_a_failed_limit_is_red():
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 200))
    code = (
        "from turnnat_ray.report.terminal import LimitVerdict, show\n"
        "show(['word ' * 36, LimitVerdict(True, 'x')], [])"
    )
    environment = {"TERM": "xterm", "PYTHONPATH": str(ROOT)}
    subprocess.run([sys.executable, "-c", code], stdout=theirs, env=environment, check=True)
    prose, verdict = os.read(ours, 4096).decode().splitlines()
    os.close(ours)
    os.close(theirs)
    assert len(prose) == 179
    assert verdict.startswith("\x1b[1;31mFAILED")


def test_the_summary_has_verdicts_first_and_a_tables_caption_and_legend():
    table = Table.of_texts("T", ["a", "b"], [["1", "2"]], caption="*How*", legend=["b: what"])
    page = markdown("Run", ["Answer.", "", table, "", LimitVerdict(True, "x>1")])
    html = MarkdownIt().enable("table").render(page)
    parts = ["<strong>FAILED: x&gt;1</strong>", "<p>Answer.", "<td>1<", "<p>*How*", "<p>b: what"]
    assert sorted(parts, key=html.index) == parts


def test_training_opens_with_what_became_of_the_loss():
    history = [
        {"global_step": step, "train": {"loss": 3}, "val": {"loss": loss, "fvad_nll": 1, "acc": 1}}
        for step, loss in ((500, 2.5), (1000, 1.25))
    ]
    lines = lines_of(*history_display(history, "weights.pt"))
    assert unwrapped(" ".join(lines[:2])).endswith("went from 2.500 at its first check to 1.250.")
    assert max(map(len, lines)) <= 80
