"""Tables and charts as files for a paper."""

import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from tests.support import read_csv, run, timing_corpus, write_csv
from turnnat_ray.measure import Measure
from turnnat_ray.report.blocks import Cell, Table
from turnnat_ray.report.charts import interval_chart
from turnnat_ray.report.latex import latex
from turnnat_ray.stats import Estimate

ODD_NAME = "[a_b] & 5% {$x^2#} \\input{x} | <i>*~λΔ"
FORMS = "--export", "markdown,latex,svg"


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    rows = read_csv(timing_corpus(folder, 10, 40))
    rows = [row | {"system": ODD_NAME if n % 2 else "ground"} for n, row in enumerate(rows)]
    flags = "--group-by", "system", "--reference-group", "ground", "--output-dir", folder / "out"
    assert run("score", "--manifest", write_csv(folder / "m.csv", rows), *flags) == 0
    assert run("report", folder / "out", *FORMS) == 0
    return folder / "out"


def test_markdown_has_the_runs_figures_and_its_names_as_text(exported):
    text = (exported / "markdown" / "dialogue-statistics.md").read_text()
    page = ElementTree.fromstring(f"<p>{MarkdownIt().enable('table').render(text)}</p>")
    header, ground, other = ([cell.text for cell in row] for row in page.iter("tr"))
    rows = read_csv(exported / "groups.csv")
    stored = next(row for row in rows if row["figure"] == "ipus_per_min")
    value, low, high = (float(stored[name]) for name in ("value", "ci95_low", "ci95_high"))
    assert (header[1], ground[1]) == ("IPUs (/min)", f"{value:.1f} [{low:.1f}, {high:.1f}]")
    assert other[0] == ODD_NAME


def test_latex_escapes_names_and_puts_intervals_below_their_values():
    header = [Cell("Group"), Cell("Timing surprise")]
    table = Table("T", header, [[Cell(ODD_NAME), Cell("-0.5", "[-1, -0.1]", strong=True)]])
    assert latex(table).splitlines()[7:11] == [
        r"Group & \shortstack[r]{Timing\\surprise} \\",
        r"\midrule",
        r"{[}a\_b] \& 5\% \{\$x\textasciicircum{}2\#\} \textbackslash{}input\{x\} \textbar{} "
        r"\textless{}i\textgreater{}{*}\textasciitilde{}\ensuremath{\lambda}"
        r"\ensuremath{\Delta} & \textbf{$-$0.5} \\[-3pt]",
        r" & {\scriptsize {[}$-$1, $-$0.1]} \\",
    ]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles(exported, tmp_path):
    tables = "".join(path.read_text() for path in (exported / "latex").iterdir())
    start = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "paper.tex").write_text(f"{start}\n{tables}\\end{{document}}")
    subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path, check=True, input=b"")
    assert (tmp_path / "paper.pdf").stat().st_size > 10_000


def test_the_charts_stand_alone_and_are_the_reports(exported):
    page, charts = (exported / "report.html").read_text(), list((exported / "svg").iterdir())
    assert len(charts) == page.count("<figure>") > 10
    assert all(path.read_text() in page and "var(" not in path.read_text() for path in charts)
    chart = ElementTree.parse(exported / "svg" / "dialogue-overlaps.svg")
    assert ODD_NAME in [one.text for one in chart.findall(".//{*}text/{*}title")]


def test_a_point_lies_at_its_value_below_zero_too():
    rows = [("a\x00", Estimate(value=-0.5, ci95_low=-1, ci95_high=1))]
    chart = ElementTree.fromstring(interval_chart(Measure("m", "M", ""), {"": rows}).svg)
    ticks = {one.text: one.get("x") for one in chart.findall("{*}text")}
    assert chart.find("{*}circle").get("cx") == ticks["-0.5"]


@pytest.mark.slow
def test_pair_tables_export_and_a_rerun_removes_all_but_what_was_edited(tmp_path):
    timing_corpus(tmp_path, 3, 30)
    pairs = [
        {"timing_path": f"talk{n}.json", "natural_timing_path": "talk0.json"}
        | {"edit_type": "late_response"}
        for n in (1, 2)
    ]
    flags = "--manifest", write_csv(tmp_path / "p.csv", pairs), "--output-dir", tmp_path / "out"
    assert run("evaluate", *flags) == run("report", tmp_path / "out", *FORMS) == 0
    assert "| late_response | 2 |" in (tmp_path / "out/markdown/types-by-type.md").read_text()
    (edited := tmp_path / "out/latex/types-by-type.tex").write_text("mine")
    assert run("evaluate", *flags) == 0
    assert [p for form in FORMS[1].split(",") for p in tmp_path.glob(f"out/{form}/*")] == [edited]
