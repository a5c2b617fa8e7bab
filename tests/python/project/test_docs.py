"""The manual's Python blocks run, and its links lead somewhere."""

import json
import re

import pytest

from launchers import torchrun
from paths import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"^(?:<!-- (.*) -->\n)?```python\n((?s:.*?))^```$", re.MULTILINE)
FENCED = re.compile(r"^```.*?^```$", re.MULTILINE | re.DOTALL)


def blocks_of(page):
    """Each block with the comment above it, padded so that a traceback gives the page's lines."""
    text = page.read_text()
    for match in BLOCK.finditer(text):
        yield "\n" * text.count("\n", 0, match.start(2)) + match[2], match[1]


def prose_of(page):
    return FENCED.sub("", page.read_text())


def links_of(page):
    return re.findall(r"\]\((?!\w+://)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose_of(page)))


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)$", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name
)
def test_blocks_run_top_to_bottom(page, tmp_path, monkeypatch, run_python):
    blocks = list(blocks_of(page))
    for source, _ in blocks:
        compile(source, page, "exec")
    monkeypatch.chdir(tmp_path)
    run_python(
        """
        import json, sys
        for _source in json.loads(sys.argv.pop()):
            exec(compile(_source, sys.argv[-1], "exec"))
        """,
        page,
        json.dumps([source for source, note in blocks if not note]),
    )
    for source in (source for source, note in blocks if note == "run by torchrun"):
        (tmp_path / "train.py").write_text(source)
        torchrun(2, tmp_path / "train.py")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in links_of(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors_of(target), link


def test_readme_lists_every_page():
    assert {str(page.relative_to(ROOT)) for page in PAGES[1:]} <= set(links_of(PAGES[0]))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_block_that_does_not_run_says_why(page):
    for _, note in blocks_of(page):
        assert not note or re.fullmatch(r"run by torchrun|not run: .+", note), note
