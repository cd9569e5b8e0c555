"""The manual's links lead somewhere, its commands are ones that the product takes, and the
source's examples are true."""

import doctest
import re
import shlex
from importlib import import_module

import pytest

from tests.support import ROOT
from turnnat_ray.cli.parser import build_parser

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("[a-z]*/README.md"), *ROOT.glob("docs/**/*.md")])
WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for path in sorted(ROOT.glob("turnnat_ray/**/*.py"))
    if ">>>" in path.read_text()
]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_commands(page):
    text = page.read_text().replace("\\\n", " ")
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", text):
        assert (target := page.parent / file if file else page).exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"
    for line in re.findall(r"^(?:\$ )?(?:\.venv/bin/)?turnnat (.*)", text, re.MULTILINE):
        values = vars(build_parser().parse_args(shlex.split(line, comments=True)))
        values.pop("command").options.model_validate(values)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_prose_is_wrapped(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL).splitlines()
    assert [line for line in prose if len(line) > 100 and not line.startswith(("|", "!["))] == []


def test_the_readme_leads_to_every_page():
    linked = set(re.findall(r"\]\((docs/[^)#]*)", (ROOT / "README.md").read_text()))
    assert {str(page.relative_to(ROOT)) for page in ROOT.glob("docs/**/*.md")} <= linked


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_a_modules_examples(module):
    result = doctest.testmod(import_module(module))
    assert (result.failed, result.attempted > 0) == (0, True)
