"""The IR: structured SSA for one work-item, with the user's helpers inlined.

Control leaves a region by its `Exit`, which names an enclosing construct and hands it values. To an `If` or a `Block`
that means "go on after it, with these results". To a `Loop` it means "next iteration, with these parameters". So
`break`, `continue` and `return` are all exits to a `Block`. A value is visible after its definition, in its own region
and in those nested there.

After the pass "vectorize", a program runs a whole box of work-items, and its values may be vectors.

The front end emits the high level, which keeps an array's indices, 16-bit floats, complex numbers and calls. The
passes of `pipelines.LOWERING` remove those, and the other passes and the back ends never see them.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple, cast

from manycore.compiler.ir import opcodes
from manycore.compiler.ir.sites import Position, Site
from manycore.compiler.ir.types import Type


class Value:
    """Defined once: by an `Op`, which `op` then names, or by a construct."""

    __slots__ = ("lanes", "limit", "op", "type")

    def __init__(self, type: Type, lanes: int = 0) -> None:
        self.type = type
        self.lanes = lanes  # 0 for a scalar
        self.op: Op | None = None
        self.limit: int | None = None  # high level: a bound on an integer's magnitude that no operation shows


class Const(Value):
    """A literal. It needs no definition, and equals any other of the same type and bits.

    Among vectors, it stands for its number in every lane.
    """

    __slots__ = ("_hash", "_key", "number")

    def __init__(self, type: Type, number: complex) -> None:
        super().__init__(type)
        self.number: Any = type.wrap(number)
        self._key = (type, type.dtype.type(self.number).tobytes() if type.part.is_float else self.number)
        self._hash = hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Const) and self._key == other._key

    def __hash__(self) -> int:
        return self._hash


@dataclass(eq=False)
class Buffer:
    """Memory that holds elements of one type. Global buffers may overlap. Bools are stored as `U8`."""

    name: str  # the user's words, for messages only: never put it in generated code
    type: Type
    space: Literal["global", "shared", "local"]
    unit: int  # the bytes that an offset of 1 stands for: `type.size`, or 1 where a global buffer is unaligned
    word: int = -1  # global: the word of the argument block that holds its address
    ndim: int = 0  # global: the number of shape words, and of stride words, after that one. See `sweeps` too
    length: int = 0  # shared and local: the number of elements
    likely_shape: dict[int, int] = field(default_factory=dict)  # global: by axis, the lengths that the kernel fixes
    is_cell: bool = False  # shared: the group as a whole sets it before a collective, and reads it after
    is_dense: bool = False  # global: neighbours in the last axis are adjacent, so its stride is a constant
    is_complex: bool = False  # global: each position of its axes holds two elements, the real and the imaginary part
    is_exclusive: bool = False  # global: no other launch uses it meanwhile, so one thread alone needs no atomics
    is_updated: bool = False  # global: it has no axes, and `x += 1` changes it, as it would not change a scalar
    is_temporary: bool = False  # local: an array that NumPy would have made, rather than an `mc.local`
    born_in: Position | None = None  # local: that of the loop whose every iteration makes the array anew, if known
    is_scratch: bool = False  # local: such an array that loops fill, and that stays in memory

    @property
    def axes(self) -> list[ArrayAxis]:
        return [ArrayAxis(self, number) for number in range(self.ndim)]


@dataclass(frozen=True)
class ArrayAxis:
    """One axis of a global buffer."""

    buffer: Buffer
    number: int

    @property
    def length_word(self) -> int:
        return self.buffer.word + 1 + self.number

    @property
    def stride_word(self) -> int:
        return self.length_word + self.buffer.ndim


class BufferCopy(NamedTuple):
    """`home` now stands for the array in one of `sources`. `key` names the merge point, if it was for one."""

    home: Buffer
    sources: tuple[Buffer, ...]
    key: Hashable


@dataclass(eq=False)
class Callee:
    """What a `call` runs. It has no effects and makes no calls, and its results are those of `body`.

    `backward` is the user's own derivative: from the operands and the results' cotangents, it gives the operands'
    cotangents. A string in its place says why there is none.
    """

    name: str
    parameters: tuple[Value, ...]
    body: Block
    backward: Callee | str | None = None
    is_rule: bool = False  # it is a `backward`. The reverse pass inlines it, so it may have checks and local arrays

    @cached_property
    def codes(self) -> frozenset[str]:
        return frozenset(op.code for op in operations(self.body))


Attribute = Buffer | ArrayAxis | Site | Callee | int | str | tuple[BufferCopy, ...] | tuple[int, ...] | None


@dataclass(eq=False, slots=True)
class Op:
    """One operation of `opcodes.TABLE`, which also says which of the properties below it has."""

    code: str
    operands: tuple[Value, ...]
    result: Value | None = None
    attribute: Attribute = None
    relaxed: bool = False  # it may be fused, reordered and approximated, as `fastmath` allows
    position: Position | None = None
    unbounded: bool = False  # on Python's ints, which don't wrap: "check-overflow" has yet to make that hold

    def __post_init__(self) -> None:
        if self.result is not None:
            self.result.op = self

    @property
    def opcode(self) -> opcodes.Opcode:
        return opcodes.TABLE[self.code]

    @property
    def buffer(self) -> Buffer:
        assert isinstance(self.attribute, Buffer), self.code
        return self.attribute

    @property
    def site(self) -> Site:
        assert isinstance(self.attribute, Site), self.code
        return self.attribute

    @property
    def axis(self) -> int:
        assert isinstance(self.attribute, int), self.code
        return self.attribute

    @property
    def word(self) -> int:
        """The word of the argument block that one of `opcodes.ARGUMENTS` reads."""
        if isinstance(self.attribute, ArrayAxis):
            return self.attribute.length_word if self.code == "length" else self.attribute.stride_word
        return self.axis

    @property
    def function(self) -> str:
        assert isinstance(self.attribute, str), self.code
        return self.attribute

    @property
    def callee(self) -> Callee:
        assert isinstance(self.attribute, Callee), self.code
        return self.attribute

    @property
    def copies(self) -> tuple[BufferCopy, ...]:
        assert self.code == "copies", self.code
        return cast("tuple[BufferCopy, ...]", self.attribute)

    @property
    def numbers(self) -> tuple[int, ...]:
        assert self.opcode.attribute == "numbers", self.code
        return cast("tuple[int, ...]", self.attribute)


@dataclass(eq=False, slots=True)
class Exit:
    target: Construct
    values: tuple[Value, ...] = ()

    @property
    def receivers(self) -> tuple[Value, ...]:
        return self.target.parameters if isinstance(self.target, Loop) else self.target.results


@dataclass(eq=False, slots=True)
class Region:
    """Nodes that run in order, and the exit that ends them.

    `exit` is None only where the end can't be reached: after a failing check, or a construct that never ends.
    """

    nodes: list[Node] = field(default_factory=list)
    exit: Exit | None = None


@dataclass(eq=False, slots=True)
class Block:
    body: Region = field(default_factory=Region)
    results: tuple[Value, ...] = ()
    is_phase: bool = False  # after barrier fission: it runs once for each item, and the code around it once a group
    # If not 0, it is a team: so many lanes run it together, for one work-item, and the collectives combine those lanes.
    lanes: int = 0
    width: int = 0  # of a team: the lanes of one vector

    @property
    def regions(self) -> tuple[Region, ...]:
        return (self.body,)


@dataclass(eq=False, slots=True)
class If:
    condition: Value
    then: Region = field(default_factory=Region)
    otherwise: Region = field(default_factory=Region)
    results: tuple[Value, ...] = ()
    position: Position | None = None
    rarely: bool | None = None  # the value that the condition is known to take only rarely

    @property
    def regions(self) -> tuple[Region, ...]:
        return (self.then, self.otherwise)


@dataclass(eq=False, slots=True)
class Loop:
    """Runs `body` with `parameters` set to `initial`, then to the values of the body's own exit.

    No other exit may name the loop. With a `count`, it ends after that many iterations (none if it is negative),
    `counter` numbers them from 0, and `results` are what the parameters would have been next. Both are I64, or both
    I32 after the passes. Without a count it has no counter and no results, and only an exit to a construct around it
    ends it.
    """

    initial: tuple[Value, ...] = ()
    parameters: tuple[Value, ...] = ()
    count: Value | None = None
    counter: Value | None = None
    body: Region = field(default_factory=Region)
    results: tuple[Value, ...] = ()
    position: Position | None = None

    @property
    def regions(self) -> tuple[Region, ...]:
        return (self.body,)


Construct = Block | If | Loop
Node = Op | Construct


@dataclass(eq=False)
class Program:
    name: str  # the user's words, like `Buffer.name`
    body: Block
    buffers: tuple[Buffer, ...]  # the global ones come first, one for each array among the arguments, in their order
    sites: tuple[Site, ...]  # a report names its site by the index here
    words: int  # the length of the argument block
    rank: int  # the grid's number of axes. The kernel's axis 0 is axis `3 - rank` here
    group: tuple[int, int, int]  # the launch's group, padded with leading ones, or the one that manycore picked
    is_high: bool = False  # whether it is at the high level
    is_checked: bool = True  # whether passes add checks, and whether what has none has been proved
    has_float64: bool = True  # high level: whether the device has float64, or else integers must stand for it
    is_vectorised: bool = False  # whether it is at the vector level
    axes: tuple[int, int, int] = (0, 1, 2)  # for each axis of `global_id`, the one of the grid that it stands for
    # By their number in the argument block: the words that every launch has, and those of a typical launch.
    known_words: dict[int, int] = field(default_factory=dict)
    likely_words: dict[int, int] = field(default_factory=dict)
    # For dumps. A program shares these with all that passes make of it.
    serial: int = field(default_factory=itertools.count().__next__)
    stage_numbers: Iterator[int] = field(default_factory=itertools.count)

    @property
    def written(self) -> frozenset[Buffer]:
        return frozenset(op.buffer for op in operations(self.body) if op.code in opcodes.WRITES)

    @property
    def cooperative(self) -> bool:
        """Whether the items of a group work together, so that the grid must be a multiple of `group`."""
        shares = any(buffer.space == "shared" for buffer in self.buffers)
        return shares or any(op.code in opcodes.GROUP for op in operations(self.body))


def walk(root: Node) -> Iterator[Node]:
    """`root` and every node inside it, in program order."""
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        if not isinstance(node, Op):
            for region in node.regions[::-1]:
                pending += region.nodes[::-1]


def operations(root: Node) -> Iterator[Op]:
    return (node for node in walk(root) if isinstance(node, Op))


def constructs(root: Node) -> list[Construct]:
    """As `walk` finds them, but sooner."""
    found, pending = list[Construct](), [] if isinstance(root, Op) else [root]
    while pending:
        found.append(node := pending.pop())
        pending += [inner for region in node.regions for inner in region.nodes if not isinstance(inner, Op)][::-1]
    return found


def exits(root: Node) -> list[Exit]:
    return [region.exit for node in constructs(root) for region in node.regions if region.exit]


def in_order_of_results(construct: Construct) -> Iterator[Node]:
    """The nodes inside, each construct after its own."""
    for region in construct.regions:
        for node in region.nodes:
            if not isinstance(node, Op):
                yield from in_order_of_results(node)
            yield node


def inflows(root: Node) -> dict[Value, list[Value]]:
    """For each result and parameter of a construct, the values that it may take."""
    flows: dict[Value, list[Value]] = {}

    def connect(receivers: tuple[Value, ...], values: tuple[Value, ...]) -> None:
        for receiver, value in zip(receivers, values, strict=False):
            flows.setdefault(receiver, []).append(value)

    inside = constructs(root)
    for node in inside:
        if isinstance(node, Loop):
            connect(node.parameters, node.initial)
            connect(node.results, node.parameters)
    for exit in (region.exit for node in inside for region in node.regions):
        if exit and exit.values:
            connect(exit.receivers, exit.values)
    return flows


def reached(root: Node, sources: Iterable[Value], carries: Callable[[Op], bool]) -> set[Value]:
    """`sources`, and the values that they flow into: where paths merge, and through each operation that `carries`."""
    found = set(sources)
    if not found:
        return found
    flows = inflows(root) | {op.result: list(op.operands) for op in operations(root) if op.result and carries(op)}
    users: dict[Value, list[Value]] = {}
    for user, values in flows.items():
        for value in values:
            users.setdefault(value, []).append(user)
    pending = list(found)
    while pending:
        fresh = {user for user in users.get(pending.pop(), ()) if user not in found}
        found |= fresh
        pending += fresh
    return found
