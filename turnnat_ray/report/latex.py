"""A table as LaTeX, for the package booktabs. Users' text stays text."""

import html
import re
from collections.abc import Iterable, Iterator, Sequence
from textwrap import wrap

from turnnat_ray.report.blocks import Cell, Table

HEADING_CHARACTERS = 12
_COMMANDS = {
    "\\": "textbackslash", "~": "textasciitilde", "^": "textasciicircum", "<": "textless",
    ">": "textgreater", "|": "textbar",
}  # fmt: skip
_SYMBOLS = (
    "alpha", "beta", "gamma", "delta", "epsilon", "zeta", "eta", "theta", "iota", "kappa", "lambda",
    "mu", "nu", "xi", "pi", "rho", "sigma", "tau", "phi", "chi", "psi", "omega", "Gamma", "Delta",
    "Theta", "Lambda", "Pi", "Sigma", "Phi", "Psi", "Omega",
)  # fmt: skip
# Names of ablations have Greek letters, which pdfLaTeX takes only as commands.
_GREEK = {html.unescape(f"&{name};"): rf"\ensuremath{{\{name}}}" for name in _SYMBOLS}
# Brackets and stars could be read as part of the line break before them.
_ESCAPES = str.maketrans(
    {mark: rf"\{name}{{}}" for mark, name in _COMMANDS.items()}
    | {mark: rf"\{mark}" for mark in "&%$#_{}"}
    | {mark: f"{{{mark}}}" for mark in "[*`"}
    | _GREEK
    | dict.fromkeys(map(chr, [*range(32), 127]), " ")
)
_MINUS = re.compile(r"(?<![\w-])-(?=\d)")


def escaped(text: str) -> str:
    r"""Return text with nothing that LaTeX would act on.

    >>> print(escaped("my_model--v2 & 5%"))
    my\_model-{}-v2 \& 5\%
    """
    return re.sub("-(?=-)", "-{}", text.translate(_ESCAPES))


def _heading(text: str, alignment: str) -> str:
    lines = wrap(text, HEADING_CHARACTERS, break_long_words=False, break_on_hyphens=False)
    stacked = r"\\".join(map(escaped, lines))
    return rf"\shortstack[{alignment}]{{{stacked}}}" if lines[1:] else stacked


def _lines(row: Sequence[Cell], n_names: int) -> Iterator[str]:
    """Yield a row, and below it any intervals: beside their values they would double the width."""

    def line(texts: Iterable[str]) -> str:
        signed = (_MINUS.sub("$-$", one) if n >= n_names else one for n, one in enumerate(texts))
        return " & ".join(signed) + r" \\"

    values = line(rf"\textbf{{{escaped(c.text)}}}" if c.strong else escaped(c.text) for c in row)
    if not any(cell.note for cell in row):
        yield values
        return
    yield f"{values}[-3pt]"
    yield line(cell.note and rf"{{\scriptsize {escaped(cell.note)}}}" for cell in row)


def latex(table: Table) -> str:
    """Return a floating table, which shrinks to the line's width if it must."""
    n_names = table.n_text_columns
    alignments = "l" * n_names + "r" * (len(table.header) - n_names)
    header = " & ".join(map(_heading, (cell.text for cell in table.header), alignments))
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}",
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{escaped(table.full_title)}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{alignments}}}",
        r"\toprule",
        rf"{header} \\",
        r"\midrule",
        *(line for row in table.rows for line in _lines(row, n_names)),
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
