"""The names that a quoted annotation was written among. Python keeps none of a function's for it."""

from __future__ import annotations

import ast
import builtins
import linecache
import sys
from collections.abc import Collection, Iterator
from functools import lru_cache
from types import CodeType, FrameType, FunctionType

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_FOREIGN = sys.stdlib_module_names | {"numpy", "torch", "jax", "jaxtyping", "cupy", "scipy", "typing_extensions"}


def still_running(code: CodeType, names: Collection[str]) -> tuple[dict[str, object], bool]:
    """Those of `names` that the calls around `code`'s definition hold, and whether all these calls were found."""
    found: dict[str, object] = {}
    frame: FrameType | None = sys._getframe(1)
    inner = code
    while frame and "." in inner.co_qualname:
        outer = frame.f_code
        if any(each is inner for each in outer.co_consts):
            is_class = "<locals>" not in inner.co_qualname.split(".")[-2]
            own = outer.co_names if is_class else outer.co_varnames + outer.co_cellvars + outer.co_freevars
            for name in set(names).intersection(own) if inner is code or not is_class else ():
                if name in frame.f_locals:
                    found.setdefault(name, frame.f_locals[name])
            inner = outer
        frame = frame.f_back
    return found, "<locals>" not in inner.co_qualname


def is_global(function: FunctionType, name: str) -> bool:
    return name in function.__globals__ or hasattr(builtins, name)


def is_out_of_reach(function: FunctionType, name: str) -> bool:
    """Whether `name` may stand for one of manycore's annotations, or a part of one, that `function` can't see.

    It is then a variable of a function around it, or is bound for type checkers only.
    """
    code = function.__code__
    is_known = is_global(function, name)
    if name in code.co_freevars or (is_known and "<locals>" not in code.co_qualname):
        return False
    scope: ast.AST | None = _parse("".join(linecache.getlines(code.co_filename, function.__globals__)))
    while scope is not None:
        nodes = list(_own_nodes(scope))
        is_visible = is_known and isinstance(scope, ast.Module)
        if not is_visible and any(_may_be_ours(node, name, is_known) for node in nodes):
            return True
        scope = next((node for node in nodes if _surrounds(node, code)), None)
    return False


@lru_cache(maxsize=8)
def _parse(text: str) -> ast.Module | None:
    try:
        return ast.parse(text)
    except (SyntaxError, ValueError):  # it was edited after its import
        return None


def _own_nodes(scope: ast.AST) -> Iterator[ast.AST]:
    pending = list(ast.iter_child_nodes(scope))
    while pending:
        yield (node := pending.pop())
        if not isinstance(node, (*_FUNCTIONS, ast.comprehension)):
            pending += ast.iter_child_nodes(node)


def _surrounds(node: ast.AST, code: CodeType) -> bool:
    return isinstance(node, _FUNCTIONS) and node.lineno < code.co_firstlineno <= (node.end_lineno or 0)


def _may_be_ours(node: ast.AST, name: str, is_global: bool) -> bool:
    """Whether `node` binds `name`. An import of a name that is a global too is taken to give the same object."""
    if isinstance(node, ast.Import | ast.ImportFrom) and not is_global:
        for alias in node.names:
            if (alias.asname or alias.name.partition(".")[0]) == name:
                module = alias.name if isinstance(node, ast.Import) else "." * node.level + (node.module or "")
                return module.partition(".")[0] not in _FOREIGN
    if isinstance(node, ast.arg):
        return node.arg == name
    return isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node.id == name
