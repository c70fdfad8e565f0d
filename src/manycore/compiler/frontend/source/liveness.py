"""Which variables may still be read, at each merge point.

Only those are joined. So a name that is reused for something else never promotes, faults or is carried by a loop.
"""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import dataclass

from manycore.compiler.frontend.source import scoping

Names = frozenset[str]
_NOTHING: Names = frozenset()


@dataclass(frozen=True)
class LoopNames:
    mentioned: tuple[str, ...]
    assigned: tuple[str, ...]
    rebound: Names  # those that are assigned other than by `+=` and its like
    counters: Names  # the targets of this `for` and of those inside it


class Liveness:
    def __init__(self, body: Sequence[ast.stmt]) -> None:
        self.after: dict[ast.AST, Names] = {}  # after an `if`, a loop, or `+=` and its like
        self.head: dict[ast.AST, Names] = {}  # before each iteration of a loop
        self._names: dict[ast.AST, tuple[Names, Names]] = {}
        self._loops: dict[ast.AST, LoopNames] = {}
        self.assigned: set[str] = set()  # anywhere in the body
        self.declared: set[str] = set()  # `global` or `nonlocal`
        self._captured = _NOTHING  # by inner functions, which may read them at any time
        self._changed = True
        while self._changed:
            self._changed = False
            self._block(body, self._captured, _NOTHING, _NOTHING)

    def loop_names(self, loop: ast.For | ast.While) -> LoopNames:
        if loop not in self._loops:
            parts = [loop.target if isinstance(loop, ast.For) else loop.test, *loop.body]
            nodes = [node for part in parts for node in scoping.walk(part)]
            names = [node for node in nodes if isinstance(node, ast.Name)]
            targets = [node.target for node in (loop, *nodes) if isinstance(node, ast.For)]
            updated = {node.target for node in nodes if isinstance(node, ast.AugAssign)}
            self._loops[loop] = LoopNames(
                tuple(dict.fromkeys(name.id for name in names)),
                tuple(dict.fromkeys(name.id for name in names if not isinstance(name.ctx, ast.Load))),
                frozenset(name.id for name in names if not isinstance(name.ctx, ast.Load) and name not in updated),
                _NOTHING.union(*(self._reads_and_sets(target)[1] for target in targets)),
            )
        return self._loops[loop]

    def _block(self, body: Sequence[ast.stmt], live: Names, on_break: Names, on_continue: Names) -> Names:
        for statement in reversed(body):
            if isinstance(statement, ast.AugAssign):
                self.after[statement] = live
            if isinstance(statement, ast.If):
                live = self._if(statement, live, on_break, on_continue)
            elif isinstance(statement, ast.For | ast.While):
                live = self._loop(statement, live, self._block(statement.orelse, live, on_break, on_continue))
            elif isinstance(statement, ast.Break | ast.Continue):
                live = on_break if isinstance(statement, ast.Break) else on_continue
            else:
                live = self._before(statement, _NOTHING if isinstance(statement, ast.Return | ast.Raise) else live)
        return live

    def _if(self, statement: ast.If, after: Names, on_break: Names, on_continue: Names) -> Names:
        chain = elif_chain(statement)
        live = self._block(chain[-1].orelse, after, on_break, on_continue)
        for link in reversed(chain):
            self.after[link] = after
            live = self._before(link.test, live | self._block(link.body, after, on_break, on_continue))
        return live

    def _loop(self, loop: ast.For | ast.While, after: Names, before_else: Names) -> Names:
        self.after[loop] = after
        known = self.head.get(loop, _NOTHING)
        body = self._block(loop.body, known, after, known)
        if isinstance(loop, ast.For):
            head = self._before(loop.target, body) | before_else
        else:
            is_endless = isinstance(loop.test, ast.Constant) and bool(loop.test.value)
            head = self._before(loop.test, body if is_endless else body | before_else)
        self._changed |= head != known
        self.head[loop] = head
        return self._before(loop.iter, head) if isinstance(loop, ast.For) else head

    def _before(self, node: ast.AST, live: Names) -> Names:
        reads, sets = self._reads_and_sets(node)
        return (live - sets) | reads | self._captured

    def _reads_and_sets(self, root: ast.AST) -> tuple[Names, Names]:
        """The names that `root` may read, and those that it is sure to set."""
        if root not in self._names:
            sets: set[str] = set()
            reads, unsure = set(), set()
            for node in scoping.walk(root):
                if isinstance(node, ast.Name):
                    if isinstance(node.ctx, ast.Load):
                        reads.add(node.id)
                    else:
                        self.assigned.add(node.id)
                        sets.update(() if node in unsure else (node.id,))
                elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
                    reads.add(node.target.id)
                elif isinstance(node, ast.NamedExpr) or (isinstance(node, ast.AnnAssign) and node.value is None):
                    unsure.add(node.target)
                elif isinstance(node, scoping.Definition):
                    self._captured, self._changed = self._captured | scoping.free_names(node), True
                elif isinstance(node, ast.Global | ast.Nonlocal):
                    self.declared.update(node.names)
            self._names[root] = frozenset(reads), frozenset(sets)
        return self._names[root]


def elif_chain(statement: ast.If) -> list[ast.If]:
    chain = [statement]
    while len(chain[-1].orelse) == 1 and isinstance(following := chain[-1].orelse[0], ast.If):
        chain.append(following)
    return chain


def walrus_names(node: ast.AST) -> list[str]:
    return [inner.target.id for inner in scoping.walk(node) if isinstance(inner, ast.NamedExpr)]


def set_when(node: ast.AST, outcome: bool | None) -> set[str]:
    """The names that `:=` has surely set, once the truth of `node` is known to be `outcome`."""
    if isinstance(node, ast.BoolOp):
        if outcome is isinstance(node.op, ast.And):
            return set().union(*(set_when(operand, outcome) for operand in node.values))
        if outcome is None:
            return set_when(node.values[0], None)
        either = set.intersection(*(set_when(operand, outcome) for operand in node.values))
        return either | set_when(node.values[0], None)
    if isinstance(node, ast.Lambda | scoping.Comprehension):
        return set()
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        return set_when(node.operand, None if outcome is None else not outcome)
    if isinstance(node, ast.IfExp):
        return set_when(node.test, None)
    parts = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.Compare) and not outcome:
        parts = [node.left, node.comparators[0]]
    own = {node.target.id} if isinstance(node, ast.NamedExpr) else set()
    return own.union(*(set_when(part, None) for part in parts))
