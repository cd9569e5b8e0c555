"""A table as LaTeX, for the package booktabs. Users' text stays text."""

import re

from turnnat_ray.report.views import Cell, Table

_COMMANDS = {
    "\\": "textbackslash", "~": "textasciitilde", "^": "textasciicircum", "<": "textless",
    ">": "textgreater", "|": "textbar",
}  # fmt: skip
# Brackets and stars could be read as part of the line break before them.
_ESCAPES = str.maketrans(
    {mark: rf"\{name}{{}}" for mark, name in _COMMANDS.items()}
    | {mark: rf"\{mark}" for mark in "&%$#_{}"}
    | {mark: f"{{{mark}}}" for mark in "[*`"}
    | dict.fromkeys(map(chr, [*range(32), 127]), " ")
)
_MINUS = re.compile(r"(?<![\w-])-(?=\d)")


def escaped(text: str) -> str:
    r"""Return text with nothing that LaTeX would act on.

    >>> print(escaped("my_model--v2 & 5%"))
    my\_model-{}-v2 \& 5\%
    """
    return re.sub("-(?=-)", "-{}", text.translate(_ESCAPES))


def _cell(cell: Cell, is_number: bool) -> str:
    text, note = escaped(cell.text), escaped(cell.note)
    text = rf"\textbf{{{text}}}" if cell.strong else text
    whole = rf"{text} {{\scriptsize {note}}}" if note else text
    return _MINUS.sub("$-$", whole) if is_number else whole


def latex(table: Table) -> str:
    """Return a floating table, which shrinks to the line's width if it must."""
    n_names = table.n_text_columns
    header = " & ".join(escaped(cell.text) for cell in table.header)
    rows = (
        " & ".join(_cell(cell, place >= n_names) for place, cell in enumerate(row))
        for row in table.rows
    )
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}",
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{escaped(table.as_text().title)}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{'l' * n_names}{'r' * (len(table.header) - n_names)}}}",
        r"\toprule",
        rf"{header} \\",
        r"\midrule",
        *(rf"{row} \\" for row in rows),
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
