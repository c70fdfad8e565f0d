"""Finds the code that IPython runs for a magic such as `%%time`, whose lines it doesn't keep."""

from __future__ import annotations

import ast
import linecache
import re
import sys
from collections.abc import Iterator, Sequence
from typing import Any

_MAGIC = re.compile(r"\s*get_ipython\(\)\.run_(?:cell|line)_magic(\(.*\))\s*")


def magic_cells() -> Iterator[list[str]]:
    """Their bodies, the latest first. IPython keeps each as a string, in the call that it has made of the magic."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    for entry in reversed(list(linecache.cache.values())) if shell else ():
        yield from _bodies(shell, entry[2] if len(entry) == 4 else ())


def _bodies(shell: Any, lines: Sequence[str]) -> Iterator[list[str]]:
    for call in filter(None, map(_MAGIC.fullmatch, reversed(lines))):
        try:
            body = shell.transform_cell(ast.literal_eval(call[1])[-1]).splitlines(keepends=True)
        except (SyntaxError, ValueError):  # a call that someone wrote by hand
            continue
        yield body
        yield from _bodies(shell, body)
