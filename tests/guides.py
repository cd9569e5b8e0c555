"""Reading a guide's blocks, and doing what they say to a copy of the clone.

| Block | A reader |
|---|---|
| `sh` | runs it; it succeeds, unless a comment says `exits with N` |
| `text` | sees these lines in what that printed, though figures may differ; `...` skips some |
| `python` | saves it as the file that its first line names |
| `diff` | adds its `+` lines to the file that its first line names |

A comment `<!-- not run by the tests: why -->` above a block leaves it out, and so does
`<!-- run by FILE -->` for a block that has a test of its own.
"""

import re
from typing import NamedTuple

from tests.support import ROOT

GUIDES = ROOT / "docs" / "guides"
_BLOCK = re.compile(r"^(<!-- (?:not )?run by [^\n]+\n)?```(\w+)\n(.*?)^```", re.M | re.S)


class Block(NamedTuple):
    kind: str
    text: str


def blocks_of(guide):
    found = _BLOCK.findall((GUIDES / guide).read_text())
    return [Block(kind, text) for left_out, kind, text in found if not left_out]


def edit(path, old, new):
    assert path.read_text().count(old) == 1
    path.write_text(path.read_text().replace(old, new))


def change_files(block, clone):
    """Save a `python` block or apply a `diff` block; other kinds change nothing."""
    first, *lines = block.text.splitlines(keepends=True)
    path = clone / first.strip("# \n")
    if block.kind == "python":
        path.write_text(block.text)
    elif block.kind == "diff":
        old = "".join(line[1:] for line in lines if not line.startswith("+"))
        edit(path, old, "".join(line[1:] for line in lines))
