"""Which names belong to a function, and which to the functions and comprehensions inside it."""

from __future__ import annotations

import ast
from collections import deque
from collections.abc import Iterable, Iterator

Definition = ast.FunctionDef | ast.Lambda
Comprehension = ast.ListComp | ast.GeneratorExp | ast.SetComp | ast.DictComp
_OPENS_SCOPE = frozenset({ast.FunctionDef, ast.Lambda, ast.ListComp, ast.GeneratorExp, ast.SetComp, ast.DictComp})


def walk(*roots: ast.AST) -> Iterator[ast.AST]:
    """As `ast.walk`, but without the bodies of inner functions and the variables of comprehensions."""
    pending = deque(roots)
    while pending:
        yield (node := pending.popleft())
        if type(node) not in _OPENS_SCOPE:
            pending.extend(ast.iter_child_nodes(node))
        elif isinstance(node, Comprehension):
            first, own = node.generators[0], targets(node)
            pending.append(first.iter)
            inside = walk(*(part for part in ast.iter_child_nodes(node) if part is not first), first.target, *first.ifs)
            yield from (part for part in inside if not (isinstance(part, ast.Name) and part.id in own))
        elif isinstance(node, Definition):
            pending.extend(defaults(node).values())
            if isinstance(node, ast.FunctionDef):
                pending.append(ast.Name(node.name, ast.Store()))


def targets(node: Comprehension) -> frozenset[str]:
    return _stored(walk(*(clause.target for clause in node.generators)))


def _stored(nodes: Iterable[ast.AST]) -> frozenset[str]:
    return frozenset(node.id for node in nodes if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load))


def parameters(node: Definition) -> frozenset[str]:
    return frozenset(part.arg for part in ast.iter_child_nodes(node.args) if isinstance(part, ast.arg))


def defaults(node: Definition) -> dict[str, ast.expr]:
    """By their parameters' names, in the order of their evaluation."""
    given = node.args
    positional = [*given.posonlyargs, *given.args]
    names = [*positional[len(positional) - len(given.defaults) :], *given.kwonlyargs]
    return {name.arg: value for name, value in zip(names, given.defaults + given.kw_defaults, strict=True) if value}


def free_names(node: Definition) -> frozenset[str]:
    """Those that an inner function may take from the code around it."""
    nodes = list(walk(*node.body) if isinstance(node, ast.FunctionDef) else walk(node.body))
    used = {part.id for part in nodes if isinstance(part, ast.Name)}
    used = used.union(*(free_names(part) for part in nodes if isinstance(part, Definition)))
    return frozenset(used - parameters(node) - _stored(nodes)) | nonlocal_names(nodes)


def nonlocal_names(nodes: Iterable[ast.AST]) -> frozenset[str]:
    return frozenset(name for node in nodes if isinstance(node, ast.Nonlocal) for name in node.names)
