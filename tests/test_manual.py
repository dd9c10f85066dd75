"""What the pages name exists."""

import re
import shlex
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import esc_models
from esc_models.cli import COMMANDS, _parse

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("model_cards/*/README.md")])

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def links(page):
    inline = (child for token in tokens(page) for child in token.children or ())
    return [link for child in inline if (link := child.attrGet("href") or child.attrGet("src"))]


def anchors(page):
    found = tokens(page)
    titles = (found[n + 1].content for n, token in enumerate(found) if token.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@each_page
def test_its_links_lead_somewhere(page):
    for link in links(page):
        if "://" not in link:
            file, _, anchor = link.partition("#")
            target = page.parent / file if file else page
            assert target.exists(), link
            assert not anchor or anchor in anchors(target), link


@each_page
def test_its_commands_parse_and_its_scripts_exist(page):
    shell = "".join(token.content for token in tokens(page) if token.info == "sh")
    for line in shell.replace("\\\n", " ").splitlines():
        program, *arguments = shlex.split(line, comments=True) or [""]
        if program == "esc-models":
            assert _parse(arguments).run
        elif program == "python" and arguments[0].endswith(".py"):
            assert (ROOT / arguments[0]).exists(), line


def test_the_readme_lists_every_page():
    assert {f"docs/{page.name}" for page in ROOT.glob("docs/*.md")} <= {*links(ROOT / "README.md")}


def test_every_public_name_and_command_is_in_the_manual():
    manual = "".join(page.read_text() for page in PAGES)
    for name in set(esc_models.__all__) - {"__version__"}:
        assert getattr(esc_models, name).__doc__
        assert name in manual
    for command in COMMANDS:
        assert f"esc-models {command}" in manual
