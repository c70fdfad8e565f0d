"""What reverse mode must know of a kernel: what is active, and which values can't be computed a second time."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable
from typing import Final, Literal

from manycore.compiler import ir
from manycore.compiler.analysis.divergence import deciding_value
from manycore.compiler.analysis.uses import is_movable
from manycore.compiler.ir import Buffer, Const, Loop, Op, Region, Value, opcodes
from manycore.compiler.passes.autodiff.activity import Activity, further_results
from manycore.compiler.passes.autodiff.reverse.nesting import Until, nest, results_of
from manycore.compiler.passes.autodiff.reverse.pruning import Aliases, Part, dependences, writers_in

_LIKELY_ITERATIONS = 64  # of a loop whose count is no constant
_MAX_FIXED_DEPTH = 8


# Who writes down a value that can't be computed again. The forward launch does if it depends on global memory that
# changes, or on the order of the work-items. If it is from a local or shared array, the backward launch does, when it
# first repeats the construct that owns the array.
LAUNCH: Final = "launch"
Journal = ir.Construct | Literal["launch"]


class Survey:
    """It describes `body`, the nested form of the program."""

    def __init__(self, activity: Activity, aliases: Aliases) -> None:
        self.program, self.buffers, self.aliases = activity.program, activity.buffers, aliases
        self.body, origins = nest(activity.program.body)
        self.active = ir.reached(self.body, [new for new, old in origins if old in activity.values], lambda op: False)
        self.parents: dict[ir.Node, ir.Construct] = {}
        self.homes: dict[Value, tuple[Region, int]] = {}  # with the number of nodes up to its definition
        self._index()
        self.operations = operations = list(ir.operations(self.body))
        self.further = further_results(operations)
        accesses = [op for op in operations if op.code in opcodes.MEMORY]
        writes = [op for op in accesses if op.code != "load"]
        barriers = [op for op in operations if op.code == "barrier"]
        # The constructs whose adjoints have work even if their results have no adjoints.
        self.effectful = self.around([*barriers, *(op for op in writes if op.buffer in self.buffers)])
        self.joint = self.around(op for op in operations if op.code in opcodes.GROUP)  # a group runs these together
        positions = [op.result for op in operations if op.result and op.code in ("global_id", "local_id")]
        self._varying = ir.reached(self.body, positions, lambda op: True)
        # For each local and shared buffer: the body, or the loop whose every iteration makes it anew.
        self.owners: dict[Buffer, ir.Construct] = {}
        self.owned: dict[ir.Construct, list[Buffer]] = {}
        self._find_owners([op for op in accesses if op.buffer.space != "global"])
        self.journals: dict[ir.Node, Journal] = {}  # of the operations and loops whose results are written down
        self.snapshots: dict[ir.Node, list[Buffer]] = {}  # the buffers that are copied whole before a construct
        self.is_changed = self._make_decisions_exact()
        self._unordered = {each for op in writes if _depends_on_order(op) for each in self._with_aliases(op.buffer)}
        self._written = {each for op in writes for each in self._with_aliases(op.buffer)}
        self._find_changing(self.body.body, set(), is_backwards=False)
        self._find_changing(self.body.body, set(), is_backwards=True)
        self._find_snapshots()
        self._skip_inactive_loops()

    def _index(self) -> None:
        for node in ir.constructs(self.body):
            for region in node.regions:
                if isinstance(node, Loop):
                    self.homes.update(dict.fromkeys(filter(None, [*node.parameters, node.counter]), (region, 0)))
                for count, inner in enumerate(region.nodes, 1):
                    self.parents[inner] = node
                    self.homes.update(dict.fromkeys(results_of(inner), (region, count)))

    def around(self, nodes: Iterable[ir.Node]) -> set[ir.Node]:
        """The constructs that hold any of the nodes."""
        found = set[ir.Node]()
        for node in nodes:
            while node in self.parents and (node := self.parents[node]) not in found:
                found.add(node)
        return found

    def loop_around(self, node: ir.Node) -> Loop | None:
        while node in self.parents:
            if isinstance(node := self.parents[node], Loop):
                return node
        return None

    def is_regular(self, loop: Loop) -> bool:
        """Whether each iteration of the loop around it runs it, and always for as long."""
        is_direct = isinstance(self.parents[loop], Loop) and not isinstance(loop, Until)
        return is_direct and loop.count is not None and self._is_fixed(loop.count, _MAX_FIXED_DEPTH)

    def _is_fixed(self, value: Value, depth: int) -> bool:
        if isinstance(value, Const):
            return True
        region, count = self.homes[value]
        if count and not self.loop_around(region.nodes[count - 1]):
            return True
        op = value.op
        return bool(op and depth and is_movable(op) and all(self._is_fixed(x, depth - 1) for x in op.operands))

    def is_uneven(self, loop: Loop) -> bool:
        """Whether neighbouring work-items are likely to differ in its number of iterations."""
        return loop not in self.joint and (isinstance(loop, Until) or loop.count in self._varying)

    def share_of(self, buffer: Buffer) -> int:
        """The elements of a local or shared buffer that fall to one work-item."""
        return -(-buffer.length // math.prod(self.program.group)) if buffer.space == "shared" else buffer.length

    def _with_aliases(self, buffer: Buffer) -> tuple[Buffer, ...]:
        return buffer, *self.aliases.get(buffer, ())

    def _find_owners(self, accesses: list[Op]) -> None:
        for op in accesses:
            owner: ir.Construct = self.body
            loop = self.loop_around(op) if op.buffer.born_in else None
            while loop:
                owner, loop = loop if loop.position is op.buffer.born_in else owner, self.loop_around(loop)
            if self.owners.setdefault(op.buffer, owner) is not owner:
                self.owners[op.buffer] = self.body
        for buffer, owner in self.owners.items():
            self.owned.setdefault(owner, []).append(buffer)

    def outlasting(self, loop: Loop) -> list[Op]:
        """The loop's accesses of memory, but for that which lasts no longer than an iteration."""
        inside, accesses = set(ir.constructs(loop)), [op for op in ir.operations(loop) if op.code in opcodes.MEMORY]
        return [op for op in accesses if self.owners.get(op.buffer) not in inside]

    def _make_decisions_exact(self) -> bool:
        """Makes each repetition take the same branches and indices. Tells whether that took `fastmath` off."""
        roots: list[Part] = [*ir.constructs(self.body)]
        roots += [op.operands[0] for op in self.operations if op.code in opcodes.MEMORY and op.operands]
        deciding, is_changed = dependences(self.body, roots, writers_in(self.body, {})), False
        for op in self.operations:
            if op in deciding and op.result and any(value.type.is_float for value in op.operands):
                is_changed, op.relaxed = is_changed or op.relaxed, False
                if op.code in ("group_sum", "group_scan"):  # their order is the schedule's
                    self.journals[op] = LAUNCH
        return is_changed

    def _find_changing(self, region: Region, written: set[Buffer], is_backwards: bool) -> set[Buffer]:
        """Finds the loads of global memory after a write to it or, backwards, those of other memory before one."""
        for node in reversed(region.nodes) if is_backwards else region.nodes:
            if isinstance(node, Op):
                if node.code in opcodes.MEMORY:
                    self._note_access(node, node.buffer in written, is_backwards)
                    written.update(self._with_aliases(node.buffer) if node.code in opcodes.WRITES else ())
                continue
            for op in self.outlasting(node) if isinstance(node, Loop) else ():
                written.update(self._with_aliases(op.buffer) if op.code in opcodes.WRITES else ())
            written = set().union(*[self._find_changing(each, set(written), is_backwards) for each in node.regions])
        return written

    def _note_access(self, op: Op, is_written: bool, is_backwards: bool) -> None:
        if op.result is None or (op.buffer.space == "global") == is_backwards:
            return
        # Writing down one element costs less than the copy of its array that a second load would need.
        is_cheaper = not is_backwards and op.buffer in self._written and not self.loop_around(op)
        if op.code != "load" or op.buffer in self._unordered or is_cheaper:
            self.journals[op] = LAUNCH
        elif is_written:
            self.journals[op] = self.owners.get(op.buffer, LAUNCH)

    def _find_snapshots(self) -> None:
        """Where a construct reads a buffer over and over, as it does a tile, a copy of that is the smaller journal."""
        covered: set[Op] = set()
        for node in ir.constructs(self.body)[1:] if set(self.journals.values()) - {LAUNCH} else ():
            accesses = [op for op in ir.operations(node) if op.code in opcodes.MEMORY and op not in covered]
            written, loads = {op.buffer for op in accesses if op.code != "load"}, Counter[Buffer]()
            for op in accesses:
                if self.journals.get(op, LAUNCH) != LAUNCH and op.buffer not in written:
                    loads[op.buffer] += self._likely_runs(op, node)
            for buffer, count in loads.items():
                if count > 2 * self.share_of(buffer) and (buffer.space == "local" or self.parents[node] in self.joint):
                    self.snapshots.setdefault(node, []).append(buffer)
                    covered.update(op for op in accesses if op.buffer is buffer)
        restored = {buffer for buffers in self.snapshots.values() for buffer in buffers}
        for op in self.operations:
            if op in covered:
                del self.journals[op]
            elif op.code == "load" and op.buffer in restored:  # the buffer no longer keeps its last contents
                self.journals[op] = self.owners[op.buffer]

    def _likely_runs(self, node: ir.Node, within: ir.Construct) -> int:
        runs = 1
        while node is not within:
            if isinstance(node := self.parents[node], Loop):
                count = deciding_value(node)
                runs *= count.number if isinstance(count, Const) else _LIKELY_ITERATIONS
        return runs

    def _skip_inactive_loops(self) -> None:
        """Of a loop that needs a journal and has no adjoint, such as a probe of a hash table, the results suffice."""
        busy = self.effectful | self.around(op for op in self.operations if op.result in self.active)
        launch = self.around(op for op, journal in self.journals.items() if journal == LAUNCH)
        needy = self.around([*self.journals, *self.snapshots])
        for loop in ir.constructs(self.body):
            if isinstance(loop, Loop) and loop in needy and loop not in busy and self.active.isdisjoint(loop.results):
                private = [op for op in self.outlasting(loop) if op.buffer in self.owners]
                if loop in launch and all(op.code == "load" for op in private):
                    self.journals[loop] = LAUNCH
                elif len(owners := {self.owners[op.buffer] for op in private}) == 1:
                    self.journals[loop] = owners.pop()


def _depends_on_order(write: Op) -> bool:
    """Whether a load may see something else in a second run, though the kernel has no race."""
    is_rounded = write.code == "atomic_add" and write.buffer.type.is_float and write.buffer.space == "shared"
    return is_rounded or write.code in ("atomic_exchange", "atomic_cas")
