"""The manual agrees with the code, and its links lead somewhere."""

import re

import pytest

from hack import REPOSITORY
from hack.reference import pages
from recommender.controller import status
from updater.plan.conditions import CONDITION_TYPES
from vpa_core.sizing.result import Reason

MARKDOWN = sorted([*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/**/*.md")])
PACKAGES = ("admission", "recommender", "updater", "vpa_core")


def unlisted(names, pattern):
    text = "".join(page.read_text() for page in REPOSITORY.glob(pattern))
    return sorted(name for name in names if not re.search(rf"`{re.escape(name)}[`:]", text))


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(link, origin):
    path, _, anchor = link.partition("#")
    target = origin.parent / path if path else origin
    return target.exists() and (not anchor or anchor in anchors(target))


def test_the_generated_pages_are_up_to_date():
    for page, text in pages().items():
        assert page.read_text() == text, "run `make docs`"


def test_every_annotation_and_label_is_listed():
    code = "".join(path.read_text() for package in PACKAGES for path in (REPOSITORY / package).rglob("*.py"))
    names = set(re.findall(r'"(podfit/[a-z-]+)"', code))
    assert "podfit/holds" in names
    assert unlisted(names, "docs/reference/*.md") == []


def test_every_condition_is_listed():
    assert unlisted({*CONDITION_TYPES, *status._OWNED}, "docs/reference/reasons.md") == []


def test_every_reason_for_a_size_is_listed():
    assert unlisted(Reason, "docs/**/*.md") == []


@pytest.mark.parametrize("page", MARKDOWN, ids=lambda page: str(page.relative_to(REPOSITORY)))
def test_relative_links_and_their_anchors_resolve(page):
    links = re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page))
    assert [link for link in links if not resolves(link, page)] == []


def test_pages_that_the_code_and_the_chart_name_exist():
    folders = (*PACKAGES, "podfit", "benchmarks", "deploy", "helm")
    files = [path for folder in folders for path in (REPOSITORY / folder).rglob("*")]
    sources = [REPOSITORY / "Makefile", *(f for f in files if f.suffix in (".py", ".yaml", ".tpl", ".txt"))]
    links = set(re.findall(r"docs/[\w/-]+\.md(?:#[\w-]+)?", "\n".join(path.read_text() for path in sources)))
    assert "docs/troubleshoot.md#podfitnoleader" in links
    assert [link for link in links if not resolves(link, REPOSITORY / "README.md")] == []
