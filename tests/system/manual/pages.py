"""Reads the manual's pages.

A block's fence says how it is tested, in words that Markdown viewers don't show:

| Fence | Meaning |
|---|---|
| `python` | Runs on any machine, after the page's earlier blocks |
| `python on=NAME` | Runs on that back end's software driver or mock driver; `on=peers` in the peers' environment |
| `python on=triton` | Runs in Triton's interpreter, if Triton is installed |
| `text output` | What the block before it prints or raises. `...` stands for any text, and "example.py" for the block |
"""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parents[3]


@dataclass
class Block:
    line: int
    code: str
    on: str | None
    output: str | None = None


class Page:
    def __init__(self, path):
        self.path = path
        self.text = path.read_text(encoding="utf-8")
        self.tokens = MarkdownIt("commonmark").enable("table").parse(self.text)
        self.fences = [token for token in self.tokens if token.type == "fence"]

    def __repr__(self):
        return self.path.relative_to(ROOT).as_posix()

    @cached_property
    def blocks(self):
        blocks = []
        for fence in self.fences:
            if python := re.fullmatch(r"python(?: on=(\w+))?", fence.info):
                blocks.append(Block(fence.map[0] + 1, fence.content, python[1]))
            elif fence.info == "text output":
                blocks[-1].output = fence.content
        return blocks

    def inline(self, kind):
        return [child for token in self.tokens for child in token.children or () if child.type == kind]

    @cached_property
    def links(self):
        links = [token.attrs["href"] for token in self.inline("link_open")]
        links += [token.attrs["src"] for token in self.inline("image")]
        links += re.findall(r'<img src="(.*?)"', self.text)
        return [link for link in links if not link.startswith("https://")]

    @cached_property
    def anchors(self):
        titles = [self.tokens[at + 1].content for at, token in enumerate(self.tokens) if token.type == "heading_open"]
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


PAGES = {path: Page(path) for path in [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]}
