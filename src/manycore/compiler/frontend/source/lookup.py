"""Finds the syntax tree of a live function.

Text from a file may have changed since the import, so a candidate counts only if it compiles to the function's code.
"""

from __future__ import annotations
import __future__

import ast
import copy
import inspect
import linecache
import sys
import threading
import tokenize
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

from manycore import forks
from manycore.compiler import ir, origins
from manycore.compiler.frontend.limits import Refusal
from manycore.compiler.frontend.source import matching, notebooks, scoping
from manycore.compiler.frontend.source.excerpts import Excerpt
from manycore.compiler.frontend.source.liveness import Liveness
from manycore.compiler.frontend.source.scoping import Definition
from manycore.compiler.stack import deep_stack

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
_REMEMBERED = 2048
_CLOUDPICKLED = "<dynamic-code>"  # the file of any code that cloudpickle has sent
_sources: dict[tuple[CodeType, str], FunctionSource] = {}
_adopted: dict[Excerpt, CodeType] = {}  # all that came in pickles, which may have no other copy here
# In some releases of Python 3.11 and 3.12, `ast.parse` can fail when two threads are in it.
_parsing = threading.RLock()


def _unlock_in_child() -> None:
    global _parsing
    _parsing = threading.RLock()


forks.register(after_in_child=_unlock_in_child)


class FunctionSource:
    def __init__(self, code: CodeType, node: Definition, lines: Sequence[str]) -> None:
        self.code = code
        text = "".join(lines[node.lineno - 1 : node.end_lineno])
        self.node = node = matching.without_match(node) if "match" in text else node
        self.lines = lines
        self.class_name = _class_name(code.co_qualname)
        if isinstance(node, ast.Lambda):
            self.body: list[ast.stmt] = [ast.copy_location(ast.Return(node.body), node.body)]
        else:
            self.body = node.body
        if self.class_name:
            self._mangle()
        self.liveness = Liveness(self.body)
        self.locals = (scoping.parameters(node) | self.liveness.assigned) - self.liveness.declared
        # The variables that an inner function may set.
        self.shared = sorted(scoping.nonlocal_names(ast.walk(node) if "nonlocal" in text else ()) & self.locals)
        self.has_walrus = ":=" in text or "match" in text
        self.is_plain = "yield" not in text or not any(
            isinstance(part, ast.Yield | ast.YieldFrom) for part in scoping.walk(*self.body)
        )
        self._inner: dict[Definition, FunctionSource] = {}

    def inner(self, node: Definition) -> FunctionSource:
        """That of a function inside this one. Its `code` has only a name and parameters."""
        if node not in self._inner:
            bare = ast.copy_location(ast.Lambda(_bare(node).args, ast.Constant(None)), node)
            code = compile(ast.fix_missing_locations(ast.Expression(bare)), self.code.co_filename, "eval")
            own = _first_named(code, "<lambda>")
            assert own is not None
            self._inner[node] = FunctionSource(own.replace(co_name=getattr(node, "name", "<lambda>")), node, self.lines)
        return self._inner[node]

    def _mangle(self) -> None:
        prefix = "_" + self.class_name.lstrip("_")
        for node in ast.walk(self.node):
            field = {ast.Name: "id", ast.Attribute: "attr", ast.arg: "arg"}.get(type(node))
            if field and (name := getattr(node, field)).startswith("__") and not name.endswith("__"):
                setattr(node, field, prefix + name)

    def position(self, node: ast.expr | ast.stmt, caller: ir.Position | None, is_internal: bool = False) -> ir.Position:
        text = self.lines[node.lineno - 1].rstrip("\r\n")
        start, end = node.col_offset, node.end_col_offset if node.end_lineno == node.lineno else None
        if not text.isascii():  # the tree counts bytes
            start, end = (len(text.encode()[:offset].decode(errors="ignore")) for offset in (start, end))
        return ir.Position(
            self.code.co_filename, node.lineno, text, start, end or len(text), self.code.co_name, caller, is_internal
        )

    def quote(self, node: ast.expr) -> str:
        """The user's own words for `node`, to its first line's end."""
        if isinstance(node, ast.Name):
            return node.id
        position = self.position(node, None)
        return position.text[position.start : position.end]


def source_of(function: FunctionType) -> FunctionSource:
    code = function.__code__
    key = code, code.co_filename
    source = _sources.get(key)
    if source is None:
        with _parsing, deep_stack():
            source = _find(function)
        if len(_sources) >= _REMEMBERED:
            _sources.clear()
        _sources[key] = source
    return source


def is_internal(names: Mapping[str, object]) -> bool:
    """Whether these are the globals of an operator, whose lines mean nothing to a vectorized function's author."""
    return str(names.get("__name__")).startswith("manycore.ops.")


def first_line(function: FunctionType) -> str:
    """Gives a function's first line, for an error's heading. It never fails."""
    code = function.__code__
    try:
        return source_of(function).lines[code.co_firstlineno - 1]
    except (Refusal, RecursionError, IndexError):
        return linecache.getline(code.co_filename, code.co_firstlineno)


def excerpt_of(function: FunctionType) -> Excerpt:
    found = source_of(function)
    code, node = found.code, found.node
    if isinstance(node, ast.Lambda):
        first, columns = node.lineno, (node.col_offset, node.end_col_offset or 0)
    else:
        first, columns = min([node.lineno, *(each.lineno for each in node.decorator_list)]), None
        while node.decorator_list and not found.lines[first - 1].lstrip().startswith("@"):
            first -= 1
    lines = tuple(found.lines[first - 1 : node.end_lineno])
    return Excerpt(code.co_filename, first, lines, columns, code.co_qualname, code.co_freevars, _future_flags(code))


def adopt(excerpt: Excerpt) -> CodeType:
    """The code of a function from another process. `source_of` then knows it, and the functions inside it."""
    with _parsing, deep_stack():
        if excerpt not in _adopted:
            node = _bare(excerpt.parse())
            name = getattr(node, "name", "<lambda>")
            module = _surround(node, excerpt.qualified_name, excerpt.free_names, ())
            code = _first_named(compile(module, excerpt.file, "exec", excerpt.flags, dont_inherit=True), name)
            assert code is not None
            _adopted[excerpt] = code.replace(co_qualname=excerpt.qualified_name)
        return _adopted[excerpt]


def _find(function: FunctionType) -> FunctionSource:
    code = function.__code__
    if code.co_flags & (inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        raise Refusal(f"{code.co_name} is a generator or a coroutine", "Write it without `yield` and `async`")
    if adopted := _find_adopted(function):
        return adopted
    has_text = False
    for lines in _texts(function):
        has_text = has_text or bool(lines)
        for node, imported in _candidates(function, lines) if lines else ():
            if _compiles_to(code, node, imported, lines):
                return FunctionSource(code, node, lines)
    for lines in notebooks.magic_cells() if code.co_filename.startswith("<") else ():
        for node, imported in _candidates(function, lines) if code.co_name.strip("<>") in "".join(lines) else ():
            if _compiles_to(code, node, imported, lines):
                return FunctionSource(code, node, lines)
    if has_text:
        raise Refusal(
            f"the source of {code.co_name} in {code.co_filename} no longer matches the function that is running",
            "If the file was edited after it was imported, reload the module or restart Python. "
            "If Python itself was updated, delete the `__pycache__` beside the file",
        )
    raise Refusal(
        f"the source of {code.co_name} can't be found ({code.co_filename}), and a kernel is compiled from its source",
        "Define it in a file or a notebook cell, not with exec(), `python -c` or the plain prompt. "
        "Another process gets the source of what a pickled kernel names, and no other",
    )


def _find_adopted(function: FunctionType) -> FunctionSource | None:
    code = function.__code__
    is_renamed = code.co_filename == _CLOUDPICKLED  # as when an argument brings its class's methods
    near = [
        each for each in _adopted if each.covers(code.co_firstlineno) and (is_renamed or each.file == code.co_filename)
    ]
    for excerpt in sorted(near, key=lambda each: _adopted[each] != code):
        for node in ast.walk(excerpt.parse()):
            if isinstance(node, ast.FunctionDef | ast.Lambda) and getattr(node, "name", "<lambda>") == code.co_name:
                lines = excerpt.file_lines()
                if any(_compiles_to(code, node, imported, lines) for imported in ((), _modules_in(function))):
                    return FunctionSource(code, node, lines)
    return None


def _modules_in(function: FunctionType) -> list[str]:
    return [name for name in function.__code__.co_names if isinstance(function.__globals__.get(name), ModuleType)]


def _texts(function: FunctionType) -> Iterator[Sequence[str]]:
    """The cached lines may be from before an edit, or from before a reload, so the file gets its turn too."""
    code = function.__code__
    yield linecache.getlines(code.co_filename, function.__globals__)
    name = str(function.__globals__.get("__file__")) if code.co_filename == _CLOUDPICKLED else code.co_filename
    for path in origins.paths_of(name):
        with suppress(OSError, SyntaxError, ValueError), tokenize.open(path) as file:
            lines = file.readlines()
            yield lines
    with suppress(OSError, TypeError, IndexError):
        yield inspect.findsource(code)[0]  # knows the interactive prompt of Python 3.13


def _candidates(function: FunctionType, lines: Sequence[str]) -> Iterator[tuple[Definition, Iterable[str]]]:
    """Definitions that may be the function's, each with the names that its module may have imported.

    Python compiles `name.method()` differently for an imported name. A notebook compiles each statement alone.
    """
    code = function.__code__
    if node := _parse_block(code, lines):
        yield node, _modules_in(function)
        yield node, ()
    definitions, imported = _parse_file("".join(lines))
    for node in sorted(definitions.get(code.co_name, ()), key=lambda node: abs(node.lineno - code.co_firstlineno)):
        own = copy.deepcopy(node) if _class_name(code.co_qualname) else node  # names in a class get mangled
        yield own, imported
        yield own, ()


def _parse_block(code: CodeType, lines: Sequence[str]) -> Definition | None:
    """Parses only the function's own lines, which is much faster than parsing its file."""
    first = code.co_firstlineno - 1
    last = max((line or 0 for _, _, line in code.co_lines()), default=0)
    if not 0 <= first < last <= len(lines):
        return None
    indent = len(lines[first]) - len(lines[first].lstrip())
    while last < len(lines) and (lines[last][: indent + 1].isspace() or lines[last].lstrip().startswith(("#", ")"))):
        last += 1
    head = "\n" * (first - 1) + "if 1:\n" if indent else "\n" * first
    try:
        body = ast.parse(head + "".join(lines[first:last])).body
    except (SyntaxError, ValueError):
        return None
    node = body[0].body[0] if body and isinstance(body[0], ast.If) else next(iter(body), None)
    return node if isinstance(node, ast.FunctionDef) and node.name == code.co_name else None


@lru_cache(maxsize=8)
def _parse_file(text: str) -> tuple[dict[str, list[Definition]], list[str]]:
    try:
        module = ast.parse(text.removeprefix("\ufeff"))
    except (SyntaxError, ValueError):
        return {}, []
    definitions: dict[str, list[Definition]] = {}
    imported: list[str] = []
    pending: list[tuple[ast.AST, bool]] = [(module, True)]
    while pending:
        node, at_top = pending.pop()
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            definitions.setdefault(getattr(node, "name", "<lambda>"), []).append(node)
        elif isinstance(node, ast.alias) and at_top and node.name != "*":
            imported.append(node.asname or node.name.partition(".")[0])
        pending += [(child, at_top and not isinstance(node, _SCOPES)) for child in ast.iter_child_nodes(node)]
    return definitions, imported


def _class_name(qualified_name: str) -> str:
    """The innermost class around the function, or ""."""
    names = qualified_name.split(".")
    classes = [name for name, inner in pairwise(names) if "<locals>" not in (name, inner)]
    return classes[-1] if classes and classes[-1].isidentifier() else ""


def _future_flags(code: CodeType) -> int:
    return code.co_flags & __future__.annotations.compiler_flag


def _bare(node: Definition) -> Definition:
    """Defaults, decorators and annotations belong to the code around the function, and are taken from the live one."""
    bare = copy.copy(node)
    bare.args = copy.copy(node.args)
    bare.args.defaults, bare.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
    if isinstance(bare, ast.FunctionDef):
        bare.decorator_list = []
    return bare


def _compiles_to(code: CodeType, node: Definition, imported: Iterable[str], lines: Sequence[str]) -> bool:
    bare = _bare(node)
    is_rewritten = "@pytest_ar" in code.co_names
    for with_hook in (False, True) if is_rewritten else (False,):
        module = _surround(copy.deepcopy(bare) if is_rewritten else bare, code.co_qualname, code.co_freevars, imported)
        if is_rewritten:
            _rewrite_asserts(module, lines, with_hook)
        try:
            compiled = compile(module, code.co_filename, "exec", _future_flags(code), dont_inherit=True)
        except (SyntaxError, ValueError):
            return False
        own = _first_named(compiled, code.co_name)
        if own is not None and _essence(own) == _essence(code):
            return True
    return False


def _surround(node: Definition, qualified_name: str, free_names: Sequence[str], imported: Iterable[str]) -> ast.Module:
    """A module that gives `node` the scopes that it was compiled in."""
    class_name = _class_name(qualified_name)
    text = "".join(f"import {name}\n" for name in imported if name.isidentifier())
    text += f"def _scope_({', '.join(free_names)}):\n"
    defined = class_name or getattr(node, "name", "")
    if defined.isidentifier() and defined not in free_names:
        text += f" global {defined}\n"
    text += f" class {class_name}: pass\n" if class_name else " pass\n"
    module = ast.parse(text)
    scope: Any = module.body[-1]
    if class_name:
        scope = scope.body[-1]
    scope.body[-1] = node if isinstance(node, ast.FunctionDef) else ast.copy_location(ast.Expr(node), node)
    return module


def _rewrite_asserts(module: ast.Module, lines: Sequence[str], with_hook: bool) -> None:
    """Does to `module` what pytest did to the live function. `with_hook` is its `enable_assertion_pass_hook`."""
    if rewriter := sys.modules.get("_pytest.assertion.rewrite"):
        rewriter.rewrite_asserts(module, "".join(lines).encode(), None, SimpleNamespace(getini=lambda _: with_hook))


def _first_named(code: CodeType, name: str) -> CodeType | None:
    for inner in code.co_consts:
        if isinstance(inner, CodeType) and (found := inner if inner.co_name == name else _first_named(inner, name)):
            return found
    return None


def _essence(value: object) -> object:
    """All that decides what code does, and nothing of where it stands."""
    if isinstance(value, CodeType):
        names = value.co_names, value.co_varnames, value.co_freevars, value.co_cellvars
        counts = value.co_argcount, value.co_posonlyargcount, value.co_kwonlyargcount
        stars = value.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
        return value.co_code, names, counts, stars, _essence(value.co_consts)
    if isinstance(value, tuple | frozenset):
        return type(value)(_essence(item) for item in value)
    return type(value), repr(value) if isinstance(value, float | complex) else value
