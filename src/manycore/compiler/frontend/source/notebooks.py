"""Finds the code that IPython runs for a magic such as `%%time`, whose lines it doesn't keep."""

from __future__ import annotations

import ast
import linecache
import sys
from collections.abc import Iterator
from contextlib import suppress

_CELL_MAGIC = "get_ipython().run_cell_magic("


def magic_cells() -> Iterator[list[str]]:
    """Their bodies, the latest first. IPython keeps each as a string, in the call that it has made of the cell."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    for entry in reversed(list(linecache.cache.values())) if shell else ():
        lines = entry[2] if len(entry) == 4 else ()
        with suppress(SyntaxError, ValueError):
            while lines and lines[0].startswith(_CELL_MAGIC):  # one magic may be inside another
                *_, body = ast.literal_eval(lines[0].removeprefix(_CELL_MAGIC[:-1]))
                lines = shell.transform_cell(body).splitlines(keepends=True)
                yield lines
