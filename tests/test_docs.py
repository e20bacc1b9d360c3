"""Every Python block of the README and the manual runs, a page's blocks in order in one namespace."""

import re
import sys
import textwrap
import types
from pathlib import Path
from typing import NamedTuple

import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(
    r"(?P<download><!-- download -->\s*)?^(?P<indent> *)```python\n(?P<code>.*?)^(?P=indent)```", re.M | re.S
)


class Block(NamedTuple):
    line: int
    code: str
    downloads: bool


def blocks_of(text):
    return [
        Block(text.count("\n", 0, match.start("code")), textwrap.dedent(match["code"]), bool(match["download"]))
        for match in BLOCK.finditer(text)
    ]


def runs():
    """A page without its downloading blocks and, where it has some, the whole page under the marker."""
    for page in [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md"))]:
        blocks, name = blocks_of(page.read_text(encoding="utf-8")), page.relative_to(ROOT).as_posix()
        offline = [block for block in blocks if not block.downloads]
        if offline:
            yield pytest.param(page, offline, id=name)
        if offline != blocks:
            yield pytest.param(page, blocks, id=f"{name}-download", marks=pytest.mark.download)


@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
@pytest.mark.parametrize(("page", "blocks"), list(runs()))
def test_the_page_runs(page, blocks, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module = types.ModuleType("page")  # A real module, since dataclasses look theirs up.
    monkeypatch.setitem(sys.modules, "page", module)
    for block in blocks:
        # The blank lines make a traceback point at the page's own line.
        exec(compile("\n" * block.line + block.code, page, "exec"), vars(module))


def test_blocks_are_found_with_their_line_and_marker():
    text = "# A\n```python\na = 1\n```\n```sh\nls\n```\n"
    text += "<!-- download -->\n\n```python\nb = 2\n```\n  ```python\n  c\n  ```"
    assert blocks_of(text) == [(2, "a = 1\n", False), (10, "b = 2\n", True), (13, "c\n", False)]
