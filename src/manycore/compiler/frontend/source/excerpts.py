"""A function's source as it travels in a pickle."""

from __future__ import annotations

import ast
from typing import NamedTuple


class Excerpt(NamedTuple):
    """A function's own lines, and what of their surroundings decides their meaning."""

    file: str
    line: int  # the number of the first
    lines: tuple[str, ...]
    columns: tuple[int, int] | None  # in bytes: where a lambda starts in its first line, and ends in its last
    qualified_name: str
    free_names: tuple[str, ...]
    flags: int  # of `from __future__ import annotations`

    def covers(self, line: int) -> bool:
        return self.line <= line < self.line + len(self.lines)

    def file_lines(self) -> list[str]:
        """Gives the lines, with blank ones before them so that each has its number in the file."""
        return ["\n"] * (self.line - 1) + list(self.lines)

    def parse(self) -> ast.FunctionDef | ast.Lambda:
        """Every node has the position that it had in the file."""
        if self.columns is None:
            is_indented = self.lines[0].lstrip("\f")[:1].isspace()
            statement = ast.parse("if 1:" * is_indented + "\n" + "".join(self.lines)).body[0]
            node: ast.AST = statement.body[0] if isinstance(statement, ast.If) else statement
        else:
            start, end = self.columns
            own = "".join(self.lines[:-1]).encode() + self.lines[-1].encode()[:end]
            node = ast.parse(f"(\n{' ' * start}{own[start:].decode()})", mode="eval").body
        assert isinstance(node, ast.FunctionDef | ast.Lambda)
        return ast.increment_lineno(node, self.line - 2)
