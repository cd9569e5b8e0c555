"""The manual's links lead somewhere, and its commands are ones that the product takes."""

import re
import shlex

import pytest

from tests.support import ROOT
from turnnat_ray.cli.parser import build_parser

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("[a-z]*/README.md"), *ROOT.glob("docs/*.md")])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_commands(page):
    text = page.read_text().replace("\\\n", " ")
    for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    for line in re.findall(r"^(?:\$ )?(?:\.venv/bin/)?turnnat (.*)", text, re.MULTILINE):
        values = vars(build_parser().parse_args(shlex.split(line, comments=True)))
        values.pop("command").options.model_validate(values)
